"""The result of an audit, and its summary in words."""

from collections import Counter
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from skrobust._audit.context import MOST_ROWS, Context
from skrobust._audit.verdicts import SLIP_CAUSES
from skrobust._model import saving
from skrobust._render.audit import (
    AuditContent,
    as_cell,
    as_estimate,
    labels_chart,
    targets_chart,
)
from skrobust._render.charts import Chart
from skrobust._render.text import Grid, as_name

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
        content = self._content(MOST_ROWS, with_columns=True)
        return content.as_html(self._chart(), whole_page=True)

    def _repr_html_(self) -> str:
        content = self._content(_ROWS_IN_BRIEF, with_columns=True)
        return content.as_html(self._chart(), whole_page=False)

    def __repr__(self) -> str:
        return self._content(_ROWS_IN_BRIEF, with_columns=False).as_text()

    def __getstate__(self) -> dict[str, Any]:
        return saving.stamped(vars(self) | {"context": dict(vars(self.context))})

    def __setstate__(self, state: dict[str, Any]) -> None:
        # Format 2 has no stamp, and holds the Context itself under its module's name.
        if not isinstance(state["context"], Context):
            state = saving.unstamped(state)[1]
            state = state | {"context": Context(**state["context"])}
        vars(self).update(state)

    def _chart(self) -> Chart | None:
        flagged, predictions = self.flagged_, self.context.predictions
        if predictions is None:
            return labels_chart(self.recorded_[flagged], self.suggested_[flagged])
        return targets_chart(predictions, self.recorded_, flagged)

    def _content(self, n_rows: int, with_columns: bool) -> AuditContent:
        context, are_labels = self.context, self.context.predictions is None
        title = f"Audit of {as_name(context.name)} in {len(self.scores_):,} rows"
        task = "classification" if are_labels else "regression"
        summary = [
            f"Judged by {task} with {context.method}.",
            f"An estimated {self.wrong_share_:.1%} of the rows are wrong. Flagged as "
            f"worth a look: {self.flagged_.sum():,}.",
        ]
        if counts := Counter(filter(None, self.causes_)).most_common(_MOST_CAUSES):
            causes = "; ".join(f"{cause} ({count:,})" for cause, count in counts)
            summary.append(f"Likely causes: {causes}.")
        if n_blank := np.isnan(self.scores_).sum():
            summary.append(f"Blank, and so not judged: {n_blank:,}.")

        rows, lines = context.worst[:n_rows], []
        names = rows if context.index is None else context.index[rows]
        for row, name, cells in zip(rows, names.tolist(), context.cells, strict=False):
            score, cause = self.scores_[row], self.causes_[row]
            # A prediction is rounded, and a slip that was undone keeps its digits.
            show = as_cell if are_labels or cause in SLIP_CAUSES else as_estimate
            values = as_cell(self.recorded_[row]), show(self.suggested_[row])
            chance = f"{score:.0%}" if score < 0.99 else ">99%"
            lines.append([str(name), *values, chance, cause])
            if with_columns:
                lines[-1] += map(as_cell, cells)
        header = ["row", "recorded", "suggested", "chance wrong", "likely cause"]
        if with_columns:
            header += context.columns
        caption = "The flagged rows, worst first"
        if len(rows) < len(context.worst):
            caption = f"The worst {len(rows):,} flagged rows; to_frame() has them all"
        return AuditContent(title, summary, Grid(header, lines), caption)
