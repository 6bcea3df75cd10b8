"""The first layer as a product with a few dense columns, plus look-ups in a table.

The table starts with the layer's weights, one row for each input and each ramp. A level
or a sparse cell looks its own row up. The sum over a column's ramps is piecewise
linear, so further rows hold its values at the knots, and a cell interpolates two.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from skrobust._fit.backends.kernel.vectors import padded
from skrobust._fit.rows import Rows
from skrobust._model.perceptron import Perceptron
from skrobust._model.ramps import Ramps
from skrobust._table.sample import rows_per_block, slices
from skrobust._table.scaling import FilledSparse

# A look-up costs about four times what a cell of a dense product does.
_DENSE_SHARE = 0.25
_ROWS_TO_JUDGE_BY = 1000


class Lists(NamedTuple):
    """Weighted sums of a table's rows, as in a CSR matrix."""

    starts: NDArray
    sources: NDArray
    factors: NDArray
    #: The row that each sum belongs to.
    targets: NDArray

    @classmethod
    def of(cls, matrix: sparse.csr_array, targets: NDArray, dtype: np.dtype) -> "Lists":
        starts, sources = matrix.indptr.astype(np.int64), matrix.indices
        factors = matrix.data.astype(dtype, copy=False)
        return cls(starts, sources.astype(np.uint32), factors, targets.astype(np.int64))


class Knots(NamedTuple):
    """One row for each column that has ramps."""

    #: Its place among the dense columns, and its first segment's row in the table.
    columns: NDArray
    first_rows: NDArray
    #: The knots between the outer two, and then infinity.
    cuts: NDArray
    #: Each segment's left end, and one over its width.
    lefts: NDArray
    steepness: NDArray


class Data(NamedTuple):
    """All rows of a data set. An array that does not apply is empty."""

    #: The dense columns or, if the inputs are sparse, their absent cell in `fill`.
    dense: NDArray
    fill: NDArray
    #: The other cells, by their rows in the table.
    cells: Lists
    labels: NDArray
    weights: NDArray


class Lookup:
    """A network's table, for the inputs in their order."""

    def __init__(self, network: Perceptron, inputs: "Inputs") -> None:
        self.inputs, dtype, n_encoded = (
            inputs,
            network.dtype,
            network.weights[0].shape[2],
        )
        #: The input or the ramp in each row of the table.
        self.order = np.r_[inputs.order, len(inputs.order) : n_encoded]
        self.knots, derived, depths = _knots(
            network.ramps, np.argsort(self.order), dtype
        )
        self.n_rows = derived.shape[0]
        #: Fill the derived rows in, and carry their gradients back to the weights.
        self.tabulation, self.transposed = _both_ways(derived, depths, dtype)


class Inputs:
    """The inputs that are marked, or are mostly filled, are dense and come first."""

    def __init__(self, rows: Rows, is_dense: NDArray) -> None:
        is_dense = is_dense | _is_mostly_filled(rows.inputs)
        self.n_dense, self.order = (
            int(is_dense.sum()),
            np.argsort(~is_dense, kind="stable"),
        )
        self.data = self._data(rows, np.argsort(self.order))
        self.most_cells = int(np.diff(self.data.cells.starts).max())
        #: They are kept, so that no others get their id.
        self.given = rows.inputs

    def _data(self, rows: Rows, places: NDArray) -> Data:
        inputs, dtype, n_dense = rows.inputs, rows.dtype, self.n_dense
        n_rows, n_inputs = inputs.shape
        columns, others = np.split(self.order, [n_dense])
        dense, fill = np.empty((n_rows, 0), dtype), np.zeros(n_dense, dtype)
        if isinstance(inputs, FilledSparse):
            stored, fill = inputs.stored, inputs.fill[columns]
            entries = stored.data, places[stored.indices], stored.indptr
            cells = sparse.csr_array(entries, inputs.shape)
        elif not len(others):
            dense, cells = inputs, sparse.csr_array(inputs.shape)
        else:
            blocks = slices(n_rows, rows_per_block([n_inputs]))
            pieces = [sparse.csr_array(inputs[b].take(others, axis=1)) for b in blocks]
            dense, cells = inputs.take(columns, axis=1), sparse.vstack(pieces)
            cells.indices += n_dense
        lists = Lists.of(cells, np.empty(0), dtype)
        return Data(dense, fill, lists, np.empty((0, 0), dtype), np.empty(0, dtype))


