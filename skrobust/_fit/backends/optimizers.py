"""The update step: descend, decay, project, average. It never reads the device."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import accumulate, pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from skrobust._arrays import Array, cast_like, namespace, numpy_can_view
from skrobust._fit.stages import Stage
from skrobust._model.perceptron import Perceptron
from skrobust._table.sample import slices

_STEPS_BETWEEN_INPUT_RATES = 16
# A rule passes over its vectors a dozen times, so a CPU takes them in pieces that stay
# in its cache.
_PIECE = 2**15


@dataclass(frozen=True)
class FlatWeights:
    """A network's parameters as one vector, with the weight matrices first.

    An update is then a few operations, however many layers there are.
    """

    values: Array
    gradient: Array
    matrix_sizes: list[int]
    #: `values` and then batch normalisation's statistics, for a moving average of both.
    with_statistics: Array
    #: If they are a perceptron's, one of the same shape.
    like: Perceptron | None = None

    def limits(self) -> list[NDArray]:
        """Return the weights' least and greatest values, or nothing if all are free."""
        layers = [] if self.like is None else self.like.weight_limits()
        return [np.concatenate(side, axis=None) for side in zip(*layers, strict=True)]

    def l2_penalty(self, strength: float) -> Array:
        """Return half the sum of squares of all weight matrices, times `strength`."""
        return strength / 2 * (self.values[: sum(self.matrix_sizes)] ** 2).sum()


def optimizer_for(flat: FlatWeights, stage: Stage) -> "Optimizer":
    """Return a new optimizer, with what applies of the stage's earlier memory."""
    rule = Momentum if stage.plan.solver == "sgd" else Adam
    optimizer, earlier = rule(flat, stage), stage.memory
    # L-BFGS takes no steps, and leaves a memory that is out of date.
    if earlier.get("steps") and set(rule.moment_names) <= set(earlier):
        optimizer.memory["steps"] = earlier["steps"]
        for name in (optimizer.memory.keys() & earlier.keys()) - {"steps"}:
            optimizer.memory[name][:] = cast_like(earlier[name], flat.values)
    return optimizer


class Optimizer(ABC):
    """Keep the weight matrices inside a ball while a subclass's rule descends.

    With `ema_decay`, the weights are their moving average except within `live_weights`.
    Validation, callbacks and predictions so all see the same weights.
    """

    moment_names: tuple[str, ...]

    def __init__(self, flat: FlatWeights, stage: Stage, **options: Any) -> None:
        self.flat, plan = flat, stage.plan
        #: Under torch's names, since a callback may change them.
        self.options: dict[str, Any] = options | {
            "lr": float(plan.learning_rate_init),
            "l2": 0.0,
            "weight_decay": float(plan.weight_decay),
            "ema_decay": float(plan.ema_decay or 0),
        }
        self._values = values = _quickest_view(flat.values)
        self._gradient, self._xp = _quickest_view(flat.gradient), namespace(values)
        self._n_members = 1 if flat.like is None else flat.like.n_members
        self._weights = values[: sum(flat.matrix_sizes)]
        self._matrices = [
            values[start:end].reshape(self._n_members, -1)
            for start, end in pairwise([0, *accumulate(flat.matrix_sizes)])
        ]
        length = _PIECE if self._xp is np else len(values)
        self._pieces = list(slices(len(values), length))
        self._radius = stage.radius and cast_like(np.array(stage.radius), values)
        norms = np.empty((len(self._matrices), self._n_members, 1))
        self._norms = cast_like(norms, values)
        self._limits = [cast_like(side, values) for side in flat.limits()]
        self._project()

        #: What one update leaves for the next: vectors, and the count of steps.
        self.memory: dict[str, Any] = {"steps": 0}
        for name in self.moment_names:
            self.memory[name] = namespace(flat.values).zeros_like(flat.values)
        if plan.ema_decay:
            self.memory["other_weights"] = 1 * flat.with_statistics

    def update(self) -> None:
        """Take one step, and overwrite the gradient."""
        options, memory = self.options, self.memory
        steps = memory["steps"] = memory["steps"] + 1
        rate = self._descent_rate(steps)
        moments = [_quickest_view(memory[name]) for name in self.moment_names]
        for piece in self._pieces:
            values, gradient = self._values[piece], self._gradient[piece]
            weights = self._weights[piece]
            if options["l2"]:
                pulled = gradient[: len(weights)]
                pulled += options["l2"] * weights
            if options["weight_decay"]:
                weights *= 1 - options["lr"] * options["weight_decay"]
            own_moments = (moment[piece] for moment in moments)
            values -= self._displacement(rate, piece, gradient, *own_moments)
        self._project()
        if options["ema_decay"]:
            average = _quickest_view(memory["other_weights"])
            # A short memory at first, or a short fit would return its first weights.
            kept = min(options["ema_decay"], steps / (steps + 9))
            average *= kept
            average += (1 - kept) * _quickest_view(self.flat.with_statistics)

    @abstractmethod
    def _descent_rate(self, steps: int) -> float:
        """Return the rate that `_displacement` gets at this step."""

    @abstractmethod
    def _displacement(self, rate: float, piece: slice, *vectors: Array) -> Array:
        """Return what to subtract from a piece, given its gradient and its moments."""

    def _project(self) -> None:
        xp, norms = self._xp, self._norms
        if self._limits:
            xp.maximum(self._weights, self._limits[0], out=self._weights)
            xp.minimum(self._weights, self._limits[1], out=self._weights)
        if self._radius is None:
            return
        for weight, squares in zip(self._matrices, norms, strict=True):
            squares[:, 0] = xp.linalg.vecdot(weight, weight)
        factors = self._radius / xp.maximum(xp.sqrt(norms), self._radius)
        for weight, factor in zip(self._matrices, factors, strict=True):
            weight *= factor

    @contextmanager
    def live_weights(self) -> Iterator[None]:
        self._swap_weights()
        try:
            yield
        finally:
            self._swap_weights()

    def _swap_weights(self) -> None:
        if self.options["ema_decay"]:
            ours, other = self.flat.with_statistics, self.memory["other_weights"]
            kept = 1 * ours
            ours[:] = other
            other[:] = kept


