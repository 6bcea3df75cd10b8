"""The built-in network on a CPU, with gradients that are derived by hand.

On a small network autograd's bookkeeping costs more than the arithmetic, and a call to
NumPy less than one to torch. A `delta` is the derivative of each row's loss in one
layer's output, before the activation.
"""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from skrobust._fit import holding_out
from skrobust._fit.backends.optimizers import FlatWeights, optimizer_for
from skrobust._fit.objective import Objective
from skrobust._fit.rows import Batch, Outputs, Rows
from skrobust._fit.stages import Stage, Trained
from skrobust._fit.threads import one_torch_thread
from skrobust._loss.base import Loss
from skrobust._loss.penalties import GradientPenalty
from skrobust._model.fitted import Network
from skrobust._model.losses import is_listed
from skrobust._model.perceptron import PIECEWISE_LINEAR, Perceptron, used_columns


class NumpyBackend:
    """It borrows torch for a classifier's noise, and for the loss's derivatives."""

    device = "cpu"

    def __init__(self, dtype: np.dtype, noise_seed: int) -> None:
        self._dtype, self._generator = dtype, torch.Generator().manual_seed(noise_seed)

    def prepare(self, network: Network) -> Perceptron:
        assert isinstance(network, Perceptron)
        return network.astype(self._dtype)

    def train(self, network: Network, rows: Rows, stage: Stage) -> Trained:
        assert isinstance(network, Perceptron)
        plan, objective = stage.plan, stage.objective
        values = network.flattened()
        matrix_sizes = [weight.size for weight in network.weights]
        flat = FlatWeights(values, np.zeros_like(values), matrix_sizes, values, network)
        optimizer = optimizer_for(flat, stage)
        backprop = Backprop(network, flat.values, flat.gradient, objective)
        stays_sparse = backprop.reads_sparse and not plan.perturbation.moves_rows
        l2, size = float(plan.alpha) / rows.mean_weight, plan.batch_size_for(len(rows))

        def steps(penalties: list[float]) -> Iterator[Outputs]:
            for batch in stage.shuffled(rows).batches(size, stays_sparse):
                batch = self._perturbed(batch, stage).for_members(network.n_members)
                optimizer.options["lr"], times = stage.next_step()
                optimizer.options["l2"] = l2 / len(batch.y)
                output, penalty = backprop(batch, times)
                optimizer.update()
                penalties.append(penalty * len(output))
                yield Outputs(output, batch.y, batch.weight)

        history: list[dict[str, Any]] = []
        stopped, validated = False, None
        with one_torch_thread():
            while not stopped and len(history) < stage.iterations:
                penalties: list[float] = []
                with optimizer.live_weights():
                    # Each step is taken as `train_loss` asks for its outputs.
                    loss = objective.train_loss(steps(penalties), objective.in_force)
                    penalty = sum(penalties) + len(penalties) * flat.l2_penalty(l2)
                loss = loss + penalty / (len(rows) * network.n_members)
                epoch = {
                    "batches": [{}],
                    "epoch": len(history) + 1,
                    "train_loss": float(loss),
                    "train_batch_count": len(penalties),
                }
                history.append(epoch)
                if stage.validation is not None:
                    validated = holding_out.outputs(backprop.network, stage.validation)
                snapshot = partial(backprop.network.astype, self._dtype)
                stopped = stage.end_epoch(epoch, len(rows), validated, snapshot)
        stage.end(history, stopped)
        return Trained(backprop.network, history, optimizer.memory, {})

    def _perturbed(self, batch: Batch, stage: Stage) -> Batch:
        perturbation = stage.plan.perturbation
        if perturbation.moves_rows:
            arrays = *batch, stage.objective.perturbation_scale
            *parts, scale = (v if v is None else torch.from_numpy(v) for v in arrays)
            moved = perturbation.moved(Batch(*parts), scale, stage.rng, self._generator)
            batch = Batch(*(v if v is None else v.numpy(force=True) for v in moved))
        return perturbation.smoothed(batch)


