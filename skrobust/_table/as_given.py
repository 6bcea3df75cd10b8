"""A user's own cells and index, for results that show them."""

from typing import Any, NamedTuple, Self

import narwhals.stable.v1 as nw
import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from skrobust._table.reading import as_table, is_frame, is_numeric
from skrobust._table.sample import Matrix, dense


class Library(NamedTuple):
    """Frames are polars' for a polars X, and else pandas', with X's index."""

    is_polars: bool
    labels: Any

    @classmethod
    def of(cls, X: Any) -> Self:
        is_pandas = nw.dependencies.is_pandas_dataframe(X)
        return cls(
            nw.dependencies.is_polars_dataframe(X), X.index if is_pandas else None
        )

    def frame(self, columns: dict[Any, Any], has_rows_of_X: bool = False) -> Any:
        if self.is_polars:
            return nw.from_dict(columns, backend="polars").to_native()
        frame = nw.from_dict(columns, backend="pandas").to_native()
        if has_rows_of_X and self.labels is not None:
            frame.index = self.labels
        return frame


def cells_of(X: Any) -> Matrix:
    """Return a copy of X's cells: as numbers if all are, and else as objects."""
    table = as_table(X)
    if sparse.issparse(table):
        return sparse.csr_array(table, copy=True)
    if not is_frame(table):
        return np.array(table)
    frame = nw.from_native(table, eager_only=True)
    cells: NDArray = np.empty(frame.shape, float if is_numeric(table) else object)
    for place, column in enumerate(frame.iter_columns()):
        listed = np.fromiter(column.to_list(), object, len(column))
        listed[column.is_null().to_numpy()] = np.nan
        cells[:, place] = listed
    return cells


def cells_at(X: Any, rows: NDArray, column: int) -> list[Any]:
    """Return some cells of one column, with None for a blank."""
    table = as_table(X)
    if is_frame(table):
        series = nw.from_native(table, eager_only=True)[:, column][rows]
        cells = zip(series.to_list(), series.is_null().to_list(), strict=True)
        return [None if is_blank or cell != cell else cell for cell, is_blank in cells]
    table = sparse.csr_array(table) if sparse.issparse(table) else table
    return [
        None if c != c else c for c in dense(table[rows][:, [column]])[:, 0].tolist()
    ]
