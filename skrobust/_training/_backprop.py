"""The built-in MLP's gradients on a CPU, derived by hand.

On a small network autograd's bookkeeping costs more than the arithmetic. This runs on
NumPy views of the parameters, whose calls are cheaper than torch's.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.special import expit
from torch import Tensor

from skrobust._training._objective import Objective
from skrobust._training._rows import Batch
from skrobust.nn import MLP
from skrobust.nn._mlp import LEAKY_SLOPE


class _Activation(NamedTuple):
    apply_in_place: Callable[[NDArray], Any]
    slope_at_output: Callable[[NDArray], Any]


_ACTIVATIONS = {
    "identity": _Activation(lambda z: z, lambda h: 1),
    "logistic": _Activation(lambda z: expit(z, out=z), lambda h: h * (1 - h)),
    "tanh": _Activation(lambda z: np.tanh(z, out=z), lambda h: 1 - h * h),
    "relu": _Activation(lambda z: z.clip(0, np.inf, out=z), lambda h: h > 0),
    "leaky_relu": _Activation(
        lambda z: np.maximum(z, LEAKY_SLOPE * z, out=z),
        lambda h: np.maximum(h > 0, h.dtype.type(LEAKY_SLOPE)),
    ),
}


class _Layer(NamedTuple):
    weight: NDArray
    weight_gradient: NDArray
    bias: NDArray | None
    bias_gradient: NDArray | None

    @classmethod
    def viewing(cls, layer: Any) -> "_Layer":
        weight = layer.weight.detach().numpy(), layer.weight.grad.numpy()
        if layer.bias is None:
            return cls(*weight, None, None)
        return cls(*weight, layer.bias.detach().numpy(), layer.bias.grad.numpy())


class Backprop:
    """Compute what `Autograd` does, for an MLP whose parameters are flat."""

    def __init__(self, module: MLP, objective: Objective) -> None:
        self._layers = [_Layer.viewing(layer) for layer in module.layers]
        self._activation = _ACTIVATIONS[module.activation]
        self._objective = objective

    def __call__(self, batch: Batch) -> Tensor:
        *inputs, last = self._forward(batch.X.numpy())
        output = torch.from_numpy(last)
        delta = self._objective.gradient(output, batch.y).numpy()
        if batch.weight is not None:
            delta *= batch.weight.numpy()[:, None]
        delta /= len(delta)
        for index in reversed(range(len(inputs))):
            layer = self._layers[index]
            np.dot(delta.T, inputs[index], out=layer.weight_gradient)
            if layer.bias is not None:
                np.add.reduce(delta, axis=0, out=layer.bias_gradient)
            if index:
                delta = np.dot(delta, layer.weight)
                delta *= self._activation.slope_at_output(inputs[index])
        return output

    def _forward(self, X: NDArray) -> list[NDArray]:
        """Return each layer's input, and then the output."""
        values = [X]
        for layer in self._layers:
            z = np.dot(values[-1], layer.weight.T)
            if layer.bias is not None:
                z += layer.bias
            if layer is not self._layers[-1]:
                self._activation.apply_in_place(z)
            values.append(z)
        return values
