"""A histogram of each feature, by which a model knows its rows without holding any."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import NDArray

from skrobust._table.sample import Matrix

_MOST_CUTS, _ROWS_BETWEEN_CUTS = 32, 5
# A value that fewer rows share could be one person's.
_FEWEST_TIES = 3
# These bound the work of a call. The rest of the rows would hardly move a share.
_MOST_ROWS, _FEWEST_ROWS, _MOST_VALUES = 20_000, 200, 2**20
# So far from zero, in its own scale, a feature would lose its digits in float32.
_FAR = 1000
# An outer bin that holds less is a tail, and the end of the range may be a wild value.
_TAIL = 0.05
_SIGN, _BLANK = np.uint32(2**31), np.uint32(2**32 - 1)


@dataclass(frozen=True)
class Histograms:
    """Bins between quantiles. A value that many rows share, and a blank, has its own.

    All features' bins lie in one sorted array, so that no loop runs over the features.
    A key holds a feature's index, and below it the bits of a float32 that sort as it
    does. The first rows fix the bins, and later ones only add to them.
    """

    #: The key at which each bin begins.
    edges: NDArray
    #: What is subtracted from each feature first.
    origin: NDArray
    #: The rows in each bin and, in a second row if any call had weights, their weight.
    masses: NDArray
    #: For each row of `masses`, the sum of the rows' weights and of their squares.
    sums: NDArray

    @classmethod
    def empty(
        cls,
        X: Matrix,
        distinct: NDArray,
        center: NDArray | float = 0.0,
        scale: NDArray | float = 1.0,
        rows_between_cuts: int = _ROWS_BETWEEN_CUTS,
    ) -> Self:
        """Cut at quantiles of the rows at `distinct`, of which none copies another."""
        width = X.shape[1]
        origin = np.where(np.abs(center) > _FAR * scale, center, np.zeros(width))
        features = np.arange(width)
        rows = distinct[sampled_rows(X, len(distinct))]
        _, feature, values = _stored(X[rows])
        is_filled = ~np.isnan(values)
        feature, values = feature[is_filled], values[is_filled]
        keys = np.sort(_keys(feature, values - origin[feature]))

        # Zeros are left out, so that they take no cuts from a rare amount.
        sizes = np.bincount(feature, minlength=width)
        n_cuts = np.minimum(sizes // rows_between_cuts, _MOST_CUTS)
        owner = features.repeat(n_cuts)
        number = np.arange(len(owner)) - (n_cuts.cumsum() - n_cuts)[owner] + 0.5
        # Beyond their least distance, cuts are closer towards the ends.
        spare = (sizes - rows_between_cuts * n_cuts)[owner]
        level = (1 - np.cos(np.pi * number / n_cuts[owner])) / 2
        place = (rows_between_cuts * number + spare * level).astype(np.intp)
        cuts = keys[(sizes.cumsum() - sizes)[owner] + place]
        n_ties = keys.searchsorted(cuts, side="right") - keys.searchsorted(cuts)
        has_zeros = len(rows) - sizes >= min(_FEWEST_TIES, len(rows))
        tied = np.r_[cuts[n_ties >= _FEWEST_TIES], _keys(features, -origin)[has_zeros]]
        firsts = features.astype(np.uint64) << np.uint64(32)
        edges = np.unique(np.r_[firsts, cuts, tied, tied + 1, firsts + _BLANK])
        return cls(edges, origin, np.zeros((1, len(edges))), np.zeros((1, 2)))

    def added(self, X: Matrix, weight: NDArray | None) -> Self:
        """Count more rows in. Of very many, a sample stands for all."""
        n_rows = X.shape[0]
        rows = sampled_rows(X, n_rows)
        weights = [np.full(len(rows), n_rows / len(rows))]
        if weight is not None:
            weights.append(weights[0] * weight[rows])
        masses = self.totals(X if len(rows) == n_rows else X[rows], weights)
        sums = np.array([[own.sum(), own @ own] for own in weights])
        return replace(self, masses=self.masses + masses, sums=self.sums + sums)

    def totals(self, X: Matrix, weights: list[NDArray]) -> NDArray:
        """Return each bin's sum of each of the rows' `weights`."""
        row, feature, values = _stored(X)
        bins = self.bins(feature, values)
        totals = np.empty((len(weights), len(self.edges)))
        for total, weight in zip(totals, weights, strict=True):
            total[:] = np.bincount(bins, weight[row], len(self.edges))
            absent = weight.sum() - np.add.reduceat(total, self.firsts)
            total[self.zeros] += np.where(absent > 1e-12 * weight.sum(), absent, 0)
        return totals

    def bins(self, feature: NDArray, values: NDArray) -> NDArray:
        keys = _keys(feature, values - self.origin[feature])
        return self.edges.searchsorted(keys, side="right") - 1

    def shares(self, weighted: bool = True) -> NDArray:
        """Return each bin's share of the rows, or of their weight."""
        return self.masses[-weighted] / self.sums[-weighted, 0]

    def draws(self, weighted: bool = True) -> float:
        """Return how many rows of equal weight would tell the shares as well."""
        total, squares = self.sums[-weighted]
        return float(total**2 / squares)

    def quantiles(
        self,
        feature: NDArray,
        levels: NDArray,
        low: NDArray,
        high: NDArray,
        weighted: bool = True,
    ) -> NDArray:
        """Return features' values at levels in (0, 1). The highest levels are blanks.

        `low` and `high` are every feature's range.
        """
        shares = self.shares(weighted)
        # Each feature's shares add up to 1, so one running sum serves all.
        ends = np.cumsum(shares)
        targets = (ends - shares)[self.firsts[feature]] + levels.clip(1e-7, 1 - 1e-7)
        bins = ends.searchsorted(targets).clip(max=self.blanks[feature])
        start, end = self.limits(bins)
        is_tail = shares[bins] < _TAIL
        start = np.where(np.isinf(start) & is_tail & np.isfinite(end), end, start)
        end = np.where(np.isinf(end) & is_tail & np.isfinite(start), start, end)
        start, end = (own.clip(low[feature], high[feature]) for own in (start, end))
        return end - (end - start) * (ends[bins] - targets) / shares[bins]

    def limits(self, bins: NDArray) -> tuple[NDArray, NDArray]:
        """Return the least and the greatest value of some bins, or NaN for blanks."""
        first, last = self.edges[bins], self.edges.take(bins + 1, mode="clip") - 1
        origin, start = self.origin[self.features[bins]], _values(first)
        start[first.astype(np.uint32) == 0] = -np.inf
        end = np.nan_to_num(_values(last), nan=np.inf, posinf=np.inf)
        return origin + start, np.where(np.isnan(start), np.nan, origin + end)

    @cached_property
    def features(self) -> NDArray:
        """The feature of each bin."""
        return (self.edges >> np.uint64(32)).astype(np.intp)

    @cached_property
    def firsts(self) -> NDArray:
        """Each feature's first bin."""
        return np.flatnonzero(self.edges.astype(np.uint32) == 0)

    @property
    def blanks(self) -> NDArray:
        """Each feature's last bin, which holds its blanks."""
        return np.r_[self.firsts[1:], len(self.edges)] - 1

    @cached_property
    def zeros(self) -> NDArray:
        """Each feature's bin that holds zero."""
        return self.bins(np.arange(len(self.origin)), np.zeros(len(self.origin)))


