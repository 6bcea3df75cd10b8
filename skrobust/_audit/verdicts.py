"""What an audit finds in each row."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

COPIES_DISAGREE = "its copies disagree"


class Verdicts(NamedTuple):
    """Each row's chance of being wrong, what it should say, and a cause or ""."""

    chances: NDArray
    suggested: NDArray
    causes: NDArray
    #: What the rows that have no y should say.
    for_blanks: NDArray


def are_disputed(copies: NDArray, y: NDArray) -> NDArray:
    """Mark the rows that have a copy with another y."""
    first = np.unique(copies, return_index=True)[1]
    return np.isin(copies, copies[y != y[first[copies]]])
