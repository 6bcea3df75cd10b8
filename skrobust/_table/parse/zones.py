"""Time zones, each kept as its IANA name or as a fixed offset such as "UTC+02:00"."""

import re
from datetime import UTC, datetime, timedelta, timezone
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

import numpy as np
from numpy.typing import NDArray

_OFFSET = re.compile(r"(?:utc|gmt|z)? ?(?:([-+])([01]\d|\d):?([0-5]\d)?)?", re.I)
# Those of e-mail headers, and central Europe's. Most others name several zones.
_HOURS_AHEAD = {"est": -5, "edt": -4, "cst": -6, "cdt": -5, "mst": -7, "mdt": -6}
_HOURS_AHEAD |= {"pst": -8, "pdt": -7, "cet": 1, "cest": 2}
# Clocks are changed on the quarter hour, so one look-up serves each quarter.
QUARTER_HOUR = 900
# From 1830, before any zone's first rule, to about the year 9,000.
LOOK_UP_RANGE = (-51_134 * 86_400, 2.2e11)
UTC_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


def parse_offset(text: str) -> float | None:
    """Return how many seconds "+02:00", "UTC" or "EST" is ahead of UTC."""
    if text in _HOURS_AHEAD:
        return _HOURS_AHEAD[text] * 3600
    if not (match := _OFFSET.fullmatch(text)):
        return None
    sign, hours, minutes = match.groups("0")
    return (int(hours) * 3600 + int(minutes) * 60) * (-1 if sign == "-" else 1)


def name_of_offset(seconds: float) -> str:
    return str(timezone(timedelta(seconds=seconds)))


def iana_name(zone: str) -> str | None:
    """Return the name of a dtype's zone, if the standard library knows its rules."""
    try:
        return zone if zone == "UTC" else ZoneInfo(zone).key
    except (ZoneInfoNotFoundError, ValueError, OSError):
        return None


def wall_clock(
    utc_seconds: NDArray, zone: str, since: float = LOOK_UP_RANGE[0]
) -> NDArray:
    """Return what the clocks of `zone` show at each instant, in seconds since 1970.

    Instants before `since` get the offset of that time.
    """
    if (offset := parse_offset(zone)) is not None:
        return utc_seconds + offset
    rules = ZoneInfo(zone)
    quarters, quarter_of_row = np.unique(
        np.nan_to_num(utc_seconds).clip(since, LOOK_UP_RANGE[1]) // QUARTER_HOUR,
        return_inverse=True,
    )
    offsets = [
        (UTC_EPOCH + timedelta(0, quarter * QUARTER_HOUR)).astimezone(rules).utcoffset()
        for quarter in quarters.tolist()
    ]
    seconds = [offset.total_seconds() if offset else 0.0 for offset in offsets]
    return utc_seconds + np.array(seconds)[quarter_of_row]
