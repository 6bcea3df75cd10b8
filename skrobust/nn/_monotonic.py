"""Limits on an MLP's weights that make its outputs monotonic in some inputs.

Each hidden unit has a sign. It rises or falls as the constrained inputs move in their
directions or, with sign 0, does not depend on them. Every activation rises, so it is
enough that each weight has the product of the signs at its two ends. The weights out
of a unit of sign 0 are free.
"""

import math
from itertools import pairwise

import torch
from torch import Tensor, nn

from skrobust.nn._ball import weight_matrices
from skrobust.nn._members import count_members
from skrobust.nn._mlp import MLP

# Under ReLU, rising units bend the output upwards and falling ones downwards. The
# others let the remaining inputs act in any way.
_UNIT_SIGNS = (1, -1, 0)


def weight_limits(module: nn.Module) -> list[list[Tensor]]:
    """Return each weight's least and greatest value, or nothing if all are free.

    Both lists are laid out like `weight_matrices`.
    """
    if not isinstance(module, MLP) or module.directions is None:
        return []
    n_members, lows, highs = count_members(module), [], []
    signs = pairwise(_signs(module, n_members))
    for layer, (source, unit) in zip(module.layers, signs, strict=True):
        if not layer.get_parameter("weight").requires_grad:
            continue
        product, is_free = unit.repeat(n_members)[:, None] * source, source == 0
        zeros = torch.zeros_like(product)
        lows.append(zeros.masked_fill(is_free | (product < 0), -math.inf))
        highs.append(zeros.masked_fill(is_free | (product > 0), math.inf))
    return [lows, highs]


@torch.no_grad()
def clamp_to_limits(module: nn.Module) -> None:
    """Move each weight to the nearest value that `weight_limits` allows."""
    for weight, *limits in zip(
        weight_matrices(module), *weight_limits(module), strict=True
    ):
        if limits:
            weight.clamp_(*limits)


def _signs(module: MLP, n_members: int) -> list[Tensor]:
    """Return the signs of one member's inputs, hidden layers and outputs."""
    *hidden, last = (layer.get_parameter("weight") for layer in module.layers)
    inputs = last.new_tensor(module.directions)
    if module.ramps is not None:
        # No ramp ever falls.
        inputs = torch.cat([inputs, inputs[module.ramps.columns]])
    # Where every input is constrained, a unit of sign 0 would have nothing to read.
    cycle = [sign for sign in _UNIT_SIGNS if sign or 0 in (module.directions or ())]
    widths = (len(weight) // n_members for weight in hidden)
    units = [last.new_tensor(cycle).repeat(width)[:width] for width in widths]
    return [inputs, *units, last.new_ones(len(last) // n_members)]
