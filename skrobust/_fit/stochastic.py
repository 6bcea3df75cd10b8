"""Training by Adam or SGD, in epochs."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from skrobust._fit import callbacks
from skrobust._fit.net import Net
from skrobust._fit.rows import Rows
from skrobust._fit.schedules import (
    Adaptive,
    Cosine,
    InverseScaling,
    Schedule,
    Streaming,
)
from skrobust._fit.solver import Solver

_EPOCHS_PER_EFFORT = 70
_STEPS_PER_EFFORT = (100, 500)
# Members go on for longer wherever that proves to pay.
_MEMBERS_STEPS = (100, 250)
_MIN_EPOCHS_PER_EFFORT = 3
_CONVEX_STEPS = 200
_CONVEX_SHARE = 0.4


class StochasticSolver(Solver):
    """An iteration is an epoch."""

    def iterations_for(self, rows: Rows, effort: float) -> int:
        steps_per_epoch = self._steps_per_epoch(rows)
        limits = _STEPS_PER_EFFORT if self.n_members == 1 else _MEMBERS_STEPS
        steps = np.clip(_EPOCHS_PER_EFFORT * steps_per_epoch, *limits)
        return math.ceil(effort * max(steps / steps_per_epoch, _MIN_EPOCHS_PER_EFFORT))

    def explore(self, rows: Rows, radius: float, iterations: int) -> Net:
        n_steps = iterations * self._steps_per_epoch(rows)
        schedule = Cosine(float(self.plan.learning_rate_init), n_steps)
        net = self._net(rows, radius, iterations, schedule)
        convex_steps = self._convex_steps(rows, iterations)
        self._train(net, rows, None, convex_steps, lambda net: False)
        return net

    def finish(
        self, rows: Rows, validation: Rows | None, radius: float | None, iterations: int
    ) -> Net:
        plan, steps_per_epoch = self.plan, self._steps_per_epoch(rows)
        schedule = self._schedule(Cosine, iterations * steps_per_epoch)
        net = self._watched_net(rows, radius, iterations, schedule)
        convex_steps = self._convex_steps(rows, iterations)
        stops_early = plan.early_stopping and validation is not None
        # The default budget is sized for the whole of a cosine's fall.
        can_stall = plan.max_iter is not None or plan.learning_rate != "cosine"
        watch = _StallWatch(plan.tol, plan.n_iter_no_change)
        best: list[Any] = []
        n_earlier = len(net.history)

        def should_stop(net: Net) -> bool:
            epoch = net.history[-1]
            if stops_early and epoch["valid_loss"] < watch.best:
                best[:] = self.weights()
            schedule.end_epoch(self.log.rows_seen)
            on_stand_in = self.log.steps - steps_per_epoch < convex_steps
            loss = epoch["valid_loss" if stops_early else "train_loss"]
            if (stops_early or (can_stall and not on_stand_in)) and watch.stalled(loss):
                patience = int(plan.n_iter_no_change) * steps_per_epoch
                schedule.stall(net.tally_.steps, patience)
            return net.tally_.steps >= schedule.last_step

        self.log.converged = self._train(
            net, rows, validation, convex_steps, should_stop
        )
        if best:
            self.restore(best)
        if validation is not None:
            # A checkpoint may have taken the history back to an earlier call.
            epochs = net.history[n_earlier:] or net.history[-1:]
            self.log.validation_scores = [-epoch["valid_loss"] for epoch in epochs]
        return net

    def stream(self, rows: Rows, radius: float | None, memory: dict[str, Any]) -> Net:
        """Train one more epoch, continuing from an optimizer's memory."""
        schedule = self._schedule(Streaming, self.log.steps)
        net = self._watched_net(rows, radius, 1, schedule)
        net.optimizer_.recall(memory)
        self._train(net, rows, None, _CONVEX_STEPS, lambda net: False)
        return net

    def _steps_per_epoch(self, rows: Rows) -> int:
        return math.ceil(len(rows) / self.plan.batch_size_for(len(rows)))

    def _convex_steps(self, rows: Rows, iterations: int) -> int:
        """Return the age up to which the model trains on its convex stand-in."""
        if self.objective.loss.convex_stand_in is None:
            return 0
        steps_per_epoch = self._steps_per_epoch(rows)
        epochs = self.plan.max_iter or self.iterations_for(rows, 3)
        first = self.born_at + min(_CONVEX_STEPS, epochs // 4 * steps_per_epoch)
        if self.objective.loss.supremum == math.inf:
            return first
        # A bounded loss never brings back a row that a stage's high rate shook off.
        stage = int(_CONVEX_SHARE * iterations) * steps_per_epoch
        return max(first, self.log.steps + stage)

    def _schedule(
        self, cosine: Callable[[float, int], Schedule], steps: int
    ) -> Schedule:
        plan, rate = self.plan, float(self.plan.learning_rate_init)
        if callbacks.schedulers(plan.callbacks):
            return Schedule(rate)
        if plan.learning_rate == "cosine":
            return cosine(rate, steps)
        if plan.solver == "sgd" and plan.learning_rate == "adaptive":
            return Adaptive(rate)
        if plan.solver == "sgd" and plan.learning_rate == "invscaling":
            return InverseScaling(rate, float(plan.power_t), self.log.rows_seen)
        return Schedule(rate)

    def _net(
        self, rows: Rows, radius: float | None, epochs: int, schedule: Schedule
    ) -> Net:
        return self.build_net(
            radius,
            schedule=schedule,
            rng=self.rng if self.plan.shuffle else None,
            max_epochs=epochs,
            batch_size=self.plan.batch_size_for(len(rows)),
        )

    def _watched_net(self, *arguments: Any) -> Net:
        net = self._net(*arguments)
        if self.plan.callbacks:
            net.adopt_callbacks(
                self.plan.callbacks, self.plan.last_net, self.model.progress
            )
        return net

    def _train(
        self,
        net: Net,
        rows: Rows,
        validation: Rows | None,
        convex_steps: int,
        should_stop: Callable[[Net], bool],
    ) -> bool:
        log = self.log

        def after_epoch(net: Net) -> bool:
            epoch = net.history[-1]
            log.steps += epoch["train_batch_count"]
            log.rows_seen += len(rows)
            self.record_iteration(epoch["train_loss"])
            self.objective.use_convex_start(log.steps < convex_steps)
            return should_stop(net)

        self.objective.use_convex_start(log.steps < convex_steps)
        moves = self.plan.perturbation.moves_rows
        stopped = net.train_epochs(rows, validation, self.perturb, after_epoch, moves)
        self.objective.use_convex_start(False)
        return stopped


class _StallWatch:
    """Count the epochs in a row that miss the best loss so far by `tol`."""

    def __init__(self, tol: float, patience: float) -> None:
        self._tol, self._patience = tol, patience
        self.best, self._misses = np.inf, 0

    def stalled(self, loss: float) -> bool:
        self._misses = self._misses + 1 if loss > self.best - self._tol else 0
        self.best = min(self.best, loss)
        if self._misses <= self._patience:
            return False
        self._misses = 0
        return True
