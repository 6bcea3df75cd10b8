"""What a report says of a classifier's decisions and of each of its rows."""

from collections.abc import Iterator
from functools import partial
from itertools import product
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.special import expit

from skrobust._data.labels import are_wrong
from skrobust._estimators.text import as_name
from skrobust._model.fitted import FittedModel
from skrobust.bounds._certificates import clopper_pearson_bound, vacuity
from skrobust.bounds._findings import Findings, rounded_up
from skrobust.bounds._holdout import Holdout, describe_new_rows
from skrobust.bounds._norms import Gaps
from skrobust.bounds._subject import Cells, Subject
from skrobust.bounds._wasserstein import (
    WorstCase,
    add_wasserstein_terms,
    slopes_of_logits,
)
from skrobust.bounds._wasserstein_formulas import worst_case_accuracy
from skrobust.nn import dual_norms, input_gradients


def row_columns(model: FittedModel) -> list[str]:
    radius = [] if slopes_of_logits(model) is None else ["certified_radius"]
    return ["margin", "gradient_norm", *radius]


@torch.enable_grad()
def row_values(subject: Subject, cells: Cells, cut: float) -> NDArray:
    model, independent = subject.model, subject.model.targets.has_independent_logits
    if (slopes := slopes_of_logits(model)) is not None:
        lengths, gaps = np.linalg.norm(slopes, axis=0), Gaps(slopes)
    values, start = np.empty((cells.shape[0], 2 + (slopes is not None))), 0
    for (X,) in subject.blocks(cells):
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
            limits = lengths if independent else gaps.of(winner[:, 0].numpy())
            radii = margins.detach() / torch.from_numpy(limits)
            columns.append(radii.nan_to_num(0, posinf=torch.inf).amin(dim=1))
        values[start : start + len(X)] = torch.column_stack(columns).numpy(force=True)
        start += len(X)
    return values


def safe_radii(subject: Subject, cells: Cells, labels: NDArray, cut: float) -> NDArray:
    """Return each row's certified radius, or zero if it is wrong."""
    wrong = are_wrong(subject.decisions(cells, cut), labels)
    return np.where(wrong, 0, row_values(subject, cells, cut)[:, -1])


def groups(labels: NDArray) -> tuple[NDArray, list[str]]:
    """Number the rows by class or, with several labels, by their rarest."""
    if labels.ndim == 1:
        present, numbers = np.unique(labels, return_inverse=True)
        return numbers, [f"class {as_name(label)}" for label in present.tolist()]
    order = np.argsort(labels.sum(axis=0))
    numbers = np.where(labels.any(axis=1), labels[:, order].argmax(axis=1), len(order))
    return numbers, [*(f"label {index}" for index in order), "no label"]


def examine(
    findings: Findings,
    subject: Subject,
    cells: Cells,
    labels: NDArray,
    holdout: Holdout,
    *,
    t: float,
    cut: float,
    radius: float | None,
) -> None:
    model, worst_case = subject.model, None
    findings.theorem = "Kwon et al.'s Theorem 4: the log loss if these rows were moved"
    if model.column_moves().any():
        worst_case = _worst_case_of_known_classes(findings, subject, cells, labels)
        radius = add_wasserstein_terms(findings, subject, worst_case, radius)
    else:
        findings.absent["worst case or certified radii"] = (
            "They need a column of numbers that may move, and the model has none."
        )
    if model.targets.has_independent_logits:
        meaning = "the probability that decides"
        findings.section("certificate").setting("threshold", expit(cut), meaning)
    predicted = subject.decisions(cells, cut)
    wrong = are_wrong(predicted, labels)
    if holdout.certifies:
        _certify(findings, holdout, wrong, labels, t)
        for name, members, missed in _classes(model, predicted, labels):
            bound = holdout.bound(clopper_pearson_bound, missed, t, members)
            counts = {"rows": len(members), "errors": int(missed.sum())}
            findings.classes.append({"class": name, **counts, "bound": bound})
    else:
        describe_new_rows(findings, holdout, wrong, "error rate", "")
    if worst_case and worst_case.lipschitz is not None:
        assert radius is not None
        safe = np.where(wrong, 0, row_values(subject, cells, cut)[:, -1])
        add = partial(findings.section("theorem").bound, is_lower=True)
        meaning = "accuracy if each row moves at most radius"
        add("certified_accuracy", np.mean(safe > radius), meaning)
        least = worst_case_accuracy(safe, radius=radius, order=worst_case.order)
        add("worst_case_accuracy", least, "accuracy in the whole Wasserstein ball")


def _worst_case_of_known_classes(
    findings: Findings, subject: Subject, cells: Cells, labels: NDArray
) -> WorstCase:
    """A class that training never met is an error, and has no finite loss."""
    known = np.ones(len(labels), dtype=bool)
    if labels.ndim == 1:
        classes = set(subject.model.targets.classes.tolist())
        known = np.array([label in classes for label in labels.tolist()])
    if not known.all():
        findings.notes.append(
            f"The losses leave out {np.sum(~known)} rows of classes that training "
            "never met."
        )
    rows = slice(None) if known.all() or not known.any() else np.flatnonzero(known)
    return WorstCase(subject, cells[rows], labels[rows])


def _certify(
    findings: Findings, holdout: Holdout, wrong: NDArray, labels: NDArray, t: float
) -> None:
    error, bound = wrong.mean(), holdout.bound(clopper_pearson_bound, wrong, t)
    axis = 0 if labels.ndim == 2 else None
    constant = 1 - np.unique(labels, axis=axis, return_counts=True)[1].max() / len(
        wrong
    )
    terms, judged = findings.section("certificate"), vacuity(error, bound, constant, t)
    terms.measured("holdout_error", error, "error rate")
    terms.bound("holdout_bound", bound, "error rate on future rows", **judged)
    terms.measured("constant_error", constant, "error rate of the commonest answer")
    verdict = ", so this bound is vacuous" if judged["vacuous"] else ""
    threshold = findings.terms.get("threshold", {}).get("value", 0.5)
    where = "The" if threshold == 0.5 else f"At a threshold of {threshold:.8g}, the"
    findings.certified.insert(
        0,
        f"{where} error rate is at most {rounded_up(bound, percent=True)}. It was "
        f"{error:.1%} on these rows. Always giving the commonest answer errs on "
        f"{constant:.1%}{verdict}.",
    )


def _classes(
    model: FittedModel, predicted: NDArray, labels: NDArray
) -> Iterator[tuple[str, NDArray, NDArray]]:
    """Yield each class's name, its rows, and which of those are errors."""
    wrong = predicted != labels
    if labels.ndim == 2:
        for index, value in product(range(labels.shape[1]), (1, 0)):
            rows = np.flatnonzero(labels[:, index] == value)
            yield f"label {index} = {value}", rows, wrong[rows, index]
        return
    members: dict[Any, list[int]] = {c: [] for c in model.targets.classes.tolist()}
    for row, label in enumerate(labels.tolist()):
        members.setdefault(label, []).append(row)
    for label, listed in members.items():
        rows = np.array(listed, dtype=np.intp)
        yield str(label), rows, wrong[rows]
