"""Dates, typed or written as text."""

import re
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, date, datetime
from functools import lru_cache
from typing import ClassVar, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from skrobust._table.parse.cells import ZERO, Column, Kind, UnreadableCell, quote, stray
from skrobust._table.parse.durations import CLOCK, DAY, clock_seconds, to_seconds
from skrobust._table.parse.zones import (
    iana_name,
    name_of_offset,
    parse_offset,
    wall_clock,
)

_ORDERS = {"dmy": "day first", "mdy": "month first", "ymd": "year first"}
# Spelled out, because those of the standard library follow the machine's locale.
_MONTH_NAMES = (
    "january february march april may june july august september october november "
    "december"
)
_MONTHS = {
    name[:length]: number
    for number, name in enumerate(_MONTH_NAMES.split(), start=1)
    for length in (3, 4, None)
}
_FILLER = re.compile(
    r"\b(mon|tues?|wed(nes)?|thu(rs?)?|fri|sat(ur)?|sun)(day)?\b|\b(of|at)\b"
    r"|(?<=\d)(st|nd|rd|th|t$)"
)
_FIELD = re.compile(r"\d+|[^\d\s,./年月日-]+")
_ISO = re.compile(r"\d{4}-(\d\d-\d\d|W\d\d)|\d{8}([T_ ]\d\d:?\d\d|$)")
_CLOCK_AND_ZONE = re.compile(
    rf"(?<![\d.]){CLOCK} ?(?P<zone>(?:utc|gmt)?[-+][\d:]+|[a-z]{{1,4}}\b)?"
)
# Other numbers of four digits are more likely part of a code.
_RECENT = r"(?:1[89]|2[01])\d\d"
_YEAR = rf"(?P<year>{_RECENT})"
_QUARTERS = {"q1": "1", "q2": "4", "q3": "7", "q4": "10"}
# A year and a month or a quarter, in either order.
_PERIODS = [
    re.compile(separator.join(fields))
    for period, separator in [
        (r"(?P<period>\d\d?)", "[-/]"),
        (r"(?P<period>q\d|[a-z]+)", "[-/., ]{0,2}"),
    ]
    for fields in [(_YEAR, period), (period, _YEAR)]
]
# Enough like a date to be refused if it cannot be read.
_DATE_LIKE = re.compile(
    rf"""
    \d\d?\.?[ /-](de\ )?[^\W\d]{{3,10}}\.?[ /-](de\ )?{_RECENT}([ ,:].{{0,20}})?
    | \d\d?[-/.]\d\d?[-/.]{_RECENT}([ ,T].{{0,20}})?
    | \d{{4}}[-/]\d\d[-/]\d\d([ T_]\d.{{0,40}})?
    | ({"|".join(_MONTHS)})-\d\d  # A day or a year.
    | \d\d:\d\d:[\d.]+(z|[-+][\d:]+)
    """,
    re.VERBOSE | re.IGNORECASE,
)
_EPOCH = datetime(1970, 1, 1)
_UTC_EPOCH = _EPOCH.replace(tzinfo=UTC)
# POSIX's rule for years of two digits.
_FIRST_YEAR = 1969
_LONGEST = 64
_PARSE_FIRST = (
    "To state a format, such as '%d/%m/%Y' or '%m/%d/%Y', parse the column first with "
    "pandas.to_datetime(column, format=...) or polars' str.to_datetime(...)."
)


class _Written(NamedTuple):
    """A cell's day under each order of fields that can read it, and its time.

    `seconds` since that day's midnight are in UTC if the cell has an `offset`.
    """

    days: dict[str, int]
    seconds: float
    offset: float | None


class _SplitColumn(NamedTuple):
    """All of a column's dates that does not depend on its format."""

    #: One cell for each day and offset, which are all that the format is about.
    examples: list[tuple[str, _Written]]
    #: How many distinct cells have each offset.
    offsets: Counter[float]
    #: A blank has -1, and NaN seconds.
    example_of_row: NDArray
    seconds: NDArray


# For a cell that is given whole as `seconds`, and so fits any order.
_EPOCH_DAY = dict.fromkeys(_ORDERS, 0)


