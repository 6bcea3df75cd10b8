"""The user's `groups`, such as patients, and what a model remembers of them."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from skrobust._table.parse.cells import Column
from skrobust._table.parse.labels import level_keys
from skrobust._table.parse.spelling import as_code

_MOST_HASHES = 4096


def group_keys(groups: Any, n_rows: int) -> NDArray | None:
    """Return a hash of each row's group, which any call would give. Blanks are one."""
    if groups is None:
        return None
    # As objects, or NumPy would pad every name to the length of the longest.
    names = np.asarray(
        groups, dtype=object if isinstance(groups, list | tuple) else None
    )
    if names.shape not in ((n_rows,), (n_rows, 1)):
        raise ValueError(f"groups must have shape {(n_rows,)}, got {names.shape}.")
    texts, codes = Column("groups", names.ravel()).distinct
    return level_keys(map(as_code, texts)).view(np.uint64)[codes]


def numbered(keys: NDArray) -> NDArray:
    return np.unique(keys, return_inverse=True)[1]


@dataclass(frozen=True)
class TrainingGroups:
    """The smallest of the groups' keys, their number, and the largest one's weight."""

    keys: NDArray
    count: int
    largest: float

    @classmethod
    def of(cls, keys: NDArray, weight: NDArray | None) -> Self:
        distinct, codes = np.unique(keys, return_inverse=True)
        largest = float(np.bincount(codes, weight).max())
        return cls(distinct[:_MOST_HASHES].copy(), len(distinct), largest)

    def joined(self, other: Self) -> Self:
        keys = np.union1d(self.keys, other.keys)
        count = max(len(keys), self.count, other.count)
        return type(self)(keys[:_MOST_HASHES], count, max(self.largest, other.largest))

    def had(self, keys: NDArray) -> NDArray:
        """Mark the rows whose group is known to have been in training."""
        return np.isin(keys, self.keys, kind="sort")

    def can_tell(self, keys: NDArray) -> NDArray:
        return (keys <= self.keys[-1]) | (len(self.keys) < _MOST_HASHES)


def design_effect(values: NDArray, groups: NDArray | None) -> float:
    """Return by what factor groups raise the variance of a sum of `values`' rows."""
    if groups is None or np.bincount(groups).max() == 1:
        return 1.0
    centred = (values - values.mean(axis=0)).reshape(len(values), -1).T
    by_group = sum(np.square(np.bincount(groups, column)).sum() for column in centred)
    return max(float(by_group / (np.square(centred).sum() or 1)), 1.0)
