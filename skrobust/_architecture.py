"""The record from which a network is built."""

import copy
import math
import threading
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
import psutil
import torch
from numpy.typing import NDArray
from torch import nn

from skrobust.nn import MLP, Ramps

_GLOBAL_GENERATOR_LOCK = threading.Lock()
# In float32: the weight, its gradient, two moments, a best copy, and coefs_ in float64.
_BYTES_PER_WEIGHT = 28
_BYTES_PER_ACTIVATION = 12


@dataclass(frozen=True)
class Architecture:
    """The shape of the built-in MLP, or a private copy of the user's `module`."""

    input_shape: tuple[int, ...]
    n_outputs: int
    hidden_layer_sizes: tuple[int, ...]
    activation: str
    fit_intercept: bool
    module: Any
    ramps: dict[str, NDArray] | None

    def build(self, random_state: np.random.RandomState) -> nn.Module:
        """Return a network with its first weights."""
        if self.module is None:
            return self._build_mlp(random_state)
        if isinstance(self.module, nn.Module):
            return copy.deepcopy(self.module)
        # torch's layers draw from its global generator: seed it, and put it back.
        with _GLOBAL_GENERATOR_LOCK, torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(int(random_state.randint(2**31 - 1)))
            return self.module.build(self.input_shape, self.n_outputs)

    def _build_mlp(self, random_state: np.random.RandomState) -> MLP:
        """Draw weights and biases from Glorot and Bengio's uniform distribution."""
        n_inputs, ramps = self.input_shape[0], None
        if self.ramps is not None:
            ramps = Ramps(**{name: torch.tensor(v) for name, v in self.ramps.items()})
            n_inputs += len(ramps.columns)
        sizes = (n_inputs, *self.hidden_layer_sizes, self.n_outputs)
        gain = 2 if self.activation == "logistic" else 6
        weights, biases = [], []
        for fan_in, fan_out in pairwise(sizes):
            limit = math.sqrt(gain / (fan_in + fan_out))
            drawn = random_state.uniform(-limit, limit, (fan_in + 1, fan_out))
            weights.append(torch.tensor(drawn[:-1].T))
            biases.append(torch.tensor(drawn[-1]))
        return MLP(
            weights, biases if self.fit_intercept else None, self.activation, ramps
        )


def check_fits_in_memory(sizes: tuple[int, ...], batch_size: int) -> None:
    """Refuse an MLP with these layer sizes before anything is allocated for it."""
    n_weights = sum(fan_in * fan_out for fan_in, fan_out in pairwise(sizes))
    needed = _BYTES_PER_WEIGHT * n_weights + _BYTES_PER_ACTIVATION * batch_size * sum(
        sizes
    )
    if needed > (memory := psutil.virtual_memory().total):
        raise MemoryError(
            f"A network with layers {sizes} has {n_weights:,} weights and needs about "
            f"{needed / 1e9:,.0f} GB to train, but this machine has "
            f"{memory / 1e9:.0f} GB. Lower hidden_layer_sizes or batch_size."
        )


def layer_arrays(module: nn.Module) -> tuple[list[NDArray], list[NDArray]]:
    """Return float64 copies of a module's weights, fan-in by fan-out, and biases.

    A layer without a bias gets zeros.
    """
    weights, biases = [], []
    for layer in module.modules():
        weight, bias = getattr(layer, "weight", None), getattr(layer, "bias", None)
        if isinstance(weight, torch.Tensor) and weight.ndim >= 2:
            bias = torch.zeros(len(weight)) if bias is None else bias
            weights.append(_to_array(weight.flatten(1).T))
            biases.append(_to_array(bias))
    return weights, biases


def _to_array(tensor: torch.Tensor) -> NDArray:
    return np.array(tensor.numpy(force=True), dtype=np.float64, order="C")
