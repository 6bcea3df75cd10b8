"""The update step: descend, decay, project, average. It never reads the device."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from torch import nn

from skrobust._fit.plan import Plan
from skrobust._fit.step.flat import FlatParameters, namespace, quickest_view
from skrobust.nn import count_members, weight_limits, weight_matrices

_STEPS_BETWEEN_INPUT_RATES = 16
# A rule passes over its vectors a dozen times, so a CPU takes them in pieces that stay
# in its cache.
_PIECE = 2**15


class ProjectedOptimizer(torch.optim.Optimizer, ABC):
    """Keep a module's weight matrices inside a ball while a subclass's rule descends.

    With `ema_decay`, the module holds the moving average except within
    `live_weights`. Validation, callbacks and predictions so all see the same weights.
    """

    moment_names: tuple[str, ...]

    def __init__(
        self,
        module: nn.Module,
        radius: float | None,
        plan: Plan,
        **options: Any,
    ) -> None:
        self.flat = flat = FlatParameters(module)
        options |= {
            "lr": float(plan.learning_rate_init),
            "l2": 0.0,
            "weight_decay": float(plan.weight_decay),
            "ema_decay": float(plan.ema_decay or 0),
        }
        super().__init__([flat.values], options)
        self._values = quickest_view(flat.values)
        self._gradient = quickest_view(flat.gradient)
        self._n_members = count_members(module)
        self._matrices = [
            quickest_view(w.view(self._n_members, -1))
            for w in flat.matrices(flat.values)
        ]
        self._xp = namespace(self._values)
        size = len(flat.values)
        length = _PIECE if self._xp is np else size
        self._pieces = [slice(at, at + length) for at in range(0, size, length)]
        self._radius = radius and quickest_view(flat.values.new_tensor(radius))
        norms = flat.values.new_empty(len(self._matrices), self._n_members, 1)
        self._norms = quickest_view(norms)
        self._limits = [
            quickest_view(torch.cat([matrix.flatten() for matrix in matrices]))
            for matrices in weight_limits(module)
        ]
        self._project()
        self.memory.update(
            {n: torch.zeros_like(flat.values) for n in self.moment_names}
        )
        self.memory["steps"] = 0
        if options["ema_decay"]:
            self.memory["other_weights"] = flat.with_statistics.clone()

    def add_param_group(self, param_group: dict[str, Any]) -> None:
        """torch's own imports its compiler, which takes seconds."""
        self.param_groups.append(self.defaults | param_group)

    @property
    def memory(self) -> dict[str, Any]:
        """What one update leaves for the next: vectors, and the count of steps."""
        return self.state[self.flat.values]

    def recall(self, memory: dict[str, Any]) -> None:
        """Take over what applies of an earlier optimizer's memory."""
        # L-BFGS takes no steps, and leaves a memory that is out of date.
        if not (memory.get("steps") and set(self.moment_names) <= set(memory)):
            return
        self.memory["steps"] = memory["steps"]
        for name in (self.memory.keys() & memory.keys()) - {"steps"}:
            self.memory[name].copy_(memory[name])

    def step(self, closure: None = None) -> None:  # type: ignore[override]
        self.update()

    def update(self) -> None:
        """Do `step` without torch's profiler and hooks. Overwrites the gradient."""
        options, memory = self.param_groups[0], self.memory
        steps = memory["steps"] = memory["steps"] + 1
        rate = self._descent_rate(options, steps)
        moments = [quickest_view(memory[name]) for name in self.moment_names]
        for piece in self._pieces:
            values, gradient = self._values[piece], self._gradient[piece]
            weights = self.flat.matrix_values[piece]
            if options["l2"]:
                pulled = gradient[: len(weights)]
                pulled += options["l2"] * weights
            if options["weight_decay"]:
                weights *= 1 - options["lr"] * options["weight_decay"]
            values -= self._displacement(
                options, rate, piece, gradient, *(m[piece] for m in moments)
            )
        self._project()
        if options["ema_decay"]:
            average = quickest_view(memory["other_weights"])
            # A short memory at first, or a short fit would return its first weights.
            kept = min(options["ema_decay"], steps / (steps + 9))
            average *= kept
            average += (1 - kept) * quickest_view(self.flat.with_statistics)

    @abstractmethod
    def _descent_rate(self, options: dict[str, Any], steps: int) -> float:
        """Return the rate that `_displacement` gets at this step."""

    @abstractmethod
    def _displacement(
        self, options: dict[str, Any], rate: float, piece: slice, *vectors: Any
    ) -> Any:
        """Return what to subtract from a piece, given its gradient and its moments."""

    def _project(self) -> None:
        if self._limits:
            weights = self.flat.matrix_values
            self._xp.maximum(weights, self._limits[0], out=weights)
            self._xp.minimum(weights, self._limits[1], out=weights)
        if self._radius is None:
            return
        xp, norms = self._xp, self._norms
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
        if self.param_groups[0]["ema_decay"]:
            ours, other = self.flat.with_statistics, self.memory["other_weights"]
            kept = ours.clone()
            ours.copy_(other)
            other.copy_(kept)