class Backprop:
    """Compute what `Autograd` does, between flat vectors of weights and gradients."""

    @staticmethod
    def covers(network: object, loss: Loss, penalty: object) -> bool:
        if not isinstance(network, Perceptron) or not is_listed(loss):
            return False
        return penalty is None or (
            isinstance(penalty, GradientPenalty)
            and penalty.transport_norm == "l2"
            and hasattr(loss, "curvature")
            and network.activation in PIECEWISE_LINEAR
        )

    def __init__(
        self, like: Perceptron, values: NDArray, gradient: NDArray, objective: Objective
    ) -> None:
        self.network, self._gradient = like.viewing(values), like.viewing(gradient)
        self._objective = objective
        self._penalty: Any = objective.penalty
        scale = objective.perturbation_scale
        self._squared_scale = None if scale is None else scale[:, None] ** 2
        #: Whether a batch's X may be sparse.
        self.reads_sparse = like.reads_sparse and self._penalty is None

    def __call__(self, batch: Batch, times: int = 1) -> tuple[NDArray, float]:
        """Store the gradient of the mean weighted loss, plus `times` the penalty.

        Return the outputs, one member's after the other's, and that penalty.
        """
        network, ramps = self.network, self.network.ramps
        (*inputs, last), slopes = network.forward(batch.X)
        output = _by_row(last)
        loss: Any = self._objective.in_force
        delta = self._by_unit(loss.gradient, output, batch.y)
        share = 1 / len(output)
        if batch.weight is not None:
            share = batch.weight.reshape(network.n_members, 1, -1) * share
        if self._penalty is None or not times:
            self._store(network.backward(delta * share, slopes), inputs)
            return output, 0.0

        # The activations' slopes are locally constant, so the input gradient is linear
        # in each matrix and in the last delta. The penalty's derivative in it, sent
        # forward as a tangent, gives the derivatives in both.
        deltas = network.backward(delta, slopes)
        jacobian = None if ramps is None else ramps.jacobian(inputs[0])
        input_gradient = network.input_gradient(deltas[0], jacobian)
        tangent = input_gradient * (2 * times * self._penalty.strength * share)
        if self._squared_scale is not None:
            tangent *= self._squared_scale
        penalty = float(np.vdot(tangent, input_gradient)) / 2
        if ramps is not None:
            tangent = tangent.take(ramps.sources, axis=1)
            tangent *= jacobian
        tangents = [tangent]
        for weight, slope in zip(network.weights, slopes, strict=False):
            tangents.append(weight @ tangents[-1])
            tangents[-1] *= slope
        direction = _by_row(network.weights[-1] @ tangents[-1])
        bend = self._by_unit(loss.curvature, output, batch.y, direction)
        self._store(network.backward(delta * share + bend, slopes), inputs)
        for depth, gradient in enumerate(self._gradient.weights):
            gradient += deltas[depth] @ tangents[depth].mT
        return output, penalty

    def _by_unit(self, derivative: Callable[..., Any], *arrays: NDArray) -> NDArray:
        """Apply a loss's derivative, by torch's fused kernels, and undo `_by_row`."""
        values = derivative(*map(torch.from_numpy, arrays)).numpy()
        return values.reshape(self.network.n_members, -1, values.shape[1]).mT

    def _store(self, deltas: list[NDArray], inputs: list[Any]) -> None:
        ones = np.ones((deltas[0].shape[2], 1), deltas[0].dtype)
        for depth, (delta, values) in enumerate(zip(deltas, inputs, strict=True)):
            gradient = self._gradient.weights[depth]
            if isinstance(values, np.ndarray):
                np.matmul(delta, values.mT, out=gradient)
            else:
                columns, rows = used_columns(values.T)
                product = rows.T @ delta.reshape(-1, delta.shape[2]).T
                gradient.fill(0)
                units = gradient.reshape(-1, gradient.shape[2])
                for unit, own in zip(units, product.T, strict=True):
                    unit[columns] = own
            if self._gradient.biases:
                np.matmul(delta, ones, out=self._gradient.biases[depth])


def _by_row(values: NDArray) -> NDArray:
    """Return a layer's values as a loss takes them: (n_members * n_rows, n_units)."""
    return np.ascontiguousarray(values.mT).reshape(-1, values.shape[1])
