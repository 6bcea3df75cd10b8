"""The built-in network: its weights as arrays, and its forward pass."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import ClassVar, Self

import numpy as np
from numpy.typing import DTypeLike, NDArray
from scipy import sparse
from scipy.linalg import block_diag
from scipy.special import expit

from skrobust._model.ramps import Ramps
from skrobust._table.sample import Matrix

LEAKY_SLOPE = 0.01
PIECEWISE_LINEAR = ("relu", "leaky_relu", "identity")
# The layers' values for so many rows stay in the cache.
_ROWS_PER_PASS, _ROWS_PER_TILE = 256, 8
# Under ReLU, rising units bend the output upwards and falling ones downwards. The
# others let the unconstrained inputs act in any way.
_UNIT_SIGNS = (1, -1, 0)

#: Weight matrices, fan-in by fan-out, and their biases.
Layers = tuple[list[NDArray], list[NDArray]]
#: Maps a derivative in a function's result to the derivative in its argument.
Pullback = Callable[[NDArray], NDArray]


def _relu(z: NDArray) -> NDArray:
    slope = (z > 0).astype(z.dtype)
    z *= slope
    return slope


def _leaky_relu(z: NDArray) -> NDArray:
    slope = (z > 0).astype(z.dtype) * (1 - LEAKY_SLOPE) + LEAKY_SLOPE
    z *= slope
    return slope


#: Each is applied in place, and returns its slope.
ACTIVATIONS: dict[str, Callable[[NDArray], NDArray | int]] = {
    "identity": lambda z: 1,
    "logistic": lambda z: expit(z, out=z) * (1 - z),
    "tanh": lambda z: 1 - np.tanh(z, out=z) ** 2,
    "relu": _relu,
    "leaky_relu": _leaky_relu,
}


@dataclass(frozen=True, eq=False)
class Perceptron:
    """The mean of one or more members, which are MLPs of one shape.

    Side by side, the members are one MLP with block-diagonal hidden layers. Only the
    blocks are stored: a layer has weights of shape (n_members, fan_out, fan_in), and
    biases of shape (n_members, fan_out, 1). Without an intercept `biases` is empty.
    """

    weights: tuple[NDArray, ...]
    biases: tuple[NDArray, ...]
    activation: str
    ramps: Ramps | None = None
    #: For each input 1 if the outputs must rise with it, -1 if they must fall, or 0.
    directions: NDArray | None = None
    #: Each member's weight in the mean, or None if all are equal.
    shares: NDArray | None = None

    is_built_in: ClassVar[bool] = True
    is_normalised: ClassVar[bool] = False

    @classmethod
    def drawn(
        cls,
        sizes: Sequence[int],
        n_members: int,
        activation: str,
        fit_intercept: bool,
        ramps: Ramps | None,
        directions: NDArray | None,
        random_state: np.random.RandomState,
    ) -> Self:
        """Draw from Glorot and Bengio's distribution. `sizes` are one member's."""
        if ramps is not None:
            sizes = [len(ramps.sources), *sizes[1:]]
        gain = 2 if activation == "logistic" else 6
        weights, biases = [], []
        for fan_in, fan_out in pairwise(sizes):
            limit = math.sqrt(gain / (fan_in + fan_out))
            shape = n_members, fan_in + 1, fan_out
            drawn = random_state.uniform(-limit, limit, shape)
            weights.append(drawn[:, :-1].mT.copy())
            if fit_intercept:
                biases.append(drawn[:, -1:].mT.copy())
        network = cls(tuple(weights), tuple(biases), activation, ramps, directions)
        return network.projected(radius=None)

    @classmethod
    def blend(cls, parts: Sequence[Self], shares: NDArray) -> Self:
        """Return the weighted mean of networks that differ only in their ramps.

        Each ramp must be a run of the finest network's.
        """
        ramps = max(parts, key=lambda part: part.weights[0].size).ramps
        parts = [part._on(ramps) for part in parts]  # noqa: SLF001
        weights = map(np.concatenate, zip(*(p.weights for p in parts), strict=True))
        biases = map(np.concatenate, zip(*(p.biases for p in parts), strict=True))
        each = np.ravel(shares[:, None] * parts[0].member_shares)
        return replace(
            parts[0],
            weights=tuple(weights),
            biases=tuple(biases),
            shares=each if np.ptp(each) else None,
        )

    def _on(self, ramps: Ramps | None) -> Self:
        """Return the same function on finer ramps. Its norms are no larger."""
        if ramps is None or self.ramps is None or ramps is self.ramps:
            return self
        first, *later = self.weights
        spread = first.reshape(-1, first.shape[2]) @ ramps.parts_of(self.ramps)
        first = np.ascontiguousarray(spread, self.dtype).reshape(*first.shape[:2], -1)
        return replace(self, weights=(first, *later), ramps=ramps)

    @property
    def member_shares(self) -> NDArray:
        if self.shares is None:
            return np.full(self.n_members, 1 / self.n_members)
        return self.shares

    def mean(self, by_member: NDArray) -> NDArray:
        """Average over the first axis."""
        if self.shares is None:
            return by_member.sum(axis=0) / self.n_members
        shares = self.shares.astype(by_member.dtype).reshape(
            -1, *[1] * (by_member.ndim - 1)
        )
        return (shares * by_member).sum(axis=0)

    @property
    def n_members(self) -> int:
        return len(self.weights[0])

    @property
    def n_outputs(self) -> int:
        return self.weights[-1].shape[1]

    @property
    def n_parameters(self) -> int:
        return sum(values.size for values in self.weights + self.biases)

    @property
    def n_matrices(self) -> int:
        return len(self.weights)

    @property
    def hidden_layer_sizes(self) -> tuple[int, ...]:
        """The widths of the members joined."""
        return tuple(self.n_members * weight.shape[1] for weight in self.weights[:-1])

    @property
    def dtype(self) -> np.dtype:
        return self.weights[0].dtype

    @property
    def has_constant_unit(self) -> bool:
        return bool(self.biases)

    @property
    def reads_sparse(self) -> bool:
        return self.ramps is None

    @property
    def why_no_envelope(self) -> str | None:
        if self.activation in PIECEWISE_LINEAR:
            return None
        return (
            "its proof needs a positively homogeneous activation, such as ReLU, and "
            f"{self.activation} is not one"
        )

    @property
    def joined_radius(self) -> float:
        """The radius that holds `layers`, for each unit of the members' own.

        Joined, matrices of norm 1 have norm sqrt(K), and the last 1 / sqrt(K). Under a
        homogeneous activation the layers can trade scale until all are equal.
        """
        depth = len(self.weights) - 1
        if not depth or self.activation in PIECEWISE_LINEAR:
            return self.n_members ** (max(depth - 1, 0) / (2 * (depth + 1)))
        return math.sqrt(self.n_members)

    def forward(self, inputs: Matrix) -> tuple[list[Matrix], list[NDArray | int]]:
        """Return each layer's input and then the output, and the activations' slopes.

        `inputs` has a row for each row of data. The results have a column for each,
        which BLAS multiplies fastest: shape (n_members, n_units, n_rows).
        """
        first = inputs.T.copy() if isinstance(inputs, np.ndarray) else inputs.T
        if self.ramps is not None:
            first = self.ramps.encode(first)
        values, slopes = [first], []
        for depth, weight in enumerate(self.weights):
            if isinstance(values[-1], np.ndarray):
                z = weight @ values[-1]
            else:
                columns, rows = used_columns(inputs)
                used = weight.reshape(-1, weight.shape[2]).take(columns, axis=1)
                z = np.ascontiguousarray((rows @ used.T).T)
                z = z.reshape(*weight.shape[:2], -1)
            if self.biases:
                z += self.biases[depth]
            if depth < len(self.weights) - 1:
                slopes.append(ACTIVATIONS[self.activation](z))
            values.append(z)
        return values, slopes

    def backward(self, delta: NDArray, slopes: list[NDArray | int]) -> list[NDArray]:
        """Return the derivative in each layer's output, given that in the last one's.

        A layer's output is taken before its activation.
        """
        deltas = [delta]
        for weight, slope in zip(self.weights[:0:-1], slopes[::-1], strict=True):
            deltas.append(_transposed_times(weight, deltas[-1]))
            deltas[-1] *= slope
        return deltas[::-1]

    def input_gradient(self, first_delta: NDArray, jacobian: NDArray | None) -> NDArray:
        """Carry `backward` on to each member's inputs. `jacobian` is the ramps'."""
        gradient = _transposed_times(self.weights[0], first_delta)
        if self.ramps is None:
            return gradient
        gradient *= jacobian
        return self.ramps.owners @ gradient

    @np.errstate(all="ignore")
    def outputs(self, inputs: Matrix) -> NDArray:
        """Return shape (n_rows, n_outputs)."""
        if not isinstance(inputs, np.ndarray):
            return self.mean(self.forward(inputs)[0][-1].mT)
        n_rows, pieces = len(inputs), []
        size = min(_ROWS_PER_PASS, n_rows + -n_rows % _ROWS_PER_TILE)
        for start in range(0, n_rows, size):
            # BLAS rounds the rows left over from its tiles differently, which would
            # break the ties between equal rows. So the last row fills each pass up.
            rows = np.arange(start, start + size).clip(max=n_rows - 1)
            pieces.append(self.forward(inputs[rows])[0][-1])
        by_member = np.concatenate(pieces, axis=2)[..., :n_rows].mT
        return self.mean(by_member)

    def outputs_and_pullback(self, inputs: NDArray) -> tuple[NDArray, Pullback]:
        with np.errstate(all="ignore"):
            values, slopes = self.forward(inputs)
            jacobian = None if self.ramps is None else self.ramps.jacobian(values[0])

        @np.errstate(all="ignore")
        def pullback(derivative: NDArray) -> NDArray:
            first_delta = self.backward(derivative.T[None], slopes)[0]
            return self.mean(self.input_gradient(first_delta, jacobian)).T

        return self.mean(values[-1]).T, pullback

    @np.errstate(over="ignore")
    def squared_norms(self, inputs: Matrix) -> NDArray:
        """Return each row's squared norm as the first weight matrix sees it."""
        if self.ramps is not None:
            inputs = self.ramps.encode(inputs.T).T
        return (inputs * inputs).sum(axis=1)

    def member(self, index: int) -> Self:
        weights = tuple(weight[index, None] for weight in self.weights)
        biases = tuple(bias[index, None] for bias in self.biases)
        return replace(self, weights=weights, biases=biases, shares=None)

    def astype(self, dtype: DTypeLike) -> Self:
        """Return a copy."""
        return replace(
            self,
            weights=tuple(weight.astype(dtype) for weight in self.weights),
            biases=tuple(bias.astype(dtype) for bias in self.biases),
            ramps=self.ramps and self.ramps.astype(dtype),
        )

    def flattened(self) -> NDArray:
        """Return all weights, and then all biases, in one new vector."""
        return np.concatenate([values.ravel() for values in self.weights + self.biases])

    def viewing(self, vector: NDArray) -> Self:
        """Undo `flattened`, with arrays that share the vector's memory."""
        views, start = [], 0
        for values in self.weights + self.biases:
            views.append(vector[start : start + values.size].reshape(values.shape))
            start += values.size
        depth = len(self.weights)
        return replace(self, weights=tuple(views[:depth]), biases=tuple(views[depth:]))

    def weight_limits(self) -> list[tuple[NDArray, NDArray]]:
        """Return each layer's least and greatest weights under `directions`, if any.

        Each hidden unit has a sign. It rises or falls as the constrained inputs move in
        their directions or, with sign 0, does not depend on them. Every activation and
        ramp rises, so it is enough that each weight has the product of the signs at its
        two ends. The weights out of a unit of sign 0 are free.
        """
        if (inputs := self.directions) is None:
            return []
        # Where every input is constrained, a unit of sign 0 would have nothing to read.
        cycle = [sign for sign in _UNIT_SIGNS if sign or 0 in inputs]
        signs = [inputs if self.ramps is None else inputs[self.ramps.sources]]
        signs += [np.resize(cycle, weight.shape[1]) for weight in self.weights[:-1]]
        signs.append(np.ones(self.n_outputs))
        limits = []
        for weight, (source, unit) in zip(self.weights, pairwise(signs), strict=True):
            product = np.broadcast_to(unit[:, None] * source, weight.shape)
            low = np.where((source == 0) | (product < 0), -np.inf, 0)
            high = np.where((source == 0) | (product > 0), np.inf, 0)
            limits.append((low.astype(self.dtype), high.astype(self.dtype)))
        return limits

    def projected(self, radius: float | None) -> Self:
        """Return the nearest network within the limits and the ball.

        It leaves a margin for rounding, so that the norms are truly at most the radius.
        """
        weights = list(self.weights)
        for depth, limits in enumerate(self.weight_limits()):
            weights[depth] = weights[depth].clip(*limits)
        if radius is not None:
            margin = 1 - 8 * float(np.finfo(self.dtype).eps)
            own_radius = margin * radius / self.joined_radius
            for depth, weight in enumerate(weights):
                norms = np.linalg.norm(weight.astype(float), axis=(1, 2), keepdims=True)
                excess = (norms / own_radius).clip(1)
                weights[depth] = (weight / excess).astype(self.dtype)
        return replace(self, weights=tuple(weights))

    @property
    def least_radius(self) -> float:
        """The radius that just holds every member's matrices."""
        norms = (np.linalg.norm(w.astype(float), axis=(1, 2)) for w in self.weights)
        return self.joined_radius * max(float(own.max()) for own in norms)

    def with_outputs_changed(
        self, factor: NDArray | float = 1.0, shift: NDArray | float = 0.0
    ) -> Self:
        """Multiply each output by a factor and, if there are biases, shift it."""
        factor = np.reshape(factor, (-1, 1)).astype(self.dtype)
        shift = np.reshape(shift, (-1, 1)).astype(self.dtype)
        last_bias = [bias * factor + shift for bias in self.biases[-1:]]
        return replace(
            self,
            weights=(*self.weights[:-1], self.weights[-1] * factor),
            biases=(*self.biases[:-1], *last_bias),
        )

    def layers(self) -> Layers:
        """Return copies of the members joined. A layer without a bias gets zeros."""
        weights = [weight.mT for weight in self.weights]
        zeros = [np.zeros(weight.shape[:2]) for weight in self.weights]
        biases = [bias[..., 0] for bias in self.biases] or zeros
        last_bias = self.mean(biases.pop())
        if len(weights) == 1:
            return [self.mean(weights[0])], [last_bias]
        if self.shares is not None:
            # Spread over all layers, the shares keep the norms of an equal mean.
            gains = self.n_members * self.shares[:, None]
            if self.activation in PIECEWISE_LINEAR:
                gains = gains ** (1 / len(weights))
                weights[:-1] = [gains[..., None] * weight for weight in weights[:-1]]
                biases = [gains**n * bias for n, bias in enumerate(biases, start=1)]
            weights[-1] = gains[..., None] * weights[-1]
        first, *hidden, last = weights
        trade = self.joined_radius / math.sqrt(self.n_members)
        joined = [trade * np.hstack(list(first))]
        joined += [trade * block_diag(*blocks) for blocks in hidden]
        joined.append(np.vstack(list(last)) / (self.n_members * trade ** len(joined)))
        traded = [bias.ravel() * trade**n for n, bias in enumerate(biases, start=1)]
        return joined, [*traded, last_bias]

    def slopes(self, moves: NDArray) -> NDArray:
        """Return S such that any combination u of the outputs has slope at most |S u|.

        The slope is Euclidean, in the first inputs over `moves`. Clipping and every
        activation have slope at most 1, and the mean of the members' slopes is at most
        their root mean square.
        """
        members = []
        for first, *later in zip(*(weight.mT for weight in self.weights), strict=True):
            moving = first[: len(moves)] * moves[:, None]
            if (ramps := self.ramps) is not None:
                # A column acts through itself, one ramp, and all its ramps' tails.
                on_ramps = first[ramps.n_inputs :] * moves[ramps.columns, None]
                ways = [moving, on_ramps * ramps.slopes[:, None]]
                if ramps.tails.any():
                    on_tails = on_ramps * ramps.tails[2, :, None]
                    ways.append(np.zeros_like(moving))
                    np.add.at(ways[2], ramps.columns, on_tails)
                moving = math.sqrt(len(ways)) * np.vstack(ways)
            *body, last = moving, *later
            members.append(math.prod(np.linalg.norm(w, 2) for w in body) * last)
        return np.vstack(list(map(np.multiply, members, np.sqrt(self.member_shares))))


def used_columns(inputs: sparse.csr_array) -> tuple[NDArray, sparse.csr_array]:
    """Return the columns that any of the rows has, and the rows without the others."""
    columns, places = np.unique(inputs.indices, return_inverse=True)
    shape = inputs.shape[0], len(columns)
    return columns, sparse.csr_array((inputs.data, places, inputs.indptr), shape=shape)


def _transposed_times(weight: NDArray, delta: NDArray) -> NDArray:
    # `matmul` does not use BLAS for an inner size of one.
    return weight.mT * delta if delta.shape[1] == 1 else weight.mT @ delta
