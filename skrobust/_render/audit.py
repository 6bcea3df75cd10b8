"""An audit as text, and as HTML."""

import math
from collections import Counter
from collections.abc import Sequence
from datetime import datetime
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from skrobust._render.charts import Axis, Chart, Series
from skrobust._render.html import render
from skrobust._render.text import Grid, aligned, as_name, bullets, one_line

_WIDEST_CELL, _WIDEST_CAUSE = 40, 90
_COLUMNS_NAMED, _ROWS_NAMED = 30, 10
_MOST_DOTS, _MOST_BARS = 1000, 10
# Values that reach so many times farther than the predictions get a logarithmic axis.
_WIDE = 4


class ColumnSummary(NamedTuple):
    name: str
    n_judged: int
    n_suspect: int
    causes: str
    example: str


class AuditPage(NamedTuple):
    title: str
    summary: list[str]
    #: Those with the most suspect cells come first.
    columns: list[ColumnSummary]
    remarks: list[str]
    charts: Sequence[Chart]
    #: The worst findings, and other cells of their rows.
    worst: Grid
    beside: Grid
    n_findings: int
    method: str

    @property
    def suspect_columns(self) -> list[ColumnSummary]:
        return [column for column in self.columns if column.n_suspect]

    @property
    def other_columns(self) -> list[str]:
        """A sentence on the columns without findings, and one on those not judged."""
        sentences = []
        for words, is_judged in [
            ("Nothing was found in", True),
            ("Not checked:", False),
        ]:
            names = [
                as_name(column.name)
                for column in self.columns
                if not column.n_suspect and bool(column.n_judged) == is_judged
            ]
            if (n_more := len(names) - _COLUMNS_NAMED) > 0:
                names[_COLUMNS_NAMED - 1 :] = [f"and {n_more + 1:,} more columns"]
            if names and len(self.columns) > 1:
                sentences.append(f"{words} {', '.join(names)}.")
        return sentences

    @property
    def caption(self) -> str:
        if (n_shown := len(self.worst.rows)) < self.n_findings:
            return f"The worst {n_shown:,} of {self.n_findings:,} suspect cells"
        return "The suspect cells, worst first"

    def as_text(self) -> str:
        blocks = [[self.title, *filter(None, [*self.summary, self.method])]]
        if columns := self.suspect_columns:
            rows = [
                [name, f"{n_suspect:,}", one_line(causes, _WIDEST_CAUSE)]
                for name, _, n_suspect, causes, _ in columns[:_COLUMNS_NAMED]
            ]
            blocks.append(aligned([["column", "suspect", "likely causes"], *rows], ""))
            if (n_more := len(columns) - _COLUMNS_NAMED) > 0:
                blocks[-1].append(f"And {n_more:,} more columns.")
        remarks = self.remarks[:_COLUMNS_NAMED]
        if (n_more := len(self.remarks) - len(remarks)) > 0:
            remarks.append(f"to_html() has {n_more:,} more remarks.")
        blocks.append(bullets([*self.other_columns, *remarks]))
        if self.worst.rows:
            rows = [[one_line(c, _WIDEST_CAUSE) for c in r] for r in self.worst.rows]
            blocks.append(
                [f"{self.caption}:", *aligned([self.worst.header, *rows], "")]
            )
        return "\n\n".join("\n".join(block) for block in blocks if block)

    def as_html(self, whole_page: bool) -> str:
        return render("audit.html", page=self, title=self.title, whole_page=whole_page)


def as_cell(cell: object, separators: bool = False) -> str:
    """Show a user's cell with all its digits, and in quotes if it has stray spaces."""
    comma = "," * separators
    if isinstance(cell, float | np.floating):
        digits = ".0f" if 1e12 <= math.fabs(cell) < 1e15 else ".12g"
        return "" if math.isnan(cell) else f"{cell:{comma}{digits}}"
    if type(cell) is int:
        return f"{cell:{comma}}"
    if isinstance(cell, datetime):
        return str(cell).removesuffix(" 00:00:00")
    text = "" if cell is None else one_line(cell, _WIDEST_CELL)
    return f'"{text}"' if text != " ".join(text.split()) else text


def with_rows(text: str, rows: Sequence[str]) -> str:
    """Add the names of the first rows that a sentence is about."""
    if not rows:
        return text
    listed = ", ".join(rows[:_ROWS_NAMED])
    if (n_more := len(rows) - _ROWS_NAMED) > 0:
        listed += f" and {n_more:,} more"
    return f"{text} ({'Rows' if len(rows) > 1 else 'Row'} {listed})"


def targets_chart(predictions: NDArray, recorded: NDArray, flagged: NDArray) -> Chart:
    """Draw each recorded target against what the other rows predict for it."""
    judged = ~np.isnan(recorded + predictions)
    expected, values = predictions[judged], recorded[judged]
    up = Axis.over(values, "Recorded")
    across = Axis.over(expected, "Expected from the other rows")
    if np.ptp(values) and np.abs(values).max() > _WIDE * np.abs(expected).max():
        unit = float(np.quantile(np.abs(values[values != 0]), 0.01))
        up = Axis.over(values, "Recorded, on a log scale", unit)
        if 0 < 10 * across.low < across.high:
            across = Axis.over(expected, across.label, unit)

    def some(name: str, marked: NDArray) -> tuple[str, NDArray, NDArray]:
        rows = np.flatnonzero(marked)
        shown = rows[:: math.ceil(len(rows) / _MOST_DOTS) or 1]
        return f"{name} ({len(rows):,})", predictions[shown], recorded[shown]

    believed = Series("dots", *some("believed", judged & ~flagged))
    flags = Series("flags", *some("flagged", judged & flagged))
    return Chart(across, up, [believed, flags], width=480, height=340)


def labels_chart(recorded: NDArray, suggested: NDArray) -> Chart | None:
    """Draw how many flagged rows go from each class to each other, commonest first."""
    commonest = Counter(zip(recorded, suggested, strict=True)).most_common(_MOST_BARS)
    if not commonest:
        return None
    pairs, counts = zip(*commonest, strict=True)
    names = [" \N{RIGHTWARDS ARROW} ".join(map(as_name, pair)) for pair in pairs]
    title = "Flagged rows, by recorded and suggested label"
    across = Axis(title, 0, 1.05 * counts[0], {})
    down = Axis("", len(names) - 0.5, -0.5, dict(enumerate(names)))
    bars = Series("bars", "", counts, range(len(names)))
    return Chart(across, down, [bars], width=560, height=72 + 26 * len(names))
