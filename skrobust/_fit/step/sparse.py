"""The tuned step's first layer, for sparse rows."""

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from torch import Tensor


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
