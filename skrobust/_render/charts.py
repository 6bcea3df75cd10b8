"""The geometry of a chart, which the template chart.svg draws."""

import math
from collections.abc import Sequence
from typing import Literal, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

_LETTER_WIDTH = 7.5


class Series(NamedTuple):
    """With `low` and `high`, each point gets an error bar."""

    mark: Literal["line", "dashes", "dots", "flags", "bars"]
    label: str
    x: ArrayLike
    y: ArrayLike
    low: ArrayLike = ()
    high: ArrayLike = ()


class Axis(NamedTuple):
    """Linear within `unit` of zero and logarithmic beyond, or linear throughout."""

    label: str
    low: float
    high: float
    ticks: dict[float, str]
    unit: float | None = None

    @classmethod
    def over(
        cls, values: NDArray, label: str, unit: float | None = None, n_steps: int = 6
    ) -> Self:
        """Span the finite values, in at most `n_steps` round steps."""
        finite = values[np.isfinite(values)].tolist()
        low, high = min(finite, default=0), max(finite, default=0)
        if math.isclose(low, high, rel_tol=1e-10):
            low, high, unit = low - (abs(low) or 1), high + (abs(high) or 1), None
        if unit:
            first = math.ceil(math.log10(unit))
            last = math.floor(math.log10(max(-low, high)))
            powers = 10.0 ** np.arange(first, last + 1, max((last - first) // 4, 1))
            ticks = np.r_[-powers, 0, powers]
        else:
            least = (high - low) / n_steps
            steps = 10.0 ** math.floor(math.log10(least)) * np.array([1, 2, 5, 10, 20])
            step = steps[steps >= least][0]
            first, last = math.ceil(low / step - 0.1), math.floor(high / step + 0.1)
            ticks = step * np.arange(first, last + 1)
            low, high = min(low, ticks[0]), max(high, ticks[-1])
        inside = ticks[(low <= ticks) & (ticks <= high)].tolist()
        return cls(label, low, high, {t: f"{t:,.12g}" for t in inside}, unit)

    def place(self, values: ArrayLike, start: float, end: float) -> NDArray:
        """Return the values' pixels on an axis that is drawn from `start` to `end`."""
        points = np.r_[self.low, self.high, values]
        if self.unit:
            points = np.arcsinh(points / self.unit)
        shares = (points[2:] - points[0]) / (points[1] - points[0])
        return (start + (end - start) * (0.02 + 0.96 * shares)).round(1)


class Chart(NamedTuple):
    x: Axis
    y: Axis
    series: Sequence[Series]
    caption: str = ""
    width: int = 380
    height: int = 310

    @property
    def frame(self) -> tuple[float, float, float, float]:
        """The left, right, top and bottom of the plotting area."""
        longest = max(map(len, self.y.ticks.values()), default=0)
        return 30 + _LETTER_WIDTH * longest, self.width - 30, 28, self.height - 44

    def points(self, x: ArrayLike, y: ArrayLike) -> list[list[float]]:
        """Return the pixels of the points that are finite."""
        left, right, top, bottom = self.frame
        both = np.c_[self.x.place(x, left, right), self.y.place(y, bottom, top)]
        return both[np.isfinite(both).all(axis=1)].tolist()

    def error_bars(self, series: Series) -> list[list[float]]:
        """Return the x, the low end and the high end of each, in pixels."""
        ends = self.points(series.x, series.low), self.points(series.x, series.high)
        return [[x, low, high] for (x, low), (_, high) in zip(*ends, strict=False)]
