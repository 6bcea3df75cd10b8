"""Columns that are computed from others: sums, shares, products and logarithms."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray

from skrobust._audit.cells.predictors import Sources
from skrobust._audit.cells.reading import Cells
from skrobust._render.text import as_name

_ROWS, _FEWEST_ROWS, _FEWEST_VALUES = 500, 20, 10
_MOST_TERMS, _ROUNDS = 12, 12
# Errors this small beside the column's spread are rounding, if most rows have them.
_ROUNDING, _SHARE_HOLDING = 0.004, 0.7
# A gap that this share of the rows has is meant. So are more misses than wrong cells
# would explain, at this rate.
_SHARE_OF_A_FEE, _MOST_WRONG = 0.005, 0.035


@dataclass(frozen=True)
class Formula:
    """The first of the `columns` is the offset plus the others times their weights.

    Each may enter by its logarithm. The first weight is -1.
    """

    columns: list[int]
    are_logs: NDArray
    weights: NDArray
    offset: float
    tolerance: float
    usual_gaps: tuple[float, ...] = (0,)
    #: That a row which misses has a wrong cell, and is no exception.
    chance_of_error: float = 1.0

    def gaps(self, numbers: NDArray) -> NDArray:
        """Return by how much each row of the table misses, or NaN if it has a blank."""
        return (
            _terms(numbers[:, self.columns], self.are_logs) @ self.weights + self.offset
        )

    def is_broken(self, numbers: NDArray) -> NDArray:
        """Mark the rows that miss, unless by an amount that many do, such as a fee."""
        gaps = self.gaps(numbers)
        is_usual = abs(gaps[:, None] - self.usual_gaps) <= self.tolerance
        return ~is_usual.any(axis=1) & ~np.isnan(gaps)

    @np.errstate(over="ignore")
    def implied(self, numbers: NDArray, column: int) -> tuple[NDArray, NDArray]:
        """Return the value of that column with which it would hold, and how nearly."""
        terms = _terms(numbers[:, self.columns], self.are_logs)
        place = self.columns.index(column)
        terms[:, place] = 0
        value = -(terms @ self.weights + self.offset) / self.weights[place]
        tolerance = np.full(len(value), abs(self.tolerance / self.weights[place]))
        if self.are_logs[place]:
            value = np.exp(value.clip(max=200))
            return value, value * tolerance
        return value.clip(-1e100, 1e100), tolerance

    def solved_for(self, column: int) -> Self:
        order = np.argsort(np.array(self.columns) != column, kind="stable")
        factor = -float(self.weights[order[0]])
        return replace(
            self,
            columns=[self.columns[place] for place in order],
            are_logs=self.are_logs[order],
            weights=self.weights[order] / factor,
            offset=self.offset / factor,
            tolerance=abs(self.tolerance / factor),
            usual_gaps=tuple(gap / factor for gap in self.usual_gaps),
        )

    def describe(self, names: Sequence[object]) -> str:
        first, *others = (as_name(names[position]) for position in self.columns)
        weights = [float(f"{weight:.4g}") for weight in self.weights[1:]]
        times = " \N{MULTIPLICATION SIGN} "
        if self.are_logs.all():
            powers = zip(others, weights, strict=True)
            factors = [name + f"^{power:g}" * (power != 1) for name, power in powers]
            factor = f"{np.exp(self.offset):.4g}"
            return f"{first} = {times.join([factor] * (factor != '1') + factors)}"
        terms = zip([first, *others], self.are_logs, strict=True)
        first, *others = (f"log({name})" if is_log else name for name, is_log in terms)
        parts = [
            f"{weight:g}{times}{name}".removeprefix(f"1{times}").replace(
                f"-1{times}", "-"
            )
            for name, weight in zip(others, weights, strict=True)
        ]
        if abs(self.offset) > self.tolerance:
            parts.append(f"{self.offset:.6g}")
        return f"{first} = {' + '.join(parts).replace('+ -', '- ')}"


def find_formulas(
    columns: list[Cells], numbers: NDArray, sources: list[Sources], rows: NDArray
) -> list[Formula]:
    """`rows` are in random order. A column is derived by one formula at most."""
    found: list[Formula] = []
    derived: set[int] = set()
    amounts = [j for j, c in enumerate(columns) if c.kind == "number" and not c.is_id]
    numbers = numbers[rows]
    # What was computed usually stands to the right of what it was computed from.
    for target in reversed(amounts):
        terms = [
            j for j in sources[target].predictors if j in amounts and j not in derived
        ]
        if formula := formula_for(target, terms, numbers, amounts):
            formula = _as_sum(formula, derived)
            if all(set(formula.columns) != set(each.columns) for each in found):
                found.append(formula)
                derived.add(formula.columns[0])
    return found


def formula_for(
    target: int, terms: list[int], numbers: NDArray, amounts: list[int]
) -> Formula | None:
    """Search `terms`, the strongest first, and all `amounts` for a rare one.

    The rows of `numbers` are in random order.
    """
    values, counts = np.unique(numbers[:, target], return_counts=True)
    if len(values) < _FEWEST_VALUES:
        return None
    # Any formula gets the rows right in which all is zero.
    commonest = values[np.where(np.isnan(values), 0, counts).argmax()]
    sample = numbers[abs(numbers[:, target] - commonest) > 0][:_ROWS]
    terms = [j for j in terms if np.isnan(sample[:, j]).sum() < len(sample) / 5]
    table = sample[:, [target, *terms]]
    table = table[~np.isnan(table).any(axis=1)]
    for logs in ((False, False), (True, True), (False, True)):
        if formula := _search([target, *terms], table, *logs):
            formula = _with_exceptions(_completed(formula, numbers, amounts), numbers)
            return formula if formula.chance_of_error > 1 / 2 else None
    return None


def _completed(formula: Formula, numbers: NDArray, amounts: list[int]) -> Formula:
    """Add the terms that are zero in most rows, and so were not missed at first."""
    for column in amounts:
        gaps = formula.gaps(numbers)
        rows = np.abs(numbers[:, column]) > 0
        if column in formula.columns or formula.are_logs.any() or rows.mean() > 1 / 2:
            continue
        gaps, term = gaps[rows], numbers[rows, column]
        weight = -np.nanmedian(np.r_[gaps / term, 0])
        is_mended = abs(gaps + weight * term) <= formula.tolerance
        if np.sum(is_mended & (abs(gaps) > formula.tolerance)) > max(len(gaps) / 2, 2):
            formula = replace(
                formula,
                columns=[*formula.columns, column],
                are_logs=np.r_[formula.are_logs, False],
                weights=np.r_[formula.weights, weight],
            )
    return formula


def _with_exceptions(formula: Formula, numbers: NDArray) -> Formula:
    gaps = formula.gaps(numbers)
    gaps = gaps[~np.isnan(gaps)]
    steps, firsts, counts = np.unique(
        np.round(gaps / formula.tolerance), return_index=True, return_counts=True
    )
    is_usual = (abs(steps) > 1) & (counts > max(_SHARE_OF_A_FEE * len(gaps), 3))
    formula = replace(formula, usual_gaps=(0, *gaps[firsts[is_usual]].tolist()))
    broken = formula.is_broken(numbers).sum() / len(gaps)
    explained = _MOST_WRONG * len(formula.columns) / max(broken, 1e-9)
    return replace(formula, chance_of_error=min(explained**2, 0.99))


def _as_sum(formula: Formula, derived: set[int]) -> Formula:
    """Write a = b - c as b = a + c."""
    adds = np.flatnonzero(formula.weights > 0)
    if (
        len(adds) != 1
        or len(formula.columns) < 3
        or formula.columns[adds[0]] in derived
    ):
        return formula
    return formula.solved_for(formula.columns[adds[0]])


def _terms(numbers: NDArray, are_logs: NDArray) -> NDArray:
    logs = np.log(np.where(numbers > 0, numbers, np.nan))
    return np.where(are_logs, logs, numbers)


def _search(
    columns: list[int], table: NDArray, logs_target: bool, logs_terms: bool
) -> Formula | None:
    """Fit all terms by least trimmed squares, then drop those that are not needed."""
    are_logs = np.r_[logs_target, np.full(len(columns) - 1, logs_terms)]
    table = _terms(table, are_logs)
    is_usable = np.isnan(table).sum(axis=0) < len(table) / 5
    table = table[:, is_usable]
    table = table[~np.isnan(table).any(axis=1)]
    if not is_usable[0] or table.shape[1] < 2:
        return None
    if len(table) < max(_FEWEST_ROWS, 3 * table.shape[1]):
        return None
    center = np.median(table, axis=0)
    spread = np.quantile(abs(table - center), 0.9, axis=0)
    typical = np.median(abs(table - center)[:, 0])
    if not typical:
        return None
    spread = np.where(spread > 0, spread, abs(table - center).max(axis=0) + 1e-300)
    scaled = (table - center) / spread
    y, X = scaled[:, 0], np.c_[np.ones(len(table)), scaled[:, 1:]]
    rounding = _ROUNDING * typical / spread[0]

    def solve(rows: NDArray, terms: NDArray) -> tuple[NDArray, NDArray]:
        part = X[rows][:, terms]
        gram = part.T @ part + 1e-10 * np.eye(len(terms))
        coefs = np.linalg.solve(gram, part.T @ y[rows])
        return coefs, abs(y - X[:, terms] @ coefs)

    terms = np.arange(X.shape[1])
    n_kept = int(_SHARE_HOLDING * len(y))
    kept = np.argsort(abs(scaled).max(axis=1))[: int(0.9 * len(y))]
    for _ in range(_ROUNDS):
        errors = solve(kept, terms)[1]
        kept = np.argsort(errors)[:n_kept]
    if (worst := errors[kept[-1]]) > rounding:
        return None

    enough = max(2 * worst, 1e-8)
    kept = np.flatnonzero(errors <= 2 * enough)
    for term in terms[:0:-1]:  # The weakest predictors come last.
        fewer = terms[terms != term]
        if np.quantile(solve(kept, fewer)[1], _SHARE_HOLDING) <= enough:
            terms = fewer
    if not 1 < len(terms) <= _MOST_TERMS + 1:
        return None
    coefs, errors = solve(kept, terms)
    weights = coefs[1:] * spread[0] / spread[terms[1:]]
    offset = center[0] + spread[0] * coefs[0] - weights @ center[terms[1:]]
    # Rounding errors have no tail, but under a logarithm they vary with the size.
    usual = np.quantile(errors, _SHARE_HOLDING)
    tolerance = spread[0] * max((30 if are_logs.any() else 5) * usual, 1e-6)
    places = np.flatnonzero(is_usable)[np.r_[0, terms[1:]]]
    return Formula(
        [columns[place] for place in places],
        are_logs[places],
        np.r_[-1, weights],
        float(offset),
        float(tolerance),
    )
