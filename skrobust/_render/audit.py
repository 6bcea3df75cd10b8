"""An audit as text, and as HTML."""

import math
from collections import Counter
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from skrobust._render.charts import Axis, Chart, Series
from skrobust._render.html import render
from skrobust._render.text import Grid, aligned, as_name, one_line

_WIDEST_CELL, _WIDEST_CAUSE = 40, 90
_MOST_DOTS, _MOST_BARS = 1000, 10
# Values that reach so many times farther than the predictions get a logarithmic axis.
_WIDE = 4


class AuditContent(NamedTuple):
    title: str
    summary: list[str]
    #: The worst flagged rows, and what is said above them.
    worst: Grid
    caption: str

    def as_text(self) -> str:
        lines = [self.title, *self.summary]
        if self.worst.rows:
            rows = [[one_line(c, _WIDEST_CAUSE) for c in r] for r in self.worst.rows]
            lines += ["", f"{self.caption}:", *aligned([self.worst.header, *rows], "")]
        return "\n".join(lines)

    def as_html(self, chart: Chart | None, whole_page: bool) -> str:
        return render(
            "audit.html", chart=chart, whole_page=whole_page, **self._asdict()
        )


def as_cell(cell: object) -> str:
    """Show a user's cell with all its digits."""
    if isinstance(cell, float | np.floating):
        return "" if math.isnan(cell) else f"{cell:.12g}"
    return "" if cell is None else one_line(cell, _WIDEST_CELL)


def as_estimate(value: float) -> str:
    """Keep four digits, or all that stand before the decimal point."""
    return f"{value:.0f}" if 1000 <= abs(value) < 1e15 else f"{value:.4g}"


def targets_chart(predictions: NDArray, recorded: NDArray, flagged: NDArray) -> Chart:
    """Draw each recorded target against what the other rows predict for it."""
    judged = ~np.isnan(recorded)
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
    flags = Series("flags", *some("flagged", flagged))
    return Chart(across, up, [believed, flags], width=640, height=400)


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
    return Chart(across, down, [bars], width=640, height=72 + 26 * len(names))
