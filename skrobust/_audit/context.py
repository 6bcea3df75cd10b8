"""Audits that were saved in format 2, which names a class of this module."""

from typing import Any

import numpy as np


class Context:
    """Only holds what such a file has."""


def migrate(state: dict[str, Any]) -> dict[str, Any]:
    """Format 2 kept X's first columns in the worst rows alone."""
    old, y = vars(state["context"]), state["recorded_"]
    columns = np.full((len(old["columns"]), len(y)), None)
    for row, cells in zip(old["worst"], old["cells"], strict=False):
        for column, cell in zip(columns, cells, strict=True):
            column[row] = cell
    table = {
        "names": [*old["columns"], old["name"]],
        "columns": [*columns, y],
        "is_named": True,
        "index": old["index"],
        "is_polars": old["is_polars"],
    }
    share = state["wrong_share_"]
    kept = {name: value for name, value in state.items() if name != "context"}
    judged = old["method"], old["predictions"], share, share, ()
    return kept | {"table": table, "judged": [judged], "_format_version": 3}
