"""The built-in MLP's gradients on a CPU, derived by hand.

On a small network autograd's bookkeeping costs more than the arithmetic. This runs on
NumPy views of the parameters, since a call to NumPy costs less than one to torch.

A layer's values have shape (n_members, n_units, n_rows), which BLAS multiplies fastest.
A `delta` is the derivative of each row's loss in one layer's output, before the
activation.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.special import expit
from torch import Tensor

from skrobust._fit.objective import Objective
from skrobust._fit.rows import Batch
from skrobust._fit.step.sparse import SparseInputs
from skrobust._model.losses import is_listed
from skrobust._model.numpy_mlp import RampEncoder
from skrobust.nn import (
    LEAKY_SLOPE,
    MLP,
    PIECEWISE_LINEAR,
    GradientPenalty,
    Members,
    count_members,
)


def _relu(z: NDArray) -> NDArray:
    slope = (z > 0).astype(z.dtype)
    z *= slope
    return slope


def _leaky_relu(z: NDArray) -> NDArray:
    slope = (z > 0).astype(z.dtype) * (1 - LEAKY_SLOPE) + LEAKY_SLOPE
    z *= slope
    return slope


#: Each is applied in place, and returns its slope.
_ACTIVATIONS: dict[str, Callable[[NDArray], Any]] = {
    "identity": lambda z: 1,
    "logistic": lambda z: expit(z, out=z) * (1 - z),
    "tanh": lambda z: 1 - np.tanh(z, out=z) ** 2,
    "relu": _relu,
    "leaky_relu": _leaky_relu,
}


class _Layer:
    def __init__(self, layer: Any, n_members: int) -> None:
        def view(tensor: Tensor, width: int) -> NDArray:
            return tensor.detach().numpy().reshape(n_members, -1, width)

        fan_in, bias = layer.weight.shape[1], layer.bias
        self.weight = view(layer.weight, fan_in)
        self.weight_gradient = view(layer.weight.grad, fan_in)
        self.bias = None if bias is None else view(bias, 1)
        self.bias_gradient = None if bias is None else view(bias.grad, 1)

    def forward(self, values: Any) -> NDArray:
        """Return the output before the activation."""
        if isinstance(values, SparseInputs):
            z = values.times(self.weight)
        else:
            z = self.weight @ values
        if self.bias is not None:
            z += self.bias
        return z

    def back(self, delta: NDArray) -> NDArray:
        """Return the derivative in the layer's input."""
        # `matmul` does not use BLAS for an inner size of one.
        return self.weight.mT * delta if delta.shape[1] == 1 else self.weight.mT @ delta

    def store(self, delta: NDArray, values: Any, ones: NDArray) -> None:
        """Write the parameters' gradients, given the layer's input."""
        if isinstance(values, SparseInputs):
            values.write_gradient(delta, self.weight_gradient)
        else:
            np.matmul(delta, values.mT, out=self.weight_gradient)
        if self.bias is not None:
            np.matmul(delta, ones, out=self.bias_gradient)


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
        self._activate = _ACTIVATIONS[module.activation]
        self._encoder = None if module.ramps is None else RampEncoder(module)
        self._objective = objective
        self._penalty: Any = objective.penalty
        scale = objective.perturbation_scale
        self._squared_scale = None if scale is None else scale.numpy()[:, None] ** 2
        #: Whether a batch's X may be a sparse tensor.
        self.reads_sparse = self._encoder is None and self._penalty is None

    def __call__(self, batch: Batch, times: int = 1) -> tuple[Tensor, float]:
        X: Any = (
            SparseInputs(batch.X) if batch.X.is_sparse else batch.X.numpy().T.copy()
        )
        (*inputs, last), slopes = self._forward(X)
        output = _by_row(last)
        loss: Any = self._objective.in_force
        delta = _by_unit(loss.gradient(output, batch.y), len(last))
        share = 1 / output.shape[0]
        if batch.weight is not None:
            share = batch.weight.numpy().reshape(len(last), 1, -1) * share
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
            input_gradient = self._encoder.owners @ input_gradient
        tangent = input_gradient * (2 * times * self._penalty.strength * share)
        if self._squared_scale is not None:
            tangent *= self._squared_scale
        penalty = float(np.vdot(tangent, input_gradient)) / 2
        if self._encoder is not None:
            tangent = tangent.take(self._encoder.columns, axis=1)
            tangent *= jacobian
        *tangents, direction = self._forward_tangent(tangent, slopes)
        bend = _by_unit(loss.curvature(output, batch.y, _by_row(direction)), len(last))
        self._store(self._backward(delta * share + bend, slopes), inputs)
        for layer, layer_delta, layer_tangent in zip(
            self._layers, deltas, tangents, strict=True
        ):
            layer.weight_gradient += layer_delta @ layer_tangent.mT
        return output, penalty

    def _forward(self, X: Any) -> tuple[list[Any], list[Any]]:
        """Return the layers' inputs and the output, and the activations' slopes."""
        values, slopes = [X if self._encoder is None else self._encoder(X)], []
        for layer in self._layers[:-1]:
            values.append(layer.forward(values[-1]))
            slopes.append(self._activate(values[-1]))
        return [*values, self._layers[-1].forward(values[-1])], slopes

    def _forward_tangent(self, tangent: NDArray, slopes: list[Any]) -> list[Any]:
        """Return how `_forward`'s values move when its input moves along `tangent`."""
        tangents = [tangent]
        for layer, slope in zip(self._layers, slopes, strict=False):
            tangents.append(layer.weight @ tangents[-1])
            tangents[-1] *= slope
        return [*tangents, self._layers[-1].weight @ tangents[-1]]

    def _backward(self, delta: NDArray, slopes: list[Any]) -> list[NDArray]:
        """Return every layer's delta, given the last one's."""
        deltas = [delta]
        for layer, slope in zip(self._layers[:0:-1], slopes[::-1], strict=True):
            deltas.append(layer.back(deltas[-1]))
            deltas[-1] *= slope
        return deltas[::-1]

    def _store(self, deltas: list[NDArray], inputs: list[Any]) -> None:
        ones = np.ones((deltas[0].shape[2], 1), deltas[0].dtype)
        for layer, delta, values in zip(self._layers, deltas, inputs, strict=True):
            layer.store(delta, values, ones)


def _by_row(values: NDArray) -> Tensor:
    """Return a layer's values as a loss takes them: (n_members * n_rows, n_units)."""
    return torch.from_numpy(
        np.ascontiguousarray(values.mT).reshape(-1, values.shape[1])
    )


def _by_unit(values: Tensor, n_members: int) -> NDArray:
    """Undo `_by_row`."""
    return values.numpy().reshape(n_members, -1, values.shape[1]).mT
