"""The rows that a report is made on."""

from typing import Any, NamedTuple

from numpy.typing import NDArray

from skrobust.bounds._holdout import Holdout
from skrobust.bounds._subject import Cells
from skrobust.bounds._weights import Weights


class Evidence(NamedTuple):
    """X is as the user gave it, and `t` is the chance with which a bound may fail."""

    X: Any
    cells: Cells
    y: NDArray
    holdout: Holdout
    t: float

    @property
    def weights(self) -> Weights:
        return self.holdout.weights


class RowLosses(NamedTuple):
    """Each row's loss under the model and under a constant, and that loss's name."""

    name: str
    model: NDArray
    constant: NDArray
