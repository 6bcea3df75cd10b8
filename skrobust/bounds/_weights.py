"""How much each of a report's rows counts."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from skrobust._render.numbers import percent, rounded
from skrobust._table.statistics import quantiles
from skrobust.bounds._findings import Findings


@dataclass(frozen=True)
class Weights:
    """`values` have a mean of 1. Equal weights count as none."""

    values: NDArray
    differ: bool = False
    #: Each weight over the cap, and at most 1. None unless they differ and have a cap.
    of_cap: NDArray | None = None

    @classmethod
    def equal(cls, n_rows: int) -> Self:
        return cls(np.ones(n_rows))

    def mean(self, values: NDArray, rows: Any = slice(None)) -> float:
        """Return the weighted mean of `values`, which are those of the `rows`."""
        return float(np.average(values, weights=self.values[rows]))

    def standard_error(self, values: NDArray, rows: Any = slice(None)) -> float:
        weight = self.values[rows]
        pulls = weight * (values - self.mean(values, rows))
        return float(np.hypot.reduce(pulls, initial=0) / weight.sum())

    def quantile(self, values: NDArray, level: float, rows: Any = slice(None)) -> float:
        weight = self.values[rows] if self.differ else None
        return float(quantiles(values, weight, level))

    def effective_rows(self, rows: Any = slice(None)) -> float:
        """Return how many equal rows would give as sure a mean."""
        weight = self.values[rows] / self.values[rows].max()
        return float(weight.sum() ** 2 / np.square(weight).sum())


def weigh(
    findings: Findings,
    weight: NDArray | None,
    n_rows: int,
    cap: float | None,
    largest_in_training: float | None,
) -> Weights:
    """Say how the rows count. Each `weight` is positive."""
    if weight is None and largest_in_training is not None:
        findings.worries.append(
            "The model was fitted with weights, and these rows have none. Pass "
            "sample_weight to judge it as it was fitted."
        )
    if weight is None or not np.ptp(weight):
        return Weights.equal(n_rows)
    relative = weight / weight.max()
    cap = largest_in_training if cap is None else cap
    of_cap = None if cap is None else np.minimum(weight, cap) / cap
    weights = Weights(relative / relative.mean(), True, of_cap)
    terms, effective = findings.section("ingredient"), weights.effective_rows()
    terms.measured("effective_size", effective, "equal rows that would say as much")
    findings.fine_print.append(
        "Every figure on these rows is weighted, and so is the constant. Counts of "
        "rows are not, and rows of weight zero are left out."
    )
    if cap is None:
        return weights
    terms.setting("weight_cap", cap, "where weights are capped for the bounds")
    if n_capped := int(np.sum(weight > cap)):
        lost = 1 - np.minimum(weight, cap).sum() / weight.sum()
        findings.worries.append(
            f"The bounds are for weights capped at {rounded(cap)}. That cuts "
            f"{percent(lost)} of the total weight, from {n_capped:,} of the rows."
        )
    return weights
