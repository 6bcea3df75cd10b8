"""What an audit of one column concludes about its rows."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from skrobust._audit.findings import Remark

COPIES_DISAGREE = "its copies disagree"


class Verdicts(NamedTuple):
    """Each row's chance of being wrong, what it should say, and a cause or ""."""

    chances: NDArray
    suggested: NDArray
    causes: NDArray
    #: What the rows that have no y should say.
    for_blanks: NDArray
    #: The greatest share of wrong rows that the table leaves room for.
    most_wrong: float
    remarks: tuple[Remark, ...] = ()


def are_disputed(copies: NDArray, y: NDArray) -> NDArray:
    """Mark the rows that have a copy with another y."""
    first = np.unique(copies, return_index=True)[1]
    return np.isin(copies, copies[y != y[first[copies]]])
