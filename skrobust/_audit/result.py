"""The result of an audit, and its summary in words."""

from collections import Counter
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from skrobust._audit import charts, layout
from skrobust._audit.context import MOST_ROWS, Context
from skrobust._audit.targets import SLIP_CAUSES
from skrobust._estimators.text import as_name

_ROWS_IN_BRIEF, _MOST_CAUSES = 10, 5


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Audit:
    """What :func:`audit` found. Each array is in the order of the table's rows.

    Attributes
    ----------
    scores_ : ndarray of shape (n_samples,)
        The estimated chance that the row's y is wrong. NaN where y is blank.
    flagged_ : ndarray of bool of shape (n_samples,)
        The rows worth a look: those whose score passes 0.25.
    suggested_ : ndarray of shape (n_samples,)
        What the other rows say that y should be. For a slipped decimal point or sign,
        it is the recorded value with the slip undone.
    causes_ : ndarray of str of shape (n_samples,)
        A flagged row's likely cause, or "".
    recorded_ : ndarray of shape (n_samples,)
        y as it was read.
    wrong_share_ : float
        The estimated share of wrong rows, flagged or not: the mean score.
    """

    scores_: NDArray
    flagged_: NDArray
    suggested_: NDArray
    causes_: NDArray
    recorded_: NDArray
    wrong_share_: float
    context: Context

    def to_frame(self) -> Any:
        """Return one row for each of the table's, in its order.

        Returns
        -------
        frame : DataFrame
            With the columns "recorded", "suggested", "score", "flagged" and "cause".
            For polars input it is polars', and starts with each position as "row".
            Otherwise it is pandas', with the index of X or y.
        """
        columns = {
            "recorded": self.recorded_,
            "suggested": self.suggested_,
            "score": self.scores_,
            "flagged": self.flagged_,
            "cause": self.causes_,
        }
        if self.context.is_polars:
            import polars

            lists = {name: values.tolist() for name, values in columns.items()}
            return polars.DataFrame(lists).fill_nan(None).with_row_index("row")
        import pandas  # type: ignore[import-untyped]

        return pandas.DataFrame(columns, index=self.context.index)

    def to_html(self) -> str:
        """Return a page for whoever will correct the file.

        It has the summary, a chart, and the worst 1,000 flagged rows with the first
        columns of a frame X. It needs no other file, and runs no script.

        Returns
        -------
        page : str
            A whole HTML document. Write it as UTF-8.
        """
        return layout.as_page(self._title(), self._as_html(MOST_ROWS))

    def _repr_html_(self) -> str:
        return self._as_html(_ROWS_IN_BRIEF)

    def __repr__(self) -> str:
        table = self._worst_rows(_ROWS_IN_BRIEF, with_columns=False)
        return layout.as_text(self._title(), self._summary(), table)

    def _as_html(self, n_rows: int) -> str:
        if (predictions := self.context.predictions) is not None:
            chart = charts.scatter(predictions, self.recorded_, self.flagged_)
        else:
            flagged = self.flagged_
            chart = charts.confusions(self.recorded_[flagged], self.suggested_[flagged])
        table = self._worst_rows(n_rows, with_columns=True)
        return layout.as_html(self._title(), self._summary(), chart, table)

    def _title(self) -> str:
        return f"Audit of {as_name(self.context.name)} in {len(self.scores_):,} rows"

    def _summary(self) -> list[str]:
        task = "classification" if self.context.predictions is None else "regression"
        lines = [
            f"Judged by {task} with {self.context.method}.",
            f"An estimated {self.wrong_share_:.1%} of the rows are wrong. Flagged as "
            f"worth a look: {self.flagged_.sum():,}.",
        ]
        if counts := Counter(filter(None, self.causes_)).most_common(_MOST_CAUSES):
            causes = "; ".join(f"{cause} ({count:,})" for cause, count in counts)
            lines.append(f"Likely causes: {causes}.")
        if n_blank := np.isnan(self.scores_).sum():
            lines.append(f"Blank, and so not judged: {n_blank:,}.")
        return lines

    def _worst_rows(self, n_rows: int, with_columns: bool) -> layout.Table:
        context, rows = self.context, self.context.worst[:n_rows]
        header = ["row", "recorded", "suggested", "chance wrong", "likely cause"]
        lines = [
            [
                str(name),
                layout.shown(self.recorded_[row]),
                self._suggestion(row),
                f"{self.scores_[row]:.0%}" if self.scores_[row] < 0.99 else ">99%",
                self.causes_[row],
                *map(layout.shown, context.cells[rank] if with_columns else ()),
            ]
            for rank, (row, name) in enumerate(
                zip(rows, context.names_of(rows), strict=True)
            )
        ]
        header += context.columns if with_columns else []
        return layout.Table(header, lines, len(context.worst))

    def _suggestion(self, row: int) -> str:
        """A prediction is rounded, and a slip that was undone keeps its digits."""
        value, predictions = self.suggested_[row], self.context.predictions
        is_estimate = predictions is not None and self.causes_[row] not in SLIP_CAUSES
        return layout.rounded(value) if is_estimate else layout.shown(value)