def _is_mostly_filled(inputs: NDArray | FilledSparse) -> NDArray:
    n_rows, n_inputs = inputs.shape
    rows = slice(None, None, n_rows // _ROWS_TO_JUDGE_BY + 1)
    if not isinstance(inputs, FilledSparse):
        return np.mean(inputs[rows] != 0, axis=0) > _DENSE_SHARE
    stored = inputs.stored[rows]
    counts = np.bincount(stored.indices, stored.data != 0, n_inputs)
    return (counts > _DENSE_SHARE * stored.shape[0]) | (inputs.fill != 0)


def _knots(
    ramps: Ramps | None, places: NDArray, dtype: np.dtype
) -> tuple[Knots, sparse.csr_array, NDArray]:
    """Return the knots, each row of the table as a sum of others, and its depth."""
    n_rows, first_rows, points = len(places), [], []
    columns = np.unique(() if ramps is None else ramps.columns).astype(np.int64)
    terms, depths = [np.empty((3, 0))], [np.zeros(n_rows)]

    def add(*rows_sources_factors: NDArray | float) -> None:
        terms.append(np.stack(np.broadcast_arrays(*rows_sources_factors)))

    for column in columns:
        assert ramps is not None
        own = np.flatnonzero(ramps.columns == column)
        starts, ends = ramps.starts[own], ramps.ends[own]
        # A column's ramps share one tail, which so reads the sum of their weights.
        low, high, tail = ramps.tails[:, own[0]]
        knots = np.unique(np.r_[starts, ends, low, high, 0.0])
        knots = knots[np.isfinite(knots)]
        knots = np.r_[knots[0] - 1, knots, knots[-1] + 1]
        sum_row, first_row, n_rows = n_rows, n_rows + 1, n_rows + 3
        if tail:
            add(sum_row, ramps.n_inputs + own, 1)
        # Many cells are zero, often on a knot. So that their slope is autograd's, they
        # have a segment of their own, from a row of zeros to that slope.
        at_zero = own[(starts <= 0) & (ends >= 0)]
        add(first_row + 1, ramps.n_inputs + at_zero, ramps.slopes[at_zero])
        # Every ramp is zero at zero, so each knot's value follows from the inner one's.
        zero, segments = knots.searchsorted(0), np.arange(len(knots) - 1)
        is_right = segments >= zero
        outer, inner = n_rows + segments + is_right, n_rows + segments + ~is_right
        run = np.where(is_right, 1, -1) * np.diff(knots)
        middles = (knots[:-1] + knots[1:])[:, None] / 2
        segment, ramp = np.nonzero((starts < middles) & (middles < ends))
        is_tail = (middles[:, 0] < low) | (middles[:, 0] > high)
        add(outer, inner, 1)
        rises = run[segment] * ramps.slopes[own[ramp]]
        add(outer[segment], ramps.n_inputs + own[ramp], rises)
        add(outer, sum_row, is_tail * run * tail)
        first_rows.append(first_row)
        points.append(knots)
        depths += [np.ones(3), 1 + abs(np.arange(len(knots)) - zero)]
        n_rows += len(knots)

    shape = len(columns), padded(2 + max(map(len, points), default=0), dtype)
    cuts, lefts, steepness = np.full((3, *shape), np.inf, dtype)
    for index, knots in enumerate(points):
        cuts[index, : len(knots) - 2] = knots[1:-1]
        lefts[index, : len(knots) + 2] = np.r_[0, 0, knots]
        steepness[index, : len(knots) + 1] = np.r_[1, 1, 1 / np.diff(knots)]
    rows, sources, factors = np.hstack(terms)
    entries = factors, (rows.astype(np.int64), sources.astype(np.int64))
    derived = sparse.csr_array(entries, (n_rows, n_rows))
    derived.eliminate_zeros()
    firsts = np.array(first_rows, np.int64)
    return (
        Knots(places[columns], firsts, cuts, lefts, steepness),
        derived,
        np.concatenate(depths),
    )


def _both_ways(
    derived: sparse.csr_array, depths: NDArray, dtype: np.dtype
) -> tuple[Lists, Lists]:
    """Order the sums so that each comes well after those that it reads."""
    both, order = [], np.argsort(depths, kind="stable")
    for sums, rows in ((derived, order), (derived.T.tocsr(), order[::-1])):
        rows = rows[np.diff(sums.indptr)[rows] > 0]
        both.append(Lists.of(sums[rows], rows, dtype))
    return both[0], both[1]
