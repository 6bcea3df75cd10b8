"""The stages of training: what a back end must do in one, and how each is set up."""

import math
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray
from tqdm.auto import tqdm

from skrobust._fit import schedules
from skrobust._fit.objective import Objective
from skrobust._fit.plan import Plan
from skrobust._fit.rows import Outputs, Rows
from skrobust._model.fitted import Network
from skrobust._model.perceptron import Perceptron

# The budget of one stage of the search: so many steps, in at most so many epochs.
_STEPS, _MOST_EPOCHS = 250, 70
#: The longest stage, in such budgets.
GREATEST_EFFORT = 8
# The share of the first two stages that goes to a loss's convex stand-in.
_CONVEX_SHARE = 0.4
# How often in a stage a threshold follows the residuals, and those of how many rows.
_ROUNDS, _OBSERVED_ROWS = 8, 1024


class Trained(NamedTuple):
    """New weights, and what a later call needs to go on from them."""

    network: Network
    #: One record for each epoch, as in skorch's history.
    epochs: list[dict[str, Any]]
    optimizer: dict[str, Any]
    #: The learning rate and the schedulers' states, if callbacks set the rate.
    rate: dict[str, Any]
    #: The user's callbacks, and their copies that took part.
    callbacks: Any = None


class Backend(Protocol):
    """A way to train. The search knows nothing else of it."""

    device: Any

    def prepare(self, network: Network) -> Network:
        """Return the network in the dtype, and on the device, that it is trained in."""

    def train(self, network: Network, rows: Rows, stage: "Stage") -> Trained:
        """Train a copy for up to `stage.iterations`, and tell the stage of each."""

    def threads(self) -> AbstractContextManager[None]:
        """Return the context in which to train."""

    def outputs(self, network: Network, rows: Rows) -> Outputs:
        """Return the network's outputs, on the host."""

    def out_of_fold_outputs(self, network: Network, rows: Rows) -> Outputs:
        """Return each member's outputs for the rows that it holds out, in row order."""


@dataclass
class Log:
    """A model's age, and what one call to `fit` or `partial_fit` has recorded."""

    steps: int = 0
    rows_seen: int = 0
    losses: list[float] = field(default_factory=list)
    validation_scores: list[float] | None = None
    converged: bool = False
    bar: tqdm | None = None

    def record(self, loss: float) -> None:
        if not np.isfinite(loss):
            raise diverged("the loss is no longer finite")
        self.losses.append(loss)
        if self.bar is not None:
            self.bar.set_postfix(loss=loss, refresh=False)
            self.bar.update()


