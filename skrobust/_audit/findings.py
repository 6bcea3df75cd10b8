"""What an audit of cells hands to its result, its page and its workbook."""

from typing import NamedTuple


class Finding(NamedTuple):
    """A suspect cell, by position.

    `suggested` is written as the column's other cells are, or is None for a blank.
    """

    row: int
    column: int
    suggested: object
    score: float
    cause: str


class Remark(NamedTuple):
    """A sentence about whole rows or whole columns, which are given by position."""

    text: str
    rows: tuple[int, ...] = ()
    columns: tuple[int, ...] = ()
