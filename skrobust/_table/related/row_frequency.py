"""How likely each row of a table is to be drawn, judged by the other rows' values."""

import math
from collections.abc import Iterator
from functools import cached_property

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from sklearn.utils import gen_batches

from skrobust._table.related.hashing import value_bits
from skrobust._table.related.sketch import sketch_hashes
from skrobust._table.sample import Matrix, dense

_VALUES_PER_BLOCK = 2**20
_ROWS_PER_BLOCK = 256
_LINKED_COLUMNS = 128
_NEIGHBOURS = 512
#: The log weight that a neighbour loses for a differing value, and the share of that
#: loss which lasts to the next column. A short memory suits one-hot columns.
_KERNELS = ((1.5, 1.0), (5.0, 1.0), (8.0, 0.75))
_PARENTS = 3
_PAIRS = 2**13
_LOG_OF_NEVER = -40.0


class RowFrequencyModel:
    """A table's distinct rows, in the order of their hashes.

    Values count only as equal or not. No row's own copies are evidence that it is
    likely, since a join or oversampling would make them too. If X was made from a
    `source` with the same distinct rows, its columns are judged, as a step such as PCA
    hides how few values they have.
    """

    def __init__(self, X: Matrix, source: Matrix | None = None) -> None:
        self.hashes, self.first, self.of_row, self.counts = np.unique(
            sketch_hashes(X), return_index=True, return_inverse=True, return_counts=True
        )
        if source is not None:
            n_distinct = len(np.unique(sketch_hashes(source)))
            X = source if n_distinct == len(self.first) else X
        self._X = X.reshape(len(X), -1) if isinstance(X, np.ndarray) else X

    def chance_apart(self, draws: float) -> NDArray:
        """Return each row's chance to be among some draws, with independent columns."""
        return -np.expm1(-draws * np.exp(self._margins[0]))

    def chance(self, rows: NDArray, draws: float) -> NDArray:
        """Return the same for some rows, with the links between columns allowed for."""
        logs, squares = self._margins[0][rows], self._margins[1]
        # Taken apart, one-hot columns lose a factor of e, and some may not be linked.
        logs += np.sum(squares < 1) > _LINKED_COLUMNS
        if self._has_links:
            for block in gen_batches(len(rows), _ROWS_PER_BLOCK):
                logs[block] += self._gains(rows[block]).max(axis=0, initial=0)
        return -np.expm1(-draws * np.exp(logs))

    def some_rows(self, limit: int = _ROWS_PER_BLOCK) -> NDArray:
        """Return a sample of the distinct rows, each as often as it is frequent."""
        return np.sort(self.of_row)[:: math.ceil(len(self.of_row) / limit)]

    @cached_property
    def _has_links(self) -> bool:
        """Without links, the best of several noisy gains would only blunt the check."""
        return bool(self._gains(self.some_rows()).mean(axis=1).max() > 0)

    def _share(self, total: NDArray, own: NDArray) -> NDArray:
        """Return a value's share of the rows, with a row's own copies counted once."""
        return np.maximum(total - own + 1, 1) / (len(self.of_row) - own + 1)

    def _blocks(self) -> Iterator[sparse.coo_array]:
        if not isinstance(self._X, np.ndarray):
            yield self._X[self.first].tocoo()
            return
        width = max(_VALUES_PER_BLOCK // len(self.first), 1)
        for columns in gen_batches(self._X.shape[1], width):
            yield sparse.coo_array(self._X[self.first, columns])

    @cached_property
    def _margins(self) -> tuple[NDArray, NDArray]:
        """Each row's log probability with independent columns, and their Σp²."""
        n_rows, logs, squares = len(self.of_row), np.zeros(len(self.first)), []
        rarest = np.zeros(len(self.first))
        sizes, size_of_row = np.unique(self.counts, return_inverse=True)
        for block in self._blocks():
            stored = (bits := value_bits(block.data, np.float32)) != 0
            rows, columns = block.row[stored], block.col[stored]
            keys = columns.astype(np.uint64) << np.uint64(32) | bits[stored]
            own, value = self.counts[rows], np.unique(keys, return_inverse=True)[1]
            totals = np.bincount(value, own)[value]
            zeros = n_rows - np.bincount(columns, own, block.shape[1])
            # Start from a row of zeros, and correct for each stored value.
            of_zeros = [np.log(self._share(zeros, size)).sum() for size in sizes]
            ratios = self._share(totals, own) / self._share(zeros[columns], own)
            logs += np.take(of_zeros, size_of_row)
            discounts = _log_discounts(columns, np.bincount(value)[value])
            logs += np.bincount(rows, np.log(ratios) + discounts, len(logs))
            np.minimum.at(rarest, rows, discounts)
            squares.append(zeros**2 + np.bincount(columns, own * totals, len(zeros)))
        # One column may be what tells the rows apart, and then it shares no values.
        return logs - rarest, np.hstack(squares) / n_rows**2

    @cached_property
    def _linked(self) -> list[tuple[NDArray, NDArray]]:
        """For the most varied columns, each row's value and each value's count."""
        squares = self._margins[1]
        varied = np.sort(np.argsort(squares, kind="stable")[:_LINKED_COLUMNS])
        linked = []
        for column in varied[squares[varied] < 1]:
            bits = value_bits(dense(self._X[:, [column]])[self.first, 0], np.float32)
            values = np.unique(bits, return_inverse=True)[1].astype(np.int32)
            linked.append((values, np.bincount(values, self.counts)))
        return linked

    @cached_property
    def _parents(self) -> list[list[int]]:
        """For each linked column, the earlier ones that tell most about it."""
        one, other = np.random.default_rng(0).choice(np.sort(self.of_row), (2, _PAIRS))
        agree = np.array([v[one] == v[other] for v, _ in self._linked], np.float32)
        parents: list[list[int]] = [[] for _ in agree]
        for column, chosen in enumerate(parents[1:], start=1):
            pairs, best = (one != other).astype(np.float32), 0.0
            for _ in range(_PARENTS):
                both = agree[:column] @ (pairs * agree[column])
                if (scores := both / (agree[:column] @ pairs + 2)).max() <= best:
                    break
                chosen.append(int(scores.argmax()))
                pairs, best = pairs * agree[chosen[-1]], scores.max()
        return parents

    def _gains(self, rows: NDArray) -> NDArray:
        """Return how far links between the columns raise each row's log probability.

        Each value is predicted from the rows that are alike in the columns before it:
        in all of them, in the last few, or in its parents. Each way has a gain.
        """
        others, weight = np.unique(self.some_rows(_NEIGHBOURS), return_counts=True)
        weight, differences = weight.astype(np.float32), []
        itself = np.where(rows[:, None] == others, np.float32(1e30), np.float32(0))
        distances = [itself.copy() for _ in _KERNELS]
        logs, apart = np.zeros((len(_KERNELS) + 1, len(rows))), np.zeros(len(rows))
        for (values, totals), parents in zip(self._linked, self._parents, strict=True):
            share = self._share(totals[values[rows]], self.counts[rows])
            differences.append(differs := values[rows, None] != values[others])
            apart += np.log(share)
            in_parents = sum((np.float32(8) * differences[p] for p in parents), itself)
            for log, far in zip(logs, [*distances, in_parents], strict=True):
                near = np.exp(np.maximum(far.min(axis=1, keepdims=True) - far, -30))
                votes = (near * ~differs) @ weight + share / 4
                log += np.log(votes / (near @ weight + 1 / 4))
            for distance, (cost, memory) in zip(distances, _KERNELS, strict=True):
                distance *= memory
                distance += np.float32(cost) * differs
            if logs.max() < _LOG_OF_NEVER:
                break
        return logs - apart


def _log_discounts(columns: NDArray, holders: NDArray) -> NDArray:
    """Return Good and Turing's discount for each value that only one row holds."""
    once, twice = (np.bincount(columns, holders == n)[columns] for n in (1, 2))
    return np.where(holders == 1, np.log((twice + 1) / np.maximum(once, twice + 1)), 0)
