"""Columns of dates, typed or written as text."""

from collections import Counter
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import numpy as np
from numpy.typing import NDArray

from skrobust._table.parse.calendar import (
    EPOCH_DAY,
    LAST_YEAR,
    ORDERS,
    Written,
    split_date,
)
from skrobust._table.parse.cells import ZERO, Column, Kind, OddCell, quote
from skrobust._table.parse.durations import DAY, to_seconds
from skrobust._table.parse.numbers import NumberFormat
from skrobust._table.parse.stamps import stamp_seconds
from skrobust._table.parse.zones import LOOK_UP_RANGE, wall_clock

# More days than these in the other order are no slips. Then the days that fit both
# orders cannot be trusted either.
_MOST_SLIPS, _SHARE_OF_SLIPS = 2, 0.02


class SplitColumn(NamedTuple):
    """All of a column's dates that does not depend on their order of fields."""

    #: One cell for each day and offset, which are all that the format is about.
    examples: list[tuple[str, Written]]
    #: How many distinct cells have each offset.
    offsets: Counter[float]
    #: A blank has -1, and NaN seconds.
    example_of_row: NDArray
    seconds: NDArray
    unread: list[str]


@dataclass(frozen=True)
class DateFormat:
    """A column that is read as seconds since 1970 on the clocks of `zone`.

    `order` and `zone` are "" if training did not show them.
    """

    kind: ClassVar[Kind] = "date"
    order: str = ""
    zone: str = ""
    #: The end of the hundred years in which a year of two digits lies.
    last_year: int = LAST_YEAR
    #: Earlier instants get the zone's offset at this one.
    rules_since: float = LOOK_UP_RANGE[0]
    #: The user's format for `strptime`, or what kind of number stands for a date.
    pattern: str = ""
    stamp: str = ""
    #: Words that stood for a blank in training, such as "pending".
    markers: tuple[str, ...] = ()

    def describe(self) -> str:
        window = f"years up to {self.last_year}" * (self.last_year != LAST_YEAR)
        phrases = [ORDERS.get(self.order), self.pattern, self.stamp, window, self.zone]
        return ", ".join(filter(None, phrases))

    def read(self, column: Column) -> NDArray:
        if (dates := column.typed_as("M")) is not None:
            seconds = to_seconds(dates)
            if not getattr(column.dtype, "time_zone", None):
                return seconds
            if self.zone:
                return wall_clock(seconds, self.zone, self.rules_since)
        if self.stamp:
            return self._read_stamps(column)
        split = column.once(split_column, self.last_year, self.pattern)
        for text in split.unread:
            if text.casefold() not in self.markers:
                shown = (
                    f"the format {self.pattern!r}" if self.pattern else "a known format"
                )
                column.odd[text] = f"which is not a date in {shown}"
        check_order(column, split, self.order)
        days, problems = np.zeros(len(split.examples) + 1), {}
        for place, (_, cell) in enumerate(split.examples):
            try:
                days[place] = self._day_of(cell)
            except OddCell as error:
                days[place], problems[place] = np.nan, str(error)
        if problems:
            texts, codes = column.distinct
            for row in np.flatnonzero(np.isnan(days[split.example_of_row])).tolist():
                column.odd[texts[codes[row]]] = problems[split.example_of_row[row]]
        seconds = days[split.example_of_row] * DAY + split.seconds
        if not split.offsets or not self.zone:
            return seconds
        in_utc = np.array([*(c.offset is not None for _, c in split.examples), False])
        on_clocks = wall_clock(seconds, self.zone, self.rules_since)
        return np.where(in_utc[split.example_of_row], on_clocks, seconds)

    def _read_stamps(self, column: Column) -> NDArray:
        numbers = NumberFormat().read(column)
        seconds = stamp_seconds(numbers, self.stamp)
        for row in np.flatnonzero(np.isnan(seconds) & (abs(numbers) > 0)).tolist():
            texts, codes = column.distinct
            column.odd[texts[codes[row]]] = f"which is not a date in {self.stamp}"
        return seconds

    def _day_of(self, cell: Written) -> int:
        if cell.offset is not None and not self.zone:
            raise OddCell(
                "which has a time zone, but the training dates had none. Convert it "
                "to their zone and drop the zone, with dt.tz_localize(None) in pandas "
                "or dt.replace_time_zone(None) in polars"
            )
        if self.order and self.order not in cell.days:
            raise OddCell(_other_order(self.order))
        if not self.order and len(set(cell.days.values())) > 1:
            raise OddCell(ambiguity(cell.days))
        return cell.days[self.order or next(iter(cell.days))]


def split_column(column: Column, last_year: int, pattern: str) -> SplitColumn:
    examples: list[tuple[str, Written]] = []
    places: dict[tuple[object, float | None], int] = {}
    offsets: Counter[float] = Counter()
    unread: list[str] = []
    blank = -1, np.nan

    def place_and_seconds(text: str) -> tuple[int, float]:
        if text in ZERO:
            return blank
        if not (cell := split_date(text, last_year, pattern)):
            unread.append(text)
            return blank
        days, seconds, offset = cell
        key = None if days is EPOCH_DAY else tuple(days.items()), offset
        if (place := places.setdefault(key, len(places))) == len(examples):
            examples.append((text, cell))
        if offset is not None:
            offsets[offset] += 1
        return place, seconds

    place_of_row, seconds = column.parse(place_and_seconds, blank).T
    return SplitColumn(examples, offsets, place_of_row.astype(np.intp), seconds, unread)


def check_order(column: Column, split: SplitColumn, order: str) -> None:
    """Refuse a column in which many days are written the other way round."""
    others = [text for text, cell in split.examples if order and order not in cell.days]
    if len(others) > max(_MOST_SLIPS, _SHARE_OF_SLIPS * len(split.examples)):
        raise column.refusal(others[0], _other_order(order), format_like(others[0]))


def format_like(text: str, order: str = "") -> str:
    """Return a format for `column_kinds` that reads the date in `text`."""
    cell = split_date(text)
    order = order or (next(iter(cell.days)) if cell else "dmy")
    order = "ymd" if text[:4].isdigit() else order
    mark = next((each for each in text if each in "/.- "), "/")
    fields = text.replace(mark, " ").split()
    is_long = len(fields) > 2 and len(fields[order.index("y")]) == 4
    day = mark.join(f"%{part}" for part in order).replace("y", "Y" if is_long else "y")
    return day + ["", " %H:%M", " %H:%M:%S"][min(text.count(":"), 2)]


def ambiguity(days: dict[str, int]) -> str:
    readings = " or ".join(
        f"{quote(str(np.datetime64(day, 'D')))} ({ORDERS[order]})"
        for order, day in days.items()
    )
    return (
        f"which is ambiguous: it could be {readings}, and no training cell settles it. "
        "Write the dates like '2024-01-31'"
    )


def _other_order(order: str) -> str:
    return (
        f"but the column's dates are written {ORDERS[order]}. Write them all in one "
        "way, such as '2024-01-31'"
    )
