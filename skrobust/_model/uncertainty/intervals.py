"""Where new targets fall, as held-out residuals tell it, wrong targets included."""

import math
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray

from skrobust._model.uncertainty.noise import Residuals
from skrobust._model.uncertainty.trees import Trees
from skrobust._table.related.groups import design_effect
from skrobust._table.sample import Matrix
from skrobust._table.statistics import quantiles

_ROWS_PER_BIN = 250
# The trees follow these shares of each tail. The first alone would be a noisy guide.
_TAILS = np.array([0.05, 0.1, 0.2])
_LEAST_FACTOR = 0.2
_LOW_LEVELS = np.array([1, 2.5, 5, 10, 25, 50, 100, 250, 500, 1000, 2000, 3500]) / 1e4
_LEVELS = np.r_[_LOW_LEVELS, 0.5, 1 - _LOW_LEVELS[::-1]]
# A bin with fewer rows beyond a level takes that level's quantile from all rows.
_FEWEST_BEYOND = 5
_LEAST_SHARE_OF_SPREAD = 0.004
_PILED_SHARE = 0.01
# An end that lies this share of the spread from a limit would miss the rows on it.
_NEAR_A_LIMIT = 0.04


@dataclass(frozen=True)
class Intervals:
    """One output's quantiles of the residuals, in units that depend on the row.

    A row has one unit below its prediction and one above: `units` at that prediction,
    times the factors of `trees`. `units` and `table` have a row for each knot.
    """

    knots: NDArray
    units: NDArray
    trees: Trees
    #: A column for each of `levels`.
    table: NDArray
    levels: NDArray
    #: The least and the greatest value that a target can have.
    limits: NDArray
    #: An end within this distance of its limit moves onto it.
    slack: float
    n_rows: int

    @classmethod
    def fit(cls, rows: Residuals, spread: float, targets: NDArray) -> Self:
        """`rows` were held out. `targets` are those of all training rows."""
        errors = rows.errors
        # Where a group's rows miss together, there are that many fewer draws.
        is_outer = abs(errors) > np.quantile(abs(errors), 1 - 2 * _TAILS[0])
        discount = design_effect(np.sign(errors) * is_outer, rows.groups)
        knots, bins = rows.bins(round(_ROWS_PER_BIN * discount))
        tails = np.empty((2, len(bins), len(_TAILS)))
        for knot, part in enumerate(bins):
            weight = rows.weight_of(part)
            tails[0, knot] = quantiles(-errors[part], weight, 1 - _TAILS)
            tails[1, knot] = quantiles(errors[part], weight, 1 - _TAILS)
        tails = tails.clip(_LEAST_SHARE_OF_SPREAD * spread)
        trees, units = _tail_trees(rows.for_trees(), knots, tails), tails[..., 0].T
        limits = np.array([_lower_limit(targets), -_lower_limit(-targets)])
        slack, n_rows = float(_NEAR_A_LIMIT * spread), len(errors)
        table = np.empty((len(bins), len(_LEVELS)))
        fitted = cls(knots, units, trees, table, _LEVELS, limits, slack, n_rows)

        scaled = fitted._scaled_errors(rows)
        overall = _quantiles_for_new_rows(scaled, rows.weight, discount)
        for knot, part in enumerate(bins):
            own = _quantiles_for_new_rows(scaled[part], rows.weight_of(part), discount)
            n_beyond = np.minimum(_LEVELS, 1 - _LEVELS) * len(part) / discount
            table[knot] = np.sort(np.where(n_beyond < _FEWEST_BEYOND, overall, own))
        return fitted

    def covering(self, fitted: Residuals) -> Self:
        """Widen to cover at least the training rows, as the final model predicts them.

        A member that was stopped early errs in its own way, and their mean in another.
        """
        rows = fitted.for_trees()
        scaled, lacking = self._scaled_errors(rows), np.empty(len(self.levels))
        for index, level in enumerate(self.levels):
            end = np.interp(rows.prediction, self.knots, self.table[:, index])
            lacking[index] = quantiles(scaled - end, rows.weight, level)
        is_outward = lacking * (self.levels - 0.5) > 0
        return replace(self, table=np.sort(self.table + lacking * is_outward))

    @property
    def highest_coverage(self) -> float:
        """A new row passes the greatest of n residuals once in n + 1 times."""
        return 1 - 2 * max(1 / (self.n_rows + 1), self.levels[0])

    def around(
        self, prediction: NDArray, features: Matrix | None, coverage: float
    ) -> NDArray:
        """Return shape (n_rows, 2). Each end misses as many rows as the other."""
        below, above = self._row_units(prediction, features)
        ends = []
        for level in ((1 - coverage) / 2, (1 + coverage) / 2):
            at_knots = [np.interp(level, self.levels, row) for row in self.table]
            scaled = np.interp(prediction, self.knots, at_knots)
            ends.append(prediction + scaled * np.where(scaled > 0, above, below))
        clipped = np.column_stack(ends).clip(*self.limits)
        return np.where(abs(clipped - self.limits) < self.slack, self.limits, clipped)

    def _row_units(self, prediction: NDArray, features: Matrix | None) -> NDArray:
        usual = [np.interp(prediction, self.knots, side) for side in self.units.T]
        return np.array(usual) * self.trees.factors(prediction, features).T

    def _scaled_errors(self, rows: Residuals) -> NDArray:
        below, above = self._row_units(rows.prediction, rows.features)
        return rows.errors / np.where(rows.errors > 0, above, below)


def _tail_trees(rows: Residuals, knots: NDArray, tails: NDArray) -> Trees:
    """Move each side out where too many rows pass its tails' usual quantiles."""
    sides = []
    for errors, curves in zip((-rows.errors, rows.errors), tails, strict=True):
        ends = [np.interp(rows.prediction, knots, curve) for curve in curves.T]
        sides.append(errors / np.array(ends))
    sizes = np.array(sides).T
    usual = np.average(sizes > 1, axis=0, weights=rows.weight)

    def pull(factors: NDArray) -> NDArray:
        excess = ((sizes > factors[:, None]) - usual).sum(axis=1) / _TAILS.sum()
        # That is Newton's step for an exponential tail. A shorter one would leave noisy
        # rows too narrow, as the trees stop once the rest could be chance.
        # Beside a limit of the target no row ever passes, however small the factor.
        return np.where(factors < _LEAST_FACTOR, excess.clip(0), excess)

    return Trees.fit(rows.prediction, rows.features, rows.weight, pull, 2, rows.groups)


def _quantiles_for_new_rows(
    values: NDArray, weight: NDArray | None, discount: float
) -> NDArray:
    """The k-th least of n values has k / (n + 1) of new ones below it."""
    n_draws = len(values) / discount
    levels = (_LEVELS * (n_draws + 1) - 0.5) / n_draws
    return quantiles(values, weight, levels.clip(0, 1))


def _lower_limit(targets: NDArray) -> float:
    """Return the value at which targets pile up, or one that keeps them positive."""
    least = float(targets.min())
    if np.sum(targets == least) > max(_PILED_SHARE * len(targets), 1):
        return least
    return least / 2 if least >= 0 else -math.inf
