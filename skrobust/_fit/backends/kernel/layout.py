"""A member's weights as one vector, and the memory that a thread steps in."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from skrobust._fit.backends.kernel.lookup import Lists, Lookup
from skrobust._fit.backends.kernel.vectors import aligned_zeros, padded
from skrobust._model.perceptron import Perceptron

#: The columns of `Layout.layers`. The last three are where the layer's parts start.
FAN_IN, WIDTH, WEIGHTS, BIASES, UNITS = range(5)
# Under the logistic function, this bias makes a unit's value exactly zero.
_SILENT = -1e3


class Batch(NamedTuple):
    """A step's rows. Under a penalty, each has its tangent as many rows further on."""

    #: Each row's place in the order of the rows.
    positions: NDArray
    X: NDArray
    cells: Lists
    y: NDArray
    weights: NDArray
    #: The factor of each row's weight that its role for this member gives.
    roles: NDArray


class Work(NamedTuple):
    """The layers' values after the activation, its slopes, and the deltas.

    A delta is the derivative in a layer's output, before the activation.
    """

    values: NDArray
    slopes: NDArray
    deltas: NDArray
    gradient: NDArray
    #: Scratch, for the rows of the table or of a batch, and for a column of weights.
    spare: NDArray
    column: NDArray
    random_state: NDArray


class Layout:
    """Each matrix is fan-in by fan-out, padded to whole vectors with idle units."""

    def __init__(self, network: Perceptron, lookup: Lookup) -> None:
        self._like, self.lookup, self.dtype = network, lookup, network.dtype
        widths = np.array([padded(w.shape[1], self.dtype) for w in network.weights])
        sizes = np.r_[np.r_[lookup.n_rows, widths[:-1]] * widths, widths]
        starts = (np.cumsum(sizes) - sizes).reshape(2, -1)
        fan_in = np.r_[len(lookup.order), widths[:-1]]
        units = np.cumsum(widths) - widths
        self.layers = np.column_stack([fan_in, widths, *starts, units])
        self.size = int(sizes.sum())

    def packed(self, network: Perceptron) -> NDArray:
        """Return shape (n_members, size), for weights or anything of their shapes."""
        vectors = aligned_zeros((network.n_members, self.size), self.dtype)
        weights, biases = self._views(vectors)
        first, *later = network.weights
        given = first.take(self.lookup.order, axis=2), *later, *network.biases
        for view, values in zip(weights + biases, given, strict=False):
            view[:] = values
        return vectors

    def packed_weights(self, network: Perceptron) -> NDArray:
        vectors = self.packed(network)
        if network.activation == "logistic":
            for layer, weight in zip(self.layers[:-1], network.weights, strict=False):
                biases = vectors[:, layer[BIASES] : layer[BIASES] + layer[WIDTH]]
                biases[:, weight.shape[1] :] = _SILENT
        return vectors

    def unpacked(self, vectors: NDArray) -> Perceptron:
        (first, *later), biases = self._views(vectors)
        first = np.ascontiguousarray(first).take(np.argsort(self.lookup.order), axis=2)
        return replace(
            self._like,
            weights=(first, *(weight.copy() for weight in later)),
            biases=tuple(bias.copy() for bias in biases if self._like.biases),
        )

    def _views(self, vectors: NDArray) -> tuple[list[NDArray], list[NDArray]]:
        weights, biases = [], []
        for layer, like in zip(self.layers, self._like.weights, strict=True):
            (fan_in, width, start, bias, _), (_, n_out, n_in) = layer, like.shape
            matrices = vectors[:, start : start + fan_in * width]
            weights.append(matrices.reshape(-1, fan_in, width)[:, :n_in, :n_out].mT)
            biases.append(vectors[:, bias : bias + n_out, None])
        return weights, biases

    def room_for(self, batch_size: int) -> tuple[Batch, Work]:
        lookup, dtype, n_rows = self.lookup, self.dtype, 2 * batch_size
        n_knots = 2 * len(lookup.knots.columns)
        n_cells = n_rows * n_knots + batch_size * lookup.inputs.most_cells
        cells = Lists(
            np.zeros(n_rows + 1, np.int64),
            np.zeros(n_cells, np.uint32),
            np.zeros(n_cells, dtype),
            np.arange(n_rows, dtype=np.int64),
        )
        batch = Batch(
            np.zeros(batch_size, np.int64),
            aligned_zeros((n_rows, lookup.inputs.n_dense), dtype),
            cells,
            np.zeros((n_rows, self._like.n_outputs), dtype),
            *np.zeros((2, n_rows)),
        )
        n_units = self.layers[:, WIDTH].sum()
        values, slopes, deltas = aligned_zeros((3, n_rows * n_units), dtype)
        work = Work(
            values,
            slopes,
            deltas,
            aligned_zeros(self.size, dtype),
            np.zeros(2 * max(lookup.n_rows, batch_size)),
            aligned_zeros(self.layers[:, WIDTH].max(), dtype),
            np.zeros(1, np.uint64),
        )
        return batch, work
