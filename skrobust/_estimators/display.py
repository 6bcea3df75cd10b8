"""What a notebook shows of a fitted model's columns."""

from html import escape

from skrobust._data.features import FeatureMap

_MOST_COLUMNS_SHOWN = 200


def columns_as_html(features: FeatureMap) -> str:
    """Return a table of how each column is read, or "" if all are plain numbers."""
    table = features.reader.table
    if table is None:
        return ""
    rows = list(zip(table.names, table.kinds, table.describe(), strict=True))
    lines = ["<th>Column</th><th>Read as</th><th></th>"]
    lines += ["".join(map(_cell, row)) for row in rows[:_MOST_COLUMNS_SHOWN]]
    if (n_left := len(rows) - _MOST_COLUMNS_SHOWN) > 0:
        lines.append(_cell(f"column_kinds_ has {n_left:,} more."))
    body = "".join(f"<tr>{line}</tr>" for line in lines)
    return f"<details open><summary>Columns</summary><table>{body}</table></details>"


def _cell(text: str) -> str:
    # Notebooks typeset what stands between two dollar signs of one text node.
    return f"<td>{escape(text).replace('$', '<span>$</span>')}</td>"
