"""Outlier-proof scaling of features and targets."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from numpy.typing import NDArray
from scipy import sparse
from sklearn.utils import gen_batches
from torch import Tensor

from skrobust._sample import Matrix
from skrobust._sparse import FilledSparse
from skrobust._statistics import center_and_deviation, quantiles, spread_despite_ties
from skrobust.nn import InputScaler, OutputScaler
from skrobust.nn._scaling import scale_cells

_CELLS_PER_CHUNK = 2**18


@dataclass(frozen=True)
class InputScaling:
    """The fitted map from features to network inputs, as `InputScaler` defines it."""

    center: NDArray
    scale: NDArray
    clip: float | None
    indicated: NDArray
    fills_blanks: bool

    @classmethod
    def identity(cls, X: Matrix) -> Self:
        shape = X.shape[1]
        return cls(np.zeros(shape), np.ones(shape), None, np.arange(0), False)

    @classmethod
    def fit(
        cls, X: Matrix, weight: NDArray | None, clip: float | None, indicators: bool
    ) -> Self:
        """Centre each column at its median and divide by its interquartile range."""
        center, scale = np.zeros(X.shape[1]), np.ones(X.shape[1])
        has_blanks = np.zeros(X.shape[1], dtype=bool)
        for index, (values, value_weight) in enumerate(_columns(X, weight)):
            present = ~np.isnan(values)
            has_blanks[index] = not present.all()
            if present.any():
                center[index], scale[index] = _median_and_range(
                    values[present].astype(np.float64),
                    None if value_weight is None else value_weight[present],
                )
        return cls(center, scale, clip, np.flatnonzero(has_blanks & indicators), True)

    @property
    def input_shape(self) -> tuple[int, ...]:
        """The shape of one row as the network sees it."""
        return (len(self.center) + len(self.indicated),)

    def to_module(self) -> InputScaler:
        center, scale = torch.tensor(self.center), torch.tensor(self.scale)
        return InputScaler(center, scale, self.clip, torch.tensor(self.indicated))

    def transform(self, X: Matrix, dtype: torch.dtype) -> Tensor | FilledSparse:
        """Scale in float64 and only then cast, so that large offsets cost no digits."""
        scaler = self.to_module()
        if not isinstance(X, np.ndarray):
            return _transform_sparse(X, scaler, dtype)
        inputs = torch.empty((len(X), *self.input_shape), dtype=dtype)
        for chunk in gen_batches(len(X), max(1, _CELLS_PER_CHUNK // X[0].size)):
            features = np.array(X[chunk], dtype=np.float64, order="C")
            inputs[chunk] = scaler(torch.from_numpy(features))
        return inputs


def _median_and_range(values: NDArray, weight: NDArray | None) -> tuple[float, float]:
    low, center, high = quantiles(values, weight, [0.25, 0.5, 0.75])
    return center, high - low or spread_despite_ties(values, weight, center)


def _columns(
    X: Matrix, weight: NDArray | None
) -> Iterator[tuple[NDArray, NDArray | None]]:
    """Yield each column's values and their weights, with sparse zeros as one value."""
    if isinstance(X, np.ndarray):
        yield from ((column, weight) for column in X.T)
        return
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
    def with_values(values: Tensor) -> sparse.csr_array:
        cells = (values.to(dtype).numpy(), X.indices, X.indptr)
        return sparse.csr_array(cells, shape=X.shape)

    values, columns = torch.tensor(X.data).double(), torch.tensor(X.indices)
    stored = with_values(
        scale_cells(values, scaler.center[columns], scaler.scale[columns], scaler.clip)
    )
    if len(scaler.indicated):
        blank = with_values(values.isnan())[:, scaler.indicated.numpy()]
        stored = sparse.hstack([stored, blank], format="csr")
    zero_row = torch.zeros_like(scaler.center)[None]
    return FilledSparse(stored, scaler(zero_row)[0].to(dtype).numpy())


@dataclass(frozen=True)
class TargetScaling:
    """The fitted map between targets and network outputs.

    `spread` is a robust deviation of each target in its own units, whether or not
    the targets are scaled.
    """

    center: NDArray
    scale: NDArray
    spread: NDArray
    log_link: bool

    @classmethod
    def fit(
        cls, y: NDArray, weight: NDArray | None, standardize: bool, log_link: bool
    ) -> Self:
        center, spread = np.transpose([center_and_deviation(c, weight) for c in y.T])
        zeros, ones = np.zeros_like(center), np.ones_like(center)
        if not standardize:
            return cls(zeros, ones, spread, log_link)
        if log_link:
            # Counts keep their zero, and an output of 0 then predicts their mean.
            mean = np.average(y, axis=0, weights=weight)
            return cls(zeros, np.where(mean > 0, mean, 1.0), spread, log_link)
        return cls(center, spread, spread, log_link)

    def transform(self, y: NDArray) -> NDArray:
        return (y - self.center) / self.scale

    def to_module(self) -> OutputScaler:
        center, scale = torch.tensor(self.center), torch.tensor(self.scale)
        return OutputScaler(center, scale, self.log_link)
