"""Random numbers that follow from a step's own seed, whichever thread takes it."""

import numpy as np
from numpy.typing import NDArray

from skrobust._fit.backends.kernel.compiling import compiled


@compiled
def uniform(state: NDArray) -> float:
    """Draw from [0, 1) by Steele, Lea and Flood's SplitMix64."""
    bits = state[0] = state[0] + np.uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return np.int64((bits ^ (bits >> np.uint64(31))) >> np.uint64(11)) * 2.0**-53


@compiled
def below(limit: int, state: NDArray) -> int:
    return int(uniform(state) * limit)
