"""The search for `b_M`: widen the ball until held-out rows object."""

from bisect import bisect
from typing import NamedTuple

from torch import nn

from skrobust._training.rows import Outputs, Rows
from skrobust._training.solver import Solver, weights_of
from skrobust.nn import weight_matrices

_ROWS_TO_SKIP_A_RADIUS = (500, 2000)
_ROWS_TO_TRUST_ONE_MISS = 400
_NORMALISATIONS = (
    nn.BatchNorm1d,
    nn.BatchNorm2d,
    nn.BatchNorm3d,
    nn.GroupNorm,
    nn.LayerNorm,
)


class Choice(NamedTuple):
    """A radius, and the outputs that it gave on rows that it had not trained on."""

    radius: float
    held_out: Outputs


def is_normalised(module: nn.Module) -> bool:
    """Tell whether a normalisation layer would undo the scale that a ball limits."""
    return any(isinstance(layer, _NORMALISATIONS) for layer in module.modules())


def radii_for(solver: Solver, n_rows: int) -> list[float]:
    """Return the radii to try. The tightest only suit small data."""
    return _all_radii(solver)[bisect(_ROWS_TO_SKIP_A_RADIUS, n_rows) :]


def radius_without_search(solver: Solver, few_rows: bool) -> float:
    """Return the radius in the middle or, for few rows, the one before."""
    radii = _all_radii(solver)
    return radii[len(radii) // 2 - few_rows]


def _all_radii(solver: Solver) -> list[float]:
    """Give a shallow network the same product of radii, which limits its slope."""
    n_matrices = min(max(len(weight_matrices(solver.module)), 1), 3)
    return [round(radius ** (3 / n_matrices), 1) for radius in solver.objective.radii]


def search_radius(
    solver: Solver, rows: Rows, held_out: Rows, iterations: int
) -> Choice:
    """Try growing radii, each from the last one's weights, and keep the best."""
    first, *wider = radii_for(solver, rows.count_distinct())
    solver.explore(rows, first, iterations)
    best = Choice(first, solver.outputs(held_out))
    kept = weights_of(solver.module), weights_of(solver.objective)

    def walk(radii: list[float], patience: int) -> None:
        nonlocal best, kept
        misses = 0
        for radius in radii:
            solver.explore(rows, radius, iterations)
            fitted = solver.outputs(held_out)
            old, new = solver.objective.validation_losses([best.held_out, fitted])
            misses = 0 if fitted.mean(new - old) < 0 else misses + 1
            if not misses:
                best = Choice(radius, fitted)
                kept = weights_of(solver.module), weights_of(solver.objective)
            elif misses == patience:
                break
        solver.module.load_state_dict(kept[0])
        solver.objective.load_state_dict(kept[1])

    # On few rows a radius can lose by chance, and another try is cheap.
    walk(
        wider, patience=2 if held_out.count_distinct() < _ROWS_TO_TRUST_ONE_MISS else 1
    )
    if solver.objective.soften(best.held_out):
        walk([r for r in wider if r > best.radius] or [best.radius], patience=1)
    return best
