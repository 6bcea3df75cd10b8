"""Audits whose findings are stated, and a colleague who answers their workbooks."""

from contextlib import contextmanager

import numpy as np
import openpyxl
import pandas as pd

from skrobust import TableAudit
from skrobust._audit.cell_table import CellTable
from skrobust._audit.findings import Finding, Remark


def audit_with(table, findings, remarks=()):
    """Each finding is a row, a column and a suggestion, by position."""
    scores = np.zeros(getattr(table, "shape", None) or (len(table), len(table[0])))
    for place, (row, column, _) in enumerate(findings):
        scores[row, column] = 0.5 + 0.5 / (1 + place)
    return TableAudit(
        scores_=scores,
        flagged_=scores > 0,
        findings=tuple(
            Finding(row, column, suggested, scores[row, column], "a typo")
            for row, column, suggested in findings
        ),
        remarks=tuple(Remark(*remark) for remark in remarks),
        table=CellTable.of(table),
    )


def flats():
    """Return a table of 30 rows, its four findings, and the table without them."""
    rows = np.arange(30)
    clean = pd.DataFrame(
        {
            "city": np.array(["Oslo", "Lima", "Pune"])[rows % 3],
            "area": [f"{40 + row} m²" for row in rows],
            "price": 100_000 + 1000 * rows,
            "rating": rows / 10,
        }
    )
    table = clean.copy()
    wrong = {(4, 2): 1_040_000, (3, 0): "Olso", (9, 1): "490 m²", (20, 3): -999.0}
    for place, value in wrong.items():
        table.iloc[place] = value
    return table, [(*place, clean.iloc[place]) for place in wrong], clean


@contextmanager
def opened(path):
    book = openpyxl.load_workbook(path)
    yield book
    book.save(path)


def answer(path, **cells):
    """Type into cells of the sheet of findings, such as E2."""
    with opened(path) as book:
        for address, value in cells.items():
            book["Findings"][address] = value


def accept_all(path):
    with opened(path) as book:
        for cell in book["Findings"]["E"][1:]:
            cell.value = "yes"


def sort(sheet, by, columns=slice(None)):
    """Sort the lines under the header downwards, in these columns only."""
    lines = list(sheet.iter_rows(min_row=2))
    values = [[cell.value for cell in line] for line in lines]
    values.sort(key=lambda line: line[by], reverse=True)
    for line, new in zip(lines, values, strict=True):
        for cell, value in zip(line[columns], new[columns], strict=True):
            cell.value = value
