"""Penalties on the gradient of each row's loss in its own input."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from skrobust._arrays import Array, is_tensor, namespace

#: The order of the dual of each norm in which rows may move.
DUAL_ORDERS = {"l2": 2.0, "linf": 1.0, "l1": math.inf}


def input_gradients(
    row_losses: Array, inputs: Array, create_graph: bool = False
) -> Array:
    """Return the gradient of each row's loss in that row of the tensor `inputs`.

    It differentiates the sum, because the mean would divide by the batch size.
    """
    import torch

    return torch.autograd.grad(row_losses.sum(), inputs, create_graph=create_graph)[0]


def dual_norms(gradients: Array, transport_norm: str = "l2") -> Array:
    """Return how fast each row's loss can rise, per unit of `transport_norm`."""
    rows, order = gradients.reshape(len(gradients), -1), DUAL_ORDERS[transport_norm]
    return namespace(rows).linalg.vector_norm(rows, ord=order, axis=1)


def steepest_ascent(gradients: NDArray, transport_norm: str = "l2") -> NDArray:
    """Return the move of length at most 1 that raises each row's loss the fastest."""
    if transport_norm == "linf":
        return np.sign(gradients)
    rows = gradients.reshape(len(gradients), -1)
    sizes = np.abs(rows)
    if transport_norm == "l1":
        is_steepest = np.arange(rows.shape[1]) == sizes.argmax(axis=1, keepdims=True)
        return (np.sign(rows) * is_steepest).reshape(gradients.shape)
    # By the largest entry first: a confident row's gradient is too small to square.
    rows = rows / sizes.max(axis=1, keepdims=True).clip(np.finfo(rows.dtype).tiny)
    lengths = np.linalg.norm(rows, axis=1, keepdims=True).clip(1)
    return (rows / lengths).reshape(gradients.shape)


def conjugate_power_mean(norms: Array, order: float, weight: Array | None) -> Array:
    """Return the power mean whose exponent is conjugate to a Wasserstein `order`."""
    xp, exponent = namespace(norms), 1 + 1 / (order - 1)
    # Relative to the largest, so that a high power neither overflows nor vanishes.
    largest = norms.max().clip(xp.finfo(norms.dtype).tiny)
    if is_tensor(largest):
        largest = largest.detach()
    terms = norms / largest
    if weight is not None:
        terms = terms * weight ** (1 / exponent)
    total = xp.linalg.vector_norm(terms, ord=exponent)
    return largest * total / len(norms) ** (1 / exponent)


@dataclass(frozen=True)
class GradientPenalty:
    """The penalty of Kwon et al.'s Algorithm 1: `strength` times the mean squared norm.

    It maps input gradients, and optionally row weights of mean 1, to one number.
    """

    strength: float
    transport_norm: str = "l2"

    def __call__(self, gradients: Array, weight: Array | None = None) -> Array:
        squares = dual_norms(gradients, self.transport_norm) ** 2
        return self.strength * (squares if weight is None else squares * weight).mean()


@dataclass(frozen=True)
class WassersteinPenalty:
    """What Kwon et al.'s Theorem 4 adds to the risk: `radius` times a power mean.

    It maps input gradients, and optionally row weights of mean 1, to one number.
    """

    radius: float
    order: float = 2.0
    transport_norm: str = "l2"

    def __call__(self, gradients: Array, weight: Array | None = None) -> Array:
        norms = dual_norms(gradients, self.transport_norm)
        return self.radius * conjugate_power_mean(norms, self.order, weight)
