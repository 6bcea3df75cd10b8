"""Which columns leave the training range, or bring new levels, beyond chance."""

import math
from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.stats import hypergeom

from skrobust._model.fitted import FittedModel
from skrobust._model.summary import count_blanks
from skrobust._render.numbers import as_date, percent
from skrobust._render.quoting import as_shown
from skrobust._render.text import as_name
from skrobust._table.encode.categories import LOG_COUNT_UNIT, LabelEncoding
from skrobust._table.encode.cycles import DateEncoding
from skrobust._table.encode.readings import levels_in
from skrobust._table.feature_map import FeatureMap
from skrobust._table.parse.labels import Labels
from skrobust._table.related.copies import first_copies

#: How often, at most, fresh rows of the training population should get a warning from
#: here, and as often from the search for shifts.
FALSE_ALARM_RATE = 0.01
_LEVELS_SHOWN = 2
#: With many rows any rise in the share of blanks is beyond chance.
_MORE_BLANKS = 0.05
#: In the order in which `Coverage.excursions` counts them.
_SIDES: tuple[Literal["below", "above", "blank"], ...] = "below", "above", "blank"


class Excursion(NamedTuple):
    """Some rows of one column, and the chance of as many among fresh rows."""

    #: The column's position, and the name of its feature or else its own.
    source: int
    column: str
    kind: Literal["below", "above", "blank", "more blanks", "new levels"]
    rows: int
    chance: float
    #: The end of the training range that they pass, or training's share of blanks.
    limit: float = np.nan
    is_date: bool = False
    #: The commonest new levels, and how many there are.
    levels: Sequence[str] = ()
    n_levels: int = 0

    @property
    def detail(self) -> str:
        if self.kind == "new levels":
            shown = ", ".join(as_name(level or "blank") for level in self.levels)
            more = ", ..." if self.n_levels > len(self.levels) else ""
            return f"has a new level ({shown}{more})"
        if self.kind == "blank":
            return "is blank, as it never was in training,"
        if self.kind == "more blanks":
            return f"is blank, as it was in {percent(self.limit)} of training,"
        if self.is_date:
            side = "before its first" if self.kind == "below" else "after its last"
            return f"is {side} training date, {as_date(self.limit)},"
        end = "minimum" if self.kind == "below" else "maximum"
        return f"is {self.kind} its training {end} of {as_shown(self.limit)}"


def chance_of(excursions: int | NDArray, m: int, n: int, rare: int = 0) -> Any:
    """Return the chance of so many among m fresh rows, after n training rows.

    `rare` of the training rows would have been excursions too, had they come later.
    """
    return hypergeom.sf(excursions - 1, m + n, m, excursions + min(rare, n))


def find_excursions(
    model: FittedModel, rows: Any, n_distinct: float, draws: float
) -> list[Excursion]:
    """`rows` are read, and independent.

    Training had `n_distinct` rows that are no copies, which make so many `draws`.
    """
    feature_map, coverage = model.feature_map, model.summary.coverage
    n = max(round(min(coverage.columns["rows"], draws)), 1)
    n_encoded = max(round(min(coverage.columns["encoded_rows"], draws)), 1)
    is_quantity, in_table = feature_map.is_number, []
    if feature_map.encoder:
        is_quantity = feature_map.encoder.is_scaled
        in_table = _dates_and_levels(
            feature_map,
            rows,
            n_encoded,
            min(coverage.columns["encoded_rows"], n_distinct),
        )
    level = FALSE_ALARM_RATE / max(3 * is_quantity.sum() + len(in_table), 1)

    counts, blanks = (
        np.zeros((3, len(is_quantity)), int),
        np.zeros(len(is_quantity), int),
    )
    for piece in map(feature_map.encode, feature_map.in_pieces(rows)):
        counts += is_quantity * coverage.excursions(piece)
        blanks += is_quantity * count_blanks(piece)
    distinct, inverse = np.unique(counts.ravel(), return_inverse=True)
    chances = np.where(distinct, chance_of(distinct, rows.shape[0], n), 1)
    chances = chances[inverse].reshape(counts.shape)
    found, names = [], feature_map.feature_names
    for side, feature in np.argwhere(chances < level):
        count, chance = int(counts[side, feature]), chances[side, feature]
        limit = coverage.columns["high" if side else "low"][feature]
        place = int(feature_map.sources[feature]), names[feature]
        found.append(Excursion(*place, _SIDES[side], count, chance, limit))
    if np.any(trained := coverage.columns.get("blank_rows", 0)):
        shares = trained / coverage.columns["rows"]
        # A date has several features, which are blank together.
        is_first = first_copies(feature_map.sources)
        for feature in np.flatnonzero(is_first & (blanks > 0) & (shares > 0)):
            source = int(feature_map.sources[feature])
            place = source, feature_map.column_names[source]
            in_table.append(
                _more_blanks(place, blanks[feature], rows.shape[0], shares[feature], n)
            )
    found += [each for each in in_table if each.chance < level]
    return found


