"""The first look at a user's X: its columns are checked, and its cells parsed."""

import sys
from dataclasses import dataclass, field, replace
from functools import cache
from typing import Any, Self

import narwhals.stable.v1 as nw
import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.utils.validation import validate_data

from skrobust._checks import brief
from skrobust._table.parse.cells import Column, is_real_or_none, split_columns
from skrobust._table.parse.numbers import NumberFormat
from skrobust._table.parse.reader import TableReader
from skrobust._table.parse.table import Table
from skrobust._table.related.likeness import Likeness
from skrobust._table.sample import Matrix
from skrobust._table.settle.kinds import fit_reader
from skrobust._table.settle.stated import Stated
from skrobust._table.validation import (
    check_features,
    refuse_blank_features,
    with_nan_for_blanks,
)

_FEW_CELLS = 2**16


@dataclass(frozen=True)
class FeatureReader:
    """What X must look like. `owner` is the estimator that messages name.

    A model that was fitted on typed numbers alone needs no `table`.
    """

    owner: str
    names: NDArray | None
    row_shape: tuple[int, ...]
    allows_blanks: bool
    table: TableReader | None = None
    #: Format 1 read a NumPy array of dates as counts of its unit.
    counts_dates: bool = False
    likeness: Likeness = field(default_factory=Likeness)

    @classmethod
    def fit(
        cls,
        X: Any,
        owner: str,
        allows_blanks: bool,
        stated: Stated,
        y: NDArray | None = None,
        weight: NDArray | None = None,
        numbers_only: bool = False,
    ) -> tuple[Self, Matrix | Table]:
        """Return a reader of rows like these, and what it reads in them."""
        X, table, parsed = as_table(X), None, None
        if sparse.issparse(X):
            if stated.names_columns:
                raise ValueError(
                    "categorical_features and column_kinds need dense X. Pass "
                    "X.toarray()."
                )
        elif stated.names_columns or not (numbers_only or _is_plain(X)):
            if numbers_only or _is_plain(X):
                stated = stated._replace(allows_second_readings=False)
            table, parsed = fit_reader(X, stated, y, weight)
            if is_numeric(X) and set(table.formats) == {NumberFormat()}:
                table = parsed = None
        reader = cls(owner, None, (), allows_blanks, table)
        checker = _checker_class(owner)()
        try:
            rows = reader._parse(X) if parsed is None else reader._checked(parsed)
        except ValueError as error:
            if table is None and not is_numeric(X):
                error.add_note(
                    "A ready-made module reads plain numbers only. For other columns, "
                    "pass an object whose build(input_shape, n_outputs) makes one."
                )
            raise
        validate_data(checker, X if is_frame(X) else rows, skip_check_array=True)
        names = getattr(checker, "feature_names_in_", None)
        if others := _names_beyond_pandas(X):
            names = np.array(others, dtype=object)
        weighted = rows if weight is None or weight.all() else rows[weight > 0]
        likeness = Likeness.fit(weighted)
        shape = rows.shape[1:]
        return replace(reader, names=names, row_shape=shape, likeness=likeness), rows

    def read(self, X: Any) -> Matrix | Table:
        """Return X's numbers, with NaN for each blank, or its parsed table."""
        if self._is_as_expected(X):
            return X
        X = as_table(X)
        # Wrong columns explain wrong contents, so they are reported first.
        if is_checked := is_frame(X) or (self.table and X.ndim == 2):
            self._check_columns(X)
        rows = self._parse(X)
        if not is_checked:
            self._check_columns(rows)
        if rows.shape[1:] != self.row_shape:
            raise ValueError(
                f"The rows of X have shape {rows.shape[1:]}, but the model was "
                f"fitted on {self.row_shape}."
            )
        return rows

    def read_despite_errors(self, X: Any) -> tuple[Matrix | Table, list[Column]]:
        """Return what `read` does, with blanks for all cells that it would refuse.

        The columns name those cells as `odd`. There are none if X is plain numbers.
        """
        X = as_table(X)
        if sparse.issparse(X) or len(X.shape) != 2 or not X.shape[0]:
            return self.read(X), []
        if (
            self.table is None
            and is_numeric(X)
            and not np.isinf(np.asarray(with_nan_for_blanks(X), float)).any()
        ):
            return self.read(X), []
        self._check_columns(X)
        columns = split_columns(X)
        rows = (self.table or TableReader.of_numbers(X)).read_despite_errors(columns)
        if self.table:
            return self._checked(rows), columns
        return check_features(rows.identity(), self.allows_blanks), columns

    @property
    def kinds(self) -> NDArray:
        kinds = self.table.kinds if self.table else ["number"] * self.row_shape[0]
        return np.array(kinds, dtype=object)

    @property
    def readings(self) -> NDArray:
        """What was decided for each column beyond its kind, in words."""
        words = self.table.describe() if self.table else [""] * self.row_shape[0]
        return np.array(words, dtype=object)

    def attributes(self) -> dict[str, Any]:
        """Return what scikit-learn expects a fitted estimator to say of X."""
        named = {} if self.names is None else {"feature_names_in_": self.names}
        return {"n_features_in_": self.row_shape[0]} | named

    def _is_as_expected(self, X: Any) -> bool:
        """Pass a few plain rows, whose full checks would outlast their prediction."""
        return (
            type(X) is np.ndarray
            and self.table is None
            and self.names is None
            and X.dtype == np.float64
            and X.shape[1:] == self.row_shape
            and 0 < X.size <= _FEW_CELLS
            and bool(np.isfinite(X).all())
        )

    def _parse(self, X: Any) -> Matrix | Table:
        if self.table is None:
            holds_times = isinstance(X, np.ndarray) and X.dtype.kind in "mM"
            if not ((self.counts_dates and holds_times) or is_numeric(X)):
                X = TableReader.of_numbers(X).read(X).identity()
            return check_features(X, self.allows_blanks)
        return self._checked(self.table.read(X.toarray() if sparse.issparse(X) else X))

    def _checked(self, rows: Table) -> Table:
        if not len(rows):
            raise ValueError("X has 0 samples, and needs at least one.")
        if not self.allows_blanks:
            for numbers in rows.numbers().values():
                refuse_blank_features(numbers)
        return rows

    def _check_columns(self, X: Any) -> None:
        others = _names_beyond_pandas(X)
        columns = others or list(getattr(X, "columns", ()))
        if self.names is not None and columns == self.names.tolist():
            return
        checker = _checker_class(self.owner)()
        vars(checker).update(self.attributes())
        validate_data(checker, X, reset=False, skip_check_array=True)
        if others and self.names is not None:
            raise ValueError(
                "The feature names should match those that were passed during fit, in "
                f"the same order: {brief(self.names.tolist())}, not {brief(others)}."
            )


