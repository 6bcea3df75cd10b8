"""The geometry of a chart, which the template chart.svg draws."""

import math
from collections.abc import Sequence
from decimal import Decimal
from typing import Literal, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

_LETTER_WIDTH = 7.5
# On a logarithmic axis: the gap in per cent of its length, and how many ticks suffice.
_LEAST_GAP, _ENOUGH_TICKS = 9, 5
_MULTIPLES = {"T": 1e12, "bn": 1e9, "M": 1e6}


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
        if unit and max(-low, high) > 10 * max(unit, low, -high):
            return cls(label, low, high, {}, unit).with_powers()
        least = (high - low) / n_steps
        steps = 10.0 ** math.floor(math.log10(least)) * np.array([1, 2, 5, 10, 20])
        step = steps[steps >= least][0]
        first, last = math.ceil(low / step - 0.1), math.floor(high / step + 0.1)
        if first >= last:  # One tick alone shows no scale.
            first, last = math.floor(low / step), math.ceil(high / step)
        ticks = (step * np.arange(first, last + 1)).tolist()
        low, high = min(low, ticks[0]), max(high, ticks[-1])
        return cls(label, low, high, _named(ticks), unit)

    def with_powers(self) -> Self:
        """Tick zero, the powers of ten, and 2 and 5 times those, as room allows."""
        assert self.unit
        exponents = range(
            math.floor(math.log10(max(-self.low, self.high))),
            math.floor(math.log10(self.unit)) - 1,
            -1,
        )
        sizes = [times * 10.0**power for times in (1, 2, 5) for power in exponents]
        wanted = [0.0, *(sign * size for size in sizes for sign in (1, -1))]
        wanted = [tick for tick in wanted if self.low <= tick <= self.high]
        places: dict[float, float] = {}
        for tick, place in zip(wanted, self.place(wanted, 0, 100), strict=True):
            if len(places) >= _ENOUGH_TICKS and f"{abs(tick):e}"[0] != "1":
                break
            if all(abs(place - other) >= _LEAST_GAP for other in places.values()):
                places[tick] = place
        return self._replace(ticks=_named(sorted(places)))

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
        last = max(map(len, self.x.ticks.values()), default=0)
        right = self.width - max(30, _LETTER_WIDTH * last / 2)
        return 30 + _LETTER_WIDTH * longest, right, 28, self.height - 44

    @property
    def x_labels(self) -> dict[float, str]:
        """The names of the ticks across, or of every nth if they would collide."""
        left, right, *_ = self.frame
        ticks = list(self.x.ticks.items())
        for stride in range(1, len(ticks)):
            places = self.x.place([tick for tick, _ in ticks[::stride]], left, right)
            widths = _LETTER_WIDTH * np.array([len(n) + 1 for _, n in ticks[::stride]])
            if (abs(np.diff(places)) >= (widths[1:] + widths[:-1]) / 2).all():
                return dict(ticks[::stride])
        return dict(ticks[:1])

    def points(self, x: ArrayLike, y: ArrayLike) -> list[list[float]]:
        """Return the pixels of the points that are finite."""
        left, right, top, bottom = self.frame
        both = np.c_[self.x.place(x, left, right), self.y.place(y, bottom, top)]
        return both[np.isfinite(both).all(axis=1)].tolist()

    def error_bars(self, series: Series) -> list[list[float]]:
        """Return the x, the low end and the high end of each, in pixels."""
        ends = self.points(series.x, series.low), self.points(series.x, series.high)
        return [[x, low, high] for (x, low), (_, high) in zip(*ends, strict=False)]


def _named(ticks: Sequence[float]) -> dict[float, str]:
    """Write 250,000 and 0.00002 in full, and 20,000,000 as 20M."""
    names = {}
    is_long = max(map(abs, ticks)) >= 1e7
    for tick in ticks:
        name = f"{Decimal(f'{tick:.12g}'):,f}"
        if tick and not 1e-6 <= abs(tick) < 1e15:
            name = f"{tick:.12g}"
        elif is_long and abs(tick) >= 1e6:
            letter = next(k for k, size in _MULTIPLES.items() if abs(tick) >= size)
            name = min(f"{tick / _MULTIPLES[letter]:.12g}{letter}", name, key=len)
        names[tick] = name
    return names
