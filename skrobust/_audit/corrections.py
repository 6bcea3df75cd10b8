"""Accepted corrections, put into a copy of the table."""

import os
import warnings
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from functools import cache
from pathlib import Path
from typing import Any

import narwhals.stable.v1 as nw
import numpy as np
from numpy.typing import NDArray

from skrobust._audit.answers import Correction, is_accepted, refuse, word
from skrobust._audit.cell_table import CellTable, plain, replaced
from skrobust._audit.conforming import Conformer, Misfit
from skrobust._audit.workbook import layout, require_openpyxl
from skrobust._checks import brief
from skrobust._table.parse.spelling import as_code

_FRAME_COLUMNS = ["row", "column", "recorded", "suggested"]
_CHANGED = "Pass the table as it was audited, and apply the corrections once."


def apply_corrections(table: Any, corrections: Any) -> Any:
    """Return a copy of a table with an audit's corrections made.

    Parameters
    ----------
    table : {DataFrame, Series, array-like}
        The table that was audited. It is left as it is. Columns are found by name, so
        there may be more of them, or fewer.
    corrections : path, binary file or DataFrame
        The workbook of ``to_excel``, of which only the accepted suggestions, the
        corrected values and the cells changed in its table count. Or lines of
        :meth:`TableAudit.to_frame`, which all count, unless you add a column "accept".

    Returns
    -------
    corrected : the type of `table`
        Each new value has its column's type and spelling. Dtypes stay, except that
        unordered categories may grow, and that NumPy's integers or booleans must make
        room for a blank: in pandas they become nullable, and in an array floats.

    Raises
    ------
    ValueError
        If a cell no longer holds its recorded value, an answer is ambiguous, or a
        value does not fit its column. The message names each such cell.

    Warns
    -----
    UserWarning
        If rows were deleted from the workbook's table, or added to it. Only cells are
        corrected, so the result has the rows of `table`.

    Examples
    --------
    >>> import pandas as pd
    >>> from skrobust import apply_corrections
    >>> table = pd.DataFrame({"rent": ["$1,200", "$13,000", "$1,450"]})
    >>> line = {"row": 1, "column": "rent", "recorded": "$13,000", "suggested": 1300}
    >>> apply_corrections(table, pd.DataFrame([line]))["rent"].tolist()
    ['$1,200', '$1,300', '$1,450']
    """
    cells = CellTable.of(table)
    conformer = cache(lambda column: Conformer(cells.cells(column)))
    problems: list[str] = []
    ignored: list[str] = []
    if nw.dependencies.is_into_dataframe(corrections):
        found = _from_frame(cells, CellTable.of(corrections), conformer, problems)
    elif isinstance(corrections, str | os.PathLike) or hasattr(corrections, "read"):
        found, ignored = _from_workbook(cells, corrections, problems)
    else:
        raise TypeError(
            "corrections must be the path of an audit's workbook, or lines of its "
            f"to_frame(), got {type(corrections).__name__}."
        )

    replacements: dict[int, dict[int, object]] = defaultdict(dict)
    sources: dict[tuple[int, int], str] = {}
    for row, column, value, source, is_typed in found:
        name, own = brief(cells.names[column]), conformer(column)
        try:
            if is_typed and _is_remark(value, own):
                raise Misfit(
                    f'looks like an answer, which goes under "{layout.ACCEPT}"'
                )
            new = own.conform(value, own.cells[row], is_typed)
        except Misfit as error:
            problems.append(f"{source}: {brief(value)}, for column {name}, {error}.")
            continue
        first = replacements[column].setdefault(row, new)
        if first is not new and first != new:
            problems.append(
                f"{sources[row, column]} and {source} disagree on a cell of column "
                f"{name}: {brief(first)} or {brief(new)}."
            )
        sources.setdefault((row, column), source)
    refuse(problems)
    corrected = replaced(table, replacements)
    if ignored:
        warnings.warn(" ".join(ignored), stacklevel=2)
    return corrected


