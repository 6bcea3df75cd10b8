"""The fixed piecewise-linear encoding ahead of the first layer."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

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
        names = "starts", "ends", "slopes", "tails"
        return replace(self, **{n: getattr(self, n).astype(dtype) for n in names})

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
        encoded += (layout.beyond(X) * layout.tail_slopes)[layout.tail_of]
        return encoded

    def jacobian(self, X: NDArray) -> NDArray:
        """Return each encoded value's slope in its own input."""
        layout, values = self._layout, X[self.sources]
        rises = (layout.starts <= values) & (values <= layout.ends)
        in_tail = (layout.beyond(X) != 0) * layout.tail_slopes
        return rises * layout.slopes + in_tail[layout.tail_of]

    @cached_property
    def _layout(self) -> "_Layout":
        return _Layout(self)


class _Layout:
    """Each input counts as an endless ramp, and a column's ramps share one tail."""

    def __init__(self, ramps: Ramps) -> None:
        def padded(for_inputs: float, values: NDArray) -> NDArray:
            column = np.r_[np.full(ramps.n_inputs, for_inputs), values][:, None]
            return column.astype(ramps.slopes.dtype)

        self.starts = padded(-np.inf, ramps.starts)
        self.ends = padded(np.inf, ramps.ends)
        self.slopes = padded(1, ramps.slopes)
        self.at_zero = np.zeros_like(self.starts).clip(self.starts, self.ends)
        tails = np.hstack([padded(0, row) for row in ramps.tails])
        _, first, tail_of = np.unique(
            np.c_[ramps.sources, tails], axis=0, return_index=True, return_inverse=True
        )
        self.tail_of, self.tail_sources = tail_of.ravel(), ramps.sources[first]
        self.lows, self.highs, self.tail_slopes = tails[first].T[..., None]

    def beyond(self, X: NDArray) -> NDArray:
        """Return how far each input lies in its tail."""
        values = X[self.tail_sources]
        return values - np.minimum(np.maximum(values, self.lows), self.highs)
