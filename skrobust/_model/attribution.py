"""Each column's share of the way from a reference row's outputs to another row's.

The shares approximate interventional Shapley values, and add up exactly. `owners` is a
matrix of shape (n_features, n_columns), whose rows say whom each feature belongs to.
"""

from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from skrobust._model.perceptron import ACTIVATIONS, Perceptron
from skrobust._table.sample import Matrix, dense, slices

if TYPE_CHECKING:
    from skrobust._model.fitted import FittedModel

_BACKGROUND_ROWS = 64
_ROWS_FOR_IMPORTANCES, _BACKGROUND_FOR_IMPORTANCES = 512, 16
_VALUES_PER_BLOCK = 2**22
# The layers' values for so many rows stay in the cache.
_ROWS_PER_PASS = 64
# Over a shorter distance, rounding would decide a secant's slope.
_SHORTEST = 1e-9

#: Maps rows, references, and marks of the columns to take from the former, to outputs.
Mixer = Callable[[NDArray, NDArray, NDArray], NDArray]


class _Layer(NamedTuple):
    """A hidden layer's values, each of shape (n_members, n_units, n_rows)."""

    before: NDArray
    after: NDArray
    slope: NDArray


def typical_rows(model: "FittedModel", n_rows: int = _BACKGROUND_ROWS) -> NDArray:
    """Make up a Latin hypercube, in which each feature is spread as in training."""
    histograms, ranges = model.summary.histograms, model.summary.coverage.columns
    features = np.arange(len(histograms.origin))
    rng = np.random.default_rng(n_rows)
    strata = rng.permuted(np.tile(np.arange(n_rows), (len(features), 1)), axis=1).T
    # Past the middle of a stratum, a rare value would never be drawn.
    is_rare = histograms.shares()[histograms.zeros] > 1 - 1 / n_rows
    levels = (strata + np.where(is_rare, rng.random(len(features)), 0.5)) / n_rows
    rows = histograms.quantiles(features, levels, ranges["low"], ranges["high"])
    # Bins are in float32, and a constant column must get exactly no share.
    scaling = model.feature_map.scaling
    is_center = np.abs(rows - scaling.center) < 1e-7 * scaling.scale
    return np.where(is_center, scaling.center, rows)


def importances(model: "FittedModel") -> NDArray:
    """Return each column's mean absolute share in made-up rows, over that of all."""
    owners = model.feature_map.owners
    most = max(
        4 * _VALUES_PER_BLOCK // owners.shape[0], 2 * _BACKGROUND_FOR_IMPORTANCES
    )
    rows = typical_rows(model, min(_ROWS_FOR_IMPORTANCES, most))
    background = typical_rows(model, _BACKGROUND_FOR_IMPORTANCES)
    sizes = np.zeros(owners.shape[1])
    for piece in shares(model, rows, background, owners):
        sizes += np.abs(contrasts(model, piece)).sum(axis=(0, 2))
    return sizes / (sizes.sum() or 1)


def contrasts(model: "FittedModel", logits: NDArray) -> NDArray:
    """Take from the last axis what moves all classes alike, and so changes nothing."""
    if model.targets.is_classifier and not model.targets.has_independent_logits:
        return logits - logits.mean(axis=-1, keepdims=True)
    return logits


