"""What y says of a column's readings, where its cells alone leave them open."""

from collections.abc import Callable
from functools import cached_property

import numpy as np
from numpy.typing import NDArray
from scipy.stats import chi2, rankdata

from skrobust._table.encode.targets import Supervision
from skrobust._table.parse.cells import Column
from skrobust._table.related.copies import copy_groups, first_copies
from skrobust._table.related.likeness import Likeness
from skrobust._table.settle.ids import codes_of, is_named_as_id

# Enough to see a hundredth of y's variance, among thousands of codes.
_MOST_ROWS = 50_000
# A wide table is judged on fewer rows, so that the time for it stays bounded.
_MOST_CELLS, _FEWEST_ROWS = 2_000_000, 2000
_FALSE_ALARM_RATE = 1e-3
_BINS = 8
# Noise, or effects in random order, put this share of their variance into peaks.
_SHARE_IN_PEAKS = 0.39
# So codes must explain a hundredth of y's, and an eighth of what their column does.
_LEAST_SHARE_OF_Y, _LEAST_SHARE_OF_COLUMN = 0.004, 0.05
_SHUFFLES = 20


class Evidence:
    """Tests on a sample of the rows. With no y, all of them fail."""

    def __init__(self, columns: list[Column], y: NDArray | None) -> None:
        self._columns, self._y = columns, y
        n_rows = len(columns[0])
        self.rows = np.arange(n_rows)
        most = np.clip(_MOST_CELLS // len(columns), _FEWEST_ROWS, _MOST_ROWS)
        if n_rows > most:
            self.rows = np.sort(np.random.default_rng(0).choice(n_rows, most, False))

    def predicts(self, numbers: NDArray) -> bool:
        """Tell whether y depends on any column of `numbers`."""
        columns = numbers[self.rows].reshape(len(self.rows), -1).T
        return any(self._holds(_has_trend, values) for values in columns)

    def follows_levels(self, numbers: NDArray, levels: NDArray) -> bool:
        """The same, where rows of one level agree anyway, and so count as one."""
        if self._y is None or not self._summaries.size:
            return False
        rows, summaries = self.rows[self._is_original], self._summaries
        _, first, codes = np.unique(levels[rows], True, True)
        means = _means(codes, summaries[self._is_original])[1]
        for values in numbers[rows][first].T:
            is_filled = ~np.isnan(values)
            y = _standardized(means[is_filled])
            if y.size and _has_trend(values[is_filled], y):
                return True
        return False

    def zigzags(self, codes: NDArray) -> bool:
        """Tell whether y jumps up and down from one code to the next.

        `codes` number the values of `rows` in their order, with NaN for a blank.
        """
        return self._holds(_zigzags, codes)

    def _holds(self, test: Callable[[NDArray, NDArray], bool], values: NDArray) -> bool:
        if self._y is None:
            return False
        is_filled = ~np.isnan(values)

        def holds_on(chosen: NDArray) -> bool:
            y = self._summaries
            y = y if chosen.all() else _standardized(y[chosen])
            return len(y) > 2 and y.size > 0 and test(values[chosen], y)

        # Copies of a row agree with it in any column, but are costly to find.
        return holds_on(is_filled) and holds_on(is_filled & self._is_original)

    @cached_property
    def _summaries(self) -> NDArray:
        assert self._y is not None
        ones = np.ones(len(self.rows))
        return _standardized(Supervision.fit(self._y[self.rows], ones, ones).summaries)

    @cached_property
    def _is_original(self) -> NDArray:
        telling = [c for c in self._columns if not is_named_as_id(c.name)]
        if len(telling) < 2:
            return np.ones(len(self.rows), dtype=bool)
        each = (column.typed_as("f") for column in telling)
        cells = np.column_stack(
            [
                (codes_of(column) if numbers is None else numbers)[self.rows]
                for column, numbers in zip(telling, each, strict=True)
            ]
        ).astype(np.float64)
        return first_copies(copy_groups(Likeness.fit(cells).of(cells)))


def _standardized(y: NDArray) -> NDArray:
    if not len(y):
        return y
    y = y[:, y.std(axis=0) > 1e-9]
    return np.asfortranarray((y - y.mean(axis=0)) / y.std(axis=0))


def _has_trend(values: NDArray, y: NDArray) -> bool:
    """Test for a slope along the ranks, and for a difference between their bins."""
    if not np.ptp(values):
        return False
    ranks = rankdata(values)
    slopes = ((ranks - ranks.mean()) / ranks.std()) @ y
    bins = np.unique((ranks - 0.5) * _BINS // len(ranks), return_inverse=True)[1]
    counts, means = _means(bins, y)
    chances = np.r_[
        chi2.sf(slopes**2 / len(y), 1),
        chi2.sf(counts @ means**2, max(len(counts) - 1, 1)),
    ]
    return bool(chances.min() * len(chances) < _FALSE_ALARM_RATE)


def _zigzags(values: NDArray, y: NDArray) -> bool:
    codes = np.unique(values, return_inverse=True)[1]
    counts, means = _means(codes, y)
    observed = _peaks(counts, means)
    explained = np.mean(counts @ means**2)
    noise = (len(y) - explained) / max(len(y) - len(counts), 1)
    of_column = _LEAST_SHARE_OF_COLUMN * (explained - noise * len(counts))
    # A code's mean is only worth having if it holds more of its effect than of noise.
    of_noise = _SHARE_IN_PEAKS * noise * len(counts)
    least = max(of_column, _LEAST_SHARE_OF_Y * len(y), of_noise)
    if observed - of_noise < least:
        return False
    rng = np.random.default_rng(0)
    shuffled = [_peaks(*_means(rng.permutation(codes), y)) for _ in range(_SHUFFLES)]
    excess = observed - noise * np.mean(shuffled)
    # By chance a few codes can have a high peak, so the margin is wide.
    return bool(excess > max(least, noise * (5 * np.std(shuffled) + 10)))


def _means(codes: NDArray, y: NDArray) -> tuple[NDArray, NDArray]:
    counts = np.bincount(codes)
    sums = np.column_stack([np.bincount(codes, summary) for summary in y.T])
    return counts, sums / counts[:, None]


def _peaks(counts: NDArray, means: NDArray) -> float:
    """Sum the squared z-scores by which means lie beyond both their neighbours.

    A slope, a step or a smooth hill adds next to nothing.
    """
    steps = np.diff(means, axis=0) / np.sqrt(1 / counts[1:] + 1 / counts[:-1])[:, None]
    heights = np.minimum(steps[1:] ** 2, steps[:-1] ** 2)
    return float(np.sum(heights * (steps[1:] * steps[:-1] < 0)) / means.shape[1])
