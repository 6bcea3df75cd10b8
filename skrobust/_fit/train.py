"""One call to `fit` or `partial_fit`: a model and rows in, an older model out."""

import copy
import math
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from skrobust._fit import stages
from skrobust._fit.balance import balanced
from skrobust._fit.classifier_net import net_for
from skrobust._fit.data import Data
from skrobust._fit.devices import choose_device
from skrobust._fit.lbfgs import LbfgsSolver
from skrobust._fit.net import Net
from skrobust._fit.objective import Objective
from skrobust._fit.plan import FEWEST_ROWS_TO_SPLIT, Plan
from skrobust._fit.regression import RegressionObjective
from skrobust._fit.rows import Rows
from skrobust._fit.solver import Log
from skrobust._fit.stochastic import StochasticSolver
from skrobust._fit.summarise import summarise
from skrobust._model.fitted import FittedModel
from skrobust._model.network import Network
from skrobust._model.saving import as_arrays, as_tensors
from skrobust._model.summary import Progress
from skrobust._table.sample import Sample, to_tensor

# A Lipschitz loss pulls no harder beyond this many deviations, but one such value
# would drown all others in a float32 sum of losses.
_FARTHEST_TARGET = 1e4


class Outcome(NamedTuple):
    """The model, whose `progress` has this call's curves alone, and its skorch net."""

    model: FittedModel
    net: Net
    converged: bool


def train(
    plan: Plan, start: FittedModel, data: Data, given: Sample, seed: int
) -> Outcome:
    """Train a copy of `start`, which may be new or may have been trained before.

    `given` holds the rows of `data` as they were read, before any encoding.
    """
    network = _placed(plan, start.network, data.trained)
    model, earlier = replace(start, network=network), start.progress
    is_new_fit = start.summary is None and not plan.incremental
    # The absolute loss's kink troubles the other solvers, and on few rows any of them.
    takes_kink = plan.solver == "adam" and len(data.trained.y) >= FEWEST_ROWS_TO_SPLIT
    objective = _objective(model, plan.follows_noise, takes_kink and is_new_fit)
    rng = np.random.default_rng([seed, earlier.steps])
    log = Log(earlier.steps, earlier.rows_seen)
    solver_class = LbfgsSolver if plan.solver == "lbfgs" else StochasticSolver
    solver = solver_class(model, objective, plan, rng, log)
    radius: Any = plan.b_M if plan.b_M in (None, "auto") else float(plan.b_M)
    if radius == "auto" and start.summary is not None:
        radius = start.summary.radius
    rows = _rows(plan, model, data.trained)
    if plan.incremental:
        result = stages.partial_fit(solver, rows, radius, as_tensors(earlier.optimizer))
    else:
        validation = data.validation and _rows(plan, model, data.validation)
        result = stages.fit(solver, rows, validation, radius)
    objective.use_convex_start(False)
    # A stream's chunk says too little of the total.
    if model.loss.keeps_totals and not plan.incremental:
        model, held_out = balanced(model, result.held_out, given)
        result = result._replace(held_out=held_out)
    if plan.standardize and not model.targets.is_classifier:
        network.silence(_constant_outputs(start, data.given))
    network.settle()
    model = replace(model, loss=objective.loss)
    summary = summarise(plan, model, data, result)
    stopped_early = plan.early_stopping and log.validation_scores is not None
    progress = Progress(
        steps=log.steps,
        rows_seen=log.rows_seen,
        n_iter=len(log.losses),
        losses=log.losses,
        best_loss=None if stopped_early else min(log.losses),
        validation_scores=log.validation_scores,
        epochs=result.net.history.to_list(),
        optimizer=as_arrays(result.net.optimizer_.memory),
        criterion=as_arrays(objective.state_dict()),
        rate=result.net.rate_state(),
    )
    model = replace(model, summary=summary, progress=progress)
    return Outcome(model, result.net, log.converged)


def idle_net(model: FittedModel) -> Net:
    """Return the net of a loaded model, which predicts and has its history."""
    net = net_for(model, _objective(model, follows_noise=False)).initialize()
    net.history.extend(model.progress.epochs)
    return net


def _constant_outputs(start: FittedModel, sample: Sample) -> NDArray:
    """Mark the outputs whose every target, so far, an output of zero predicts.

    Training would only come near that, by a share of the constant's size.
    """
    zeros = torch.zeros(start.targets.n_outputs, dtype=torch.float64, device="cpu")
    at_zero = start.targets.predictions(zeros)
    constant = ~np.ptp(sample.y, axis=0).astype(bool)
    constant &= np.isclose(sample.y[0], at_zero, rtol=1e-12, atol=0)
    if start.summary is not None and constant.any():
        constant &= ~start.outputs(sample.X).numpy().any(axis=0)
    return constant


def _objective(
    model: FittedModel, follows_noise: bool, starts_on_median: bool = False
) -> Objective:
    like = model.network.first_weights.detach()
    if model.targets.is_classifier:
        return Objective(model.loss, model.transport, like, model.targets.multilabel)
    return RegressionObjective(model, follows_noise, like, starts_on_median)


def _placed(plan: Plan, network: Network, sample: Sample) -> Network:
    if not any(parameter.requires_grad for parameter in network.module.parameters()):
        raise ValueError("The module has no parameters to train.")
    work = plan.multiplications_per_step(network.module, len(sample.y))
    # A convolution uses each weight at many pixels, fewer as the image shrinks.
    work *= max(math.prod(sample.X.shape[2:]) // 8, 1)
    # Sparse rows are made dense on the host, and a GPU would wait for each batch.
    device = choose_device(plan.device, work if isinstance(sample.X, np.ndarray) else 0)
    is_small = device.type == "cpu" and plan.fits_one_batch(len(sample.y))
    dtype = network.dtype_for(device, exact=is_small or plan.solver == "lbfgs")
    return replace(network, module=copy.deepcopy(network.module).to(device, dtype))


def _rows(plan: Plan, model: FittedModel, sample: Sample) -> Rows:
    targets, like = model.targets, model.network.first_weights
    if targets.is_classifier:
        sample = targets.weighted(sample)
        labels: Tensor = torch.from_numpy(sample.y)
    else:
        model.loss.check_targets(to_tensor(sample.y))
        is_tame = plan.standardize and model.loss.lipschitz_constant is not None
        limit = _FARTHEST_TARGET if is_tame else math.inf
        labels = targets.scaled(sample.y).clamp(-limit, limit).to(like.dtype)
    inputs = model.feature_map.scaling.transform(sample.X, like.dtype)
    expand = targets.indicators if targets.is_classifier else torch.positive
    return Rows(inputs, labels, sample.weight, like.device, expand, sample)
