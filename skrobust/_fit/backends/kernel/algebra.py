"""Products and sums of matrices that lie, row after row, in flat arrays."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from skrobust._fit.backends.kernel.compiling import compiled
from skrobust._fit.backends.kernel.lookup import Lists
from skrobust._fit.backends.kernel.vectors import if_above, lanes, load, store, zeros


@compiled
def clear(array: NDArray, start: int, end: int) -> None:
    for at in range(start, end, lanes(array)):
        store(array, at, 0)


@compiled
def gather(
    lists: Lists, low: int, high: int, table: NDArray, out: NDArray, at: int, width: int
) -> None:
    """Add each list's sum of the table's rows to its row of `out`, from `at` on."""
    starts, sources, factors, targets = lists
    step = lanes(table)
    # Four vectors at a time, to share the look-up. Past the end, the last one repeats.
    for j0 in range(0, width, 4 * step):
        last = width - step
        j1, j2 = min(j0 + step, last), min(j0 + 2 * step, last)
        j3 = min(j0 + 3 * step, last)
        for index in range(low, high):
            to = at + targets[np.uint64(index)] * width
            v0, v1 = load(out, to + j0), load(out, to + j1)
            v2, v3 = load(out, to + j2), load(out, to + j3)
            for entry in range(np.uint64(starts[index]), np.uint64(starts[index + 1])):
                row, factor = sources[entry] * width, factors[entry]
                v0 += factor * load(table, row + j0)
                v1 += factor * load(table, row + j1)
                v2 += factor * load(table, row + j2)
                if j3 > j2:
                    v3 += factor * load(table, row + j3)
            store(out, to + j3, v3)
            store(out, to + j2, v2)
            store(out, to + j1, v1)
            store(out, to + j0, v0)


@compiled
def scatter(lists: Lists, high: int, rows: NDArray, table: NDArray, width: int) -> None:
    """Do the transpose of `gather`."""
    starts, sources, factors, _ = lists
    step = lanes(table)
    for j0 in range(0, width, 4 * step):
        j1, j2, j3 = j0 + step, j0 + 2 * step, j0 + 3 * step
        last = width - step
        for index in range(high):
            at = index * width
            v0, v1 = load(rows, at + j0), load(rows, at + min(j1, last))
            v2, v3 = load(rows, at + min(j2, last)), load(rows, at + min(j3, last))
            for entry in range(np.uint64(starts[index]), np.uint64(starts[index + 1])):
                row, factor = sources[entry] * width, factors[entry]
                store(table, row + j0, load(table, row + j0) + factor * v0)
                if j1 < width:
                    store(table, row + j1, load(table, row + j1) + factor * v1)
                if j2 < width:
                    store(table, row + j2, load(table, row + j2) + factor * v2)
                if j3 < width:
                    store(table, row + j3, load(table, row + j3) + factor * v3)


@compiled
def multiply(out: NDArray, at: int, factors: NDArray, start: int, size: int) -> None:
    for index in range(0, size, lanes(out)):
        store(out, at + index, load(out, at + index) * load(factors, start + index))


@compiled
def add(out: NDArray, at: int, terms: NDArray, start: int, size: int) -> None:
    for index in range(0, size, lanes(out)):
        store(out, at + index, load(out, at + index) + load(terms, start + index))


@compiled
def sum_rows(
    rows: NDArray, start: int, n_rows: int, width: int, out: NDArray, at: int
) -> None:
    for unit in range(0, width, lanes(rows)):
        sums = zeros(rows)
        for row in range(n_rows):
            sums += load(rows, start + row * width + unit)
        store(out, at + unit, sums)


@compiled
def expm1(z: Any) -> Any:
    """Sum the series for a 256th of a vector. Each doubling keeps its precision."""
    z = if_above(z, 40, 40, if_above(-40, z, -40, z)) * (1 / 256)
    e = z * (1 / 11)
    for order in range(10, 0, -1):
        e = (e + 1) * (z * (1 / order))
    for _ in range(8):
        e = e * (e + 2)
    return e
