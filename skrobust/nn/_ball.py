"""Projection of weight matrices onto a Frobenius ball."""

from typing import Any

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
    return weight / (torch.linalg.vector_norm(weight) / radius).clamp(min=1)


def project_in_place(weight: Any, radius: Any, library: Any) -> None:
    """Do `project_onto_ball` within a step, to each row of a tensor or a NumPy array.

    The two round differently. Training amplifies that, so merging them would change
    every seeded model.
    """
    norms = library.sqrt((weight * weight).sum(-1))
    weight *= (radius / library.maximum(norms, radius))[..., None]
