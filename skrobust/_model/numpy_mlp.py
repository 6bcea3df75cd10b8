"""The built-in MLP on NumPy, whose calls cost less than torch's on a few rows.

Values have a row of the table in each column: (n_inputs, n_rows).
"""

from functools import cached_property
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from skrobust.nn import ACTIVATIONS, count_members


class RampEncoder:
    """`Ramps` as products and clips, with the inputs themselves as endless ramps."""

    def __init__(self, module: Any) -> None:
        ramps = module.ramps
        slopes, columns = ramps.slopes.numpy(), ramps.columns.numpy()
        n_inputs = module.layers[0].weight.shape[1] - len(columns)

        def padded(for_inputs: float, values: NDArray) -> NDArray:
            column = np.r_[np.full(n_inputs, for_inputs), values][:, None]
            return column.astype(slopes.dtype)

        #: The input that each encoded value reads.
        self.columns = np.r_[np.arange(n_inputs), columns]
        self._slopes = padded(1, slopes)
        self._starts = padded(-np.inf, ramps.starts.numpy())
        self._ends = padded(np.inf, ramps.ends.numpy())
        self._at_zero = np.zeros_like(self._starts).clip(self._starts, self._ends)
        # A column's ramps share one tail, which is computed once.
        tails = (
            np.zeros((3, len(slopes))) if ramps.tails is None else ramps.tails.numpy()
        )
        tails = np.hstack([padded(0, row) for row in tails])
        _, first, self._tail_of = np.unique(
            np.c_[self.columns, tails], axis=0, return_index=True, return_inverse=True
        )
        self._tail_of, self._tail_columns = self._tail_of.ravel(), self.columns[first]
        self._lows, self._highs, self._tail_slopes = tails[first].T[..., None]

    @cached_property
    def owners(self) -> NDArray:
        """`columns` as a matrix of shape (n_inputs, n_encoded)."""
        inputs = np.arange(self.columns.max() + 1)[:, None]
        return (inputs == self.columns).astype(self._slopes.dtype)

    def __call__(self, X: NDArray) -> NDArray:
        encoded = X[self.columns]
        np.maximum(encoded, self._starts, out=encoded)
        np.minimum(encoded, self._ends, out=encoded)
        encoded -= self._at_zero
        encoded *= self._slopes
        encoded += (self._beyond(X) * self._tail_slopes)[self._tail_of]
        return encoded

    def jacobian(self, X: NDArray) -> NDArray:
        """Return each encoded value's slope in its own input."""
        cells = X[self.columns]
        rises = (self._starts <= cells) & (cells <= self._ends)
        in_tail = (self._beyond(X) != 0) * self._tail_slopes
        return rises * self._slopes + in_tail[self._tail_of]

    def _beyond(self, X: NDArray) -> NDArray:
        cells = X[self._tail_columns]
        return cells - np.minimum(np.maximum(cells, self._lows), self._highs)


@np.errstate(all="ignore")
def forward(module: Any, encoder: RampEncoder | None, inputs: Tensor) -> Tensor:
    """Do `module(inputs)`, for a module on the CPU in the inputs' dtype."""
    values = inputs.numpy().T if encoder is None else encoder(inputs.numpy().T)
    n_members, activate = count_members(module), ACTIVATIONS[module.activation]
    for depth, layer in enumerate(module.layers):
        if depth:
            values = activate(torch.from_numpy(values)).numpy()
        weight = layer.weight.numpy(force=True)
        values = weight.reshape(n_members, -1, weight.shape[1]) @ values
        if (bias := layer.bias) is not None:
            values += bias.numpy(force=True).reshape(n_members, -1, 1)
    return torch.from_numpy(values.sum(axis=0).T / n_members)
