"""A sample of a column's cells, which is enough to find what most of them are."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from skrobust._table.parse.cells import Column

_CELLS_TO_VOTE = 1000


class Ballot(NamedTuple):
    """Distinct cells outvote an unknown marker that fills most rows, and rows outvote
    a few slips in a column of few values.
    """

    by_cell: list[str]
    by_row: list[str]

    @property
    def voters(self) -> list[str]:
        return sorted({*self.by_cell, *self.by_row})

    def elects(self, chosen: Collection[str]) -> bool:
        chosen = set(chosen)
        ballots = [self.by_cell, self.by_row] if len(chosen) > 1 else [self.by_cell]
        return any(
            2 * sum(text in chosen for text in votes) > len(votes) for votes in ballots
        )


def ballot_of(column: Column) -> Ballot:
    texts, counts = list(column.filled), np.array(list(column.filled.values()))
    if not texts:
        return Ballot([], [])
    return Ballot(_spread_over(texts, np.ones(len(texts))), _spread_over(texts, counts))


def has_digit(text: str) -> bool:
    return any(map(str.isdecimal, text[:200]))


def _spread_over(texts: Sequence[str], counts: NDArray) -> list[str]:
    """Return an evenly spaced sample of the texts, each counted `counts` times."""
    ends = np.cumsum(counts)
    places = np.linspace(0, ends[-1] - 1, min(int(ends[-1]), _CELLS_TO_VOTE)).round()
    return [texts[index] for index in np.searchsorted(ends, places, side="right")]
