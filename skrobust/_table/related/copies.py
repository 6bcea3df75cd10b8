"""Rows that are copies of each other, as a bad join or oversampling leaves them."""

import math

import numpy as np
from numpy.typing import NDArray

from skrobust._table.parse.table import Table
from skrobust._table.related.hashing import row_hashes
from skrobust._table.sample import Matrix, Sample, identity, take_rows

# Where this share of all possible rows occurs, future rows are repeats as well.
_FULL_GRID = 0.9


def copy_groups(rows: Matrix | Table, y: NDArray) -> NDArray:
    """Return a number for each row, shared by rows that no split may separate.

    Rows of equal X are copies, unless the table has so few possible rows that honest
    draws repeat. Holding all of those out would judge a model on a task that it never
    gets. Groups are numbered in the order of their first rows.
    """
    groups = _numbered(row_hashes(identity(rows)))
    if groups.max() < len(groups) / 2 and _repeats_are_draws(rows, y, groups):
        return np.arange(len(groups))
    return groups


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


def _repeats_are_draws(rows: Matrix | Table, y: NDArray, groups: NDArray) -> bool:
    """Judge by the columns' variety, and by whether equal rows differ in target."""
    distinct = identity(rows[np.unique(groups, return_index=True)[1]])
    n_distinct, levels = distinct.shape[0], _level_counts(distinct)
    # A category's levels are meant to repeat. A quantity's values are not.
    quantities = levels[~rows.is_category()] if isinstance(rows, Table) else levels
    if not (np.sum(levels > 1) == np.sum(quantities > 1) == 1):
        if quantities.max(initial=0) > n_distinct / 2:
            return False
        if np.log(levels).sum() <= math.log(n_distinct / _FULL_GRID):
            return True
    twins = _twins(groups, y)
    return bool(np.mean(np.bincount(twins)[twins] < np.bincount(groups)[groups]) > 0.5)


def _level_counts(X: Matrix) -> NDArray:
    if isinstance(X, np.ndarray):
        return np.array([len(np.unique(column)) for column in X.reshape(len(X), -1).T])
    cells = np.unique(np.column_stack([X.indices, np.nan_to_num(X.data)]), axis=0)
    has_zeros = np.bincount(X.indices, minlength=X.shape[1]) < X.shape[0]
    return np.bincount(cells[:, 0].astype(int), minlength=X.shape[1]) + has_zeros


def _twins(groups: NDArray, y: NDArray) -> NDArray:
    """Number the rows that agree in their group and in their target."""
    return _numbered(row_hashes(np.column_stack([groups, y])))


def _numbered(keys: NDArray) -> NDArray:
    _, first, inverse = np.unique(keys, return_index=True, return_inverse=True)
    return np.argsort(np.argsort(first))[inverse]
