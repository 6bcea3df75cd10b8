"""A fixed-size memory of the training rows, by which they are recognised again."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray
from sklearn.utils import gen_batches

from skrobust._data.sample import Matrix

_SIZE = 4096
_CELLS_PER_CHUNK = 2**16


@dataclass(frozen=True)
class RowSketch:
    """The smallest row hashes, how often each occurred, and the sum of all hashes."""

    hashes: NDArray
    counts: NDArray
    total: int

    @classmethod
    def of(cls, X: Matrix) -> Self:
        hashes = row_hashes(X)
        distinct, counts = np.unique(hashes, return_counts=True)
        return cls(distinct[:_SIZE].copy(), counts[:_SIZE].copy(), int(hashes.sum()))

    def joined(self, other: Self) -> Self:
        """Add rows. One seen in both counts as the same row again, not as a repeat."""
        hashes, where = np.unique(np.r_[self.hashes, other.hashes], return_inverse=True)
        counts = np.zeros(len(hashes), dtype=np.int64)
        np.maximum.at(counts, where, np.r_[self.counts, other.counts])
        return type(self)(hashes[:_SIZE].copy(), counts[:_SIZE].copy(), self.total)

    @property
    def reach(self) -> np.uint64:
        """The largest hash of which it is known whether training had it."""
        return self.hashes[-1] if len(self.hashes) == _SIZE else ~np.uint64(0)

    @property
    def coverage(self) -> float:
        """The share of all rows whose hashes lie within `reach`."""
        return float(self.reach) / 2**64


def row_hashes(X: Matrix) -> NDArray:
    """Hash values in float32, so that a pipeline's rounding does not hide a row.

    Saved models depend on this function: it may only change with the format version.
    """
    n_cells = int(np.prod(X.shape[1:]))
    keys = _scramble(np.arange(1, n_cells + 1, dtype=np.uint64)) | np.uint64(1)
    if not isinstance(X, np.ndarray):
        sums = np.cumsum(_scramble(value_bits(X.data) * keys[X.indices]))
        return _scramble(np.diff(np.r_[np.zeros(1, np.uint64), sums][X.indptr]))
    sums = np.empty(len(X), dtype=np.uint64)
    for rows in gen_batches(len(X), max(_CELLS_PER_CHUNK // n_cells, 1)):
        sums[rows] = _scramble(value_bits(X[rows]).reshape(-1, n_cells) * keys).sum(
            axis=1
        )
    return _scramble(sums)


def value_bits(values: NDArray) -> NDArray:
    """Return 32 bits a value, which are equal where the hash takes values as equal."""
    with np.errstate(over="ignore"):
        single = values.astype(np.float32) + np.float32(0)  # -0 becomes 0
    single[np.isnan(single)] = np.inf
    return single.view(np.uint32).astype(np.uint64)


def _scramble(values: NDArray) -> NDArray:
    """Mix the bits of each value. Zero stays zero, as a sparse matrix needs."""
    values = values * np.uint64(0x9E3779B97F4A7C15)
    values ^= values >> np.uint64(29)
    return values * np.uint64(0xBF58476D1CE4E5B9)
