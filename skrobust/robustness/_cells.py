"""The chosen columns of an array or a data frame, as numbers."""

from collections.abc import Callable
from typing import Any

import narwhals.stable.v1 as nw
import numpy as np
from numpy.typing import NDArray
from sklearn.utils import check_array

from skrobust._data.per_column import column_positions, per_column
from skrobust._data.validation import with_nan_for_blanks


class Cells:
    """Take columns out of X as floats, and put changed ones back into a copy.

    Without `columns`, it takes those that a mapping `setting` names, or else all of an
    array's and a data frame's numeric ones. An image's columns are its channels.
    """

    def __init__(self, X: Any, columns: Any = None, setting: Any = None) -> None:
        if columns is None and hasattr(setting, "keys"):
            columns = setting.keys()
        frame = nw.from_native(X, eager_only=True, pass_through=True)
        self._frame = frame if isinstance(frame, nw.DataFrame) else None
        self._all_names: list[Any]
        chosen: list[Any]
        if self._frame is None:
            self._array = _as_floats(X)
            self._all_names = chosen = list(range(self._array.shape[1]))
        else:
            self._all_names = self._frame.columns
            chosen = [
                n for n, dtype in self._frame.schema.items() if dtype.is_numeric()
            ]
        if columns is not None:
            positions = column_positions(columns, self._all_names, "columns")
            chosen = [self._all_names[position] for position in positions]
        if not chosen:
            raise ValueError("There is no numeric column to perturb.")
        self.names = chosen
        self.positions = column_positions(chosen, self._all_names, "columns")
        self.values = self._take(self._array if self._frame is None else X)

    def per_column(self, setting: Any, parameter: str) -> NDArray:
        """Return a setting for each chosen column, shaped to broadcast over a row."""
        if hasattr(setting, "keys"):
            values = per_column(setting, self._all_names, 0.0, parameter)[
                self.positions
            ]
        else:
            values = per_column(setting, self.names, 0.0, parameter)
        return values.reshape(-1, *[1] * (self.values.ndim - 2))

    def statistic(
        self, nan_function: Callable[..., NDArray], reference: Any
    ) -> NDArray:
        """Apply a reduction to each chosen column of `reference`, or else of X."""
        values = self.values if reference is None else self._take(reference)
        axes = (0, *range(2, values.ndim))
        if np.isnan(values).all(axis=axes).any():
            # Nothing in a column of blanks gets changed, so any number will do.
            values = np.where(np.isnan(values).all(axis=axes, keepdims=True), 0, values)
        return nan_function(values.astype(float), axis=axes, keepdims=True)[0]

    def replaced_by(self, values: NDArray) -> Any:
        """Return a copy of X, in its own kind of container, with these values."""
        if self._frame is None:
            result = self._array.copy()
            result[:, self.positions] = values
            return result
        backend = nw.get_native_namespace(self._frame)
        return self._frame.with_columns(
            nw.new_series(name, column, backend=backend)
            for name, column in zip(self.names, values.T, strict=True)
        ).to_native()

    def moved_by(self, moves: NDArray) -> Any:
        """Return the same with these moves, which no rounding makes longer."""
        dtype = self.values.dtype if self._frame is None else np.float64
        start, moved = self.values.astype(dtype), (self.values + moves).astype(dtype)
        too_far = np.abs(moved.astype(float) - start) > np.abs(moves)
        return self.replaced_by(np.where(too_far, np.nextafter(moved, start), moved))

    def _take(self, table: Any) -> NDArray:
        frame = nw.from_native(table, eager_only=True, pass_through=True)
        if self._frame is not None and isinstance(frame, nw.DataFrame):
            column_positions(self.names, frame.columns, "reference lacks a column: X")
            columns = [frame.get_column(name).to_numpy() for name in self.names]
            return np.column_stack([_as_floats(c[:, None]) for c in columns])
        values = _as_floats(table)
        if values.shape[1] != len(self._all_names):
            raise ValueError(
                f"reference has {values.shape[1]} columns and X has "
                f"{len(self._all_names)}."
            )
        return values[:, self.positions]


def _as_floats(X: Any) -> NDArray:
    return check_array(
        with_nan_for_blanks(X),
        dtype=(np.float64, np.float32),
        allow_nd=True,
        ensure_all_finite="allow-nan",
        input_name="X",
    )
