"""Which columns only name their rows."""

import re
from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from skrobust._table.parse.cells import Column

# Not all, because real IDs hold a few duplicates.
UNIQUE_SHARE = 0.95
# Fewer values than this may all differ by chance, and cost little as a category.
FEWEST_IDS = 25
# A value on more rows than this is worth learning, even if they are all copies.
_MOST_COPIES = 10
# A count of the rows that is shuffled and split still fills this share of its range.
_SHARE_OF_RANGE = 0.2
# With any other word, as in "price index", an index is a measure.
_NAMED_AS_INDEX = re.compile(
    r"|unnamed:? \d+(\.\d+)?|(level|index level|unnamed) 0|\.{3}1|index|idx|row"
    r"|(row|record|obs|s|sl|sr)\.? ?(n[or]|num|number|index|names?|id)\.?"
)
_NAMED_AS_ID = re.compile(r"(.* )?(id|uid|uuid|guid|identifier)|id .*")
_BETWEEN_WORDS = re.compile(r"[_\s-]+|(?<=[a-z])(\.(?=[a-zA-Z])|(?=[A-Z]))")


def is_named_as_index(name: object) -> bool:
    return isinstance(name, str) and bool(_NAMED_AS_INDEX.fullmatch(_words(name)))


def is_named_as_id(name: object) -> bool:
    is_id = isinstance(name, str) and _NAMED_AS_ID.fullmatch(_words(name))
    return bool(is_id) or is_named_as_index(name)


def _words(name: str) -> str:
    return _BETWEEN_WORDS.sub(" ", name).strip().lower()


def counts_rows(numbers: NDArray) -> bool:
    """Tell whether whole numbers all differ, where amounts so close would repeat."""
    numbers = numbers[~np.isnan(numbers)]
    if len(numbers) < FEWEST_IDS or (numbers % 1).any():
        return False
    is_dense = len(numbers) >= _SHARE_OF_RANGE * np.ptp(numbers)
    return bool(is_dense and len(np.unique(numbers)) >= 0.99 * len(numbers))


def names_rows(column: Column, copies: Callable[[], NDArray]) -> bool:
    """Return whether each value names one row, or only copies of one row."""
    codes = codes_of(column)
    if column.typed is None:
        texts = column.distinct[0]
        filled = np.array([text in column.filled for text in texts])[codes]
    else:
        filled = ~np.isnan(column.typed)
    n_values, n_rows = len(np.unique(codes[filled])), filled.sum()
    if n_values < FEWEST_IDS or n_rows > _MOST_COPIES * n_values:
        return False
    # Where most rows have none, as with a coupon, having one tells something.
    if 2 * n_rows < len(column):
        return False
    if n_values >= UNIQUE_SHARE * n_rows:
        return True
    groups = copies()[filled]
    n_distinct_rows = len(np.unique(groups * len(column) + codes[filled]))
    # Where the other columns hardly tell rows apart, equal rows are no sign of a join.
    others_suffice = 2 * len(np.unique(groups)) > n_values
    return others_suffice and n_values >= UNIQUE_SHARE * n_distinct_rows


def equal_rows(columns: list[Column], n_rows: int) -> NDArray:
    """Return a number for each row, which rows share if they are equal."""
    groups = np.zeros(n_rows, dtype=np.int64)
    for column in columns:
        groups = np.unique(groups * n_rows + codes_of(column), return_inverse=True)[1]
    return groups


def codes_of(column: Column) -> NDArray:
    if column.typed is None:
        return column.distinct[1]
    return np.unique(column.typed, return_inverse=True)[1]
