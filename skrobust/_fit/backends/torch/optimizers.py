"""The update step: descend, decay, project, average. It never reads the device."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from skrobust._arrays import cast_like, sent
from skrobust._fit.input_rates import LEAST_KEPT, RATE_LIMITS, STEPS_BETWEEN_RATES
from skrobust._fit.stages import Stage
from skrobust._model.perceptron import Perceptron


@dataclass(frozen=True)
class FlatWeights:
    """A network's parameters as one vector, with the weight matrices first.

    An update is then a few operations, however many layers there are.
    """

    values: Tensor
    gradient: Tensor
    matrix_sizes: list[int]
    #: `values` and then batch normalisation's statistics, for a moving average of both.
    with_statistics: Tensor
    #: If they are a perceptron's, one of the same shape.
    like: Perceptron | None = None

    def limits(self) -> list[NDArray]:
        """Return the weights' least and greatest values, or nothing if all are free."""
        layers = [] if self.like is None else self.like.weight_limits()
        return [np.concatenate(side, axis=None) for side in zip(*layers, strict=True)]

    def l2_penalty(self, strength: float) -> Tensor:
        """Return half the sum of squares of all weight matrices, times `strength`."""
        return strength / 2 * (self.values[: sum(self.matrix_sizes)] ** 2).sum()


def optimizer_for(flat: FlatWeights, stage: Stage) -> "Optimizer":
    """Return a new optimizer, with what applies of the stage's earlier memory."""
    rule = Momentum if stage.plan.solver == "sgd" else Adam
    optimizer, earlier = rule(flat, stage), stage.earlier_memory
    optimizer.memory["steps"] = earlier.get("steps", 0)
    for name in (optimizer.memory.keys() & earlier.keys()) - {"steps"}:
        optimizer.memory[name][:] = cast_like(earlier[name], flat.values)
    return optimizer


class Optimizer(ABC):
    """Keep the weight matrices inside a ball while a subclass's rule descends.

    With `ema_decay`, the weights are their moving average except within `live_weights`.
    Validation, callbacks and predictions so all see the same weights.
    """

    def __init__(self, flat: FlatWeights, stage: Stage, **options: Any) -> None:
        self.flat, self._stage, plan, values = flat, stage, stage.plan, flat.values
        #: Under torch's names, since a callback may change them.
        self.options: dict[str, Any] = options | {
            "lr": float(plan.learning_rate_init),
            "l2": 0.0,
            "weight_decay": float(plan.weight_decay),
            "ema_decay": float(plan.ema_decay or 0),
        }
        self._n_members = 1 if flat.like is None else flat.like.n_members
        self._weights = values[: sum(flat.matrix_sizes)]
        matrices = self._weights.split(flat.matrix_sizes)
        self._matrices = [matrix.view(self._n_members, -1) for matrix in matrices]
        self._limits = [cast_like(side, values) for side in flat.limits()]
        self._project()

        #: What one update leaves for the next: vectors, and the count of steps.
        self.memory: dict[str, Any] = {"steps": 0}
        self.memory |= {name: torch.zeros_like(values) for name in stage.moment_names}
        if plan.ema_decay:
            self.memory["other_weights"] = flat.with_statistics.clone()
        if flat.like is not None:
            self._first = self._matrices[0].view(flat.like.weights[0].shape)
            if stage.learns_input_rates(flat.like):
                self.memory["input_rates"] = values.new_ones(self._first[:, 0].numel())
            if plan.kind.lasso:
                self._groups = sent(stage.lasso_groups(flat.like), values.device)

    def update(self) -> None:
        """Take one step, and overwrite the gradient."""
        options, memory, flat = self.options, self.memory, self.flat
        steps = memory["steps"] = memory["steps"] + 1
        if flat.like is not None and steps % STEPS_BETWEEN_RATES == 1:
            self._review_inputs()
        if options["l2"]:
            flat.gradient[: len(self._weights)].add_(self._weights, alpha=options["l2"])
        if options["weight_decay"]:
            self._weights.mul_(1 - options["lr"] * options["weight_decay"])
        self._descend(*(memory[name] for name in self._stage.moment_names))
        self._project()
        if options["ema_decay"]:
            # A short memory at first, or a short fit would return its first weights.
            kept = min(options["ema_decay"], steps / (steps + 9))
            memory["other_weights"].lerp_(flat.with_statistics, 1 - kept)

    @abstractmethod
    def _descend(self, *moments: Tensor) -> None: ...

    def _review_inputs(self) -> None:
        """Set each input's rate by its weights' norm, and take the lasso's step."""
        norms, plan = self._first.norm(dim=1), self._stage.plan
        if (rates := self.memory.get("input_rates")) is not None:
            # A model that predicts a constant can decay all of them to zero.
            relative = norms / (norms.mean(1, keepdim=True) + 1e-30)
            relative = relative.clip(*RATE_LIMITS)
            if plan.kind.is_focused:
                relative = norms / norms.amax(1, keepdim=True).clip(1e-30)
            rates.copy_(relative.flatten()).pow_(plan.kind.rate_power)
        if lasso := plan.kind.lasso:
            squares = torch.zeros_like(norms).index_add_(1, self._groups, norms**2)
            step = STEPS_BETWEEN_RATES * self.options["lr"] * lasso
            kept = 1 - step / (squares[:, self._groups].sqrt() + 1e-30)
            self._first.mul_(kept.clip(LEAST_KEPT)[:, None])

    def _project(self) -> None:
        if self._limits:
            self._weights.clamp_(*self._limits)
        if radius := self._stage.radius:
            for weight in self._matrices:
                weight.div_(weight.norm(dim=1, keepdim=True).div_(radius).clamp_(1))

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
            kept = ours.clone()
            ours[:] = other
            other[:] = kept


