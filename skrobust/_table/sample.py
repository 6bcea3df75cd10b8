"""Validated rows in the user's units."""

import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple, Self, TypeAlias, TypeVar

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from skrobust._table.parse.table import Table

Matrix: TypeAlias = NDArray | sparse.csr_array

_Arrays = TypeVar("_Arrays", bound=tuple[Any, ...])
_VALUES_PER_BLOCK = 2**20


class Sample(NamedTuple):
    """Rows, targets as their `TargetMap` reads them, and positive row weights.

    X is what the `FeatureReader` gives, until the `FeatureMap` has made features of it.
    Rows that share a number in `copies` are copies. Those that share one in `groups`,
    as copies do, stay on one side of every split of ours. `roles` holds each row's part
    in the splits of the user's `cv`.
    """

    X: Any
    y: NDArray
    weight: NDArray | None
    copies: Any = None
    groups: Any = None
    roles: NDArray | None = None

    def without_zero_weights(self) -> Self:
        if self.weight is None or self.weight.all():
            return self
        return take_rows(self, np.flatnonzero(self.weight))

    def without_repeats(self) -> Self:
        """Sort the rows, and replace repeated ones by one with their total weight.

        Training amplifies rounding, so a weight only gives the same model as repeated
        rows if both become the same arrays. For data that fits one batch.
        """
        X = dense(identity(self.X))
        table = np.column_stack([X.reshape(len(X), -1), self.y])
        order = np.lexsort(table.T)
        table = table[order]
        starts = np.flatnonzero(np.r_[True, (table[1:] != table[:-1]).any(axis=1)])
        weight = np.ones(len(X)) if self.weight is None else self.weight[order]
        kept = order[starts]
        rows = self.X[kept] if isinstance(self.X, Table) else X[kept]
        totals = np.add.reduceat(weight, starts)
        return take_rows(self, kept)._replace(X=rows, weight=totals)


def take_rows(arrays: _Arrays, rows: NDArray | slice) -> _Arrays:
    """Return those rows of each field of a named tuple. None stays None."""
    parts: Any = (None if part is None else part[rows] for part in arrays)
    return type(arrays)(*parts)


def count_numbers(numbers: Any) -> int:
    """Count the distinct numbers of copies or groups. `np.unique` is far slower."""
    return int(np.count_nonzero(np.bincount(numbers)))


def identity(X: Matrix | Table) -> Matrix:
    """Return numbers whose rows are equal just where X's rows are."""
    return X.identity() if isinstance(X, Table) else X


def dense(X: Matrix) -> NDArray:
    return X if isinstance(X, np.ndarray) else X.toarray()


def slices(n_rows: int, size: int) -> Iterator[slice]:
    """Do `gen_batches`, whose checks take longer than predicting a row does."""
    return (slice(start, start + size) for start in range(0, n_rows, size))


def rows_per_block(row_shape: Sequence[int]) -> int:
    # Narrow rows still grow in the hidden layers, which should stay in the cache.
    return max(_VALUES_PER_BLOCK // max(math.prod(row_shape), 512), 1)


def dense_blocks(X: Matrix, *others: NDArray) -> Iterator[tuple[NDArray, ...]]:
    """Yield dense float64 rows, with those of other arrays, in bounded pieces."""
    for rows in slices(X.shape[0], rows_per_block(X.shape[1:])):
        yield dense(X[rows]).astype(np.float64), *(other[rows] for other in others)
