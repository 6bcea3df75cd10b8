"""The cells of a batch whose like training never had."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from skrobust._model.fitted import FittedModel
from skrobust._table.encode.cycles import DateEncoding
from skrobust._table.encode.readings import levels_in
from skrobust._table.parse.cells import Column
from skrobust._table.parse.labels import Labels
from skrobust._table.parse.table import Table

UNREADABLE = "cannot be read"
_BELOW, _ABOVE = "below the training range", "above the training range"
_BLANK, _NEW = "blank, as it never was in training", "a level that is new, or was rare"
# Where this share of the rows has a rare level, as with names, a new one is not odd.
_OFTEN_NEW = 0.1


def odd_cells(
    model: FittedModel, rows: Any, columns: list[Column]
) -> Iterator[tuple[int, NDArray, str]]:
    """Yield a column's position, some of its rows, and what is odd about those."""
    is_unread = {}
    for j, column in enumerate(columns):
        if column.odd:
            texts, codes = column.distinct
            is_unread[j] = np.array([text in column.odd for text in texts])[codes]
            yield j, np.flatnonzero(is_unread[j]), UNREADABLE
    feature_map, ranges = model.feature_map, model.summary.coverage.columns
    if not ranges:
        return
    numbers: Iterator[tuple[int, NDArray]]
    if sparse.issparse(rows):
        # Only the stored cells, and only of the few columns that have an odd one.
        rows, has_odd = (
            rows.tocsc(),
            model.summary.coverage.excursions(rows).any(axis=0),
        )
        numbers = (
            (j, rows[:, [j]].toarray()[:, 0]) for j in np.flatnonzero(has_odd).tolist()
        )
    else:
        numbers = iter(
            rows.numbers().items() if isinstance(rows, Table) else enumerate(rows.T)
        )
    features = dict(
        zip(
            feature_map.sources[feature_map.is_number],
            np.flatnonzero(feature_map.is_number),
            strict=True,
        )
    )
    for j, values in numbers:
        low, high, was_blank = (
            ranges[key][features[j]] for key in ("low", "high", "blank")
        )
        yield j, np.flatnonzero(values < low), _BELOW
        yield j, np.flatnonzero(values > high), _ABOVE
        if not was_blank:
            yield (
                j,
                np.flatnonzero(
                    np.isnan(values) & np.logical_not(is_unread.get(j, False))
                ),
                _BLANK,
            )

    for j, encoding in enumerate(
        feature_map.encoder.encodings if feature_map.encoder else ()
    ):
        cells = rows.columns[j]
        if isinstance(encoding, DateEncoding):
            yield j, np.flatnonzero(cells < encoding.start), _BELOW
            yield j, np.flatnonzero(cells > encoding.end), _ABOVE
        elif (
            isinstance(cells, Labels)
            and rows.kinds[j] == "category"
            and (levels := levels_in(encoding))
        ):
            is_new = ~levels.knows(cells.row_keys)
            is_blank = np.array([not text for text in cells.texts])[cells.codes]
            if (levels.rare_rows or 0) <= _OFTEN_NEW * ranges["encoded_rows"]:
                yield j, np.flatnonzero(is_new & ~is_blank), _NEW
            if not levels.blank_rows:
                yield j, np.flatnonzero(is_new & is_blank), _BLANK
