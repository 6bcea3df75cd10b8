"""The course of one call to `fit` or `partial_fit`."""

import math
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any, Literal, NamedTuple

import torch
from torch import nn
from tqdm.auto import tqdm

from skrobust._training import _callbacks
from skrobust._training._lbfgs import LbfgsSolver
from skrobust._training._net import Net
from skrobust._training._radius_path import (
    is_normalised,
    radii_for,
    radius_without_search,
    search_radius,
)
from skrobust._training._rows import Batch, Rows
from skrobust._training._settings import TrainingSettings
from skrobust._training._solver import Solver, diverged
from skrobust._training._stochastic import StochasticSolver, batch_size_for
from skrobust._training._threads import WORTH_THREADS, one_thread
from skrobust.nn import MLP, project_onto_ball, weight_matrices

Radius = float | Literal["auto"] | None

_MIN_ROWS_TO_SEARCH = 50
_SEARCH_FRACTION = 0.2
_MAX_SEARCH_ROWS = 10_000
_FINAL_EFFORT = 3
_EFFORT_WITHOUT_SEARCH = 5
_PROBE_ROWS = 256


class Outcome(NamedTuple):
    """A trained net, its radius, and outputs for rows that were held out, if any."""

    net: Net
    radius: float | None
    held_out: Batch | None


def solver_class(name: str) -> type[Solver]:
    return LbfgsSolver if name == "lbfgs" else StochasticSolver


def multiplications_per_step(
    module: nn.Module, n_rows: int, settings: TrainingSettings
) -> int:
    """Estimate the work of one forward pass."""
    batch = n_rows if settings.solver == "lbfgs" else batch_size_for(n_rows, settings)
    return batch * sum(parameter.numel() for parameter in module.parameters())


def fit(solver: Solver, rows: Rows, validation: Rows | None, radius: Radius) -> Outcome:
    """Choose the radius if it is "auto", and train the final model."""
    settings = solver.settings
    stochastic = isinstance(solver, StochasticSolver)
    if validation is None and stochastic and wants_validation(settings):
        rows, validation = _hold_out_for_validation(solver, rows)
    with _supervised(solver, rows, settings.max_iter):
        held_out = None
        if radius == "auto" and is_normalised(solver.module):
            radius = None
        elif radius == "auto":
            radius, held_out = _choose_radius(solver, rows, validation)
        if settings.max_iter is None:
            effort = _EFFORT_WITHOUT_SEARCH if held_out is None else _FINAL_EFFORT
            iterations = solver.iterations_for(rows, effort)
        else:
            iterations = int(settings.max_iter) - solver.progress.iterations
        if solver.bar is not None:
            solver.bar.total = solver.progress.iterations + iterations
        net = solver.finish(rows, validation, radius, iterations)
    _settle_inside_ball(solver.module, radius)
    if validation is not None:
        held_out = solver.outputs(validation)
    return Outcome(net, radius, held_out)


def partial_fit(
    solver: Solver, rows: Rows, radius: Radius, memory: dict[str, Any]
) -> Outcome:
    """Train one epoch, continuing from an optimizer's memory."""
    assert isinstance(solver, StochasticSolver)
    if _callbacks.need_validation_rows(solver.settings.callbacks):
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
    return Outcome(net, radius, None)


def wants_validation(settings: TrainingSettings) -> bool:
    return settings.early_stopping or _callbacks.need_validation_rows(
        settings.callbacks
    )


def _split(solver: Solver, rows: Rows, n_held_out: int) -> tuple[Rows, Rows]:
    return rows.split(n_held_out, solver.objective.strata(rows.y), solver.rng)


def _hold_out_for_validation(solver: Solver, rows: Rows) -> tuple[Rows, Rows]:
    fraction = solver.settings.validation_fraction
    n_held_out = min(math.ceil(fraction * len(rows)), len(rows) - 1)
    if n_held_out < 2:
        raise ValueError(
            f"The validation set is too small: validation_fraction={fraction} of "
            f"n_samples={len(rows)} is under 2 rows. Raise it, or pass X_val and y_val."
        )
    return _split(solver, rows, n_held_out)


def _choose_radius(
    solver: Solver, rows: Rows, validation: Rows | None
) -> tuple[float, Batch | None]:
    few_rows = len(rows) < _MIN_ROWS_TO_SEARCH
    max_iter = solver.settings.max_iter
    # The search may take half of a stated budget, and no more than its own default.
    allowed = (
        math.inf
        if max_iter is None
        else max_iter // (2 * len(radii_for(solver, len(rows))))
    )
    if (few_rows and validation is None) or not allowed:
        return radius_without_search(solver, few_rows), None
    if validation is None:
        n_held_out = min(round(_SEARCH_FRACTION * len(rows)), _MAX_SEARCH_ROWS)
        rows, validation = _split(solver, rows, n_held_out)
    iterations = int(min(solver.iterations_for(rows, 1), allowed))
    return search_radius(solver, rows, validation, iterations)


@contextmanager
def _supervised(solver: Solver, rows: Rows, iterations: int | None) -> Iterator[None]:
    """Show progress, start the objective off, and refuse a model that blew up."""
    objective = solver.objective
    probe = rows.thinned(_PROBE_ROWS)
    before = solver.outputs(probe)
    objective.prepare(before)
    with ExitStack() as stack:
        work = multiplications_per_step(solver.module, len(rows), solver.settings)
        if type(solver.module) is MLP and work < WORTH_THREADS:
            stack.enter_context(one_thread())
        if solver.settings.verbose:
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
            weight.copy_(project_onto_ball(weight.cpu().double(), radius * margin))
