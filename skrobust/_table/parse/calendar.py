"""One cell's date, under each order of day, month and year that can read it."""

import re
from collections import defaultdict
from contextlib import suppress
from datetime import date, datetime
from functools import lru_cache
from typing import NamedTuple

from skrobust._table.parse.durations import CLOCK, DAY, clock_seconds
from skrobust._table.parse.zones import UTC_EPOCH, parse_offset

ORDERS = {"dmy": "day first", "mdy": "month first", "ymd": "year first"}
#: POSIX ends the window for years of two digits here.
LAST_YEAR = 2068
# Spelled out, because those of the standard library follow the machine's locale.
_MONTH_NAMES = """
    january february march april may june july august september october november december
    janvier février mars avril mai juin juillet août septembre octobre novembre décembre
    januar februar märz april mai juni juli august september oktober november dezember
    jänner fevrier mrz april maj juni juli aout september oktober november desember
    enero febrero marzo abril mayo junio julio agosto septiembre octubre noviembre diciembre
    gennaio febbraio marzo aprile maggio giugno luglio agosto settembre ottobre novembre dicembre
    janeiro fevereiro março abril maio junho julho agosto setembro outubro novembro dezembro
    januari februari maart april mei juni juli augustus september oktober november december
    januari februari mrt april maj juni juli augusti september oktober november decembre
"""  # noqa: E501 (a line for each language)


def _months() -> dict[str, int]:
    """Return the month of each name, and of each start that no other month shares."""
    months = defaultdict(set)
    for place, name in enumerate(_MONTH_NAMES.split()):
        for length in (3, 4, 5, None):
            months[name[:length]].add(place % 12 + 1)
    return {name: found.pop() for name, found in months.items() if len(found) == 1}


_MONTHS = _months()
_FILLER = re.compile(
    r"\b(mon|tues?|wed(nes)?|thu(rs?)?|fri|sat(ur)?|sun)(day)?\b|\b(of|at|de|del)\b"
    r"|(?<=\d)(st|nd|rd|th|er|t$)"
)
_FIELD = re.compile(r"\d+|[^\d\s,./年月日년월일-]+")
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
        (r"(?P<period>q\d|[^\W\d_]+)", "[-/., ]{0,2}"),
    ]
    for fields in [(_YEAR, period), (period, _YEAR)]
]
_DAY_AND_HOUR = r"^(\d+(?:\D\d+\D|\W?[^\W\d]{3}\W?)\d+日?)[ :_T-]+(\d\d?)[-.:_h時时]"
# What is tried on a cell that cannot be read as it stands.
_RESPELLINGS = [
    (re.compile(spelling), replacement)
    for spelling, replacement in [
        # A week or another period counts from its start.
        (r"^(\d{4})[ -]?[Ww](\d\d)$", r"\1-W\2"),
        (r"^(\d{4}-\d\d-\d\d)/\d{4}-\d\d-\d\d$", r"\1"),
        # A zone's name that is unknown or repeated leaves the time on its clocks.
        (r"(?<=\d) \(?(?![AP]M)[A-Z]{3,5}\)?$", ""),
        # Any marks between the fields, as cameras, databases and SAS write them.
        (r"^(\d{4})[:_](\d\d)[:_](\d\d)(?!\d)", r"\1-\2-\3"),
        (rf"{_DAY_AND_HOUR}(\d\d)[-.:_m分](\d\d)[s秒]?(?!\d)", r"\1 \2:\3:\4"),
        (rf"{_DAY_AND_HOUR}(\d\d)分?$", r"\1 \2:\3"),
    ]
]
_EPOCH = datetime(1970, 1, 1)
_LONGEST = 64
#: For a cell that is given whole as `seconds`, and so fits any order.
EPOCH_DAY = dict.fromkeys(ORDERS, 0)


class Written(NamedTuple):
    """A cell's day under each order of fields that can read it, and its time.

    `seconds` since that day's midnight are in UTC if the cell has an `offset`.
    """

    days: dict[str, int]
    seconds: float
    offset: float | None


