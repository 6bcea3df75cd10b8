"""What a certificate is for: new rows, new groups, known values, or a period."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from skrobust._render.numbers import as_date, percent, rounded
from skrobust._render.text import as_name
from skrobust._report import say
from skrobust._report.rows.holdout import Grouping
from skrobust._report.rows.splitting import Given
from skrobust._report.subject import Read, View
from skrobust._table.encode.categories import MOST_INDICATORS
from skrobust._table.encode.cycles import DateEncoding
from skrobust._table.encode.readings import NumberEncoding, levels_in
from skrobust._table.parse.labels import Labels
from skrobust._table.parse.table import Table
from skrobust._table.related import periods
from skrobust._table.related.groups import numbered

_COLUMNS_NAMED = 3
# Not all, as the last training day may have rows on both sides.
_SHARE_LATER = 0.9
# Rows cluster if a column leaves them this share of the other columns' variance.
_SHARE_WITHIN = 0.05
_FEWEST_CLUSTERS, _ROWS_TO_JUDGE_BY, _MOST_COLUMNS = 10, 2000, 50


class Scope(NamedTuple):
    #: The independent draws, unless those are the rows.
    grouping: Grouping | None
    #: "" for groups, and else what the periods of a backtest are.
    periods: str
    #: The first and the last date of the rows, if they have dates.
    span: tuple[float, float] | None
    #: Columns of many values, which training had too.
    known: list[str]
    #: A column whose rows are nearly copies of each other, though not a group.
    cluster: str | None
    #: With groups, the rows of those that training had, and of those that it lacked.
    in_seen_group: NDArray | None = None
    in_new_group: NDArray | None = None

    @property
    def phrase(self) -> str:
        """What ends the sentence of a bound."""
        if self.periods:
            return (
                f"on average over new {self.periods}, if {self.periods} are "
                "independent and alike"
            )
        phrase = "on new rows like these"
        if self.grouping and self.grouping.cap is None:
            phrase = "on average over new groups like these"
        elif self.grouping:
            phrase = "on the rows of new groups like these"
        if self.known:
            names = ", ".join(map(as_name, self.known[:_COLUMNS_NAMED]))
            if n_more := len(self.known[_COLUMNS_NAMED:]):
                names += f" and {n_more} more column{'s' * (n_more > 1)}"
            phrase += f", with known values of {names}"
        return f"{phrase}, dated {self._dates}" if self.span else phrase

    @property
    def _dates(self) -> str:
        assert self.span is not None
        first, last = (as_date(end)[:10] for end in self.span)
        return first if first == last else f"{first} to {last}"

    def describe(self) -> say.Pieces:
        if self.cluster is not None:
            yield say.worry(
                f"Rows with the same {as_name(self.cluster)} are nearly copies, and "
                "the bounds count them as independent. Pass that column as groups, to "
                "fit and to the report, for bounds on new values of it."
            )
        if (grouping := self.grouping) is None:
            return
        n_units = grouping.of_row.max() + 1
        if self.periods:
            meaning = f"{self.periods} of the backtest"
            yield say.measured("ingredient", "holdout_periods", n_units, meaning)
            dates = f", dated {self._dates}" if self.span else ""
            yield say.certified(
                f"This is a backtest on rows that came after training{dates}. Later "
                "rows need not be like them, so no sample certifies the future."
            )
            return
        yield say.measured("ingredient", "holdout_groups", n_units, "held-out groups")
        if grouping.cap is None:
            yield say.fine_print(
                "In the bounds each group counts once, whatever its size, as the model "
                "remembers no groups of training, weighted alike, to take a cap from."
            )
            return
        meaning = "where a group's size is capped for the bounds"
        yield say.setting("ingredient", "group_cap", grouping.cap, meaning)
        sizes = np.bincount(grouping.of_row, grouping.weight)
        if lost := 1 - np.minimum(sizes, grouping.cap).sum() / sizes.sum():
            yield say.certified(
                f"The bounds count a group up to a size of {rounded(grouping.cap)}, "
                f"the largest in training. That cuts {percent(lost)} of these rows."
            )


def find_scope(views: Sequence[View], source: Read, given: Given) -> Scope:
    """`source` holds the user's own columns, which a Pipeline may hide from a model."""
    subject = views[0].subject
    weight = np.ones(given.n_rows) if given.weight is None else given.weight
    dates = [each for _, each in periods.dates_in(source.reader.table, source.rows)]
    seconds = given.seconds if given.are_latest else _later_dates(views[0])
    shown = seconds if seconds is not None else next(iter(dates), None)
    span = None if shown is None else (np.nanmin(shown), np.nanmax(shown))

    if given.keys is None and (given.are_latest or seconds is not None):
        if seconds is None:
            units = np.arange(given.n_rows) * periods.FEWEST_PERIODS // given.n_rows
            name = "stretches of rows"
        else:
            units, name = periods.periods_of(seconds)
        return Scope(Grouping(numbered(units), weight, None), name, span, [], None)

    levels = list(_levels(views[0]))
    known = [
        name
        for name, _, is_known, is_large in levels
        if is_large and is_known.mean() > 0.5
    ]
    if given.keys is None:
        cluster = _cluster(source)
        if (
            cluster is not None
            and cluster not in known
            and _lies_in_training(views[0], levels, cluster)
        ):
            known = [cluster, *known]
        return Scope(None, "", span, known, cluster)

    groups = numbered(given.keys)
    seen, new = np.zeros(len(groups), dtype=bool), np.ones(len(groups), dtype=bool)
    coverages = [each.subject.model.summary.coverage for each in views]
    remembered = [coverage.groups for coverage in coverages if coverage.groups]
    for trained in remembered:
        seen |= trained.had(given.keys)
        new &= trained.can_tell(given.keys)
    # Without groups in training, a column that holds them may still tell.
    for _, keys, is_known, _ in levels if not remembered else ():
        codes = numbered(keys)
        if (
            len(np.unique(codes * len(codes) + groups))
            == codes.max() + 1
            == groups.max() + 1
        ):
            seen |= is_known
    is_weighted_alike = (subject.largest_weight() is None) == (given.weight is None)
    caps = [trained.largest for trained in remembered if is_weighted_alike]
    grouping = Grouping(groups, weight, max(caps, default=None), bool(remembered))
    return Scope(grouping, "", span, known, None, seen, new & ~seen)


