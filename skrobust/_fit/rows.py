"""Scaled rows on a device, and their batches."""

import copy
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import repeat
from typing import Any, NamedTuple, Self

import numpy as np
import torch
from numpy.typing import NDArray
from skorch.dataset import Dataset
from torch import Tensor

from skrobust._fit.devices import has_room, sent
from skrobust._table.related.splits import (
    TRAINED,
    deal_folds,
    held_out_rows,
    roles_in_folds,
)
from skrobust._table.sample import Sample, rows_per_block, to_array
from skrobust._table.sparse import WIDE, FilledSparse
from skrobust._table.statistics import capped

_SPARSE_BLOCK = 4096


class Batch(NamedTuple):
    """Rows of a data set. Weights, if any, average 1 over the whole data set.

    `roles` has shape (n_rows, n_members), and says which member may train on which row.
    """

    X: Tensor
    y: Tensor
    weight: Tensor | None
    roles: Tensor | None = None

    def for_members(self, n_members: int) -> "Batch":
        """Repeat the targets for each member. A row that it is blind to weighs 0.

        All members read one X, which is far cheaper than a batch for each.
        """
        if n_members == 1:
            return self
        weight = self.weight
        if self.roles is not None:
            trained = self.roles.clamp(min=0).T
            weight = (trained if weight is None else trained * weight).flatten()
        elif weight is not None:
            weight = torch.cat([weight] * n_members)
        return Batch(self.X, torch.cat([self.y] * n_members), weight)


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
        return None if self.weight is None else capped(to_array(self.weight))


def concatenate(pieces: Sequence[Outputs]) -> Outputs:
    output, y, weight = zip(*pieces, strict=True)
    joined = None if weight[0] is None else torch.cat(weight)
    return Outputs(torch.cat(output), torch.cat(y), joined)


class Rows(Dataset):
    """A data set that goes to its device once or, if too large, block by block.

    Its subsets share its memory. `expand` turns a block's labels into its targets.
    `sample` tells the rows' copies, their groups and their roles in the user's `cv`.
    """

    def __init__(
        self,
        inputs: Tensor | FilledSparse,
        labels: Tensor,
        weight: NDArray | None,
        device: torch.device,
        expand: Callable[[Tensor], Tensor] = torch.positive,
        sample: Sample | None = None,
    ) -> None:
        self._device, self._inputs, self._labels = device, inputs, labels
        if torch.is_tensor(inputs) and has_room(device, inputs.nbytes + labels.nbytes):
            self._inputs, self._labels = inputs.to(device), labels.to(device)
        self._index = torch.arange(len(labels), device=self._labels.device)
        self._expand, self._weight = expand, None
        self._sample = sample
        self._roles: Tensor | None = None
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
        subset._index = self._index[sent(rows, self._index.device)]
        return subset

    def spaced(self, at_most: int) -> Self:
        """Return evenly spaced rows."""
        return self.take(np.arange(0, len(self), math.ceil(len(self) / at_most)))

    def described(self, field: str) -> Any:
        """Return these rows' part of a field of the sample."""
        values = getattr(self._sample, field)
        return None if values is None else values[self._index.numpy(force=True)]

    def count_distinct(self, field: str = "copies") -> int:
        """Return the number of rows, with copies, or groups, counted once."""
        return len(np.unique(self.described(field)))

    def folds(self, n_folds: int, rng: np.random.Generator) -> NDArray:
        """Return the rows' roles in ordinary folds, of whole groups if possible."""
        groups = self.described("groups")
        if self.count_distinct("groups") < n_folds:
            groups = np.arange(len(self))
        strata = to_array(self.y).reshape(len(self), -1)[:, 0]
        return roles_in_folds(deal_folds(groups, strata, n_folds, rng), n_folds)

    def with_roles(self, roles: NDArray) -> Self:
        """Return the rows with a part in each member's split.

        A trained row's role becomes its weight, so that each member's average one.
        """
        shares = np.mean(roles == TRAINED, axis=0)
        values = np.zeros((len(self._labels), roles.shape[1]), dtype=np.float32)
        values[self._index.numpy(force=True)] = roles / np.where(roles > 0, shares, 1)
        rows = copy.copy(self)
        rows._roles = torch.from_numpy(values).to(
            self._labels.device, self._inputs.dtype
        )
        return rows

    def split(
        self, n_held_out: int, rng: np.random.Generator, by_groups: bool = True
    ) -> tuple[Self, Self]:
        """Return the kept rows and the others: so many groups, or so many rows."""
        groups = self.described("groups") if by_groups else np.arange(len(self))
        classes = self.y.numpy(force=True) if self._labels.ndim == 1 else None
        held_out = held_out_rows(groups, classes, n_held_out, rng)
        return self.take(np.flatnonzero(~held_out)), self.take(np.flatnonzero(held_out))

    def blocks(self, multiple_of: int = 1) -> Iterator[Batch]:
        """Yield all rows in order, in pieces of bounded memory."""
        multiples = rows_per_block(self._inputs.shape[1:]) // multiple_of
        return map(self._gather, self._index.split(multiple_of * max(multiples, 1)))

    def blocks_to_judge(self, may_stay_sparse: bool) -> Iterator[Batch]:
        """Do `blocks` for a network that is not trained on them."""
        stays_sparse = may_stay_sparse and self._are_wide_and_sparse()
        return self.batches(_SPARSE_BLOCK, True) if stays_sparse else self.blocks()

    def batches(self, size: int, may_stay_sparse: bool) -> Iterator[Batch]:
        """Dense rows are gathered a block at a time, and batches are its slices."""
        if may_stay_sparse and self._are_wide_and_sparse():
            inputs: Any = self._inputs
            for index in self._index.split(size):
                yield self._batch(inputs.take(index).to_sparse_tensor(), index)
            return
        for block in self.blocks(size):
            parts = (repeat(None) if p is None else p.split(size) for p in block)
            yield from map(Batch, *parts)

    def _are_wide_and_sparse(self) -> bool:
        is_sparse = isinstance(self._inputs, FilledSparse)
        return is_sparse and self._inputs.shape[1] > WIDE and self._device.type == "cpu"

    def _gather(self, index: Tensor) -> Batch:
        return self._batch(self._inputs.index_select(0, index).to(self._device), index)

    def _batch(self, X: Tensor, index: Tensor) -> Batch:
        y = self._expand(self._labels.index_select(0, index).to(self._device))
        weight, roles = (
            None if table is None else table.index_select(0, index).to(self._device)
            for table in (self._weight, self._roles)
        )
        return Batch(X, y.to(X.dtype), weight, roles)


@dataclass(frozen=True)
class Batches:
    """One epoch for each iteration, shuffled if there is a generator."""

    rows: Rows
    size: int
    rng: np.random.Generator | None
    may_stay_sparse: bool = False

    def __len__(self) -> int:
        return math.ceil(len(self.rows) / self.size)

    def __iter__(self) -> Iterator[Batch]:
        rows = self.rows
        if self.rng is not None and len(self) > 1:
            rows = rows.take(self.rng.permutation(len(rows)))
        return rows.batches(self.size, self.may_stay_sparse)
