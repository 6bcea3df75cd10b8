"""What a notebook shows of a fitted model's columns."""

from skrobust._render.html import render
from skrobust._table.feature_map import FeatureMap


def columns_as_html(feature_map: FeatureMap) -> str:
    """Return a table of how each column is read, or "" if all are plain numbers."""
    table = feature_map.reader.table
    if table is None:
        return ""
    columns = zip(table.names, table.kinds, table.describe(), strict=True)
    return render("columns.html", columns=list(columns))