class Adam(Optimizer):
    """Kingma and Ba's rule, with `epsilon` where scikit-learn puts it.

    With `standardize`, an MLP's weights on each input move at a rate that grows with
    their size. That is how they would move under a learnt scale for each input, as in
    RealMLP: inputs that matter take over the ball, and noise fades.
    """

    moment_names = ("mean", "mean_square")

    def __init__(self, flat: FlatWeights, stage: Stage) -> None:
        plan = stage.plan
        betas = float(plan.beta_1), float(plan.beta_2)
        super().__init__(flat, stage, betas=betas, eps=float(plan.epsilon))
        self._first_shape, self._focused = None, stage.focused
        if plan.learns_input_rates and flat.like and flat.like.hidden_layer_sizes:
            n_inputs = flat.like.weights[0].shape[2]
            self._first_shape = self._n_members, -1, n_inputs
            rates = np.ones(self._n_members * n_inputs)
            self.memory["input_rates"] = cast_like(rates, flat.values)
        self._weight_rates: Any = None

    def _descent_rate(self, steps: int) -> float:
        is_due = steps % _STEPS_BETWEEN_INPUT_RATES == 1
        xp, shape = self._xp, self._first_shape
        if shape and (is_due or self._weight_rates is None):
            rates = _quickest_view(self.memory["input_rates"]).reshape(shape)
            if is_due:
                first = self._matrices[0].reshape(shape)
                norms = xp.sqrt(xp.einsum("kui,kui->ki", first, first))[:, None]
                # A model that predicts a constant can decay all of them to zero.
                if self._focused:
                    rates[:] = norms / (xp.amax(norms, 2)[:, None] + 1e-30)
                else:
                    relative = norms / (norms.mean(2)[:, None] + 1e-30)
                    rates[:] = xp.sqrt(relative.clip(0.1, 5))
            if self._weight_rates is None:
                self._weight_rates = xp.ones_like(self._values)
            self._weight_rates[: self.flat.matrix_sizes[0]].reshape(shape)[:] = rates
        beta_1, beta_2 = self.options["betas"]
        unbiased = math.sqrt(1 - beta_2**steps) / (1 - beta_1**steps)
        return self.options["lr"] * unbiased * (1 - beta_1) / math.sqrt(1 - beta_2)

    def _displacement(self, rate: float, piece: slice, *vectors: Array) -> Array:
        # Each pass over the vector counts on a small network. So the moments lack their
        # factor 1 - beta, and the gradient's buffer is reused.
        (beta_1, beta_2), (work, mean, square) = self.options["betas"], vectors
        mean *= beta_1
        mean += work
        work *= work
        square *= beta_2
        square += work
        self._xp.sqrt(square, out=work)
        work += self.options["eps"] / math.sqrt(1 - beta_2)
        self._xp.divide(mean, work, out=work)
        work *= rate
        if self._first_shape:
            work *= self._weight_rates[piece]
        return work


class Momentum(Optimizer):
    """Gradient descent with classical or Nesterov momentum."""

    moment_names = ("velocity",)

    def __init__(self, flat: FlatWeights, stage: Stage) -> None:
        plan = stage.plan
        momentum, nesterov = float(plan.momentum), bool(plan.nesterovs_momentum)
        super().__init__(flat, stage, momentum=momentum, nesterov=nesterov)

    def _descent_rate(self, steps: int) -> float:
        # The gradient is that of the members' mean loss.
        return self.options["lr"] * self._n_members

    def _displacement(self, rate: float, piece: slice, *vectors: Array) -> Array:
        descent, velocity = vectors
        descent *= rate
        velocity *= self.options["momentum"]
        velocity += descent
        if not self.options["nesterov"]:
            return velocity
        descent += self.options["momentum"] * velocity
        return descent


def _quickest_view(values: Array) -> Array:
    """Return a CPU tensor's memory as a NumPy array, and anything else as it is.

    `Backprop` runs on NumPy's threads. Keeping the update there too stops torch's
    threads from competing with them.
    """
    return values.numpy() if numpy_can_view(values) else values
