"""A model's torch module, and what can be said of it."""

import copy
import math
import threading
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import Any, ClassVar, Self

import numpy as np
import psutil
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from skrobust._model import numpy_mlp
from skrobust._table.sample import to_tensor
from skrobust.nn import MLP, PIECEWISE_LINEAR, Ramps, clamp_to_limits

_GLOBAL_GENERATOR_LOCK = threading.Lock()
# In float32: the weight, its gradient, two moments, a best copy, and coefs_ in float64.
_BYTES_PER_WEIGHT = 28
_BYTES_PER_ACTIVATION = 12
# Up to here, torch's calls take longer than the arithmetic.
_FEW_ROWS = 8

#: Weight matrices, fan-in by fan-out, and their biases.
Layers = tuple[list[NDArray], list[NDArray]]


@dataclass(frozen=True, kw_only=True)
class Network:
    """A module, with what it takes to build it again. This one is a user's.

    `recipe` is a private copy of their module or builder. Nothing is known of what it
    computes, so it keeps its dtype and gets no bound.
    """

    input_shape: tuple[int, ...]
    n_outputs: int
    recipe: Any = None
    module: Any = None

    #: Whether training may count on the layers of an `MLP`.
    is_built_in: ClassVar[bool] = False
    has_constant_unit: ClassVar[bool] = False
    reads_sparse: ClassVar[bool] = False
    why_no_envelope: ClassVar[str | None] = (
        "it is about the built-in MLP, and this is your own module"
    )

    @property
    def joined_radius(self) -> float:
        """The radius that holds `layers`, for each unit of the module's own."""
        return 1.0

    def started(self, random_state: np.random.RandomState) -> Self:
        """Return the network with its first weights."""
        if isinstance(self.recipe, nn.Module):
            return replace(self, module=copy.deepcopy(self.recipe))
        # torch's layers draw from its global generator: seed it, and put it back.
        with (
            _GLOBAL_GENERATOR_LOCK,
            torch.random.fork_rng(devices=[]),
            torch.device("cpu"),
        ):
            torch.default_generator.manual_seed(int(random_state.randint(2**31 - 1)))
            module = self.recipe.build(self.input_shape, self.n_outputs)
        return replace(self, module=module)

    def with_weights(self, weights: dict[str, Tensor]) -> Self:
        """Return the network with a saved `state_dict`, on the CPU."""
        network = self.started(np.random.RandomState(0))
        network.module.cpu().eval().load_state_dict(weights, assign=self.recipe is None)
        network.settle()
        return network

    def settle(self) -> None:
        """Get the module ready to predict, in place, now that its weights are final."""

    def saved_weights(self) -> dict[str, Tensor]:
        """Return what `with_weights` takes."""
        return self.module.state_dict()

    @property
    def first_weights(self) -> Tensor:
        """The parameter that tells the module's device and dtype."""
        return next(self.module.parameters())

    def dtype_for(self, device: torch.device, exact: bool) -> torch.dtype:
        """Return the dtype to compute in, where `exact` asks for all digits."""
        return self.first_weights.dtype

    @torch.no_grad()
    def outputs(self, inputs: Tensor) -> Tensor:
        """Return shape (n_rows, n_outputs), on the CPU in float64."""
        return self.module(inputs).reshape(len(inputs), -1).cpu().double()

    def layers(self) -> Layers:
        """Return float64 copies. A layer without a bias gets zeros."""
        weights, biases = [], []
        for layer in self.module.modules():
            weight, bias = getattr(layer, "weight", None), getattr(layer, "bias", None)
            if isinstance(weight, Tensor) and weight.ndim >= 2:
                weights.append(_float64_copy(weight.flatten(1).T))
                zeros = np.zeros(len(weight))
                biases.append(zeros if bias is None else _float64_copy(bias))
        return weights, biases

    def squared_norms(self, inputs: Tensor) -> Tensor:
        """Return each row's squared norm as the first weight matrix sees it."""
        return inputs.square().sum(dim=tuple(range(1, inputs.ndim))).to_dense()

    def silence(self, outputs: NDArray) -> None:
        """Make the marked outputs zero everywhere, in place, if that can be done."""

    def slopes(self, moves: NDArray) -> NDArray | None:
        """Return S such that any combination u of the outputs has slope at most |S u|.

        The slope is Euclidean, in the first inputs over `moves`. None if unknown.
        """
        return None


