"""An audit as a workbook: the findings to answer, the table, and a summary."""

import io
import os
import shutil
import textwrap
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import replace
from datetime import datetime, time, timedelta
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import IO, Any
from zipfile import ZIP_DEFLATED, ZipFile

import numpy as np
from openpyxl import Workbook
from openpyxl.cell import WriteOnlyCell
from openpyxl.styles import PatternFill
from openpyxl.utils import get_column_letter
from openpyxl.worksheet.datavalidation import DataValidation
from openpyxl.writer.excel import ExcelWriter

from skrobust._audit.cell_table import CellTable, plain
from skrobust._audit.findings import Finding, Remark
from skrobust._audit.workbook import layout
from skrobust._audit.workbook.layout import Manifest, SheetValue, in_sheet
from skrobust._audit.workbook.reading import was_saved_since
from skrobust._render.audit import AuditPage

_HOW_TO_ANSWER = [
    f'In the sheet {layout.FINDINGS}, type "yes" under "{layout.ACCEPT}" to take a '
    'suggestion, or "no" to keep the recorded value. A line without an answer changes '
    "nothing.",
    f'If you know better, type the right value under "{layout.CORRECTED}". It counts '
    f'whatever stands under "{layout.ACCEPT}". Type {layout.BLANK} to empty the cell.',
    f"The sheet {layout.TABLE} has the suspect cells in red. Any cell that you change "
    "there counts too.",
    "You may sort, filter, and add columns for notes. Colours and comments are not "
    "read. Save the file as .xlsx.",
]
_RED, _AMBER, _YELLOW, _GREY = "FFC7CE", "FCE4D6", "FFF9DB", "E7E6E6"
_ROWS_AT_ONCE, _ROWS_MEASURED = 2000, 200
_NARROWEST, _WIDEST = 8, 50


def write_workbook(
    path: str | os.PathLike[str] | IO[bytes],
    table: CellTable,
    findings: Sequence[Finding],
    remarks: Sequence[Remark],
    audited: Sequence[int],
    page: AuditPage,
) -> None:
    labels = table.label_columns()
    for what, count, most in [
        ("rows", len(table), layout.MOST_ROWS - 1),
        ("columns", len(table.names), layout.MOST_COLUMNS - 1 - len(labels)),
        ("findings", len(findings), layout.MOST_ROWS - 1),
    ]:
        if count > most:
            raise ValueError(
                f"A workbook has room for {most:,} {what}, and this audit has "
                f"{count:,}. Use to_frame(), which apply_corrections takes too."
            )
    if not isinstance(path, str | os.PathLike):
        path.write(_workbook(table, findings, remarks, audited, page))
        return

    if Path(path).suffix.lower() != ".xlsx":
        raise ValueError(f"A workbook's name must end in .xlsx, got {str(path)!r}.")
    path = Path(path).expanduser().resolve()
    if not path.parent.is_dir():
        raise FileNotFoundError(f"There is no folder {str(path.parent)!r}.")
    if was_saved_since(path):
        raise FileExistsError(
            f"{str(path)!r} is an audit's workbook that someone has saved since, so it "
            "may hold their answers. Choose another name, or delete it first."
        )
    # A full disk must not leave half a file in place of a whole one.
    with TemporaryDirectory(dir=path.parent) as folder:
        draft = Path(folder, path.name)
        draft.write_bytes(_workbook(table, findings, remarks, audited, page))
        if path.exists():
            shutil.copymode(path, draft)
        draft.replace(path)


