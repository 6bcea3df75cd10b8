"""Several perceptrons of one shape, computed as one batch."""

from collections.abc import Sequence
from typing import Any

from torch import Tensor, nn

from skrobust.nn._mlp import ACTIVATIONS, MLP
from skrobust.nn._ramps import Ramps


class Members(MLP):
    """The mean of several MLPs, which is one MLP with block-diagonal hidden layers.

    Only the blocks are stored: each layer's matrix holds the members' one below the
    other, and so does its bias.

    Parameters
    ----------
    weights : sequence of Tensor of shape (n_members, fan_out, fan_in)
        One stack of matrices a layer.
    biases : sequence of Tensor of shape (n_members, fan_out), or None
        One stack of vectors a layer, or None for networks without biases.
    activation, ramps
        As in :class:`MLP`.
    """

    def __init__(
        self,
        weights: Sequence[Tensor],
        biases: Sequence[Tensor] | None,
        activation: str = "relu",
        ramps: Ramps | None = None,
    ) -> None:
        stacked = None if biases is None else [bias.flatten() for bias in biases]
        super().__init__([w.flatten(0, 1) for w in weights], stacked, activation, ramps)
        self.n_members = len(weights[0])

    def forward(self, inputs: Tensor) -> Tensor:
        """Map (n_rows, n_inputs) to (n_rows, n_outputs)."""
        return self.each(inputs).mean(dim=0)

    def each(self, inputs: Tensor) -> Tensor:
        """Return (n_members, n_rows, n_outputs).

        The inputs have shape (n_rows, n_inputs), or (n_members, n_rows, n_inputs) to
        give each member its own.
        """
        if self.ramps is not None:
            inputs = self.ramps(inputs)
        first, *later = self.layers
        if inputs.ndim == 2:
            values = first(inputs).unflatten(1, (self.n_members, -1)).transpose(0, 1)
        else:
            values = self._blockwise(first, inputs)
        for layer in later:
            values = self._blockwise(layer, ACTIVATIONS[self.activation](values))
        return values

    def _blockwise(self, layer: Any, values: Tensor) -> Tensor:
        weight = layer.weight.to(values.dtype)
        weight = weight.view(self.n_members, -1, weight.shape[1]).mT
        if (bias := layer.bias) is None:
            return values @ weight
        return bias.to(values.dtype).view(self.n_members, 1, -1).baddbmm(values, weight)

    def extra_repr(self) -> str:
        return f"{super().extra_repr()}, n_members={self.n_members}"


def count_members(module: nn.Module) -> int:
    return module.n_members if isinstance(module, Members) else 1
