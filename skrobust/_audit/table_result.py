"""The result of an audit of every cell."""

import os
from dataclasses import dataclass
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from skrobust._audit.cell_table import CellTable
from skrobust._audit.findings import Finding, Remark
from skrobust._audit.review import Review
from skrobust._model import saving


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class TableAudit:
    """What :func:`audit_table` found. Print it for a summary.

    It holds a copy of the table, and so does its pickle.

    Attributes
    ----------
    scores_ : ndarray of shape (n_rows, n_columns)
        From 0 to 1, how likely each cell is to be wrong. NaN where it is not judged.
    flagged_ : ndarray of bool of shape (n_rows, n_columns)
        The cells worth a look.

    See Also
    --------
    apply_corrections : Makes the corrections that were accepted.
    """

    scores_: NDArray
    flagged_: NDArray
    #: One for each flagged cell, worst first.
    findings: tuple[Finding, ...]
    remarks: tuple[Remark, ...]
    table: CellTable

    def to_frame(self) -> Any:
        """Return one line for each flagged cell, worst first.

        Returns
        -------
        frame : DataFrame
            With the columns "row", "column", "recorded", "suggested", "score" and
            "cause". "row" is the label in a pandas index, and otherwise the position.
            If labels recur, a last column gives the "position" too. A suggestion of
            None is a blank. For polars input the frame is polars', with the cells as
            text. Otherwise it is pandas'.
        """
        return self._review().to_frame()

    def to_html(self) -> str:
        """Return a page for whoever will correct the file.

        It says what was found in each column, and lists the worst 1,000 cells under
        the workbook's row numbers. It needs no other file, and runs no script.

        Returns
        -------
        page : str
            A whole HTML document. Write it as UTF-8.
        """
        return self._review().as_html(whole_page=True)

    def to_excel(self, path: str | os.PathLike[str] | IO[bytes]) -> None:
        """Write a workbook in which to accept or amend each finding.

        Its sheets are the findings, the whole table with the suspect cells marked, and
        a summary with instructions. :func:`apply_corrections` reads it back. It needs
        the extra "excel".

        Text stays text. So does what a spreadsheet would alter, such as an integer of
        over 15 digits or a time with a zone. Control characters are shown as symbols,
        and a cell is cut after 32,767 characters. None of that reaches your table.

        Parameters
        ----------
        path : path or binary file
            Its name ends in ".xlsx". A file is replaced only once the new one is whole.

        Raises
        ------
        ValueError
            Past Excel's limits: 1,048,575 rows or findings, or 16,383 columns with
            those of the index.
        FileExistsError
            If `path` is an audit's workbook that someone has saved since.
        """
        self._review().to_excel(path)

    def _repr_html_(self) -> str:
        return self._review().as_html(whole_page=False)

    def __repr__(self) -> str:
        return self._review().as_text()

    def __getstate__(self) -> dict[str, Any]:
        records = {
            "findings": list(map(tuple, self.findings)),
            "remarks": list(map(tuple, self.remarks)),
            "table": self.table.to_plain(),
        }
        return saving.stamped(vars(self) | records)

    def __setstate__(self, state: dict[str, Any]) -> None:
        state = saving.unstamped(state)[1]
        state["findings"] = tuple(map(Finding._make, state["findings"]))
        state["remarks"] = tuple(map(Remark._make, state["remarks"]))
        state["table"] = CellTable.from_plain(state["table"])
        vars(self).update(state)

    def _review(self) -> Review:
        n_rows, n_columns = self.scores_.shape
        columns = f"{n_columns:,} columns" if n_columns > 1 else "1 column"
        return Review(
            table=self.table,
            findings=self.findings,
            n_judged=dict(enumerate((~np.isnan(self.scores_)).sum(axis=0).tolist())),
            title=f"Audit of {n_rows:,} rows and {columns}",
            remarks=self.remarks,
        )