def _is_remark(value: object, column: Conformer) -> bool:
    """Tell whether "yes" or "?" stands where a value of the column should."""
    is_answer = word(value) in ("yes", "no", "ok", "?", "??", "???")
    return is_answer and column.type is str and not column.has_level(str(value))


def _from_frame(
    table: CellTable,
    frame: CellTable,
    conformer: Callable[[int], Conformer],
    problems: list[str],
) -> list[Correction]:
    fields = {
        layout.heading(name): frame.cells(j) for j, name in enumerate(frame.names)
    }
    if layout.CORRECTED in fields:
        raise ValueError(
            "These lines come from the workbook, whose rows are numbered otherwise. "
            "Pass the workbook's path."
        )
    if missing := [name for name in _FRAME_COLUMNS if name not in fields]:
        raise ValueError(
            f"The corrections need the columns {_FRAME_COLUMNS}, as a TableAudit's "
            f"to_frame() has them, but lack {missing}."
        )
    rows_of, columns_of = _Places(table.labels(range(len(table)))), _Places(table.names)
    corrections = []
    for line in range(len(frame)):
        label, name, recorded, value = (fields[each][line] for each in _FRAME_COLUMNS)
        source = f"Row {brief(label)}"
        if layout.ACCEPT in fields:
            if (accepted := is_accepted(answer := fields[layout.ACCEPT][line])) is None:
                problems.append(
                    f'{source} has the answer {brief(answer)}, not "yes" or "no".'
                )
            if not accepted:
                continue
        rows, columns = rows_of[label], columns_of[name]
        if len(columns) != 1 or not rows:
            how_many = "more than one" if columns and rows else "no"
            lacked = (
                f"row {brief(label)}"
                if columns and not rows
                else f"column {brief(name)}"
            )
            problems.append(f"The table has {how_many} {lacked}.")
            continue
        own = conformer(columns[0])
        if len(rows) > 1 and "position" in fields:
            position = fields["position"][line]
            # A label may recur in every row, so the list is not searched.
            at = bisect_left(rows, position) if isinstance(position, int | float) else 0
            rows = [row for row in rows[at : at + 1] if row == position]
        holding = [row for row in rows if own.holds(row, recorded)]
        if len(holding) > 1:
            problems.append(
                f"{source} is the label of several rows with {brief(recorded)} in "
                f'column {brief(name)}. Keep the corrections\' column "position".'
            )
        elif not holding:
            now = f"holds {brief(own.cells[rows[0]])}" if rows else "has moved"
            problems.append(
                f"{source} of column {brief(name)} {now}, and no longer the recorded "
                f"{brief(recorded)}. {_CHANGED}"
            )
        elif value is None and _was_read_as_blank(frame, line, own):
            problems.append(
                f"{source} has a blank suggestion for column {brief(name)}, but "
                'read_csv makes a blank of texts such as "None" and "NA", which that '
                "column holds. Read the corrections with keep_default_na=False."
            )
        else:
            corrections.append(Correction(holding[0], columns[0], value, source, False))
    return corrections


def _was_read_as_blank(frame: CellTable, line: int, column: Conformer) -> bool:
    """`to_frame` writes None for a blank, and pandas' `read_csv` gives NaN."""
    suggested = frame.columns[list(map(layout.heading, frame.names)).index("suggested")]
    is_nan = hasattr(suggested, "iloc") and isinstance(suggested.iloc[line], float)
    return is_nan and any(map(column.has_level, ("None", "NA", "N/A", "null")))


class _Places:
    """Finds the positions of a label, also after a CSV file has changed its type."""

    def __init__(self, labels: Iterable[object]) -> None:
        self.exact: dict[str, list[int]] = defaultdict(list)
        self.loose: dict[str, list[int]] = defaultdict(list)
        for position, label in enumerate(labels):
            self.exact[str(plain(label))].append(position)
            self.loose[self._loosely(plain(label))].append(position)

    def __getitem__(self, label: object) -> list[int]:
        loose = self.loose.get(self._loosely(label), [])
        return self.exact.get(str(label), loose) if isinstance(label, str) else loose

    @staticmethod
    def _loosely(label: object) -> str:
        return as_code(str(label).removesuffix(" 00:00:00"))


