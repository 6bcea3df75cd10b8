"""An audit as text, and as HTML."""

import math
from html import escape
from typing import Any, NamedTuple

import numpy as np

from skrobust._estimators.text import html_table, html_tag, one_line

_WIDEST_CELL, _WIDEST_CAUSE = 40, 90
_CAUTION = (
    "A flag means that the other rows speak against a value. Check it at its source: "
    "an honest rarity looks the same. Errors that follow a rule are not found."
)
_STYLE = """
body { font: 15px/1.45 system-ui, sans-serif; margin: 2em auto; max-width: 75em;
  padding: 0 1em; color: #1c1c1c; background: #fff }
p { margin: .3em 0 }
svg { margin: 1em 0 }
table { border-collapse: collapse; font-variant-numeric: tabular-nums }
th, td { padding: .25em .8em; text-align: left; border-bottom: 1px solid #ddd;
  white-space: pre }
th { position: sticky; top: 0; background: #f2f2f2 }
td:nth-child(2) { color: #b3261e }
td:nth-child(3) { font-weight: 600 }
td:nth-child(n+6) { color: #595959 }
"""


class Table(NamedTuple):
    """The worst of `n_flagged` rows."""

    header: list[str]
    rows: list[list[str]]
    n_flagged: int

    @property
    def caption(self) -> str:
        if len(self.rows) == self.n_flagged:
            return "The flagged rows, worst first"
        return f"The worst {len(self.rows):,} flagged rows; to_frame() has them all"


def shown(cell: Any) -> str:
    """Return a user's cell with all its digits."""
    if isinstance(cell, float | np.floating):
        return "" if math.isnan(cell) else f"{cell:.12g}"
    return "" if cell is None else one_line(cell, _WIDEST_CELL)


def rounded(value: float) -> str:
    """Keep four digits, or all that stand before the decimal point."""
    return f"{value:.0f}" if 1000 <= abs(value) < 1e15 else f"{value:.4g}"


def as_text(title: str, summary: list[str], table: Table) -> str:
    lines = [title, *summary]
    if table.rows:
        rows = [[one_line(cell, _WIDEST_CAUSE) for cell in row] for row in table.rows]
        rows = [table.header, *rows]
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        lines += ["", f"{table.caption}:"]
        lines += ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
    return "\n".join(lines)


def as_html(title: str, summary: list[str], chart: str, table: Table) -> str:
    parts = [html_tag("h2", title), *(html_tag("p", line) for line in summary), chart]
    if table.rows:
        parts += [html_tag("h3", table.caption), html_tag("p", _CAUTION)]
    return f"<div>{''.join(parts)}{html_table(table.header, table.rows)}</div>"


def as_page(title: str, body: str) -> str:
    return (
        '<!DOCTYPE html>\n<html lang="en"><head><meta charset="utf-8">'
        '<meta name="viewport" content="width=device-width, initial-scale=1">'
        f"<title>{escape(title)}</title><style>{_STYLE}</style></head>"
        f"<body>{body}</body></html>\n"
    )
