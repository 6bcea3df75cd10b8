"""How large honest residuals are, as a function of the prediction."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray

from skrobust._data.statistics import median, quantiles, residual_scale

# A median of fewer residuals is too noisy: its low draws would flag honest rows.
ROWS_PER_BIN = 100
_MAX_BINS = 10
# The network's own error must not look like an outlier where there is little noise.
# That error grows away from the bulk of the targets.
_LEAST_SHARE_OF_SPREAD = 0.04
_LEAST_SHARE_OF_DISTANCE = 0.06


@dataclass(frozen=True)
class NoiseProfile:
    """Residual scales at a few predictions, joined by straight lines.

    Noise often grows with the target, and one scale for all rows would then flag
    the large ones. `knots` and `scales` hold one array for each output.
    """

    knots: list[NDArray]
    scales: list[NDArray]
    center: NDArray
    floor: NDArray

    @classmethod
    def fit(
        cls, prediction: NDArray, y: NDArray, weight: NDArray | None, spread: NDArray
    ) -> Self:
        """Estimate from arrays of shape (n_rows, n_outputs) and the targets' spread."""
        n_bins = min(max(len(y) // ROWS_PER_BIN, 1), _MAX_BINS)
        floor = _LEAST_SHARE_OF_SPREAD * spread
        knots, scales = [], []
        for predicted, actual, least in zip(prediction.T, y.T, floor, strict=True):
            edges = quantiles(predicted, weight, np.arange(1, n_bins) / n_bins)
            bin_of_row = np.searchsorted(edges, predicted)
            bins = [bin_of_row == index for index in np.unique(bin_of_row)]
            residual = (actual - predicted)[:, None]
            sizes = [
                residual_scale(residual[rows], None if weight is None else weight[rows])
                for rows in bins
            ]
            knots.append(np.array([np.median(predicted[rows]) for rows in bins]))
            scales.append(np.maximum(np.concatenate(sizes), least))
        center = np.array([median(actual, weight) for actual in y.T])
        return cls(knots, scales, center, floor)

    def scores(self, prediction: NDArray, y: NDArray) -> NDArray:
        """Return residuals in units of the noise at their prediction."""
        curves = zip(prediction.T, self.knots, self.scales, strict=True)
        noise = np.column_stack([np.interp(*curve) for curve in curves])
        own_error = _LEAST_SHARE_OF_DISTANCE * np.abs(prediction - self.center)
        return (y - prediction) / np.maximum(noise, own_error)

    def widened_to(
        self, prediction: NDArray, y: NDArray, weight: NDArray | None
    ) -> Self:
        """Match rows that training never saw, whose residuals are the honest ones."""
        factor = residual_scale(self.scores(prediction, y), weight)
        return self._times(np.maximum(factor, 1))

    def nudged_to(
        self, prediction: NDArray, y: NDArray, weight: NDArray | None
    ) -> Self:
        """Move towards rows that are too few for a profile of their own."""
        factor = residual_scale(self.scores(prediction, y), weight)
        return self._times(np.clip(factor, 0.1, 10) ** (len(y) / ROWS_PER_BIN))

    def _times(self, factor: NDArray) -> Self:
        outputs = zip(self.scales, factor, self.floor, strict=True)
        scales = [np.maximum(scale * times, least) for scale, times, least in outputs]
        return replace(self, scales=scales)
