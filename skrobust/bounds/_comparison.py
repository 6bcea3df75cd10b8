"""A model beside the best constant, by the loss that it was fitted for."""

from typing import Any

from scipy.special import ndtri

from skrobust._render.numbers import percent, rounded_apart
from skrobust.bounds._evidence import Evidence, RowLosses
from skrobust.bounds._findings import Findings


def compare(
    findings: Findings,
    evidence: Evidence,
    losses: RowLosses,
    constant: str,
    rows: Any = slice(None),
) -> None:
    """`losses` are those of the `rows`, and `constant` says what is always answered."""
    weights, terms = evidence.weights, findings.section("performance")
    mean, rival = weights.mean(losses.model, rows), weights.mean(losses.constant, rows)
    terms.measured("mean_loss", mean, losses.name)
    terms.measured("constant_loss", rival, f"the same for {constant}")
    ours, theirs = rounded_apart(mean, rival)
    sentence = (
        f"The {losses.name} is {ours} on these rows, and {theirs} for {constant}."
    )
    if rival > 0 and mean >= 0:
        explained = 1 - mean / rival
        terms.measured("loss_explained", explained, "the share of that which is saved")
        side = "better" if explained > 0 else "worse"
        sentence += f" The model does {percent(abs(explained))} {side}."
    findings.comparison.append(sentence)
    noise = weights.standard_error(losses.constant - losses.model, rows)
    if abs(rival - mean) <= -ndtri(evidence.t) * noise:
        side = "worse" if mean > rival else "better"
        findings.worries.append(
            f"The model may be no better than a constant: it does {side} by "
            f"{losses.name}, but by no more than chance would explain."
        )
    elif mean > rival:
        findings.worries.append(f"The model is worse than a constant by {losses.name}.")
