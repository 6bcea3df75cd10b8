"""Durations and times of day, typed or written as text."""

import re
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from numpy.typing import NDArray

from skrobust._table.parse.cells import ZERO, Column, Kind, OddCell

HOUR = 3600
DAY = 24 * HOUR
#: Needs a colon or AM or PM, to tell it from a day of the month.
CLOCK = (
    r"(?P<hour>\d+)(?=:|(?:\.\d\d)* ?[ap]\.?m\b)"
    r"(?:[:.](?P<minute>[0-5]\d)(?:[:.](?P<second>[0-5]\d(?:[.,]\d+)?))?)?"
    r"(?: ?(?P<half>[ap])\.?m\b\.?)?"
)
_SECONDS_IN = {
    name: seconds
    for names, seconds in [
        ("w week weeks", 7 * DAY),
        ("d day days", DAY),
        ("h hr hrs hour hours", HOUR),
        ("m min mins minute minutes", 60),
        ("s sec secs second seconds", 1),
        ("ms", 1e-3),
        ("us µs", 1e-6),
    ]
    for name in names.split()
}
_AMOUNT = re.compile(r"(-?\d+(?:\.\d+)?) ?([a-zµ]+),? ?")
_DURATION = re.compile(rf"(?P<amounts>(?:{_AMOUNT.pattern})*)(?P<sign>[-+]?)({CLOCK})?")
# ISO 8601, without months and years, which have no fixed length.
_ISO = re.compile(r"(-?)p((?:[\d.]+[wd])*)(?:t((?:[\d.]+[hms])+))?")
TIME = re.compile(CLOCK)
# Not an offset from UTC or a delay, which has a sign.
_TIME_AMID_TEXT = re.compile(rf"(?<![-+\d:.]){CLOCK}(?![\d:])")
_SHORT_HALF = re.compile(r"(?<=:\d\d)([AaPp])(?![a-zM.])")
_LONGEST = 64


@dataclass(frozen=True)
class DurationFormat:
    """A column that is read as seconds, which a time of day counts from midnight."""

    kind: ClassVar[Kind] = "date"
    is_time_of_day: bool = False
    #: Whether "59:30" is minutes and seconds, as it is beside "1:02:03".
    omits_hours: bool = False
    #: Words that stood for a blank in training, such as "DNF".
    markers: tuple[str, ...] = ()

    def describe(self) -> str:
        return "a time of day" if self.is_time_of_day else "a duration"

    def read(self, column: Column) -> NDArray:
        if (durations := column.typed_as("m")) is not None:
            return to_seconds(durations)
        return column.parse(self.parse)

    def parse(self, text: str) -> float:
        if text in ZERO:
            return 0.0
        if (seconds := parse_duration(text)) is not None:
            return (
                seconds / 60 if self.omits_hours and has_two_fields(text) else seconds
            )
        if self.is_time_of_day and (seconds := time_amid_text(text)) is not None:
            return seconds
        if text.casefold() in self.markers:
            return np.nan
        raise OddCell(f"which is not {self.describe()} such as '01:30:00'")


def has_two_fields(text: str) -> bool:
    return text.count(":") == 1 and text.replace(":", "").isdecimal()


def time_amid_text(text: str) -> float | None:
    """Return the seconds of the first time of day in a cell such as "01:10 22 Mar"."""
    clock = _TIME_AMID_TEXT.search(_SHORT_HALF.sub(r"\1m ", text[:_LONGEST]).lower())
    seconds = clock_seconds(clock) if clock else None
    return seconds if seconds is not None and seconds <= DAY else None


def to_seconds(times: NDArray) -> NDArray:
    """Return timedelta64, or datetime64 since 1970, as seconds, with NaN for NaT."""
    microseconds = times.astype(f"{times.dtype.kind}8[us]").astype(np.int64)
    return np.where(np.isnat(times), np.nan, microseconds / 1e6)


def clock_seconds(clock: re.Match[str]) -> float | None:
    """Return the seconds in a match of `CLOCK`, or None for the likes of 15 PM."""
    hour = int(clock["hour"])
    if clock["half"]:
        if hour > 12:
            return None
        hour = hour % 12 + 12 * (clock["half"] == "p")
    second = float((clock["second"] or "0").replace(",", "."))
    return hour * HOUR + int(clock["minute"] or 0) * 60 + second


def parse_duration(text: str) -> float | None:
    """Return the seconds in "2:30 PM", "1 days 02:30:00", "2h 30m" or "PT2H30M"."""
    if len(text) > _LONGEST:
        return None
    text = text.lower()
    if clock := TIME.fullmatch(text):
        return clock_seconds(clock)
    if iso := _ISO.fullmatch(text):
        text = "".join(iso.groups(""))
    if not (match := _DURATION.fullmatch(text)):
        return None
    amounts = _AMOUNT.findall(match["amounts"])
    if match["half"] or any(unit not in _SECONDS_IN for _, unit in amounts):
        return None
    seconds = sum(abs(float(amount)) * _SECONDS_IN[unit] for amount, unit in amounts)
    seconds *= -1 if match["amounts"].startswith("-") else 1
    if match["hour"]:
        # Python and pandas write minus one hour as minus one day, plus 23 hours.
        seconds += (clock_seconds(match) or 0) * (-1 if match["sign"] == "-" else 1)
    elif match["sign"] or not amounts:
        return None
    return round(seconds, 6)
