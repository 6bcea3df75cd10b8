"""One call to `fit` or `partial_fit`: from a model and rows to a trained model."""

import sys
from contextlib import ExitStack
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from tqdm.auto import tqdm

from skrobust._fit import holding_out, search
from skrobust._fit.backends import choose_backend
from skrobust._fit.blend import fit_members
from skrobust._fit.link import with_better_link
from skrobust._fit.objective import Objective, RegressionObjective
from skrobust._fit.plan import FEWEST_ROWS_TO_SPLIT, Data, Plan
from skrobust._fit.rows import Outputs, Rows
from skrobust._fit.search import Radius, Result
from skrobust._fit.stages import Backend, Log, Trainer, diverged
from skrobust._fit.summarise import Measured, summarise
from skrobust._loss.regression import QuantileLoss
from skrobust._model.fitted import FittedModel, Network
from skrobust._model.losses import UserLoss, as_argument
from skrobust._model.perceptron import Perceptron
from skrobust._model.summary import Progress
from skrobust._model.targets import NumericTargets
from skrobust._table.sample import Matrix, Sample
from skrobust._table.statistics import capped, quantiles

_PROBE_ROWS = 256


class OutOfFold(NamedTuple):
    """Each given row's features, and the outputs of the member that was blind to it."""

    features: Matrix
    outputs: NDArray


class Outcome(NamedTuple):
    """The model, whose `progress` has this call's curves alone, and what it drops."""

    model: FittedModel
    converged: bool
    #: As in `Trained`.
    callbacks: Any
    out_of_fold: OutOfFold | None


def train(
    plan: Plan, start: FittedModel, data: Data, given: Sample, seed: int
) -> Outcome:
    """Train a copy of `start`, which may be new or may have been trained before.

    `given` holds the rows of `data` as they were read, before any encoding.
    """
    rng = np.random.default_rng([seed, start.progress.steps])
    backend = choose_backend(plan, start, data.trained, rng)
    with backend.threads():
        return _train(backend, plan, start, data, given, rng)


def _train(
    backend: Backend,
    plan: Plan,
    start: FittedModel,
    data: Data,
    given: Sample,
    rng: np.random.Generator,
) -> Outcome:
    earlier = start.progress
    model = replace(start, network=backend.prepare(start.network))
    if isinstance(model.loss, UserLoss):
        model = replace(model, loss=replace(model.loss, device=backend.device))
    rows = Rows.of(model, data.trained, plan.standardize)
    if plan.chooses_link and start.summary is None:
        model, rows = with_better_link(backend, plan, model, rows, rng.spawn(1)[0])
    log = Log(earlier.steps, earlier.rows_seen)
    objective = _objective(plan, model, data)
    memory = earlier.optimizer if plan.incremental else {}
    n_members = model.network.n_members
    trainer = Trainer(backend, plan, objective, log, rng, n_members, memory)
    result = _train_network(trainer, model, rows, data)

    objective.use_convex_start(False)
    model = replace(model, network=result.trained.network, loss=objective.loss)
    # A stream's chunk says too little of the total.
    if model.loss.keeps_totals and not plan.incremental:
        model, held_out = _balanced(model, result.held_out, given)
        result = result._replace(held_out=held_out)
    if isinstance(model.loss, QuantileLoss) and result.is_out_of_fold:
        model, held_out = _recentred(model, result.held_out)
        result = result._replace(held_out=held_out)
    measured = None
    if isinstance(network := model.network, Perceptron):
        if plan.standardize and not model.targets.is_classifier:
            is_constant = _constant_outputs(
                replace(start, targets=model.targets), data.given
            )
            network = network.with_outputs_changed(~is_constant)
            measured = _measured(backend, network, rows, data)
        # In float32 a row's prediction would depend on the rows beside it.
        model = replace(model, network=network.astype(np.float64))

    stopped_early = plan.early_stopping and log.validation_scores is not None
    progress = Progress(
        steps=log.steps,
        rows_seen=log.rows_seen,
        n_iter=len(log.losses),
        losses=log.losses,
        best_loss=None if stopped_early else min(log.losses),
        validation_scores=log.validation_scores,
        epochs=result.trained.epochs,
        optimizer=result.trained.optimizer,
        criterion=objective.state,
        rate=result.trained.rate,
    )
    summary = summarise(plan, model, data, result, measured)
    model = replace(model, summary=summary, progress=progress)
    out_of_fold = None
    held_out, features = result.held_out, data.given.X
    # Repeated rows may have been thinned, and very many are judged by a sample.
    is_whole = data.trained is data.given and result.is_out_of_fold
    if held_out and is_whole and len(held_out.y) == features.shape[0]:
        out_of_fold = OutOfFold(features, held_out.output.astype(np.float64))
    return Outcome(model, log.converged, result.trained.callbacks, out_of_fold)


