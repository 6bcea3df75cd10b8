"""Members side by side, which are one perceptron."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import block_diag

from skrobust._model.network import Layers, Perceptron
from skrobust.nn import PIECEWISE_LINEAR, Members


@dataclass(frozen=True, kw_only=True)
class Ensemble(Perceptron):
    """`hidden_layer_sizes` and `layers` describe the members joined."""

    n_members: int

    def started(self, random_state: np.random.RandomState) -> Self:
        widths = [size // self.n_members for size in self.hidden_layer_sizes]
        drawn = self._drawn(widths, random_state, self.n_members)
        return self._holding(Members(*drawn))

    @property
    def joined_radius(self) -> float:
        """Joined, matrices of norm 1 have norm sqrt(K), and the last 1 / sqrt(K).

        Under a homogeneous activation the layers can trade scale until all are equal.
        """
        depth = len(self.hidden_layer_sizes)
        if not depth or self.activation in PIECEWISE_LINEAR:
            return self.n_members ** (max(depth - 1, 0) / (2 * (depth + 1)))
        return math.sqrt(self.n_members)

    def layers(self) -> Layers:
        weights, biases = self._blocks()
        last_bias = np.mean(biases.pop(), axis=0)
        if len(weights) == 1:
            return [np.mean(weights[0], axis=0)], [last_bias]
        first, *hidden, last = weights
        joined = [np.hstack(first), *(block_diag(*blocks) for blocks in hidden)]
        trade = self.joined_radius / math.sqrt(self.n_members)
        last_weight = np.vstack(last) / (self.n_members * trade ** len(joined))
        traded = [np.hstack(bias) * trade**n for n, bias in enumerate(biases, start=1)]
        return [*(trade * weight for weight in joined), last_weight], [
            *traded,
            last_bias,
        ]

    def slopes(self, moves: NDArray) -> NDArray:
        """The mean of the members' slopes is at most their root mean square."""
        members = zip(*self._blocks()[0], strict=True)
        stacked = np.vstack([self._slopes_of(weights, moves) for weights in members])
        return stacked / math.sqrt(self.n_members)

    def _blocks(self) -> list[list[list[NDArray]]]:
        """Return the weights and the biases, each by layer and then by member."""
        return [
            [np.split(stack, self.n_members, axis=-1) for stack in stacks]
            for stacks in super().layers()
        ]
