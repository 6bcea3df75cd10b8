"""The stages of a fit: a split, the radius search, and the final training."""

import math
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any, Literal, NamedTuple

import torch
from torch import nn
from tqdm.auto import tqdm

from skrobust._training import callbacks
from skrobust._training.net import Net
from skrobust._training.radius import (
    is_normalised,
    radii_for,
    radius_without_search,
    search_radius,
)
from skrobust._training.rows import Outputs, Rows
from skrobust._training.solver import Solver, diverged
from skrobust._training.stochastic import StochasticSolver
from skrobust._training.threads import WORTH_THREADS, one_thread
from skrobust.nn import project_onto_ball, weight_matrices

Radius = float | Literal["auto"] | None

_MIN_ROWS_TO_SEARCH = 50
_SEARCH_FRACTION = 0.2
_MAX_SEARCH_ROWS = 10_000
_FINAL_EFFORT = 3
_EFFORT_WITHOUT_SEARCH = 5
_PROBE_ROWS = 256


class Result(NamedTuple):
    """A trained net, its radius, and outputs for rows that were held out, if any."""

    net: Net
    radius: float | None
    held_out: Outputs | None


def fit(solver: Solver, rows: Rows, validation: Rows | None, radius: Radius) -> Result:
    """Choose the radius if it is "auto", and train the final model."""
    plan = solver.plan
    stochastic = isinstance(solver, StochasticSolver)
    if validation is None and stochastic and plan.wants_validation:
        rows, validation = _hold_out_for_validation(solver, rows)
    with _supervised(solver, rows, plan.max_iter):
        held_out = None
        if radius == "auto" and is_normalised(solver.module):
            radius = None
        elif radius == "auto":
            radius, held_out = _choose_radius(solver, rows, validation)
        if plan.max_iter is None:
            effort = _EFFORT_WITHOUT_SEARCH if held_out is None else _FINAL_EFFORT
            iterations = solver.iterations_for(rows, effort)
        else:
            iterations = int(plan.max_iter) - len(solver.log.losses)
        if solver.bar is not None:
            solver.bar.total = len(solver.log.losses) + iterations
        net = solver.finish(rows, validation, radius, iterations)
    _settle_inside_ball(solver.module, radius)
    if validation is not None:
        held_out = solver.outputs(validation)
    return Result(net, radius, held_out)


def partial_fit(
    solver: Solver, rows: Rows, radius: Radius, memory: dict[str, Any]
) -> Result:
    """Train one epoch, continuing from an optimizer's memory."""
    assert isinstance(solver, StochasticSolver)
    if callbacks.need_validation_rows(solver.plan.callbacks):
        raise ValueError(
            "partial_fit has no validation rows, but one of the callbacks needs them."
        )
    if radius == "auto" and is_normalised(solver.module):
        radius = None
    elif radius == "auto":
        radius = radius_without_search(solver, few_rows=False)
    with _supervised(solver, rows, 1):
        net = solver.stream(rows, radius, memory)
    _settle_inside_ball(solver.module, radius)
    return Result(net, radius, None)


def _hold_out_for_validation(solver: Solver, rows: Rows) -> tuple[Rows, Rows]:
    fraction = solver.plan.validation_fraction
    n_held_out = min(math.ceil(fraction * len(rows)), len(rows) - 1)
    if n_held_out < 2:
        raise ValueError(
            f"The validation set is too small: validation_fraction={fraction} of "
            f"n_samples={len(rows)} is under 2 rows. Raise it, or pass X_val and y_val."
        )
    n_groups = min(math.ceil(fraction * (n := rows.count_distinct())), n - 1)
    if n_groups < 2:
        return rows.split(n_held_out, solver.rng, by_groups=False)
    return rows.split(n_groups, solver.rng)


def _choose_radius(
    solver: Solver, rows: Rows, validation: Rows | None
) -> tuple[float, Outputs | None]:
    n_distinct = rows.count_distinct()
    few_rows = n_distinct < _MIN_ROWS_TO_SEARCH
    max_iter = solver.plan.max_iter
    # The search may take half of a stated budget, and no more than its own default.
    allowed = (
        math.inf
        if max_iter is None
        else max_iter // (2 * len(radii_for(solver, n_distinct)))
    )
    if (few_rows and validation is None) or not allowed:
        return radius_without_search(solver, few_rows), None
    if validation is None:
        n_held_out = min(round(_SEARCH_FRACTION * n_distinct), _MAX_SEARCH_ROWS)
        rows, validation = rows.split(n_held_out, solver.rng)
    iterations = int(min(solver.iterations_for(rows, 1), allowed))
    return search_radius(solver, rows, validation, iterations)


@contextmanager
def _supervised(solver: Solver, rows: Rows, iterations: int | None) -> Iterator[None]:
    """Show progress, start the objective off, and refuse a model that blew up."""
    objective = solver.objective
    probe = rows.spaced(_PROBE_ROWS)
    before = solver.outputs(probe)
    objective.observe(before, only_if_new=True)
    with ExitStack() as stack:
        work = solver.plan.multiplications_per_step(solver.module, len(rows))
        if solver.model.network.multiplies_once and work < WORTH_THREADS:
            stack.enter_context(one_thread())
        if solver.plan.verbose:
            bar = tqdm(total=iterations, desc="Iteration", file=sys.stdout)
            solver.bar = stack.enter_context(bar)
        yield
    if not all(weights.isfinite().all() for weights in solver.module.parameters()):
        raise diverged("the weights are no longer finite")
    first, last = map(objective.typical_error, (before, solver.outputs(probe)))
    if not last <= 1e3 * max(first, 1):
        raise diverged(f"the typical error grew from {first:.3g} to {last:.3g}")


@torch.no_grad()
def _settle_inside_ball(module: nn.Module, radius: float | None) -> None:
    """Leave a margin for rounding, so that the norms are truly at most the radius."""
    if radius is not None:
        for weight in weight_matrices(module):
            margin = 1 - 8 * torch.finfo(weight.dtype).eps
            inside = project_onto_ball(weight.cpu().double(), radius * margin)
            weight.copy_(inside.to(weight.dtype))
