"""Certificates from a report's rows, whatever copies and weights those have."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.stats import nbinom

from skrobust._render.numbers import rounded, rounded_up
from skrobust._report import say
from skrobust._report.rows.weights import ALL, Rows, Weights
from skrobust.bounds._certificates import rows_to_beat, weighted_kl_bound

#: Takes a sum of losses in [0, 1], the number of rows `m`, and `t`.
Formula = Callable[..., float]


class Certificate(NamedTuple):
    """The mean loss of the model and of a constant, each row's at most `cap`."""

    mean: float
    constant: float
    cap: float
    #: On the model's mean loss in future, if the rows certify.
    bound: float | None = None
    #: How many rows would beat the constant, where only rows are lacking.
    n_needed: float | None = None

    @property
    def is_vacuous(self) -> bool:
        return self.bound is not None and not self.bound < self.constant

    @property
    def verdict(self) -> dict[str, bool | float | None]:
        return {"vacuous": self.is_vacuous, "n_needed": self.n_needed}


class NewRows(NamedTuple):
    """Where training saw some rows, the mean error on those that it lacked."""

    mean: float
    n_rows: int

    def describe_as(self, name: str, suffix: str = "") -> say.Pieces:
        meaning = f"{name}, for new rows only"
        yield say.measured("certificate", f"new_rows_error{suffix}", self.mean, meaning)
        yield say.certified(
            f"For new rows only, the {name} was {rounded(self.mean)} on "
            f"{self.n_rows:,} rows. That is no bound: they need not be typical."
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

    @property
    def certifies(self) -> bool:
        weights = self.weights
        return self.is_fresh and not (weights.differ and weights.of_cap is None)

    def bound(
        self, formula: Formula, losses: NDArray, t: float, rows: Rows = ALL
    ) -> float:
        """Bound a mean loss in [0, 1], whether repeats are honest draws or copies.

        `losses` are those of the `rows`. `formula` serves if the weights are equal.
        """
        of_cap = self.weights.of_cap
        weight = np.ones(len(losses)) if of_cap is None else of_cap[rows]

        def of(losses: NDArray, weight: NDArray, t: float, hidden: float = 0) -> float:
            total, mass = float(weight @ losses + hidden), float(weight.sum())
            bound = formula if of_cap is None else partial(weighted_kl_bound, mass=mass)
            return bound(min(total, mass), m=len(losses), t=t)

        as_drawn = of(losses, weight, t)
        if not self.has_copies:
            return as_drawn
        kept, suspect, hidden = self.kept[rows], self.suspect[rows], 0.0
        if self.coverage < 1 and self.has_suspects:
            t /= 2
            hidden = nbinom.isf(t, (suspect & kept).sum() + 1, self.coverage)
        worst = np.where(suspect, 1, losses)
        return max(as_drawn, of(worst[kept], weight[kept], t, hidden))

    def certify(
        self, formula: Formula, losses: NDArray, rivals: NDArray, cap: float, t: float
    ) -> Certificate:
        """Compare losses in [0, cap] with a constant's, and bound them if possible."""
        mean, rival = (min(self.weights.mean(each), cap) for each in (losses, rivals))
        if not self.certifies:
            return Certificate(mean, rival, cap)
        bound, needed = cap * self.bound(formula, losses / cap, t), None
        if mean < rival <= bound:
            of_cap = self.weights.of_cap
            fill = 1.0 if of_cap is None else float(of_cap.mean())
            needed = rows_to_beat(rival / cap, mean=mean / cap, t=t, fill=fill)
        return Certificate(mean, rival, cap, bound, needed)

    def on_new_rows(self, errors: NDArray) -> NewRows | None:
        if self.is_fresh or not self.new.any():
            return None
        mean = self.weights.mean(errors[self.new], self.new)
        return NewRows(mean, int(self.new.sum()))

    @cached_property
    def has_suspects(self) -> bool:
        return bool(self.suspect.any())

    @cached_property
    def has_copies(self) -> bool:
        return self.has_suspects or not self.kept.all()


class RowsNeeded(NamedTuple):
    """Where the model beats the constant here, only rows are lacking to prove it."""

    n_rows: int

    def describe(self) -> say.Pieces:
        if self.n_rows:
            yield say.worry(
                "There are too few rows to certify a smaller error than a constant's. "
                f"If the figures stayed as they are, about {rounded_up(self.n_rows)} "
                "would do."
            )


def rows_needed(certificates: Sequence[Certificate]) -> RowsNeeded:
    needed = (each.n_needed for each in certificates if each.n_needed)
    return RowsNeeded(math.ceil(max(needed, default=0)))
