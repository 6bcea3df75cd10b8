"""Training by Adam or SGD, in epochs."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from skrobust._training import _callbacks
from skrobust._training._net import Net
from skrobust._training._rows import Rows
from skrobust._training._schedules import (
    Adaptive,
    Cosine,
    InverseScaling,
    Schedule,
    Streaming,
)
from skrobust._training._settings import TrainingSettings
from skrobust._training._solver import Solver, build_net, weights_of

_EPOCHS_PER_EFFORT = 70
_STEPS_PER_EFFORT = (100, 500)
_MIN_EPOCHS_PER_EFFORT = 3
_CONVEX_STEPS = 200
_CONVEX_SHARE = 0.4
_BATCH = 128


def batch_size_for(n_rows: int, settings: TrainingSettings) -> int:
    if settings.batch_size != "auto":
        return min(int(settings.batch_size), n_rows)
    # Large data gets larger batches, which cost less a row. All are nearly equal.
    largest = min(max(_BATCH, n_rows // 256), 1024)
    return math.ceil(n_rows / math.ceil(n_rows / largest))


class StochasticSolver(Solver):
    """An iteration is an epoch."""

    def iterations_for(self, rows: Rows, effort: float) -> int:
        steps_per_epoch = self._steps_per_epoch(rows)
        steps = np.clip(_EPOCHS_PER_EFFORT * steps_per_epoch, *_STEPS_PER_EFFORT)
        return math.ceil(effort * max(steps / steps_per_epoch, _MIN_EPOCHS_PER_EFFORT))

    def explore(self, rows: Rows, radius: float, iterations: int) -> None:
        n_steps = iterations * self._steps_per_epoch(rows)
        schedule = Cosine(float(self.settings.learning_rate_init), n_steps)
        net = self._net(rows, radius, iterations, schedule, callbacks=None)
        convex_steps = self._convex_steps(rows, iterations)
        self._train(net, rows, None, convex_steps, lambda net: False)

    def finish(
        self, rows: Rows, validation: Rows | None, radius: float | None, iterations: int
    ) -> Net:
        settings, steps_per_epoch = self.settings, self._steps_per_epoch(rows)
        schedule = self._schedule(Cosine, iterations * steps_per_epoch)
        net = self._net(rows, radius, iterations, schedule, settings.callbacks)
        convex_steps = self._convex_steps(rows, iterations)
        stops_early = settings.early_stopping and validation is not None
        # The default budget is sized for the whole of a cosine's fall.
        can_stall = (
            stops_early
            or settings.max_iter is not None
            or settings.learning_rate != "cosine"
        )
        watch = _StallWatch(settings.tol, settings.n_iter_no_change)
        best: list[Any] = []

        def should_stop(net: Net) -> bool:
            epoch = net.history[-1]
            if stops_early and epoch["valid_loss_best"]:
                best[:] = weights_of(self.module), weights_of(self.objective)
            schedule.end_epoch(self.progress.rows_seen)
            on_stand_in = self.progress.steps - steps_per_epoch < convex_steps
            loss = epoch["valid_loss" if stops_early else "train_loss"]
            if (stops_early or (can_stall and not on_stand_in)) and watch.stalled(loss):
                patience = int(settings.n_iter_no_change) * steps_per_epoch
                schedule.stall(net.tally_.steps, patience)
            return net.tally_.steps >= schedule.last_step

        self.progress.converged = self._train(
            net, rows, validation, convex_steps, should_stop
        )
        if best:
            self.module.load_state_dict(best[0])
            self.objective.load_state_dict(best[1])
        if validation is not None:
            self.progress.validation_scores = [-e["valid_loss"] for e in net.history]
        return net

    def stream(self, rows: Rows, radius: float | None, memory: dict[str, Any]) -> Net:
        """Train one more epoch, continuing from an optimizer's memory."""
        schedule = self._schedule(Streaming, self.progress.steps)
        net = self._net(rows, radius, 1, schedule, self.settings.callbacks)
        net.optimizer_.recall(memory)
        self._train(net, rows, None, _CONVEX_STEPS, lambda net: False)
        return net

    def _steps_per_epoch(self, rows: Rows) -> int:
        return math.ceil(len(rows) / batch_size_for(len(rows), self.settings))

    def _convex_steps(self, rows: Rows, iterations: int) -> int:
        """Return the age up to which the model trains on its convex stand-in."""
        if not self.objective.has_convex_start:
            return 0
        steps_per_epoch = self._steps_per_epoch(rows)
        epochs = self.settings.max_iter or self.iterations_for(rows, 3)
        first = min(_CONVEX_STEPS, epochs // 4 * steps_per_epoch)
        if not self.objective.abandons_rows:
            return first
        # The high rate that starts each stage would shake rows out of its reach.
        return max(
            first,
            self.progress.steps + int(_CONVEX_SHARE * iterations) * steps_per_epoch,
        )

    def _schedule(
        self, cosine: Callable[[float, int], Schedule], steps: int
    ) -> Schedule:
        settings, rate = self.settings, float(self.settings.learning_rate_init)
        if _callbacks.set_the_rate(settings.callbacks):
            return Schedule(rate)
        if settings.learning_rate == "cosine":
            return cosine(rate, steps)
        if settings.solver == "sgd" and settings.learning_rate == "adaptive":
            return Adaptive(rate)
        if settings.solver == "sgd" and settings.learning_rate == "invscaling":
            return InverseScaling(
                rate, float(settings.power_t), self.progress.rows_seen
            )
        return Schedule(rate)

    def _net(
        self,
        rows: Rows,
        radius: float | None,
        epochs: int,
        schedule: Schedule,
        callbacks: list[Any] | None,
    ) -> Net:
        return build_net(
            self.module,
            self.objective,
            self.settings,
            radius,
            schedule=None if _callbacks.set_the_rate(callbacks) else schedule,
            rng=self.rng if self.settings.shuffle else None,
            max_epochs=epochs,
            batch_size=batch_size_for(len(rows), self.settings),
            callbacks=_callbacks.copied(callbacks),
        )

    def _train(
        self,
        net: Net,
        rows: Rows,
        validation: Rows | None,
        convex_steps: int,
        should_stop: Callable[[Net], bool],
    ) -> bool:
        progress = self.progress

        def after_epoch(net: Net) -> bool:
            epoch = net.history[-1]
            progress.steps += epoch["train_batch_count"]
            progress.rows_seen += len(rows)
            self.record_iteration(epoch["train_loss"])
            self.objective.use_convex_start(progress.steps < convex_steps)
            return should_stop(net)

        self.objective.use_convex_start(progress.steps < convex_steps)
        stopped = net.train_epochs(rows, validation, self.perturb, after_epoch)
        self.objective.use_convex_start(False)
        return stopped


class _StallWatch:
    """Count the epochs in a row that miss the best loss so far by `tol`."""

    def __init__(self, tol: float, patience: float) -> None:
        self._tol, self._patience = tol, patience
        self._best, self._misses = np.inf, 0

    def stalled(self, loss: float) -> bool:
        self._misses = self._misses + 1 if loss > self._best - self._tol else 0
        self._best = min(self._best, loss)
        if self._misses <= self._patience:
            return False
        self._misses = 0
        return True
