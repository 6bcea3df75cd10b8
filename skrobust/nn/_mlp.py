"""The multi-layer perceptron."""

from collections.abc import Callable, Sequence
from functools import partial

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from skrobust.nn._ramps import Ramps

LEAKY_SLOPE = 0.01
PIECEWISE_LINEAR = ("relu", "leaky_relu", "identity")

ACTIVATIONS: dict[str, Callable[[Tensor], Tensor]] = {
    "identity": torch.positive,
    "logistic": torch.sigmoid,
    "tanh": torch.tanh,
    "relu": torch.relu,
    "leaky_relu": partial(F.leaky_relu, negative_slope=LEAKY_SLOPE),
}


class MLP(nn.Module):
    """A fully connected network with a linear last layer.

    It computes in the dtype of its input, so weights trained in float32 can predict
    in float64. It draws no random numbers: the caller gives the first weights.

    Parameters
    ----------
    weights : sequence of Tensor of shape (fan_out, fan_in)
        One matrix a layer.
    biases : sequence of Tensor of shape (fan_out,), or None
        One vector a layer, or None for a network without biases.
    activation : {"relu", "leaky_relu", "tanh", "logistic", "identity"}
        The activation of the hidden layers. Leaky ReLU has slope 0.01 below zero.
    ramps : Ramps or None, default=None
        A fixed encoding of the inputs, ahead of the first layer.

    Attributes
    ----------
    directions : tuple of int, or None
        For each input 1 if the outputs must rise with it, -1 if they must fall, or 0.
        The estimators set it from `monotonic_cst`, and their training keeps the weights
        to it. `forward` does not read it.
    """

    directions: tuple[int, ...] | None = None

    def __init__(
        self,
        weights: Sequence[Tensor],
        biases: Sequence[Tensor] | None,
        activation: str = "relu",
        ramps: Ramps | None = None,
    ) -> None:
        super().__init__()
        if activation not in ACTIVATIONS:
            raise ValueError(
                f"activation must be one of {list(ACTIVATIONS)}, got {activation!r}."
            )
        self.activation = activation
        self.ramps = ramps
        self.layers = nn.ModuleList(
            _Affine(weight, None if biases is None else biases[index])
            for index, weight in enumerate(weights)
        )

    @property
    def n_hidden_layers(self) -> int:
        """The number of layers that an activation follows."""
        return len(self.layers) - 1

    def forward(self, inputs: Tensor) -> Tensor:
        """Map (n_rows, n_inputs) to (n_rows, n_outputs)."""
        activate = ACTIVATIONS[self.activation]
        if self.ramps is not None:
            inputs = self.ramps(inputs)
        *hidden, last = self.layers
        for layer in hidden:
            inputs = activate(layer(inputs))
        return last(inputs)

    def extra_repr(self) -> str:
        return f"activation={self.activation!r}"


class _Affine(nn.Module):
    def __init__(self, weight: Tensor, bias: Tensor | None) -> None:
        super().__init__()
        self.weight = nn.Parameter(weight.contiguous())
        self.bias = None if bias is None else nn.Parameter(bias)

    def forward(self, inputs: Tensor) -> Tensor:
        bias = None if self.bias is None else self.bias.to(inputs.dtype)
        return F.linear(inputs, self.weight.to(inputs.dtype), bias)

    def extra_repr(self) -> str:
        fan_out, fan_in = self.weight.shape
        return f"{fan_in} -> {fan_out}, bias={self.bias is not None}"
