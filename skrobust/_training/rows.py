"""Scaled rows on a device, and their batches."""

import copy
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
import torch
from numpy.typing import NDArray
from skorch.dataset import Dataset
from torch import Tensor

from skrobust._data.sample import rows_per_block, to_array
from skrobust._data.sparse import FilledSparse
from skrobust._data.splits import held_out_rows
from skrobust._training.devices import has_room


class Batch(NamedTuple):
    """Rows of a data set. Weights, if any, average 1 over the whole data set."""

    X: Tensor
    y: Tensor
    weight: Tensor | None


class Outputs(NamedTuple):
    """A `Batch` with a network's outputs in place of its inputs."""

    output: Tensor
    y: Tensor
    weight: Tensor | None

    def mean(self, row_values: Tensor) -> Tensor:
        """Return the weighted mean of one value a row."""
        if self.weight is None:
            return row_values.mean()
        return (row_values * self.weight).sum() / self.weight.sum()

    def weight_array(self) -> NDArray | None:
        return None if self.weight is None else to_array(self.weight)


def concatenate(pieces: Sequence[Outputs]) -> Outputs:
    output, y, weight = zip(*pieces, strict=True)
    joined = None if weight[0] is None else torch.cat(weight)
    return Outputs(torch.cat(output), torch.cat(y), joined)


class Rows(Dataset):
    """A data set that goes to its device once or, if too large, block by block.

    Its subsets share its memory. `expand` turns a block's labels into its targets.
    """

    def __init__(
        self,
        inputs: Tensor | FilledSparse,
        labels: Tensor,
        weight: NDArray | None,
        device: torch.device,
        expand: Callable[[Tensor], Tensor] = torch.positive,
        groups: NDArray | None = None,
    ) -> None:
        self._device, self._inputs, self._labels = device, inputs, labels
        if torch.is_tensor(inputs) and has_room(device, inputs.nbytes + labels.nbytes):
            self._inputs, self._labels = inputs.to(device), labels.to(device)
        self._index = torch.arange(len(labels), device=self._labels.device)
        self._expand, self._weight = expand, None
        self._groups = np.arange(len(labels)) if groups is None else groups
        self.mean_weight = 1.0 if weight is None else float(weight.mean())
        if weight is not None and weight.min() < weight.max():
            relative = torch.from_numpy(weight / self.mean_weight)
            self._weight = relative.to(self._labels.device, inputs.dtype)

    def __len__(self) -> int:
        return len(self._index)

    # skorch's scoring callbacks read rows through the next three.
    def __getitem__(self, row: int) -> tuple[Tensor, Tensor]:
        return self.take(np.array([row])).X[0], self._labels[self._index[row]]

    @property
    def X(self) -> Tensor:
        return self._inputs.index_select(0, self._index)

    @property
    def y(self) -> Tensor:
        return self._labels[self._index]

    def take(self, rows: NDArray) -> Self:
        subset = copy.copy(self)
        subset._index = self._index[torch.as_tensor(rows, device=self._index.device)]
        return subset

    def spaced(self, at_most: int) -> Self:
        """Return evenly spaced rows."""
        return self.take(np.arange(0, len(self), math.ceil(len(self) / at_most)))

    @property
    def groups(self) -> NDArray:
        return self._groups[self._index.numpy(force=True)]

    def count_distinct(self) -> int:
        """Return the number of rows, with each group of copies counted once."""
        return len(np.unique(self.groups))

    def split(
        self, n_held_out: int, rng: np.random.Generator, by_groups: bool = True
    ) -> tuple[Self, Self]:
        """Return the kept rows and the others: so many groups, or so many rows."""
        groups = self.groups if by_groups else np.arange(len(self))
        classes = self.y.numpy(force=True) if self._labels.ndim == 1 else None
        held_out = held_out_rows(groups, classes, n_held_out, rng)
        return self.take(np.flatnonzero(~held_out)), self.take(np.flatnonzero(held_out))

    def blocks(self, multiple_of: int = 1) -> Iterator[Batch]:
        """Yield all rows in order, in pieces of bounded memory."""
        multiples = rows_per_block(self._inputs.shape[1:]) // multiple_of
        return map(self._gather, self._index.split(multiple_of * max(multiples, 1)))

    def _gather(self, index: Tensor) -> Batch:
        """Rows are gathered a block at a time, and batches are slices of the block."""
        X = self._inputs.index_select(0, index).to(self._device)
        y = self._expand(self._labels.index_select(0, index).to(self._device))
        weight = None if self._weight is None else self._weight[index].to(self._device)
        return Batch(X, y.to(X.dtype), weight)


@dataclass(frozen=True)
class Batches:
    """One epoch for each iteration, shuffled if there is a generator."""

    rows: Rows
    size: int
    rng: np.random.Generator | None

    def __len__(self) -> int:
        return math.ceil(len(self.rows) / self.size)

    def __iter__(self) -> Iterator[Batch]:
        rows = self.rows
        if self.rng is not None and len(self) > 1:
            rows = rows.take(self.rng.permutation(len(rows)))
        for X, y, weight in rows.blocks(self.size):
            inputs, targets = X.split(self.size), y.split(self.size)
            weights = (
                [None] * len(inputs) if weight is None else weight.split(self.size)
            )
            yield from map(Batch, inputs, targets, weights)
