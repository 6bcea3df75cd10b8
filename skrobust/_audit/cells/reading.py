"""Each column as the audit sees it: its cells, and the values that they stand for."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from numbers import Integral
from typing import Any, Literal, NamedTuple, Self

import narwhals.stable.v1 as nw
import numpy as np
from numpy.typing import NDArray

from skrobust._audit.cells.marginal import DIGITS, tidied
from skrobust._audit.findings import Remark
from skrobust._checks import brief
from skrobust._render.text import as_name
from skrobust._table.parse.cells import Column, factorize, split_columns
from skrobust._table.parse.dates import DateFormat
from skrobust._table.parse.durations import DurationFormat
from skrobust._table.parse.numbers import NumberFormat
from skrobust._table.settle import ids, times
from skrobust._table.settle.amounts import settled_numbers
from skrobust._table.settle.kinds import holds_amounts
from skrobust._table.settle.levels import tag_separator
from skrobust._table.settle.stated import Stated

Quantity = NumberFormat | DateFormat | DurationFormat
# Past this, squares and differences of cells would overflow.
_LARGEST = 1e100
# Cells that nearly all have as many parts, such as "Troy, NY", are no lists.
_SHARE_OF_ONE_LENGTH = 0.75


@dataclass(frozen=True, eq=False)
class Cells:
    """One column. Levels are all that is not a quantity: categories, names and IDs."""

    name: object
    kind: Literal["number", "date", "level", "ignored"]
    #: The distinct cells as the user has them, their tidy texts, and each row's index.
    written: list[object]
    texts: list[str]
    spelling: NDArray
    is_filled: NDArray
    #: Equal for equal values, and -1 where a cell has none.
    codes: NDArray
    #: Of a quantity, with NaN where a cell has none. Dates are seconds.
    numbers: NDArray
    format: Quantity | None = None
    #: Whether it names or counts the rows. It then tells nothing of the others.
    is_id: bool = False

    @property
    def is_quantity(self) -> bool:
        return self.format is not None

    @cached_property
    def is_text(self) -> bool:
        return any(isinstance(cell, str) for cell in self.written)

    @cached_property
    def counts(self) -> NDArray:
        """How many rows have each code."""
        return np.bincount(self.codes[self.codes >= 0])

    @cached_property
    def repeats(self) -> bool:
        """Whether most rows share their value with some other row."""
        return bool(2 * self.counts[self.counts > 1].sum() > self.counts.sum())

    @cached_property
    def chance_of_a_tie(self) -> float:
        return float(np.sum((self.counts / max(self.counts.sum(), 1)) ** 2))

    def without(self, rows: list[int]) -> Self:
        """Return the column with blanks in those rows."""
        is_filled, codes, numbers = map(
            np.copy, (self.is_filled, self.codes, self.numbers)
        )
        is_filled[rows], codes[rows], numbers[rows] = False, -1, np.nan
        codes = _ranks(numbers) if self.is_quantity else codes
        return replace(self, is_filled=is_filled, codes=codes, numbers=numbers)

    @cached_property
    def values(self) -> NDArray:
        """The number of each code, ascending."""
        return np.unique(self.numbers[self.codes >= 0])

    def codes_of(self, numbers: NDArray) -> NDArray:
        """Return -1 for a number that no cell holds."""
        places = self.values.searchsorted(numbers).clip(max=len(self.values) - 1)
        return np.where(self.values[places] == numbers, places, -1)


class Values(NamedTuple):
    """The `codes` and `numbers` of a table's columns, as they are or after repairs."""

    codes: NDArray
    numbers: NDArray

    @classmethod
    def of(cls, columns: list[Cells]) -> Self:
        return cls(
            np.column_stack([cells.codes for cells in columns]),
            np.column_stack([cells.numbers for cells in columns]),
        )

    def take(self, rows: NDArray) -> "Values":
        return Values(self.codes[rows], self.numbers[rows])


def read_cells(
    table: Any, column_kinds: Mapping[Any, str] | None
) -> tuple[list[Cells], list[Remark]]:
    """Read all that can be read. A column that cannot gets a remark."""
    if nw.dependencies.is_pandas_dataframe(table):  # Its names may repeat.
        unnamed = split_columns(table.set_axis(range(table.shape[1]), axis="columns"))
        pairs = zip(table.columns, unnamed, strict=True)
        columns = [Column(name, column.cells) for name, column in pairs]
    else:
        columns = split_columns(table)
    wishes = Stated(None, column_kinds).wishes(columns)
    read, remarks = [], []
    for position, (column, wish) in enumerate(zip(columns, wishes, strict=True)):
        try:
            read.append(_read(column, wish.kind))
        except (TypeError, ValueError) as error:
            if wish.kind:
                raise
            text = f"{as_name(column.name)} was not checked. {error}"
            remarks.append(Remark(text.replace("fit with", "pass"), (), (position,)))
            read.append(_read(column, "ignored"))
    return read, remarks


def positions_of(columns: list[Cells], chosen: Sequence[Any] | None) -> list[int]:
    """Find columns by name or, if no column has that name, by position."""
    if chosen is None:
        return list(range(len(columns)))
    positions = []
    keys: Sequence[Any] = [chosen] if isinstance(chosen, str | int) else chosen
    for key in keys:
        named = [j for j, cells in enumerate(columns) if cells.name == key]
        is_position = isinstance(key, Integral) and 0 <= int(key) < len(columns)
        if not (named or is_position):
            names = brief([cells.name for cells in columns])
            raise ValueError(f"columns holds {brief(key)}, but the table has {names}.")
        positions += named or [key]
    return positions


