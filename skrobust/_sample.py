"""Validated rows in the user's units."""

from typing import NamedTuple, Self, TypeAlias

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

Matrix: TypeAlias = NDArray | sparse.csr_array


class Sample(NamedTuple):
    """Features, targets of shape (n_rows, n_outputs), and positive row weights."""

    X: Matrix
    y: NDArray
    weight: NDArray | None

    def take(self, rows: NDArray) -> Self:
        weight = None if self.weight is None else self.weight[rows]
        return type(self)(self.X[rows], self.y[rows], weight)

    def without_zero_weights(self) -> Self:
        if self.weight is None or self.weight.all():
            return self
        return self.take(np.flatnonzero(self.weight))

    def without_repeats(self) -> Self:
        """Sort the rows, and replace repeated ones by one with their total weight.

        Training amplifies rounding, so a weight only gives the same model as repeated
        rows if both become the same arrays. For data that fits one batch.
        """
        X = self.X if isinstance(self.X, np.ndarray) else self.X.toarray()
        table = np.column_stack([X.reshape(len(X), -1), self.y])
        order = np.lexsort(table.T)
        table = table[order]
        starts = np.flatnonzero(np.r_[True, (table[1:] != table[:-1]).any(axis=1)])
        weight = np.ones(len(X)) if self.weight is None else self.weight[order]
        kept = order[starts]
        return type(self)(X[kept], self.y[kept], np.add.reduceat(weight, starts))
