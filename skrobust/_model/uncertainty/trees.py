"""Small boosted trees, which say by what factor a row's noise differs from the usual.

All nodes of one level ask the same question, so a tree is three short arrays and a row
finds its leaf without a loop.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from sklearn.utils import gen_batches

from skrobust._table.related.groups import design_effect
from skrobust._table.sample import Matrix, dense

#: Maps the factors so far to each row's pull on their logarithms, both of shape
#: (n_rows, n_factors). A pull is bounded, and has mean zero where the factor is right.
Pull = Callable[[NDArray], NDArray]

_PREDICTION = -1
_MOST_COLUMNS = 24
_MOST_TREES = 40
_DEPTH = 3
_LEVELS = np.array([2, 5, 10, 17, 25, 33, 42, 50, 58, 67, 75, 83, 90, 95, 98]) / 100
_N_BINS = len(_LEVELS) + 1
# A leaf shrinks as if it also held this many rows that pull neither way.
L2_REGULARIZATION = 20
_ROWS_FOR_QUARTILES = 256
_ROWS_PER_PIECE = 8192


@dataclass(frozen=True)
class Trees:
    """Each level asks whether a feature, or the prediction, passes an edge.

    `columns` and `edges` have shape (n_trees, depth), and `leaves`, which hold
    logarithms, (n_trees, 2**depth, n_factors). A blank passes no edge.
    """

    columns: NDArray
    edges: NDArray
    leaves: NDArray

    @classmethod
    def fit(
        cls,
        prediction: NDArray,
        features: Matrix | None,
        weight: NDArray | None,
        pull: Pull,
        n_factors: int,
        groups: NDArray | None = None,
    ) -> Self:
        """Add trees for as long as they find more than chance would.

        Rows of one of the `groups` may pull together, and so are less evidence.
        """
        weight = np.ones(len(prediction)) if weight is None else weight / weight.mean()
        logs = np.zeros((len(prediction), n_factors))
        columns = _promising(features, weight[:, None] * pull(np.exp(logs)))
        columns = np.r_[_PREDICTION, columns]
        bins, edges = _binned(_gathered(prediction, features, columns))
        # The best of so many splits of pure noise gains about this much.
        chance = 2 * math.log(edges.size) + n_factors - 1
        discount = design_effect(weight[:, None] * pull(np.exp(logs)), groups)
        questions, leaves = [], []
        for _ in range(_MOST_TREES):
            pulls = weight[:, None] * pull(np.exp(logs))
            asked, leaf = _grown(bins, pulls, chance, discount)
            if not asked:
                break
            sizes = np.bincount(leaf, weight, 2**_DEPTH)[:, None] + L2_REGULARIZATION
            sums = [np.bincount(leaf, part, 2**_DEPTH) for part in pulls.T]
            leaves.append(np.column_stack(sums) / sizes)
            questions.append(asked + [(0, _N_BINS - 1)] * (_DEPTH - len(asked)))
            logs += leaves[-1][leaf]
        column, edge = np.array(questions, dtype=int).reshape(-1, _DEPTH, 2).T
        stacked = np.reshape(leaves, (-1, 2**_DEPTH, n_factors))
        return cls(columns[column.T], edges[column.T, edge.T], stacked)

    def factors(self, prediction: NDArray, features: Matrix | None) -> NDArray:
        """Return shape (n_rows, n_factors)."""
        used, position = np.unique(self.columns.ravel(), return_inverse=True)
        values = _gathered(prediction, features, used)
        trees = np.arange(len(self.leaves))
        logs = np.empty((len(prediction), self.leaves.shape[2]))
        for rows in gen_batches(len(prediction), _ROWS_PER_PIECE):
            passes = values[rows, position.reshape(self.columns.shape)] > self.edges
            leaf = passes @ 2 ** np.arange(self.edges.shape[1])
            logs[rows] = self.leaves[trees, leaf].sum(axis=1)
        return np.exp(logs)


def _promising(features: Matrix | None, pulls: NDArray) -> NDArray:
    """Return the columns that gain most from a cut at a quartile, or a sparse zero."""
    if features is None or features.ndim > 2:
        return np.arange(0)
    n_rows, n_columns = features.shape
    if n_columns <= _MOST_COLUMNS:
        return np.arange(n_columns)
    if sparse.issparse(features):
        sides = iter([features != 0])
    else:
        some = np.sort(features[:: math.ceil(n_rows / _ROWS_FOR_QUARTILES)], axis=0)
        sides = (features > some[len(some) * part // 4] for part in (1, 2, 3))
    gains, pulls = np.zeros(n_columns), pulls - pulls.mean(axis=0)
    for side in sides:
        count = side.sum(axis=0)
        size = count * (1 - count / n_rows) + L2_REGULARIZATION
        gains = np.maximum(gains, np.square(side.T @ pulls).sum(axis=1) / size)
    return np.argsort(-gains, kind="stable")[:_MOST_COLUMNS]


def _gathered(
    prediction: NDArray, features: Matrix | None, columns: NDArray
) -> NDArray:
    values = np.repeat(prediction[:, None], len(columns), axis=1)
    if (is_feature := columns != _PREDICTION).any():
        assert features is not None
        values[:, is_feature] = dense(features[:, columns[is_feature]])
    return values


def _binned(values: NDArray) -> tuple[NDArray, NDArray]:
    """Return each column's bins, and their upper edges. No row passes the last."""
    values = np.where(np.isnan(values), -np.inf, values).T
    edges = np.sort(values)[:, (_LEVELS * values.shape[1]).astype(int)]
    bins = np.array(list(map(np.searchsorted, edges, values)))
    return bins, np.column_stack([edges, np.full(len(edges), np.inf)])


def _grown(
    bins: NDArray, pulls: NDArray, chance: float, discount: float
) -> tuple[list[tuple[int, int]], NDArray]:
    """Return one tree's questions, each a column and a bin, and the rows' leaves."""
    asked, leaf = [], np.zeros(len(pulls), dtype=int)
    pulls = pulls - pulls.mean(axis=0)
    pulls = pulls / np.maximum(pulls.std(axis=0), 1e-12)
    for depth in range(_DEPTH):
        size, places = 2**depth * _N_BINS, bins + _N_BINS * leaf
        totals = [
            [np.bincount(place, part, size) for place in places]
            for part in (None, *pulls.T)
        ]
        below = np.reshape(totals, (-1, len(bins), 2**depth, _N_BINS)).cumsum(axis=-1)
        whole = below[..., -1:]
        gains = _explained(below) + _explained(whole - below) - _explained(whole)
        column, edge = np.unravel_index(gains.argmax(), gains.shape)
        if gains[column, edge] / discount <= chance + (2**depth - 1) * pulls.shape[1]:
            break
        asked.append((int(column), int(edge)))
        leaf += 2**depth * (bins[column] > edge)
    return asked, leaf


def _explained(totals: NDArray) -> NDArray:
    """Sum over factors and leaves. The first of `totals` counts the rows."""
    return (totals[1:] ** 2 / (totals[0] + L2_REGULARIZATION)).sum(axis=(0, 2))
