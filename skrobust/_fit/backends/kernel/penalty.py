"""The penalty on input gradients, and its derivative in them: each row's tangent.

The penalty's gradient is that of the loss's slope along those tangents, so one more
pass forward and one more back give it.
"""

import math
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from skrobust._fit.backends.kernel.blas import dot, matrix
from skrobust._fit.backends.kernel.compiling import compiled
from skrobust._fit.backends.kernel.layout import Batch, Work
from skrobust._fit.backends.kernel.lookup import Knots
from skrobust._fit.backends.kernel.vectors import lanes, load, total, zeros
from skrobust._loss.penalties import DUAL_ORDERS, GradientPenalty, WassersteinPenalty


class Penalty(NamedTuple):
    """`strength` times the mean of a power of the norms, or that mean's root."""

    strength: float
    exponent: float
    is_rooted: bool
    dual_order: float

    @classmethod
    def of(cls, given: GradientPenalty | WassersteinPenalty | None) -> Self:
        if given is None:
            return cls(0.0, 2.0, False, 2.0)
        order = DUAL_ORDERS[given.transport_norm]
        if isinstance(given, GradientPenalty):
            return cls(float(given.strength), 2.0, False, order)
        return cls(float(given.radius), 1 + 1 / (given.order - 1), True, order)


@compiled
def input_gradients(
    knots: Knots, weights: NDArray, batch: Batch, work: Work, n_rows: int, width: int
) -> None:
    """Put them in the tangents' place."""
    deltas, (starts, sources, _, _) = work.deltas, batch.cells
    gradients = batch.X[n_rows : 2 * n_rows]
    first = matrix(weights, 0, gradients.shape[1], width)
    dot(matrix(deltas, n_rows * width, n_rows, width), first.T, gradients)
    for row in range(n_rows):
        for index in range(len(knots.columns)):
            knot, sums = sources[starts[row] + 2 * index], zeros(weights)
            for unit in range(0, width, lanes(weights)):
                at = knot * width + unit
                rise = load(weights, at + width) - load(weights, at)
                sums += rise * load(deltas, (n_rows + row) * width + unit)
            steepness = knots.steepness[index, knot - knots.first_rows[index]]
            gradients[row, knots.columns[index]] += steepness * total(sums)


@compiled
def to_tangents(
    penalty: Penalty,
    X: NDArray,
    shares: NDArray,
    n_rows: int,
    scale: NDArray,
    factor: float,
    norms: NDArray,
) -> float:
    """Replace the input gradients, and return `factor` times the penalty.

    `shares` are the rows' in the mean.
    """
    strength, exponent, is_rooted, order = penalty
    largest, mean = 1e-300, 0.0
    for row in range(n_rows):
        own, norm, steepest = n_rows + row, 0.0, 0
        for column in range(len(scale)):
            # A sure row's gradient is too small to square in float32.
            size = abs(np.float64(X[own, column]) * scale[column])
            if order == 2:
                norm += size * size
            elif order == 1:
                norm += size
            elif size > norm:
                norm, steepest = size, column
        norm = math.sqrt(norm) if order == 2 else norm
        # The norm's own derivative.
        inverse = 1 / norm if norm else 0.0
        for column in range(len(scale)):
            value = np.float64(X[own, column]) * scale[column]
            if order == 2:
                value *= inverse
            elif order == 1 or column == steepest:
                value = 1.0 * (value > 0) - 1.0 * (value < 0)
            else:
                value = 0.0
            X[own, column] = value * scale[column]
        norms[row], largest = norm, max(largest, norm)

    # Relative to the largest, so that a high power neither overflows nor vanishes.
    for row in range(n_rows):
        ratio = norms[row] / largest
        norms[row] = shares[row] * (ratio if exponent == 2 else ratio ** (exponent - 1))
        mean += norms[row] * ratio
    if is_rooted:
        value = factor * strength * largest * mean ** (1 / exponent)
        slope = value / (largest * mean) if mean else 0.0
    else:
        value = factor * strength * largest * largest * mean
        slope = 2 * factor * strength * largest
    for row in range(n_rows):
        for column in range(len(scale)):
            X[n_rows + row, column] *= slope * norms[row]
    return value


@compiled
def look_up_tangents(knots: Knots, batch: Batch, n_rows: int) -> None:
    """A tangent moves a cell's share from the knot on its left to that on its right."""
    starts, sources, factors, _ = batch.cells
    end = starts[n_rows]
    for row in range(n_rows):
        for index in range(len(knots.columns)):
            knot = sources[starts[row] + 2 * index]
            steepness = knots.steepness[index, knot - knots.first_rows[index]]
            share = steepness * batch.X[n_rows + row, knots.columns[index]]
            sources[end], sources[end + 1] = knot, knot + 1
            factors[end], factors[end + 1] = -share, share
            end += 2
        starts[n_rows + row + 1] = end
