"""Norms of a fitted MLP that limit its size."""

import math

import numpy as np

from skrobust._model.network import Layers

_GRID_RATIO = 1.1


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
