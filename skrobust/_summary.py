"""What a regressor's risk bounds need to know of its training rows."""

from dataclasses import dataclass

from numpy.typing import NDArray


@dataclass(frozen=True)
class TrainingSummary:
    """Unweighted means over the rows of the last fit, in the network's units."""

    n: int
    risk: float
    #: The risk of predicting `constant`: the targets' median, quantile or mean.
    constant_risk: float
    constant: NDArray
    mean_squared_input: float
    mean_squared_target: NDArray
    weighted: bool
    radius_was_searched: bool