def _objective(plan: Plan, model: FittedModel, data: Data) -> Objective:
    if model.targets.is_classifier:
        objective = Objective(model)
        if len(plan.kinds) > 1 and plan.is_cautious_unasked:
            objective.reach_long_tails(model, data.trained)
        return objective
    for sample in filter(None, (data.trained, data.validation)):
        model.loss.check_targets(as_argument(model.loss, sample.y))
    # The absolute loss's kink troubles the other solvers, and on few rows any of them.
    start_with_l1_loss = (
        plan.solver == "adam"
        and len(data.trained.y) >= FEWEST_ROWS_TO_SPLIT
        and model.summary is None
        and not plan.incremental
    )
    return RegressionObjective(model, plan.follows_noise, start_with_l1_loss)


@np.errstate(all="ignore")  # Overflow is reported once, as divergence.
def _train_network(
    trainer: Trainer, model: FittedModel, rows: Rows, data: Data
) -> Result:
    """Run the stages, show their progress, and refuse a network that blew up."""
    plan, objective, network = trainer.plan, trainer.objective, model.network
    validation = data.validation and Rows.of(model, data.validation, plan.standardize)
    if plan.incremental and plan.callbacks_need_validation:
        raise ValueError(
            "partial_fit has no validation rows, but one of the callbacks needs them."
        )
    may_split = validation is None and plan.solver != "lbfgs" and not plan.incremental
    if may_split and plan.wants_validation:
        rows, validation = holding_out.for_validation(rows, plan, trainer.rng)
    radius: Radius = plan.b_M if plan.b_M in (None, "auto") else float(plan.b_M)
    if radius == "auto" and model.summary is not None:
        radius = model.summary.radius

    backend, probe = trainer.backend, rows.spaced(_PROBE_ROWS)
    with ExitStack() as stack:
        before = backend.outputs(network, probe)
        if objective.adapts and not objective.state["noise"].all():
            objective.observe(before)
        if plan.verbose:
            total = 1 if plan.incremental else plan.max_iter
            bar = tqdm(total=total, desc="Iteration", file=sys.stdout)
            trainer.log.bar = stack.enter_context(bar)
        is_new = model.summary is None
        result = _run_stages(trainer, network, rows, validation, radius, is_new)

        network = result.trained.network
        if not np.isfinite(network.flattened()).all():
            raise diverged("the weights are no longer finite")
        first = objective.typical_error(before)
        last = objective.typical_error(backend.outputs(network, probe))
        if not last <= 1e3 * max(first, 1):
            raise diverged(f"the typical error grew from {first:.3g} to {last:.3g}")
        # A callback may have moved the weights after the last step.
        network = network.projected(result.radius)
        result = result._replace(trained=result.trained._replace(network=network))
        if validation is None:
            return result
        held_out = backend.outputs(network, validation)
        return result._replace(held_out=held_out, is_out_of_fold=False)