def _workbook(
    table: CellTable,
    findings: Sequence[Finding],
    remarks: Sequence[Remark],
    audited: Sequence[int],
    page: AuditPage,
) -> bytes:
    labels = table.label_columns()
    shown = replace(table, columns=[*labels.values(), *table.columns])
    # The user's own names come first, so that they are the ones to stay as they are.
    *names, row_header = _distinct([*table.names, *labels, "row no."])
    headers = [row_header, *names[len(table.names) :], *names[: len(table.names)]]
    sums = np.empty((len(table), len(names)), dtype="<u4")

    def table_lines() -> Iterator[list[SheetValue]]:
        for start in range(0, len(table), _ROWS_AT_ONCE):
            rows = range(start, min(start + _ROWS_AT_ONCE, len(table)))
            columns = [map(in_sheet, shown.cells(j, rows)) for j in range(len(names))]
            for row, *values in zip(rows, *columns, strict=True):
                sums[row] = list(map(layout.checksum, values))
                yield [row + layout.FIRST_ROW, *values]

    lines, in_full = [], []
    rows = [finding.row for finding in findings]
    labelled = [shown.cells(j, rows) for j in range(len(labels))]
    recorded = table.at([(finding.row, finding.column) for finding in findings])
    for finding, cell, *label in zip(findings, recorded, *labelled, strict=True):
        row, column, value = (
            int(finding.row),
            int(finding.column),
            plain(finding.suggested),
        )
        suggested = layout.BLANK if in_sheet(value) is None else in_sheet(value)
        line = [row + layout.FIRST_ROW, names[column], cell, suggested, None, None]
        lines.append(list(map(in_sheet, [*line, finding.score, finding.cause, *label])))
        is_plain = value is None or isinstance(value, int | float)
        full = value if is_plain else str(value)
        in_full.append((row, column, full, layout.checksum(suggested)))

    book = Workbook(write_only=True)
    with (
        closing(_Sheet(book, layout.FINDINGS)) as to_answer,
        closing(_Sheet(book, layout.TABLE)) as whole,
        closing(_Sheet(book, layout.SUMMARY)) as summary,
        closing(_Sheet(book, layout.MANIFEST)) as hidden,
    ):
        _write_findings(to_answer, lines, names[len(table.names) :])

        fills = {row: {0: _AMBER} for remark in remarks for row in remark.rows}
        for row, column, *_ in findings:
            fills.setdefault(row, {})[1 + len(labels) + column] = _RED
        first = islice(table_lines(), _ROWS_MEASURED)
        whole.start(headers, list(first), len(table))
        for row, values in enumerate(table_lines()):
            whole.append(values, fills.get(row, {}))

        _write_summary(summary, page)
        hidden.sheet.sheet_state = "veryHidden"
        texts = list(map(str, table.names))
        for text in Manifest(texts, list(audited), headers, sums, in_full).as_lines():
            hidden.append([text])

    # Any later save moves `modified` on from `created`, as `was_saved_since` expects.
    book.properties.creator = layout.MANIFEST
    book.properties.created -= timedelta(seconds=1)
    book.properties.modified = book.properties.created
    content = io.BytesIO()
    ExcelWriter(book, ZipFile(content, "w", ZIP_DEFLATED)).save()
    return content.getvalue()


class _Sheet:
    """Writes line by line, and never lets a text pass for a formula or a number."""

    def __init__(self, book: Workbook, title: str) -> None:
        self.sheet = book.create_sheet(title)
        self.close = self.sheet.close
        # Styling is slow, so each place in a line keeps a cell of each style.
        self._cells: dict[tuple[int, str, str], Any] = {}

    def start(
        self, headers: Sequence[str], examples: list[list[SheetValue]], n_lines: int
    ) -> None:
        """Write a header that stays in view and filters, over columns that fit."""
        for place, header in enumerate(headers):
            values = [line[place] for line in examples]
            lengths = [len(str(v).removesuffix(" 00:00:00")) for v in values if v]
            column = self.sheet.column_dimensions[get_column_letter(place + 1)]
            width = 2 + max(_NARROWEST, len(header) + 3, *lengths)
            column.width = min(width, _WIDEST)
            if any(isinstance(value, str) for value in values):
                column.number_format = "@"
        self.sheet.freeze_panes = "B2"
        self.sheet.auto_filter.ref = (
            f"A1:{get_column_letter(len(headers))}{n_lines + 1}"
        )
        self.append(headers, dict.fromkeys(range(len(headers)), _GREY))

    def append(
        self,
        values: Iterable[SheetValue],
        fills: Mapping[int, str] = {},
        formats: Mapping[int, str] = {},
    ) -> None:
        line: list[Any] = []
        for place, value in enumerate(values):
            style = formats.get(place) or _format_of(value), fills.get(place, "")
            if value is None and style == ("General", ""):
                line.append(None)
                continue
            if (cell := self._cells.get((place, *style))) is None:
                cell = self._cells[place, *style] = WriteOnlyCell(self.sheet)
                cell.number_format = style[0]
                if style[1]:
                    cell.fill = PatternFill("solid", fgColor=style[1])
            if isinstance(value, str):
                cell.value = layout.escaped(value)
                cell.data_type = "s"
            else:
                cell.value = value
            line.append(cell)
        self.sheet.append(line)


