"""Projection of weight matrices onto a Frobenius ball."""

import torch
from torch import Tensor, nn


def weight_matrices(module: nn.Module) -> list[Tensor]:
    """Return the trainable parameters that have two or more dimensions.

    The ball and the weight penalties act on these. Biases and the gains of
    normalisation layers are free.
    """
    return [p for p in module.parameters() if p.requires_grad and p.ndim >= 2]


def project_onto_ball(weight: Tensor, radius: float) -> Tensor:
    """Return the nearest tensor of Frobenius norm at most `radius`, differentiably."""
    excess = torch.linalg.vector_norm(weight) / radius
    # Not `clamp`, whose slope on the sphere itself depends on torch's version.
    return weight / torch.where(excess < 1, 1.0, excess)
