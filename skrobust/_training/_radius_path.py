"""The search for `b_M`: widen the ball until held-out rows object."""

from typing import NamedTuple

import numpy as np
from torch import nn

from skrobust._training._rows import Batch, Rows
from skrobust._training._solver import Solver, weights_of
from skrobust.nn import weight_matrices

# For three or more weight matrices.
_RADII = (1.5, 2.5, 4.0, 6.5, 10.0, 16.0)
_RADIUS_WITHOUT_SEARCH = 2.5
_RADIUS_FOR_STREAMS = 5.0
_NORMALISATIONS = (
    nn.BatchNorm1d,
    nn.BatchNorm2d,
    nn.BatchNorm3d,
    nn.GroupNorm,
    nn.LayerNorm,
)
_PATIENCE = 1
_Z = 0.0


class Choice(NamedTuple):
    """A radius, and the outputs that it gave on rows that it had not trained on."""

    radius: float
    held_out: Batch | None


def is_normalised(module: nn.Module) -> bool:
    """Tell whether a normalisation layer would undo the scale that a ball limits."""
    return any(isinstance(layer, _NORMALISATIONS) for layer in module.modules())


def radii_for(module: nn.Module) -> list[float]:
    return [_for_depth(radius, module) for radius in _RADII]


def radius_without_search(module: nn.Module, few_rows: bool) -> float:
    radius = _RADIUS_WITHOUT_SEARCH if few_rows else _RADIUS_FOR_STREAMS
    return _for_depth(radius, module)


def _for_depth(radius: float, module: nn.Module) -> float:
    """Give a shallow network the same product of radii, which limits its slope."""
    n_matrices = min(max(len(weight_matrices(module)), 1), 3)
    return round(radius ** (3 / n_matrices), 1)


def search_radius(
    solver: Solver, rows: Rows, held_out: Rows, iterations: int
) -> Choice:
    """Try growing radii, each from the last one's weights, and keep the best."""
    radii = radii_for(solver.module)
    fits: list[Batch] = []
    best = 0
    for index, radius in enumerate(radii):
        solver.explore(rows, radius, iterations)
        fits.append(solver.outputs(held_out))
        old, new = solver.objective.validation_losses([fits[best], fits[-1]])
        gain = fits[-1].mean(old - new)
        if not index or gain > _Z * (old - new).std() / np.sqrt(len(old)):
            best = index
            kept = weights_of(solver.module), weights_of(solver.objective)
        elif index - best >= _PATIENCE:
            break
    solver.module.load_state_dict(kept[0])
    solver.objective.load_state_dict(kept[1])
    return Choice(radii[best], fits[best])
