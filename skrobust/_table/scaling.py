"""Outlier-proof scaling of features, dense or sparse."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import DTypeLike, NDArray
from scipy import sparse

from skrobust._arrays import Array, namespace
from skrobust._table.sample import Matrix, dense, rows_per_block, slices
from skrobust._table.statistics import ColumnRule, center_and_range

#: Past this many columns, a product with sparse rows is the faster.
WIDE = 1024
_VALUES_PER_CHUNK = 2**18
_IMAGES_TO_SCALE_BY = 1000


@dataclass(frozen=True)
class FilledSparse:
    """A matrix whose absent entries hold their column's `fill` in place of zero.

    Centring moves a sparse matrix's zeros to one value a column. This keeps the
    centred matrix as small as the original.
    """

    stored: sparse.csr_array
    fill: NDArray

    @property
    def shape(self) -> tuple[int, ...]:
        return self.stored.shape

    def __getitem__(self, rows: NDArray) -> NDArray:
        """Return some rows, dense."""
        entries = self.stored[rows].tocoo()
        dense = np.tile(self.fill, (len(rows), 1))
        dense[entries.row, entries.col] = entries.data
        return dense

    def to_csr(self) -> sparse.csr_array:
        """Write out the fill. It is zero for any column that is mostly absent."""
        entries, filled = self.stored.tocoo(), np.flatnonzero(self.fill)
        n_rows = entries.shape[0]
        row = np.r_[entries.row, np.arange(n_rows).repeat(len(filled))]
        column = np.r_[entries.col, np.tile(filled, n_rows)]
        offsets = entries.data - self.fill[entries.col]
        values = np.r_[offsets, np.tile(self.fill[filled], n_rows)]
        return sparse.csr_array((values, (row, column)), shape=entries.shape)


@dataclass(frozen=True)
class InputScaling:
    """The fitted map from features to network inputs, as `InputScaler` defines it."""

    row_shape: tuple[int, ...]
    center: NDArray
    scale: NDArray
    clip: float | None
    indicated: NDArray

    @classmethod
    def identity(cls, X: Matrix) -> Self:
        zeros, ones = np.zeros(X.shape[1]), np.ones(X.shape[1])
        return cls(X.shape[1:], zeros, ones, None, np.arange(0))

    @classmethod
    def fit(
        cls,
        X: Matrix,
        weight: NDArray | None,
        clip: float | None,
        indicators: bool,
        center_and_scale: ColumnRule = center_and_range,
        is_scaled: NDArray | None = None,
    ) -> Self:
        """Find each column's centre and scale, or those of the marked ones.

        An image's columns are its channels.
        """
        center, scale = np.zeros(X.shape[1]), np.ones(X.shape[1])
        for index, (values, value_weight) in enumerate(columns_of(X, weight)):
            if len(values) and (is_scaled is None or is_scaled[index]):
                center[index], scale[index] = center_and_scale(values, value_weight)
        if not indicators or X.ndim > 2:
            indicated = np.arange(0)
        elif isinstance(X, np.ndarray):
            indicated = np.flatnonzero(np.isnan(X.min(axis=0)))
        else:
            indicated = np.unique(X.indices[np.isnan(X.data)]).astype(np.int64)
        return cls(X.shape[1:], center, scale, clip, indicated)

    @property
    def input_shape(self) -> tuple[int, ...]:
        """The shape of one row as the network sees it."""
        return (len(self.center) + len(self.indicated), *self.row_shape[1:])

    def along_columns(self, values: NDArray) -> NDArray:
        return values.reshape(-1, *[1] * (len(self.row_shape) - 1))

    def transform(self, X: Matrix, dtype: DTypeLike) -> NDArray | FilledSparse:
        """Return the inputs to train on.

        They are scaled in float64 and only then cast, so that large offsets cost no
        digits.
        """
        if not isinstance(X, np.ndarray):
            return self._scaled_sparse(X, dtype)
        inputs = np.empty((len(X), *self.input_shape), dtype)
        for chunk in slices(len(X), max(1, _VALUES_PER_CHUNK // X[0].size)):
            inputs[chunk] = self.scaled(X[chunk])
        return inputs

    def pieces(self, X: Matrix, may_stay_sparse: bool) -> Iterator[Matrix]:
        """Yield the inputs to predict from, in float64 and in bounded pieces."""
        if may_stay_sparse and X.shape[1] > WIDE and not isinstance(X, np.ndarray):
            values_per_row = X.nnz // X.shape[0] + np.count_nonzero(self.center)
            for rows in slices(X.shape[0], rows_per_block([values_per_row])):
                yield self._scaled_sparse(X[rows], np.float64).to_csr()
        else:
            for rows in slices(X.shape[0], rows_per_block(X.shape[1:])):
                yield self.scaled(dense(X[rows]))

    @np.errstate(all="ignore")
    def slopes(self, X: NDArray) -> NDArray:
        """Return each scaled column's derivative in its own feature."""
        center, scale = map(self.along_columns, (self.center, self.scale))
        ratio = (X - center) / scale / (self.clip or np.inf)
        return np.where(np.isnan(X), 0, (1 + ratio**2) ** -1.5 / scale)

    def scaled(self, X: NDArray) -> NDArray:
        """Return the inputs for a few dense rows, in float64."""
        arrays = X, self.along_columns(self.center), self.along_columns(self.scale)
        scaled = self._scaled_values(*arrays)
        if not len(self.indicated):
            return scaled
        return np.hstack([scaled, np.isnan(X[:, self.indicated])])

    def _scaled_sparse(self, X: sparse.csr_array, dtype: DTypeLike) -> FilledSparse:
        def with_values(values: NDArray) -> sparse.csr_array:
            entries = values.astype(dtype), X.indices, X.indptr
            return sparse.csr_array(entries, X.shape)

        arrays = X.data, self.center[X.indices], self.scale[X.indices]
        stored = with_values(self._scaled_values(*arrays))
        if len(self.indicated):
            blank = with_values(np.isnan(X.data))[:, self.indicated]
            stored = sparse.hstack([stored, blank], format="csr")
        fill = self.scaled(np.zeros((1, X.shape[1])))[0]
        return FilledSparse(stored, fill.astype(dtype))

    @np.errstate(over="ignore")
    def _scaled_values(self, values: Array, center: Array, scale: Array) -> NDArray:
        return scale_features(values, center, scale, self.clip)


