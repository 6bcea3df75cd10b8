"""Settles in `fit` how each column is read, and then reads every table that way."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from skrobust._table.parse.cells import Column, Kind, quote, split_columns
from skrobust._table.parse.kinds import Format, settle_formats
from skrobust._table.parse.numbers import NumberFormat
from skrobust._table.parse.table import Table


@dataclass(frozen=True)
class TableReader:
    """The name and the format of each input column."""

    names: tuple[str, ...]
    formats: tuple[Format, ...]

    @classmethod
    def fit(cls, X: Any, categorical_features: Any = "from_dtype") -> Self:
        """Settle the formats."""
        return cls._settle(split_columns(X), categorical_features)

    @classmethod
    def fit_read(
        cls, X: Any, categorical_features: Any, weight: NDArray | None = None
    ) -> tuple[Self, Table]:
        """Settle the formats on the rows whose weight is not zero, and read all."""
        columns = weighted = split_columns(X)
        if weight is not None and not weight.all():
            weighted = split_columns(X, np.flatnonzero(weight))
        reader = cls._settle(weighted, categorical_features)
        return reader, reader.read_columns(columns)

    @classmethod
    def _settle(cls, columns: list[Column], categorical_features: Any) -> Self:
        if not columns or not len(columns[0]):
            raise ValueError("X is empty. It needs at least one row and one column.")
        declared = _declared(categorical_features, columns)
        if len(columns) == 1 and not declared[0]:
            _refuse_unsplit(columns[0])
        formats = settle_formats(columns, declared)
        if all(found.kind == "ignored" for found in formats):
            raise ValueError(
                f"X holds only IDs, such as column {quote(columns[0].name)}, which "
                "differ in every row and so cannot predict a new one. Add other "
                f"columns, or fit with categorical_features=[{quote(columns[0].name)}]."
            )
        names = (c.name if isinstance(c.name, str) else f"x{c.name}" for c in columns)
        return cls(tuple(map(str, names)), formats)

    @classmethod
    def of_numbers(cls, X: Any) -> Self:
        """Return a reader that takes each of X's columns for plain numbers."""
        names = tuple(str(column.name) for column in split_columns(X))
        return cls(names, (NumberFormat(),) * len(names))

    @property
    def kinds(self) -> tuple[Kind, ...]:
        return tuple(found.kind for found in self.formats)

    def describe(self) -> tuple[str, ...]:
        """Return what was decided for each column beyond its kind, which may be ""."""
        return tuple(found.describe() for found in self.formats)

    def read(self, X: Any) -> Table:
        """Parse the columns of X, by position."""
        return self.read_columns(split_columns(X))

    def read_columns(self, columns: list[Column]) -> Table:
        parsed = zip(self.formats, columns, strict=True)
        cells = tuple(found.read(column) for found, column in parsed)
        return Table(cells, self.kinds, len(columns[0]))


def _refuse_unsplit(column: Column) -> None:
    """A file that is read with the wrong separator gives one column of whole lines."""
    for mark in "\t;|":
        if mark in str(column.name) and mark in str(column.cells[0]):
            raise ValueError(
                f"X has one column, {quote(column.name)}, which holds whole lines of a "
                f"file. Read the file with sep={mark!r} (separator in polars). If the "
                "column holds codes, fit with categorical_features=[0]."
            )


def _declared(categorical_features: Any, columns: list[Column]) -> NDArray:
    """Return a mask of the columns that hold codes, by dtype or as stated."""
    if categorical_features is None:
        return np.zeros(len(columns), dtype=bool)
    mask = np.array([column.has_category_dtype for column in columns])
    if isinstance(categorical_features, str) and categorical_features == "from_dtype":
        return mask
    if isinstance(categorical_features, str) or not np.iterable(categorical_features):
        raise ValueError(
            "categorical_features must be 'from_dtype', None, or a list of names, of "
            f"positions or of booleans, got {quote(categorical_features)}."
        )
    chosen = list(categorical_features)
    if chosen and all(isinstance(item, bool | np.bool_) for item in chosen):
        if len(chosen) != len(columns):
            raise ValueError(
                f"categorical_features is a mask of {len(chosen)} booleans, but X has "
                f"{len(columns)} columns."
            )
        return mask | chosen
    positions = {column.name: position for position, column in enumerate(columns)}
    for item in chosen:
        if isinstance(item, str) and item in positions:
            mask[positions[item]] = True
        elif isinstance(item, int | np.integer) and 0 <= item < len(columns):
            mask[item] = True
        else:
            raise ValueError(
                f"categorical_features holds {quote(item)}, which is neither the name "
                f"of a column of X nor a position from 0 to {len(columns) - 1}."
            )
    return mask
