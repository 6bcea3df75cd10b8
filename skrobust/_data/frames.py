"""Errors that name the columns of a data frame that are not numbers."""

import re
from typing import Any

import narwhals.stable.v1 as nw

_CELLS_TO_JUDGE_BY = 1000
_FORMATTED_NUMBER = re.compile(r"\s*[-+]?\d[\d.,'\s]*")


def refuse_dates(X: Any) -> None:
    """Polars would pass them on as counts of whatever unit each column is stored in."""
    schema = _as_frame(X).schema if nw.dependencies.is_into_dataframe(X) else {}
    if dates := [name for name, dtype in schema.items() if dtype.is_temporal()]:
        raise ValueError(
            f"X has columns of dates or durations: {dates}. Turn them into numbers, "
            "such as the days since a start, the month or the hour."
        )


def refuse_text(X: Any, cause: Exception) -> None:
    """Raise if text explains `cause`, with the remedy for each kind of column."""
    if not nw.dependencies.is_into_dataframe(X):
        return
    marked, formatted, categorical = {}, {}, {}
    for column in _as_frame(X).iter_columns():
        cells = [] if column.dtype.is_numeric() else column.drop_nulls().to_list()
        text = next((cell for cell in cells if not _is_number(cell)), None)
        if not isinstance(text, str):
            continue
        # Counted once each, so that a marker may fill most of its column.
        distinct = set(map(str, cells[:_CELLS_TO_JUDGE_BY]))
        if _FORMATTED_NUMBER.fullmatch(text):
            formatted[column.name] = text
        elif sum(map(_is_number, distinct)) > len(distinct) / 2 or not text.strip():
            marked[column.name] = text
        else:
            categorical[column.name] = text
    markers = sorted(set(marked.values()))
    remedies = [
        (
            marked,
            f"If that marks a blank, read the file with na_values={markers} in pandas, "
            f"or null_values={markers} in polars.",
        ),
        (formatted, "Tell the file's reader its decimal and thousands separators."),
        (
            categorical,
            "Encode text in a Pipeline, with\n"
            '    ColumnTransformer([("text", OneHotEncoder(max_categories=30, '
            'handle_unknown="infrequent_if_exist", sparse_output=False), '
            f'{list(categorical)})], remainder="passthrough")',
        ),
    ]
    if lines := [
        f"{_examples(cells)}. {advice}" for cells, advice in remedies if cells
    ]:
        message = "\n".join(["X has columns that are not numeric.", *lines])
        raise ValueError(message) from cause


def _as_frame(X: Any) -> nw.DataFrame[Any]:
    return nw.from_native(X, eager_only=True)


def _is_number(cell: Any) -> bool:
    try:
        float(cell)
    except (TypeError, ValueError):
        return False
    return True


def _examples(cells: dict[Any, str]) -> str:
    return ", ".join(f"{name!r} holds {cell!r}" for name, cell in cells.items())
