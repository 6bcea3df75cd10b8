"""A user's table as Python values, and a copy of it with some cells replaced."""

import math
from collections import defaultdict
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from decimal import Decimal
from typing import Any, Self

import narwhals.stable.v1 as nw
import numpy as np
from numpy.typing import NDArray

from skrobust._checks import brief

#: The new cells of each column, by the positions of both.
Replacements = Mapping[int, Mapping[int, object]]


@dataclass(frozen=True)
class CellTable:
    """Columns of pandas, of narwhals or of NumPy, read alike."""

    names: Sequence[Hashable]
    columns: Sequence[Any]
    #: False if the names are only positions.
    is_named: bool
    #: A pandas index, unless it only counts the rows.
    index: Any
    is_polars: bool

    @classmethod
    def of(cls, *tables: Any) -> Self:
        """Put frames, series, arrays or lists of rows side by side."""
        named: list[tuple[Hashable, Any]] = []
        indices = []
        for table in tables:
            if nw.dependencies.is_pandas_dataframe(table):
                named += table.items()
                indices.append(table.index)
            elif nw.dependencies.is_pandas_series(table):
                named.append((table.name, table))
                indices.append(table.index)
            elif nw.dependencies.is_into_dataframe(table):
                frame = nw.from_native(table, eager_only=True)
                named += zip(frame.columns, frame.iter_columns(), strict=True)
            elif nw.dependencies.is_into_series(table):
                series = nw.from_native(table, series_only=True)
                named.append((series.name or None, series))
            else:
                named += [(None, cells) for cells in _as_matrix(table).T]
        if not named:
            raise ValueError("The table has no columns.")
        columns = [cells for _, cells in named]
        index = indices[0] if indices else None
        if index is not None and index.tolist() == list(range(len(index))):
            index = None
        return cls(
            names=[j if n is None else n for j, (n, _) in enumerate(named)],
            columns=columns,
            is_named=any(name is not None for name, _ in named),
            index=index,
            is_polars=not indices
            and any(
                isinstance(cells, nw.Series) and cells.implementation.is_polars()
                for cells in columns
            ),
        )

    def with_last_named(self, name: str, n_columns: int) -> Self:
        """Call the last columns by that name, if they have none of their own."""
        names = list(self.names)
        for place, j in enumerate(range(len(names) - n_columns, len(names))):
            if not isinstance(names[j], str):
                names[j] = name if n_columns == 1 else f"{name}{place}"
        return replace(self, names=names)

    def to_plain(self) -> dict[str, Any]:
        """A frame's own columns would open only under like versions of its library."""
        columns = [
            np.fromiter(self.cells(j), object, len(self))
            for j in range(len(self.columns))
        ]
        return vars(self) | {"columns": columns}

    @classmethod
    def from_plain(cls, fields: dict[str, Any]) -> Self:
        return cls(**fields)

    def __len__(self) -> int:
        return len(self.columns[0])

    def cells(self, column: int, rows: Sequence[int] | None = None) -> list[object]:
        """Return a column's cells, or those in some rows, with None for a blank."""
        cells = self.columns[column]
        if nw.dependencies.is_pandas_series(cells):
            cells = cells.array
        if rows is not None:
            cells = cells[np.asarray(rows, dtype=np.intp)]
        if str(cells.dtype).lower() in ("float32", "float[pyarrow]"):
            return [None if plain(c) is None else plain(np.float32(c)) for c in cells]
        return list(map(plain, cells))

    def at(self, places: Sequence[tuple[int, int]]) -> list[object]:
        """Return the cell at each row and column."""
        rows = defaultdict(list)
        for row, column in places:
            rows[column].append(row)
        cells = {column: iter(self.cells(column, rows[column])) for column in rows}
        return [next(cells[column]) for _, column in places]

    def label_columns(self) -> dict[str, Any]:
        """Return each level of the index, by a name to show above it."""
        if self.index is None:
            return {}
        columns = {}
        for level, name in enumerate(self.index.names):
            shown = f"index {level or ''}".strip() if name is None else str(name)
            columns[shown] = self.index.get_level_values(level).to_series()
        return columns

    def labels(self, rows: Sequence[int]) -> list[object]:
        """Return what the user calls these rows: pandas' labels, or else positions."""
        if self.index is None:
            return list(rows)
        return self.index[np.asarray(rows, dtype=np.intp)].tolist()


def plain(cell: Any) -> object:
    """Return Python's own type for a cell, and None for any library's blank."""
    if isinstance(cell, np.datetime64 | np.timedelta64):
        return cell.astype(f"{cell.dtype.kind}8[us]").item()
    if isinstance(cell, np.float16 | np.float32):
        cell = float(str(cell))  # 0.1, not 0.10000000149.
    elif isinstance(cell, np.generic):
        cell = cell.item()
    if isinstance(cell, float | Decimal):
        return None if math.isnan(cell) else cell
    return None if type(cell).__name__ in ("NAType", "NaTType") else cell


