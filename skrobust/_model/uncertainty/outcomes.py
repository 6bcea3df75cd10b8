"""What became of the held-out rows, by what was predicted for them."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from skrobust._model.targets import ClassTargets, TargetMap
from skrobust._table.histograms import Histograms, sampled_rows

_ROWS_PER_BIN = 40
# So that no one target, however wild, decides a mean.
_CAPPED_ERRORS = 2


@dataclass(frozen=True)
class Outcomes:
    """The histograms of the held-out rows' `scores_of`, and each bin's mean outcome.

    That is a regressor's absolute error, whether a yes-or-no question's answer was yes,
    or whether the likeliest of several classes was wrong.
    """

    scores: Histograms
    #: These two have a row for each of `scores.masses`.
    means: NDArray
    #: The mean prediction of each output, or the mean chance of each class or label.
    usual: NDArray

    @classmethod
    @np.errstate(over="ignore", invalid="ignore")
    def fit(
        cls, targets: TargetMap, outputs: NDArray, y: NDArray, weight: NDArray | None
    ) -> Self:
        """`y` and `weight` are as the loss takes them."""
        rows = sampled_rows(outputs, len(outputs))
        outputs, y = outputs[rows].astype(np.float64), y[rows].astype(np.float64)
        weight = None if weight is None else weight[rows].astype(np.float64)
        scores, predicted = scores_of(targets, outputs), expected(targets, outputs)
        if isinstance(targets, ClassTargets):
            labels = targets.likeliest(y)
            if weight is not None and not targets.multilabel:
                weight = weight / targets.class_weight[labels]
            outcomes = y > 0.5
            if not targets.has_independent_logits:
                outcomes = (labels != outputs.argmax(axis=1))[:, None]
        else:
            y = (
                targets.predictions(y)
                if targets.is_logged
                else targets.center + targets.scale * y
            )
            errors = np.abs(y - predicted)
            cap = np.sort(errors, axis=0)[max(-1 - _CAPPED_ERRORS, -len(errors))]
            outcomes = np.minimum(errors, cap)

        empty = Histograms.empty(
            scores, np.arange(len(rows)), rows_between_cuts=_ROWS_PER_BIN
        )
        bins, size = empty.bins(np.arange(scores.shape[1]), scores), len(empty.edges)
        is_crowded = np.bincount(bins.ravel(), minlength=size) >= _ROWS_PER_BIN // 4
        means, usual = [], []
        for own in [np.ones(len(rows))] + ([] if weight is None else [weight]):
            sums, masses = (
                np.bincount(bins.ravel(), (own[:, None] * values).ravel(), size)
                for values in (outcomes, np.ones(scores.shape))
            )
            # A bin of few rows takes the mean of its neighbours, or else of all rows.
            filled = np.average(outcomes, axis=0, weights=own)[empty.features]
            for first, blank in zip(empty.firsts, empty.blanks, strict=True):
                if len(known := first + np.flatnonzero(is_crowded[first:blank])):
                    filled[first:blank] = np.interp(
                        np.arange(first, blank), known, sums[known] / masses[known]
                    )
            means.append(filled)
            usual.append(np.average(predicted, axis=0, weights=own))
        return cls(empty.added(scores, weight), np.array(means), np.array(usual))

    def of(self, scores: NDArray, weighted: bool) -> NDArray:
        """Return the mean outcome of the held-out rows whose scores were like these."""
        bins = self.scores.bins(np.arange(scores.shape[1]), scores)
        return self.means[-weighted, bins]


def scores_of(targets: TargetMap, outputs: NDArray) -> NDArray:
    """Return the outputs or, of several classes, the likeliest's log chance."""
    if isinstance(targets, ClassTargets) and not targets.has_independent_logits:
        return targets.log_probabilities(outputs).max(axis=1, keepdims=True)
    return outputs


def expected(targets: TargetMap, outputs: NDArray) -> NDArray:
    """Return the predictions, or the chance of each class or label."""
    if isinstance(targets, ClassTargets):
        return np.exp(targets.log_probabilities(outputs))
    return targets.predictions(outputs)
