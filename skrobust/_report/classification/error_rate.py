"""A classifier's certificates: on its error rate, and on each class's."""

from collections.abc import Iterator
from itertools import product
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from skrobust._estimators.predictor import Threshold, position_of
from skrobust._render.numbers import rounded_up
from skrobust._render.text import as_name
from skrobust._report import say
from skrobust._report.classification.answers import Answers
from skrobust._report.rows.holdout import Certificate, Holdout, Weights
from skrobust._report.sections.comparison import RowLosses
from skrobust._report.subject import Subject
from skrobust._table.validation import are_wrong

# A model that finds half of a class misses this many in a row only 3% of the time.
_ROWS_TO_MISS_A_CLASS = 5


class ClassErrors(NamedTuple):
    name: str
    rows: int
    errors: int
    rate: float | None
    bound: float


class ErrorRates(NamedTuple):
    #: The probability that decides, unless the likeliest of many classes does.
    threshold: float | None
    #: What it is the probability of.
    event: str
    #: None unless the rows are fresh.
    overall: Certificate | None
    classes: list[ClassErrors]
    #: The labels of the rows whose class training never met.
    unknown: NDArray

    def describe(self) -> say.Pieces:
        if self.threshold is not None:
            meaning = f"the probability of {self.event} that decides"
            yield say.setting("certificate", "threshold", self.threshold, meaning)
        if self.overall:
            yield from self._describe_overall(self.overall)
        keys = "class", "rows", "errors", "rate", "bound"
        records = [dict(zip(keys, each, strict=True)) for each in self.classes]
        yield say.Content(classes=records)
        # A low error rate can hide a rare class that the model never finds.
        large = (each for each in self.classes if each.rows >= _ROWS_TO_MISS_A_CLASS)
        if missed := [each for each in large if each.errors == each.rows]:
            largest = max(missed, key=lambda each: each.rows)
            others = f", and all of {len(missed) - 1} more" * (len(missed) > 1)
            yield say.worry(
                f"The model misses all {largest.rows:,} rows of class "
                f"{as_name(largest.name)}{others}. If that matters, weight the classes "
                "or lower the threshold."
            )
        if len(self.unknown):
            yield say.worry(
                f"Classes that training never met, such as {as_name(self.unknown[0])}, "
                f"hold {len(self.unknown):,} of these rows. Such rows count as errors, "
                "and the log losses leave them out."
            )

    def _describe_overall(self, found: Certificate) -> say.Pieces:
        error, constant, bound = found.mean, found.constant, found.bound
        yield say.measured("certificate", "holdout_error", error, "error rate")
        meaning = "error rate of the commonest answer"
        yield say.measured("certificate", "constant_error", constant, meaning)
        rival = f"Always giving the commonest answer errs on {constant:.1%}"
        if bound is None:
            sentence = f"The error rate is {error:.1%} here. {rival}."
            yield say.Content(comparison=[sentence])
            return
        meaning = "error rate on future rows"
        yield say.bound("certificate", "holdout_bound", bound, meaning, **found.verdict)
        if found.is_vacuous:
            rival += ", so this bound promises nothing more"
        start = "The"
        if self.threshold not in (None, 0.5):
            start = f"At a threshold of {self.threshold:.3g} for {self.event}, the"
        yield say.certified(
            f"{start} error rate is at most {rounded_up(bound, percent=True)} "
            f"{found.scope}. It was {error:.1%} on these rows. {rival}."
        )


def certify(
    subject: Subject,
    answers: Answers,
    labels: NDArray,
    errors: RowLosses,
    holdout: Holdout,
    threshold: Threshold | None,
    pos_label: object,
) -> ErrorRates:
    targets, t, overall, classes = subject.targets, holdout.t, None, []
    if holdout.is_fresh:
        overall = holdout.certify(errors.model, errors.constant, 1.0, t)
    if holdout.certifies:
        for name, rows, missed in _classes(targets.classes, answers.predicted, labels):
            bound = holdout.bound(missed, t, rows)
            rate = holdout.weights.mean(missed, rows) if len(rows) else None
            classes.append(ClassErrors(name, len(rows), int(missed.sum()), rate, bound))
    level, event = None, "each label"
    if targets.has_independent_logits:
        # It is the second class's, unless the user has named another.
        positive = 1 if pos_label is None else position_of(pos_label, targets.classes)
        level = (threshold or Threshold(0.5)).probability_of(positive)
        if not targets.multilabel:
            event = f"class {as_name(targets.classes.take(positive, mode='clip'))}"
    return ErrorRates(level, event, overall, classes, labels[~answers.is_known])


def row_errors(predicted: NDArray, labels: NDArray, weights: Weights) -> RowLosses:
    """The constant is the commonest answer."""
    axis = 0 if labels.ndim == 2 else None
    answer = np.unique(labels, axis=axis, return_inverse=True)[1].ravel()
    commonest = np.bincount(answer, weights.values).argmax()
    return RowLosses("error rate", are_wrong(predicted, labels), answer != commonest)


def row_log_losses(answers: Answers, labels: NDArray, weights: Weights) -> RowLosses:
    """Of the rows of known classes. The constant gives the classes' shares."""
    known = answers.is_known
    rivals = np.zeros(known.sum())
    for column in labels[known].reshape(len(rivals), -1).T:
        codes = np.unique(column, return_inverse=True)[1]
        totals = np.bincount(codes, weights.values[known])
        rivals -= np.log(totals / totals.sum())[codes]
    return RowLosses("log loss", answers.log_loss[known], rivals)


def _classes(
    classes: NDArray, predicted: NDArray, labels: NDArray
) -> Iterator[tuple[str, NDArray, NDArray]]:
    """Yield each class's name, its rows, and which of those are errors."""
    wrong = predicted != labels
    if labels.ndim == 2:
        for index, value in product(range(labels.shape[1]), (1, 0)):
            rows = np.flatnonzero(labels[:, index] == value)
            yield f"label {index} = {value}", rows, wrong[rows, index]
        return
    present, codes, counts = np.unique(labels, return_inverse=True, return_counts=True)
    members = dict.fromkeys(classes.tolist(), np.arange(0))
    by_class = np.split(np.argsort(codes, kind="stable"), counts.cumsum()[:-1])
    members.update(zip(present.tolist(), by_class, strict=True))
    for label, rows in members.items():
        yield str(label), rows, wrong[rows]
