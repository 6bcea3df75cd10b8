"""The judge of a column of levels."""

import numpy as np
from numpy.typing import NDArray

from skrobust._audit.cells.judge import FLOOR, Judge
from skrobust._audit.cells.neighbours import Nearby
from skrobust._audit.cells.predictors import FEW_LEVELS


class LevelJudge(Judge):
    def codes_of(self, values: NDArray) -> NDArray:
        return values.astype(np.intp)

    def values_of(self, codes: NDArray) -> NDArray:
        return codes.astype(np.float64)

    def _targets(self, values: NDArray) -> NDArray:
        common = np.argsort(-self._counts, kind="stable")[:FEW_LEVELS]
        common = common[self._counts[common] > 0]
        return (values[:, None] == common[: 1 if len(common) == 2 else None]) * 1.0

    def _calibrate(self, values: NDArray, nearby: Nearby) -> None:
        marginal, fits = self._marginal(values, 1), []
        for self._doubt in np.geomspace(0.03, 30, 7):
            lift = self._lift(values, nearby)
            fits.append((np.log(marginal * (lift + FLOOR)).sum(), self._doubt))
        self._doubt = max(fits)[1]

    def _marginal(self, values: NDArray, own: NDArray | float) -> NDArray:
        counts = self._counts[self.codes_of(values)] - own
        return (counts + 0.5) / (self._counts.sum() + 1)

    def _lift(self, values: NDArray, nearby: Nearby | None) -> NDArray:
        if nearby is None:
            return np.ones(len(values))
        shares = (self._known[nearby.neighbours] == values[:, None]).mean(axis=1)
        # A large leaf is a pure one, and so says more.
        doubt = self._doubt / (self._doubt + nearby.leaf_sizes)
        # A few rows do not show all the places where a level may occur.
        doubt = np.maximum(doubt, 1 / self._counts[self.codes_of(values)].clip(1))
        return doubt + (1 - doubt) * shares / self._marginal(values, 0)

    def _typical(self, n_rows: int, nearby: Nearby | None) -> NDArray:
        if nearby is None:
            return np.full(n_rows, float(self._counts.argmax()))
        known = np.sort(self._known[nearby.neighbours], axis=1)
        places = np.arange(known.shape[1])
        starts = np.maximum.accumulate(
            places * (np.diff(known, prepend=-1) != 0), axis=1
        )
        return known[np.arange(n_rows), (places - starts).argmax(axis=1)]