def shares(
    model: "FittedModel", rows: Matrix, background: Matrix, owners: sparse.csr_array
) -> Iterator[NDArray]:
    """Yield means over the background, of shape (n_rows, n_columns, n_outputs)."""
    network, scaled = model.network, model.feature_map.scaling.scaled
    background = dense(background)
    n_units = sum(network.hidden_layer_sizes or ())
    width = max(owners.shape[0], (owners.shape[1] + n_units) * network.n_outputs, 2048)
    blocks = (
        dense(rows[block])
        for block in slices(rows.shape[0], max(_VALUES_PER_BLOCK // width, 1))
    )
    if not isinstance(network, Perceptron):
        for block in blocks:
            mixer = _feature_mixer(model, block, background, owners)
            yield walked_shares(mixer, len(block), len(background), owners.shape[1])
        return

    first = network.weights[0].reshape(-1, network.weights[0].shape[2]).T.copy()
    owners = _owners_of_encoded(model, owners).T.tocsr()
    references = _encoded(network, scaled(background))
    reference_layers = _hidden_layers(network, references)
    # From the first reference, a feature that never differs is exactly zero.
    origin = references[:, :1].copy()
    references -= origin
    for block in blocks:
        encoded = _encoded(network, scaled(block))
        parts = list(slices(len(block), _ROWS_PER_PASS))
        passes = [_hidden_layers(network, encoded[:, part]) for part in parts]
        values = np.zeros((network.n_outputs, owners.shape[0], len(block)))
        summed = np.zeros((network.n_outputs, first.shape[1], len(block)))
        for index, reference in enumerate(references.T):
            # What each column of this reference adds to the first layer.
            own = sparse.csr_array(owners * reference)
            own.eliminate_zeros()
            columns = np.flatnonzero(np.diff(own.indptr))
            added = own[columns] @ first
            layers = [
                _Layer(*(v[..., index, None] for v in layer))
                for layer in reference_layers
            ]
            for part, hidden in zip(parts, passes, strict=True):
                n_rows = len(block[part])
                multipliers = _multipliers(network, hidden, layers, n_rows)
                for output, slopes in enumerate(multipliers):
                    summed[output, :, part] += slopes
                    values[output, columns, part] -= added @ slopes
        for output, slopes in enumerate(summed):
            values[output] += owners @ ((encoded - origin) * (first @ slopes))
        yield values.T / len(background)


def paired_shares(
    model: "FittedModel", rows: NDArray, references: NDArray, owners: sparse.csr_array
) -> NDArray:
    """Do `shares` for a few rows that each have one reference of their own."""
    network, scaled = model.network, model.feature_map.scaling.scaled
    if not isinstance(network, Perceptron):
        mixer = _feature_mixer(model, rows, references, owners)
        return walked_shares(
            lambda row, _, marks: mixer(row, row, marks), len(rows), 1, owners.shape[1]
        )
    first = network.weights[0].reshape(-1, network.weights[0].shape[2]).T
    owners = _owners_of_encoded(model, owners).T
    ends = [_encoded(network, scaled(own)) for own in (rows, references)]
    hidden, layers = (_hidden_layers(network, end) for end in ends)
    multipliers = _multipliers(network, hidden, layers, len(rows))
    steps = ends[0] - ends[1]
    return np.array([owners @ (steps * (first @ own)) for own in multipliers]).T


def walked_shares(
    mixer: Mixer, n_rows: int, n_references: int, n_columns: int
) -> NDArray:
    """Do `shares` for any function, by changing one column at a time in random orders.

    Each order is walked both ways, which is exact where at most two columns interact.
    """
    rng, total = np.random.default_rng(0), np.zeros(())
    n_steps = n_columns + 1
    size = max(_VALUES_PER_BLOCK // (4 * n_columns), 1)
    for reference in range(n_references):
        order = rng.permutation(n_columns)
        turns = np.array([order, n_columns - 1 - order])
        places, pieces = np.arange(2 * n_rows * n_steps), []
        for piece in slices(len(places), size):
            way, row, step = np.unravel_index(places[piece], (2, n_rows, n_steps))
            marks = turns[way] < step[:, None]
            pieces.append(mixer(row, np.full(len(row), reference), marks))
        changes = np.diff(
            np.concatenate(pieces).reshape(2, n_rows, n_steps, -1), axis=2
        )
        total = total + changes[0][:, turns[0]] + changes[1][:, turns[1]]
    return total / (2 * n_references)


def _feature_mixer(
    model: "FittedModel", rows: NDArray, references: NDArray, owners: sparse.csr_array
) -> Mixer:
    owner = np.ravel(owners.argmax(axis=1))
    return lambda row, reference, marks: model.outputs(
        np.where(marks[:, owner], rows[row], references[reference])
    )


def _owners_of_encoded(
    model: "FittedModel", owners: sparse.csr_array
) -> sparse.csr_array:
    """The first layer reads the features, the indicators of their blanks, and ramps."""
    assert isinstance(model.network, Perceptron)
    inputs = np.r_[np.arange(owners.shape[0]), model.feature_map.scaling.indicated]
    ramps = model.network.ramps
    return owners[inputs if ramps is None else inputs[ramps.sources]]


def _encoded(network: Perceptron, inputs: NDArray) -> NDArray:
    return inputs.T.copy() if network.ramps is None else network.ramps.encode(inputs.T)


def _hidden_layers(network: Perceptron, encoded: NDArray) -> list[_Layer]:
    layers, values = [], encoded
    for depth, weight in enumerate(network.weights[:-1]):
        before = weight @ values + (network.biases[depth] if network.biases else 0)
        values = before.copy()
        slope = ACTIVATIONS[network.activation](values)
        layers.append(_Layer(before, values, np.broadcast_to(slope, values.shape)))
    return layers


def _multipliers(
    network: Perceptron, rows: list[_Layer], references: list[_Layer], n_rows: int
) -> Iterator[NDArray]:
    """Yield each output's slopes in the first layer, with shape (n_units, n_rows).

    Each activation counts as its secant from the reference to the row, so the network
    is linear between the two. That is DeepLIFT's rescale rule, as Deep SHAP uses it.
    """
    secants: list[NDArray | int] = []
    for row, reference in zip(rows, references, strict=True):
        run = row.before - reference.before
        is_long = np.abs(run) > _SHORTEST
        rise = row.after - reference.after
        secants.append(np.divide(rise, run, out=row.slope.astype(float), where=is_long))
    for output in range(network.n_outputs):
        last = np.zeros((network.n_members, network.n_outputs, n_rows))
        last[:, output] = network.member_shares[:, None]
        yield network.backward(last, secants)[0].reshape(-1, n_rows)
