"""Outlier-proof scaling of features."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import torch
from numpy.typing import NDArray
from scipy import sparse
from torch import Tensor

from skrobust._table.sample import Matrix, dense, rows_per_block, slices, to_tensor
from skrobust._table.sparse import WIDE, FilledSparse
from skrobust._table.statistics import ColumnRule, center_and_range
from skrobust.nn import InputScaler, scale_cells

_CELLS_PER_CHUNK = 2**18
_IMAGES_TO_SCALE_BY = 1000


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
        indicated = (
            _columns_with_blanks(X) if indicators and X.ndim == 2 else np.arange(0)
        )
        return cls(X.shape[1:], center, scale, clip, indicated)

    @property
    def input_shape(self) -> tuple[int, ...]:
        """The shape of one row as the network sees it."""
        return (len(self.center) + len(self.indicated), *self.row_shape[1:])

    @cached_property
    def scaler(self) -> InputScaler:
        center, scale = (
            to_tensor(self.along_columns(v)) for v in (self.center, self.scale)
        )
        return InputScaler(center, scale, self.clip, to_tensor(self.indicated))

    def along_columns(self, values: NDArray) -> NDArray:
        return values.reshape(-1, *[1] * (len(self.row_shape) - 1))

    def transform(self, X: Matrix, dtype: torch.dtype) -> Tensor | FilledSparse:
        """Scale in float64 and only then cast, so that large offsets cost no digits."""
        if isinstance(X, np.ndarray):
            return self._transform_dense(X, dtype)
        return _transform_sparse(X, self.scaler, dtype)

    def pieces(
        self, X: Matrix, dtype: torch.dtype, device: torch.device, may_stay_sparse: bool
    ) -> Iterator[Tensor]:
        """Yield the scaled rows in pieces of bounded memory, on a device."""
        sparse_pays = may_stay_sparse and device.type == "cpu" and X.shape[1] > WIDE
        if sparse_pays and not isinstance(X, np.ndarray):
            cells_per_row = X.nnz // X.shape[0] + np.count_nonzero(self.center)
            for rows in slices(X.shape[0], rows_per_block([cells_per_row])):
                yield _transform_sparse(X[rows], self.scaler, dtype).to_sparse_tensor()
            return
        for rows in slices(X.shape[0], rows_per_block(X.shape[1:])):
            yield self._scaled(dense(X[rows])).to(dtype).to(device)

    def _transform_dense(self, X: NDArray, dtype: torch.dtype) -> Tensor:
        inputs = torch.empty((len(X), *self.input_shape), dtype=dtype, device="cpu")
        for chunk in slices(len(X), max(1, _CELLS_PER_CHUNK // X[0].size)):
            inputs[chunk] = self._scaled(X[chunk])
        return inputs

    def _scaled(self, X: NDArray) -> Tensor:
        return self.scaler(torch.from_numpy(np.array(X, dtype=np.float64, order="C")))


def _columns_with_blanks(X: Matrix) -> NDArray:
    if isinstance(X, np.ndarray):
        return np.flatnonzero(np.isnan(X.min(axis=0)))
    return np.unique(X.indices[np.isnan(X.data)]).astype(np.int64)


def columns_of(
    X: Matrix, weight: NDArray | None
) -> Iterator[tuple[NDArray, NDArray | None]]:
    """Yield each column's values, without blanks and in float64, and their weights."""
    split = _dense_columns if isinstance(X, np.ndarray) else _sparse_columns
    for column, column_weight in split(X, weight):
        values = column.astype(np.float64)
        present = ~np.isnan(values)
        if present.all():
            yield values, column_weight
        else:
            yield (
                values[present],
                None if column_weight is None else column_weight[present],
            )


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


def _transform_sparse(
    X: sparse.csr_array, scaler: InputScaler, dtype: torch.dtype
) -> FilledSparse:
    stored_dtype = torch.promote_types(dtype, torch.float32)

    def with_values(values: Tensor) -> sparse.csr_array:
        cells = (values.to(stored_dtype).numpy(), X.indices, X.indptr)
        return sparse.csr_array(cells, shape=X.shape)

    values, columns = to_tensor(X.data).double(), to_tensor(X.indices)
    stored = with_values(
        scale_cells(values, scaler.center[columns], scaler.scale[columns], scaler.clip)
    )
    if len(scaler.indicated):
        blank = with_values(values.isnan())[:, scaler.indicated.numpy()]
        stored = sparse.hstack([stored, blank], format="csr")
    zero_row = torch.zeros_like(scaler.center)[None]
    return FilledSparse(stored, scaler(zero_row)[0].to(stored_dtype).numpy(), dtype)
