"""Whether a column holds dates or durations, and how it writes them."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from skrobust._table.encode.categories import FEWEST_ROWS_TO_KEEP
from skrobust._table.parse.calendar import EPOCH_DAY, LAST_YEAR, ORDERS, split_date
from skrobust._table.parse.cells import ZERO, Column
from skrobust._table.parse.dates import (
    DateFormat,
    ambiguity,
    format_like,
    split_column,
)
from skrobust._table.parse.durations import (
    DAY,
    TIME,
    DurationFormat,
    has_two_fields,
    parse_duration,
    time_amid_text,
)
from skrobust._table.parse.numbers import is_amount
from skrobust._table.parse.reader import Format
from skrobust._table.parse.stamps import COUNTS, DIGITS, stamp_seconds
from skrobust._table.parse.templates import BARE, scan, standard_form
from skrobust._table.parse.zones import iana_name, name_of_offset
from skrobust._table.settle.amounts import MOST_TEMPLATES
from skrobust._table.settle.ballot import Ballot, ballot_of, has_digit

# If more cells with digits are unread, their numbers and templates keep more of them.
_SHARE_UNREAD = 0.1
# Dates lie ahead of a table's others by no more than a lease or a licence lasts.
_YEARS_AHEAD = 20
_NAMED_AS_DATE = re.compile(
    r"date|datum|fecha|timestamp|(\b|_)(dt|dob|born|day)(\b|_)|[_ ](at|on)$", re.I
)
# Not all, as 99999999 stands for "not yet".
_SHARE_OF_STAMPS = 0.95
_ENOUGH_DAYS = 20


def holds_dates(column: Column) -> bool:
    """Digits alone do not count, although "20141013" can be read among other dates."""
    ballot = column.once(ballot_of)
    read = {text for text in ballot.voters if split_date(text)}
    dates = [text for text in read if not text.isdigit()]
    return ballot.elects(dates) and _few_are_unread(ballot, read)


def holds_durations(column: Column) -> bool:
    ballot = column.once(ballot_of)
    read = {text for text in ballot.voters if parse_duration(text) is not None}
    # "90 min" is a number with a unit, until "2 h" stands beside it.
    forms = {standard_form(scan(text).template)[0] for text in read} - {BARE}
    if len(forms) <= 1 and all(map(is_amount, forms)):
        return False
    n_clocks = sum(bool(TIME.fullmatch(text.lower())) for text in ballot.by_row)
    if n_clocks >= _SHARE_UNREAD * len(ballot.by_row) and _are_times_of_day(read):
        read |= {text for text in ballot.voters if time_amid_text(text) is not None}
    return ballot.elects(read) and _few_are_unread(ballot, read)


def settled_dates(column: Column, pattern: str = "") -> DateFormat:
    if column.typed_as("M") is not None:
        if not (zone := getattr(column.dtype, "time_zone", None)):
            return DateFormat(pattern=pattern)
        if name := iana_name(zone):
            return DateFormat(zone=name, pattern=pattern)
        pattern = ""
    split = column.once(split_column, LAST_YEAR, pattern)
    # One cell for each day, as a day that comes in several zones is one witness.
    cells: dict[tuple[tuple[str, int], ...], tuple[str, dict[str, int]]] = {}
    for text, cell in split.examples:
        if cell.days is not EPOCH_DAY:
            cells.setdefault(tuple(cell.days.items()), (text, cell.days))
    offset = max(sorted(split.offsets), key=split.offsets.__getitem__, default=None)
    return DateFormat(
        order=_settle_order(column, dict(cells.values())),
        zone="" if offset is None else name_of_offset(offset),
        pattern=pattern,
        markers=_markers(column, split.unread) if split.examples else (),
    )


def settled_durations(column: Column) -> DurationFormat:
    if column.typed_as("m") is not None:
        return DurationFormat()
    seconds = {text: parse_duration(text) for text in column.filled}
    read = {text: each for text, each in seconds.items() if each is not None}
    short = [each for text, each in read.items() if has_two_fields(text)]
    long = [
        each for text, each in read.items() if re.fullmatch(r"\d+(:[\d.]+){2}", text)
    ]
    # Of the two readings of "59:30", take the one that is nearer to the other cells.
    omits_hours = bool(short and long and np.median(short) > 60**0.5 * np.median(long))
    return DurationFormat(
        is_time_of_day=not omits_hours and _are_times_of_day(read),
        omits_hours=omits_hours,
        markers=_markers(column, seconds.keys() - read.keys()),
    )


def stamp_of(name: object, numbers: NDArray, is_stated: bool = False) -> str:
    """Return the kind of date that the numbers could all be, or ""."""
    is_named = is_stated or bool(_NAMED_AS_DATE.search(str(name)))
    values = numbers[:: len(numbers) // 1000 + 1]
    if not is_stated and not (values > 10_000).any():
        return ""
    values = np.unique(values[np.isfinite(values) & (values != 0)])
    if len(values) < (1 if is_stated else 2 if is_named else 12):
        return ""
    for stamp in (*DIGITS, *COUNTS):
        # Most numbers are some count of time, so a count needs a name or to be recent.
        first, last = (1927, 2100) if stamp in DIGITS or is_named else (1990, 2040)
        if stamp.startswith("Unix"):
            first = max(first, 1973)
        elif (stamp in COUNTS and not is_named) or (stamp == "YYYY" and not is_stated):
            continue
        seconds = stamp_seconds(values, stamp)
        years = 1970 + seconds / (365.2425 * DAY)
        fits = (years >= first) & (years < last)
        if stamp in DIGITS:
            fits = np.isfinite(seconds) & (values % 1 == 0)
        if fits.mean() >= _SHARE_OF_STAMPS or (~fits).sum() == 1 < len(fits) - 3:
            return stamp
    return ""


def with_centuries(columns: list[Column], formats: Sequence[Format]) -> list[Format]:
    """Give each column of two-digit years its window, by the table's other dates."""
    short, latest = {}, []
    for position, (column, found) in enumerate(zip(columns, formats, strict=True)):
        if not isinstance(found, DateFormat):
            continue
        seconds = found.read(column)
        is_dated, is_short = ~np.isnan(seconds), _has_short_year(column, found)
        if (is_dated & is_short).any():
            short[position] = np.unique(_years(seconds[is_dated & is_short]))
        if (is_dated & ~is_short).any():
            latest.append(int(_years(seconds[is_dated & ~is_short].max())))
    limit = min(max(latest, default=LAST_YEAR) + _YEARS_AHEAD, LAST_YEAR)
    return [
        replace(found, last_year=_last_year(short[position], limit))
        if isinstance(found, DateFormat) and position in short
        else found
        for position, found in enumerate(formats)
    ]


