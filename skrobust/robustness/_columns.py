"""The chosen columns of an array or a data frame, as numbers."""

from collections.abc import Callable
from typing import Any, NamedTuple

import narwhals.stable.v1 as nw
import numpy as np
from numpy.typing import NDArray
from sklearn.utils import check_array

from skrobust._checks import brief
from skrobust._table.parse.table import Table
from skrobust._table.per_column import column_positions, per_column
from skrobust._table.reading import FeatureReader, as_table, is_numeric
from skrobust._table.validation import with_nan_for_blanks


class ModelInput(NamedTuple):
    """X, with the reader that knows which of its columns a model takes for numbers."""

    X: Any
    reader: FeatureReader


class NumberColumns:
    """Take columns out of X as floats, and put changed ones back into a copy.

    Without `columns`, it takes those that a mapping `setting` names, or else all
    numbers: an array's columns, a frame's numeric dtypes, or what the reader of a
    `ModelInput` calls so. A frame's booleans must be named. An image's columns are
    its channels.
    """

    def __init__(self, X: Any, columns: Any = None, setting: Any = None) -> None:
        self._reader, self._rows = None, None
        if isinstance(X, ModelInput):
            X, self._reader = as_table(X.X), X.reader
            self._rows = self._read_if_raw(X)
        frame = nw.from_native(X, eager_only=True, pass_through=True)
        self._frame = frame if isinstance(frame, nw.DataFrame) else None
        self._all_names: list[Any]
        if self._frame is not None:
            self._all_names = self._frame.columns
        else:
            is_typed = self._rows is None or is_numeric(X)
            X = self._array = _as_floats(X) if is_typed else X.astype(object)
            self._all_names = list(range(X.shape[1]))
        self.positions = self._choose(columns, setting)
        self.names = [self._all_names[position] for position in self.positions]
        self.values = self._take(X, self._rows)

    def per_column(self, setting: Any, parameter: str) -> NDArray:
        """Return a setting for each chosen column, shaped to broadcast over a row."""
        if hasattr(setting, "keys"):
            of_all = per_column(setting, self._all_names, 0.0, parameter)
            values = of_all[self.positions]
        else:
            values = per_column(setting, self.names, 0.0, parameter)
        return values.reshape(-1, *[1] * (self.values.ndim - 2))

    def statistic(
        self, nan_function: Callable[..., NDArray], reference: Any
    ) -> NDArray:
        """Apply a reduction to each chosen column of `reference`, or else of X."""
        values = self.values
        if reference is not None:
            values = self._take(reference, self._read_if_raw(reference))
        axes = (0, *range(2, values.ndim))
        if np.isnan(values).all(axis=axes).any():
            # Nothing in a column of blanks gets changed, so any number will do.
            values = np.where(np.isnan(values).all(axis=axes, keepdims=True), 0, values)
        return nan_function(values.astype(float), axis=axes, keepdims=True)[0]

    def replaced_by(self, values: NDArray) -> Any:
        """Return a copy of X, in its own kind of container, with these values."""
        columns = zip(self.positions, values.swapaxes(0, 1), strict=True)
        written = {i: self._written(i, numbers) for i, numbers in columns}
        if self._frame is None:
            result = self._array.copy()
            for position, cells in written.items():
                result[:, position] = cells
            return result
        backend = nw.get_native_namespace(self._frame)
        return self._frame.with_columns(
            nw.new_series(self._all_names[position], cells, backend=backend)
            for position, cells in written.items()
        ).to_native()

    def moved_by(self, moves: NDArray) -> Any:
        """Return the same with these moves, which no rounding makes longer."""
        is_single = self._frame is None and self._array.dtype == np.float32
        dtype = np.float32 if is_single else np.float64
        start, moved = self.values.astype(dtype), (self.values + moves).astype(dtype)
        too_far = np.abs(moved.astype(float) - start) > np.abs(moves)
        return self.replaced_by(np.where(too_far, np.nextafter(moved, start), moved))

    def _read_if_raw(self, X: Any) -> Any:
        """Return what the model reads in X, or None if that is just X's numbers."""
        reader = self._reader
        is_raw = reader and (reader.table or not is_numeric(as_table(X)))
        return reader.read(X) if reader and is_raw else None

    def _choose(self, columns: Any, setting: Any) -> list[int]:
        names, is_mapping = self._all_names, hasattr(setting, "keys")
        named = column_positions(setting.keys() if is_mapping else [], names, "columns")
        if columns is not None:
            chosen = column_positions(columns, names, "columns")
        else:
            chosen = named if is_mapping else self._numbers()
        if isinstance(self._rows, Table):
            for position in (*chosen, *named):
                if (kind := self._rows.kinds[position]) != "number":
                    raise _cannot_move(names[position], f"its kind is {kind!r}")
        if not chosen:
            raise ValueError("There is no numeric column to perturb.")
        return chosen

    def _numbers(self) -> list[int]:
        positions = list(range(len(self._all_names)))
        if isinstance(self._rows, Table):
            reader: Any = self._reader
            positions = [i for i in self._rows.numbers() if i not in reader.table.fixed]
        if self._frame is None:
            return positions
        dtypes = self._frame.schema.dtypes()
        if self._rows is None:
            return [i for i in positions if dtypes[i].is_numeric()]
        return [i for i in positions if dtypes[i] != nw.Boolean]

    def _take(self, table: Any, rows: Any) -> NDArray:
        """Return the chosen columns of `table`, or of the `rows` read in it."""
        if isinstance(rows, Table):
            numbers = rows.numbers()
            return np.column_stack([numbers[i] for i in self.positions])
        table = table if rows is None else rows
        frame = nw.from_native(table, eager_only=True, pass_through=True)
        if self._frame is not None and isinstance(frame, nw.DataFrame):
            column_positions(self.names, frame.columns, "reference lacks a column: X")
            return np.hstack([_floats_in(frame.get_column(n)) for n in self.names])
        values = _as_floats(table)
        if values.shape[1] != len(self._all_names):
            raise ValueError(
                f"reference has {values.shape[1]} columns and X has "
                f"{len(self._all_names)}."
            )
        return values[:, self.positions]

    def _written(self, position: int, numbers: NDArray) -> Any:
        """Return floats, or text where the model would read those as something else."""
        if not isinstance(self._rows, Table):
            return numbers
        reader: Any = self._reader
        found, cells = reader.table.formats[position], self._rows.columns[position]
        assert isinstance(cells, np.ndarray)
        moved = cells.reshape(len(cells), -1).copy()
        moved[:, 0] = numbers
        is_usual = len(found.templates) == 1 or not moved[:, -1].any()
        if is_usual and found.reads_as_they_are(numbers):
            return numbers
        return list(map(found.spell, moved))


def _floats_in(column: nw.Series[Any]) -> NDArray:
    refusal = _cannot_move(column.name, f"its dtype is {column.dtype}")
    if column.dtype.is_temporal():
        raise refusal
    try:
        return _as_floats(column.to_numpy()[:, None])
    except (TypeError, ValueError) as error:
        if column.dtype.is_numeric():
            raise
        raise refusal from error


def _cannot_move(name: Any, reason: str) -> ValueError:
    return ValueError(
        f"Column {brief(name)} cannot be perturbed: {reason}, and only numbers move."
    )


def _as_floats(X: Any) -> NDArray:
    return check_array(
        with_nan_for_blanks(X),
        dtype=(np.float64, np.float32),
        allow_nd=True,
        ensure_all_finite="allow-nan",
        input_name="X",
    )
