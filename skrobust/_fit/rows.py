"""Scaled rows, their subsets and their batches."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from skrobust._arrays import Array, namespace, to_array
from skrobust._model.fitted import FittedModel
from skrobust._table.related.splits import TRAINED
from skrobust._table.sample import (
    Sample,
    count_numbers,
    rows_per_block,
    slices,
    take_rows,
)
from skrobust._table.statistics import capped

# A Lipschitz loss pulls no harder beyond this many deviations, but one such value
# would drown all others in a float32 sum of losses.
_FARTHEST_TARGET = 1e4


class Batch(NamedTuple):
    """Rows of a data set. Weights, if any, average 1 over the whole data set.

    `roles` has shape (n_rows, n_members), and says which member may train on which row.
    """

    X: Array
    y: Array
    weight: Array | None
    roles: Array | None = None

    def for_members(self, n_members: int) -> "Batch":
        """Repeat the targets for each member. A row that it is blind to weighs 0.

        All members read one X, which is far cheaper than a batch for each.
        """
        if n_members == 1:
            return self
        weight, xp = self.weight, namespace(self.y)
        if self.roles is not None:
            trained = self.roles.T.clip(0)
            weight = (trained if weight is None else trained * weight).flatten()
        elif weight is not None:
            weight = xp.concatenate([weight] * n_members)
        return Batch(self.X, xp.concatenate([self.y] * n_members), weight)


class Outputs(NamedTuple):
    """A `Batch` with a network's outputs in place of its inputs."""

    output: Array
    y: Array
    weight: Array | None

    @classmethod
    def joined(cls, pieces: Sequence[Self]) -> Self:
        output, y, weight = zip(*pieces, strict=True)
        join = namespace(y[0]).concatenate
        return cls(join(output), join(y), None if weight[0] is None else join(weight))

    def to_arrays(self) -> Self:
        return type(self)(*(v if v is None else to_array(v) for v in self))

    def mean(self, row_values: Array) -> Array:
        """Return the weighted mean of one value a row."""
        if self.weight is None:
            return row_values.mean()
        return (row_values * self.weight).sum() / self.weight.sum()

    def risk(self, row_losses: NDArray) -> float:
        """Do `mean` for a choice, which no one row may decide by its weight."""
        return float(np.average(row_losses, weights=capped(self.weight)))


@dataclass(frozen=True, eq=False)
class Rows:
    """The rows at `index` of a data set. Subsets share all other fields.

    `labels` are scaled targets or classes, and `expand` turns some into targets.
    `sample` tells the rows' copies, their groups and their roles in the user's `cv`.
    """

    inputs: Any
    labels: NDArray
    expand: Callable[[NDArray], NDArray]
    dtype: np.dtype
    sample: Sample
    index: NDArray
    #: Over their mean, or None if all are equal.
    weight: NDArray | None = None
    mean_weight: float = 1.0
    #: As in `Batch`. A trained row's is its weight, and a held-out row's negative.
    roles: NDArray | None = None

    @classmethod
    def of(cls, model: FittedModel, sample: Sample, standardize: bool) -> Self:
        """Scale a sample of features, in the dtype of the model's network."""
        targets, dtype = model.targets, model.network.dtype
        if targets.is_classifier:
            sample = targets.weighted(sample)
            labels, expand = sample.y, targets.indicators
        else:
            labels, expand = targets.scaled(sample.y), np.asarray
            if standardize and model.loss.lipschitz_constant is not None:
                labels = labels.clip(-_FARTHEST_TARGET, _FARTHEST_TARGET)
            labels = labels.astype(dtype)
        inputs = model.feature_map.scaling.transform(sample.X, dtype)
        rows = cls(inputs, labels, expand, dtype, sample, np.arange(len(labels)))
        if (weight := sample.weight) is None:
            return rows
        mean = float(weight.mean())
        relative = (weight / mean).astype(dtype) if np.ptp(weight) else None
        return replace(rows, weight=relative, mean_weight=mean)

    def __len__(self) -> int:
        return len(self.index)

    def take(self, rows: NDArray) -> Self:
        return replace(self, index=self.index[rows])

    def spaced(self, at_most: int) -> Self:
        """Return evenly spaced rows."""
        return self.take(np.arange(0, len(self), math.ceil(len(self) / at_most)))

    def described(self, field: str) -> Any:
        """Return these rows' part of a field of the sample."""
        values = getattr(self.sample, field)
        return None if values is None else values[self.index]

    def count_distinct(self, field: str = "copies") -> int:
        """Return the number of rows, with copies, or groups, counted once."""
        return count_numbers(self.described(field))

    def with_roles(self, roles: NDArray) -> Self:
        """Return the rows with a part in each member's split.

        A trained row's role becomes its weight, so that each member's average one.
        """
        shares = np.mean(roles == TRAINED, axis=0)
        values = np.zeros((len(self.labels), roles.shape[1]), dtype=np.float32)
        values[self.index] = roles / np.where(roles > 0, shares, 1)
        return replace(self, roles=values)

    def held_out(self) -> tuple[Self, NDArray]:
        """Return each row once for each member that holds it out, and those members."""
        assert self.roles is not None
        row, member = np.nonzero(self.roles[self.index] < 0)
        return self.take(row), member

    def labelled(self, X: Any) -> Batch:
        """Return these rows as one batch, with the given inputs."""
        index = self.index
        return Batch(
            X,
            self.expand(self.labels[index]).astype(self.dtype, copy=False),
            None if self.weight is None else self.weight[index],
            None if self.roles is None else self.roles[index].astype(self.dtype),
        )

    def with_outputs(self, outputs: NDArray) -> Outputs:
        return Outputs(*self.labelled(outputs)[:3])

    def batches(
        self,
        size: int | None = None,
        convert: Callable[[Batch], Batch] | None = None,
    ) -> Iterator[Batch]:
        """Yield the rows in order. Without a size, in blocks of bounded memory.

        Dense rows are gathered and converted a block at a time, and then sliced.
        """
        per_block = rows_per_block(self.inputs.shape[1:])
        per_block = size * max(per_block // size, 1) if size else per_block
        for part in slices(len(self), per_block):
            index = self.index[part]
            block = replace(self, index=index).labelled(self.inputs[index])
            block = convert(block) if convert else block
            if size is None or size >= len(index):
                yield block
                continue
            for rows in slices(len(index), size):
                yield take_rows(block, rows)