class Adam(Optimizer):
    """Kingma and Ba's rule, with `epsilon` where scikit-learn puts it."""

    def __init__(self, flat: FlatWeights, stage: Stage) -> None:
        plan = stage.plan
        betas = float(plan.beta_1), float(plan.beta_2)
        super().__init__(flat, stage, betas=betas, eps=float(plan.epsilon))

    def _descend(self, *moments: Tensor) -> None:
        # The moments lack their factor 1 - beta, which saves a pass over each.
        (beta_1, beta_2), steps = self.options["betas"], self.memory["steps"]
        (mean, square), work = moments, self.flat.gradient
        torch.add(work, mean, alpha=beta_1, out=mean)
        square.mul_(beta_2).addcmul_(work, work)
        torch.sqrt(square, out=work).add_(self.options["eps"] / math.sqrt(1 - beta_2))
        torch.div(mean, work, out=work)
        if (rates := self.memory.get("input_rates")) is not None:
            first = work[: self.flat.matrix_sizes[0]].view_as(self._first)
            first.mul_(rates.view(self._n_members, 1, -1))
        unbiased = math.sqrt(1 - beta_2**steps) / (1 - beta_1**steps)
        rate = self.options["lr"] * unbiased * (1 - beta_1) / math.sqrt(1 - beta_2)
        self.flat.values.sub_(work, alpha=rate)


class Momentum(Optimizer):
    """Gradient descent with classical or Nesterov momentum."""

    def __init__(self, flat: FlatWeights, stage: Stage) -> None:
        plan = stage.plan
        momentum, nesterov = float(plan.momentum), bool(plan.nesterovs_momentum)
        super().__init__(flat, stage, momentum=momentum, nesterov=nesterov)

    def _descend(self, *moments: Tensor) -> None:
        (velocity,), momentum = moments, self.options["momentum"]
        # The gradient is that of the members' mean loss.
        descent = self.flat.gradient.mul_(self.options["lr"] * self._n_members)
        torch.add(descent, velocity, alpha=momentum, out=velocity)
        if self.options["nesterov"]:
            self.flat.values.sub_(descent.add_(velocity, alpha=momentum))
        else:
            self.flat.values.sub_(velocity)
