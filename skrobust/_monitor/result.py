"""The result of monitoring a batch, and its summary in words."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from skrobust._render.html import render
from skrobust._render.quoting import as_shown
from skrobust._render.text import Grid, as_name, bullets, one_line
from skrobust._table.as_given import Library

_COLUMNS_IN_BRIEF, _CELLS_IN_BRIEF, _CELLS_ON_PAGE = 10, 10, 200


class ChangedColumn(NamedTuple):
    name: Any
    #: What has changed, in words that go on from the name.
    words: str
    #: The mean move of the predictions, over their usual spread. NaN if unknown.
    effect: float
    matters: bool


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Monitoring:
    """What :func:`monitor` found.

    Attributes
    ----------
    drift_ : list
        The names of the columns that have drifted, first the one whose change moves
        the predictions most. Without names they are "x0", "x1" and so on.
    expected_error_ : float or ndarray of shape (n_outputs,)
        A classifier's error rate, or a regressor's mean absolute error, if the batch's
        cells are right and mean for y what they did. It is an estimate, and no bound.
        NaN for a regressor that kept no held-out rows.
    """

    drift_: list[Any]
    expected_error_: float | NDArray
    n_rows: int
    was_checked: bool
    changed: list[ChangedColumn]
    sentences: list[str]
    cells: dict[str, list[Any]]
    library: Library

    def to_frame(self) -> Any:
        """Return the odd cells: unreadable, out of range, newly blank, or a new level.

        Fresh rows have some too, as any sample has values that training lacked.

        Returns
        -------
        frame : DataFrame
            With the columns "row", "column", "recorded" and "cause". "row" is the label
            in a pandas index, and otherwise the position. For polars input the frame
            is polars', with the cells as text.
        """
        columns: dict[str, Any] = self.cells | {"row": self._labels(self.cells["row"])}
        if self.library.is_polars:
            for name in ("column", "recorded"):
                columns[name] = [c if c is None else str(c) for c in columns[name]]
        else:
            columns["recorded"] = np.fromiter(columns["recorded"], object)
        return self.library.frame(columns)

    def to_html(self) -> str:
        """Return a page that needs no other file, and runs no script.

        Returns
        -------
        page : str
            A whole HTML document. Write it as UTF-8.
        """
        return self._as_html(_CELLS_ON_PAGE, whole_page=True)

    def _repr_html_(self) -> str:
        return self._as_html(_CELLS_IN_BRIEF, whole_page=False)

    def __repr__(self) -> str:
        drifted = [
            f"{as_name(column.name)} {column.words}.{_moves(column.effect)}"
            for column in self.changed[:_COLUMNS_IN_BRIEF]
            if column.matters
        ]
        rest = [*self._trifles(), *self.sentences]
        if n_odd := len(self.cells["row"]):
            rest.append(f"Odd cells, which to_frame() lists: {n_odd:,}.")
        blocks = [f"{self._title}: {self._verdict}", *bullets(drifted)], bullets(rest)
        return "\n\n".join(map("\n".join, blocks))

    @property
    def _title(self) -> str:
        return f"A batch of {self.n_rows:,} row{'s' * (self.n_rows != 1)}"

    @property
    def _verdict(self) -> str:
        if not self.was_checked:
            return "drift was not checked."
        if len(self.drift_) > 1:
            return f"{len(self.drift_):,} columns have drifted."
        return f"{len(self.drift_) or 'no'} column has drifted."

    def _trifles(self) -> list[str]:
        names = [as_name(column.name) for column in self.changed if not column.matters]
        if (n_more := len(names) - _COLUMNS_IN_BRIEF) > 0:
            names[_COLUMNS_IN_BRIEF:] = [f"and {n_more:,} more"]
        return [f"Changed, but with hardly any effect: {', '.join(names)}."] * bool(
            names
        )

    def _labels(self, rows: list[int]) -> list[Any]:
        labels = self.library.labels
        return rows if labels is None else labels[rows].tolist()

    def _as_html(self, n_cells: int, whole_page: bool) -> str:
        rows, names, cells, causes = (own[:n_cells] for own in self.cells.values())
        lines = zip(
            self._labels(rows), names, map(as_shown, cells), causes, strict=True
        )
        drifted = [
            (
                one_line(c.name, 40),
                f"It {c.words}.",
                "" if np.isnan(c.effect) else f"{c.effect:.0%}",
            )
            for c in self.changed
            if c.matters
        ]
        return render(
            "monitoring.html",
            whole_page=whole_page,
            title=self._title,
            verdict=self._verdict.capitalize(),
            drifted=drifted,
            trifles=self._trifles(),
            sentences=self.sentences,
            cells=Grid(["row", "column", "recorded", "what is odd"], list(lines)),
            n_cells=len(self.cells["row"]),
        )


def _moves(effect: float) -> str:
    if np.isnan(effect):
        return ""
    return f" That moves the predictions by {effect:.0%} of their usual spread."