def _has_short_year(column: Column, found: DateFormat) -> NDArray:
    if found.stamp or column.typed_as("M") is not None:
        return np.zeros(len(column), dtype=bool)
    split = column.once(split_column, LAST_YEAR, found.pattern)
    # The calendar repeats in 400 years, so the same cells are dates.
    moves = [
        split_date(text, LAST_YEAR + 400, found.pattern) != cell
        for text, cell in split.examples
    ]
    return np.array([*moves, False])[split.example_of_row]


def _last_year(years: NDArray, limit: int) -> int:
    """End the window at `limit`, unless that would cut the column's years in two."""
    years = np.sort(limit - (limit - years) % 100)
    gaps = np.diff(years)
    gap_at_limit = years[0] + 100 - years[-1]
    if not len(gaps) or gap_at_limit > _YEARS_AHEAD / 4:
        return limit
    if gaps.max() <= gap_at_limit:
        return limit - _YEARS_AHEAD
    return int(years[gaps.argmax()] + gaps.max() // 2)


def _years(seconds: NDArray) -> NDArray:
    return seconds.astype(np.int64).astype("M8[s]").astype("M8[Y]").astype(int) + 1970


def _settle_order(column: Column, cells: dict[str, dict[str, int]]) -> str:
    """Return the order that reads the most cells, or "" if any order would do."""
    best = max(ORDERS, key=lambda order: sum(order in c for c in cells.values()))
    cells = {text: cell for text, cell in cells.items() if best in cell}
    orders = [order for order in ORDERS if all(order in c for c in cells.values())]
    days = {order: np.array([c[order] for c in cells.values()]) for order in orders}
    if all(np.array_equal(days[order], days[best]) for order in orders):
        return best if len(orders) < len(ORDERS) else ""
    # No table keeps to days 1 to 12 of every January, where months on end would do.
    likely = [order for order in orders if not _keeps_to_some_days(days[order])]
    if len(likely) == 1 and _is_monthly(days[likely[0]]):
        return likely[0]
    # Most dates like 25/12/14 could also begin with the year. That is the rarer
    # custom, so it is dismissed if it would also scatter them over more years.
    if "ymd" in orders and best in likely and np.ptp(days["ymd"]) > np.ptp(days[best]):
        orders.remove("ymd")
    for text, cell in cells.items():
        if len({cell[order] for order in orders}) > 1:
            readings = {order: cell[order] for order in orders}
            raise column.refusal(text, ambiguity(readings), format_like(text, best))
    return best if len(orders) == 1 else ""


def _is_monthly(days: NDArray) -> bool:
    """Tell whether the dates are the firsts of nearly all the months in their span."""
    months = days.astype("M8[D]").astype("M8[M]")
    are_firsts = (months.astype("M8[D]").astype(int) == days).all()
    return bool(are_firsts and len(days) >= 0.9 * (np.ptp(months.astype(int)) + 1))


def _keeps_to_some_days(days: NDArray) -> bool:
    """Tell whether many dates, of several months, avoid a whole week of each."""
    months = days.astype("M8[D]").astype("M8[M]")
    of_month = days - months.astype("M8[D]").astype(int)
    is_many = len(days) >= _ENOUGH_DAYS and len(np.unique(months)) > 1
    gaps = np.diff(np.unique(of_month), append=of_month.min() + 31)
    return bool(is_many and np.ptp(of_month) and gaps.max() > 7 and np.ptp(days) > 62)


def _are_times_of_day(texts: Iterable[str]) -> bool:
    return all(
        TIME.fullmatch(text.lower()) and (parse_duration(text) or 0) <= DAY
        for text in texts
    )


def _few_are_unread(ballot: Ballot, read: set[str]) -> bool:
    unread = [t for t in ballot.by_row if t not in read and t not in ZERO]
    return sum(map(has_digit, unread)) <= max(1, _SHARE_UNREAD * len(ballot.by_row))


def _markers(column: Column, unread: Iterable[str]) -> tuple[str, ...]:
    """Return the words that recur among the dates, and so are meant."""
    words = [
        t
        for t in unread
        if column.filled[t] >= FEWEST_ROWS_TO_KEEP and not has_digit(t)
    ]
    words.sort(key=lambda text: (-column.filled[text], text))
    return tuple(text.casefold() for text in words[:MOST_TEMPLATES])