def _dates_and_levels(
    feature_map: FeatureMap, table: Any, n: int, n_rows: float
) -> list[Excursion]:
    """Features hide new levels and later dates, so these are found in the table.

    Training had `n_rows` distinct rows, which make `n` independent draws.
    """
    assert feature_map.encoder is not None
    found = []
    for place in enumerate(feature_map.column_names):
        index = place[0]
        encoding, column = feature_map.encoder.encodings[index], table.columns[index]
        if isinstance(column, Labels) and (levels := levels_in(encoding)):
            labels = column.compact()
            if table.kinds[index] == "category":
                found.append(_new_levels(place, levels, labels, n, n_rows))
            # A category's first blanks are a new level.
            if levels.blank_rows or (levels.blank_rows == 0 and levels.text):
                n_blank = np.array([not text for text in labels.texts])[
                    labels.codes
                ].sum()
                share = min(levels.blank_rows / n_rows, 1)
                found.append(_more_blanks(place, n_blank, len(labels), share, n))
        elif isinstance(encoding, DateEncoding):
            counts = np.sum(column < encoding.start), np.sum(column > encoding.end)
            for side, limit in enumerate([encoding.start, encoding.end]):
                count = int(counts[side])
                chance = chance_of(count, len(column), n) if count else 1
                found.append(
                    Excursion(*place, _SIDES[side], count, chance, limit, True)
                )
    return found


def _more_blanks(
    place: tuple[int, str], n_blank: int, m: int, share: float, n: int
) -> Excursion:
    chance = 1.0
    if n_blank / m > share + _MORE_BLANKS:
        chance = chance_of(n_blank, m, n, math.ceil(share * n))
    return Excursion(*place, "more blanks", int(n_blank), chance, share)


def _new_levels(
    place: tuple[int, str],
    encoding: LabelEncoding,
    labels: Labels,
    n: int,
    n_rows: float,
) -> Excursion:
    """Levels that training hardly met tell how often new ones are to come."""
    if encoding.rare_rows is not None:
        rare = math.ceil(encoding.rare_rows / n_rows * n)
    else:  # The sizes that 0.2.0 kept are weighted.
        sizes = n * encoding.one_hot.shares
        if statistics := encoding.statistics:
            sizes = np.expm1(LOG_COUNT_UNIT * statistics.values[:-1, -1])
        rare = round(float(sizes[sizes < 2.5].clip(min=1).sum()))
    counts = np.bincount(labels.codes, minlength=len(labels.keys))
    counts[encoding.knows(labels.keys)] = 0
    commonest = np.argsort(-counts, kind="stable")[:_LEVELS_SHOWN]
    shown = [labels.texts[level] for level in commonest if counts[level]]
    n_new, n_levels = int(counts.sum()), int(np.count_nonzero(counts))
    chance = chance_of(n_new, len(labels), n, rare) if n_new else 1
    return Excursion(
        *place, "new levels", n_new, chance, levels=shown, n_levels=n_levels
    )
