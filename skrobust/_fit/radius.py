"""The search for `b_M`, and for the budget: go on until held-out rows object."""

import math
from bisect import bisect
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from torch import nn

from skrobust._fit.net import Net
from skrobust._fit.reshaping import focus_inputs, revive_units
from skrobust._fit.rows import Outputs, Rows
from skrobust._fit.solver import Solver
from skrobust._table.sample import to_array
from skrobust.nn import weight_matrices

_ROWS_TO_SKIP_A_RADIUS = (500, 2000)
_ROWS_TO_TRUST_ONE_MISS = 400
# They leave a slope of an eighth and of a third: the first is nearly a constant.
_TIGHTEST_RADII = (0.5, 0.7)
_LONGER_EFFORTS = (2, 4, 8)
_FOCUSING_ROUNDS = 4
# The share of the held-out loss that a stage must save for a costlier one to follow.
_WORTHWHILE_GAIN = 0.03
_NORMALISATIONS = (
    nn.BatchNorm1d,
    nn.BatchNorm2d,
    nn.BatchNorm3d,
    nn.GroupNorm,
    nn.LayerNorm,
)


def is_normalised(module: nn.Module) -> bool:
    """Tell whether a normalisation layer would undo the scale that a ball limits."""
    return any(isinstance(layer, _NORMALISATIONS) for layer in module.modules())


def radii_for(solver: Solver, rows: Rows) -> list[float]:
    """Return the radii to try. The tightest only suit small data."""
    n_skipped = bisect(_ROWS_TO_SKIP_A_RADIUS, rows.count_distinct())
    return [_for_network(solver, r) for r in solver.objective.radii[n_skipped:]]


def radius_without_search(solver: Solver, few_rows: bool) -> float:
    return _for_network(solver, solver.objective.usual_radii[not few_rows])


def search_budget(solver: Solver, rows: Rows) -> int:
    """Return the iterations for one radius. All may take half of a stated budget."""
    default, budget = solver.iterations_for(rows, 1), solver.plan.max_iter
    if budget is None:
        return default
    return min(default, int(budget) // (2 * len(radii_for(solver, rows))))


def _for_network(solver: Solver, radius: float) -> float:
    """Give a shallow network the same product of radii, which limits its slope."""
    n_matrices = min(max(len(weight_matrices(solver.module)), 1), 3)
    return round(solver.model.network.joined_radius * radius ** (3 / n_matrices), 1)


class Search:
    """Trains in stages, each from the last one's weights, and keeps the best.

    `judge` returns the outputs for rows that they were not trained on.
    """

    def __init__(
        self, solver: Solver, rows: Rows, judge: Callable[[], Outputs]
    ) -> None:
        self._solver, self._rows, self._judge = solver, rows, judge
        self._iterations = search_budget(solver, rows)
        #: The best stage's radius and held-out outputs, and each stage's loss.
        self.radius: Any = None
        self.held_out: Any = None
        self.losses: list[float] = []

    def widen(self, radii: Sequence[float]) -> None:
        """Try growing radii until the held-out rows object."""
        self._try(radii[0])
        network, plan = self._solver.model.network, self._solver.plan
        has_input_rates = (
            network.is_built_in and plan.standardize and plan.solver == "adam"
        )
        if has_input_rates and network.input_shape[0] > len(self._rows):
            self._focus()
        # On few rows a radius can lose by chance, and another try is cheap.
        is_small = len(self.held_out.y) < _ROWS_TO_TRUST_ONE_MISS
        self._walk(radii[1:], patience=2 if is_small else 1)
        if self.radius == radii[0] and self._solver.objective.loss.keeps_totals:
            self._tighten(n_stages=len(radii) - len(self.losses))
        if self._solver.objective.soften(self.held_out):
            self._walk(
                [r for r in radii if r > self.radius] or [self.radius], patience=1
            )

    def follow(self, radii: Sequence[Any]) -> None:
        """Train at each of the radii, whatever the held-out rows say."""
        for radius in radii:
            self._try(radius, keep_above=-math.inf)

    def lengthen(self) -> Net:
        """Train ever longer while that pays, as it does where there is little noise."""
        for effort in _LONGER_EFFORTS:
            if self._try(self.radius, effort) < _WORTHWHILE_GAIN:
                break
        self._restore()
        return self._net

    def _tighten(self, n_stages: int) -> None:
        """A few large amounts can make up a total, and then many rows say little."""
        own = reversed((*_TIGHTEST_RADII, *self._solver.objective.radii))
        radii = (_for_network(self._solver, radius) for radius in own)
        tighter = [radius for radius in radii if radius < self.radius]
        self._walk(tighter[: max(n_stages, 0)], patience=1)

    def _focus(self) -> None:
        """With more inputs than rows, see whether a few of them predict better."""
        solver, plan = self._solver, self._solver.plan
        for _ in range(_FOCUSING_ROUNDS):
            focus_inputs(solver.module)
            solver.plan = replace(plan, focused=True)
            if (gain := self._try(self.radius)) > 0:
                plan = solver.plan
            if gain < _WORTHWHILE_GAIN:
                break
        solver.plan = plan
        self._restore()

    def _walk(self, radii: Sequence[float], patience: int) -> None:
        misses = 0
        for radius in radii:
            misses = 0 if self._try(radius) > 0 else misses + 1
            if misses == patience:
                break
        self._restore()

    def _try(self, radius: Any, effort: int = 1, keep_above: float = 0.0) -> float:
        """Train one stage, and return the share by which it beats the best so far."""
        solver, is_first = self._solver, self.held_out is None
        if solver.model.network.is_built_in and not is_first and radius != self.radius:
            revive_units(solver.module, solver.rng)
        net = solver.explore(self._rows, radius, effort * self._iterations)
        fitted = self._judge()
        candidates = [fitted] if is_first else [self.held_out, fitted]
        risks = [
            float(np.average(to_array(losses), weights=fitted.weight_array()))
            for losses in solver.objective.validation_losses(candidates)
        ]
        gain = 1.0 if is_first else (risks[0] - risks[1]) / max(abs(risks[0]), 1e-30)
        self.losses.append(risks[-1])
        if gain > keep_above:
            self.radius, self.held_out, self._net = radius, fitted, net
            self._kept = solver.weights()
        return gain

    def _restore(self) -> None:
        self._solver.restore(self._kept)