def scale_features(
    features: Array, center: Array, scale: Array, clip: float | None
) -> Array:
    """Centre, scale and smoothly clip each value. A NaN becomes zero."""
    xp = namespace(features)
    scaled = (xp.where(xp.isnan(features), center, features) - center) / scale
    if clip is None:
        return scaled
    # The result has reached its limit long before 1e9, and the square stays finite.
    ratio = (scaled / clip).clip(-1e9, 1e9)
    return clip * ratio / xp.sqrt(1 + ratio * ratio)


def columns_of(
    X: Matrix, weight: NDArray | None
) -> Iterator[tuple[NDArray, NDArray | None]]:
    """Yield each column's values, without blanks and in float64, and their weights."""
    split = _dense_columns if isinstance(X, np.ndarray) else _sparse_columns
    for column, column_weight in split(X, weight):
        values = column.astype(np.float64)
        if (is_blank := np.isnan(values)).any():
            values = values[~is_blank]
            column_weight = None if column_weight is None else column_weight[~is_blank]
        yield values, column_weight


def _dense_columns(
    X: NDArray, weight: NDArray | None
) -> Iterator[tuple[NDArray, NDArray | None]]:
    if X.ndim > 2:
        # Some images have pixels enough to tell a channel's quartiles.
        rows = np.random.default_rng(0).permutation(len(X))[:_IMAGES_TO_SCALE_BY]
        X = X[rows]
        weight = None if weight is None else weight[rows].repeat(X[0, 0].size)
    for index in range(X.shape[1]):
        yield X[:, index].ravel(), weight


def _sparse_columns(
    X: sparse.csr_array, weight: NDArray | None
) -> Iterator[tuple[NDArray, NDArray | None]]:
    """A column's absent cells count as one zero that has all their weight."""
    X = X.tocsc()
    weight = np.ones(X.shape[0]) if weight is None else weight
    total = weight.sum()
    for start, end in zip(X.indptr[:-1], X.indptr[1:], strict=True):
        values, stored_weight = X.data[start:end], weight[X.indices[start:end]]
        if end - start < X.shape[0]:
            values = np.append(values, 0.0)
            stored_weight = np.append(stored_weight, total - stored_weight.sum())
        yield values, stored_weight
