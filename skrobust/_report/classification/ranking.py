"""How well a classifier's probabilities put the rows of a class first."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from sklearn import metrics

from skrobust._report import say
from skrobust._report.rows.holdout import Weights

#: Beyond these, the probabilities of all classes are not held at once.
MOST_CLASSES_TO_RANK, MOST_PROBABILITIES = 100, 2**25
_POINTS_IN_A_CHART = 100


class Ranking(NamedTuple):
    auc: float
    average_precision: float
    constant_precision: float
    #: For one class, its name, and the recall, the false positive rate and
    #: the precision at some thresholds.
    event: str
    curves: NDArray | None

    def describe(self) -> say.Pieces:
        auc, precision, constant, event, curves = self
        yield say.measured("performance", "auc", auc, "area under the ROC curve")
        meaning = "area under precision by recall"
        yield say.measured("performance", "average_precision", precision, meaning)
        meaning = "the same for a constant"
        yield say.measured("performance", "constant_precision", constant, meaning)
        scope = f"For {event}"
        if curves is None:
            scope = "On average over each class against the rest"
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
    summaries, weight = [], weights.values
    for index in np.flatnonzero(truths.any(axis=0) & ~truths.all(axis=0)):
        truth, scores = truths[:, index], probabilities[:, index]
        alarms, recall, _ = metrics.roc_curve(
            truth, scores, sample_weight=weight, drop_intermediate=False
        )
        # precision_recall_curve would sort again, which slows a report on many classes.
        share = weights.mean(truth)
        hits, false_hits = share * recall[1:], (1 - share) * alarms[1:]
        precision = hits / (hits + false_hits)
        auc = metrics.auc(alarms, recall)
        summaries.append((auc, np.diff(recall) @ precision, share))
    if not summaries:
        return NoRanking(is_too_large=False)
    curves = None
    if truths.shape[1] == 1:
        # Evenly along the ROC curve, so that a rare class keeps its detail.
        way = recall[1:] + alarms[1:]
        shown = np.unique(way.searchsorted(np.linspace(0, way[-1], _POINTS_IN_A_CHART)))
        curves = np.array([recall[1:], alarms[1:], precision])[:, shown]
    auc, average_precision, constant = np.mean(summaries, axis=0)
    return Ranking(auc, average_precision, constant, event, curves)
