"""Columns of the matrix, and what the next steps may do with each."""

from typing import Literal, NamedTuple

from numpy.typing import NDArray


class Feature(NamedTuple):
    """A column of the matrix, with its values on the training rows.

    A "number" is an input column itself, and a "measure" is another quantity in its
    own unit. A "score" is a quantity and a "code" is not, and neither needs scaling.
    With `codes`, each row has only an index in `values`, which takes less memory.
    """

    name: str
    role: Literal["number", "measure", "score", "code"]
    values: NDArray
    codes: NDArray | None = None