def _read(column: Column, kind: str) -> Cells:
    blank = np.full(len(column), np.nan)
    if kind == "ignored" or (not kind and _holds_lists(column)):
        none = np.full(len(column), -1)
        return Cells(
            column.name, "ignored", [None], [""], none + 1, none > 0, none, blank
        )

    spelling, written, texts = _spellings(column)
    found = _format_of(column, kind)
    if found is None:
        is_filled = np.array([text != "" for text in texts])[spelling]
        codes = np.where(is_filled, spelling, -1)
        is_id = not kind and _is_id(column, codes)
        return Cells(
            column.name,
            "level",
            written,
            texts,
            spelling,
            is_filled,
            codes,
            blank,
            None,
            is_id,
        )

    if (typed := column.typed_as("f")) is not None:
        is_filled = ~np.isnan(typed)
    else:
        is_filled = np.array([text in column.filled for text in texts])[spelling]
    if not isinstance(found, NumberFormat):
        numbers = found.read(column)
    else:
        numbers = found.read_text(column)[:, 0] if typed is None else typed
    numbers = tidied(np.where(abs(numbers) < _LARGEST, numbers, np.nan))
    is_number = isinstance(found, NumberFormat)
    return Cells(
        column.name,
        "number" if is_number else "date",
        written,
        texts,
        spelling,
        is_filled,
        _ranks(numbers),
        numbers,
        found,
        is_number and not kind and _is_id(column, _ranks(numbers)),
    )


def _holds_lists(column: Column) -> bool:
    """Tags come in any company, so a list that is rare is no likelier to be wrong."""
    if column.typed is not None or len(column.filled) < ids.FEWEST_IDS:
        return False
    if not (separator := tag_separator(column)):
        return False
    lengths = Counter(text.count(separator) for text in column.filled)
    return max(lengths.values()) < _SHARE_OF_ONE_LENGTH * lengths.total()


def _spellings(column: Column) -> tuple[NDArray, list[object], list[str]]:
    """Return each row's index among the distinct cells, those, and their tidy texts."""
    cells = column.cells
    if isinstance(cells, np.ndarray) and cells.dtype.kind in "biuf":
        distinct, spelling = np.unique(cells, return_inverse=True)
        written = distinct.tolist()
        return spelling, written, ["" if c != c else "0" for c in written]
    tidy_texts, text_of_row = column.distinct
    if isinstance(cells, np.ndarray):  # `tolist` would turn nanoseconds into integers.
        objects = list(cells) if cells.dtype.kind in "Mm" else cells.tolist()
    else:
        objects = cells.to_list()
    # Texts that differ only in their spaces are still two spellings.
    pairs = zip(objects, text_of_row.tolist(), strict=True)
    spelling = factorize([c if isinstance(c, str) else text for c, text in pairs])[1]
    first = np.unique(spelling, return_index=True)[1].tolist()
    return (
        spelling,
        [objects[r] for r in first],
        [tidy_texts[text_of_row[r]] for r in first],
    )


def _is_id(column: Column, codes: NDArray) -> bool:
    n_values = len(np.unique(filled := codes[codes >= 0]))
    if n_values < max(ids.UNIQUE_SHARE * len(filled), 2):
        return False
    if ids.is_named_as_id(column.name):
        return True
    if column.typed is not None:
        # Amounts such as ranks can all differ too, but are rarely sorted.
        return bool((np.diff(column.typed) == 1).all() and column.typed[0] in (0, 1))
    is_code = not any(" " in text for text in column.distinct[0][: ids.FEWEST_IDS])
    return is_code and n_values >= ids.FEWEST_IDS and not holds_amounts(column)


def _ranks(numbers: NDArray) -> NDArray:
    return np.where(np.isnan(numbers), -1, np.unique(numbers, return_inverse=True)[1])


def _format_of(column: Column, kind: str) -> Quantity | None:
    """Return how a quantity is written, or None for levels."""
    typed = column.typed_as("f")
    is_empty = not column.filled if typed is None else np.isnan(typed).all()
    if kind in ("category", "text") or is_empty:
        return None
    if kind == "number":
        return settled_numbers(column)
    if kind not in ("", "date"):
        return times.settled_dates(column, kind)
    is_typed = column.typed is not None
    if column.typed_as("M") is not None or (not is_typed and times.holds_dates(column)):
        return times.settled_dates(column)
    if column.typed_as("m") is not None or (
        not is_typed and times.holds_durations(column)
    ):
        return times.settled_durations(column)
    if typed is not None and kind:
        return DateFormat(stamp=times.stamp_of(column.name, typed, is_stated=True))
    if kind:
        return times.settled_dates(column)

    if column.has_category_dtype or not (is_typed or holds_amounts(column)):
        return None
    if ids.is_named_as_id(column.name):
        # Codes that repeat are levels. Long ones would lose digits as numbers.
        if typed is None or np.nanmax(abs(typed)) >= 10.0**DIGITS:
            return None
        if not _is_id(column, _ranks(typed)):
            return None
    if typed is not None:
        return NumberFormat()
    found = settled_numbers(column)
    return found if found.templates[0].count("#") == 1 else None
