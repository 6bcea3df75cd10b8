"""A module's parameters in one buffer."""

from types import ModuleType
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from skrobust.nn import weight_matrices


class FlatParameters:
    """Turn a module's parameters, and their gradients, into views of one vector.

    An update is then a few operations on that vector, however many layers there are.
    The weight matrices come first. In `with_statistics`, batch normalisation's running
    statistics follow the parameters, so that a moving average can cover both.
    """

    def __init__(self, module: nn.Module) -> None:
        matrices = weight_matrices(module)
        others = [p for p in module.parameters() if p.requires_grad and p.ndim < 2]
        self.parameters = parameters = matrices + others
        self._frozen = [p for p in module.parameters() if not p.requires_grad]
        sizes = [p.numel() for p in parameters]
        statistics = [b for name, b in module.named_buffers() if "running_" in name]
        statistic_sizes = [b.numel() for b in statistics]
        self.with_statistics = parameters[0].new_empty(sum(sizes + statistic_sizes))
        self.values, *views = self.with_statistics.split([sum(sizes), *statistic_sizes])
        for statistic, view in zip(statistics, views, strict=True):
            statistic.data = view.view_as(statistic).copy_(statistic)
        self.gradient = torch.zeros_like(self.values)
        self.matrix_sizes = sizes[: len(matrices)]
        self.matrix_values = quickest_view(self.values[: sum(self.matrix_sizes)])
        pieces = self.values.split(sizes), self.gradient.split(sizes)
        for parameter, values, gradient in zip(parameters, *pieces, strict=True):
            layout = parameter.shape, torch.empty_like(parameter).stride()
            parameter.data = values.as_strided(*layout).copy_(parameter.detach())
            parameter.grad = gradient.as_strided(*layout)

    def check_still_trainable(self) -> None:
        """Refuse a change to what is trained, which the buffer cannot follow."""
        thawed = any(p.requires_grad for p in self._frozen)
        if thawed or not all(p.requires_grad for p in self.parameters):
            raise ValueError(
                "A callback froze or unfroze parameters. Set requires_grad on your "
                "own module before fit instead."
            )

    def matrices(self, vector: Tensor) -> tuple[Tensor, ...]:
        """Return the pieces of a vector laid out like `values` that are matrices."""
        return vector[: sum(self.matrix_sizes)].split(self.matrix_sizes)

    def l2_penalty(self, strength: float) -> Tensor:
        """Return half the sum of squares of all weight matrices, times `strength`."""
        return strength / 2 * self.values[: sum(self.matrix_sizes)].square().sum()

    def l2_gradient(self, strength: float) -> Any:
        return strength * self.matrix_values


def quickest_view(tensor: Tensor) -> Any:
    """Return a CPU tensor's memory as a NumPy array, and any other tensor itself.

    The tuned gradients run on NumPy's threads. Keeping the update there too stops
    torch's threads from competing with them.
    """
    return (
        tensor.numpy() if tensor.is_cpu and tensor.dtype != torch.bfloat16 else tensor
    )


def namespace(view: Any) -> ModuleType:
    """Return the library of a `quickest_view`."""
    return np if isinstance(view, np.ndarray) else torch
