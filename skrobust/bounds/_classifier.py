"""What a report says of a classifier's decisions and of each of its rows."""

from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.spatial.distance import pdist, squareform
from scipy.special import expit
from torch import Tensor

from skrobust._labels import are_wrong
from skrobust._sample import Matrix
from skrobust.bounds._certificates import clopper_pearson_bound, rows_to_certify
from skrobust.bounds._findings import Findings, rounded_up
from skrobust.bounds._subject import Subject
from skrobust.bounds._wasserstein import (
    WorstCase,
    add_wasserstein_terms,
    slopes_of_logits,
    transport_norm,
)
from skrobust.nn import input_gradients
from skrobust.nn._penalties import dual_norms


def row_columns(subject: Subject) -> list[str]:
    certifiable = subject.model._architecture.module is None
    return ["margin", "gradient_norm", *(["certified_radius"] if certifiable else [])]


@torch.enable_grad()
def row_values(subject: Subject, features: Matrix, cut: float) -> NDArray:
    slopes = slopes_of_logits(subject)
    if slopes is not None:
        independent = _has_independent_logits(subject)
        limits = (
            np.linalg.norm(slopes, axis=0)
            if independent
            else squareform(pdist(slopes.T))
        )
    blocks = []
    for (X,) in subject.blocks(features):
        logits = _logits(subject, X.requires_grad_())
        if _has_independent_logits(subject):
            # A cut at infinity is never reached, but the columns must stay finite.
            margins = (logits - np.clip(cut, -1e30, 1e30)).abs()
        else:
            top, winner = logits.max(dim=1, keepdim=True)
            margins = (top - logits).scatter(1, winner, torch.inf)
        margin = margins.amin(dim=1)
        gradient = input_gradients(margin, X) * subject.unit
        columns = [margin, dual_norms(gradient, transport_norm(subject))]
        if slopes is not None:
            limit = subject.tensor(limits)
            limit = limit if independent else limit[winner[:, 0]]
            columns.append(
                (margins / limit).nan_to_num(0, posinf=torch.inf).amin(dim=1)
            )
        blocks.append(torch.column_stack(columns).numpy(force=True))
    return np.concatenate(blocks, dtype=np.float64)


def decisions(subject: Subject, features: Matrix, cut: float) -> NDArray:
    model = subject.model
    logits = model._outputs(features).numpy()
    if not _has_independent_logits(subject):
        return model.classes_[logits.argmax(axis=1)]
    # At a threshold of its own, scikit-learn gives a tie to the second class.
    chosen = (logits >= cut if cut else logits > 0).astype(int)
    return (
        chosen if model._multilabel else model.classes_.take(chosen[:, 0], mode="clip")
    )


def safe_radii(
    subject: Subject, features: Matrix, labels: NDArray, cut: float
) -> NDArray:
    """Return each row's certified radius, or zero if it is wrong."""
    wrong = are_wrong(decisions(subject, features, cut), labels)
    return np.where(wrong, 0, row_values(subject, features, cut)[:, -1])


def examine(
    findings: Findings,
    subject: Subject,
    features: Matrix,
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
    if labels.ndim == 1 and np.isin(labels, model.classes_).any():
        known = np.flatnonzero(np.isin(labels, model.classes_))
    worst_case = WorstCase(subject, features[known], labels[known])
    radius = add_wasserstein_terms(findings, subject, worst_case, radius)
    if len(known) < len(labels):
        findings.notes.append(
            f"The losses leave out {len(labels) - len(known)} rows of classes that "
            "training never met."
        )
    predicted = decisions(subject, features, cut)
    if _has_independent_logits(subject):
        findings.add(
            "certificate",
            "threshold",
            expit(cut),
            "setting",
            "the probability that decides",
        )
    if held_out:
        _certify(findings, subject, predicted, labels, t)
    if "certified_radius" in row_columns(subject):
        safe = safe_radii(subject, features, labels, cut) > radius
        findings.add(
            "theorem",
            "certified_accuracy",
            safe.mean(),
            "bound",
            "share right whatever the move",
            is_lower=True,
        )


def _certify(
    findings: Findings, subject: Subject, predicted: NDArray, labels: NDArray, t: float
) -> None:
    n_rows, wrong = len(labels), are_wrong(predicted, labels)
    error, bound = wrong.mean(), clopper_pearson_bound(int(wrong.sum()), m=n_rows, t=t)
    kinds = labels.astype(str) if labels.ndim == 1 else labels
    constant = 1 - np.unique(kinds, axis=0, return_counts=True)[1].max() / n_rows
    vacuous = not bound < constant
    needed = rows_to_certify(error, constant, t) if vacuous else None
    findings.add("certificate", "holdout_error", error, "measurement", "error rate")
    findings.add(
        "certificate",
        "holdout_bound",
        bound,
        "bound",
        "error rate on future rows",
        vacuous=bool(vacuous),
        n_needed=needed,
    )
    findings.add(
        "certificate",
        "constant_error",
        constant,
        "measurement",
        "error rate of the commonest answer",
    )
    verdict = ", so this bound is vacuous" if vacuous else ""
    threshold = findings.terms.get("threshold", {}).get("value", 0.5)
    where = "The" if threshold == 0.5 else f"At a threshold of {threshold:.3g}, the"
    findings.certified.append(
        f"{where} error rate is at most {rounded_up(bound, percent=True)}. It was "
        f"{error:.1%} on these rows. Always giving the commonest answer errs on "
        f"{constant:.1%}{verdict}."
    )
    for name, rows, missed in _groups(subject, predicted, labels):
        count, errors = int(rows.sum()), int((rows & missed).sum())
        bound = clopper_pearson_bound(errors, m=count, t=t)
        findings.classes.append(
            {"class": name, "rows": count, "errors": errors, "bound": bound}
        )


def _groups(
    subject: Subject, predicted: NDArray, labels: NDArray
) -> list[tuple[str, NDArray, NDArray]]:
    """Return each class's name, its rows, and the rows that count as errors for it."""
    wrong = predicted != labels
    if labels.ndim == 1:
        classes: Any = dict.fromkeys(
            [*subject.model.classes_.tolist(), *labels.tolist()]
        )
        return [(str(label), labels == label, wrong) for label in classes]
    return [
        (f"label {index} = {value}", labels[:, index] == value, wrong[:, index])
        for index in range(labels.shape[1])
        for value in (1, 0)
    ]


def _has_independent_logits(subject: Subject) -> bool:
    return subject.model._multilabel or subject.model.n_outputs_ == 1


def _logits(subject: Subject, X: Tensor) -> Tensor:
    return subject.module[:2](X).reshape(len(X), -1)
