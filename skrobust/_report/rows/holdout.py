"""How much each of a report's rows counts, and certificates that allow for copies."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray
from scipy.stats import nbinom

from skrobust._render.numbers import percent, rounded, rounded_up
from skrobust._report import say
from skrobust._table.statistics import quantiles
from skrobust.bounds._certificates import (
    clopper_pearson_bound,
    rows_to_beat,
    weighted_kl_bound,
)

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
    #: A number for each row, shared by rows whose errors may go together.
    units: NDArray | None = None

    def mean(self, values: NDArray, rows: Rows = ALL) -> float:
        """Return the weighted mean of `values`, which are those of the `rows`."""
        return float(np.average(values, weights=self.values[rows]))

    def standard_error(self, values: NDArray, rows: Rows = ALL) -> float:
        weight = self.values[rows]
        pulls = weight * (values - self.mean(values, rows))
        if self.units is not None:
            pulls = np.bincount(self.units[rows], pulls)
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
        if self.units is not None:
            weight = np.bincount(self.units[rows], weight)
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


class Grouping(NamedTuple):
    """Groups or periods, which are the independent draws in place of the rows."""

    of_row: NDArray
    weight: NDArray
    #: The most that a group's summed weight counts. With None, each group counts once.
    cap: float | None
    #: Whether the model knows its training groups, so that these were checked.
    is_checked: bool = False

    def totals(self, losses: NDArray, rows: Rows) -> tuple[float, float, int]:
        """Return the sums of the groups' weighted losses and weights, and how many."""
        groups, weight = self.of_row[rows], self.weight[rows]
        sizes = np.bincount(groups, weight)
        means = np.bincount(groups, weight * losses)[sizes > 0] / sizes[sizes > 0]
        shares = np.ones(len(means))
        if self.cap is not None:
            shares = np.minimum(sizes[sizes > 0] / self.cap, 1)
        return float(shares @ means), float(shares.sum()), len(means)


class Certificate(NamedTuple):
    """The mean loss of the model and of a constant, each row's at most `cap`."""

    mean: float
    constant: float
    cap: float
    #: On the model's mean loss in future, if the rows certify.
    bound: float | None = None
    #: How many rows would beat the constant, where only rows are lacking.
    n_needed: float | None = None
    #: What the bound is for, in words that end its sentence.
    scope: str = ""

    @property
    def is_vacuous(self) -> bool:
        return self.bound is not None and not self.bound < self.constant

    @property
    def verdict(self) -> dict[str, bool | float | None]:
        return {"vacuous": self.is_vacuous, "n_needed": self.n_needed}


class NewRows(NamedTuple):
    """Where training saw some rows, the mean error on those that it lacked."""

    name: str
    suffix: str
    mean: float
    n_rows: int

    def describe(self) -> say.Pieces:
        name, suffix, mean, n_rows = self
        meaning = f"{name}, for new rows only"
        yield say.measured("certificate", f"new_rows_error{suffix}", mean, meaning)
        yield say.certified(
            f"For new rows only, the {name} was {rounded(mean)} on "
            f"{n_rows:,} rows. That is no bound: they need not be typical."
        )


