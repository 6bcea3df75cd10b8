"""Numbers that stand for dates: 20230131, Unix time, or a spreadsheet's serials."""

import numpy as np
from numpy.typing import NDArray

from skrobust._table.parse.durations import DAY, HOUR

#: For a count of time, the seconds in its unit and the count at the start of 1970.
COUNTS = {
    "Unix seconds": (1.0, 0),
    "Unix milliseconds": (1e-3, 0),
    "Unix microseconds": (1e-6, 0),
    "Unix nanoseconds": (1e-9, 0),
    "spreadsheet serials": (float(DAY), 25_569),
}
#: For digits, the factor and the addend that fill them up to YYYYMMDDhhmmss.
DIGITS = {
    "YYYYMMDDhhmmss": (1, 0),
    "YYYYMMDDhhmm": (10**2, 0),
    "YYYYMMDDhh": (10**4, 0),
    "YYYYMMDD": (10**6, 0),
    "YYYYMM": (10**8, 10**6),
    "YYYY": (10**10, 101 * 10**6),
}
FIRST_YEAR, LAST_YEAR = 1800, 2199
MONTH_STARTS = (
    np.arange(f"{FIRST_YEAR}-01", f"{LAST_YEAR + 1}-02", dtype="M8[M]")
    .astype("M8[s]")
    .astype(np.float64)
)


def stamp_seconds(numbers: NDArray, stamp: str) -> NDArray:
    """Return the seconds since 1970, with NaN for 0 and for what is no date."""
    if stamp in COUNTS:
        unit, start = COUNTS[stamp]
        # To the millisecond, or a serial of 09:00 could fall into the hour before.
        seconds = np.rint((numbers - start) * unit * 1000) / 1000
        is_date = (seconds >= MONTH_STARTS[0]) & (seconds < MONTH_STARTS[-1])
        return np.where(is_date & (numbers != 0), seconds, np.nan)
    factor, addend = DIGITS[stamp]
    digits = np.rint(np.nan_to_num(numbers).clip(0, 1e14 / factor)).astype(np.int64)
    digits = digits * factor + addend
    year = digits // 10**10
    month, day, hour, minute, second = (digits // 10**n % 100 for n in (8, 6, 4, 2, 0))
    is_date = (year >= FIRST_YEAR) & (year <= LAST_YEAR) & (month >= 1) & (month <= 12)
    is_date &= (day >= 1) & (hour < 24) & (minute < 60) & (second < 60)
    index = np.where(is_date, (year - FIRST_YEAR) * 12 + month - 1, 0)
    seconds = MONTH_STARTS[index] + (day - 1) * DAY + hour * HOUR + minute * 60 + second
    return np.where(is_date & (seconds < MONTH_STARTS[index + 1]), seconds, np.nan)
