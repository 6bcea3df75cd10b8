"""Encodings of the levels of a category, or of a text."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from skrobust._table.encode.features import Feature
from skrobust._table.encode.targets import Supervision
from skrobust._table.encode.text import TextScores
from skrobust._table.parse.cells import shorten
from skrobust._table.parse.labels import Labels

# This and the next two did well on the benchmark's raw tables, and are not tuned.
MOST_INDICATORS = 24
# Where not every level can have an indicator, one needs this many rows.
_FEWEST_ROWS = 5
# A level's mean is shrunk as if it had this many more rows at the overall mean.
_PRIOR_ROWS = 5.0
# A fixed unit. The column's own spread can be just that of one level between folds.
LOG_COUNT_UNIT = 4.0
#: A level of fewer distinct rows could be one person's. It is kept in no form.
FEWEST_ROWS_TO_KEEP = 3
# A network gives away the rows of a smaller table anyway, and needs every level of it.
_SMALL_TABLE = 30
# If other folds know the levels of fewer rows, the column only names their groups.
_LEAST_SHARE_KNOWN = 0.02


@dataclass(frozen=True)
class OneHot:
    """Indicators of the commonest levels, whose `keys` are sorted.

    Any other level gets their `shares` of the training rows. That puts it amid the
    known levels, where all zeros would be a point that the network has never seen.
    Two levels need only one indicator.
    """

    keys: NDArray
    shares: NDArray
    is_binary: bool

    @classmethod
    def fit(
        cls,
        row_keys: NDArray,
        weight: NDArray,
        keep_rare: bool,
        may_keep: NDArray | None = None,
    ) -> Self:
        """`may_keep` marks levels, in the order of their keys."""
        keys, codes = np.unique(row_keys, return_inverse=True)
        totals = np.bincount(codes, weight)
        # Rounded, so that the order of the rows cannot break a tie.
        kept = np.argsort(-totals.round(6), kind="stable")
        kept = (kept if may_keep is None else kept[may_keep[kept]])[:MOST_INDICATORS]
        if not keep_rare:
            kept = kept[totals[kept].round(6) >= _FEWEST_ROWS]
        kept = np.sort(kept)
        return cls(keys[kept], totals[kept] / totals.sum(), len(keys) == len(kept) == 2)

    @property
    def indicated(self) -> NDArray:
        """The key of each column."""
        return self.keys[int(self.is_binary) :]

    @property
    def values(self) -> NDArray:
        """A row for each key, and a last one for any other level."""
        rows = np.eye(len(self.keys) + 1, len(self.keys))
        rows[-1] = self.shares
        return rows[:, int(self.is_binary) :]

    def transform(self, row_keys: NDArray) -> NDArray:
        return self.values[places_among(self.keys, row_keys)]


@dataclass(frozen=True)
class LevelStatistics:
    """For each level in the sorted `keys`, its mean summaries of y and its log count.

    `values` has one more row, of zeros, for a level that training did not have.
    """

    keys: NDArray
    values: NDArray

    @classmethod
    def fit(
        cls, labels: Labels, y: Supervision, is_text: bool = False
    ) -> tuple[Self, NDArray]:
        """Also return each row's values, from the rows of the other folds."""
        is_rare = y.distinct_rows(labels.codes, len(labels.keys)) < FEWEST_ROWS_TO_KEEP

        def statistics(without_fold: int | None) -> NDArray:
            counts, sums = y.totals(labels.codes, len(labels.keys), without_fold)
            # As if of all rows, or a level would seem commoner in `predict`.
            sizes = np.log1p(counts * len(labels) / (counts.sum() or 1.0))
            means = sums / (counts[:, None] + _PRIOR_ROWS)
            values = np.c_[means, sizes / LOG_COUNT_UNIT]
            if y.keeps_rare_levels:
                codes = labels.codes[y.folds != without_fold]
                values[np.bincount(codes, minlength=len(counts)) < 1 + is_text] = 0
            else:
                values[is_rare] = 0
            return values.astype(np.float32)

        held_out = np.empty((len(labels), len(y.names) + 1), dtype=np.float32)
        for fold in range(y.n_folds):
            rows = y.folds == fold
            held_out[rows] = statistics(fold)[labels.codes[rows]]
        values = statistics(None)
        known = values[:, -1] > 0
        if (
            np.mean(held_out[:, -1] > 0) < _LEAST_SHARE_KNOWN
            and not y.keeps_rare_levels
        ):
            # The network cannot learn what the means are worth, so it gets none.
            known[:], held_out[:] = False, 0
        with_unknown = np.pad(values[known], [(0, 1), (0, 0)])
        return cls(labels.keys[known], with_unknown), held_out

    def transform(self, row_keys: NDArray) -> NDArray:
        return self.values[places_among(self.keys, row_keys)]