@dataclass(frozen=True)
class DateFormat:
    """A column that is read as seconds since 1970 on the clocks of `zone`.

    `order` and `zone` are "" if training did not show them.
    """

    kind: ClassVar[Kind] = "date"
    order: str = ""
    zone: str = ""

    @classmethod
    def fit(cls, column: Column) -> Self:
        if column.typed_as("M") is not None:
            zone = getattr(column.dtype, "time_zone", None)
            if not zone:
                return cls()
            if name := iana_name(zone):
                return cls(zone=name)
        split = column.once(_split_column)
        # One cell for each day, as a day that comes in several zones is one witness.
        cells: dict[tuple[tuple[str, int], ...], tuple[str, dict[str, int]]] = {}
        for text, cell in split.examples:
            if cell.days is not _EPOCH_DAY:
                cells.setdefault(tuple(cell.days.items()), (text, cell.days))
        offsets = split.offsets
        offset = max(sorted(offsets), key=offsets.__getitem__, default=None)
        return cls(
            _settle_order(column, dict(cells.values())),
            "" if offset is None else name_of_offset(offset),
        )

    def describe(self) -> str:
        return ", ".join(filter(None, [_ORDERS.get(self.order), self.zone]))

    def read(self, column: Column) -> NDArray:
        if (dates := column.typed_as("M")) is not None:
            seconds = to_seconds(dates)
            if not getattr(column.dtype, "time_zone", None):
                return seconds
            if self.zone:
                return wall_clock(seconds, self.zone)
        split = column.once(_split_column)
        days = []
        for text, cell in split.examples:
            try:
                days.append(self._day_of(cell))
            except UnreadableCell as error:
                raise column.refusal(text, str(error)) from None
        seconds = np.array([*days, 0])[split.example_of_row] * DAY + split.seconds
        if not split.offsets:
            return seconds
        in_utc = np.array([*(c.offset is not None for _, c in split.examples), False])
        on_clocks = wall_clock(seconds, self.zone)
        return np.where(in_utc[split.example_of_row], on_clocks, seconds)

    def _day_of(self, cell: _Written) -> int:
        if cell.offset is not None and not self.zone:
            raise UnreadableCell(
                "which has a time zone, but the training dates had none. Convert it "
                "to their zone and drop the zone, with dt.tz_localize(None) in pandas "
                "or dt.replace_time_zone(None) in polars."
            )
        if self.order and self.order not in cell.days:
            raise _other_order(self.order)
        if not self.order and len(set(cell.days.values())) > 1:
            raise _ambiguous(cell.days)
        return cell.days[self.order or next(iter(cell.days))]


def looks_like_date(text: str) -> bool:
    """Digits alone do not, although "20141013" can be read among other dates."""
    return not text.isdigit() and bool(_split(text) or _DATE_LIKE.fullmatch(text))


def _split_column(column: Column) -> _SplitColumn:
    examples: list[tuple[str, _Written]] = []
    places: dict[tuple[object, float | None], int] = {}
    offsets: Counter[float] = Counter()
    blank = -1, np.nan

    def place_and_seconds(text: str) -> tuple[int, float]:
        if text in ZERO:
            return blank
        if not (cell := _split(text)):
            raise _not_a_date(text)
        days, seconds, offset = cell
        key = None if days is _EPOCH_DAY else tuple(days.items()), offset
        if (place := places.setdefault(key, len(places))) == len(examples):
            examples.append((text, cell))
        if offset is not None:
            offsets[offset] += 1
        return place, seconds

    place_of_row, seconds = column.parse(place_and_seconds, blank).T
    return _SplitColumn(examples, offsets, place_of_row.astype(np.intp), seconds)


