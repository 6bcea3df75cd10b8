"""How large honest residuals are, above and below each row's prediction."""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from skrobust._model.uncertainty.trees import Trees
from skrobust._table.sample import Matrix, take_rows
from skrobust._table.statistics import median, quantiles, residual_scale, trimmed_scale

# A median of fewer residuals is too noisy: its low draws would flag honest rows.
ROWS_PER_BIN = 100
_MAX_BINS = 10
# The network's own error must not look like an outlier where there is little noise.
# That error grows away from the bulk of the targets.
_LEAST_SHARE_OF_SPREAD = 0.04
_LEAST_SHARE_OF_DISTANCE = 0.06
# Four such deviations are a little over one step of a discrete target.
_LEAST_SHARE_OF_STEP = 0.3
# Where a share of the targets is tied, the noise is at least that share of the others'.
_MOST_SHARE_OF_UNTIED = 0.5
#: A value that this share of the targets has is a level, and no coincidence.
COMMON_SHARE = 0.05
_FARTHEST_OF_A_SIDE = 5
# No residual pulls on the local noise harder than one of so many deviations.
_STRONGEST_PULL = 2.5
_MEAN_PULL = 0.794  # Of normal noise.
# These bound the trees' cost.
_MOST_ROWS, _MOST_VALUES, _MOST_OUTPUTS = 10_000, 2**23, 8