@dataclass(frozen=True, kw_only=True)
class Perceptron(Network):
    """The built-in MLP. `ramps` holds the arguments of its `Ramps`."""

    hidden_layer_sizes: tuple[int, ...]
    activation: str
    fit_intercept: bool
    ramps: dict[str, NDArray] | None
    #: For each input 1 if the outputs must rise with it, -1 if they must fall, or 0.
    directions: NDArray | None = None

    is_built_in = True

    def started(self, random_state: np.random.RandomState) -> Self:
        return self._holding(MLP(*self._drawn(self.hidden_layer_sizes, random_state)))

    def _holding(self, module: MLP) -> Self:
        if self.directions is not None:
            module.directions = tuple(self.directions.tolist())
            clamp_to_limits(module)
        return replace(self, module=module)

    def _drawn(
        self, hidden: Sequence[int], random_state: np.random.RandomState, *stack: int
    ) -> tuple[Any, ...]:
        """Return an MLP's arguments, from Glorot and Bengio's uniform distribution."""
        n_inputs, ramps = self.input_shape[0], None
        if self.ramps is not None:
            ramps = Ramps(**{name: to_tensor(v) for name, v in self.ramps.items()})
            n_inputs += len(ramps.columns)
        gain = 2 if self.activation == "logistic" else 6
        weights, biases = [], []
        for fan_in, fan_out in pairwise((n_inputs, *hidden, self.n_outputs)):
            limit = math.sqrt(gain / (fan_in + fan_out))
            drawn = random_state.uniform(-limit, limit, (*stack, fan_in + 1, fan_out))
            weights.append(to_tensor(drawn[..., :-1, :].mT))
            biases.append(to_tensor(drawn[..., -1, :]))
        return weights, biases if self.fit_intercept else None, self.activation, ramps

    @property
    def has_constant_unit(self) -> bool:  # type: ignore[override]
        return self.fit_intercept

    @property
    def reads_sparse(self) -> bool:  # type: ignore[override]
        return self.ramps is None

    @property
    def why_no_envelope(self) -> str | None:  # type: ignore[override]
        if self.activation in PIECEWISE_LINEAR:
            return None
        return (
            "its proof needs a positively homogeneous activation, such as ReLU, and "
            f"{self.activation} is not one"
        )

    def dtype_for(self, device: torch.device, exact: bool) -> torch.dtype:
        return torch.float64 if exact and device.type != "mps" else torch.float32

    def outputs(self, inputs: Tensor) -> Tensor:
        are_few = (
            inputs.shape[0] <= _FEW_ROWS and inputs.is_cpu and not inputs.is_sparse
        )
        if are_few and inputs.dtype == self.first_weights.dtype:
            return numpy_mlp.forward(self.module, self._ramp_encoder, inputs)
        return super().outputs(inputs)

    @cached_property
    def _ramp_encoder(self) -> numpy_mlp.RampEncoder | None:
        return None if self.ramps is None else numpy_mlp.RampEncoder(self.module)

    @property
    def first_weights(self) -> Tensor:
        return self.module.layers[0].weight

    def settle(self) -> None:
        """Casting the weights at each call would outlast one row's prediction."""
        self.module.zero_grad()
        self.module.to(self.dtype_for(self.first_weights.device, exact=True))

    def saved_weights(self) -> dict[str, Tensor]:
        """Weights that were trained in float32 are saved in it."""
        weights = super().saved_weights()
        narrow = {
            name: values.float() if values.is_floating_point() else values
            for name, values in weights.items()
        }
        is_exact = all(narrow[name].eq(weights[name]).all() for name in weights)
        return narrow if is_exact else weights

    def squared_norms(self, inputs: Tensor) -> Tensor:
        encoded = inputs if self.ramps is None else self.module.ramps(inputs)
        return super().squared_norms(encoded)

    @torch.no_grad()
    def silence(self, outputs: NDArray) -> None:
        for parameter in self.module.layers[-1].parameters():
            marked = np.resize(outputs, len(parameter))  # Once for each member.
            parameter[np.flatnonzero(marked).tolist()] = 0

    def slopes(self, moves: NDArray) -> NDArray:
        return self._slopes_of(self.layers()[0], moves)

    def _slopes_of(self, weights: Sequence[NDArray], moves: NDArray) -> NDArray:
        """Clipping and every activation have slope at most 1."""
        first, *later = weights
        moving = first[: len(moves)] * moves[:, None]
        if self.ramps is not None:
            ramps = self.module.ramps
            columns = ramps.columns.numpy(force=True)
            on_ramps = first[-len(columns) :] * moves[columns, None]
            # A column acts through itself, at most one ramp, and all its ramps' tails.
            ways = [moving, on_ramps * _float64_copy(ramps.slopes)[:, None]]
            if ramps.tails is not None:
                ways.append(np.zeros_like(moving))
                np.add.at(
                    ways[2], columns, on_ramps * _float64_copy(ramps.tails[2])[:, None]
                )
            moving = math.sqrt(len(ways)) * np.vstack(ways)
        *body, last = moving, *later
        return math.prod(float(np.linalg.norm(matrix, 2)) for matrix in body) * last


def check_fits_in_memory(sizes: tuple[int, ...], n_ramps: int, batch_size: int) -> None:
    """Refuse an MLP with these layer sizes before anything is allocated for it."""
    n_columns, sizes = sizes[0], (sizes[0] + n_ramps, *sizes[1:])
    n_weights = sum(fan_in * fan_out for fan_in, fan_out in pairwise(sizes))
    # The tuned step finds the ramps by a product with one more matrix.
    n_activations = batch_size * sum(sizes) + bool(n_ramps) * n_columns * sizes[0]
    needed = _BYTES_PER_WEIGHT * n_weights + _BYTES_PER_ACTIVATION * n_activations
    if needed > (memory := psutil.virtual_memory().total):
        raise MemoryError(
            f"A network with layers {sizes} has {n_weights:,} weights and needs about "
            f"{needed / 1e9:,.0f} GB to train, but this machine has "
            f"{memory / 1e9:.0f} GB. Lower hidden_layer_sizes, encoding_bins or "
            "batch_size."
        )


def _float64_copy(tensor: Tensor) -> NDArray:
    return np.array(tensor.detach().cpu().double().numpy(), order="C")
