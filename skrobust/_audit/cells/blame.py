"""Which cells of a row are the wrong ones, where several do not fit together."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from skrobust._audit.cells.formulas import Formula
from skrobust._audit.cells.judge import Evidence, Judge
from skrobust._audit.cells.neighbours import Rows
from skrobust._audit.cells.quantities import QuantityJudge

# Cells with lower odds are not worth a second look at their row.
_SUSPECT = 0.1
_MOST_REPAIRS = 3


@dataclass
class Verdicts:
    """Arrays with the shape of some rows of the table."""

    odds: NDArray
    #: What each cell should hold if it is wrong, and the position of its cause.
    guesses: NDArray
    kinds: NDArray
    #: The position of a column that tells the guess, or -1. Formulas count on from it.
    sources: NDArray

    @classmethod
    def blank(cls, shape: tuple[int, ...]) -> Self:
        none = np.full(shape, -1, dtype=np.int16)
        return cls(np.zeros(shape), np.full(shape, np.nan), none, none.copy())

    def enter(
        self, rows: NDArray, column: int, judge: Judge, found: Evidence, values: NDArray
    ) -> None:
        by_kind = found.ratios * judge.shares / (1 - judge.shares.sum())
        kinds, guesses = by_kind.argmax(axis=1), found.guesses.copy()
        # A slip is named only if it is likelier than all else together.
        first_slip = len(judge.shares) - len(judge.slips)
        is_open = 2 * by_kind.max(axis=1) < by_kind.sum(axis=1)
        kinds[is_open] = by_kind[is_open, :first_slip].argmax(axis=1)
        for kind, slip in enumerate(judge.slips, first_slip):
            assert isinstance(judge, QuantityJudge)
            guesses[kinds == kind] = judge.undone(values[kinds == kind], slip)
        self.odds[rows, column] = by_kind.sum(axis=1) * (guesses != values)
        self.guesses[rows, column], self.kinds[rows, column] = guesses, kinds
        self.sources[rows, column] = found.keys


def judge_cells(judges: dict[int, Judge], rows: Rows, is_asked: NDArray) -> Verdicts:
    """Judge each marked cell as if the rest of its row were right."""
    verdicts = Verdicts.blank(is_asked.shape)
    for column, judge in judges.items():
        values = judge.values[rows.positions]
        if len(own := np.flatnonzero(is_asked[:, column] & ~np.isnan(values))):
            found = judge.evidence(rows if len(own) == len(rows) else rows.take(own))
            verdicts.enter(own, column, judge, found, values[own])
    return verdicts


def repair(
    judges: dict[int, Judge], rows: Rows, marks: NDArray, guesses: NDArray
) -> None:
    for column, judge in judges.items():
        if len(own := np.flatnonzero(marks[:, column])):
            values = guesses[own, column]
            numbers = values if judge.cells.is_quantity else np.full(len(own), np.nan)
            rows.put(own, column, judge.codes_of(values), numbers)


def share_blame(
    judges: dict[int, Judge], rows: Rows, verdicts: Verdicts, is_settled: NDArray
) -> None:
    """Repair each row's worst cell, and see what remains of the others' odds.

    The odds that vanish were owed to the same clash, so those cells share one mistake.
    `is_settled` marks the cells that the others were not judged by.
    """
    odds, is_open = verdicts.odds, ~is_settled
    # The chance that a cell, and not a repaired one, was to blame for a clash.
    instead = np.zeros(odds.shape)
    for _ in range(_MOST_REPAIRS):
        is_suspect = is_open & (odds > _SUSPECT)
        if not len(own := np.flatnonzero(is_suspect.sum(axis=1) > 1)):
            break
        worst = np.where(is_suspect, odds, 0)[own].argmax(axis=1)
        marks = np.zeros(odds.shape, dtype=bool)
        marks[own, worst], is_open[own, worst] = True, False
        repair(judges, rows, marks, verdicts.guesses)
        is_asked = (is_suspect & ~marks)[own]
        again = judge_cells(judges, rows.take(own), is_asked)
        left = np.where(is_asked, np.minimum(again.odds, odds[own]), odds[own])
        rivals = (odds[own] - left) / (1 + left)
        total = 1 + rivals.sum(axis=1)
        instead[own] += rivals / (total + odds[own, worst])[:, None]
        odds[own] = left
        odds[own, worst] /= total
        # A cell that is wrong in any case gets its guess from the repaired row.
        stays = is_asked & (left > 1)
        for name in ("guesses", "kinds", "sources"):
            field = getattr(verdicts, name)
            field[own] = np.where(stays, getattr(again, name), field[own])
    instead = instead.clip(max=1 / 2)
    verdicts.odds = (odds + instead) / (1 - instead)


def blame_in_formula(
    formula: Formula,
    source: int,
    judges: dict[int, Judge],
    rows: Rows,
    numbers: NDArray,
    verdicts: Verdicts,
) -> None:
    """Where a formula fails, one of its cells is wrong.

    `numbers` are the rows' own, without repairs.
    """
    holds = abs(formula.gaps(numbers)) <= formula.tolerance
    broken = np.flatnonzero(formula.is_broken(numbers))
    if len(broken):
        each, some = Verdicts.blank((len(broken), numbers.shape[1])), rows.take(broken)
        for column in formula.columns:
            judge = judges[column]
            assert isinstance(judge, QuantityJudge)
            implied, tolerance = formula.implied(numbers[broken], column)
            found = judge.to_blame(some, implied, tolerance)
            each.enter(
                np.arange(len(broken)), column, judge, found, numbers[broken, column]
            )
        shares = each.odds / (each.odds.sum(axis=1, keepdims=True) + 1e-300)
        chances = formula.chance_of_error * shares
        place = np.ix_(broken, np.array(formula.columns))
        odds = (chances / (1 - chances))[:, formula.columns]
        verdicts.odds[place], verdicts.sources[place] = odds, source
        verdicts.guesses[place] = each.guesses[:, formula.columns]
        verdicts.kinds[place] = each.kinds[:, formula.columns]
    # Where it holds, a mistake must have been made before the formula was worked out.
    place = np.ix_(np.flatnonzero(holds), np.array(formula.columns))
    odds = verdicts.odds[place]
    for _ in range(len(odds) and 5):
        found = np.mean(odds / (1 + odds), axis=0)
        usual = [judges[column].shares.sum() for column in formula.columns]
        odds = verdicts.odds[place] * np.minimum(found / usual, 1)
    verdicts.odds[place] = odds
