"""Penalties on the gradient of each row's loss in its own input."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import normalize

#: The order of the dual of each norm in which rows may move.
DUAL_ORDERS = {"l2": 2.0, "linf": 1.0, "l1": math.inf}


def input_gradients(
    row_losses: Tensor, inputs: Tensor, create_graph: bool = False
) -> Tensor:
    """Return the gradient of each row's loss in that row of `inputs`.

    It differentiates the sum, because the mean would divide by the batch size.
    """
    return torch.autograd.grad(row_losses.sum(), inputs, create_graph=create_graph)[0]


def dual_norms(gradients: Tensor, transport_norm: str = "l2") -> Tensor:
    """Return how fast each row's loss can rise, per unit of `transport_norm`."""
    order = DUAL_ORDERS[transport_norm]
    return torch.linalg.vector_norm(gradients.flatten(1), order, dim=1)


def steepest_ascent(gradients: Tensor, transport_norm: str = "l2") -> Tensor:
    """Return the move of length at most 1 that raises each row's loss the fastest."""
    if transport_norm == "linf":
        return gradients.sign()
    rows = gradients.flatten(1)
    if transport_norm == "l1":
        steepest = rows.abs().argmax(dim=1, keepdim=True)
        moves = torch.zeros_like(rows).scatter(
            1, steepest, rows.sign().gather(1, steepest)
        )
    else:
        # By the largest entry first: a confident row's gradient is too small to square.
        tiny = torch.finfo(rows.dtype).tiny
        moves = normalize(normalize(rows, math.inf, eps=tiny), eps=1)
    return moves.reshape(gradients.shape)


def conjugate_power_mean(norms: Tensor, order: float, weight: Tensor | None) -> Tensor:
    """Return the power mean whose exponent is conjugate to a Wasserstein `order`."""
    exponent = 1 + 1 / (order - 1)
    # Relative to the largest, so that a high power neither overflows nor vanishes.
    largest = norms.detach().max().clamp(min=torch.finfo(norms.dtype).tiny)
    terms = (
        norms / largest
        if weight is None
        else norms / largest * weight ** (1 / exponent)
    )
    return (
        largest
        * torch.linalg.vector_norm(terms, exponent)
        / len(norms) ** (1 / exponent)
    )


@dataclass(frozen=True)
class GradientPenalty:
    """The penalty of Kwon et al.'s Algorithm 1: `strength` times the mean squared norm.

    It maps input gradients, and optionally row weights of mean 1, to one number.
    """

    strength: float
    transport_norm: str = "l2"

    def __call__(self, gradients: Tensor, weight: Tensor | None = None) -> Tensor:
        squares = dual_norms(gradients, self.transport_norm).square()
        return self.strength * (squares if weight is None else squares * weight).mean()


@dataclass(frozen=True)
class WassersteinPenalty:
    """What Kwon et al.'s Theorem 4 adds to the risk: `radius` times a power mean.

    It maps input gradients, and optionally row weights of mean 1, to one number.
    """

    radius: float
    order: float = 2.0
    transport_norm: str = "l2"

    def __call__(self, gradients: Tensor, weight: Tensor | None = None) -> Tensor:
        norms = dual_norms(gradients, self.transport_norm)
        return self.radius * conjugate_power_mean(norms, self.order, weight)
