"""One step of a torch module: its flat parameters, gradients and optimizer."""

from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from skrobust._arrays import cast_like
from skrobust._fit.backends.torch.net import Criterion
from skrobust._fit.backends.torch.optimizers import FlatWeights, Optimizer
from skrobust._fit.rows import Batch
from skrobust._loss.penalties import input_gradients
from skrobust._model.module import checked_outputs, weight_matrices
from skrobust.nn import MLP, Members
from skrobust.nn._converting import perceptron_of


def flatten(module: nn.Module, n_members: int, device: torch.device) -> FlatWeights:
    """Move a module, and make its parameters and gradients views of one vector."""
    # A subclass may have another `forward`.
    is_plain = type(module) is (MLP if n_members == 1 else Members)
    is_whole = all(parameter.requires_grad for parameter in module.parameters())
    like = perceptron_of(module) if is_plain and is_whole else None
    module.to(device)
    matrices = weight_matrices(module)
    others = [p for p in module.parameters() if p.requires_grad and p.ndim < 2]
    trained = matrices + others
    sizes = [p.numel() for p in trained]
    statistics = [b for name, b in module.named_buffers() if "running_" in name]
    statistic_sizes = [b.numel() for b in statistics]
    whole = trained[0].new_empty(sum(sizes + statistic_sizes))
    values, *views = whole.split([sum(sizes), *statistic_sizes])
    for statistic, view in zip(statistics, views, strict=True):
        statistic.data = view.view_as(statistic).copy_(statistic)
    gradient = torch.zeros_like(values)
    pieces = zip(trained, values.split(sizes), gradient.split(sizes), strict=True)
    for parameter, own_values, own_gradient in pieces:
        layout = parameter.shape, torch.empty_like(parameter).stride()
        parameter.data = own_values.as_strided(*layout).copy_(parameter.detach())
        parameter.grad = own_gradient.as_strided(*layout)
    return FlatWeights(values, gradient, sizes[: len(matrices)], whole, like)


class TorchOptimizer(torch.optim.Optimizer):
    """Lets schedulers and checkpoints reach an `Optimizer`'s options and memory."""

    def __init__(self, rule: Optimizer) -> None:
        super().__init__([rule.flat.values], rule.options)
        self.rule, self.state[rule.flat.values] = rule, rule.memory
        rule.options = self.param_groups[0]

    def add_param_group(self, param_group: dict[str, Any]) -> None:
        """torch's own imports its compiler, which takes seconds."""
        self.param_groups.append(self.defaults | param_group)

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        super().load_state_dict(state_dict)
        self.rule.options = self.param_groups[0]
        self.rule.memory = self.state[self.rule.flat.values]

    def step(self, closure: None = None) -> None:  # type: ignore[override]
        self.rule.update()


class Autograd:
    """The general computation, and the reference for the kernel."""

    def __init__(self, module: Any, flat: FlatWeights, criterion: Criterion) -> None:
        self._module, self._flat, self._criterion = module, flat, criterion
        scale = criterion.objective.perturbation_scale
        self._scale = None if scale is None else cast_like(scale, flat.values)

    @torch.enable_grad()
    def __call__(self, batch: Batch, times: int = 1) -> tuple[Tensor, Tensor | float]:
        """Store the gradient of the mean weighted loss, plus `times` the penalty.

        Return the outputs, one member's after the other's, and that penalty.
        """
        penalty = self._criterion.objective.penalty if times else None
        inputs, weight, n_members = batch.X, batch.weight, len(batch.y) // len(batch.X)
        if penalty is not None:
            if n_members > 1:  # Each has its own gradient in a row.
                inputs = inputs.expand(n_members, -1, -1)
            inputs = inputs.detach().requires_grad_()
        if n_members > 1:
            output = self._module.each(inputs).flatten(0, 1)
        else:
            output = checked_outputs(self._module(inputs), batch.y.shape)
        losses = self._criterion(output, batch.y)
        total = (losses if weight is None else losses * weight).mean()
        self._flat.gradient.zero_()
        if penalty is None:
            total.backward()
            return output.detach(), 0.0
        try:
            gradients = input_gradients(losses, inputs, create_graph=True)
            if self._scale is not None:
                gradients = gradients * self._scale
            if n_members == 1:
                term = times * penalty(gradients, weight)
            else:
                own = [None] * n_members if weight is None else weight.chunk(n_members)
                term = times / n_members * sum(map(penalty, gradients, own))
            (total + term).backward()
        except torch.OutOfMemoryError:
            raise
        except RuntimeError as error:
            raise ValueError(
                "The penalty on input gradients differentiates the module and the loss "
                f"twice, and torch could not: {error} Set lambda_grad=0 and no "
                "wasserstein_radius, or replace that operation."
            ) from error
        return output.detach(), term.detach()


class Dropout(NamedTuple):
    """Unlike torch's own, it leaves the global generator alone."""

    kept: float
    generator: torch.Generator

    def __call__(self, values: Tensor) -> Tensor:
        mask = torch.empty_like(values).bernoulli_(self.kept, generator=self.generator)
        return values * mask / self.kept
