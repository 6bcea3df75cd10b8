"""Where the ramps that encode each column begin and end."""

from typing import Literal

import numpy as np
from numpy.typing import NDArray

from skrobust._data.features import FeatureMap
from skrobust._data.sample import Matrix, to_tensor
from skrobust._data.scaling import columns_of
from skrobust._data.statistics import quantiles
from skrobust.nn import scale_cells

_MAX_BINS = 32
# In all, so that the first layer costs no more than a hidden one.
_MAX_RAMPS = 128
_ROWS_PER_BIN = 60
# A column's ramps together then vary about as much as the column itself.
_HEIGHT = 0.35
# The outer knots, which set the outer slopes, stay clear of wild cells.
_TAIL = 0.02
# In scaled units. A narrower ramp would rise on rounding errors.
_NARROWEST = 1e-3
_STEEPEST_TAIL = 1.0


def choose_ramps(
    X: Matrix,
    weight: NDArray | None,
    features: FeatureMap,
    bins: int | Literal["auto"],
) -> dict[str, NDArray] | None:
    """Return the arguments of `Ramps` that cut each scaled column at its quantiles."""
    scaling, encoder = features.scaling, features.encoder
    wanted = encoder.wants_ramps if encoder else features.is_number
    if bins == "auto" and features.is_number.all():
        bins = min(_MAX_BINS, _MAX_RAMPS // X.shape[1], X.shape[0] // _ROWS_PER_BIN)
    elif bins == "auto":
        # Shared among the quantities, or a table's indicators would starve them.
        share = 2 * _MAX_RAMPS // max(wanted.sum(), 1)
        bins = min(_MAX_BINS, share, X.shape[0] // _ROWS_PER_BIN)
    if bins < 2:
        return None
    levels = np.linspace(_TAIL, 1 - _TAIL, bins + 1)
    ramps = []
    for index, (values, value_weight) in enumerate(columns_of(X, weight)):
        # Ramps over two values would only repeat the column.
        if (
            not (wanted[index] and len(values))
            or not ((values.min() < values) & (values < values.max())).any()
        ):
            continue
        cuts = to_tensor(quantiles(values, value_weight, levels))
        center, scale = (to_tensor(v[index]) for v in (scaling.center, scaling.scale))
        knots = scale_cells(cuts, center, scale, scaling.clip).numpy()
        # On a grid, so that a column's unit leaves no trace in the last digits.
        knots = np.unique(np.round(knots / _NARROWEST)) * _NARROWEST
        if len(knots) > 2:
            # The outer ramps go on rising, or the model would go flat in the tails.
            edges, slopes = (
                np.r_[-np.inf, knots[1:-1], np.inf],
                _HEIGHT / np.diff(knots),
            )
            slopes[[0, -1]] = slopes[[0, -1]].clip(max=_STEEPEST_TAIL)
            ramps.append((np.full(len(slopes), index), edges[:-1], edges[1:], slopes))
    if not ramps:
        return None
    fields = map(np.concatenate, zip(*ramps, strict=True))
    return dict(zip(("columns", "starts", "ends", "slopes"), fields, strict=True))