def _run_stages(
    trainer: Trainer,
    network: Network,
    rows: Rows,
    validation: Rows | None,
    radius: Radius,
    is_new: bool,
) -> Result:
    if trainer.plan.incremental:
        if radius == "auto":
            radius = search.usual_radius(trainer, network, few_rows=False)
        return Result(trainer.train(network, rows, radius, 1, is_users=True), radius)
    few_rows = rows.count_distinct() < FEWEST_ROWS_TO_SPLIT
    has_budget = search.iterations_per_radius(trainer, rows) > 0
    can_judge = has_budget and (validation is not None or not few_rows)
    if radius == "auto" and (network.is_normalised or not can_judge):
        radius = search.usual_radius(trainer, network, few_rows)
    if is_new and isinstance(network, Perceptron) and network.n_members > 1:
        return fit_members(trainer, network, rows, validation, radius, can_judge)
    return search.fit_one_network(trainer, network, rows, validation, radius)


def _balanced(
    model: FittedModel[NumericTargets], held_out: Outputs | None, given: Sample
) -> tuple[FittedModel, Outputs | None]:
    """Multiply all predictions by one factor an output, so that they add up to y.

    `given` holds the rows as they were read, so that they are encoded as `predict`
    encodes them.
    """
    network, targets = model.network, model.targets
    if network.is_built_in and not network.has_constant_unit:
        return model, held_out
    predictions = model.predictions(model.feature_map.encode(given.X))
    actual = np.average(given.y, axis=0, weights=given.weight)
    predicted = np.average(predictions, axis=0, weights=given.weight)
    # Under a log link no factor reaches a total of zero.
    is_reachable = (actual > 0) & (predicted > 0) & np.isfinite(predicted)
    factor = np.divide(actual, predicted, out=np.ones_like(actual), where=is_reachable)
    if isinstance(network, Perceptron):
        shift = np.log(factor).astype(network.dtype)
        model = replace(model, network=network.with_outputs_changed(shift=shift))
        return model, held_out and held_out._replace(output=held_out.output + shift)
    # A user's module has no known bias, so the targets' unit takes the factor.
    model = replace(model, targets=replace(targets, scale=targets.scale * factor))
    return model, held_out and held_out._replace(y=held_out.y / factor)


def _measured(
    backend: Backend, network: Perceptron, rows: Rows, data: Data
) -> Measured | None:
    """The back end passes rows through many ramps far faster than `predict` does."""
    if (
        network.n_members == 1
        or network.ramps is None
        or data.trained is not data.given
    ):
        return None
    squares = (network.squared_norms(batch.X) for batch in rows.batches())
    total = sum(part.sum(dtype=np.float64) for part in squares)
    return Measured(
        backend.outputs(network, rows).output.astype(np.float64), float(total)
    )


def _recentred(model: FittedModel, held_out: Any) -> tuple[FittedModel, Outputs]:
    """Shift a quantile's predictions until that share of held-out targets lie below.

    A network fits some of its rows' noise, which draws any quantile towards the median.
    """
    network, loss, weight = model.network, model.loss, capped(held_out.weight)
    assert isinstance(network, Perceptron)
    assert isinstance(loss, QuantileLoss)
    residuals = (held_out.y - held_out.output).T * network.has_constant_unit
    shift = np.array([quantiles(own, weight, loss.quantile) for own in residuals])
    model = replace(model, network=network.with_outputs_changed(shift=shift))
    return model, held_out._replace(output=held_out.output + shift)


def _constant_outputs(start: FittedModel[NumericTargets], sample: Sample) -> NDArray:
    """Mark the outputs whose every target, so far, an output of zero predicts.

    Training would only come near that, by a share of the constant's size.
    """
    at_zero = start.targets.predictions(np.zeros(start.targets.n_outputs))
    constant = ~np.ptp(sample.y, axis=0).astype(bool)
    constant &= np.isclose(sample.y[0], at_zero, rtol=1e-12, atol=0)
    if start.summary is not None and constant.any():
        constant &= ~start.outputs(sample.X).any(axis=0)
    return constant