def _later_dates(view: View) -> NDArray | None:
    """Return a column's seconds if they come after all of training's."""
    feature_map = view.subject.model.feature_map
    for position, seconds in periods.dates_in(feature_map.reader.table, view.rows):
        assert feature_map.encoder is not None
        encoding = feature_map.encoder.encodings[position]
        trained = encoding.date if isinstance(encoding, NumberEncoding) else encoding
        assert isinstance(trained, DateEncoding)
        is_later = seconds[~np.isnan(seconds)] > trained.end
        if trained.end and is_later.mean() >= _SHARE_LATER:
            return seconds
    return None


class _Levels(NamedTuple):
    name: str
    keys: NDArray
    is_known: NDArray
    is_large: bool


def _levels(view: View) -> Iterator[_Levels]:
    """Yield the columns that the model reads as levels, with each row's key."""
    feature_map, rows = view.subject.model.feature_map, view.rows
    if feature_map.encoder is None or not isinstance(rows, Table):
        return
    columns = zip(feature_map.encoder.encodings, rows.columns, strict=True)
    for name, (encoding, cells) in zip(feature_map.column_names, columns, strict=True):
        if (levels := levels_in(encoding)) is None:
            continue
        if isinstance(cells, Labels):
            keys = cells.row_keys
        else:
            assert isinstance(encoding, NumberEncoding)
            assert cells is not None
            keys = encoding.code_keys(cells)
        n_known = len(levels.statistics.keys) if levels.statistics else 0
        yield _Levels(name, keys, levels.knows(keys), n_known > MOST_INDICATORS)


def _cluster(source: Read) -> str | None:
    """Return a column of names or whole numbers that all but fixes the measures."""
    reader, rows = source
    if len(rows.shape) != 2 or not isinstance(rows, Table | np.ndarray):
        return None
    rows = rows[:_ROWS_TO_JUDGE_BY]
    columns = rows.columns if isinstance(rows, Table) else rows.T
    candidates, measures = {}, []
    for position, cells in enumerate(columns[:_MOST_COLUMNS]):
        if isinstance(cells, Labels):
            candidates[position] = numbered(cells.row_keys)
        elif cells is None or cells.ndim > 1 or reader.kinds[position] != "number":
            continue
        elif not np.any(cells % 1 > 0):
            candidates[position] = numbered(cells)
        elif len(np.unique(cells)) >= _FEWEST_CLUSTERS:
            ranks = numbered(cells).astype(float)
            measures.append((ranks - ranks.mean()) / ranks.std())
    for position, codes in candidates.items() if len(measures) > 1 else ():
        sizes = np.bincount(codes)
        if min(len(sizes), len(codes) - len(sizes)) < _FEWEST_CLUSTERS:
            continue
        within = [
            len(codes) - np.sum(np.bincount(codes, z) ** 2 / sizes) for z in measures
        ]
        if np.quantile(within, 0.75) < _SHARE_WITHIN * (len(codes) - len(sizes)):
            return (
                f"x{position}" if reader.names is None else str(reader.names[position])
            )
    return None


def _lies_in_training(view: View, levels: list[_Levels], name: str) -> bool:
    """Tell whether training may have had most of these rows' values of a column."""
    model = view.subject.model
    for each in levels:
        if each.name == name:
            return bool(each.is_known.mean() > 0.5)
    names, ranges = model.feature_map.feature_names, model.summary.coverage.columns
    if name not in names or not ranges:
        return True
    feature = names.index(name)
    values = model.feature_map.encode(view.rows[:_ROWS_TO_JUDGE_BY])[:, feature]
    is_inside = (ranges["low"][feature] <= values) & (values <= ranges["high"][feature])
    return bool(is_inside.mean() > 0.5)
