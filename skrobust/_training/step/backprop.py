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
    Members,
    Ramps,
    count_members,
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
    def __init__(self, layer: Any, n_members: int) -> None:
        def view(tensor: Tensor, *shape: int) -> NDArray:
            return tensor.detach().numpy().reshape(n_members, *shape)

        shape = -1, layer.weight.shape[1]
        self.weight, self.weight_gradient = (
            view(layer.weight, *shape),
            view(layer.weight.grad, *shape),
        )
        self.bias = None if layer.bias is None else view(layer.bias, 1, -1)
        self.bias_gradient = None if layer.bias is None else view(layer.bias.grad, -1)

    def back(self, delta: NDArray) -> NDArray:
        """Return the derivative in the layer's input."""
        # `matmul` does not use BLAS for an inner size of one.
        return delta * self.weight if delta.shape[-1] == 1 else delta @ self.weight


class _Encoder:
    """`Ramps` as products and clips, with the inputs themselves as endless ramps."""

    def __init__(self, ramps: Ramps, n_inputs: int) -> None:
        slopes, columns = ramps.slopes.numpy(), ramps.columns.numpy()
        identity = np.eye(n_inputs, dtype=slopes.dtype)
        endless = np.full(n_inputs, np.inf, dtype=slopes.dtype)
        # The input that each encoded value reads, as a position and as a matrix.
        self._columns = np.r_[np.arange(n_inputs), columns]
        self.owners = identity[:, self._columns]

        def padded(for_inputs: Any, values: NDArray) -> NDArray:
            return np.r_[np.broadcast_to(for_inputs, n_inputs), values].astype(
                slopes.dtype
            )

        self._slopes = padded(1, slopes)
        self._starts = padded(-endless, ramps.starts.numpy())
        self._ends = padded(endless, ramps.ends.numpy())
        self._at_zero = np.zeros_like(self._starts).clip(self._starts, self._ends)
        tails = (
            np.zeros((3, len(slopes))) if ramps.tails is None else ramps.tails.numpy()
        )
        self._lows, self._highs, self._tail_slopes = (padded(0, row) for row in tails)

    def __call__(self, X: NDArray) -> NDArray:
        cells = X.take(self._columns, axis=1)
        encoded = np.minimum(np.maximum(cells, self._starts), self._ends)
        encoded -= self._at_zero
        encoded *= self._slopes
        cells -= np.minimum(np.maximum(cells, self._lows), self._highs)
        cells *= self._tail_slopes
        encoded += cells
        return encoded

    def jacobian(self, X: NDArray) -> NDArray:
        """Return each encoded value's slope in its own input."""
        cells = X.take(self._columns, axis=1)
        rises = (self._starts <= cells) & (cells <= self._ends)
        in_tail = (cells < self._lows) | (self._highs < cells)
        return rises * self._slopes + in_tail * self._tail_slopes


class Backprop:
    """Compute what `Autograd` does, for an MLP whose parameters are flat."""

    @staticmethod
    def covers(module: Any, objective: Objective) -> bool:
        """This repeats the MLP's own `forward`, so a subclass will not do."""
        if type(module) not in (MLP, Members) or not is_listed(objective.loss):
            return False
        if not all(p.is_cpu and p.requires_grad for p in module.parameters()):
            return False
        return (penalty := objective.penalty) is None or (
            isinstance(penalty, GradientPenalty)
            and penalty.transport_norm == "l2"
            and hasattr(objective.loss, "curvature")
            and module.activation in PIECEWISE_LINEAR
        )

    def __init__(self, module: MLP, objective: Objective) -> None:
        self._layers = [_Layer(layer, count_members(module)) for layer in module.layers]
        self._activation = _ACTIVATIONS[module.activation]
        self._encoder = None
        if module.ramps is not None:
            n_inputs = self._layers[0].weight.shape[2] - len(module.ramps.columns)
            self._encoder = _Encoder(module.ramps, n_inputs)
        self._objective = objective
        self._penalty: Any = objective.penalty
        scale = objective.perturbation_scale
        self._squared_scale = None if scale is None else scale.numpy() ** 2

    def __call__(self, batch: Batch, times: int = 1) -> tuple[Tensor, float]:
        *inputs, last = self._forward(X := batch.X.numpy())
        output = torch.from_numpy(last.reshape(-1, last.shape[2]))
        slopes = list(map(self._activation.slope_at_output, inputs[1:]))
        loss: Any = self._objective.in_force
        delta = loss.gradient(output, batch.y).numpy().reshape(last.shape)
        share = 1 / len(output)
        if batch.weight is not None:
            share = batch.weight.numpy().reshape(len(last), -1, 1) / len(output)
        if self._penalty is None or not times:
            self._store(self._backward(delta * share, slopes), inputs)
            return output, 0.0

        # The activations' slopes are locally constant, so the input gradient is linear
        # in each matrix and in the last delta. The penalty's derivative in it, sent
        # forward as a tangent, gives the derivatives in both.
        deltas = self._backward(delta, slopes)
        input_gradient = self._layers[0].back(deltas[0])
        if self._encoder is not None:
            input_gradient *= (jacobian := self._encoder.jacobian(X))
            input_gradient = input_gradient @ self._encoder.owners.T
        tangent = input_gradient * (2 * times * self._penalty.strength * share)
        if self._squared_scale is not None:
            tangent *= self._squared_scale
        penalty = float(np.vdot(tangent, input_gradient)) / 2
        if self._encoder is not None:
            tangent = tangent @ self._encoder.owners
            tangent *= jacobian
        *tangents, direction = self._forward_tangent(tangent, slopes)
        direction = torch.from_numpy(direction.reshape(output.shape))
        bend = loss.curvature(output, batch.y, direction).numpy().reshape(last.shape)
        self._store(self._backward(delta * share + bend, slopes), inputs)
        for layer, layer_delta, layer_tangent in zip(
            self._layers, deltas, tangents, strict=True
        ):
            layer.weight_gradient += layer_delta.mT @ layer_tangent
        return output, penalty

    def _forward(self, X: NDArray) -> list[NDArray]:
        """Return each layer's input, and then the output."""
        values = [X if self._encoder is None else self._encoder(X)]
        for layer in self._layers:
            z = values[-1] @ layer.weight.mT
            if layer.bias is not None:
                z += layer.bias
            if layer is not self._layers[-1]:
                self._activation.apply_in_place(z)
            values.append(z)
        return values

    def _forward_tangent(self, tangent: NDArray, slopes: list[Any]) -> list[Any]:
        """Return how `_forward`'s values move when its input moves along `tangent`."""
        tangents = [tangent]
        for layer, slope in zip(self._layers, slopes, strict=False):
            tangents.append(tangents[-1] @ layer.weight.mT)
            tangents[-1] *= slope
        return [*tangents, tangents[-1] @ self._layers[-1].weight.mT]

    def _backward(self, delta: NDArray, slopes: list[Any]) -> list[NDArray]:
        """Return every layer's delta, given the last one's."""
        deltas = [delta]
        for layer, slope in zip(self._layers[:0:-1], slopes[::-1], strict=True):
            deltas.append(layer.back(deltas[-1]))
            deltas[-1] *= slope
        return deltas[::-1]

    def _store(self, deltas: list[NDArray], inputs: list[NDArray]) -> None:
        ones = np.ones(deltas[0].shape[1], deltas[0].dtype)
        for layer, delta, layer_input in zip(self._layers, deltas, inputs, strict=True):
            np.matmul(delta.mT, layer_input, out=layer.weight_gradient)
            if layer.bias is not None:
                np.matmul(ones, delta, out=layer.bias_gradient)