@dataclass(frozen=True)
class LabelEncoding:
    """Indicators and, where they cannot cover the column, what y says of each cell."""

    one_hot: OneHot
    statistics: LevelStatistics | None = None
    text: TextScores | None = None
    #: The distinct training rows that were blank, and those whose level would have
    #: been new had they come later. None if 0.2.0 fitted the model.
    rare_rows: int | None = None
    blank_rows: int | None = None

    @classmethod
    def fit(
        cls,
        name: str,
        labels: Labels,
        is_text: bool,
        weight: NDArray,
        supervision: Callable[[], Supervision],
    ) -> tuple[Self, list[Feature]]:
        labels, y = labels.compact(), supervision()
        n_rows = y.distinct_rows(labels.codes, len(labels.keys))
        is_common = n_rows >= FEWEST_ROWS_TO_KEEP
        is_small = not is_text and len(labels.keys) <= MOST_INDICATORS
        may_keep = is_common | (n_rows.sum() < _SMALL_TABLE)
        one_hot = OneHot.fit(labels.row_keys, weight, is_small, may_keep)
        names = []
        for number, code in enumerate(labels.keys.searchsorted(one_hot.indicated)):
            if is_text:
                names.append(f"common text {number}")
            elif is_common[code]:
                names.append(shorten(labels.texts[code]))
            else:
                names.append(f"rare level {number}")
        blank_rows = int(n_rows[[not text for text in labels.texts]].sum())
        rare_rows = int(n_rows[n_rows <= FEWEST_ROWS_TO_KEEP].sum())
        places = places_among(one_hot.keys, labels.keys)[labels.codes]
        features = [
            Feature(f"{name}={level or 'blank'}", "code", values, places)
            for level, values in zip(names, one_hot.values.T, strict=True)
        ]
        if is_small:
            return cls(one_hot, None, None, rare_rows, blank_rows), features
        statistics, held_out = LevelStatistics.fit(labels, y, is_text)
        features += _statistics(name, y, held_out)
        if not len(statistics.keys):
            rare_rows = int(n_rows.sum())
        if not is_text:
            return cls(one_hot, statistics, None, rare_rows, blank_rows), features
        text, held_out = TextScores.fit(labels, y)
        features += [
            Feature(f"{name}: words' {summary}", "score", values)
            for summary, values in zip(y.names, held_out.T, strict=True)
        ]
        return cls(one_hot, statistics, text, rare_rows, blank_rows), features

    @classmethod
    def of_means(
        cls, name: str, labels: Labels, y: Supervision
    ) -> tuple[Self, list[Feature]]:
        """For a second reading, to which indicators of a few levels add only noise."""
        statistics, held_out = LevelStatistics.fit(labels, y)
        none = OneHot(labels.keys[:0], np.empty(0), is_binary=False)
        return cls(none, statistics), _statistics(name, y, held_out)

    def transform(self, labels: Labels) -> list[NDArray]:
        """Return blocks of the matrix's columns."""
        blocks = self.of_keys(labels.row_keys)
        if self.text:
            blocks.append(self.text.transform(labels))
        return blocks

    def knows(self, keys: NDArray) -> NDArray:
        known = self.one_hot.keys
        if self.statistics:
            known = np.union1d(known, self.statistics.keys)
        return np.isin(keys, known)

    def of_keys(self, keys: NDArray) -> list[NDArray]:
        blocks = [self.one_hot.transform(keys)]
        if self.statistics:
            blocks.append(self.statistics.transform(keys))
        return blocks


def _statistics(name: str, y: Supervision, held_out: NDArray) -> list[Feature]:
    names = [*(f"mean {summary}" for summary in y.names), "log count"]
    pairs = zip(names, held_out.T, strict=True)
    return [Feature(f"{name}: {each}", "score", values) for each, values in pairs]


def places_among(keys: NDArray, row_keys: NDArray) -> NDArray:
    """Return where each row's key is among the sorted `keys`, or -1."""
    places = keys.searchsorted(row_keys)
    places[places == keys.searchsorted(row_keys, side="right")] = -1
    return places
