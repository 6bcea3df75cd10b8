"""What is said of whole rows and whole columns."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from skrobust._audit.cells.formulas import Formula
from skrobust._audit.cells.reading import Cells, Values
from skrobust._audit.findings import Remark
from skrobust._audit.mistakes import look_like_placeholders
from skrobust._model.uncertainty.noise import COMMON_SHARE
from skrobust._render.audit import as_cell
from skrobust._render.text import as_name
from skrobust._table.settle.mistakes import is_total

_FEWEST_ROWS = 10


def first_copies(columns: list[Cells]) -> NDArray:
    """Return the position of the first row that equals each, IDs apart."""
    n_rows = len(columns[0].codes)
    groups = np.zeros(n_rows, dtype=np.int64)
    for cells in columns:
        if not cells.is_id:
            pairs = groups * (n_rows + 1) + cells.codes + 1
            groups = np.unique(pairs, return_inverse=True)[1]
    first = np.unique(groups, return_index=True)[1][groups]
    # Where columns have few values, many rows are equal by chance.
    others = [cells for cells in columns if not cells.is_id and len(cells.counts)]
    log_chance = sum(np.log(cells.chance_of_a_tie) for cells in others)
    return first if log_chance + 2 * np.log(n_rows) < 0 else np.arange(n_rows)


def rows_of_totals(columns: list[Cells]) -> list[int]:
    """Return the rows that hold two columns' sums, or one at an end of the table."""
    rows = []
    for cells in columns:
        if cells.kind == "number" and len(cells.counts):
            row = int(np.nanargmax(abs(cells.numbers)))
            rows += [row] * is_total(cells.numbers, row)
    ends = 0, len(columns[0].codes) - 1
    return sorted(row for row in set(rows) if rows.count(row) > 1 or row in ends)


def remarks_on_rows(first: NDArray, totals: list[int]) -> Iterator[Remark]:
    if totals:
        text = "A row holds the totals of the others, so its cells were not checked."
        yield Remark(text, tuple(totals))
    if len(copies := np.flatnonzero(first != np.arange(len(first)))):
        count = f"{len(copies):,} rows repeat" if len(copies) > 1 else "1 row repeats"
        yield Remark(f"{count} an earlier row, IDs apart.", tuple(copies.tolist()))


def remarks_on_columns(
    columns: list[Cells], values: Values, formulas: list[Formula], keys: list[list[int]]
) -> Iterator[Remark]:
    """`keys` has the columns that may determine each."""
    for position, cells in enumerate(columns):
        name, place = as_name(cells.name), (position,)
        if cells.kind == "ignored":
            continue
        if not cells.is_filled.any():
            yield Remark(f"{name} is empty.", (), place)
        elif np.count_nonzero(cells.counts) == 1 and cells.is_filled.mean() > 1 / 2:
            yield Remark(f"{name} holds only one value.", (), place)
        elif cells.kind == "number" and (code := _code_for_blanks(cells)) is not None:
            share = cells.counts[code] / len(cells.codes)
            yield Remark(
                f"{name} is {as_cell(cells.values[code])} in {share:.0%} of the rows, "
                "which may stand for a blank.",
                (),
                place,
            )
        for key in keys[position]:
            if key < position and _are_twins(values.codes[:, [key, position]]):
                if not any({key, position} == set(f.columns) for f in formulas):
                    text = f"{name} says the same as {as_name(columns[key].name)}."
                    yield Remark(text, (), (key, position))
                break
    for formula in formulas:
        names = [cells.name for cells in columns]
        text = f"A column is derived from others: {formula.describe(names)}."
        yield Remark(text, (), tuple(formula.columns))


def _code_for_blanks(cells: Cells) -> int | None:
    """Find -1 or nines that many rows hold, at one end of the column and well apart."""
    values, counts = cells.values, cells.counts
    if len(values) < _FEWEST_ROWS:
        return None
    for end, inner, other in ((0, 1, -1), (-1, -2, 0)):
        is_apart = abs(values[end] - values[inner]) > abs(values[inner] - values[other])
        if (
            values[end]
            and counts[end] > COMMON_SHARE * counts.sum()
            and look_like_placeholders(values[[end]])[0]
            and (is_apart or values[end] < 0 <= values[inner])
        ):
            return end
    return None


def _are_twins(codes: NDArray) -> bool:
    """Tell whether each of two columns determines the other in nearly all rows."""
    pairs, counts = np.unique(
        codes[(codes >= 0).all(axis=1)], axis=0, return_counts=True
    )
    order = np.argsort(-counts, kind="stable")
    one, other = (np.unique(own, return_index=True)[1] for own in pairs[order].T)
    agreeing = counts[order][np.intersect1d(one, other)]
    n_telling = counts.sum() - counts.max(initial=0)
    return n_telling >= _FEWEST_ROWS and counts.sum() - agreeing.sum() < n_telling / 20