def _split(text: str) -> _Written | None:
    if len(text) > _LONGEST:
        return None
    if _ISO.match(text):
        try:
            moment = datetime.fromisoformat(text)
        except ValueError:
            pass
        else:
            if (ahead := moment.utcoffset()) is None:
                return _Written(_EPOCH_DAY, (moment - _EPOCH).total_seconds(), None)
            since_1970 = (moment - _UTC_EPOCH).total_seconds()
            return _Written(_EPOCH_DAY, since_1970, ahead.total_seconds())
    text, seconds, offset = text.lower(), 0.0, None
    if clock := _CLOCK_AND_ZONE.search(text):
        time = clock_seconds(clock)
        offset = parse_offset(clock["zone"]) if clock["zone"] else None
        if time is None or time > DAY or (clock["zone"] and offset is None):
            return None
        seconds = time - (offset or 0)
        text = f"{text[: clock.start()]} {text[clock.end() :]}".strip()
    days = _days(text)
    return _Written(days, seconds, offset) if days else None


@lru_cache(maxsize=2**14)
def _days(text: str) -> dict[str, int]:
    """Return the days since 1970 under each order that gives a real date."""
    for pattern in _PERIODS:
        if match := pattern.fullmatch(text):
            month = _QUARTERS.get(match["period"], match["period"])
            day = _day(match["year"], month, "1")
            return {} if day is None else dict.fromkeys(_ORDERS, day)
    fields = _FIELD.findall(_FILLER.sub(" ", text))
    # Version numbers such as 1.2.10 are not dates.
    if len(fields) != 3 or re.fullmatch(r"\d\.\d+\.\d\d|\d\d\.\d\.\d\d", text):
        return {}
    days = {
        order: day
        for order in _ORDERS
        if (day := _day(*(fields[order.index(part)] for part in "ymd"))) is not None
    }
    if len(days) == 1 and (len(fields[0]) == 4 or not "".join(fields).isdigit()):
        # A leading year or a month's name says nothing about the other cells.
        return dict.fromkeys(_ORDERS, *days.values())
    return days


def _day(year: str, month: str, day: str) -> int | None:
    if len(year) in (2, 4) and len(day) <= 2 and (len(month) <= 2 or month in _MONTHS):
        with suppress(ValueError):
            number = int(year)
            if len(year) == 2:
                number = _FIRST_YEAR + (number - _FIRST_YEAR) % 100
            found = date(number, _MONTHS.get(month) or int(month), int(day))
            return (found - _EPOCH.date()).days
    return None


def _settle_order(column: Column, cells: dict[str, dict[str, int]]) -> str:
    """Return the one order that reads every cell, or "" if any order would do."""
    days = {
        order: [cell[order] for cell in cells.values() if order in cell]
        for order in _ORDERS
    }
    best = max(_ORDERS, key=lambda order: len(days[order]))
    for text, cell in cells.items():
        if best not in cell:
            raise column.refusal(text, str(_other_order(best)))
    orders = [order for order in _ORDERS if len(days[order]) == len(cells)]
    if all(days[order] == days[best] for order in orders):
        return best if len(orders) < len(_ORDERS) else ""
    # Most dates like 25/12/14 could also begin with the year. That is the rarer
    # custom, so it is dismissed if it would also scatter them over more years.
    if "ymd" in orders and np.ptp(days["ymd"]) > np.ptp(days[best]):
        orders.remove("ymd")
    for text, cell in cells.items():
        if len({cell[order] for order in orders}) > 1:
            readings = {order: cell[order] for order in orders}
            raise column.refusal(text, str(_ambiguous(readings)))
    return best if len(orders) == 1 else ""


def _not_a_date(text: str) -> UnreadableCell:
    return UnreadableCell(f"{stray(text, 'a date in a known format')} {_PARSE_FIRST}")


def _other_order(order: str) -> UnreadableCell:
    return UnreadableCell(
        f"but the column's dates are written {_ORDERS[order]}. Write them all in one "
        "way, such as '2024-01-31'."
    )


def _ambiguous(days: dict[str, int]) -> UnreadableCell:
    readings = " or ".join(
        f"{quote(str(np.datetime64(day, 'D')))} ({_ORDERS[order]})"
        for order, day in days.items()
    )
    return UnreadableCell(
        f"which is ambiguous: it could be {readings}, and no training cell settles "
        f"it. {_PARSE_FIRST}"
    )
