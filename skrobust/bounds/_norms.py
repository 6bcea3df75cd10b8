"""Norms of a fitted MLP that limit its size and its slope."""

import math

import numpy as np
from numpy.typing import NDArray

from skrobust.nn import MLP

_GRID_RATIO = 1.1

#: Weight matrices, fan-in by fan-out, and their biases.
Layers = tuple[list[NDArray], list[NDArray]]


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


def logit_slopes(network: MLP, weights: list[NDArray], mobility: NDArray) -> NDArray:
    """Return S such that any combination u of the logits has slope at most |S u|.

    The slope is Euclidean, in the scaled columns over their mobility. Clipping and
    every activation have slope at most 1.
    """
    first, *later = weights
    moving = first[: len(mobility)] * mobility[:, None]
    if network.ramps is not None:
        columns, slopes = (
            v.numpy(force=True) for v in (network.ramps.columns, network.ramps.slopes)
        )
        ramps = first[-len(columns) :] * (slopes * mobility[columns])[:, None]
        # A column acts through itself and through at most one ramp.
        moving = math.sqrt(2) * np.vstack([moving, ramps])
    *body, last = moving, *later
    return math.prod(float(np.linalg.norm(matrix, 2)) for matrix in body) * last
