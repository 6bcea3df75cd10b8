"""What a report says of a classifier's decisions and of each of its rows."""

from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.spatial.distance import pdist, squareform
from scipy.special import expit

from skrobust._data.labels import are_wrong
from skrobust._data.sample import Matrix, tensor_blocks
from skrobust._model.fitted import FittedModel
from skrobust.bounds._certificates import clopper_pearson_bound, vacuity
from skrobust.bounds._findings import Findings, rounded_up
from skrobust.bounds._subject import Subject
from skrobust.bounds._wasserstein import (
    WorstCase,
    add_wasserstein_terms,
    slopes_of_logits,
)
from skrobust.nn import dual_norms, input_gradients


def row_columns(model: FittedModel) -> list[str]:
    radius = [] if slopes_of_logits(model) is None else ["certified_radius"]
    return ["margin", "gradient_norm", *radius]


@torch.enable_grad()
def row_values(subject: Subject, cells: Matrix, cut: float) -> NDArray:
    model, independent = subject.model, subject.model.targets.has_independent_logits
    if (slopes := slopes_of_logits(model)) is not None:
        each = np.linalg.norm(slopes, axis=0)
        limits = torch.from_numpy(each if independent else squareform(pdist(slopes.T)))
    blocks = []
    for (X,) in tensor_blocks(cells):
        logits = model.forward(X.requires_grad_())
        if independent:
            # A cut at infinity is never reached, but the columns must stay finite.
            margins = (logits - np.clip(cut, -1e30, 1e30)).abs()
        else:
            top, winner = logits.max(dim=1, keepdim=True)
            margins = (top - logits).scatter(1, winner, torch.inf)
        margin = margins.amin(dim=1)
        gradient = input_gradients(margin, X) * subject.unit
        columns = [margin, dual_norms(gradient, model.transport.norm)]
        if slopes is not None:
            radii = margins / (limits if independent else limits[winner[:, 0]])
            columns.append(radii.nan_to_num(0, posinf=torch.inf).amin(dim=1))
        blocks.append(torch.column_stack(columns).numpy(force=True))
    return np.concatenate(blocks)


def safe_radii(subject: Subject, cells: Matrix, labels: NDArray, cut: float) -> NDArray:
    """Return each row's certified radius, or zero if it is wrong."""
    predicted = subject.model.targets.predictions(subject.model.outputs(cells), cut)
    radii = row_values(subject, cells, cut)[:, -1]
    return np.where(are_wrong(predicted, labels), 0, radii)


def examine(
    findings: Findings,
    subject: Subject,
    cells: Matrix,
    y: Any,
    *,
    t: float,
    held_out: bool,
    cut: float,
    radius: float | None,
) -> None:
    model, labels = subject.model, subject.labels(y)
    # A class that training never met is an error, and has no finite loss.
    known = np.arange(len(labels))
    if labels.ndim == 1 and np.isin(labels, model.targets.classes).any():
        known = np.flatnonzero(np.isin(labels, model.targets.classes))
    worst_case = WorstCase(subject, cells[known], labels[known])
    radius = add_wasserstein_terms(findings, subject, worst_case, radius)
    if len(known) < len(labels):
        findings.notes.append(
            f"The losses leave out {len(labels) - len(known)} rows of classes that "
            "training never met."
        )
    if model.targets.has_independent_logits:
        meaning = "the probability that decides"
        findings.section("certificate").setting("threshold", expit(cut), meaning)
    if held_out:
        predicted = model.targets.predictions(model.outputs(cells), cut)
        _certify(findings, model, predicted, labels, t)
    if worst_case.lipschitz is not None:
        safe = np.mean(safe_radii(subject, cells, labels, cut) > radius)
        findings.section("theorem").bound(
            "certified_accuracy", safe, "share right whatever the move", is_lower=True
        )


def _certify(
    findings: Findings,
    model: FittedModel,
    predicted: NDArray,
    labels: NDArray,
    t: float,
) -> None:
    n_rows, wrong = len(labels), are_wrong(predicted, labels)
    error, bound = wrong.mean(), clopper_pearson_bound(int(wrong.sum()), m=n_rows, t=t)
    kinds = labels.astype(str) if labels.ndim == 1 else labels
    constant = 1 - np.unique(kinds, axis=0, return_counts=True)[1].max() / n_rows
    terms, judged = findings.section("certificate"), vacuity(error, bound, constant, t)
    terms.measured("holdout_error", error, "error rate")
    terms.bound("holdout_bound", bound, "error rate on future rows", **judged)
    terms.measured("constant_error", constant, "error rate of the commonest answer")
    verdict = ", so this bound is vacuous" if judged["vacuous"] else ""
    threshold = findings.terms.get("threshold", {}).get("value", 0.5)
    where = "The" if threshold == 0.5 else f"At a threshold of {threshold:.3g}, the"
    findings.certified.append(
        f"{where} error rate is at most {rounded_up(bound, percent=True)}. It was "
        f"{error:.1%} on these rows. Always giving the commonest answer errs on "
        f"{constant:.1%}{verdict}."
    )
    for name, rows, missed in _groups(model, predicted, labels):
        count, errors = int(rows.sum()), int((rows & missed).sum())
        bound = clopper_pearson_bound(errors, m=count, t=t)
        findings.classes.append(
            {"class": name, "rows": count, "errors": errors, "bound": bound}
        )


def _groups(
    model: FittedModel, predicted: NDArray, labels: NDArray
) -> list[tuple[str, NDArray, NDArray]]:
    """Return each class's name, its rows, and the rows that count as errors for it."""
    wrong = predicted != labels
    if labels.ndim == 1:
        classes: Any = dict.fromkeys(
            [*model.targets.classes.tolist(), *labels.tolist()]
        )
        return [(str(label), labels == label, wrong) for label in classes]
    return [
        (f"label {index} = {value}", labels[:, index] == value, wrong[:, index])
        for index in range(labels.shape[1])
        for value in (1, 0)
    ]
