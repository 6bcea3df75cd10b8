"""The audit of every cell, from a user's table to its result."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import sparse
from sklearn.utils import check_random_state
from threadpoolctl import threadpool_limits

from skrobust._audit.cell_table import CellTable, replaced
from skrobust._audit.cells.blame import Verdicts
from skrobust._audit.cells.panel import Panel
from skrobust._audit.cells.reading import Cells, positions_of, read_cells
from skrobust._audit.cells.remarks import (
    first_copies,
    remarks_on_columns,
    remarks_on_rows,
    rows_of_totals,
)
from skrobust._audit.cells.spelling import Doubts, doubt_texts
from skrobust._audit.cells.writing import Writer
from skrobust._audit.findings import Finding
from skrobust._audit.mistakes import DECIMAL
from skrobust._audit.table_result import TableAudit
from skrobust._render.text import as_name
from skrobust._table.reading import as_table
from skrobust._table.related.groups import group_keys, numbered
from skrobust._table.related.splits import united

#: A cell is flagged if it is about as likely to be wrong as right. Where a clash has
#: two equal suspects, both then are.
_WORTH_A_LOOK = 0.4
_FEWEST_ROWS, _MOST_COLUMNS, _MOST_CELLS = 10, 1000, 50_000_000


def audit_table(
    table: Any,
    *,
    columns: Sequence[Any] | None = None,
    groups: ArrayLike | None = None,
    column_kinds: Mapping[Any, str] | None = None,
    random_state: Any = None,
) -> TableAudit:
    """Find the cells of a table that are probably wrong, and what they should hold.

    Each cell is judged by its own column, by the other cells of its row, and by any
    column that determines it. It needs no rules and no labelled rows. An audit of over
    ten seconds shows its progress.

    Parameters
    ----------
    table : {DataFrame, array-like} of shape (n_rows, n_columns)
        As it was read, with text, dates and blanks. It may have from 10 rows up to
        1,000 columns and 50 million cells.
    columns : list or None, default=None
        The names or positions of the columns to judge. By default all. The others
        still serve as evidence.
    groups : array-like of shape (n_rows,), default=None
        Rows of one group, such as a patient's, do not predict each other's cells. A
        column that determines another is still looked up in all rows.
    column_kinds : dict or None, default=None
        How columns are read, as in :class:`RobustMLPRegressor`. An "ignored" one is
        neither judged nor evidence.
    random_state : int, RandomState instance or None, default=None
        Seeds the folds and the trees.

    Returns
    -------
    audit : TableAudit
        Print it for a summary.

    See Also
    --------
    audit : Judges one column by a neural network, which finds more in it.
    apply_corrections : Makes the corrections that were accepted.

    Examples
    --------
    >>> import pandas as pd
    >>> from skrobust import audit_table
    >>> table = pd.DataFrame({"area": range(40, 140), "city": ["Oslo", "Lima"] * 50})
    >>> table.loc[7, "area"], table.loc[8, "city"] = -999, "Olso"
    >>> found = audit_table(table, random_state=0).to_frame()
    >>> found[["row", "column", "recorded", "cause"]]
       row column recorded          cause
    0    7   area     -999  a placeholder
    1    8   city     Olso         a typo
    """
    given, table = table, as_table(table)
    _check_size(table)
    read, remarks = read_cells(table, column_kinds)
    is_asked = np.zeros(table.shape, dtype=bool)
    is_asked[:, positions_of(read, columns)] = True
    keys = group_keys(groups, table.shape[0])
    rng = np.random.default_rng(check_random_state(random_state).randint(2**31 - 1))

    if totals := rows_of_totals(read):
        read = [cells.without(totals) for cells in read]
    first, doubts = first_copies(read), list(map(doubt_texts, read))
    together = numbered(first) if keys is None else united(first, numbered(keys))
    # The matrices are small, and threads would only wait for each other.
    with threadpool_limits(1, "blas"):
        panel = Panel(read, doubts, first, together, rng)
        verdicts = panel.judge_all()

    text_odds = np.column_stack([each.odds for each in doubts])
    odds = verdicts.odds + text_odds
    for position, cells in enumerate(read):
        is_checked = position in panel.judges or text_odds[:, position].any()
        is_asked[:, position] &= cells.is_filled & is_checked
    scores = np.where(is_asked, odds / (1 + odds), np.nan)
    flagged = scores > _WORTH_A_LOOK
    findings = [
        finding
        for j in np.flatnonzero(flagged.any(axis=0)).tolist()
        for finding in _findings(panel, j, doubts[j], verdicts, scores[:, j])
    ]
    findings.sort(key=lambda each: (-each.score, each.row, each.column))
    remarks += remarks_on_rows(first, totals)
    remarks += remarks_on_columns(read, panel.values, panel.formulas, panel.keys)
    return TableAudit(
        scores_=scores,
        flagged_=flagged,
        findings=tuple(findings),
        remarks=tuple(remarks),
        table=CellTable.of(replaced(given if isinstance(given, list) else table, {})),
    )


def _check_size(table: Any) -> None:
    if sparse.issparse(table) or len(table.shape) != 2:
        raise ValueError(
            "audit_table takes a data frame or a dense array of rows, got a "
            f"{type(table).__name__} of shape {table.shape}."
        )
    n_rows, n_columns = table.shape
    if n_rows < _FEWEST_ROWS or not n_columns:
        raise ValueError(
            f"An audit needs at least {_FEWEST_ROWS} rows and a column, got shape "
            f"{table.shape}."
        )
    if n_columns > _MOST_COLUMNS or n_rows * n_columns > _MOST_CELLS:
        raise ValueError(
            f"An audit takes at most {_MOST_COLUMNS:,} columns and {_MOST_CELLS:,} "
            f"cells, got {n_rows:,} rows of {n_columns:,}. Audit the table in parts."
        )


def _findings(
    panel: Panel, column: int, doubts: Doubts, verdicts: Verdicts, scores: NDArray
) -> list[Finding]:
    cells: Cells = panel.columns[column]
    writer = Writer(cells, ~(scores > _WORTH_A_LOOK)) if cells.is_quantity else None
    findings = []
    for row in np.flatnonzero(scores > _WORTH_A_LOOK).tolist():
        guess, source = verdicts.guesses[row, column], verdicts.sources[row, column]
        # A mended spelling stands, unless the row speaks against that too.
        if doubts.odds[row] > 0 and verdicts.odds[row, column] < 1:
            cause = doubts.causes[row]
            if (code := doubts.codes[row]) >= 0:
                guess = cells.values[code] if writer else code
        elif doubts.odds[row] > 1:
            cause = doubts.causes[row]
        elif (kind := verdicts.kinds[row, column]) > 0 or source < 0:
            cause = panel.judges[column].causes[kind]
        elif source < len(panel.columns):
            cause = f"contradicts {as_name(panel.columns[source].name)}"
        else:
            formula = panel.formulas[source - len(panel.columns)]
            cause = f"breaks {formula.describe([c.name for c in panel.columns])}"
        if cells.is_id and cause != DECIMAL:  # No other row tells an ID.
            suggested = None
        elif writer:
            suggested = writer.write(guess, row)
        else:
            suggested = None if np.isnan(guess) else cells.written[int(guess)]
        findings.append(Finding(row, column, suggested, float(scores[row]), cause))
    return findings
