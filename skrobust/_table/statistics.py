"""Weighted estimates of centre and spread that outliers cannot drag."""

from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike, NDArray

# The median of |z| for a standard normal z.
_NORMAL_MEDIAN_DEVIATION = 0.6744897501960817
_TRIMMED_BEYOND, _TRIMMING_ROUNDS = 3, 5
_FEWEST_TO_CAP = 50
_WILD_SHARE = 0.004
_WILD_SPREADS = 20
# At 1, heavy-tailed columns are learnt better still, and fall to attacks of a fraction
# of their standard deviation.
_MOST_SPREADS = 2

#: Maps a column's values and their weights to its centre and its scale.
ColumnRule = Callable[[NDArray, NDArray | None], tuple[float, float]]


def quantiles(values: NDArray, weight: NDArray | None, levels: ArrayLike) -> NDArray:
    """Return quantiles of a vector, counting a weight like that many repeats.

    Where a level falls between two values, the result is their midpoint.
    """
    if weight is None:
        ordered, cumulative = np.sort(values), np.arange(1.0, len(values) + 1)
    else:
        order = np.argsort(values)
        ordered, cumulative = values[order], np.cumsum(weight[order])
    mass = np.asarray(levels) * cumulative[-1]
    # Rounding in the sum must not decide whether a level falls between two values.
    slack = 1e-11 * cumulative[-1]
    below = ordered[np.searchsorted(cumulative[:-1], mass - slack)]
    above = ordered[np.searchsorted(cumulative[:-1], mass + slack)]
    return below / 2 + above / 2


def capped(weight: NDArray | None) -> NDArray | None:
    """Keep any one row from deciding a median, a scale or a choice by its weight."""
    if weight is None or len(weight) < _FEWEST_TO_CAP:
        return weight
    return np.minimum(weight, max(len(weight) / 20, 10) * np.median(weight[weight > 0]))


def median(values: NDArray, weight: NDArray | None) -> float:
    """Return the weighted median of a vector."""
    return float(quantiles(values, weight, 0.5))


def residual_scale(residuals: NDArray, weight: NDArray | None) -> NDArray:
    """Return each column's median size, scaled to estimate a normal's deviation.

    Maps (n_rows, n_columns) to (n_columns,).
    """
    sizes = [median(np.abs(column), weight) for column in residuals.T]
    return np.array(sizes) / _NORMAL_MEDIAN_DEVIATION


def trimmed_scale(residuals: NDArray, weight: NDArray | None) -> float:
    """Do `residual_scale` for a vector, without the rows far out by that very scale.

    With 40% outliers, the median size is twice the honest rows' own.
    """
    sizes = np.abs(residuals)
    if weight is None:
        sizes, totals = np.sort(sizes), np.arange(1.0, len(sizes) + 1)
    else:
        order = np.argsort(sizes)
        sizes, totals = sizes[order], np.cumsum(weight[order])
    scale = np.inf
    for _ in range(_TRIMMING_ROUNDS):
        n_kept = np.searchsorted(sizes, _TRIMMED_BEYOND * scale, side="right")
        kept = totals[max(int(n_kept), 1) - 1]
        scale = sizes[np.searchsorted(totals, kept / 2)] / _NORMAL_MEDIAN_DEVIATION
    return float(scale)


def spread_despite_ties(
    values: NDArray, weight: NDArray | None, center: float
) -> float:
    """Return a positive spread for a vector whose values mostly equal `center`.

    It is the median distance of the other values. A constant has only its own size
    to give a unit, and zero has none.
    """
    differs = values != center
    if not differs.any():
        return abs(center) or 1.0
    distance = np.abs(values[differs] - center)
    return median(distance, None if weight is None else weight[differs])


def center_and_deviation(
    values: NDArray, weight: NDArray | None
) -> tuple[float, float]:
    """Return a vector's median, and a positive estimate of its standard deviation."""
    center = median(values, weight)
    deviation = float(residual_scale((values - center)[:, None], weight)[0])
    return center, deviation or spread_despite_ties(values, weight, center)


def center_and_range(values: NDArray, weight: NDArray | None) -> tuple[float, float]:
    """Return a vector's median, and its interquartile range or a positive stand-in."""
    low, center, high = quantiles(values, weight, [0.25, 0.5, 0.75])
    return center, high - low or spread_despite_ties(values, weight, center)


def center_and_winsorized_deviation(
    values: NDArray, weight: NDArray | None
) -> tuple[float, float]:
    """Return a vector's median, and its deviation with wild values pulled in.

    It grows with a column's long tail, but not far past the range between its
    quartiles, or noise in this unit would drown the bulk of the values.
    """
    center, spread = center_and_range(values, weight)
    spread = max(spread, spread_despite_ties(values, weight, center))
    tamed = values.clip(*quantiles(values, weight, [_WILD_SHARE, 1 - _WILD_SHARE]))
    farthest = _WILD_SPREADS * spread
    tamed = (tamed - center).clip(-farthest, farthest) / spread
    mean = np.average(tamed, weights=weight)
    variance = np.average((tamed - mean) ** 2, weights=weight)
    return center, spread * min(float(np.sqrt(variance)) or 1.0, _MOST_SPREADS)
