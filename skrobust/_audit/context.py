"""What it takes to show an audit, beyond its verdicts."""

from dataclasses import dataclass
from typing import Any, Self

import narwhals.stable.v1 as nw
from numpy.typing import NDArray

from skrobust._audit.held_out import take

#: A page lists at most so many rows, with so many of X's columns.
MOST_ROWS, _MOST_COLUMNS = 1000, 6


@dataclass(frozen=True)
class Context:
    """Audits that were saved in format 2 name this class by its path."""

    #: y's name, and the estimator with the reason for its task.
    name: str
    method: str
    #: The positions of the flagged rows, worst first.
    worst: NDArray
    #: The held-out predictions, or None for labels.
    predictions: NDArray | None
    #: The user's pandas index, if any, and whether their tables are polars'.
    index: Any
    is_polars: bool
    #: X's first columns in the worst rows, by which a reader knows those.
    columns: list[str]
    cells: list[tuple[Any, ...]]

    @classmethod
    def of(
        cls, X: Any, y: Any, worst: NDArray, method: str, predictions: NDArray | None
    ) -> Self:
        """`y` is the user's series, or None if they gave something else."""
        tables = [
            nw.from_native(table, allow_series=True, pass_through=True)
            for table in (X, y)
        ]
        kinds = [t for t in tables if isinstance(t, nw.DataFrame | nw.Series)]
        indices = [t.to_native().index for t in kinds if t.implementation.is_pandas()]
        columns, cells = [], [()] * len(worst[:MOST_ROWS])
        if isinstance(tables[0], nw.DataFrame):
            shown = nw.from_native(take(X, worst[:MOST_ROWS]))[:, :_MOST_COLUMNS]
            columns, cells = list(map(str, shown.columns)), shown.rows()
        name = getattr(y, "name", None)
        return cls(
            name="y" if name in (None, "") else str(name),
            method=method,
            worst=worst,
            predictions=predictions,
            index=indices[0] if indices else None,
            is_polars=not indices and any(t.implementation.is_polars() for t in kinds),
            columns=columns,
            cells=cells,
        )