@dataclass(frozen=True)
class Holdout:
    """The masks have one entry a row, and `coverage` is the sketch's."""

    #: Whether the rows pass for ones that training never saw.
    is_fresh: bool
    weights: Weights
    #: Rows that are known not to be training rows, without their copies.
    new: NDArray
    #: All rows but the later ones of a set of copies.
    kept: NDArray
    #: Rows that may be copies of training rows.
    suspect: NDArray
    #: The chance with which a bound may fail.
    t: float
    coverage: float = 1.0
    training_has_copies: bool = False
    #: About how many independent rows training had, over all of its calls.
    training_draws: float = np.inf
    grouping: Grouping | None = None
    is_backtest: bool = False
    scope: str = "on new rows like these"

    @property
    def certifies(self) -> bool:
        weights = self.weights
        lacks_cap = weights.differ and weights.of_cap is None and not self.grouping
        return self.is_fresh and not lacks_cap

    def describe(self) -> say.Pieces:
        yield say.setting("ingredient", "t", self.t, "the chance that a bound fails")
        yield from self.weights.describe()

    def bound(self, losses: NDArray, t: float, rows: Rows = ALL) -> float:
        """Bound a mean loss in [0, 1], whether repeats are honest draws or copies.

        `losses` are those of the `rows`. Booleans of equal weight get an exact bound.
        """
        kept, suspect, hidden = self.kept[rows], self.suspect[rows], 0.0
        worst, t_of_worst = np.where(suspect, 1, losses), t
        if self.coverage < 1 and self.suspect.any():
            t_of_worst = t / 2
            hidden = nbinom.isf(t / 2, (suspect & kept).sum() + 1, self.coverage)
        if grouping := self.grouping:
            total, mass, m = grouping.totals(worst, rows)
            # A row adds at most its weight, or all of a group's.
            total += hidden * min(grouping.weight.max() / (grouping.cap or 1e-300), 1)
            return weighted_kl_bound(min(total, mass), mass=mass, m=m, t=t_of_worst)

        of_cap, are_errors = self.weights.of_cap, losses.dtype == bool
        weight = np.ones(len(losses)) if of_cap is None else of_cap[rows]

        def of(losses: NDArray, weight: NDArray, t: float, hidden: float = 0) -> float:
            total, mass = float(weight @ losses + hidden), float(weight.sum())
            if are_errors and of_cap is None:
                return clopper_pearson_bound(int(min(total, mass)), m=len(losses), t=t)
            return weighted_kl_bound(min(total, mass), mass=mass, m=len(losses), t=t)

        as_drawn = of(losses, weight, t)
        if not self.has_copies:
            return as_drawn
        return max(as_drawn, of(worst[kept], weight[kept], t_of_worst, hidden))

    def certify(
        self, losses: NDArray, rivals: NDArray, cap: float, t: float
    ) -> Certificate:
        """Compare losses in [0, cap] with a constant's, and bound them if possible."""
        mean, rival = (min(self.mean(each), cap) for each in (losses, rivals))
        if not self.certifies:
            return Certificate(mean, rival, cap)
        # Errors have a cap of 1, and must stay booleans for their exact bound.
        shares = losses if losses.dtype == bool else losses / cap
        bound, needed = cap * self.bound(shares, t), None
        if mean < rival <= bound:
            of_cap = self.weights.of_cap
            fill = 1.0 if of_cap is None else float(of_cap.mean())
            n_units = len(losses)
            if self.grouping:
                _, mass, n_units = self.grouping.totals(shares, ALL)
                fill = mass / n_units
            needed = rows_to_beat(rival / cap, mean=mean / cap, t=t, fill=fill)
            needed *= len(losses) / n_units
        return Certificate(mean, rival, cap, bound, needed, self.scope)

    def mean(self, values: NDArray) -> float:
        """Return the mean that a bound is about. A backtest's is that of its rows."""
        if self.grouping and self.grouping.cap is None and not self.is_backtest:
            total, mass, _ = self.grouping.totals(values, ALL)
            return total / mass
        return self.weights.mean(values)

    def on_new_rows(self, errors: NDArray, name: str, suffix: str) -> list[NewRows]:
        if self.is_fresh or not self.new.any():
            return []
        mean = self.weights.mean(errors[self.new], self.new)
        return [NewRows(name, suffix, mean, int(self.new.sum()))]

    @cached_property
    def has_copies(self) -> bool:
        return bool(self.suspect.any() or not self.kept.all())


class RowsNeeded(NamedTuple):
    """Where the model beats the constant here, only rows are lacking to prove it."""

    certificates: Sequence[Certificate]

    def describe(self) -> say.Pieces:
        if needed := [each.n_needed for each in self.certificates if each.n_needed]:
            n_rows = math.ceil(max(needed))
            yield say.worry(
                "Too few rows to certify a gain on a constant: at this rate, about "
                f"{rounded_up(n_rows)} would do."
            )
