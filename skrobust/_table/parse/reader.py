"""Reads every table in the way that was settled in `fit`."""

import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Self, TypeAlias

import numpy as np

from skrobust._table.parse.cells import Column, Kind, quote, split_columns
from skrobust._table.parse.dates import DateFormat
from skrobust._table.parse.durations import DurationFormat
from skrobust._table.parse.labels import IdFormat, LabelFormat
from skrobust._table.parse.numbers import NumberFormat
from skrobust._table.parse.table import Table

Format: TypeAlias = NumberFormat | DateFormat | DurationFormat | LabelFormat | IdFormat

# In a batch of more rows, a column that is mostly odd has changed its format.
_FEW_ROWS = 5
_COLUMNS_SHOWN = 10


@dataclass(frozen=True)
class TableReader:
    """The name and the format of each input column."""

    names: tuple[str, ...]
    formats: tuple[Format, ...]

    @classmethod
    def of_numbers(cls, X: Any) -> Self:
        """Return a reader that takes each of X's columns for plain numbers."""
        names = tuple(str(column.name) for column in split_columns(X))
        return cls(names, (NumberFormat(),) * len(names))

    @property
    def kinds(self) -> tuple[Kind, ...]:
        return tuple(found.kind for found in self.formats)

    @property
    def fixed(self) -> list[int]:
        """The columns of numbers that stand for something that cannot move."""
        formats = enumerate(self.formats)
        return [i for i, f in formats if isinstance(f, NumberFormat) and f.is_fixed]

    def describe(self) -> tuple[str, ...]:
        """Return what was decided for each column beyond its kind, which may be ""."""
        return tuple(found.describe() for found in self.formats)

    def read(self, X: Any) -> Table:
        """Parse the columns of X, by position."""
        return self.read_columns(split_columns(X))

    def read_columns(
        self,
        columns: list[Column],
        check: Callable[[list[Column], Sequence[Format]], None] | None = None,
    ) -> Table:
        """An odd cell counts as blank. All get one warning, unless `check` raises."""
        parsed = []
        for found, column in zip(self.formats, columns, strict=True):
            column.odd.clear()
            parsed.append(found.read(column))
        if check:
            check(columns, self.formats)
        if notes := [_note_on_odd_cells(column) for column in columns if column.odd]:
            if (n_more := len(notes) - _COLUMNS_SHOWN) > 0:
                notes[_COLUMNS_SHOWN:] = [f"So have {n_more:,} more columns."]
            warnings.warn(f"{' '.join(notes)} Odd cells count as blank.", stacklevel=5)
        return Table(tuple(parsed), self.kinds, len(columns[0]))

    def read_despite_errors(self, columns: list[Column]) -> Table:
        """A column that is refused as a whole counts as blank, and its cells as odd."""
        parsed = []
        for found, column in zip(self.formats, columns, strict=True):
            try:
                parsed.append(found.read(column))
            except ValueError as error:
                readable = np.full(len(column), np.nan)
                if (typed := column.typed_as("f")) is not None and np.isinf(
                    typed
                ).any():
                    readable = np.where(np.isinf(typed), np.nan, typed)
                    column.odd.update(
                        dict.fromkeys(["inf", "-inf"], "which is infinite")
                    )
                else:
                    column.odd.update(dict.fromkeys(column.filled, str(error)))
                parsed.append(found.read(Column(column.name, readable)))
        return Table(tuple(parsed), self.kinds, len(columns[0]))


def _note_on_odd_cells(column: Column) -> str:
    n_odd = sum(column.filled[text] for text in column.odd)
    text, problem = next(iter(column.odd.items()))
    note = (
        f"Column {quote(column.name)} holds {column.locate(text)}, {problem}. It has "
        f"{n_odd:,} odd cell{'s' * (n_odd > 1)} in {len(column):,}."
    )
    if len(column) > _FEW_ROWS and 2 * n_odd > len(column):
        raise ValueError(
            f"{note} Write the column as it was in training, or fit with column_kinds "
            "to say how it is to be read."
        )
    return note
