"""For each row, a linear prediction of one column, and rows whose cell it may share.

The neighbours are those of a quantile regression forest (Meinshausen, 2006). No model
that speaks of a row has seen it, its copies or its group.
"""

from dataclasses import dataclass, field
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from scipy import linalg
from sklearn.tree import ExtraTreeRegressor

from skrobust._audit.cells.predictors import Encoder, Sources
from skrobust._table.related.splits import deal_folds

_N_FOLDS, _N_PAIRS = 5, 12
_TREE_ROWS, _LEAF_ROWS, _PER_TREE = 2000, 3, 5
_PENALTY = 2.0


class Splits(NamedTuple):
    """Each row's fold, and its side in each of the pairs of trees."""

    folds: NDArray
    sides: NDArray

    @classmethod
    def of(cls, groups: NDArray, rng: np.random.Generator) -> Self:
        folds = deal_folds(groups, np.zeros(len(groups)), _N_FOLDS, rng)
        sides = np.arange(groups.max() + 1) % 2 == 1
        sides = rng.permuted(np.tile(sides, (_N_PAIRS, 1)), axis=1)
        return cls(folds, sides.T[groups])


@dataclass
class Rows:
    """Some rows of the table: their positions, and their cells with any repairs."""

    positions: NDArray
    codes: NDArray
    numbers: NDArray
    encoders: list[Encoder]
    _source: "tuple[Rows, NDArray] | None" = None
    _features: dict[int, NDArray] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.positions)

    def features(self, column: int) -> NDArray:
        if self._source:
            return self._source[0].features(column)[self._source[1]]
        if column not in self._features:
            cells = self.codes[:, column], self.numbers[:, column]
            self._features[column] = self.encoders[column].features(*cells)
        return self._features[column]

    def take(self, rows: NDArray) -> "Rows":
        """These rows must not change for as long as the result is in use."""
        parts = self.positions[rows], self.codes[rows], self.numbers[rows]
        return Rows(*parts, self.encoders, (self, rows))

    def put(self, rows: NDArray, column: int, codes: NDArray, numbers: NDArray) -> None:
        self.codes[rows, column], self.numbers[rows, column] = codes, numbers
        if column in self._features:
            self._features[column][rows] = self.encoders[column].features(
                codes, numbers
            )


class Nearby(NamedTuple):
    """`neighbours` are positions among the rows that the forest was grown on."""

    predicted: NDArray
    neighbours: NDArray
    leaf_sizes: NDArray