def sampled_rows(X: Matrix, n_rows: int) -> NDArray:
    """Return the places of as many of `n_rows` rows like X's as are worth counting."""
    most = np.clip(_MOST_VALUES * X.shape[0] // (X.size + 1), _FEWEST_ROWS, _MOST_ROWS)
    if n_rows <= most:
        return np.arange(n_rows)
    return np.sort(np.random.default_rng(0).choice(n_rows, most, replace=False))


def _stored(X: Matrix) -> tuple[NDArray, NDArray, NDArray]:
    """Return the row, the feature and the value of each entry that is not zero."""
    if isinstance(X, np.ndarray):
        # Feature by feature, so that searches of the edges stay in the cache.
        feature, row = np.nonzero(X.T != 0)
        return row, feature, X[row, feature]
    entries = X.tocoo()
    kept = entries.data != 0
    return entries.row[kept], entries.col[kept], entries.data[kept]


@np.errstate(over="ignore")
def _keys(feature: NDArray, values: NDArray) -> NDArray:
    # Adding zero takes the sign from -0.
    bits = (values.astype(np.float32) + np.float32(0)).view(np.uint32)
    ordered = np.where(bits >= _SIGN, ~bits, bits | _SIGN)
    ordered[np.isnan(values)] = _BLANK
    return feature.astype(np.uint64) << np.uint64(32) | ordered


@np.errstate(invalid="ignore")
def _values(keys: NDArray) -> NDArray:
    ordered = keys.astype(np.uint32)
    bits = np.where(ordered >= _SIGN, ordered ^ _SIGN, ~ordered)
    return bits.view(np.float32).astype(np.float64)
