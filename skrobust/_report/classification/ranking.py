"""How well a classifier's probabilities put the rows of a class first."""

from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from skrobust._report import say
from skrobust._report.classification.answers import (
    MOST_CLASSES_TO_RANK,
    MOST_PROBABILITIES,
)
from skrobust._report.rows.weights import Weights

_POINTS_IN_A_CHART = 100


class Curves(NamedTuple):
    """The rates at each threshold. One sort serves both areas and both charts.

    scikit-learn's two scores give the same areas, but take six times as long or more.
    """

    recall: NDArray
    false_alarms: NDArray
    precision: NDArray

    @classmethod
    def of(cls, scores: NDArray, is_positive: NDArray, weight: NDArray) -> Self:
        order = np.argsort(-scores)
        last_of_ties = np.r_[np.diff(scores[order]) != 0, True]
        hits, misses = (
            (weight * side)[order].cumsum()[last_of_ties]
            for side in (is_positive, ~is_positive)
        )
        return cls(hits / hits[-1], misses / misses[-1], hits / (hits + misses))

    def summary(self) -> tuple[float, float, float]:
        """Return the AUC, the average precision, and a constant's."""
        auc = np.trapezoid(np.r_[0, self.recall], np.r_[0, self.false_alarms])
        precision = np.diff(self.recall, prepend=0) @ self.precision
        return float(auc), float(precision), float(self.precision[-1])


class Ranking(NamedTuple):
    auc: float
    average_precision: float
    constant_precision: float
    #: For two classes, the second's name and some points of its curves.
    event: str
    curves: Curves | None

    def describe(self) -> say.Pieces:
        auc, precision, constant, event, curves = self
        yield say.measured("performance", "auc", auc, "area under the ROC curve")
        meaning = "area under precision by recall"
        yield say.measured("performance", "average_precision", precision, meaning)
        meaning = "the same for a constant"
        yield say.measured("performance", "constant_precision", constant, meaning)
        scope = (
            f"For {event}" if curves else "On average over each class against the rest"
        )
        yield say.performance(
            f"{scope}, the AUC is {auc:.3f} and the average precision "
            f"{precision:.3f}. A constant gets 0.500 and {constant:.3f}."
        )
        if curves is None:
            return
        recall, alarms, precisions = curves
        yield say.chart(
            "performance",
            f"ROC curve for {event}.",
            ("False positive rate", "Recall"),
            say.curve("model", np.r_[0, alarms], np.r_[0, recall]),
            say.curve("a constant", [0, 1], [0, 1]),
        )
        yield say.chart(
            "performance",
            f"Precision and recall for {event}.",
            ("Recall", "Precision"),
            say.curve("model", np.r_[0, recall], np.r_[precisions[0], precisions]),
            say.curve("a constant", [0, 1], [precisions[-1]] * 2),
        )


class NoRanking(NamedTuple):
    is_too_large: bool

    def describe(self) -> say.Pieces:
        if self.is_too_large:
            yield say.performance(
                f"The AUC is given for up to {MOST_CLASSES_TO_RANK} classes, and "
                f"{MOST_PROBABILITIES:,} probabilities in all."
            )
        else:
            yield say.performance("There is no AUC: these rows are of one class.")


def rank_rows(
    probabilities: NDArray | None, truths: NDArray | None, weights: Weights, event: str
) -> Ranking | NoRanking:
    """Both arrays have a column for each class or label. Two classes share one."""
    if probabilities is None or truths is None:
        return NoRanking(is_too_large=True)
    summaries = []
    for index in np.flatnonzero(truths.any(axis=0) & ~truths.all(axis=0)):
        curves = Curves.of(probabilities[:, index], truths[:, index], weights.values)
        summaries.append(curves.summary())
    if not summaries:
        return NoRanking(is_too_large=False)
    auc, precision, constant = np.mean(summaries, axis=0)
    if truths.shape[1] > 1:
        return Ranking(auc, precision, constant, event, None)
    # Evenly along the ROC curve, so that a rare class keeps its detail.
    way = curves.recall + curves.false_alarms
    shown = np.unique(way.searchsorted(np.linspace(0, way[-1], _POINTS_IN_A_CHART)))
    return Ranking(auc, precision, constant, event, Curves(*np.array(curves)[:, shown]))
