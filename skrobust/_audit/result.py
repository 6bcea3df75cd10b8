"""The result of an audit of y, and its summary in words."""

import os
from collections import Counter
from dataclasses import dataclass
from typing import IO, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from skrobust._audit import context
from skrobust._audit.cell_table import CellTable
from skrobust._audit.findings import Finding, Remark
from skrobust._audit.mistakes import DECIMAL, SIGN
from skrobust._audit.review import Review
from skrobust._model import saving
from skrobust._render.audit import as_cell, labels_chart, targets_chart, with_rows
from skrobust._render.text import aligned, as_name, one_line

TOTALS = "a row of totals"
_ROWS_IN_BRIEF, _MOST_CAUSES, _MOST_CHARTS, _WIDEST_CAUSE = 10, 5, 4, 90
# No share is given if the true one may be greater by this much.
_TOO_VAGUE = 0.1


class Judged(NamedTuple):
    """How one column of y was judged."""

    #: The estimator, with the reason for its task.
    method: str
    #: The held-out predictions, or None for labels.
    predictions: NDArray | None
    wrong_share: float
    most_wrong: float
    remarks: tuple[Remark, ...]

    @property
    def can_tell(self) -> bool:
        return self.most_wrong < self.wrong_share + _TOO_VAGUE

    @property
    def how(self) -> str:
        task = "classification" if self.predictions is None else "regression"
        return f"Judged by {task} with {self.method}."


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Audit:
    """What :func:`audit` found. Each array is in the order of the table's rows.

    For several columns of y, each has a second axis. The audit holds a copy of the
    table, and so does its pickle.

    Attributes
    ----------
    scores_ : ndarray of shape (n_samples,)
        The estimated chance that the row's y is wrong. NaN where y is blank.
    flagged_ : ndarray of bool of shape (n_samples,)
        The rows worth a look: those whose score passes 0.25.
    suggested_ : ndarray of shape (n_samples,)
        What the other rows say that y should be. For a slipped decimal point or sign,
        it is the recorded value with the slip undone. A row of totals has NaN.
    causes_ : ndarray of str of shape (n_samples,)
        A flagged row's likely cause, or "".
    recorded_ : ndarray of shape (n_samples,)
        y as it was read.
    wrong_share_ : float
        The estimated share of wrong rows, flagged or not: the mean score. NaN if X says
        too little about y to tell.
    """

    scores_: NDArray
    flagged_: NDArray
    suggested_: NDArray
    causes_: NDArray
    recorded_: NDArray
    wrong_share_: float
    #: X, unless it is sparse or very wide, and then the columns of y.
    table: CellTable
    judged: tuple[Judged, ...]

    def to_frame(self) -> Any:
        """Return one row for each of the table's, in its order.

        Returns
        -------
        frame : DataFrame
            With the columns "recorded", "suggested", "score", "flagged" and "cause".
            For polars input it is polars', and starts with each position as "row".
            Otherwise it is pandas', with the index of X or y. For several columns of
            y, their rows follow each other, and "column" names each.
        """
        columns = {
            "recorded": self.recorded_,
            "suggested": self.suggested_,
            "score": self.scores_,
            "flagged": self.flagged_,
            "cause": self.causes_,
        }
        rows, index = np.arange(len(self.table)), self.table.index
        if self.scores_.ndim == 2:
            names = np.repeat(np.array(self._names, dtype=object), len(rows))
            columns = {"column": names} | {n: v.T.ravel() for n, v in columns.items()}
            rows = np.tile(rows, len(self.judged))
        if self.table.is_polars:
            import polars

            lists = {name: values.tolist() for name, values in columns.items()}
            frame = polars.DataFrame({"row": rows.astype("u4")} | lists, strict=False)
            return frame.fill_nan(None)
        import pandas  # type: ignore[import-untyped]

        if self.scores_.ndim == 2:
            index = rows if index is None else index[rows]
        return pandas.DataFrame(columns, index=index)

    def to_html(self) -> str:
        """Return a page for whoever will correct the file.

        It has the summary, a chart, and the worst 1,000 flagged rows with the first
        columns of a frame X. It needs no other file, and runs no script.

        Returns
        -------
        page : str
            A whole HTML document. Write it as UTF-8.
        """
        return self._review().as_html(whole_page=True)

    def to_excel(self, path: str | os.PathLike[str] | IO[bytes]) -> None:
        """Write a workbook of X and y, as :meth:`TableAudit.to_excel` does.

        :func:`apply_corrections` takes it with y, or with a table that has y's column.

        Parameters
        ----------
        path : path or binary file
            Its name ends in ".xlsx".
        """
        self._review().to_excel(path)

    def _repr_html_(self) -> str:
        return self._review().as_html(whole_page=False)

    def __repr__(self) -> str:
        if self.scores_.ndim == 2:
            return self._review().as_text()
        (judged,), n_flagged = self.judged, self.flagged_.sum()
        lines = [self._title, judged.how]
        lines.append(f"{self._share()} Flagged as worth a look: {n_flagged:,}.")
        if counts := Counter(filter(None, self.causes_)).most_common(_MOST_CAUSES):
            causes = "; ".join(f"{cause} ({count:,})" for cause, count in counts)
            lines.append(f"Likely causes: {causes}.")
        if n_blank := np.isnan(self.scores_).sum():
            lines.append(f"Blank, and so not judged: {n_blank:,}.")
        for text, rows, _ in judged.remarks:
            lines.append(with_rows(text, list(map(as_cell, self.table.labels(rows)))))
        if worst := self._findings()[:_ROWS_IN_BRIEF]:
            caption = "The flagged rows, worst first"
            if len(worst) < n_flagged:
                caption = (
                    f"The worst {len(worst)} flagged rows; to_frame() has them all"
                )
            grid = [["row", "recorded", "suggested", "chance wrong", "likely cause"]]
            for row, _, suggested, score, cause in worst:
                name = one_line(self.table.labels([row])[0], _WIDEST_CAUSE)
                chance = f"{score:.0%}" if score < 0.99 else ">99%"
                cells = as_cell(self.recorded_[row]), as_cell(suggested)
                grid.append([name, *cells, chance, one_line(cause, _WIDEST_CAUSE)])
            lines += ["", f"{caption}:", *aligned(grid, "")]
        return "\n".join(lines)

    def __getstate__(self) -> dict[str, Any]:
        judged = [(*own[:-1], list(map(tuple, own.remarks))) for own in self.judged]
        parts = {"table": self.table.to_plain(), "judged": judged}
        return saving.stamped(vars(self) | parts)

    def __setstate__(self, state: dict[str, Any]) -> None:
        state = saving.unstamped(
            context.migrate(state) if "context" in state else state
        )[1]
        state["table"] = CellTable.from_plain(state["table"])
        state["judged"] = tuple(
            Judged._make([*fields, tuple(map(Remark._make, remarks))])
            for *fields, remarks in state["judged"]
        )
        vars(self).update(state)

    @property
    def _names(self) -> list[object]:
        return list(self.table.names[-len(self.judged) :])

    @property
    def _title(self) -> str:
        what = (
            f"{len(self.judged)} columns" if self.judged[1:] else as_name(*self._names)
        )
        return f"Audit of {what} in {len(self.table):,} rows"

    def _share(self) -> str:
        unit = "cells" if self.judged[1:] else "rows"
        if not np.isnan(self.wrong_share_):
            return f"An estimated {self.wrong_share_:.1%} of the {unit} are wrong."
        pairs = zip(self._names, self.judged, strict=True)
        name, judged = max(
            pairs, key=lambda pair: (not pair[1].can_tell, pair[1].most_wrong)
        )
        return (
            f"The other columns say too little about {as_name(name)} to tell how many "
            f"rows are wrong: it may be {judged.most_wrong:.0%} or more."
        )

    def _by_column(self, values: NDArray) -> NDArray:
        return values.reshape(len(values), -1).T

    def _findings(self) -> list[Finding]:
        """Worst first. A prediction is rounded, and an undone slip keeps its digits."""
        findings, first = [], len(self.table.names) - len(self.judged)
        arrays = self.scores_, self.suggested_, self.causes_, self.recorded_
        scores, suggested, causes, recorded = map(self._by_column, arrays)
        for j, flagged in enumerate(self._by_column(self.flagged_)):
            are_targets = self.judged[j].predictions is not None
            are_whole = are_targets and not np.nansum(recorded[j].astype(float) % 1)
            for row in np.flatnonzero(flagged).tolist():
                value, cause = suggested[j, row], causes[j, row]
                if are_targets and cause not in (DECIMAL, SIGN):
                    value = (
                        np.round(value) if abs(value) >= 1000 else float(f"{value:.4g}")
                    )
                value = np.round(value) if are_whole else value
                findings.append(Finding(row, first + j, value, scores[j, row], cause))
        return sorted(findings, key=lambda finding: -finding.score)

    def _review(self) -> Review:
        first, charts = len(self.table.names) - len(self.judged), []
        arrays = self.scores_, self.flagged_, self.recorded_, self.suggested_
        scores, flagged, recorded, suggested = map(self._by_column, arrays)
        for j, judged in enumerate(self.judged[:_MOST_CHARTS]):
            if judged.predictions is None:
                chart = labels_chart(recorded[j, flagged[j]], suggested[j, flagged[j]])
            else:
                values = recorded[j].astype(float)
                chart = targets_chart(judged.predictions, values, flagged[j])
            charts += [chart._replace(caption=as_name(self._names[j]))] if chart else []
        findings = self._findings()
        remarks = [remark for judged in self.judged for remark in judged.remarks]
        # No value would make such a row right.
        if totals := sorted({each.row for each in findings if each.cause == TOTALS}):
            remarks.append(
                Remark("A row holds the totals of the others.", tuple(totals))
            )
        return Review(
            table=self.table,
            findings=[each for each in findings if each.cause != TOTALS],
            n_judged=dict(enumerate((~np.isnan(scores)).sum(axis=1).tolist(), first)),
            title=self._title,
            remarks=remarks,
            summary=[self._share()],
            charts=charts,
            method=" ".join(dict.fromkeys(judged.how for judged in self.judged)),
        )
