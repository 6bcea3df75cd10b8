"""A parsed table to the matrix of floats that a network's inputs are scaled from."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from itertools import pairwise
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.utils import gen_batches

from skrobust._table.encode.categories import FEWEST_ROWS_TO_KEEP, MOST_INDICATORS
from skrobust._table.encode.cycles import DateEncoding
from skrobust._table.encode.features import Feature
from skrobust._table.encode.readings import Encoding, encoded, fit_encoding, levels_in
from skrobust._table.encode.tags import MOST_TAGS
from skrobust._table.encode.targets import Supervision
from skrobust._table.parse.durations import DAY
from skrobust._table.parse.labels import LabelFormat
from skrobust._table.parse.numbers import NumberFormat
from skrobust._table.parse.reader import Format, TableReader
from skrobust._table.parse.table import Table

# 16 GiB, in float64.
MOST_INDICATOR_CELLS = 2**31
_ROWS_PER_CHUNK = 2048


@dataclass(frozen=True)
class TableEncoder:
    """An encoding for each input column, or None if it is ignored.

    `gaps` pairs each date column with the one before it: the time between two dates
    is often tiny beside their range, so a network could not find it. `names`,
    `sources` and `roles` describe the columns of the matrix.
    """

    encodings: tuple[Encoding | None, ...]
    gaps: tuple[tuple[int, int], ...]
    names: tuple[str, ...]
    sources: NDArray
    roles: tuple[str, ...]

    @classmethod
    def fit(
        cls,
        reader: TableReader,
        table: Table,
        target: NDArray,
        weight: NDArray | None,
        folds: NDArray,
        is_original: NDArray | None = None,
        keeps_rare_levels: bool = False,
    ) -> tuple[Self, NDArray]:
        """Also return the training matrix, in which no row has seen its fold's y.

        `target` holds class indices of shape (n_rows,), or floats of shape
        (n_rows, n_outputs). `is_original` leaves out the later copies of a row.
        """
        check_size(reader.formats, len(table))
        # A mean of 1, so that the weights' unit does not change what is rare.
        weight = np.ones(len(table)) if weight is None else weight / weight.mean()
        supervision = cache(
            lambda: Supervision.fit(
                target, weight, folds, is_original, keeps_rare_levels
            )
        )
        encodings: list[Encoding | None] = []
        features: list[tuple[int, Feature]] = []
        columns: tuple[Any, ...] = table.columns
        for source, found in enumerate(reader.formats):
            if found.kind == "ignored":
                encodings.append(None)
                continue
            encoding, made = fit_encoding(
                reader.names[source], found, columns[source], weight, supervision
            )
            encodings.append(encoding)
            features += [(source, feature) for feature in made]
        dates = [i for i, e in enumerate(encodings) if isinstance(e, DateEncoding)]
        gaps = tuple(pairwise(dates))
        for first, second in gaps:
            name = f"{reader.names[second]}: days since {reader.names[first]}"
            gap = _days_between(columns[first], columns[second])
            features.append((second, Feature(name, "measure", gap)))
        if not features:
            raise ValueError(
                "X holds only categories whose levels are each in under "
                f"{FEWEST_ROWS_TO_KEEP} distinct rows, which is too few to learn from."
            )
        sources, made_in_all = zip(*features, strict=True)
        names, roles, *_ = zip(*made_in_all, strict=True)
        encoder = cls(tuple(encodings), gaps, names, np.array(sources), roles)
        # Fill a few rows at a time, which stay in the cache from column to column.
        matrix = np.empty((len(table), len(names)))
        for rows in gen_batches(len(table), _ROWS_PER_CHUNK):
            for index, (_, _, values, codes) in enumerate(made_in_all):
                matrix[rows, index] = values[rows if codes is None else codes[rows]]
        return encoder, matrix

    @property
    def is_number(self) -> NDArray:
        """The columns that are a "number" input column, and so may be perturbed."""
        return self._has_role("number")

    @property
    def is_scaled(self) -> NDArray:
        """The columns that need scaling. The others must be used as they are."""
        return self._has_role("number", "measure")

    @property
    def wants_ramps(self) -> NDArray:
        """The columns that hold a quantity."""
        return self._has_role("number", "measure", "score")

    @property
    def trends(self) -> list[tuple[int, int, DateEncoding]]:
        """Each column of dates whose trend was judged, with that trend's feature."""
        return [
            (column, int(np.argmax(self.sources == column)), date)
            for column, date in enumerate(self.encodings)
            if isinstance(date, DateEncoding) and date.goes_on is not None
        ]

    @property
    def uses_target(self) -> bool:
        levels = map(levels_in, self.encodings)
        return any(each and each.statistics for each in levels)

    def transform(self, table: Table) -> NDArray:
        """Return the matrix of rows that were not in training."""
        columns: tuple[Any, ...] = table.columns
        blocks: list[NDArray] = []
        for encoding, cells in zip(self.encodings, columns, strict=True):
            if encoding:
                blocks += encoded(encoding, cells)
        blocks += [_days_between(columns[i], columns[j])[:, None] for i, j in self.gaps]
        matrix = np.empty((len(table), len(self.names)))
        return np.concatenate(blocks, axis=1, out=matrix)

    def _has_role(self, *roles: str) -> NDArray:
        return np.array([role in roles for role in self.roles])


def _days_between(first: NDArray, second: NDArray) -> NDArray:
    return (second - first) / DAY


def _most_indicators(found: Format) -> int:
    if isinstance(found, LabelFormat):
        return min(found.n_levels, MOST_INDICATORS) + MOST_TAGS * bool(found.separator)
    return MOST_INDICATORS * (isinstance(found, NumberFormat) and found.is_code)


def check_size(formats: Sequence[Format], n_rows: int) -> None:
    widths = list(filter(None, map(_most_indicators, formats)))
    if n_rows * (width := sum(widths)) > MOST_INDICATOR_CELLS:
        raise ValueError(
            f"X has {len(widths):,} columns of categories or text. Their {width:,} "
            f"indicators in {n_rows:,} rows would pass the limit of "
            f"{MOST_INDICATOR_CELLS:,} cells. Drop some columns, or train on chunks "
            f"of at most {MOST_INDICATOR_CELLS // width:,} rows with partial_fit."
        )
