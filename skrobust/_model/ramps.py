"""The fixed piecewise-linear encoding ahead of the first layer."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import DTypeLike, NDArray
from scipy import sparse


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

    def merged(self, size: int) -> Self:
        """Merge each column's inner ramps in runs of that size."""
        place = np.arange(len(self.columns)) - self.columns.searchsorted(self.columns)
        begins = np.isinf(self.starts) | np.isinf(self.ends) | ((place - 1) % size == 0)
        firsts = np.flatnonzero(begins)
        ends = self.starts[firsts], self.ends[np.r_[firsts[1:], len(begins)] - 1]
        # The inner ramps are equally high, and so are the merged ones.
        slopes = 1 / np.add.reduceat(1 / self.slopes, firsts)
        columns, tails = self.columns[firsts], self.tails[:, firsts]
        return type(self)(self.n_inputs, columns, *ends, slopes, tails)

    def parts_of(self, merged: Self) -> sparse.csr_array:
        """Return each value that `merged` encodes as a weighted mean of these ones'."""
        inputs = sparse.eye_array(self.n_inputs, len(self.sources), format="csr")
        firsts = set(zip(merged.columns, merged.starts, strict=True))
        run = (
            np.cumsum(
                [r in firsts for r in zip(self.columns, self.starts, strict=True)]
            )
            - 1
        )
        places = run, self.n_inputs + np.arange(len(run))
        means = sparse.csr_array((merged.slopes[run] / self.slopes, places))
        return sparse.vstack([inputs, means], format="csr")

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
