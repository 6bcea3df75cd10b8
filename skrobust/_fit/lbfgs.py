"""Training by L-BFGS, on all rows at once."""

import math
from functools import partial

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.optimize import Bounds, OptimizeResult, minimize
from torch import Tensor

from skrobust._fit.net import Net
from skrobust._fit.rows import Rows
from skrobust._fit.solver import Solver
from skrobust._table.sample import to_array, to_tensor
from skrobust.nn import project_onto_ball, weight_limits

_ITERATIONS_PER_EFFORT = 75
# L-BFGS needs a fixed function, so a loss that adapts does so between rounds.
_ITERATIONS_PER_ROUND = 25
_SETTLED_CHANGE = 0.05
_LIMIT_REACHED = 1


class LbfgsSolver(Solver):
    """An iteration is one of L-BFGS. It minimises over V, with W = projection of V."""

    evaluations = 0

    def iterations_for(self, rows: Rows, effort: float) -> int:
        return math.ceil(effort * _ITERATIONS_PER_EFFORT)

    def explore(self, rows: Rows, radius: float, iterations: int) -> Net:
        return self.finish(rows, None, radius, iterations)

    def finish(
        self, rows: Rows, validation: Rows | None, radius: float | None, iterations: int
    ) -> Net:
        objective, log = self.objective, self.log
        net = self.build_net(radius)
        # Dropout would make the function random.
        self.module.eval()
        log.converged = False
        last_iteration = len(log.losses) + iterations
        has_stand_in = objective.loss.convex_stand_in is not None
        while not log.converged and self.evaluations < self.plan.max_fun:
            left = last_iteration - len(log.losses)
            if left <= 0:
                break
            convex = has_stand_in and log.steps == 0 and left > 3
            objective.use_convex_start(convex)
            if convex or objective.adapts:
                left = min(left // 4 if convex else left, _ITERATIONS_PER_ROUND)
            result = self._minimize(net, rows, radius, left)
            log.steps += 1
            log.rows_seen += len(rows) * result.nit
            change = objective.observe(self.outputs(rows))
            settled = not convex and change < _SETTLED_CHANGE
            log.converged = settled and result.status != _LIMIT_REACHED
        objective.use_convex_start(False)
        return net

    def _minimize(
        self, net: Net, rows: Rows, radius: float | None, iterations: int
    ) -> OptimizeResult:
        flat = net.optimizer_.flat

        def record(intermediate_result: OptimizeResult) -> None:
            self.record_iteration(float(intermediate_result.fun))

        with np.errstate(all="ignore"), net.stepping_threads():
            result = minimize(
                partial(self._loss_and_gradient, net, rows, radius),
                np.array(flat.values.cpu().double().numpy()),
                method="L-BFGS-B",
                jac=True,
                bounds=_bounds(self.module, len(flat.values)),
                callback=record,
                options={
                    "maxiter": iterations,
                    "maxfun": self.plan.max_fun - self.evaluations,
                    "gtol": self.plan.tol,
                },
            )
        if not result.nit:
            record(result)
        self.evaluations += result.nfev
        flat.values.copy_(
            _projected(net, torch.from_numpy(result.x), radius).to(flat.values.dtype)
        )
        return result

    def _loss_and_gradient(
        self, net: Net, rows: Rows, radius: float | None, point: NDArray
    ) -> tuple[float, NDArray]:
        flat = net.optimizer_.flat
        free = to_tensor(point).requires_grad_()
        with torch.enable_grad():
            weights = _projected(net, free, radius)
        flat.values.copy_(weights.detach().to(flat.values.dtype))
        l2 = self.plan.alpha / (len(rows) * rows.mean_weight)
        loss, gradient = flat.l2_penalty(l2).item(), torch.zeros_like(free)
        for block in map(self.perturb, rows.blocks()):
            output, input_penalty = net.gradients_(block)
            losses = self.objective(output, block.y)
            losses = losses if block.weight is None else losses * block.weight
            loss += float(losses.mean() + input_penalty) * len(losses) / len(rows)
            gradient += flat.gradient.cpu() * (len(losses) / len(rows))
        gradient[: sum(flat.matrix_sizes)] += torch.as_tensor(
            flat.l2_gradient(l2), device="cpu"
        )
        weights.backward(gradient)
        assert free.grad is not None
        return loss, free.grad.numpy(force=True)


def _bounds(module: torch.nn.Module, size: int) -> Bounds | None:
    """Return the limits of V. Its projection keeps each sign, and so W's limits."""
    if not (limits := weight_limits(module)):
        return None
    lows, highs = (to_array(torch.cat([m.flatten() for m in side])) for side in limits)
    free = np.full(size - len(lows), np.inf)
    return Bounds(np.r_[lows, -free], np.r_[highs, free])


def _projected(net: Net, free: Tensor, radius: float | None) -> Tensor:
    if radius is None:
        return free
    flat = net.optimizer_.flat
    matrices = [project_onto_ball(matrix, radius) for matrix in flat.matrices(free)]
    return torch.cat([*matrices, free[sum(flat.matrix_sizes) :]])
