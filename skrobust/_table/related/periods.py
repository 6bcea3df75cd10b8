"""Rows in time: whether a table is in date order, and the periods that it spans."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray
from scipy.stats import rankdata

from skrobust._table.parse.dates import DateFormat
from skrobust._table.parse.durations import DAY, HOUR
from skrobust._table.parse.numbers import NumberFormat
from skrobust._table.parse.reader import TableReader
from skrobust._table.parse.stamps import stamp_seconds
from skrobust._table.parse.table import Table

FEWEST_PERIODS = 10
# Not 1, as records arrive a little late.
_IN_ORDER = 0.98
_FEWEST_DATES = 5
_LENGTHS = {
    "years": 365.2425 * DAY,
    "quarters": 365.2425 / 4 * DAY,
    "months": 365.2425 / 12 * DAY,
    "weeks": 7 * DAY,
    "days": DAY,
    "hours": HOUR,
    "minutes": 60,
}


def dates_in(reader: TableReader | None, rows: object) -> Iterator[tuple[int, NDArray]]:
    """Yield the position and the seconds of each column that has dates."""
    if reader is None or not isinstance(rows, Table):
        return
    for position, found in enumerate(reader.formats):
        cells = rows.columns[position]
        if not isinstance(cells, np.ndarray):
            continue
        if isinstance(found, NumberFormat) and found.stamp:
            cells = stamp_seconds(cells, found.stamp)
        elif not isinstance(found, DateFormat):
            continue
        if not np.isnan(cells).all():
            yield position, cells


def is_in_order(seconds: NDArray) -> bool:
    """Tell whether the rows run from the earliest to the latest, or the other way."""
    dated = seconds[~np.isnan(seconds)]
    if 2 * len(dated) <= len(seconds) or len(np.unique(dated)) < _FEWEST_DATES:
        return False
    ranks = rankdata(dated)
    in_order = np.sort(ranks)
    likeness = (np.corrcoef(ranks, each)[0, 1] for each in (in_order, in_order[::-1]))
    return bool(max(likeness) >= _IN_ORDER)


def latest_rows(times: NDArray, fraction: float) -> NDArray:
    """Mark about that share of the rows. Those of one instant stay together."""
    instants, counts = np.unique(times[~np.isnan(times)], return_counts=True)
    n_from = counts[::-1].cumsum()[::-1]
    first = 1 + np.abs(n_from[1:] - fraction * len(times)).argmin()
    return times >= instants[first]


def periods_of(seconds: NDArray) -> tuple[NDArray, str]:
    """Number the rows by the longest periods of which there are enough, and name them.

    Longer ones are more nearly independent. Blanks make a period of their own.
    """
    since = seconds - np.nanmin(seconds)
    for name, length in _LENGTHS.items():
        periods = np.unique(since // length, return_inverse=True)[1]
        n_periods = periods.max() + 1
        if n_periods >= min(FEWEST_PERIODS, len(np.unique(since))):
            return periods, name
    return periods, name
