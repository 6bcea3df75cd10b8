"""Dates in a graph, and the features that `DateEncoding` makes of them."""

import numpy as np

from skrobust._export.graph import Value
from skrobust._table.encode.categories import OneHot
from skrobust._table.encode.cycles import YEAR, DateEncoding
from skrobust._table.parse.durations import DAY, HOUR
from skrobust._table.parse.stamps import (
    COUNTS,
    DIGITS,
    FIRST_YEAR,
    LAST_YEAR,
    MONTH_STARTS,
)


def stamp_seconds(numbers: Value, stamp: str) -> Value:
    """Do what the function of this name does to an array."""
    if stamp in COUNTS:
        unit, start = COUNTS[stamp]
        seconds = ((numbers - start) * unit * 1000).op("Round") / 1000
        is_date = (seconds >= MONTH_STARTS[0]) & (seconds < MONTH_STARTS[-1])
        return seconds.replace(~is_date | numbers.equals(0), np.nan)
    factor, addend = DIGITS[stamp]
    digits = numbers.replace(numbers.isnan(), 0).clip(0, 1e14 / factor).op("Round")
    digits = digits.astype(np.int64) * factor + addend
    year = digits / 10**10
    month, day, hour, minute, second = (digits / 10**n % 100 for n in (8, 6, 4, 2, 0))
    is_date = (year >= FIRST_YEAR) & (year <= LAST_YEAR) & (month >= 1) & (month <= 12)
    is_date &= (day >= 1) & (hour < 24) & (minute < 60) & (second < 60)
    index = ((year - FIRST_YEAR) * 12 + month - 1).replace(~is_date, 0)
    within = (day - 1) * DAY + hour * HOUR + minute * 60 + second
    starts = numbers.like(MONTH_STARTS)
    seconds = starts.take(index) + within.astype(float)
    return seconds.replace(~is_date | (seconds >= starts.take(index + 1)), np.nan)


def indicators(one_hot: OneHot, keys: Value) -> Value:
    known = one_hot.keys.astype(np.int64).tolist()
    return keys.graph.constant(one_hot.values).take(keys.index_in(known))


def date_features(encoding: DateEncoding, seconds: Value) -> list[Value]:
    trend = (seconds.clip(encoding.start, encoding.trend_end) - encoding.start) / DAY
    features = [trend.replace(seconds.isnan(), np.nan)]
    if encoding.daily:
        features += time_of_day(seconds)
    if encoding.weekdays:
        weekday = (seconds / DAY).op("Floor") % 7
        weekday = weekday.replace(weekday.isnan(), -1).astype(np.int64)
        features.append(indicators(encoding.weekdays, weekday.take(0, axis=1)))
    if encoding.yearly:
        features.append(_cycle(seconds / YEAR))
    return features


def time_of_day(seconds: Value) -> list[Value]:
    hour = seconds % DAY / HOUR
    return [hour, _cycle(hour / 24)]


def _cycle(turns: Value) -> Value:
    """Return the sine and the cosine, as a sine a quarter of a turn later."""
    waves = ((turns + [0, 0.25]) * (2 * np.pi)).op("Sin")  # noqa: RUF005 (no list)
    return waves.replace(waves.isnan(), 0)
