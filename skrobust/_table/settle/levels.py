"""A column of names or words: its spellings, its tags and its order."""

import re
from collections import Counter

import narwhals.stable.v1 as nw
import numpy as np

from skrobust._table.encode.categories import FEWEST_ROWS_TO_KEEP
from skrobust._table.parse.cells import Column, Kind
from skrobust._table.parse.labels import LabelFormat, folded_keys, level_keys, tags_of
from skrobust._table.parse.spelling import main_spellings
from skrobust._table.settle.ballot import ballot_of
from skrobust._table.settle.ids import UNIQUE_SHARE

# Up to here, names of several words are a list to choose from, such as departments.
_MOST_WORDY_LEVELS = 100
# Two words, or a run of a script that is written without spaces.
_WORDS = re.compile(
    r"(?<!\S)[^\W\d_]{2}\S* (\S+ )*?[^\W\d_]{2}|[\u0e00-\u0e7f\u3040-\u9fff]{4}"
)
_CHARACTERS_TO_JUDGE = 200
_SEPARATORS, _SEPARATORS_OF_NUMBERS = "|;,/+&_-:", "|;,"
_SHARE_OF_TAGS = 0.8


def settled_levels(column: Column, kind: Kind) -> LabelFormat:
    texts, codes = column.distinct
    _, level, n_spellings = np.unique(
        column.once(folded_keys), return_inverse=True, return_counts=True
    )
    shared, counts = np.flatnonzero(n_spellings[level] > 1), np.bincount(codes)
    main = main_spellings({texts[code]: int(counts[code]) for code in shared})
    # The commonest spelling comes first, and keeps the key that all of them fold to.
    level_of = {texts[code]: level[code] for code in shared}
    seen, distinct = set(), []
    for text in dict.fromkeys(main.values()):
        if level_of[text] in seen:
            distinct.append(text)
        seen.add(level_of[text])
    spellings = tuple(sorted(level_keys(distinct).tolist()))
    fractions = np.empty(0)
    if (typed := column.typed_as("f")) is not None:
        typed = typed[np.isfinite(typed)]
        fractions, n_rows = np.unique(typed[typed % 1 > 0], return_counts=True)
        fractions = fractions[n_rows >= FEWEST_ROWS_TO_KEEP]
    return LabelFormat(
        kind,
        len(n_spellings) + len(distinct),
        distinct_spellings=spellings,
        fractions=tuple(fractions.tolist()),
    )


def is_open_ended(column: Column) -> bool:
    n_values, n_rows = len(column.filled), sum(column.filled.values())
    return n_values > _MOST_WORDY_LEVELS or n_values >= UNIQUE_SHARE * n_rows


def is_wordy(column: Column) -> bool:
    cells = column.once(ballot_of).by_cell
    n_wordy = sum(bool(_WORDS.search(text[:_CHARACTERS_TO_JUDGE])) for text in cells)
    return 2 * n_wordy > len(cells)


def tag_separator(column: Column) -> str:
    """Return the mark between parts that recur in other company, or "" if none does."""
    cells = set(column.once(ballot_of).by_cell)
    for separator in _SEPARATORS:
        if 3 * sum(separator in text for text in cells) < len(cells):
            continue
        tags = [tags_of(text, separator) for text in cells]
        cells_with = Counter(tag for each in tags for tag in each)
        n_recurring = sum(count for count in cells_with.values() if count > 2)
        if n_recurring <= _SHARE_OF_TAGS * cells_with.total():
            continue
        if len(cells_with) >= len(cells):
            continue
        n_words = sum(n for t, n in cells_with.items() if any(map(str.isalpha, t)))
        # Always two numbers, as in "120/80", are two measures.
        n_usual = max(Counter(map(len, tags)).values())
        varies = n_usual < _SHARE_OF_TAGS * len(tags)
        if 2 * n_words > cells_with.total() or (
            varies and separator in _SEPARATORS_OF_NUMBERS
        ):
            return separator
    return ""


def order_of(column: Column, found: LabelFormat) -> tuple[int, ...]:
    """Return the keys of an ordered dtype's levels, or none for any other dtype."""
    if isinstance(column.cells, np.ndarray):
        return ()
    native = column.cells.to_native()
    if nw.dependencies.is_pandas_series(native) and column.dtype == nw.Categorical:
        if not getattr(native.dtype, "ordered", False):
            return ()
        levels = native.dtype.categories.tolist()
    elif column.dtype == nw.Enum or getattr(getattr(native, "type", 0), "ordered", 0):
        levels = column.cells.cat.get_categories().to_list()
    else:
        return ()
    cells = np.empty(len(levels), dtype=object)
    cells[:] = levels
    return tuple(dict.fromkeys(found.read(Column("", cells)).row_keys.tolist()))
