"""Where the ramps that encode each column begin and end."""

from typing import Literal

import numpy as np
from numpy.typing import NDArray

from skrobust._model.ramps import Ramps
from skrobust._table.feature_map import FeatureMap
from skrobust._table.sample import Matrix
from skrobust._table.scaling import columns_of, scale_features
from skrobust._table.statistics import quantiles

# These three were chosen on a dozen public tables. The second is for all columns.
_MAX_BINS = 64
_MAX_RAMPS = 256
_ROWS_PER_BIN = 20
# A column's ramps together then vary about as much as the column itself.
_HEIGHT = 0.35
# So many rows, within these shares, lie beyond each outer knot.
_TAIL_ROWS, _TAIL_SHARES = 5, (0.002, 0.02)
# In scaled units. A narrower ramp would rise on rounding errors or, in an encoding of
# y, on the differences between the folds.
_NARROWEST, _NARROWEST_OF_SCORES = 1e-3, 0.05
_STEEPEST_OUTER_RAMP = 1.0
# Makes up for how clipping and dying units flatten a trend. Chosen on straight lines.
_TAIL_GAIN = 1.7
# The commonest value counts as at most this share of all the others.
_LARGEST_TIE = 0.25


def choose_ramps(
    X: Matrix,
    weight: NDArray | None,
    feature_map: FeatureMap,
    bins: int | Literal["auto", "mixed"],
    is_blend: bool,
) -> Ramps | None:
    """Return the ramps that cut each quantity at its quantiles.

    A blend gets finer ones, since the held-out rows can prefer a kind that merges them.
    """
    scaling, encoder = feature_map.scaling, feature_map.encoder
    is_number = feature_map.is_number
    wanted = encoder.wants_ramps if encoder else is_number
    goes_on = is_number.copy()
    for _, feature, date in encoder.trends if encoder else ():
        goes_on[feature] = date.goes_on
    if bins == "mixed" and is_number.all() and not is_blend:
        return None
    if isinstance(bins, str):
        share = _MAX_RAMPS * (4 if is_blend else 1) // max(int(wanted.sum()), 1)
        bins = min(_MAX_BINS, share, X.shape[0] // _ROWS_PER_BIN)
    if bins < 2:
        return None
    # The quantiles are closer towards the ends, where values lie further apart.
    edge = np.arccos(1 - 2 * np.clip(_TAIL_ROWS / X.shape[0], *_TAIL_SHARES))
    levels = (1 - np.cos(np.linspace(edge, np.pi - edge, bins + 1))) / 2
    ramps = []
    for index, (values, value_weight) in enumerate(columns_of(X, weight)):
        distinct, inverse = np.unique(values, return_inverse=True)
        # Ramps over two values would only repeat the column.
        if not wanted[index] or len(distinct) <= 2:
            continue
        # The zeros of a rare amount must not take all its knots.
        mass = np.bincount(inverse, value_weight)
        mass = np.minimum(mass, _LARGEST_TIE * (mass.sum() - mass.max()))
        cuts = quantiles(distinct, mass, levels)
        center, scale = scaling.center[index], scaling.scale[index]
        with np.errstate(over="ignore"):
            knots = scale_features(cuts, center, scale, scaling.clip)
        # On a grid, so that a column's unit leaves no trace in the last digits.
        is_score = encoder and not encoder.is_scaled[index]
        step = _NARROWEST_OF_SCORES if is_score else _NARROWEST
        knots = np.unique(np.round(knots / step)) * step
        if len(knots) > 2:
            fields = _ramps_between(knots, extrapolates=goes_on[index])
            ramps.append((np.full(len(knots) - 1, index), *fields))
    if not ramps:
        return None
    return Ramps(scaling.input_shape[0], *map(np.hstack, zip(*ramps, strict=True)))


def _ramps_between(knots: NDArray, extrapolates: bool) -> tuple[NDArray, ...]:
    # The outer ramps go on rising, or the model would go flat in the tails.
    edges, slopes = np.r_[-np.inf, knots[1:-1], np.inf], _HEIGHT / np.diff(knots)
    slopes[[0, -1]] = slopes[[0, -1]].clip(max=_STEEPEST_OUTER_RAMP)
    # Past the outer knots all rise together, so the column's overall trend goes on.
    low, high = min(knots[0], 0), max(knots[-1], 0)
    slope = extrapolates * _TAIL_GAIN * _HEIGHT / (high - low)
    return edges[:-1], edges[1:], slopes, np.tile([[low], [high], [slope]], len(slopes))
