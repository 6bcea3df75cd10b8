"""What the tuned step's first layer reads, with shape (n_inputs, n_rows)."""

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from torch import Tensor

from skrobust.nn import Ramps


class SparseInputs:
    """A sparse batch, without the columns that none of its rows has."""

    def __init__(self, X: Tensor) -> None:
        rows, columns = X.indices().numpy()
        self._columns, places = np.unique(columns, return_inverse=True)
        self._cells = sparse.csr_array(
            (X.values().numpy(), (rows, places)), shape=(len(X), len(self._columns))
        )

    def times(self, weight: NDArray) -> NDArray:
        used = weight.reshape(-1, weight.shape[2]).take(self._columns, axis=1)
        product = np.ascontiguousarray((self._cells @ used.T).T)
        return product.reshape(*weight.shape[:2], -1)

    def write_gradient(self, delta: NDArray, gradient: NDArray) -> None:
        product = self._cells.T @ delta.reshape(-1, delta.shape[2]).T
        gradient.fill(0)
        for unit, values in zip(
            gradient.reshape(-1, gradient.shape[2]), product.T, strict=True
        ):
            unit[self._columns] = values


class RampEncoder:
    """`Ramps` as products and clips, with the inputs themselves as endless ramps."""

    def __init__(self, ramps: Ramps, n_inputs: int) -> None:
        slopes, columns = ramps.slopes.numpy(), ramps.columns.numpy()

        def padded(for_inputs: float, values: NDArray) -> NDArray:
            column = np.r_[np.full(n_inputs, for_inputs), values][:, None]
            return column.astype(slopes.dtype)

        # The input that each encoded value reads, as a position and as a matrix.
        self.columns = np.r_[np.arange(n_inputs), columns]
        self.owners = np.eye(n_inputs, dtype=slopes.dtype)[:, self.columns]
        self._slopes = padded(1, slopes)
        self._starts = padded(-np.inf, ramps.starts.numpy())
        self._ends = padded(np.inf, ramps.ends.numpy())
        self._at_zero = np.zeros_like(self._starts).clip(self._starts, self._ends)
        # A column's ramps share one tail, which is computed once.
        tails = (
            np.zeros((3, len(slopes))) if ramps.tails is None else ramps.tails.numpy()
        )
        tails = np.hstack([padded(0, row) for row in tails])
        _, first, self._tail_of = np.unique(
            np.c_[self.columns, tails], axis=0, return_index=True, return_inverse=True
        )
        self._tail_of, self._tail_columns = self._tail_of.ravel(), self.columns[first]
        self._lows, self._highs, self._tail_slopes = tails[first].T[..., None]

    def __call__(self, X: NDArray) -> NDArray:
        encoded = X[self.columns]
        np.maximum(encoded, self._starts, out=encoded)
        np.minimum(encoded, self._ends, out=encoded)
        encoded -= self._at_zero
        encoded *= self._slopes
        encoded += (self._beyond(X) * self._tail_slopes)[self._tail_of]
        return encoded

    def jacobian(self, X: NDArray) -> NDArray:
        """Return each encoded value's slope in its own input."""
        cells = X[self.columns]
        rises = (self._starts <= cells) & (cells <= self._ends)
        in_tail = (self._beyond(X) != 0) * self._tail_slopes
        return rises * self._slopes + in_tail[self._tail_of]

    def _beyond(self, X: NDArray) -> NDArray:
        cells = X[self._tail_columns]
        return cells - np.minimum(np.maximum(cells, self._lows), self._highs)
