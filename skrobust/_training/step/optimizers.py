"""The update step: descend, decay, project, average. It never reads the device."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import nn

from skrobust._training.plan import Plan
from skrobust._training.step.flat import FlatParameters, namespace, quickest_view
from skrobust.nn import count_members, project_in_place, weight_limits, weight_matrices

_STEPS_BETWEEN_INPUT_RATES = 16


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
        self._radius = radius and quickest_view(flat.values.new_tensor(radius))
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
        """Do `step` without the profiler and hooks that torch wraps around it."""
        options, memory = self.param_groups[0], self.memory
        memory["steps"] += 1
        if options["l2"]:
            pull = self.flat.l2_gradient(options["l2"])
            self._gradient[: len(pull)] += pull
        if options["weight_decay"]:
            self.flat.matrix_values *= 1 - options["lr"] * options["weight_decay"]
        self._values -= self._displacement(options, memory)
        self._project()
        if options["ema_decay"]:
            # A short memory at first, or a short fit would return its first weights.
            decay = min(options["ema_decay"], memory["steps"] / (memory["steps"] + 9))
            average = quickest_view(memory["other_weights"])
            average *= decay
            average += (1 - decay) * quickest_view(self.flat.with_statistics)

    @abstractmethod
    def _displacement(self, options: dict[str, Any], memory: dict[str, Any]) -> Any:
        """Return what to subtract from the weights. May overwrite the gradient."""

    def _project(self) -> None:
        if self._limits:
            weights = self.flat.matrix_values
            self._xp.maximum(weights, self._limits[0], out=weights)
            self._xp.minimum(weights, self._limits[1], out=weights)
        if self._radius is not None:
            for weight in self._matrices:
                project_in_place(weight, self._radius, self._xp)

    @contextmanager
    def live_weights(self) -> Iterator[None]:
        self._swap_weights()
        try:
            yield
        finally:
            self._swap_weights()

    def _swap_weights(self) -> None:
        if self.param_groups[0]["ema_decay"]:
            other = self.memory["other_weights"]
            self.memory["other_weights"] = self.flat.with_statistics.clone()
            self.flat.with_statistics.copy_(other)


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

    def _displacement(self, options: dict[str, Any], memory: dict[str, Any]) -> Any:
        (beta_1, beta_2), steps = options["betas"], memory["steps"]
        mean, square = (quickest_view(memory[name]) for name in self.moment_names)
        # Each pass over the vector counts on a small network. So the moments lack their
        # factor 1 - beta, and the gradient's buffer is reused.
        work = self._gradient
        mean *= beta_1
        mean += work
        work *= work
        square *= beta_2
        square += work
        root = math.sqrt(1 - beta_2)
        self._xp.sqrt(square, out=work)
        work += options["eps"] / root
        self._xp.divide(mean, work, out=work)
        unbiased = math.sqrt(1 - beta_2**steps) / (1 - beta_1**steps)
        work *= options["lr"] * unbiased * (1 - beta_1) / root
        if self._first_shape is not None:
            rates = quickest_view(memory["input_rates"]).reshape(self._first_shape)
            first = self._matrices[0].reshape(self._first_shape)
            if steps % _STEPS_BETWEEN_INPUT_RATES == 1:
                norms = self._xp.sqrt((first * first).sum(1))[:, None]
                # A model that predicts a constant can decay all of them to zero.
                relative = norms / (norms.mean(2)[:, None] + 1e-30)
                rates[:] = self._xp.sqrt(relative.clip(0.1, 5))
                if self._focused:
                    rates[:] = norms / (self._xp.amax(norms, 2)[:, None] + 1e-30)
            first_step = work[: self.flat.matrix_sizes[0]].reshape(self._first_shape)
            first_step *= rates
        return work


class Momentum(ProjectedOptimizer):
    """Gradient descent with classical or Nesterov momentum."""

    moment_names = ("velocity",)

    def __init__(self, module: nn.Module, radius: float | None, plan: Plan) -> None:
        momentum, nesterov = float(plan.momentum), bool(plan.nesterovs_momentum)
        super().__init__(module, radius, plan, momentum=momentum, nesterov=nesterov)

    def _displacement(self, options: dict[str, Any], memory: dict[str, Any]) -> Any:
        velocity, descent = quickest_view(memory["velocity"]), self._gradient
        # The gradient is that of the members' mean loss.
        descent *= options["lr"] * self._n_members
        velocity *= options["momentum"]
        velocity += descent
        if not options["nesterov"]:
            return velocity
        descent += options["momentum"] * velocity
        return descent