class Adam(ProjectedOptimizer):
    """Kingma and Ba's rule, with `epsilon` where scikit-learn puts it.

    With `standardize`, an MLP's weights on each input move at a rate that grows with
    their size. That is how they would move under a learnt scale for each input, as in
    RealMLP: inputs that matter take over the ball, and noise fades.
    """

    moment_names = ("mean", "mean_square")

    def __init__(self, module: nn.Module, radius: float | None, plan: Plan) -> None:
        betas = float(plan.beta_1), float(plan.beta_2)
        super().__init__(module, radius, plan, betas=betas, eps=float(plan.epsilon))
        self._first_shape, self._focused = None, plan.focused
        if plan.standardize and getattr(module, "n_hidden_layers", None):
            n_inputs = weight_matrices(module)[0].shape[1]
            self._first_shape = self._n_members, -1, n_inputs
            rates = self.flat.values.new_ones(self._n_members * n_inputs)
            self.memory["input_rates"] = rates
        self._weight_rates: Any = None

    def _descent_rate(self, options: dict[str, Any], steps: int) -> float:
        is_due = steps % _STEPS_BETWEEN_INPUT_RATES == 1
        if self._first_shape and (is_due or self._weight_rates is None):
            self._spread_input_rates(renew=is_due)
        beta_1, beta_2 = options["betas"]
        unbiased = math.sqrt(1 - beta_2**steps) / (1 - beta_1**steps)
        return options["lr"] * unbiased * (1 - beta_1) / math.sqrt(1 - beta_2)

    def _spread_input_rates(self, renew: bool) -> None:
        xp, shape = self._xp, self._first_shape
        rates = quickest_view(self.memory["input_rates"]).reshape(shape)
        if renew:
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

    def _displacement(
        self, options: dict[str, Any], rate: float, piece: slice, *vectors: Any
    ) -> Any:
        # Each pass over the vector counts on a small network. So the moments lack their
        # factor 1 - beta, and the gradient's buffer is reused.
        (beta_1, beta_2), (work, mean, square) = options["betas"], vectors
        mean *= beta_1
        mean += work
        work *= work
        square *= beta_2
        square += work
        self._xp.sqrt(square, out=work)
        work += options["eps"] / math.sqrt(1 - beta_2)
        self._xp.divide(mean, work, out=work)
        work *= rate
        if self._first_shape:
            work *= self._weight_rates[piece]
        return work


class Momentum(ProjectedOptimizer):
    """Gradient descent with classical or Nesterov momentum."""

    moment_names = ("velocity",)

    def __init__(self, module: nn.Module, radius: float | None, plan: Plan) -> None:
        momentum, nesterov = float(plan.momentum), bool(plan.nesterovs_momentum)
        super().__init__(module, radius, plan, momentum=momentum, nesterov=nesterov)

    def _descent_rate(self, options: dict[str, Any], steps: int) -> float:
        # The gradient is that of the members' mean loss.
        return options["lr"] * self._n_members

    def _displacement(
        self, options: dict[str, Any], rate: float, piece: slice, *vectors: Any
    ) -> Any:
        descent, velocity = vectors
        descent *= rate
        velocity *= options["momentum"]
        velocity += descent
        if not options["nesterov"]:
            return velocity
        descent += options["momentum"] * velocity
        return descent
