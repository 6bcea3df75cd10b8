"""A step's rows: fetched, perturbed, and turned into look-ups."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from skrobust._fit.backends.kernel.compiling import compiled
from skrobust._fit.backends.kernel.layout import Batch
from skrobust._fit.backends.kernel.lookup import Data, Knots
from skrobust._fit.backends.kernel.randomness import below, uniform
from skrobust._fit.backends.kernel.vectors import count_above, lanes, load, prefetch

GAUSSIAN, REPLACEMENT = range(2)
# A large table is far from the cache, so its rows are asked for this many ahead.
_AHEAD = 8


class Noise(NamedTuple):
    """What `Perturbation` says, for the dense columns."""

    #: A row for each augmentation: its kind, its share, and its deviation.
    kinds: NDArray
    #: Each column's `perturbation_scale`.
    scale: NDArray
    #: A row takes its noise from a random place of these, as drawing it would be slow.
    normals: NDArray
    #: Rows of greater weight stay where they are.
    heaviest: float


@compiled
def fetch(
    data: Data,
    order: NDArray,
    low: int,
    high: int,
    roles: NDArray,
    skips_blind: bool,
    n_knots: int,
    batch: Batch,
) -> int:
    """Copy the rows at these places of `order`, and return their number."""
    X, y, dense, fill, labels = batch.X, batch.y, data.dense, data.fill, data.labels
    starts, sources, factors, _ = batch.cells
    stored_starts, stored_sources, stored_factors, _ = data.cells
    n_rows, n_dense, end = 0, len(fill), 0
    # In a loop of its own, so that the waits for memory overlap.
    for position in range(low, high):
        row = order[position]
        role = max(roles[row], 0.0) if len(roles) else 1.0
        batch.positions[n_rows], batch.roles[n_rows] = position, role
        batch.weights[n_rows] = data.weights[row] if len(data.weights) else 1.0
        n_rows += role > 0 or not skips_blind
    for index in range(n_rows):
        if index + 2 * _AHEAD < n_rows:
            later = order[batch.positions[index + 2 * _AHEAD]]
            prefetch(stored_starts, later)
            prefetch(labels, later * labels.shape[1])
            for at in range(0, dense.shape[1] + lanes(dense) - 1, lanes(dense)):
                prefetch(dense, later * n_dense + at)
            later = order[batch.positions[index + _AHEAD]]
            prefetch(stored_sources, stored_starts[later])
            prefetch(stored_factors, stored_starts[later])
        row = np.uint64(order[batch.positions[index]])
        if dense.shape[1]:
            for column in range(n_dense):
                X[index, column] = dense[row, column]
        else:
            for column in range(n_dense):
                X[index, column] = fill[column]
        end += n_knots
        first, last = stored_starts[row], stored_starts[row + np.uint64(1)]
        for entry in range(np.uint64(first), np.uint64(last)):
            source, factor = stored_sources[entry], stored_factors[entry]
            if source < n_dense:
                X[index, source] = factor
            else:
                sources[np.uint64(end)], factors[np.uint64(end)] = source, factor
                end += 1
        starts[index + 1] = end
        for output in range(y.shape[1] if len(labels) else 0):
            if labels.shape[1] == y.shape[1]:
                y[index, output] = labels[row, output]
            else:
                y[index, output] = labels[row, 0] == output
    return n_rows


@compiled
def augment(
    noise: Noise, X: NDArray, weights: NDArray, n_rows: int, state: NDArray
) -> None:
    kinds, scale, normals, heaviest = noise
    n_columns = len(scale)
    for index in range(len(kinds)):
        share, deviation = kinds[index, 1], kinds[index, 2]
        if kinds[index, 0] == GAUSSIAN:
            for row in range(n_rows):
                if uniform(state) < share and weights[row] <= heaviest:
                    place = np.uint64(below(len(normals) - n_columns + 1, state))
                    for column in range(np.uint64(n_columns)):
                        step = deviation * scale[column] * normals[place + column]
                        X[row, column] += step
            continue
        # The distance from one replaced cell to the next is geometric.
        cell, column, least, most = -1.0, -1, 0.0, 0.0
        while share > 0:
            cell += 1 + math.log(1 - uniform(state)) // math.log1p(-share)
            if not cell < n_rows * n_columns:
                break
            if int(cell) // n_rows != column:
                column = int(cell) // n_rows
                least = most = X[0, column]
                for row in range(n_rows):
                    least, most = min(least, X[row, column]), max(most, X[row, column])
            row, wild = int(cell) % n_rows, least + (most - least) * uniform(state)
            if weights[row] <= heaviest:
                X[row, column] += scale[column] * (wild - X[row, column])


@compiled
def mix(
    batch: Batch, n_rows: int, shares: NDArray, partners: NDArray, scale: NDArray
) -> None:
    """Do `Perturbation.moved`'s mixup. The unmixed rows wait in the tangents' place."""
    positions, X, _, y, weights, roles = batch
    for row in range(n_rows):
        copy = n_rows + row
        weights[copy], roles[copy] = weights[row], roles[row]
        for column in range(X.shape[1]):
            X[copy, column] = X[row, column]
        for output in range(y.shape[1]):
            y[copy, output] = y[row, output]
    for row in range(n_rows):
        share, other = shares[positions[row]], n_rows + partners[positions[row]]
        for column in range(X.shape[1]):
            if scale[column] > 0:
                X[row, column] += share * (X[other, column] - X[row, column])
        borrowed = share * weights[other]
        weights[row] = (1 - share) * weights[row] + borrowed
        roles[row] = min(roles[row], roles[other])
        for output in range(y.shape[1]):
            change = y[other, output] - y[row, output]
            y[row, output] += borrowed / weights[row] * change


@compiled
def look_up(knots: Knots, batch: Batch, n_rows: int) -> None:
    """Fill in each row's first cells: for each column, the knots on its two sides."""
    columns, first_rows, cuts, lefts, steepness = knots
    starts, sources, factors, _ = batch.cells
    X, width = batch.X, cuts.shape[1]
    for index in range(np.uint64(len(columns))):
        column, first_row = np.uint64(columns[index]), first_rows[index]
        start, place = np.int64(index) * width, 2 * np.int64(index)
        for row in range(np.uint64(n_rows)):
            x, count = X[row, column], 2
            for at in range(start, start + width, lanes(cuts)):
                count += count_above(x, load(cuts, at))
            segment = np.uint32(count * (x != 0))
            share = (x - lefts[index, segment]) * steepness[index, segment]
            left, right = (
                np.uint64(starts[row] + place),
                np.uint64(starts[row] + place + 1),
            )
            sources[left], sources[right] = first_row + segment, first_row + segment + 1
            factors[left], factors[right] = 1 - share, share
