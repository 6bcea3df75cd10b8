"""Training by L-BFGS, on all rows at once."""

from dataclasses import replace
from functools import partial

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.optimize import Bounds, OptimizeResult, minimize
from torch import Tensor

from skrobust._arrays import cast_like, to_array, to_tensor
from skrobust._fit.backends.torch.backend import Run, TorchBackend
from skrobust._fit.backends.torch.devices import explained_out_of_memory
from skrobust._fit.backends.torch.optimizers import FlatWeights
from skrobust._fit.rows import Rows
from skrobust._fit.stages import Stage, Trained
from skrobust._fit.threads import one_blas_thread
from skrobust._model.fitted import Network
from skrobust._model.module import project_onto_ball

# L-BFGS needs a fixed function, so a loss that adapts does so between rounds.
_ITERATIONS_PER_ROUND = 25
_SETTLED_CHANGE = 0.05
_LIMIT_REACHED = 1


class LbfgsBackend(TorchBackend):
    """It minimises over V, where the weights W are V's projection onto the ball."""

    _evaluations = 0

    @explained_out_of_memory()
    def train(self, network: Network, rows: Rows, stage: Stage) -> Trained:
        # Its module stays in eval mode, because dropout would make the function random.
        run = Run(self, network, replace(stage, is_users=False))
        objective, log = stage.objective, stage.log
        log.converged = False
        last_iteration = len(log.losses) + stage.iterations
        has_stand_in = objective.loss.convex_stand_in is not None
        while not log.converged and self._evaluations < stage.plan.max_fun:
            if (left := last_iteration - len(log.losses)) <= 0:
                break
            convex = has_stand_in and log.steps == 0 and left > 3
            objective.use_convex_start(convex)
            if convex or objective.adapts:
                left = min(left // 4 if convex else left, _ITERATIONS_PER_ROUND)
            result = self._minimize(run, rows, stage, left)
            log.steps += 1
            log.rows_seen += len(rows) * result.nit
            change = objective.observe(run.outputs(rows))
            settled = not convex and change < _SETTLED_CHANGE
            log.converged = settled and result.status != _LIMIT_REACHED
        return Trained(run.snapshot(), [], {}, {})

    def _minimize(
        self, run: Run, rows: Rows, stage: Stage, iterations: int
    ) -> OptimizeResult:
        def record(intermediate_result: OptimizeResult) -> None:
            stage.log.record(float(intermediate_result.fun))

        flat, bounds = run.flat, None
        if limits := flat.limits():
            # The projection keeps each sign, so W's limits are V's.
            free = np.full(len(flat.values) - len(limits[0]), np.inf)
            bounds = Bounds(np.r_[limits[0], -free], np.r_[limits[1], free])
        with (
            one_blas_thread()
        ):  # Its idle threads would spin on the cores that torch needs.
            result = minimize(
                partial(_loss_and_gradient, run, rows, stage),
                to_array(flat.values).astype(np.float64),
                method="L-BFGS-B",
                jac=True,
                bounds=bounds,
                callback=record,
                options={
                    "maxiter": iterations,
                    "maxfun": stage.plan.max_fun - self._evaluations,
                    "gtol": stage.plan.tol,
                },
            )
        if not result.nit:
            record(result)
        self._evaluations += result.nfev
        weights = _projected(flat, to_tensor(result.x), stage.radius)
        flat.values.copy_(cast_like(weights, flat.values))
        return result


def _loss_and_gradient(
    run: Run, rows: Rows, stage: Stage, point: NDArray
) -> tuple[float, NDArray]:
    flat, free = run.flat, to_tensor(point).requires_grad_()
    with torch.enable_grad():
        weights = _projected(flat, free, stage.radius)
    flat.values.copy_(cast_like(weights.detach(), flat.values))
    l2 = stage.plan.alpha / (len(rows) * rows.mean_weight)
    loss, gradient = flat.l2_penalty(l2).item(), torch.zeros_like(free)
    for block in map(stage.plan.perturbation.smoothed, run.batches(rows)):
        output, input_penalty = run.gradients(block)
        losses = run.net.criterion_(output, block.y)
        losses = losses if block.weight is None else losses * block.weight
        loss += float(losses.mean() + input_penalty) * len(losses) / len(rows)
        gradient += flat.gradient.cpu() * (len(losses) / len(rows))
    matrices = slice(sum(flat.matrix_sizes))
    gradient[matrices] += (l2 * flat.values[matrices]).cpu()
    weights.backward(gradient)
    return loss, to_array(free.grad)


def _projected(flat: FlatWeights, free: Tensor, radius: float | None) -> Tensor:
    if radius is None:
        return free
    n_others = len(free) - sum(flat.matrix_sizes)
    *matrices, others = free.split([*flat.matrix_sizes, n_others])
    return torch.cat([*(project_onto_ball(w, radius) for w in matrices), others])
