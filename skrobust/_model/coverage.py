"""What the training rows covered, so that a report can tell when its own differ."""

from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from skrobust._table.feature_map import FeatureMap
from skrobust._table.sample import Matrix, Sample


@dataclass(frozen=True)
class Coverage:
    """`columns` has an entry for each cell of a row, or each channel of an image.

    "low" and "high" are the range, which is NaN without a value, and "blank" marks
    those that held a blank. "rows" counts the rows of all calls, and "encoded_rows"
    those of the first, which fixed the encoder's levels and dates.
    """

    #: None if training had no weights.
    largest_weight: float | None = None
    columns: dict[str, Any] = field(default_factory=dict)

    @classmethod
    def of(cls, feature_map: FeatureMap, sample: Sample, earlier: Self | None) -> Self:
        """`sample` holds cells. `earlier` covers the calls that this one continues."""
        weights = [earlier.largest_weight if earlier else None]
        weights.append(None if sample.weight is None else float(sample.weight.max()))
        low, high, blank = _extremes(sample.X)
        low, high = -_rounded_up(-low), _rounded_up(high)
        rows = encoded_rows = len(sample.y)
        if earlier and (before := earlier.columns):
            low, high = np.fmin(low, before["low"]), np.fmax(high, before["high"])
            blank |= before["blank"]
            rows, encoded_rows = rows + before["rows"], before["encoded_rows"]
        columns = {"low": low, "high": high, "blank": blank}
        counts = {"rows": rows, "encoded_rows": encoded_rows}
        return cls(max(filter(None, weights), default=None), columns | counts)

    def excursions(self, cells: Matrix) -> NDArray:
        """Count the rows that are below the range, above it, and newly blank.

        The result has shape (3, n_cells).
        """
        low, high, blank = (self.columns[name] for name in ("low", "high", "blank"))
        if isinstance(cells, np.ndarray):
            values = cells.reshape(*cells.shape[:2], -1)
            marks = values < low[:, None], values > high[:, None], np.isnan(values)
            counts = np.array([mark.any(axis=2).sum(axis=0) for mark in marks])
        else:
            values, where, width = cells.data, cells.indices, cells.shape[1]
            marks = values < low[where], values > high[where], np.isnan(values)
            counts = np.array([np.bincount(where[m], minlength=width) for m in marks])
            zeros = cells.shape[0] - np.bincount(where, minlength=width)
            counts[:2] += zeros * np.array([low > 0, high < 0])
        counts[2, blank] = 0
        return counts


def _extremes(cells: Matrix) -> tuple[NDArray, NDArray, NDArray]:
    """Return each column's least and greatest value, and whether it has a blank."""
    if isinstance(cells, np.ndarray):
        axes = (0, *range(2, cells.ndim))
        low, high = (f.reduce(cells, axes).astype(float) for f in (np.fmin, np.fmax))
        return low, high, np.isnan(cells.min(axes))
    (n_rows, width), where = cells.shape, cells.indices
    values = cells.data.astype(float, copy=False)
    low = np.where(np.bincount(where, minlength=width) < n_rows, 0, np.nan)
    high = low.copy()
    np.fmin.at(low, where, values)
    np.fmax.at(high, where, values)
    return low, high, np.bincount(where[np.isnan(values)], minlength=width) > 0


def _rounded_up(values: NDArray) -> NDArray:
    """Round to float32, which halves what a wide model saves of its ranges."""
    with np.errstate(over="ignore"):
        near = values.astype(np.float32)
        return np.where(near < values, np.nextafter(near, np.inf), near)