def as_table(X: Any) -> Any:
    """Return a frame or a sparse matrix as it is, and anything else as an array."""
    if isinstance(X, np.ndarray) or nw.dependencies.is_pandas_dataframe(X):
        return X
    if isinstance(nw.from_native(X, pass_through=True), nw.LazyFrame):
        raise TypeError(
            f"X is a lazy {type(X).__name__}, which has no rows yet. Collect it first, "
            "as with X.collect()."
        )
    pyarrow = nw.dependencies.get_pyarrow()
    if pyarrow and isinstance(X, pyarrow.RecordBatch):
        return pyarrow.Table.from_batches([X])
    if is_frame(X) or sparse.issparse(X):
        return X
    if not isinstance(X, list | tuple) or all(map(_is_typed_row, X)):
        return np.asarray(X)
    # As objects, or NumPy would pad every cell to the length of the longest text.
    cells = np.asarray(X, dtype=object)
    if cells.ndim == 1 and any(isinstance(row, list | tuple) for row in X):
        raise ValueError("The rows of X differ in length.")
    return cells


def column_keys(table: Any) -> list[Any]:
    """Return the names of a frame's columns, or the positions of any other table's."""
    if is_frame(table):
        return nw.from_native(table, eager_only=True).columns
    return list(range(table.shape[1]))


def as_names(keys: list[Any]) -> list[str]:
    return [key if isinstance(key, str) else f"x{key}" for key in keys]


def is_numeric(X: Any) -> bool:
    """Tell whether a table is for scikit-learn to check: plain numbers, or no rows."""
    # A pandas frame has this attribute if all its columns are sparse.
    if sparse.issparse(X) or (hasattr(X, "sparse") and "sparse" not in X.columns):
        return True
    if is_frame(X):
        frame = nw.from_native(X, eager_only=True)
        are_numbers = (d.is_numeric() or d == nw.Boolean for d in frame.schema.dtypes())
        return frame.is_empty() or all(are_numbers)
    if X.dtype.kind != "O" or X.ndim != 2:
        return X.dtype.kind in "biufc" or X.ndim != 2 or not X.size
    blank = type(getattr(sys.modules.get("pandas"), "NA", None))
    return all(map(is_real_or_none, set(map(type, X.flat)) - {blank}))


def _is_plain(X: Any) -> bool:
    """Tell whether X is numbers and no more. A frame's may be codes, dates or IDs."""
    if not is_frame(X) or (hasattr(X, "sparse") and "sparse" not in X.columns):
        return is_numeric(X)
    return nw.from_native(X, eager_only=True).is_empty()


def _names_beyond_pandas(X: Any) -> list[str] | None:
    """Some versions of scikit-learn miss these, and with them a swap of two columns."""
    if not is_frame(X) or nw.dependencies.is_pandas_dataframe(X):
        return None
    return nw.from_native(X, eager_only=True).columns


def _is_typed_row(row: Any) -> bool:
    return isinstance(row, np.ndarray) and row.dtype.kind not in "SU"


def is_frame(X: Any) -> bool:
    return not isinstance(X, np.ndarray) and nw.dependencies.is_into_dataframe(X)


@cache
def _checker_class(owner: str) -> type:
    """scikit-learn checks columns against an estimator, and names its class."""
    return type(owner, (BaseEstimator,), {})
