"""Splits that keep each group, and each row's copies, on one side."""

from collections import deque
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.sparse.csgraph import connected_components
from sklearn.model_selection import check_cv

#: A row's part in a split. Zero is neither.
TRAINED, HELD_OUT = 1, -1
MOST_SPLITS = 20
_ENCODING_FOLDS = 5
_MOST_COLUMNS = 100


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


def deal_folds(
    groups: NDArray, strata: NDArray, n_folds: int, rng: np.random.Generator
) -> NDArray:
    """Return each row's fold. Folds get like shares of each class, or range of y."""
    _, first, group_of_row, sizes = np.unique(
        groups, return_index=True, return_inverse=True, return_counts=True
    )
    # Large groups are dealt first and by size, so that no fold gets all of them.
    bulk = np.where(10 * n_folds * sizes > len(groups), sizes, 0)
    order = np.lexsort([rng.random(len(first)), strata[first], -bulk])
    rounds = np.tile(np.arange(n_folds), (-(-len(first) // n_folds), 1))
    folds = np.empty(len(first), dtype=int)
    folds[order] = rng.permuted(rounds, axis=1).ravel()[: len(first)]
    return folds[group_of_row]


def roles_in_cv(cv: Any, X: Any, y: NDArray, groups: Any) -> NDArray:
    """Return each row's part in the last splits, with shape (n_rows, n_splits)."""
    y = y[:, 0] if y.shape[1:] == (1,) else y
    splits = deque(check_cv(cv).split(X, y, groups), maxlen=MOST_SPLITS)
    if not splits:
        raise ValueError("cv yields no split. A generator is used up by its first fit.")
    roles = np.zeros((len(y), len(splits)), dtype="i1")
    for column, (trained, held_out) in zip(roles.T, splits, strict=True):
        try:
            column[np.asarray(trained)] = TRAINED
            column[np.asarray(held_out)] = HELD_OUT
        except IndexError as error:
            raise ValueError(f"cv must give positions of X's rows: {error}.") from error
    return roles


def is_partition(roles: NDArray) -> bool:
    """Tell whether the splits hold each row out once, and also train on each."""
    is_trained = (roles == TRAINED).any(axis=1)
    return bool((is_trained & ((roles == HELD_OUT).sum(axis=1) == 1)).all())


def encoding_folds(groups: NDArray, roles: NDArray | None) -> NDArray:
    """Return folds for the encodings of y. They are not random, to be made again.

    Rows that the user's splits part must not see each other's targets, so each set of
    rows that those treat alike stays in one fold.
    """
    groups = np.unique(groups, return_inverse=True)[1]
    folds = np.random.default_rng(0).permutation(groups.max() + 1) % _ENCODING_FOLDS
    if roles is None:
        return folds[groups]
    _, blocks, sizes = np.unique(roles, axis=0, return_inverse=True, return_counts=True)
    blocks = blocks.ravel()
    # Where one set holds most rows, as in a single split, it must encode itself.
    is_in_bulk = 3 * sizes[blocks] > 2 * len(blocks)
    return np.where(is_in_bulk, len(sizes) + folds[groups], blocks)


def groups_behind(roles: NDArray, X: Any) -> NDArray | None:
    """Return the groups that a partition keeps whole, if a column of X shows them."""
    if not isinstance(X, np.ndarray) or X.ndim != 2 or not is_partition(roles):
        return None
    folds, found = roles.argmin(axis=1), None
    for column in X.T[:_MOST_COLUMNS]:
        codes = np.unique(column, return_inverse=True)[1]
        n_values = codes.max() + 1
        most = len(X) // 2 if found is None else found.max()
        if roles.shape[1] <= n_values <= most:
            is_nested = len(np.unique(codes * roles.shape[1] + folds)) == n_values
            found = codes if is_nested else found
    return found


def united(groups: NDArray, others: NDArray) -> NDArray:
    """Number the sets of rows that either grouping links, directly or not."""
    n_nodes = groups.max() + others.max() + 2
    links = np.ones(len(groups), dtype=bool), (groups, others + groups.max() + 1)
    graph = sparse.csr_array(links, shape=(n_nodes, n_nodes))
    return connected_components(graph, directed=False)[1][groups]