def split_date(
    text: str, last_year: int = LAST_YEAR, pattern: str = ""
) -> Written | None:
    """A year of two digits lies in the hundred up to `last_year`.

    With a `pattern` for `strptime`, the only other spelling is ISO's.
    """
    if len(text) > _LONGEST:
        return None
    if pattern:
        with suppress(ValueError):
            moment = _by_pattern(text, pattern)
            if "%y" in pattern:
                moment = moment.replace(year=_in_window(moment.year, last_year))
            return _whole(moment)
        return _split(text, last_year) if _ISO.match(text) and "-" in text else None
    if found := _split(text, last_year):
        return found
    respelled = text
    for spelling, replacement in _RESPELLINGS:
        respelled = spelling.sub(replacement, respelled)
    return _split(respelled, last_year) if respelled != text else None


def _by_pattern(text: str, pattern: str) -> datetime:
    """A file's reader makes 31012023.0 and 1022023 of "31012023" and "01022023"."""
    if re.fullmatch(r"(%[YymdHMS])+", pattern):
        text = text.removesuffix(".0").zfill(len(_EPOCH.strftime(pattern)))
    return datetime.strptime(text, pattern)


def _whole(moment: datetime) -> Written:
    if (ahead := moment.utcoffset()) is None:
        return Written(EPOCH_DAY, (moment - _EPOCH).total_seconds(), None)
    return Written(
        EPOCH_DAY, (moment - UTC_EPOCH).total_seconds(), ahead.total_seconds()
    )


def _split(text: str, last_year: int) -> Written | None:
    if _ISO.match(text):
        try:
            return _whole(datetime.fromisoformat(text))
        except ValueError:
            pass
    text, seconds, offset = text.lower(), 0.0, None
    if clock := _CLOCK_AND_ZONE.search(text):
        time = clock_seconds(clock)
        offset = parse_offset(clock["zone"]) if clock["zone"] else None
        if time is None or time > DAY or (clock["zone"] and offset is None):
            return None
        seconds = time - (offset or 0)
        text = f"{text[: clock.start()]} {text[clock.end() :]}".strip()
    days = _days(text, last_year)
    return Written(days, seconds, offset) if days else None


@lru_cache(maxsize=2**14)
def _days(text: str, last_year: int) -> dict[str, int]:
    """Return the days since 1970 under each order that gives a real date."""
    for pattern in _PERIODS:
        if match := pattern.fullmatch(text):
            month = _QUARTERS.get(match["period"], match["period"])
            day = _day(match["year"], month, "1", last_year)
            return {} if day is None else dict.fromkeys(ORDERS, day)
    fields = _FIELD.findall(_FILLER.sub(" ", text))
    # Version numbers such as 1.2.10 are not dates.
    if len(fields) != 3 or re.fullmatch(r"\d\.\d+\.\d\d|\d\d\.\d\.\d\d", text):
        return {}
    days = {}
    for order in ORDERS:
        year, month, day_of_month = (fields[order.index(part)] for part in "ymd")
        if (day := _day(year, month, day_of_month, last_year)) is not None:
            days[order] = day
    if len(days) == 1 and (len(fields[0]) == 4 or not "".join(fields).isdigit()):
        # A leading year or a month's name says nothing about the other cells.
        return dict.fromkeys(ORDERS, *days.values())
    return days


def _day(year: str, month: str, day: str, last_year: int) -> int | None:
    if len(year) in (2, 4) and len(day) <= 2 and (len(month) <= 2 or month in _MONTHS):
        with suppress(ValueError):
            number = int(year)
            if len(year) == 2:
                number = _in_window(number, last_year)
            found = date(number, _MONTHS.get(month) or int(month), int(day))
            return (found - _EPOCH.date()).days
    return None


def _in_window(year: int, last_year: int) -> int:
    return last_year - (last_year - year) % 100
