"""The stages of a fit: a split, the radius search, and the final training."""

import math
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any, Literal, NamedTuple

import torch
from tqdm.auto import tqdm

from skrobust._fit import callbacks, holding_out
from skrobust._fit.net import Net
from skrobust._fit.radius import (
    Search,
    is_normalised,
    radii_for,
    radius_without_search,
    search_budget,
)
from skrobust._fit.reshaping import sharpen
from skrobust._fit.rows import Outputs, Rows
from skrobust._fit.solver import Solver, diverged
from skrobust._fit.stochastic import StochasticSolver
from skrobust._fit.threads import WORTH_THREADS, one_thread
from skrobust.nn import (
    CrossEntropyLoss,
    clamp_to_limits,
    project_onto_ball,
    weight_matrices,
)

Radius = float | Literal["auto"] | None

_FINAL_EFFORT = 3
_EFFORT_WITHOUT_SEARCH = 5
_PROBE_ROWS = 256
# Judging members takes rows times outputs of memory.
_MOST_JUDGED_OUTPUTS = 2**24


class Result(NamedTuple):
    """A trained net, its radius, and outputs for rows that were held out, if any."""

    net: Net
    radius: float | None
    held_out: Outputs | None
    #: Whether `held_out` stands for all training rows, each from its own fold.
    is_complete: bool = False


def fit(solver: Solver, rows: Rows, validation: Rows | None, radius: Radius) -> Result:
    """Choose the radius if it is "auto", and train the final model."""
    plan = solver.plan
    if validation is None and plan.solver != "lbfgs" and plan.wants_validation:
        rows, validation = holding_out.for_validation(solver, rows)
    if radius == "auto" and is_normalised(solver.module):
        radius = None
    few_rows = holding_out.are_few(rows)
    can_judge = (validation is not None or not few_rows) and search_budget(solver, rows)
    if radius == "auto" and not can_judge:
        radius = radius_without_search(solver, few_rows)
    with _supervised(solver, rows, plan.max_iter):
        if solver.n_members > 1 and solver.model.summary is None:
            result = _fit_members(solver, rows, validation, radius, bool(can_judge))
        else:
            result = _fit_on_all_rows(solver, rows, validation, radius)
    _settle_weights(solver, result.radius)
    if validation is None:
        return result
    return result._replace(held_out=solver.outputs(validation), is_complete=False)


def _fit_on_all_rows(
    solver: Solver, rows: Rows, validation: Rows | None, radius: Any
) -> Result:
    held_out, effort = None, _EFFORT_WITHOUT_SEARCH
    if radius == "auto":
        kept, judged = (
            (rows, validation) if validation else holding_out.for_search(solver, rows)
        )
        search = Search(solver, kept, partial(solver.outputs, judged))
        if search_budget(solver, kept):
            search.widen(radii_for(solver, kept))
        radius = search.radius or radius_without_search(solver, few_rows=False)
        held_out, effort = search.held_out, _FINAL_EFFORT
    net = solver.finish_within_budget(rows, validation, radius, effort)
    return Result(net, radius, held_out)


def _fit_members(
    solver: Solver, rows: Rows, validation: Rows | None, radius: Any, can_judge: bool
) -> Result:
    """Each member is blind to one fold, so the model that is judged is the one kept."""
    plan, is_searched = solver.plan, radius == "auto"
    radii = radii_for(solver, rows) if is_searched else [radius]
    rows, rehearsal = holding_out.for_members(solver, rows)
    judge = partial(solver.outputs, validation) if validation else _judge(solver, rows)
    search, rehearsed = Search(solver, rows, judge), None
    if can_judge and rehearsal is not None and validation is None:
        radii, rehearsed = _rehearse(solver, rehearsal, radii)
    # The user's own budget, schedule or callbacks have the last stage to themselves.
    is_own = plan.max_iter or plan.callbacks or plan.early_stopping
    is_free = can_judge and not is_own and plan.learning_rate == "cosine"
    if is_searched and rehearsed is None:
        search.widen(radii)
    elif is_free:
        search.follow(radii)
    radius = search.radius or radii[-1]
    if is_free:
        net = search.lengthen()
        if validation is not None:
            solver.log.validation_scores = [-loss for loss in search.losses]
    else:
        net = solver.finish_within_budget(rows, validation, radius, _FINAL_EFFORT)
    if rehearsed is not None or holding_out.are_few(rows):
        return Result(net, radius, rehearsed)
    held_out, loss = search.held_out if is_free else judge(), solver.objective.loss
    is_log_loss = loss == CrossEntropyLoss(
        multilabel=getattr(loss, "multilabel", False)
    )
    if is_searched and is_log_loss and not plan.perturbation.label_smoothing:
        factor = sharpen(solver.module, loss, held_out)
        radius = math.ceil(round(10 * radius * factor, 6)) / 10
        held_out = held_out._replace(output=factor * held_out.output)
    return Result(net, radius, held_out, is_complete=True)


def _judge(solver: Solver, rows: Rows) -> Callable[[], Outputs]:
    most = _MOST_JUDGED_OUTPUTS // solver.model.targets.n_outputs
    return partial(solver.held_out_outputs, rows.spaced(most))


def _rehearse(
    solver: Solver, rows: Rows, radii: list[Any]
) -> tuple[list[Any], Outputs]:
    """Search on splits that the members cannot keep, and then start them afresh.

    Return the radii up to the best, and its held-out outputs.
    """
    first_weights, search = solver.weights(), Search(solver, rows, _judge(solver, rows))
    (search.widen if len(radii) > 1 else search.follow)(radii)
    solver.restore(first_weights)
    solver.born_at = solver.log.steps
    tighter = [radius for radius in radii[:-1] if radius < search.radius]
    return [*tighter, search.radius], search.held_out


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
    _settle_weights(solver, radius)
    return Result(net, radius, None)


@contextmanager
def _supervised(solver: Solver, rows: Rows, iterations: int | None) -> Iterator[None]:
    """Show progress, start the objective off, and refuse a model that blew up."""
    objective = solver.objective
    probe = rows.spaced(_PROBE_ROWS)
    before = solver.outputs(probe)
    objective.observe(before, only_if_new=True)
    with ExitStack() as stack:
        work = solver.plan.multiplications_per_step(solver.module, len(rows))
        if solver.model.network.is_built_in and work < WORTH_THREADS:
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
def _settle_weights(solver: Solver, radius: float | None) -> None:
    """Enforce the signs and the ball, whatever a callback did after the last step.

    Leave a margin for rounding, so that the norms are truly at most the radius.
    """
    clamp_to_limits(solver.module)
    if radius is None:
        return
    for stack in weight_matrices(solver.module):
        margin = 1 - 8 * torch.finfo(stack.dtype).eps
        own = margin * radius / solver.model.network.joined_radius
        for weight in stack.chunk(solver.n_members):
            weight.copy_(project_onto_ball(weight.cpu().double(), own).to(weight.dtype))
