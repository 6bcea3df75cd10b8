"""Random splits that keep each group of copies on one side."""

import numpy as np
from numpy.typing import NDArray


def held_out_rows(
    groups: NDArray, classes: NDArray | None, n_groups: int, rng: np.random.Generator
) -> NDArray:
    """Mark the rows of `n_groups` groups, taken evenly over any classes.

    A class's last group stays. So does a group so large that it would be most of what
    is held out.
    """
    _, first, group_of_row, sizes = np.unique(
        groups, return_index=True, return_inverse=True, return_counts=True
    )
    strata = np.zeros(len(first)) if classes is None else classes[first]
    order = rng.permutation(len(first))
    order = order[np.argsort(strata[order], kind="stable")]
    _, starts, counts = np.unique(strata[order], return_index=True, return_counts=True)
    rank = np.arange(len(first)) - np.repeat(starts, counts)
    count = np.repeat(counts, counts)
    stays = (rank == count - 1) | (sizes[order] > n_groups * np.median(sizes))
    order = order[np.argsort(np.where(stays, 1, (rank + 0.5) / count), kind="stable")]
    return np.isin(group_of_row, order[:n_groups])