@dataclass
class Stage:
    """Training at one radius, with a new optimizer. It follows its own epochs."""

    plan: Plan
    objective: Objective
    log: Log
    rng: np.random.Generator
    #: Of each member's weight matrices.
    radius: float | None
    iterations: int
    schedule: schedules.Schedule
    #: The model's age up to which it trains on its loss's convex stand-in.
    convex_steps: int
    #: Whether the user's budget, schedule and callbacks hold. In the search they don't.
    is_users: bool
    validation: Rows | None
    #: An earlier optimizer's, to go on from.
    memory: dict[str, Any]

    steps: int = field(default=0, init=False)
    epochs: int = field(default=0, init=False)
    #: The least "train_loss" and "valid_loss" in the history.
    least: dict[str, float] = field(default_factory=dict, init=False)
    #: Under early stopping, the best epoch's network and the objective's state.
    best: tuple[Network, dict[str, Any]] | None = field(default=None, init=False)
    _least_watched: float = field(default=math.inf, init=False)
    _misses: int = field(default=0, init=False)

    @property
    def moment_names(self) -> tuple[str, ...]:
        return ("velocity",) if self.plan.solver == "sgd" else ("mean", "mean_square")

    @property
    def earlier_memory(self) -> dict[str, Any]:
        """Another solver's is of no use, and L-BFGS leaves one that is out of date."""
        memory = self.memory
        applies = memory.get("steps") and set(self.moment_names) <= set(memory)
        return memory if applies else {}

    def learns_input_rates(self, network: Perceptron) -> bool:
        is_adam = self.plan.standardize and self.plan.solver == "adam"
        return bool(is_adam and network.hidden_layer_sizes)

    def lasso_groups(self, network: Perceptron) -> NDArray:
        """Number the columns of the first matrix by their group, from zero."""
        groups = np.unique(np.asarray(self.plan.input_groups), return_inverse=True)[1]
        return groups if network.ramps is None else groups[network.ramps.sources]

    def epochs_ahead(self, n_rows: int) -> int:
        """Return how many epochs can pass with the same loss, and without a decision.

        The objective observes the last of them.
        """
        if self.validation is not None or self._can_stall:
            return 1
        every = max(self.iterations // _ROUNDS, 1)
        ahead = min(every - self.epochs % every, self.iterations - self.epochs)
        if (convex := self.convex_steps - self.log.steps) > 0:
            return min(ahead, math.ceil(convex / self.plan.steps_per_epoch(n_rows)))
        return ahead

    def observed_every(self, n_rows: int) -> int:
        """Return at every how many steps of that epoch the objective does so."""
        return max(n_rows // _OBSERVED_ROWS, 1)

    @property
    def _can_stall(self) -> bool:
        plan = self.plan
        # The default budget is sized for the whole of a cosine's fall.
        is_sized = plan.max_iter is None and plan.learning_rate == "cosine"
        return self.is_users and not (plan.incremental or is_sized)

    def shuffled(self, rows: Rows) -> Rows:
        """Return the rows in the order of one epoch."""
        if not self.plan.shuffle or self.plan.fits_one_batch(len(rows)):
            return rows
        return rows.take(self.rng.permutation(len(rows)))

    def next_step(self) -> tuple[float, int]:
        """Return the step's learning rate, and how many times it takes the penalty."""
        step, every = self.steps, self.plan.steps_per_penalty
        self.steps += 1
        return self.schedule.rate_at(step), 0 if step % every else every

    def end_epoch(
        self,
        epoch: dict[str, Any],
        n_rows: int,
        validated: Outputs | None,
        snapshot: Callable[[], Network],
    ) -> bool:
        """Complete an epoch's record, and tell whether to stop.

        It holds "train_loss" and "train_batch_count". `validated` has the outputs for
        the validation rows, and `snapshot` returns a copy of the network.
        """
        plan, log = self.plan, self.log
        if validated is not None:
            (losses,) = self.objective.validation_losses([validated])
            epoch["valid_loss"] = float(validated.mean(losses))
        for name in ("train_loss", "valid_loss"):
            if name in epoch:
                least = self.least.get(name, math.inf)
                epoch[f"{name}_best"] = epoch[name] < least
                self.least[name] = min(least, epoch[name])
        self.epochs += 1
        log.steps += epoch["train_batch_count"]
        log.rows_seen += n_rows
        log.record(epoch["train_loss"])
        self.objective.use_convex_start(log.steps < self.convex_steps)
        self.schedule.end_epoch(log.rows_seen)

        steps_per_epoch = plan.steps_per_epoch(n_rows)
        was_on_stand_in = log.steps - steps_per_epoch < self.convex_steps
        if plan.early_stopping and validated is not None:
            loss = epoch["valid_loss"]
            if loss < self._least_watched:
                self.best = snapshot(), self.objective.state
        elif self._can_stall and not was_on_stand_in:
            loss = epoch["train_loss"]
        else:
            return False
        self._misses = self._misses + 1 if loss > self._least_watched - plan.tol else 0
        self._least_watched = min(self._least_watched, loss)
        if self._misses > plan.n_iter_no_change:
            self._misses = 0
            patience = int(plan.n_iter_no_change) * steps_per_epoch
            self.schedule.stall(self.steps, patience)
        return self.steps >= self.schedule.last_step

    def end(self, epochs: list[dict[str, Any]], stopped: bool) -> None:
        """`stopped` tells whether `end_epoch` or a callback ended the stage."""
        self.log.converged = stopped
        if self.validation is not None:
            self.log.validation_scores = [-epoch["valid_loss"] for epoch in epochs]


def diverged(symptom: str) -> ValueError:
    return ValueError(
        f"Training diverged: {symptom}. Lower learning_rate_init, let standardize=True "
        "and clip_inputs tame large values, or bound the weights with b_M."
    )


@dataclass
class Trainer:
    """Hands stages to a back end. An iteration is an epoch, or one of L-BFGS."""

    backend: Backend
    plan: Plan
    objective: Objective
    log: Log
    rng: np.random.Generator
    n_members: int
    #: The optimizer's memory that a stream goes on from.
    memory: dict[str, Any]
    #: The step at which the network last got its first weights.
    born_at: int = 0

    def iterations_for(self, rows: Rows, effort: int = 1) -> int:
        """Return the default budget, where an effort of 1 tries out one radius."""
        epochs = math.ceil(_STEPS / self.plan.steps_per_epoch(len(rows)))
        return effort * min(epochs, _MOST_EPOCHS)

    def finish(
        self,
        network: Network,
        rows: Rows,
        validation: Rows | None,
        radius: float | None,
        effort: int = GREATEST_EFFORT,
    ) -> Trained:
        """Train the final model, for the rest of `max_iter` or else for `effort`."""
        plan, done = self.plan, len(self.log.losses)
        if plan.max_iter is None:
            iterations = self.iterations_for(rows, effort)
        else:
            iterations = int(plan.max_iter) - done
        if self.log.bar is not None:
            self.log.bar.total = done + iterations
        return self.train(network, rows, radius, iterations, validation, is_users=True)

    def train(
        self,
        network: Network,
        rows: Rows,
        radius: float | None,
        iterations: int,
        validation: Rows | None = None,
        is_users: bool = False,
    ) -> Trained:
        """Train one stage: of the search, of the final model, or of a stream."""
        objective, log = self.objective, self.log
        n_steps = iterations * self.plan.steps_per_epoch(len(rows))
        stage = Stage(
            self.plan,
            objective,
            log,
            self.rng,
            radius=radius and radius / network.joined_radius,
            iterations=iterations,
            schedule=self._schedule(n_steps, is_users),
            convex_steps=self._convex_steps(rows, iterations),
            is_users=is_users,
            validation=validation,
            memory=self.memory,
        )
        objective.use_convex_start(log.steps < stage.convex_steps)
        trained = self.backend.train(network, rows, stage)
        if stage.best is not None:
            best, objective.state = stage.best
            trained = trained._replace(network=best)
        objective.use_convex_start(False)
        return trained

    def _convex_steps(self, rows: Rows, iterations: int) -> int:
        """Return the age up to which the model trains on its convex stand-in."""
        if self.plan.incremental:
            return _STEPS
        if self.objective.loss.convex_stand_in is None:
            return 0
        steps_per_epoch = self.plan.steps_per_epoch(len(rows))
        # The first stage must end on the loss itself, to be compared with the second.
        budget = min(self.iterations_for(rows, 2), self.plan.max_iter or math.inf)
        epochs = int(_CONVEX_SHARE * budget)
        first = self.born_at + epochs * steps_per_epoch
        if self.objective.loss.supremum == math.inf:
            return first
        # A bounded loss never brings back a row that a stage's high rate shook off.
        stage = int(_CONVEX_SHARE * iterations) * steps_per_epoch
        return max(first, self.log.steps + stage)

    def _schedule(self, n_steps: int, is_users: bool) -> schedules.Schedule:
        """The user's choice does not hold for the search."""
        plan, rate = self.plan, float(self.plan.learning_rate_init)
        if is_users and plan.callbacks_set_the_rate:
            return schedules.Schedule(rate)
        if plan.incremental and plan.learning_rate == "cosine":
            return schedules.Streaming(rate, self.log.steps)
        if not is_users or plan.learning_rate == "cosine":
            return schedules.Cosine(rate, n_steps)
        if plan.solver == "sgd" and plan.learning_rate == "adaptive":
            return schedules.Adaptive(rate)
        if plan.solver == "sgd" and plan.learning_rate == "invscaling":
            power = float(plan.power_t)
            return schedules.InverseScaling(rate, power, self.log.rows_seen)
        return schedules.Schedule(rate)
