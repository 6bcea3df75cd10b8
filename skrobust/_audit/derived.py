"""Columns of X that were worked out from y, and so would vouch for a wrong one."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.stats import rankdata

from skrobust._audit.cell_table import CellTable, replaced
from skrobust._audit.cells.formulas import Formula, formula_for
from skrobust._audit.cells.reading import read_cells
from skrobust._audit.findings import Remark
from skrobust._audit.held_out import take
from skrobust._audit.verdicts import Verdicts

_ROWS, _MOST_TERMS, _MOST_DERIVED = 2000, 24, 5


class Derived(NamedTuple):
    """A formula for one column, in which y counts as the column after X's last."""

    formula: Formula
    words: str


def find_derived(X: Any, y: NDArray, name: object) -> list[Derived]:
    """Where y is exactly related to several columns, the last counts as derived."""
    rows = np.random.default_rng(0).permutation(len(y))[:_ROWS]
    columns = read_cells(take(X, rows), None)[0]
    numbers = np.column_stack([*(cells.numbers for cells in columns), y[rows]])
    amounts = [j for j, c in enumerate(columns) if c.kind == "number" and not c.is_id]
    ranks = np.nan_to_num(rankdata(numbers, axis=0, nan_policy="omit"))
    ranks = (ranks - ranks.mean(axis=0)) / (ranks.std(axis=0) + 1)
    amounts.sort(key=lambda j: -abs(ranks[:, j] @ ranks[:, -1]))
    names = [cells.name for cells in columns] + [name]
    found: list[Derived] = []
    while len(found) < _MOST_DERIVED and (
        formula := formula_for(len(columns), amounts[:_MOST_TERMS], numbers, amounts)
    ):
        formula = formula.solved_for(max(formula.columns[1:]))
        found.append(Derived(formula, formula.describe(names)))
        amounts.remove(formula.columns[0])
    return found


def without_derived(X: Any, derived: list[Derived]) -> Any:
    """Make those columns constant, since an estimator may ask for them by name."""
    constants = {}
    for column in (each.formula.columns[0] for each in derived):
        cells = CellTable.of(X).cells(column)
        filled = next(cell for cell in cells if cell is not None)
        constants[column] = dict.fromkeys(range(len(cells)), filled)
    return replaced(X, constants) if constants else X


def with_formulas(
    verdicts: Verdicts, X: Any, y: NDArray, derived: list[Derived]
) -> Verdicts:
    """Name each formula. In a row that breaks one, y is at least as suspect as X."""
    for formula, words in derived:
        table, numbers = CellTable.of(X), np.full((len(y), X.shape[1] + 1), np.nan)
        numbers[:, -1] = y
        for j in set(formula.columns) - {X.shape[1]}:
            cells = np.array(table.cells(j), dtype=object)[:, None]
            numbers[:, j] = read_cells(cells, {0: "number"})[0][0].numbers
        is_broken = formula.is_broken(numbers)
        implied = formula.implied(numbers, X.shape[1])[0]
        text = f"A column is derived from this one, and so was no evidence: {words}."
        verdicts = verdicts._replace(
            chances=np.maximum(verdicts.chances, is_broken / 2),
            suggested=np.where(is_broken, implied, verdicts.suggested),
            causes=np.where(
                is_broken & (verdicts.causes == ""), f"breaks {words}", verdicts.causes
            ),
            remarks=(*verdicts.remarks, Remark(text)),
        )
    return verdicts
