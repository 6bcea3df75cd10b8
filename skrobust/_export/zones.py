"""A time zone's rules, as a table in the graph."""

import numpy as np
from numpy.typing import NDArray

from skrobust._export.graph import Value
from skrobust._table.parse.durations import DAY
from skrobust._table.parse.zones import (
    LOOK_UP_RANGE,
    QUARTER_HOUR,
    parse_offset,
    wall_clock,
)

# From 2100 on every zone follows one rule, and the calendar repeats in 400 years.
_YEAR_2100 = 47_482 * DAY
_CALENDAR_CYCLE = 146_097 * DAY
# No zone has changed its clocks, and changed them back, within so short a time.
_SHORTEST_SEASON = 4 * DAY


def on_the_clocks(utc_seconds: Value, zone: str, since: float) -> Value:
    """Do what `wall_clock` does."""
    if (offset := parse_offset(zone)) is not None:
        return utc_seconds + offset
    instants = utc_seconds.replace(utc_seconds.isnan(), 0).clip(since, LOOK_UP_RANGE[1])
    cycles = ((instants - _YEAR_2100) / _CALENDAR_CYCLE).op("Floor").at_least(0)
    instants -= cycles * _CALENDAR_CYCLE
    starts = np.r_[since, _changes(zone, since)]
    offsets = instants.like(wall_clock(starts, zone) - starts)
    return utc_seconds + offsets.take(_last_not_after(starts, instants))


def _changes(zone: str, since: float) -> NDArray:
    """Return the instants at which the zone's offset changes, by bisection."""

    def offsets(instants: NDArray) -> NDArray:
        return wall_clock(instants, zone) - instants

    days = np.arange(since, _YEAR_2100 + _CALENDAR_CYCLE, _SHORTEST_SEASON, dtype=float)
    changed = np.flatnonzero(np.diff(offsets(days)))
    before, after = days[changed], days[changed + 1]
    while (after - before > QUARTER_HOUR).any():
        middle = (before + after) // (2 * QUARTER_HOUR) * QUARTER_HOUR
        is_early = offsets(middle) == offsets(before)
        before, after = np.where(is_early, [middle, after], [before, middle])
    return after


def _last_not_after(starts: NDArray, instants: Value) -> Value:
    """Search by halves, which needs no matrix of rows by changes."""
    n_steps = len(starts).bit_length()
    padded = instants.like(np.r_[starts, np.full(2**n_steps - len(starts), np.inf)])
    place = instants.graph.constant(0)
    for step in reversed(range(n_steps)):
        further = place + 2**step
        place = place.replace(padded.take(further) <= instants, further)
    return place
