"""The column that is audited, as the user recorded it."""

from typing import Any, NamedTuple, Self

import narwhals.stable.v1 as nw
import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from sklearn.base import is_classifier, is_regressor

from skrobust._checks import brief
from skrobust._table.parse.cells import Column
from skrobust._table.settle.kinds import holds_amounts, holds_numbers
from skrobust._table.settle.targets import holds_times
from skrobust._table.validation import (
    check_labels,
    check_numeric_target,
    with_nan_for_blanks,
)

_MOST_CLASSES_OF_NUMBERS = 20
_FEWEST_ROWS, _MOST_COLUMNS = 10, 200


class Recorded(NamedTuple):
    """`values` are the targets or labels of the rows that `is_given` marks."""

    values: NDArray
    is_given: NDArray
    are_labels: bool
    #: Why they are read as they are.
    reason: str
    #: The labels before the spellings of each class were made one.
    as_written: NDArray
    #: Whether targets are whole numbers, which only X tells from classes.
    may_be_classes: bool = False

    @classmethod
    def read(cls, y: Any, estimator: Any, are_tags: bool = False) -> Self:
        cells = _column(y)
        is_given = ~np.array([_is_blank(cell) for cell in cells.tolist()], dtype=bool)
        if is_given.sum() < _FEWEST_ROWS:
            raise ValueError(
                f"An audit needs at least {_FEWEST_ROWS} rows with a value of y, got "
                f"{is_given.sum()}."
            )
        values = _typed(cells[is_given])
        if estimator is None:
            dtype = str(getattr(y, "dtype", "")).lower()
            is_coded = are_tags or dtype.startswith("categor")
            values, are_labels, reason = _guess(values, is_coded, not is_given.all())
        elif is_classifier(estimator) or is_regressor(estimator):
            are_labels = is_classifier(estimator)
            reason = f"the estimator is a {'classifier' if are_labels else 'regressor'}"
        else:
            raise ValueError(
                "estimator must be a scikit-learn classifier or regressor, got "
                f"{brief(estimator)}."
            )
        if not are_labels:
            targets = check_numeric_target(values)
            may_be_classes = estimator is None and reason.endswith("integers")
            return cls(
                targets[:, 0],
                is_given,
                are_labels,
                reason,
                targets[:, 0],
                may_be_classes,
            )

        n_classes = len(set(values))
        if n_classes == 1 or n_classes > len(values) / 2:
            raise ValueError(
                f"y has {n_classes:,} distinct labels in {len(values):,} rows, such as "
                f"{brief(values[:1].tolist()[0])}. An audit needs two classes or more, "
                "and rows that share them. If y holds amounts, convert it to floats."
            )
        labels = check_labels(values, for_new_model=True)
        if labels.dtype.kind == "f":
            labels = labels.astype(np.int64)
        as_written = values if values.dtype.kind == "O" else labels
        return cls(labels, is_given, are_labels, reason, as_written)

    def without(self, position: int) -> Self:
        """Leave out the value at that position among the given ones."""
        is_given = self.is_given.copy()
        is_given[np.flatnonzero(is_given)[position]] = False
        values, as_written = np.delete([self.values, self.as_written], position, axis=1)
        return self._replace(values=values, is_given=is_given, as_written=as_written)


def split_targets(y: Any) -> list[Any]:
    """Return each column of y: as a series if it has one, or else as an array."""
    if nw.dependencies.is_into_series(y):
        return [y]
    if nw.dependencies.is_pandas_dataframe(y):
        columns = [cells for _, cells in y.items()]
    elif nw.dependencies.is_into_dataframe(y):
        frame = nw.from_native(y, eager_only=True)
        columns = [series.to_native() for series in frame.iter_columns()]
    else:
        cells = _as_array(y)
        if cells.ndim not in (1, 2):
            raise ValueError(f"y must have one or two axes, got shape {cells.shape}.")
        columns = [cells] if cells.ndim == 1 else list(cells.T)
    if not 0 < len(columns) <= _MOST_COLUMNS:
        raise ValueError(
            f"An audit takes from 1 to {_MOST_COLUMNS} columns of y, got "
            f"{len(columns):,}."
        )
    return columns


def are_tags(columns: list[Any]) -> bool:
    """Tell whether there are several columns, and all of 0 and 1."""
    cells = (cell for y in columns for cell in set(_column(y).tolist()))
    return len(columns) > 1 and all(_is_blank(c) or c in (0, 1) for c in cells)


def _as_array(y: Any) -> NDArray:
    # NumPy would turn a blank among a list's texts into the text "nan".
    kind = object if isinstance(y, list | tuple) else None
    return y.toarray() if sparse.issparse(y) else np.asarray(y, dtype=kind)


def _column(y: Any) -> NDArray:
    cells = _as_array(y)
    if cells.dtype.kind in "mM":
        raise ValueError("y holds dates or durations. Convert them to numbers.")
    return with_nan_for_blanks(cells.ravel())


def _is_blank(cell: Any) -> bool:
    return not cell.strip() if isinstance(cell, str) else cell is None or cell != cell


def _typed(values: NDArray) -> NDArray:
    """Give objects the type of their contents. Among texts, a number is a text too."""
    if values.dtype.kind not in "OSU":
        return values
    if any(isinstance(value, str | bytes) for value in values):
        return np.array([str(value) for value in values], dtype=object)
    typed = np.array(values.tolist())
    return typed.astype(np.float64) if typed.dtype.kind == "O" else typed


def _guess(
    values: NDArray, is_coded: bool, has_blanks: bool
) -> tuple[NDArray, bool, str]:
    """Return the values, whether they are labels, and why."""
    kind, are_many = values.dtype.kind, len(set(values)) > _MOST_CLASSES_OF_NUMBERS
    if is_coded:
        return values, True, "y holds categories"
    if kind == "O":
        if are_many and (numbers := _parsed(values)) is not None:
            return numbers, False, "y holds numbers, written as text"
        return values, True, "y holds text"
    # One blank makes floats of a column of integers.
    if kind == "f" and not (has_blanks and (values == values.round()).all()):
        return values, False, "y holds floats"
    count = f"{'over' if are_many else 'at most'} {_MOST_CLASSES_OF_NUMBERS}"
    return values, not are_many, f"y holds {count} distinct integers"


def _parsed(texts: NDArray) -> NDArray | None:
    """Return the numbers that texts such as "$1,200" stand for, or None."""
    column = Column("y", texts)
    # Rows do not share a class that each spells in its own way.
    is_varied = len(column.filled) > len(column) / 2 and holds_numbers(column)
    if not (is_varied or holds_amounts(column) or holds_times(column)):
        return None
    return check_numeric_target(texts)[:, 0]