def replaced(table: Any, replacements: Replacements) -> Any:
    """Return a copy of the table, of its own type, with new cells."""
    if nw.dependencies.is_pandas_dataframe(table):
        result = table.copy()
        for column, cells in replacements.items():
            result.isetitem(column, _in_pandas(table.iloc[:, column], cells))
        return result
    if nw.dependencies.is_pandas_series(table):
        return _in_pandas(table, replacements[0]) if replacements else table.copy()
    if nw.dependencies.is_into_dataframe(table):
        frame = nw.from_native(table, eager_only=True).clone()
        columns = [
            _in_narwhals(frame.get_column(frame.columns[column]), cells)
            for column, cells in replacements.items()
        ]
        return (frame.with_columns(columns) if columns else frame).to_native()
    if nw.dependencies.is_into_series(table):
        series = nw.from_native(table, series_only=True)
        return _in_narwhals(series, replacements.get(0, {})).to_native()

    array = _as_matrix(table)
    values = [value for cells in replacements.values() for value in cells.values()]
    if array.dtype.kind == "U":  # Or NumPy would cut a longer text short.
        dtype = np.result_type(array, np.array([v or "" for v in values], dtype=str))
    elif array.dtype.kind in "biu" and None in values:
        dtype = np.dtype(float if abs(array).max() <= 2**53 else object)
    else:
        dtype = array.dtype
    result = array.astype(dtype)
    for column, cells in replacements.items():
        for row, value in cells.items():
            try:
                result[row, column] = (value or "") if dtype.kind == "U" else value
            except (OverflowError, TypeError, ValueError) as error:
                raise _misfit(column, dtype, [value]) from error
    result = result.reshape(np.shape(np.asarray(table, dtype=array.dtype)))
    return result if isinstance(table, np.ndarray) else result.tolist()


def _as_matrix(table: Any) -> NDArray:
    array = np.asarray(table, dtype=None if isinstance(table, np.ndarray) else object)
    if array.ndim not in (1, 2):
        raise ValueError(
            "The table must be a data frame, or an array with rows of equal length, "
            f"got {brief(table)}."
        )
    return array[:, None] if array.ndim == 1 else array


def _in_pandas(series: Any, cells: Mapping[int, object]) -> Any:
    import pandas  # type: ignore[import-untyped]

    dtype, values = series.dtype, list(cells.values())
    if isinstance(dtype, pandas.CategoricalDtype):
        known = {None, *dtype.categories}
        if new := [value for value in dict.fromkeys(values) if value not in known]:
            if dtype.ordered:
                raise _misfit(series.name, "ordered categories", new)
            dtype = series.cat.add_categories(new).dtype
    elif isinstance(dtype, np.dtype) and dtype.kind in "biu" and None in values:
        dtype = pandas.array(series.to_numpy()).dtype  # Its nullable twin.
    elif dtype == np.dtype(object):
        values = [np.nan if value is None else value for value in values]
    try:
        added = pandas.Series(values, dtype=dtype)
    except (OverflowError, TypeError, ValueError) as error:
        raise _misfit(series.name, dtype, values) from error
    # Not every extension array can be assigned to, but all can be joined.
    both = pandas.concat([series.astype(dtype), added], ignore_index=True)
    result = both.take(_order(len(series), cells))
    return result.set_axis(series.index).rename(series.name)


def _in_narwhals(series: nw.Series[Any], cells: Mapping[int, object]) -> nw.Series[Any]:
    values, native = list(cells.values()), series.to_native()
    try:
        if series.implementation.is_polars():
            import polars

            added = polars.Series(series.name, values, dtype=native.dtype)
            both = polars.concat([native, added])
        else:
            import pyarrow

            added = pyarrow.array(values, type=native.type)
            both = pyarrow.chunked_array([*native.chunks, added])
    except Exception as error:  # Each library has errors of its own.
        raise _misfit(series.name, series.dtype, values) from error
    joined = nw.from_native(both, series_only=True).alias(series.name)
    return joined[_order(len(series), cells)]


def _order(n_rows: int, cells: Mapping[int, object]) -> NDArray:
    """Return where each row's cell lies once the new cells are put below the old."""
    order = np.arange(n_rows)
    order[list(cells)] = n_rows + np.arange(len(cells))
    return order


def _misfit(name: Hashable, dtype: object, values: list[object]) -> ValueError:
    return ValueError(
        f"Column {brief(name)} holds {dtype}, which cannot take all of "
        f"{brief(values)}. Mend the correction, or give the column a type that can."
    )
