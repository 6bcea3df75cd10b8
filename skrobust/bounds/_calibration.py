"""Predictions against what happened, in groups of rows with like predictions."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtri

from skrobust._render.numbers import percent, rounded_apart
from skrobust._table.statistics import quantiles
from skrobust.bounds._evidence import Evidence
from skrobust.bounds._findings import Findings, chart, curve, of_output
from skrobust.bounds._weights import Weights

_MOST_GROUPS = 10
_FEWEST_ROWS = 20
#: The bars in a chart reach this many standard errors.
_BAR = 2
#: With many rows any gap is beyond chance. A smaller one than this is no worry.
_PROBABILITY_GAP = 0.05
_TOTAL_GAP = 0.01


def of_probabilities(
    findings: Findings, evidence: Evidence, chance: NDArray, hit: NDArray, event: str
) -> None:
    """`chance` is each row's probability of the `event`, and `hit` whether it came."""
    weights, groups, shares, clear = evidence.weights, [], [], []
    members = list(_groups(chance, weights))
    limit = -ndtri(evidence.t / (2 * len(members)))
    for rows in members:
        predicted, actual = (weights.mean(v[rows], rows) for v in (chance, hit))
        n_rows = weights.effective_rows(rows)
        groups.append(_group(rows, predicted, actual, *_wilson(actual, n_rows, _BAR)))
        shares.append(weights.values[rows].sum() / len(chance))
        low, high = _wilson(actual, n_rows, limit)
        clear.append(not low <= predicted <= high)
    gaps = np.array([abs(group["predicted"] - group["actual"]) for group in groups])
    error = float(gaps @ shares)
    findings.section("performance").measured(
        "calibration_error", error, "mean gap between probability and share, by group"
    )
    findings.performance.append(
        f"The probability of {event} is {100 * error:.1f} points from the actual "
        "share, on average over groups of rows with like probabilities."
    )
    if (gaps * clear).max() > _PROBABILITY_GAP:
        worst = groups[(gaps * clear).argmax()]
        findings.worries.append(
            f"The probabilities are off: where they give {event} "
            f"{percent(worst['predicted'])}, the actual share is "
            f"{percent(worst['actual'])} of {worst['rows']:,} rows."
        )
    title = f"The probability of {event}, and its share in groups of like rows"
    _record(findings, title, groups, "probability", "share")


def of_predictions(
    findings: Findings,
    evidence: Evidence,
    prediction: NDArray,
    y: NDArray,
    level: float | None,
    suffix: str,
) -> None:
    """Compare each group's mean or, for a model of a quantile, that `level`."""
    weights, groups = evidence.weights, []
    for rows in _groups(prediction, weights):
        if level is None:
            predicted, actual = (weights.mean(v[rows], rows) for v in (prediction, y))
            reach = _BAR * weights.standard_error(y[rows], rows)
            low, high = actual - reach, actual + reach
        else:
            predicted = weights.quantile(prediction[rows], level, rows)
            reach = _BAR * math.sqrt(level * (1 - level) / weights.effective_rows(rows))
            levels = np.clip([level, level - reach, level + reach], 0, 1)
            actual, low, high = quantiles(y[rows], weights.values[rows], levels)
        groups.append(_group(rows, predicted, actual, low, high))
    name = statistic_name(level)
    title = f"{of_output(suffix)}{name.capitalize()}s in groups of like predictions"
    _record(findings, title, groups, name, name)


def of_total(
    findings: Findings,
    evidence: Evidence,
    prediction: NDArray,
    y: NDArray,
    level: float | None,
    suffix: str,
) -> None:
    weights, title = evidence.weights, of_output(suffix)
    predicted, actual = weights.mean(prediction), weights.mean(y)
    ours, theirs = rounded_apart(predicted, actual)
    sentence = f"{title}The mean prediction is {ours}, and the mean target {theirs}"
    if actual:
        findings.section("certificate").measured(
            f"total_ratio{suffix}", predicted / actual, "predicted over actual total"
        )
    # A total of gains and losses can be near zero, and a share of it says nothing.
    if actual <= 0 or y.min() < 0:
        findings.performance.append(f"{sentence}.")
        return
    gap = predicted / actual - 1
    verdict = f"{percent(abs(gap))} too {'high' if gap > 0 else 'low'}"
    verdict = verdict if abs(gap) >= 0.001 else "right to within 0.1%"
    findings.performance.append(f"{sentence}, so the predicted total is {verdict}.")
    noise = -ndtri(evidence.t / 2) * weights.standard_error(prediction - y)
    # Nobody expects the quantiles of a tail to add up.
    if level in (None, 0.5) and abs(gap) > max(noise / actual, _TOTAL_GAP):
        cause = "" if level is None else " This model is not fitted for the mean."
        findings.worries.append(
            f"{title}Added up, the predictions are {verdict}.{cause}"
        )


def statistic_name(level: float | None) -> str:
    return {None: "mean", 0.5: "median"}.get(level, f"{level} quantile")


def _groups(predictions: NDArray, weights: Weights) -> Iterator[NDArray]:
    """Yield the rows of groups of about equal weight. Equal predictions share one."""
    n_groups = int(np.clip(len(predictions) // _FEWEST_ROWS, 1, _MOST_GROUPS))
    weight = weights.values if weights.differ else None
    cuts = quantiles(predictions, weight, np.arange(1, n_groups) / n_groups)
    numbers = np.searchsorted(cuts, predictions)
    for number in np.flatnonzero(np.bincount(numbers)):
        yield np.flatnonzero(numbers == number)


def _group(rows: NDArray, *figures: float) -> dict[str, Any]:
    names = ("predicted", "actual", "low", "high")
    return {"rows": len(rows)} | dict(zip(names, map(float, figures), strict=True))


def _wilson(share: float, n_rows: float, z: float) -> tuple[float, float]:
    """Return Wilson's interval, which stays sound for shares near 0 and 1."""
    pull = z**2 / n_rows
    reach = math.sqrt(pull * max(share * (1 - share), 0) + pull**2 / 4)
    return (share + pull / 2 - reach) / (1 + pull), (share + pull / 2 + reach) / (
        1 + pull
    )


def _record(
    findings: Findings, title: str, groups: list[dict[str, Any]], x: str, y: str
) -> None:
    findings.calibration.append({"title": title, "groups": groups})
    if len(groups) < 2:
        return
    predicted, actual, low, high = (
        [group[name] for group in groups]
        for name in ("predicted", "actual", "low", "high")
    )
    ends = predicted[0], predicted[-1]
    findings.charts.append(
        chart(
            "performance",
            f"{title}. The bars reach about two standard errors.",
            (f"Predicted {x}", f"Actual {y}"),
            curve("model", predicted, actual) | {"low": low, "high": high},
            curve("perfect", ends, ends),
        )
    )
