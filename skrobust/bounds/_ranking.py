"""How well a classifier's probabilities put the rows of a class first."""

from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from skrobust.bounds._findings import Findings, chart, curve
from skrobust.bounds._weights import Weights

_POINTS_IN_A_CHART = 100


class Curves(NamedTuple):
    """The rates at each threshold. One sort serves both areas and both charts."""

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


def examine(
    findings: Findings,
    probabilities: NDArray,
    truths: NDArray,
    weights: Weights,
    event: str,
) -> None:
    """Both arrays have a column for each class or label. Two classes share one."""
    usable = np.flatnonzero(truths.any(axis=0) & ~truths.all(axis=0))
    if not len(usable):
        findings.performance.append("There is no AUC: these rows are of one class.")
        return
    summaries = []
    for index in usable:
        curves = Curves.of(probabilities[:, index], truths[:, index], weights.values)
        summaries.append(curves.summary())
    auc, precision, constant = np.mean(summaries, axis=0)
    terms, is_binary = findings.section("performance"), truths.shape[1] == 1
    terms.measured("auc", auc, "area under the ROC curve")
    terms.measured("average_precision", precision, "area under precision by recall")
    terms.measured("constant_precision", constant, "the same for a constant")
    scope = (
        f"For {event}" if is_binary else "On average over each class against the rest"
    )
    findings.performance.append(
        f"{scope}, the AUC is {auc:.3f} and the average precision "
        f"{precision:.3f}. A constant gets 0.500 and {constant:.3f}."
    )
    if is_binary:
        findings.charts += _charts(curves, event)


def _charts(curves: Curves, event: str) -> list[dict]:
    # Evenly along the ROC curve, so that a rare class keeps its detail.
    way = curves.recall + curves.false_alarms
    steps = np.linspace(0, way[-1], _POINTS_IN_A_CHART)
    recall, alarms, precision = np.array(curves)[:, np.unique(way.searchsorted(steps))]
    return [
        chart(
            "performance",
            f"ROC curve for {event}.",
            ("False positive rate", "Recall"),
            curve("model", np.r_[0, alarms], np.r_[0, recall]),
            curve("a constant", [0, 1], [0, 1]),
        ),
        chart(
            "performance",
            f"Precision and recall for {event}.",
            ("Recall", "Precision"),
            curve("model", np.r_[0, recall], np.r_[precision[0], precision]),
            curve("a constant", [0, 1], [precision[-1]] * 2),
        ),
    ]
