"""Changes to an MLP's weights between stages, which a gradient would not make."""

from itertools import pairwise
from typing import Any

import numpy as np
import torch
from scipy.optimize import minimize_scalar
from torch import Tensor

from skrobust._fit.rows import Outputs
from skrobust._table.sample import to_array, to_tensor
from skrobust.nn import Loss, count_members

# A unit whose weights are this small beside its layer's largest does nothing.
_IDLE = 0.05
_SHARPEST = 3


@torch.no_grad()
def revive_units(module: Any, rng: np.random.Generator) -> None:
    """Give idle hidden units new inputs and no say yet, so the outputs hardly change.

    A tight ball leaves room for few units. The others shrink to zero, where they have
    no gradient, and a wider ball would be of no use without them.
    """
    for layer, following in pairwise(module.layers):
        incoming, outgoing = _blocks(module, layer), _blocks(module, following)
        norms = incoming.norm(dim=2, keepdim=True)
        idle = norms < _IDLE * norms.amax(dim=1, keepdim=True)
        # In proportion to each input's weights, or inputs of noise would come back.
        sizes = incoming.square().mean(dim=1, keepdim=True).sqrt()
        drawn = to_tensor(rng.standard_normal(incoming.shape)).to(incoming)
        incoming.copy_(torch.where(idle, sizes * drawn / 2, incoming))
        outgoing.masked_fill_(idle.mT, 0)
        if layer.bias is not None:
            layer.bias.masked_fill_(idle.flatten(), 0)


@torch.no_grad()
def focus_inputs(module: Any) -> None:
    """Shrink the weights on each input by how small they are beside the largest."""
    first = _blocks(module, module.layers[0])
    norms = first.norm(dim=1, keepdim=True)
    first *= (norms / norms.amax(dim=2, keepdim=True).clamp(min=1e-30)) ** 2


@torch.no_grad()
def sharpen(module: Any, loss: Loss, held_out: Outputs) -> float:
    """Scale the logits up as far as held-out rows bear out, and return the factor.

    Noise and the penalty leave a classifier less sure than it has reason to be. It is
    never made less sure: the mean of the members is already more careful than each.
    """

    def risk(factor: float) -> float:
        losses = to_array(loss(factor * held_out.output, held_out.y))
        return float(np.average(losses, weights=held_out.weight_array()))

    factor = round(minimize_scalar(risk, bounds=(1, _SHARPEST)).x, 2)
    for parameter in module.layers[-1].parameters():
        parameter *= factor
    return factor


def _blocks(module: Any, layer: Any) -> Tensor:
    return layer.weight.unflatten(0, (count_members(module), -1))
