"""What a report says of a classifier."""

from collections.abc import Iterator
from itertools import product

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit

from skrobust._render.numbers import rounded_up
from skrobust._render.text import as_name
from skrobust._table.labels import are_wrong
from skrobust.bounds import _calibration, _decisions, _ranking, _wasserstein
from skrobust.bounds._certificates import clopper_pearson_bound
from skrobust.bounds._comparison import compare
from skrobust.bounds._decisions import Answers
from skrobust.bounds._evidence import Evidence, RowLosses
from skrobust.bounds._findings import Findings
from skrobust.bounds._holdout import describe_new_rows
from skrobust.bounds._subject import Subject

# A model that finds half of a class misses this many in a row only 3% of the time.
_ROWS_TO_MISS_A_CLASS = 5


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
    evidence: Evidence,
    *,
    cut: float,
    threshold: float | None,
    radius: float | None,
) -> RowLosses:
    """Return the errors, by which slices are judged."""
    X, labels, weights = evidence.X, evidence.y, evidence.weights
    answers = Answers.of(subject, X, evidence.cells, labels, cut)
    predicted = answers.predicted
    if subject.wrapping.calibrator:
        predicted = _decisions.calibrated_decisions(subject, X, threshold)
    if subject.targets.has_independent_logits:
        meaning = "the probability that decides"
        findings.section("certificate").setting("threshold", expit(cut), meaning)
    axis = 0 if labels.ndim == 2 else None
    answer = np.unique(labels, axis=axis, return_inverse=True)[1].ravel()
    commonest = np.bincount(answer, weights.values).argmax()
    errors = RowLosses("error rate", are_wrong(predicted, labels), answer != commonest)
    if evidence.holdout.is_fresh:
        _certify(findings, evidence, errors)
    else:
        describe_new_rows(findings, evidence.holdout, errors.model, errors.name, "")
    if evidence.holdout.certifies:
        _certify_classes(findings, subject, evidence, predicted)
    _judge_probabilities(findings, subject, evidence, answers)
    _wasserstein.examine(findings, subject, evidence, answers.is_known, radius)
    if answers.safe_radius is not None:
        _wasserstein.add_accuracies(findings, answers.safe_radius, weights)
    return errors


def _certify(findings: Findings, evidence: Evidence, errors: RowLosses) -> None:
    holdout, t, terms = evidence.holdout, evidence.t, findings.section("certificate")
    error, constant = map(evidence.weights.mean, errors[1:])
    terms.measured("holdout_error", error, "error rate")
    terms.measured("constant_error", constant, "error rate of the commonest answer")
    rival = f"Always giving the commonest answer errs on {constant:.1%}"
    if not holdout.certifies:
        findings.comparison.append(f"The error rate is {error:.1%} here. {rival}.")
        return
    bound = holdout.bound(clopper_pearson_bound, errors.model, t)
    judged = holdout.vacuity(error, bound, constant, t)
    terms.bound("holdout_bound", bound, "error rate on future rows", **judged)
    verdict = ", so this bound is vacuous" if judged["vacuous"] else ""
    threshold = findings.terms.get("threshold", {}).get("value", 0.5)
    where = "The" if threshold == 0.5 else f"At a threshold of {threshold:.8g}, the"
    findings.certified.append(
        f"{where} error rate is at most {rounded_up(bound, percent=True)}. It was "
        f"{error:.1%} on these rows. {rival}{verdict}.",
    )


def _certify_classes(
    findings: Findings, subject: Subject, evidence: Evidence, predicted: NDArray
) -> None:
    for name, rows, missed in _classes(subject, predicted, evidence.y):
        bound = evidence.holdout.bound(clopper_pearson_bound, missed, evidence.t, rows)
        rate = evidence.weights.mean(missed, rows) if len(rows) else None
        counts = {"rows": len(rows), "errors": int(missed.sum()), "rate": rate}
        findings.classes.append({"class": name, **counts, "bound": bound})
    _warn_of_missed_classes(findings)


def _warn_of_missed_classes(findings: Findings) -> None:
    """A low error rate can hide a rare class that the model never finds."""
    missed = [
        each
        for each in findings.classes
        if each["errors"] == each["rows"] >= _ROWS_TO_MISS_A_CLASS
    ]
    if not missed:
        return
    largest = max(missed, key=lambda each: each["rows"])
    others = f", and all of {len(missed) - 1} more" * (len(missed) > 1)
    findings.worries.append(
        f"The model misses all {largest['rows']:,} rows of class "
        f"{as_name(largest['class'])}{others}. If that matters, weight the classes or "
        "lower the threshold."
    )


def _classes(
    subject: Subject, predicted: NDArray, labels: NDArray
) -> Iterator[tuple[str, NDArray, NDArray]]:
    """Yield each class's name, its rows, and which of those are errors."""
    wrong = predicted != labels
    if labels.ndim == 2:
        for index, value in product(range(labels.shape[1]), (1, 0)):
            rows = np.flatnonzero(labels[:, index] == value)
            yield f"label {index} = {value}", rows, wrong[rows, index]
        return
    present, codes, counts = np.unique(labels, return_inverse=True, return_counts=True)
    members = dict.fromkeys(subject.targets.classes.tolist(), np.arange(0))
    by_class = np.split(np.argsort(codes, kind="stable"), counts.cumsum()[:-1])
    members.update(zip(present.tolist(), by_class, strict=True))
    for label, rows in members.items():
        yield str(label), rows, wrong[rows]


def _judge_probabilities(
    findings: Findings, subject: Subject, evidence: Evidence, answers: Answers
) -> None:
    targets, known = subject.targets, answers.is_known
    if not known.all():
        findings.worries.append(
            f"Classes that training never met, such as {as_name(evidence.y[~known][0])}"
            f", hold {np.sum(~known):,} of these rows. Such rows count as errors, and "
            "the log losses leave them out."
        )
    rival = _log_loss_of_shares(evidence.y[known], evidence.weights.values[known])
    losses = RowLosses("log loss", answers.log_loss[known], rival)
    compare(findings, evidence, losses, "always giving the classes' shares", known)
    event = "the likeliest label" if targets.multilabel else "the likeliest class"
    if targets.n_outputs == 1:
        event = f"class {as_name(targets.classes.tolist()[-1])}"
    if answers.probabilities is None or answers.truths is None:
        findings.performance.append(
            f"The AUC is given for up to {_decisions.MOST_CLASSES_TO_RANK} classes, "
            f"and {_decisions.MOST_PROBABILITIES:,} probabilities in all."
        )
    else:
        weights = evidence.weights
        _ranking.examine(
            findings, answers.probabilities, answers.truths, weights, event
        )
    _calibration.of_probabilities(
        findings, evidence, answers.chance, answers.hit, event
    )


def _log_loss_of_shares(labels: NDArray, weight: NDArray) -> NDArray:
    """Return each row's log loss under the classes' shares, added over its labels."""
    losses = np.zeros(len(labels))
    for column in labels.reshape(len(labels), -1).T:
        codes = np.unique(column, return_inverse=True)[1]
        totals = np.bincount(codes, weight)
        losses -= np.log(totals / totals.sum())[codes]
    return losses
