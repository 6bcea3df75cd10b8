"""Rows that are copies of each other, as a bad join or oversampling leaves them."""

import numpy as np
from numpy.typing import NDArray
from scipy.stats import binom

from skrobust._table.related.hashing import row_hashes
from skrobust._table.related.row_frequency import RowFrequencyModel
from skrobust._table.related.sketch import sketch_hashes
from skrobust._table.sample import Matrix, Sample, take_rows

FALSE_ALARM_RATE = 1e-4
#: By this factor repeats may pass their estimated chance, which is rough.
SLACK = 1.5
_ROWS_TO_JUDGE_BY = 1024
_FEW_DISTINCT_ROWS = 128
_FEW_REPEATS = 0.02


def copy_groups(X: Matrix) -> NDArray:
    """Return a number for each row, shared by rows that no split may separate.

    X is what `Likeness.of` returns. Equal rows are copies, unless the columns have so
    few values that honest draws repeat as often. Holding all of those out would judge
    a model on a task that it never gets. The numbers follow the order of first rows.
    """
    each = np.arange(X.shape[0])
    equal = equal_rows(X)
    # A few repeats prove nothing either way, and cost nothing if kept together.
    if equal.max() + 1 >= (1 - _FEW_REPEATS) * len(each):
        return equal
    if not equal.any():
        return each
    rows = RowFrequencyModel(X)
    if is_short_list(rows.counts, rows):
        return each
    return _numbered(np.where(copied(rows)[rows.of_row], rows.first[rows.of_row], each))


def equal_rows(X: Matrix) -> NDArray:
    """Number the rows so that equal ones share a number, even if they are no copies."""
    return _numbered(sketch_hashes(X))


def first_copies(copies: NDArray) -> NDArray:
    """Mark one row of each set of copies."""
    marks = np.zeros(len(copies), dtype=bool)
    marks[np.unique(copies, return_index=True)[1]] = True
    return marks


def copied(rows: RowFrequencyModel) -> NDArray:
    """Mark the distinct rows that recur, if more do than the variety explains."""
    repeated, n_rows = rows.counts > 1, len(rows.of_row)
    # The first in the order of the hashes are a random sample.
    judged = repeated.cumsum() <= _ROWS_TO_JUDGE_BY
    scopes = (np.zeros_like(rows.counts),)
    unexplained = unexplained_rows(rows, repeated & judged, judged, n_rows, scopes)
    if not unexplained.any():
        return np.zeros_like(repeated)
    return unexplained | (repeated & ~judged & (rows.chance_apart(n_rows) < 1 / 2))


def is_short_list(counts: NDArray, rows: RowFrequencyModel) -> bool:
    """Tell draws from a few possible rows, whatever their columns hold.

    Nearly every row is frequent, and not equally so, as it would be after a join.
    """
    return bool(
        len(rows.counts) <= min(_FEW_DISTINCT_ROWS, len(rows.of_row) / 2)
        and len(counts) <= _FEW_DISTINCT_ROWS
        and np.median(counts) >= 10
        and counts.var() > counts.mean() / 4
    )


def unexplained_rows(
    rows: RowFrequencyModel,
    met: NDArray,
    checked: NDArray,
    draws: float,
    scopes: tuple[NDArray, ...],
) -> NDArray:
    """Mark the rows `met` among some draws against the odds, in any grouping."""
    if not met.any():
        return np.zeros_like(met)

    def against_the_odds(chances: NDArray) -> NDArray:
        return np.any([_too_many(chances, met, checked, s) for s in scopes], axis=0)

    chances = rows.chance_apart(draws)
    # Links between columns take long to judge, and can only raise a chance.
    if len(doubtful := np.flatnonzero(against_the_odds(chances))):
        chances[doubtful] = rows.chance(doubtful, draws)
        return against_the_odds(chances)
    return np.zeros_like(met)


def _too_many(
    chances: NDArray, met: NDArray, checked: NDArray, groups: NDArray
) -> NDArray:
    """In each group, mark the most rows whose number their largest chance rules out."""
    rows = np.flatnonzero(met)
    rows = rows[np.lexsort((chances[rows], groups[rows]))]
    group, sizes = groups[rows], np.bincount(groups, checked)
    rank = np.arange(len(rows)) - np.searchsorted(group, group)
    odds = binom.sf(rank, sizes[group], np.minimum(SLACK * chances[rows], 1))
    is_ruled_out = odds * len(sizes) < FALSE_ALARM_RATE
    limit = np.full(len(sizes), -1.0)
    np.maximum.at(limit, group[is_ruled_out], chances[rows[is_ruled_out]])
    return met & (chances <= limit[groups])


def thinned(sample: Sample) -> Sample:
    """Undo a repetition of most rows, and leave each row its share of the weight.

    A row that was repeated more than is usual keeps some copies, so that no weight is
    large enough to shake a batch.
    """
    groups, y, weight = sample.copies, sample.y, sample.weight
    if groups is None or groups.max() == len(groups) - 1:
        return sample
    twins = _twins(groups, y)
    counts = np.bincount(twins)
    if (usual := np.quantile(counts, 0.5, method="lower")) == 1:
        return sample
    n_kept, order = np.ceil(counts / usual), np.argsort(twins, kind="stable")
    rank = np.arange(len(y)) - np.repeat(np.cumsum(counts) - counts, counts)
    kept = np.sort(order[rank < n_kept[twins[order]]])
    shares = (np.bincount(twins, weight) / (usual * n_kept))[twins[kept]]
    weight = None if (shares == 1).all() else shares
    return take_rows(sample, kept)._replace(weight=weight)


def _twins(groups: NDArray, y: NDArray) -> NDArray:
    """Number the rows that agree in their group and in their target."""
    return _numbered(row_hashes(np.column_stack([groups, y])))


def _numbered(keys: NDArray) -> NDArray:
    _, first, inverse = np.unique(keys, return_index=True, return_inverse=True)
    return np.argsort(np.argsort(first))[inverse]
