"""Encodings of dates and times: a trend, and the cycles that training shows."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from skrobust._table.encode.categories import OneHot
from skrobust._table.encode.features import Feature
from skrobust._table.parse.durations import DAY, HOUR

YEAR = 365.2425 * DAY
# Over less than about a year, the season is only the trend again.
_SHORTEST_FOR_SEASONS = 350 * DAY
# 1970 began on a Thursday.
_WEEKDAYS = ("Thu", "Fri", "Sat", "Sun", "Mon", "Tue", "Wed")


@dataclass(frozen=True)
class DateEncoding:
    """The days since `start`, and a date's place in the day, the week and the year.

    The trend is held at its ends, unless it `goes_on` past the last date.
    """

    start: float
    end: float
    daily: bool
    weekdays: OneHot | None
    yearly: bool
    #: None if that was not judged, as for a single date, or by 0.2.0.
    goes_on: bool | None = None

    @classmethod
    def fit(cls, seconds: NDArray, weight: NDArray, y: NDArray | None = None) -> Self:
        present = ~np.isnan(seconds)
        if not present.any():
            return cls(0.0, 0.0, False, None, False)
        seconds, weight = seconds[present], weight[present]
        span, goes_on = np.ptp(seconds), None
        if span and y is not None:
            goes_on = _is_steady((seconds - seconds.min()) / span, y[present], weight)
        weekdays = OneHot.fit(_weekday(seconds), weight, keep_rare=True)
        months = seconds.astype("datetime64[s]").astype("datetime64[M]").astype(int)
        return cls(
            float(seconds.min()),
            float(seconds.max()),
            daily=bool(span >= DAY and np.ptp(seconds % DAY)),
            weekdays=weekdays if span >= 7 * DAY and len(weekdays.keys) > 1 else None,
            yearly=bool(span >= _SHORTEST_FOR_SEASONS and np.ptp(months % 12)),
            goes_on=goes_on,
        )

    @property
    def trend_end(self) -> float:
        return np.inf if self.goes_on else self.end

    def features(self, name: str, seconds: NDArray) -> list[Feature]:
        trend = (seconds.clip(self.start, self.trend_end) - self.start) / DAY
        features = [Feature(f"{name}: days", "measure", trend)]
        if self.daily:
            features += time_of_day(name, seconds)
        if self.weekdays:
            indicators = self.weekdays.transform(_weekday(seconds)).T
            features += [
                Feature(f"{name}={_WEEKDAYS[int(day)]}", "code", values)
                for day, values in zip(self.weekdays.indicated, indicators, strict=True)
            ]
        if self.yearly:
            features += _cycle(f"{name}: season", seconds / YEAR)
        return features


def _is_steady(times: NDArray, y: NDArray, weight: NDArray) -> bool:
    """Tell whether a line through eight tenths of the time foretells the last two.

    It must halve the error of holding its last value, and rise by more over two tenths
    than the tenths' means scatter around it, which a season does not.
    """
    tenth = np.minimum(10 * times, 9).astype(int)
    masses = np.bincount(tenth, weight, 10)
    if not masses.all() or y.shape[1] != 1:
        return False
    at, means = (np.bincount(tenth, weight * own) / masses for own in (times, y[:, 0]))
    line = np.polynomial.Polynomial.fit(at[:8], means[:8], 1)
    missed, held = (
        np.abs(means[8:] - own).mean() for own in (line(at[8:]), line(at[7]))
    )
    return bool(
        2 * missed < held and 2 * np.std(means - line(at)) < abs(line(0.2) - line(0))
    )


def time_of_day(name: str, seconds: NDArray) -> list[Feature]:
    """The hour shows sharp changes, and the cycle that midnight is none."""
    hour = Feature(f"{name}: hour", "measure", seconds % DAY / HOUR)
    return [hour, *_cycle(hour.name, hour.values / 24)]


def _cycle(name: str, turns: NDArray) -> list[Feature]:
    """A blank goes to the centre of the circle."""
    angle, is_blank = 2 * np.pi * turns, np.isnan(turns)
    return [
        Feature(f"{name}, sine", "code", np.where(is_blank, 0.0, np.sin(angle))),
        Feature(f"{name}, cosine", "code", np.where(is_blank, 0.0, np.cos(angle))),
    ]


def _weekday(seconds: NDArray) -> NDArray:
    return np.floor(seconds / DAY) % 7
