"""The passes through the network, for the rows of a batch from `low` to `high`."""

from typing import NamedTuple

from numpy.typing import NDArray

from skrobust._fit.backends.kernel.algebra import (
    add,
    expm1,
    gather,
    multiply,
    scatter,
    sum_rows,
)
from skrobust._fit.backends.kernel.blas import dot, matrix
from skrobust._fit.backends.kernel.compiling import compiled
from skrobust._fit.backends.kernel.layout import (
    BIASES,
    FAN_IN,
    UNITS,
    WEIGHTS,
    WIDTH,
    Batch,
    Work,
)
from skrobust._fit.backends.kernel.randomness import below
from skrobust._fit.backends.kernel.vectors import if_above, lanes, load, store
from skrobust._model.perceptron import LEAKY_SLOPE

LINEAR, TANH, LOGISTIC = range(3)
#: Each one's kind and, if it is piecewise linear, its slope below zero.
ACTIVATIONS = {
    "identity": (LINEAR, 1.0),
    "relu": (LINEAR, 0.0),
    "leaky_relu": (LINEAR, LEAKY_SLOPE),
    "tanh": (TANH, 0.0),
    "logistic": (LOGISTIC, 0.0),
}


class Net(NamedTuple):
    layers: NDArray
    n_outputs: int
    activation: int
    leak: float
    #: Zero for a unit that drops out, and else one over `kept`. Empty without dropout.
    masks: NDArray
    kept: float


@compiled
def forward(
    net: Net, weights: NDArray, batch: Batch, work: Work, low: int, high: int
) -> None:
    """Rows that do not start at 0 are tangents, and follow the slopes of the first."""
    layers, values, slopes = net.layers, work.values, work.slopes
    n_rows, room, last = high - low, len(batch.weights), len(layers) - 1
    inputs = batch.X[low:high]
    for depth in range(len(layers)):
        width, start = layers[depth, WIDTH], layers[depth, UNITS] * room
        at, size = start + low * width, n_rows * width
        own = matrix(weights, layers[depth, WEIGHTS], inputs.shape[1], width)
        outputs = matrix(values, at, n_rows, width)
        dot(inputs, own, outputs)
        inputs = outputs
        if depth == 0:
            gather(batch.cells, low, high, weights, values, start, width)
        if low == 0:
            kind, leak = (LINEAR, 1.0) if depth == last else (net.activation, net.leak)
            biases = layers[depth, BIASES]
            _activate(values, slopes, at, n_rows, width, weights, biases, kind, leak)
            if len(net.masks) and depth < last:
                _drop_out(
                    values, slopes, at, n_rows, width, net.masks, work.random_state
                )
        elif depth < last:
            if net.activation != LINEAR:
                _bend(
                    values, slopes, work.deltas, start, size, net.activation, net.kept
                )
            multiply(values, at, slopes, start, size)


@compiled
def backward(
    net: Net, weights: NDArray, work: Work, room: int, low: int, high: int, bent: bool
) -> None:
    """Carry the last layer's deltas back. If `bent`, add what `_bend` has left."""
    layers, deltas, n_rows = net.layers, work.deltas, high - low
    for depth in range(len(layers) - 1, 0, -1):
        fan_in, width = layers[depth, FAN_IN], layers[depth, WIDTH]
        start = layers[depth - 1, UNITS] * room
        at, size = start + low * fan_in, n_rows * fan_in
        later = matrix(deltas, layers[depth, UNITS] * room + low * width, n_rows, width)
        own = matrix(weights, layers[depth, WEIGHTS], fan_in, width)
        if depth == len(layers) - 1 and net.n_outputs == 1:
            _outer_product(later, own, deltas, at, work.column)
        else:
            dot(later, own.T, matrix(deltas, at, n_rows, fan_in))
        multiply(deltas, at, work.slopes, start, size)
        if bent:
            add(deltas, at, work.slopes, start + size, size)


@compiled
def collect(net: Net, batch: Batch, work: Work, n_rows: int, high: int) -> None:
    """Turn the deltas into gradients, of the table and of all later weights."""
    layers, gradient, room = net.layers, work.gradient, len(batch.weights)
    inputs = batch.X[:high]
    for depth in range(len(layers)):
        width, start = layers[depth, WIDTH], layers[depth, UNITS] * room
        own = matrix(gradient, layers[depth, WEIGHTS], inputs.shape[1], width)
        dot(inputs.T, matrix(work.deltas, start, high, width), own)
        sum_rows(work.deltas, start, n_rows, width, gradient, layers[depth, BIASES])
        inputs = matrix(work.values, start, high, width)
    scatter(batch.cells, high, work.deltas, gradient, layers[0, WIDTH])


@compiled
def _activate(
    values: NDArray,
    slopes: NDArray,
    start: int,
    n_rows: int,
    width: int,
    weights: NDArray,
    biases: int,
    kind: int,
    leak: float,
) -> None:
    """Add the biases, and apply the activation in place."""
    for row in range(start, start + n_rows * width, width):
        for unit in range(0, width, lanes(values)):
            z = load(values, row + unit) + load(weights, biases + unit)
            if kind == LINEAR:
                slope = if_above(z, 0, 1, leak)
                value = z * slope
            else:
                e = expm1(2 * z if kind == TANH else z)
                value = e / (e + 2)
                slope = 1 - value * value
                if kind == LOGISTIC:
                    value, slope = 0.5 + 0.5 * value, 0.25 * slope
            store(values, row + unit, value)
            store(slopes, row + unit, slope)


@compiled
def _drop_out(
    values: NDArray,
    slopes: NDArray,
    start: int,
    n_rows: int,
    width: int,
    masks: NDArray,
    random_state: NDArray,
) -> None:
    """Each row takes its mask from a random place of one long one."""
    for row in range(start, start + n_rows * width, width):
        place = below(len(masks) - width + 1, random_state)
        for unit in range(0, width, lanes(values)):
            mask = load(masks, place + unit)
            store(values, row + unit, mask * load(values, row + unit))
            store(slopes, row + unit, mask * load(slopes, row + unit))


@compiled
def _bend(
    values: NDArray,
    slopes: NDArray,
    deltas: NDArray,
    start: int,
    size: int,
    kind: int,
    kept: float,
) -> None:
    """Leave, after the slopes, how the deltas change as a tangent changes those."""
    for at in range(start, start + size, lanes(values)):
        # The activation's second derivative over its first.
        ratio = (kind == LOGISTIC) * 1.0 - 2 * kept * load(values, at)
        change = ratio * load(values, at + size) * load(deltas, at + size)
        store(slopes, at + size, change)


@compiled
def _outer_product(
    left: NDArray, right: NDArray, out: NDArray, start: int, column: NDArray
) -> None:
    """Multiply the first columns alone, where BLAS would take a vector's width."""
    width = len(right)
    for unit in range(width):
        column[unit] = right[unit, 0]
    for row in range(len(left)):
        for unit in range(0, width, lanes(out)):
            store(out, start + row * width + unit, left[row, 0] * load(column, unit))