class Forest:
    """Pairs of trees on a ridge regression's prediction and on the other columns.

    Each tree is grown on one half of the groups, and serves the other.
    """

    def __init__(
        self,
        sources: Sources,
        rows: Rows,
        y: NDArray,
        splits: Splits,
        rng: np.random.Generator,
    ) -> None:
        self._splits, self._ridge = splits, _Ridge(sources, rows, y, splits.folds)
        self.fitted, X = self._ridge.predict(rows)
        seeds, self._trees = np.random.RandomState(rng.integers(2**31)), []
        for sides in splits.sides[rows.positions].T:
            for served in (False, True):
                chosen = rng.permutation(np.flatnonzero(sides != served))[:_TREE_ROWS]
                tree = ExtraTreeRegressor(
                    min_samples_leaf=_LEAF_ROWS, max_features=0.6, random_state=seeds
                ).fit(X[chosen], y[chosen], check_input=False)
                leaves = tree.apply(X[chosen], check_input=False)
                sizes = np.bincount(leaves, minlength=tree.tree_.node_count)
                by_leaf = chosen[np.argsort(leaves, kind="stable")]
                self._trees.append((tree, by_leaf, sizes.cumsum() - sizes, sizes))

    @staticmethod
    def can_grow(rows: Rows, splits: Splits) -> bool:
        sides = splits.sides[rows.positions]
        return bool(sides.any(axis=0).all() and not sides.all(axis=0).any())

    def nearby(self, rows: Rows) -> Nearby:
        predicted, X = self._ridge.predict(rows)
        sides, log_sizes = self._splits.sides[rows.positions], np.zeros(len(X))
        found = np.empty((len(X), _N_PAIRS, _PER_TREE), dtype=np.intp)
        # Each row takes other members of a large leaf.
        turns = _PER_TREE * rows.positions[:, None] + np.arange(_PER_TREE)
        for index, (tree, by_leaf, starts, sizes) in enumerate(self._trees):
            served = np.flatnonzero(sides[:, index // 2] == index % 2)
            leaves = tree.tree_.apply(X[served])[:, None]
            places = starts[leaves] + turns[served] % sizes[leaves]
            found[served, index // 2] = by_leaf[places]
            log_sizes[served] += np.log(sizes[leaves[:, 0]])
        neighbours = found.reshape(len(X), _N_PAIRS * _PER_TREE)
        return Nearby(predicted, neighbours, np.exp(log_sizes / _N_PAIRS))


class _Ridge:
    """One ridge regression for each fold, blind to it."""

    def __init__(
        self, sources: Sources, rows: Rows, y: NDArray, folds: NDArray
    ) -> None:
        self._sources, self._folds, self._means = sources, folds, []
        y, fold = y - y.mean(axis=0), folds[rows.positions]
        for column in sources.encoded:
            levels, codes = np.unique(rows.codes[:, column], return_inverse=True)
            # The last place is for the levels of no training row.
            sums = np.zeros((_N_FOLDS, len(levels) + 1, y.shape[1] + 1), np.float32)
            np.add.at(sums, (fold, codes), np.c_[y, np.ones(len(y))])
            sums = sums.sum(axis=0) - sums
            self._means.append((levels, sums[..., :-1] / (sums[..., -1:] + 1)))
        X = self._inputs(rows)[0].astype(np.float64)
        penalty = np.diag(np.r_[1e-6, np.full(X.shape[1] - 1, _PENALTY)])
        weighted = X
        if y.shape[1] == 1:  # Some rows are still wrong, and must pull less.
            errors = abs(y - X @ linalg.solve(X.T @ X + penalty, X.T @ y))
            weighted = X / np.maximum(errors / (2 * np.median(errors) + 1e-12), 1) ** 2
        in_folds = [fold == k for k in range(_N_FOLDS)]
        grams = np.array([weighted[own].T @ X[own] for own in in_folds])
        moments = np.array([weighted[own].T @ y[own] for own in in_folds])
        self._coefs = np.linalg.solve(
            grams.sum(axis=0) - grams + penalty, moments.sum(axis=0) - moments
        ).astype(np.float32)

    def predict(self, rows: Rows) -> tuple[NDArray, NDArray]:
        """Return the predictions less the targets' mean, and the features for trees."""
        (X, for_trees), fold = self._inputs(rows), self._folds[rows.positions]
        predicted = np.empty((len(X), self._coefs.shape[2]), dtype=np.float32)
        for k, coefs in enumerate(self._coefs):
            predicted[fold == k] = X[fold == k] @ coefs
        return predicted, np.hstack([predicted, *for_trees], dtype=np.float32)

    def _inputs(self, rows: Rows) -> tuple[NDArray, list[NDArray]]:
        fold, encoded = self._folds[rows.positions], []
        for column, (levels, means) in zip(
            self._sources.encoded, self._means, strict=True
        ):
            codes = rows.codes[:, column]
            places = levels.searchsorted(codes).clip(max=len(levels) - 1)
            encoded.append(means[fold, np.where(levels[places] == codes, places, -1)])
        blocks = [rows.features(column) for column in self._sources.predictors]
        ones = np.ones((len(fold), 1), dtype=np.float32)
        for_trees = [block[:, :1] for block in blocks] + encoded
        return np.hstack([ones, *blocks, *encoded]), for_trees
