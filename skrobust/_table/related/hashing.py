"""Hashes of rows, which are the same for a dense and a sparse matrix."""

import numpy as np
from numpy.typing import DTypeLike, NDArray
from scipy import sparse
from sklearn.utils import gen_batches

_CELLS_PER_CHUNK = 2**16


def row_hashes(
    X: NDArray | sparse.csr_array, precision: DTypeLike = np.float64
) -> NDArray:
    """Hash each row's values, rounded to `precision`.

    Saved models depend on the result in float32: it may only change with the format.
    """
    n_cells = int(np.prod(X.shape[1:]))
    keys = _scramble(np.arange(1, n_cells + 1, dtype=np.uint64)) | np.uint64(1)
    if not isinstance(X, np.ndarray):
        sums = np.cumsum(_scramble(value_bits(X.data, precision) * keys[X.indices]))
        return _scramble(np.diff(np.r_[np.zeros(1, np.uint64), sums][X.indptr]))
    sums = np.empty(len(X), dtype=np.uint64)
    for rows in gen_batches(len(X), max(_CELLS_PER_CHUNK // max(n_cells, 1), 1)):
        bits = value_bits(X[rows], precision)
        sums[rows] = _scramble(bits.reshape(len(bits), n_cells) * keys).sum(axis=1)
    return _scramble(sums)


def value_bits(values: NDArray, precision: DTypeLike) -> NDArray:
    """Return integers that are equal where the hash takes values as equal."""
    with np.errstate(over="ignore"):
        rounded = values.astype(precision) + 0  # -0 becomes 0
    rounded[np.isnan(rounded)] = np.inf
    if rounded.dtype == np.float32:
        return rounded.view(np.uint32).astype(np.uint64)
    # Small integers differ in their high bits alone, which a product would lose.
    return _scramble(rounded.view(np.uint64).byteswap()) ^ rounded.view(np.uint64)


def _scramble(values: NDArray) -> NDArray:
    """Mix the bits of each value. Zero stays zero, as a sparse matrix needs."""
    values = values * np.uint64(0x9E3779B97F4A7C15)
    values ^= values >> np.uint64(29)
    return values * np.uint64(0xBF58476D1CE4E5B9)
