"""Training a clone on some of a report's rows, and holding the others out."""

from typing import Any, NamedTuple, Self

import narwhals.stable.v1 as nw
import numpy as np
from numpy.typing import NDArray
from sklearn.model_selection import train_test_split
from sklearn.utils import _safe_indexing, check_consistent_length, indexable

from skrobust._report.rows.overlap import copied, is_short_list
from skrobust._report.rows.row_frequency import RowFrequencyModel
from skrobust._report.subject import read_afresh
from skrobust._table.sample import identity
from skrobust._table.validation import check_weights


class Given(NamedTuple):
    """X and y as the user gave them, and positive weights."""

    X: Any
    y: Any
    weight: NDArray | None
    n_rows: int

    @classmethod
    def of(cls, X: Any, y: Any, sample_weight: Any) -> Self:
        """Check the weights, and drop the rows of weight zero."""
        X, y = indexable(X, y)
        check_consistent_length(X, y)
        n_rows = y.shape[0] if hasattr(y, "shape") else len(y)
        weight = check_weights(sample_weight, np.empty(n_rows))
        given = cls(X, y, weight, n_rows)
        if weight is None or weight.all():
            return given
        return given.take(np.flatnonzero(weight))

    def take(self, rows: NDArray) -> Self:
        weight = None if self.weight is None else self.weight[rows]
        return type(self)(_take(self.X, rows), _take(self.y, rows), weight, len(rows))


def split(
    estimator: Any, given: Given, fraction: float, random_state: Any
) -> tuple[Given, Given]:
    """Return training and held-out rows, with all copies of a row on one side."""
    units = np.arange(given.n_rows)
    if read := read_afresh(estimator, given.X):
        rows = RowFrequencyModel(identity(read.rows))
        if len(rows.first) > 1 and not is_short_list(rows.counts, rows):
            # Copies get one number. The numbers follow the rows' hashes, so the split
            # depends neither on their order nor on whether one is repeated or weighted.
            leader = np.where(copied(rows)[rows.of_row], rows.first[rows.of_row], units)
            keys = rows.of_row * given.n_rows + leader
            units = np.unique(keys, return_inverse=True)[1]
    n_units = units.max() + 1
    held_out = train_test_split(
        np.arange(n_units),
        test_size=max(int(fraction * n_units), 1),
        random_state=random_state,
    )[1]
    is_held_out = np.isin(units, held_out)
    training, unseen = np.flatnonzero(~is_held_out), np.flatnonzero(is_held_out)
    return given.take(training), given.take(unseen)


def _take(table: Any, rows: NDArray) -> Any:
    # scikit-learn 1.6 cannot index an Arrow table.
    arrow = nw.dependencies
    if arrow.is_pyarrow_table(table) or arrow.is_pyarrow_chunked_array(table):
        return table.take(rows)
    return _safe_indexing(table, rows)
