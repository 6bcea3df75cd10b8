"""Which kind of thing each column holds."""

import re
from collections.abc import Callable, Iterable, Sequence
from functools import cache

import numpy as np
from numpy.typing import NDArray

from skrobust._table.parse.cells import Column
from skrobust._table.parse.dates import DateFormat, looks_like_date
from skrobust._table.parse.durations import DurationFormat, parse_duration
from skrobust._table.parse.labels import IdFormat, LabelFormat, levels_of
from skrobust._table.parse.numbers import (
    BOOLEANS,
    NumberFormat,
    in_one_unit,
    spelled_as_numbers,
    wrapped_decimals,
)

Format = NumberFormat | DateFormat | DurationFormat | LabelFormat | IdFormat

# Enough to find a majority. The format that wins must then read every cell.
_CELLS_TO_VOTE = 1000
# Not all, because real IDs hold a few duplicates.
_UNIQUE_SHARE = 0.95
# Fewer values than this may all differ by chance, and cost little as a category.
_FEWEST_IDS = 25
# A value on more rows than this is worth learning, even if they are all copies.
_MOST_COPIES = 10
# Up to here, names of several words are a list to choose from, such as departments.
_MOST_WORDY_LEVELS = 100
# Two words, or a run of a script that is written without spaces.
_WORDS = re.compile(
    r"(?<!\S)[^\W\d_]{2}\S* (\S+ )*?[^\W\d_]{2}|[\u0e00-\u0e7f\u3040-\u9fff]{4}"
)
_CHARACTERS_TO_JUDGE = 200


def settle_formats(columns: list[Column], declared: NDArray) -> tuple[Format, ...]:
    """Return each column's format. `declared` masks those that hold codes."""
    formats = [
        LabelFormat("category", len(column.once(levels_of)[0]))
        if is_declared
        else _format_of(column)
        for column, is_declared in zip(columns, declared, strict=True)
    ]
    suspects = [
        position
        for position, found in enumerate(formats)
        if isinstance(found, LabelFormat)
        and found.kind == "category"
        and found.n_levels >= _FEWEST_IDS
        and not declared[position]
    ]
    others = [column for i, column in enumerate(columns) if i not in suspects]
    copies = cache(lambda: _copies(others, len(columns[0])))
    for position in suspects:
        if _is_id(columns[position], copies):
            formats[position] = IdFormat()
    return tuple(formats)


def _format_of(column: Column) -> Format:
    if column.typed is not None:
        typed: dict[str, Callable[[Column], Format]] = {
            "f": NumberFormat.fit,
            "M": DateFormat.fit,
            "m": DurationFormat.fit,
        }
        return typed[column.typed.dtype.kind](column)
    texts = list(column.filled)
    if all(text.lower() in BOOLEANS for text in texts):
        return NumberFormat.fit(column)
    # Distinct cells outvote an unknown marker that fills most rows, and rows outvote
    # a few slips in a column of few values.
    by_cell = _spread_over(texts, np.ones(len(texts)))
    by_row = _spread_over(texts, np.array(list(column.filled.values())))
    voters = {*by_cell, *by_row}

    def win(chosen: Iterable[str]) -> bool:
        chosen = set(chosen)
        ballots = [by_cell, by_row] if len(chosen) > 1 else [by_cell]
        return any(
            2 * sum(t in chosen for t in votes) > len(votes) for votes in ballots
        )

    dates, numbers = set(filter(looks_like_date, voters)), spelled_as_numbers(voters)
    durations = {text for text in voters if parse_duration(text) is not None}
    if win(dates):
        return DateFormat.fit(column)
    # "90 min" is a number with a unit, until "2 h" stands beside it.
    if win(durations) and not in_one_unit(durations):
        return DurationFormat.fit(column)
    # A few of these may be versions. Many are amounts, refused rather than ignored.
    if len(wrapped := wrapped_decimals(voters)) >= _FEWEST_IDS:
        numbers |= wrapped
    if win(numbers | dates):
        return NumberFormat.fit(column)
    n_levels = len(column.once(levels_of)[0])
    is_open_ended = n_levels > _MOST_WORDY_LEVELS or (
        len(texts) >= _UNIQUE_SHARE * sum(column.filled.values())
    )
    n_wordy = sum(bool(_WORDS.search(t[:_CHARACTERS_TO_JUDGE])) for t in by_cell)
    is_text = is_open_ended and 2 * n_wordy > len(by_cell)
    return LabelFormat("text" if is_text else "category", n_levels)


def _spread_over(texts: Sequence[str], counts: NDArray) -> list[str]:
    """Return an evenly spaced sample of the texts, each counted `counts` times."""
    ends = np.cumsum(counts)
    places = np.linspace(0, ends[-1] - 1, min(int(ends[-1]), _CELLS_TO_VOTE)).round()
    return [texts[index] for index in np.searchsorted(ends, places, side="right")]


def _is_id(column: Column, copies: Callable[[], NDArray]) -> bool:
    """Return whether each value names one row, or only copies of one row."""
    n_values, n_rows = len(column.filled), sum(column.filled.values())
    if n_values < _FEWEST_IDS or n_rows > _MOST_COPIES * n_values:
        return False
    # Where most rows have none, as with a coupon, having one tells something.
    if 2 * n_rows < len(column):
        return False
    if n_values >= _UNIQUE_SHARE * n_rows:
        return True
    texts, codes = column.distinct
    filled = np.array([text in column.filled for text in texts])[codes]
    groups = copies()[filled]
    n_distinct_rows = len(np.unique(groups * len(texts) + codes[filled]))
    # Where the other columns hardly tell rows apart, equal rows are no sign of a join.
    others_suffice = 2 * len(np.unique(groups)) > n_values
    return others_suffice and n_values >= _UNIQUE_SHARE * n_distinct_rows


def _copies(columns: list[Column], n_rows: int) -> NDArray:
    """Return a number for each row, which rows share if they are equal."""
    groups = np.zeros(n_rows, dtype=np.int64)
    for column in columns:
        cells = column.distinct[1] if column.typed is None else column.typed
        codes = np.unique(cells, return_inverse=True)[1]
        groups = np.unique(groups * n_rows + codes, return_inverse=True)[1]
    return groups
