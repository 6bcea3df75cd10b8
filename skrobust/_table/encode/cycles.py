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

    The trend is held at its ends, because nothing is known of it beyond them.
    """

    start: float
    end: float
    daily: bool
    weekdays: OneHot | None
    yearly: bool

    @classmethod
    def fit(cls, seconds: NDArray, weight: NDArray) -> Self:
        present = ~np.isnan(seconds)
        if not present.any():
            return cls(0.0, 0.0, False, None, False)
        seconds, weight = seconds[present], weight[present]
        span = np.ptp(seconds)
        weekdays = OneHot.fit(_weekday(seconds), weight, keep_rare=True)
        months = seconds.astype("datetime64[s]").astype("datetime64[M]").astype(int)
        return cls(
            float(seconds.min()),
            float(seconds.max()),
            daily=bool(span >= DAY and np.ptp(seconds % DAY)),
            weekdays=weekdays if span >= 7 * DAY and len(weekdays.keys) > 1 else None,
            yearly=bool(span >= _SHORTEST_FOR_SEASONS and np.ptp(months % 12)),
        )

    def features(self, name: str, seconds: NDArray) -> list[Feature]:
        trend = (seconds.clip(self.start, self.end) - self.start) / DAY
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
