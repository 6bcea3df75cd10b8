"""The built-in MLP's gradients on a CPU, derived by hand.

On a small network autograd's bookkeeping costs more than the arithmetic. This runs on
NumPy views of the parameters, since a call to NumPy costs less than one to torch.

A `delta` is the derivative of each row's loss in one layer's output, before the
activation.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.special import expit
from torch import Tensor

from skrobust._model.losses import is_listed
from skrobust._training.objective import Objective
from skrobust._training.rows import Batch
from skrobust.nn import (
    LEAKY_SLOPE,
    MLP,
    PIECEWISE_LINEAR,
    GradientPenalty,
    Ramps,
)


class _Activation(NamedTuple):
    apply_in_place: Callable[[NDArray], Any]
    slope_at_output: Callable[[NDArray], Any]


_ACTIVATIONS = {
    "identity": _Activation(lambda z: z, lambda h: 1),
    "logistic": _Activation(lambda z: expit(z, out=z), lambda h: h * (1 - h)),
    "tanh": _Activation(lambda z: np.tanh(z, out=z), lambda h: 1 - h * h),
    "relu": _Activation(
        lambda z: np.maximum(z, np.zeros(z.shape, z.dtype), out=z),
        lambda h: (h > 0).astype(h.dtype),
    ),
    "leaky_relu": _Activation(
        lambda z: np.maximum(z, LEAKY_SLOPE * z, out=z),
        lambda h: (h > 0).astype(h.dtype) * (1 - LEAKY_SLOPE) + LEAKY_SLOPE,
    ),
}


class _Layer:
    def __init__(self, layer: Any) -> None:
        self.weight = layer.weight.detach().numpy()
        self.weight_gradient = layer.weight.grad.numpy()
        self.bias = None if layer.bias is None else layer.bias.detach().numpy()
        self.bias_gradient = None if layer.bias is None else layer.bias.grad.numpy()


class _Encoder:
    """`Ramps` as a product and a clip, with the inputs themselves as endless ramps."""

    def __init__(self, ramps: Ramps, n_inputs: int) -> None:
        slopes = ramps.slopes.numpy()
        identity = np.eye(n_inputs, dtype=slopes.dtype)
        endless = np.full(n_inputs, np.inf, dtype=slopes.dtype)
        self._matrix = np.hstack(
            [identity, identity[:, ramps.columns.numpy()] * slopes]
        )
        self._lows = np.r_[-endless, ramps.starts.numpy() * slopes]
        self._highs = np.r_[endless, ramps.ends.numpy() * slopes]
        self._at_zero = np.zeros_like(self._lows).clip(self._lows, self._highs)

    def __call__(self, X: NDArray) -> NDArray:
        encoded = np.dot(X, self._matrix)
        np.maximum(encoded, self._lows, out=encoded)
        np.minimum(encoded, self._highs, out=encoded)
        encoded -= self._at_zero
        return encoded


class Backprop:
    """Compute what `Autograd` does, for an MLP whose parameters are flat."""

    @staticmethod
    def covers(module: Any, objective: Objective) -> bool:
        """This repeats the MLP's own `forward`, so a subclass will not do."""
        if type(module) is not MLP or not is_listed(objective.loss):
            return False
        if not all(p.is_cpu and p.requires_grad for p in module.parameters()):
            return False
        return (penalty := objective.penalty) is None or (
            isinstance(penalty, GradientPenalty)
            and penalty.transport_norm == "l2"
            and hasattr(objective.loss, "curvature")
            and module.activation in PIECEWISE_LINEAR
            and module.ramps is None
        )

    def __init__(self, module: MLP, objective: Objective) -> None:
        self._layers = [_Layer(layer) for layer in module.layers]
        self._activation = _ACTIVATIONS[module.activation]
        self._encoder = None
        if module.ramps is not None:
            n_inputs = self._layers[0].weight.shape[1] - len(module.ramps.columns)
            self._encoder = _Encoder(module.ramps, n_inputs)
        self._objective = objective
        self._penalty: Any = objective.penalty
        scale = objective.perturbation_scale
        self._squared_scale = None if scale is None else scale.numpy() ** 2

    def __call__(self, batch: Batch) -> tuple[Tensor, float]:
        *inputs, last = self._forward(batch.X.numpy())
        output = torch.from_numpy(last)
        slopes = list(map(self._activation.slope_at_output, inputs[1:]))
        loss: Any = self._objective.in_force
        delta = loss.gradient(output, batch.y).numpy()
        share = 1 / len(delta)
        if batch.weight is not None:
            share = batch.weight.numpy()[:, None] / len(delta)
        if self._penalty is None:
            self._store(self._backward(delta * share, slopes), inputs)
            return output, 0.0

        # The activations' slopes are locally constant, so the input gradient is linear
        # in each matrix and in the last delta. The penalty's derivative in it, sent
        # forward as a tangent, gives the derivatives in both.
        deltas = self._backward(delta, slopes)
        input_gradient = np.dot(deltas[0], self._layers[0].weight)
        tangent = input_gradient * (2 * self._penalty.strength * share)
        if self._squared_scale is not None:
            tangent *= self._squared_scale
        penalty = float(np.vdot(tangent, input_gradient)) / 2
        *tangents, direction = self._forward_tangent(tangent, slopes)
        bend = loss.curvature(output, batch.y, torch.from_numpy(direction))
        self._store(self._backward(delta * share + bend.numpy(), slopes), inputs)
        for layer, layer_delta, layer_tangent in zip(
            self._layers, deltas, tangents, strict=True
        ):
            layer.weight_gradient += np.dot(layer_delta.T, layer_tangent)
        return output, penalty

    def _forward(self, X: NDArray) -> list[NDArray]:
        """Return each layer's input, and then the output."""
        values = [X if self._encoder is None else self._encoder(X)]
        for layer in self._layers:
            z = np.dot(values[-1], layer.weight.T)
            if layer.bias is not None:
                z += layer.bias
            if layer is not self._layers[-1]:
                self._activation.apply_in_place(z)
            values.append(z)
        return values

    def _forward_tangent(self, tangent: NDArray, slopes: list[Any]) -> list[NDArray]:
        """Return how `_forward`'s values move when its input moves along `tangent`."""
        tangents = [tangent]
        for layer, slope in zip(self._layers, slopes, strict=False):
            tangents.append(np.dot(tangents[-1], layer.weight.T))
            tangents[-1] *= slope
        return [*tangents, np.dot(tangents[-1], self._layers[-1].weight.T)]

    def _backward(self, delta: NDArray, slopes: list[Any]) -> list[NDArray]:
        """Return every layer's delta, given the last one's."""
        deltas = [delta]
        for layer, slope in zip(self._layers[:0:-1], slopes[::-1], strict=True):
            deltas.append(np.dot(deltas[-1], layer.weight))
            deltas[-1] *= slope
        return deltas[::-1]

    def _store(self, deltas: list[NDArray], inputs: list[NDArray]) -> None:
        ones = np.ones(len(deltas[0]), deltas[0].dtype)
        for layer, delta, layer_input in zip(self._layers, deltas, inputs, strict=True):
            np.dot(delta.T, layer_input, out=layer.weight_gradient)
            if layer.bias is not None:
                np.dot(ones, delta, out=layer.bias_gradient)
