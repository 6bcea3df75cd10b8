"""How much each of a report's rows counts."""

from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from skrobust._render.numbers import percent, rounded
from skrobust._report import say
from skrobust._table.statistics import quantiles

#: Positions, a mask or a slice.
Rows: TypeAlias = NDArray | slice
ALL = slice(None)


class Weights(NamedTuple):
    """`values` have a mean of 1. Equal weights count as none."""

    values: NDArray
    differ: bool = False
    #: Each weight over the cap, and at most 1. None unless they differ and have a cap.
    of_cap: NDArray | None = None
    cap: float | None = None
    #: The rows above the cap, and the share of the total weight that it cuts.
    n_capped: int = 0
    lost: float = 0.0
    #: Whether training had weights, and these rows have none.
    are_missing: bool = False

    def mean(self, values: NDArray, rows: Rows = ALL) -> float:
        """Return the weighted mean of `values`, which are those of the `rows`."""
        return float(np.average(values, weights=self.values[rows]))

    def standard_error(self, values: NDArray, rows: Rows = ALL) -> float:
        weight = self.values[rows]
        pulls = weight * (values - self.mean(values, rows))
        return float(np.hypot.reduce(pulls, initial=0) / weight.sum())

    def center(self, values: NDArray, level: float | None, rows: Rows = ALL) -> float:
        """Return the mean or, if `level` is a number, that quantile."""
        if level is None:
            return self.mean(values, rows)
        weight = self.values[rows] if self.differ else None
        return float(quantiles(values, weight, level))

    def effective_rows(self, rows: Rows = ALL) -> float:
        """Return how many equal rows would give as sure a mean."""
        weight = self.values[rows] / self.values[rows].max()
        return float(weight.sum() ** 2 / np.square(weight).sum())

    def describe(self) -> say.Pieces:
        if self.are_missing:
            yield say.worry(
                "The model was fitted with weights, and these rows have none. Pass "
                "sample_weight to judge it as it was fitted."
            )
        if self.differ:
            size, meaning = self.effective_rows(), "equal rows that would say as much"
            yield say.measured("ingredient", "effective_size", size, meaning)
            yield say.fine_print(
                "Every figure on these rows is weighted, and so is the constant. "
                "Counts of rows are not, and rows of weight zero are left out."
            )
        if self.cap is None:
            return
        meaning = "where weights are capped for the bounds"
        yield say.setting("ingredient", "weight_cap", self.cap, meaning)
        if self.n_capped:
            yield say.worry(
                f"The bounds are for weights capped at {rounded(self.cap)}. That cuts "
                f"{percent(self.lost)} of the total weight, from {self.n_capped:,} of "
                "the rows."
            )


def weigh(
    weight: NDArray | None, n_rows: int, cap: float | None, trained_cap: float | None
) -> Weights:
    """Each `weight` is positive. `trained_cap` is the largest one of training."""
    if weight is None:
        return Weights(np.ones(n_rows), are_missing=trained_cap is not None)
    if not np.ptp(weight):
        return Weights(np.ones(n_rows))
    relative = weight / weight.max()
    relative /= relative.mean()
    if (cap := cap or trained_cap) is None:
        return Weights(relative, differ=True)
    capped = np.minimum(weight, cap)
    n_capped, lost = int(np.sum(weight > cap)), 1 - capped.sum() / weight.sum()
    return Weights(relative, True, capped / cap, cap, n_capped, lost)
