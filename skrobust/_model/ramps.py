"""The fixed piecewise-linear encoding ahead of the first layer."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import DTypeLike, NDArray


@dataclass(frozen=True)
class Ramps:
    """The arrays of :class:`skrobust.nn.Ramps`, which documents them.

    Its methods take inputs of shape (n_inputs, n_rows).
    """

    n_inputs: int
    columns: NDArray
    starts: NDArray
    ends: NDArray
    slopes: NDArray
    tails: NDArray

    def astype(self, dtype: DTypeLike) -> Self:
        floats = self.starts, self.ends, self.slopes, self.tails
        return type(self)(
            self.n_inputs, self.columns, *(v.astype(dtype) for v in floats)
        )

    @cached_property
    def sources(self) -> NDArray:
        """The input that each encoded value reads. The inputs themselves come first."""
        return np.r_[np.arange(self.n_inputs), self.columns]

    @cached_property
    def owners(self) -> NDArray:
        """`sources` as a matrix of shape (n_inputs, n_encoded)."""
        inputs = np.arange(self.n_inputs)[:, None]
        return (inputs == self.sources).astype(self.slopes.dtype)

    def encode(self, X: NDArray) -> NDArray:
        """Return the inputs and their ramps, with shape (n_encoded, n_rows)."""
        layout, encoded = self._layout, X[self.sources]
        np.maximum(encoded, layout.starts, out=encoded)
        np.minimum(encoded, layout.ends, out=encoded)
        encoded -= layout.at_zero
        encoded *= layout.slopes
        encoded += (self._beyond(X) * layout.tail_slopes)[layout.tail_of]
        return encoded

    def jacobian(self, X: NDArray) -> NDArray:
        """Return each encoded value's slope in its own input."""
        layout, values = self._layout, X[self.sources]
        rises = (layout.starts <= values) & (values <= layout.ends)
        in_tail = (self._beyond(X) != 0) * layout.tail_slopes
        return rises * layout.slopes + in_tail[layout.tail_of]

    def _beyond(self, X: NDArray) -> NDArray:
        layout = self._layout
        values = X[layout.tail_sources]
        return values - np.minimum(np.maximum(values, layout.lows), layout.highs)

    @cached_property
    def _layout(self) -> "_Layout":
        def padded(for_inputs: float, values: NDArray) -> NDArray:
            column = np.r_[np.full(self.n_inputs, for_inputs), values][:, None]
            return column.astype(self.slopes.dtype)

        starts, ends = padded(-np.inf, self.starts), padded(np.inf, self.ends)
        tails = np.hstack([padded(0, row) for row in self.tails])
        _, first, tail_of = np.unique(
            np.c_[self.sources, tails], axis=0, return_index=True, return_inverse=True
        )
        return _Layout(
            starts,
            ends,
            padded(1, self.slopes),
            np.zeros_like(starts).clip(starts, ends),
            tail_of.ravel(),
            self.sources[first],
            *tails[first].T[..., None],
        )


class _Layout(NamedTuple):
    """Each input counts as an endless ramp, and a column's ramps share one tail."""

    starts: NDArray
    ends: NDArray
    slopes: NDArray
    at_zero: NDArray
    tail_of: NDArray
    tail_sources: NDArray
    lows: NDArray
    highs: NDArray
    tail_slopes: NDArray
