"""The first look at a user's X: its columns are checked, and its cells parsed."""

from dataclasses import dataclass, replace
from functools import cache
from typing import Any, Self

import narwhals.stable.v1 as nw
import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.utils.validation import validate_data

from skrobust._data.columns import Table, TableReader
from skrobust._data.sample import Matrix
from skrobust._data.validation import check_features, refuse_blank_features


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

    @classmethod
    def fit(
        cls,
        X: Any,
        owner: str,
        allows_blanks: bool,
        categorical_features: Any,
        weight: NDArray | None,
        numbers_only: bool,
    ) -> tuple[Self, Matrix | Table]:
        """Return a reader of rows like these, and what it reads in them."""
        is_stated = not isinstance(categorical_features, str | None)
        checker, table = _checker_class(owner)(), None
        if is_stated and len(categorical_features) and sparse.issparse(X):
            raise ValueError("categorical_features needs dense X. Pass X.toarray().")
        if not sparse.issparse(X) and (is_stated or not _is_numeric(X)):
            table = (
                TableReader.fit(X, categorical_features, weight)
                if is_stated or not numbers_only
                else None
            )
        reader = cls(owner, None, (), allows_blanks, table)
        rows = reader._parse(X)
        validate_data(checker, X if _is_frame(X) else rows, skip_check_array=True)
        names = getattr(checker, "feature_names_in_", None)
        return replace(reader, names=names, row_shape=rows.shape[1:]), rows

    def read(self, X: Any) -> Matrix | Table:
        """Return X's numbers, with NaN for each blank, or its parsed table."""
        # Wrong columns explain wrong contents, so they are reported first.
        if is_checked := _is_frame(X) or (self.table and np.ndim(_as_rows(X)) == 2):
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

    @property
    def kinds(self) -> NDArray:
        kinds = self.table.kinds if self.table else ["number"] * self.row_shape[0]
        return np.array(kinds, dtype=object)

    def attributes(self) -> dict[str, Any]:
        """Return what scikit-learn expects a fitted estimator to say of X."""
        named = {} if self.names is None else {"feature_names_in_": self.names}
        return {"n_features_in_": self.row_shape[0]} | named

    def _parse(self, X: Any) -> Matrix | Table:
        if self.table is None:
            is_counted = (
                self.counts_dates and isinstance(X, np.ndarray) and X.dtype.kind in "mM"
            )
            if not (is_counted or _is_numeric(X)):
                X = TableReader.of_numbers(X).read(X).identity()
            return check_features(X, self.allows_blanks)
        rows = self.table.read(X.toarray() if sparse.issparse(X) else X)
        if not self.allows_blanks:
            for numbers in rows.numbers().values():
                refuse_blank_features(numbers)
        return rows

    def _check_columns(self, X: Any) -> None:
        checker = _checker_class(self.owner)()
        vars(checker).update(self.attributes())
        validate_data(checker, X, reset=False, skip_check_array=True)


def _is_frame(X: Any) -> bool:
    return nw.dependencies.is_into_dataframe(X)


def _as_rows(X: Any) -> Any:
    # As objects, or NumPy would pad every cell to the length of the longest text.
    return np.asarray(X, dtype=object) if isinstance(X, list | tuple) else X


def _is_numeric(X: Any) -> bool:
    """Tell whether X is for scikit-learn to check: typed numbers, or no table."""
    if sparse.issparse(X):
        return True
    if _is_frame(X):
        frame = nw.from_native(X, eager_only=True)
        dtypes = frame.schema.dtypes()
        return frame.is_empty() or all(
            d.is_numeric() or d == nw.Boolean for d in dtypes
        )
    array = np.asarray(_as_rows(X))
    return array.dtype.kind in "biufc" or array.ndim != 2 or not array.size


@cache
def _checker_class(owner: str) -> type:
    """scikit-learn checks columns against an estimator, and names its class."""
    return type(owner, (BaseEstimator,), {})