class Residuals(NamedTuple):
    """Predictions and targets of shape (n_rows, n_outputs), and any features."""

    prediction: NDArray
    y: NDArray
    weight: NDArray | None = None
    features: Matrix | None = None
    groups: NDArray | None = None

    @property
    def errors(self) -> NDArray:
        return self.y - self.prediction

    def outputs(self) -> list[Self]:
        """Return each output's own, in vectors. Very many outputs lose the features."""
        features = self.features if self.y.shape[1] <= _MOST_OUTPUTS else None
        pairs = zip(self.prediction.T, self.y.T, strict=True)
        return [
            type(self)(own, y, self.weight, features, self.groups) for own, y in pairs
        ]

    def for_trees(self) -> Self:
        """Return as many rows as trees need. A regular spacing could miss a cycle."""
        most = _MOST_ROWS
        if isinstance(self.features, np.ndarray):
            most = min(most, max(_MOST_VALUES // self.features[0].size, ROWS_PER_BIN))
        if len(self.y) <= most:
            return self
        rows = np.random.default_rng(0).choice(len(self.y), most, replace=False)
        return take_rows(self, np.sort(rows))

    def bins(self, n_rows: int) -> tuple[NDArray, list[NDArray]]:
        """Cut one output's rows by prediction. Return each bin's median and rows."""
        n_bins = min(max(len(self.y) // n_rows, 1), _MAX_BINS)
        edges = quantiles(self.prediction, self.weight, np.arange(1, n_bins) / n_bins)
        bin_of_row = np.searchsorted(edges, self.prediction)
        bins = [np.flatnonzero(bin_of_row == index) for index in np.unique(bin_of_row)]
        return np.array([np.median(self.prediction[rows]) for rows in bins]), bins

    def weight_of(self, rows: NDArray) -> NDArray | None:
        return None if self.weight is None else self.weight[rows]


@dataclass(frozen=True)
class NoiseProfile:
    """Residual scales at a few predictions, times a factor that the row decides.

    Straight lines join the scales. The lists hold one array for each output, and
    `trees` one item or none at all.
    """

    knots: list[NDArray]
    scales: list[NDArray]
    #: NaN for logarithms, whose errors do not grow away from it.
    center: NDArray
    floor: NDArray
    #: At each knot, the scale above the prediction over `scales`, the one below it.
    skews: list[NDArray]
    trees: tuple[Trees, ...] = ()

    @classmethod
    def fit(cls, residuals: Residuals, spread: NDArray) -> Self:
        """`spread` holds each target's robust deviation."""
        knots, scales, skews, floors, trees = [], [], [], [], []
        for rows, own_spread in zip(residuals.outputs(), spread, strict=True):
            floor = max(_LEAST_SHARE_OF_SPREAD * own_spread, _least_despite_ties(rows))
            errors = rows.errors
            if rows.features is not None:
                trees.append(_noise_trees(rows.for_trees(), floor))
                factors = trees[-1].factors(rows.prediction, rows.features)
                errors = errors / factors[:, 0]
            middles, bins = rows.bins(ROWS_PER_BIN)
            sides = [_sides(errors[part], rows.weight_of(part)) for part in bins]
            below, above = np.maximum(sides, floor).T
            knots.append(middles)
            scales.append(below)
            skews.append(above / below)
            floors.append(floor)
        center = np.array([median(y, residuals.weight) for y in residuals.y.T])
        return cls(knots, scales, center, np.array(floors), skews, tuple(trees))

    def deviations(self, prediction: NDArray, features: Matrix | None) -> NDArray:
        """Return the noise below and above, with shape (2, n_rows, n_outputs)."""
        noise = np.empty((2, *prediction.shape))
        for output, own in enumerate(prediction.T):
            knots, scales = self.knots[output], self.scales[output]
            noise[0, :, output] = np.interp(own, knots, scales)
            noise[1, :, output] = np.interp(own, knots, scales * self.skews[output])
            if self.trees:
                noise[..., output] *= self.trees[output].factors(own, features)[:, 0]
        own_error = _LEAST_SHARE_OF_DISTANCE * np.abs(prediction - self.center)
        return np.maximum(noise, np.fmax(own_error, self.floor))

    def scores(self, residuals: Residuals) -> NDArray:
        """Return residuals in units of the noise on their side."""
        below, above = self.deviations(residuals.prediction, residuals.features)
        return residuals.errors / np.where(residuals.errors > 0, above, below)

    def widened_to(self, unseen: Residuals, fitted: Residuals, spread: NDArray) -> Self:
        """Match rows that training never saw, whose residuals are the honest ones.

        Their features are not known, so they are compared without the trees.
        """
        plain = self.fit(fitted._replace(features=None), spread)
        factor = residual_scale(plain.scores(unseen), unseen.weight)
        return self._times(np.maximum(factor, 1))

    def nudged_to(self, residuals: Residuals) -> Self:
        """Move towards rows that are too few for a profile of their own."""
        factor = residual_scale(self.scores(residuals), residuals.weight)
        power = len(residuals.y) / ROWS_PER_BIN
        return self._times(np.clip(factor, 0.1, 10) ** power)

    def _times(self, factor: NDArray) -> Self:
        outputs = zip(self.scales, factor, self.floor, strict=True)
        scales = [np.maximum(scale * times, least) for scale, times, least in outputs]
        return replace(self, scales=scales)


def _sides(errors: NDArray, weight: NDArray | None) -> list[float]:
    """Return the scales below and above zero. The longer side gets its own."""
    sides = [trimmed_scale(errors, weight)] * 2
    # Outliers can be the majority of one side.
    is_near = np.abs(errors) <= _FARTHEST_OF_A_SIDE * sides[0]
    for side, rows in enumerate(is_near & [errors < 0, errors > 0]):
        if rows.sum() >= max(len(errors), ROWS_PER_BIN) / 4:
            own = trimmed_scale(errors[rows], None if weight is None else weight[rows])
            sides[side] = max(sides[side], own)
    return sides


def _noise_trees(rows: Residuals, floor: float) -> Trees:
    sizes = np.maximum(np.abs(rows.errors), floor / 2)
    middles, bins = rows.bins(ROWS_PER_BIN)
    usual = [trimmed_scale(sizes[part], rows.weight_of(part)) for part in bins]
    sizes = (sizes / np.interp(rows.prediction, middles, usual))[:, None]

    def pull(factors: NDArray) -> NDArray:
        return np.minimum(sizes / factors, _STRONGEST_PULL) - _MEAN_PULL

    return Trees.fit(rows.prediction, rows.features, rows.weight, pull, 1, rows.groups)


def _least_despite_ties(rows: Residuals) -> float:
    """Return the least noise of a target that is discrete, or piles up at a limit.

    Most residuals of such a target can be zero, which says nothing of the others.
    """
    levels, level_of_row, counts = np.unique(
        rows.y, return_inverse=True, return_counts=True
    )
    totals = np.bincount(level_of_row, rows.weight)
    shares = totals / totals.sum()
    is_common = (shares >= COMMON_SHARE) & (counts > 1)
    least = 0.0
    if is_common.sum() > 1:
        gaps = np.r_[math.inf, np.diff(levels), math.inf]
        least = _LEAST_SHARE_OF_STEP * median(np.minimum(gaps[1:], gaps[:-1]), totals)
    pile = totals.argmax()
    if is_common[pile] and shares[pile] < 1 - COMMON_SHARE:
        untied = level_of_row != pile
        scale = trimmed_scale(rows.errors[untied], rows.weight_of(untied))
        least = max(least, min(shares[pile], _MOST_SHARE_OF_UNTIED) * scale)
    return least