def _from_workbook(
    table: CellTable, file: Any, problems: list[str]
) -> tuple[list[Correction], list[str]]:
    require_openpyxl()
    from skrobust._audit.workbook.reading import read_answers

    if isinstance(file, str | os.PathLike):
        answers = read_answers(Path(file).expanduser().read_bytes())
    else:
        if file.seekable():
            file.seek(0)
        answers = read_answers(file.read())
    manifest = answers.manifest
    if not answers.corrections:
        return [], answers.ignored

    names = list(map(str, table.names))
    if names == manifest.names or (
        not table.is_named and len(names) == len(manifest.names)
    ):
        columns = {j: j for j in range(len(names))}
    elif not table.is_named and len(names) == len(manifest.audited):
        columns = {written: j for j, written in enumerate(manifest.audited)}
    else:
        places = {name: j for j, name in enumerate(names)}
        columns = {j: places[n] for j, n in enumerate(manifest.names) if n in places}
    if lost := sorted({c.column for c in answers.corrections} - columns.keys()):
        refuse([f"The table has no column {brief(manifest.names[j])}." for j in lost])

    then = manifest.checksums[:, [manifest.n_labels + j for j in columns]]
    now = np.column_stack([layout.checksums(table.cells(j)) for j in columns.values()])
    asked = sorted({correction.row for correction in answers.corrections})
    rows = _find_rows(table, manifest, then, now, asked)
    corrections, place = [], {column: j for j, column in enumerate(columns)}
    for old in answers.corrections:
        row, column = rows[old.row], columns[old.column]
        if now[row, place[old.column]] == then[old.row, place[old.column]]:
            corrections.append(old._replace(row=row, column=column))
        else:
            problems.append(
                f"{old.source}: row {brief(table.labels([row])[0])} of column "
                f"{brief(table.names[column])} holds "
                f"{brief(table.cells(column, [row])[0])}, and no longer the recorded "
                f"value. {_CHANGED}"
            )
    return corrections, answers.ignored


def _find_rows(
    table: CellTable,
    manifest: layout.Manifest,
    then: NDArray,
    now: NDArray,
    asked: Sequence[int],
) -> dict[int, int]:
    """Return where the workbook's rows are in the table: by label, or else by position.

    `then` and `now` are the checksums of the columns that both have. A cell alone does
    not show that its row is the right one, as many rows may share its value.
    """
    old_labels = manifest.checksums[asked, : manifest.n_labels]
    if not manifest.n_labels:
        old_labels = layout.checksums(asked)[:, None]
    labels = CellTable.of(*table.label_columns().values() or [np.arange(len(table))])
    new_labels = [layout.checksums(labels.cells(j)) for j in range(len(labels.names))]
    with_label = defaultdict(list)
    for row, label in enumerate(np.column_stack(new_labels)):
        with_label[label.tobytes()].append(row)
    by_label = [with_label[label.tobytes()] for label in old_labels]
    ways = [list(asked)] * (asked[-1] < len(table))
    if all(len(rows) == 1 for rows in by_label):
        ways.insert(0, [rows[0] for rows in by_label])

    # A column that was converted since says nothing about which row is which.
    kept = [
        max(np.isin(old, new).mean(), np.isin(new, old).mean()) > 0.5
        for old, new in zip(then.T, now.T, strict=True)
    ]
    then, now = then[:, kept], now[:, kept]
    written = {row.tobytes() for row in then}
    for rows in ways:
        are_same = then[asked] == now[rows]
        # A row that differs was either edited, or is another row.
        differing = np.compress(~are_same.all(axis=1), rows)
        is_other = any(now[row].tobytes() in written for row in differing)
        if not is_other and (len(then) == len(now) or not len(differing)):
            return dict(zip(asked, rows, strict=True))
    raise ValueError(
        "No correction was applied: the table's rows no longer hold what was recorded "
        f"in the workbook, as if they were sorted, dropped or changed. {_CHANGED}"
    )
