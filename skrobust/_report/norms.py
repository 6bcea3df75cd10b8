"""Norms of a fitted MLP that limit its size."""

import math

import numpy as np
from numpy.typing import NDArray
from sklearn.utils import gen_batches

from skrobust._model.fitted import FittedModel
from skrobust._model.perceptron import Layers
from skrobust._table.sample import rows_per_block

_GRID_RATIO = 1.1


def has_class(model: FittedModel) -> bool:
    """Tell whether training kept to networks of a bounded size."""
    return model.summary.radius is not None and not model.network.has_constant_unit


def log_class_size(model: FittedModel) -> float:
    """Return ln B of the class that was trained over or, if it has none, of the fit."""
    layers = model.network.layers()
    if has_class(model):
        return len(layers[0]) * math.log(model.summary.radius)
    return log_frobenius_product(layers, model.network.has_constant_unit)


def log_frobenius_product(layers: Layers, biases: bool) -> float:
    """Return ln B, where |f(x)| <= B |x|. Biases add a constant unit to each layer."""
    squares = np.array(
        [np.sum(w**2) + np.sum(b**2) for w, b in zip(*layers, strict=True)]
    )
    squares[:-1] += biases
    with np.errstate(divide="ignore"):
        return float(np.log(squares).sum() / 2)


def log_path_norm(layers: Layers) -> float:
    """Return the logarithm of the largest output's path norm, a smaller B."""
    (first, *weights), (first_bias, *biases) = layers
    with np.errstate(divide="ignore"):
        paths = np.log(np.hypot(np.linalg.norm(first, axis=0), first_bias))
        for weight, bias in zip(weights, biases, strict=True):
            through = np.logaddexp.reduce(paths[:, None] + np.log(np.abs(weight)))
            paths = np.logaddexp(through, np.log(np.abs(bias)))
    return float(paths.max())


def on_grid(log_B: float, t: float) -> tuple[float, float]:
    """Pay for a B that the data chose: round it up, and give each grid point its t."""
    step = math.ceil(max(log_B, 0) / math.log(_GRID_RATIO))
    return step * math.log(_GRID_RATIO), t / ((step + 1) * (step + 2))


class Gaps:
    """The distances between a matrix's columns, which are too many to hold at once."""

    def __init__(self, matrix: NDArray) -> None:
        self._columns = matrix - matrix.mean(axis=1, keepdims=True)
        # A little too large, so that cancellation never shrinks a distance.
        margin = 1 + 4 * (len(matrix) + 2) * np.finfo(float).eps
        self._squares = margin * np.square(self._columns).sum(axis=0)

    def of(self, columns: NDArray | slice) -> NDArray:
        """Return the distances from some columns to all."""
        products = self._columns[:, columns].T @ self._columns
        products *= -2
        products += self._squares[columns, None] + self._squares
        return np.sqrt(products, out=products)

    def largest(self) -> float:
        size = len(self._squares)
        blocks = gen_batches(size, rows_per_block([size]))
        return float(max(self.of(block).max() for block in blocks))
