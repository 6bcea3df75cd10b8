"""A fixed-size memory of the training rows, by which they are recognised again."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from skrobust._table.related.hashing import row_hashes
from skrobust._table.sample import Matrix

_SIZE = 4096


@dataclass(frozen=True)
class RowSketch:
    """The smallest row hashes, how often each occurred, and the sum of all hashes."""

    hashes: NDArray
    counts: NDArray
    total: int

    @classmethod
    def of(cls, X: Matrix) -> Self:
        hashes = sketch_hashes(X)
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


def sketch_hashes(X: Matrix) -> NDArray:
    """Hash values in float32, so that a pipeline's rounding does not hide a row."""
    return row_hashes(X, np.float32)
