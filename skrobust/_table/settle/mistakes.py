"""Lines of a file that are not rows of its table: unsplit ones, headers and totals."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from skrobust._table.parse.cells import Column, quote
from skrobust._table.parse.labels import LabelFormat
from skrobust._table.parse.reader import Format
from skrobust._table.settle.ballot import has_digit

# A title, an empty line, the real header and a row of units fit in as many.
_HEADER_ROWS = 5
# Among fewer amounts, or less far ahead of them, one may be the others' sum by chance.
_FEWEST_TERMS, _LEAD = 10, 3
# Totals are often of amounts that were rounded afterwards.
_TOLERANCE = 1e-4


def refuse_unsplit(column: Column) -> None:
    """A file that is read with the wrong separator gives one column of whole lines."""
    name, cell = str(column.name), str(column.cells[0])
    for mark in "\t;|,":
        is_in_both = mark in name and mark in cell
        # With decimal commas, pandas moves the start of each line into the index.
        is_unsplit = is_in_both or name.count(mark) > 1
        if mark == ",":
            is_unsplit = 1 < name.count(mark) == cell.count(mark)
        if is_unsplit:
            raise ValueError(
                f"X has one column, {quote(name)}, which holds whole lines of a file, "
                f"such as {quote(cell)}. Read the file with sep={mark!r} (separator in "
                "polars), or fit with column_kinds={0: 'category'}."
            )


def refuse_header(columns: list[Column], formats: Sequence[Format]) -> None:
    """Refuse an early row that has a word in each column of numbers or dates.

    The columns must have been read. One such word is an odd cell like any other,
    unless the names have gaps or the row is the only one of its level in a category.
    """
    pairs = list(zip(columns, formats, strict=True))
    quantities = [column for column, found in pairs if found.kind in ("number", "date")]
    n_rows = len(columns[0])
    if n_rows <= _HEADER_ROWS or not (quantities and all(c.odd for c in quantities)):
        return
    names = [column.name for column in columns if isinstance(column.name, str)]
    has_gaps = any(not name or name.startswith("Unnamed: ") for name in names[1:])
    categories = [
        column.distinct[1]
        for column, found in pairs
        if isinstance(found, LabelFormat) and found.n_levels < np.sqrt(n_rows)
    ]
    for row in range(_HEADER_ROWS):
        texts = [column.distinct[0][column.distinct[1][row]] for column in quantities]
        if not all(text in c.odd for c, text in zip(quantities, texts, strict=True)):
            continue
        is_alone = any(np.sum(codes == codes[row]) == 1 for codes in categories)
        has_words = not all(has_digit(text[0]) for text in texts)
        if has_words and (len(quantities) > 1 or has_gaps or is_alone):
            raise quantities[0].refusal(
                texts[0],
                "and that row has no number or date where the others do. If row "
                f"{row} is a title, a header or a row of units, skip it when you read "
                "the file",
                "category",
            )


def row_of_totals(y: NDArray, columns: list[NDArray]) -> int | None:
    """Return the row whose y is the others' sum, or a last one with two sums in X."""
    if y.dtype.kind == "f":
        row = int(np.abs(y[:, 0]).argmax())
        if is_total(y[:, 0], row):
            return row
    if sum(is_total(values, len(y) - 1) for values in columns) >= 2:
        return len(y) - 1
    return None


@np.errstate(all="ignore")
def is_total(values: NDArray, row: int) -> bool:
    """Tell whether that row holds the sum of the others."""
    others = np.nan_to_num(np.delete(values, row))
    total = values[row]
    return bool(
        np.count_nonzero(others) >= _FEWEST_TERMS
        and abs(total) >= _LEAD * np.abs(others).max()
        and abs(total - others.sum()) <= _TOLERANCE * abs(total) < np.inf
    )