def _format_of(value: SheetValue) -> str:
    if isinstance(value, str):
        return "@"  # So that it is still text after an edit.
    if isinstance(value, datetime):
        return "yyyy-mm-dd" if value.time() == time() else "yyyy-mm-dd hh:mm:ss"
    # "General" would show 1.23457E+11.
    is_long = isinstance(value, int | float) and 1e11 <= abs(value) < 1e15
    return "0" if is_long else "General"


def _distinct(names: Iterable[object]) -> list[str]:
    """Return headers that tell the columns apart, even if their names do not."""
    headers: dict[str, str] = {}
    for name in names:
        header = first = str(in_sheet(str(name)[:255]) or "unnamed")
        number = 1
        while layout.heading(header) in headers:
            header = f"{first} ({(number := number + 1)})"
        headers[layout.heading(header)] = header
    return list(headers.values())


def _write_findings(
    sheet: _Sheet, lines: list[list[SheetValue]], label_names: list[str]
) -> None:
    own = [layout.ROW, layout.COLUMN, layout.RECORDED, layout.SUGGESTED]
    own += [layout.ACCEPT, layout.CORRECTED, "score", "likely cause"]
    accept, corrected = own.index(layout.ACCEPT), own.index(layout.CORRECTED)
    for place, choices, prompt in [
        (accept, '"yes,no"', "yes takes the suggestion, no keeps the recorded value."),
        (corrected, None, f"Only if you know better. {layout.BLANK} empties the cell."),
    ]:
        hint = DataValidation(
            "list" if choices else None, choices, prompt=prompt, showInputMessage=True
        )
        letter = get_column_letter(place + 1)
        hint.add(f"{letter}2:{letter}{len(lines) + 2}")
        sheet.sheet.data_validations.append(hint)
    sheet.start(_distinct(own + label_names), lines[:_ROWS_MEASURED], len(lines))
    for line in lines:
        _, _, recorded, suggested, *_ = line
        like = recorded if suggested == layout.BLANK else suggested
        formats = {corrected: _format_of(like), own.index("score"): "0%"}
        sheet.append(line, {accept: _YELLOW, corrected: _YELLOW}, formats)


def _write_summary(sheet: _Sheet, page: AuditPage) -> None:
    for letter, width in zip("ABCD", (30, 14, 14, 70), strict=True):
        sheet.sheet.column_dimensions[letter].width = width
    sheet.sheet.sheet_view.showGridLines = False
    shaded = dict.fromkeys(range(4), _GREY)
    for title, sentences in [
        (page.title, page.summary),
        ("How to answer", _HOW_TO_ANSWER),
        ("Whole rows and columns", page.remarks),
    ]:
        if sentences:
            sheet.append([in_sheet(title), None, None, None], shaded)
            for sentence in sentences:
                for part in textwrap.wrap(sentence, 125):
                    sheet.append([in_sheet(part)])
            sheet.append([])
    sheet.append(["column", "cells checked", "suspect", "likely causes"], shaded)
    for column in page.columns:
        line = [column.name, column.n_judged, column.n_suspect, column.causes]
        sheet.append(map(in_sheet, line))
