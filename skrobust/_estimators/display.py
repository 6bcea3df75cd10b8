"""What a notebook shows of a fitted model's columns."""

from skrobust._estimators.text import html_table, html_tag
from skrobust._table.feature_map import FeatureMap

_MOST_COLUMNS_SHOWN = 200


def columns_as_html(feature_map: FeatureMap) -> str:
    """Return a table of how each column is read, or "" if all are plain numbers."""
    table = feature_map.reader.table
    if table is None:
        return ""
    rows = list(zip(table.names, table.kinds, table.describe(), strict=True))
    body = html_table(("Column", "Read as", ""), rows[:_MOST_COLUMNS_SHOWN])
    if (n_left := len(rows) - _MOST_COLUMNS_SHOWN) > 0:
        body += html_tag("p", f"column_kinds_ has {n_left:,} more.")
    return f"<details open><summary>Columns</summary>{body}</details>"
