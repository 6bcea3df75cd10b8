"""Training a clone on some of a report's rows, and holding the others out."""

from typing import Any, NamedTuple, Self

import narwhals.stable.v1 as nw
import numpy as np
from numpy.typing import NDArray
from sklearn.model_selection import TimeSeriesSplit, train_test_split
from sklearn.utils import _safe_indexing, check_consistent_length, indexable

from skrobust._report.subject import read_afresh
from skrobust._table.related import periods
from skrobust._table.related.copies import copy_groups
from skrobust._table.related.groups import group_keys, numbered
from skrobust._table.related.sketch import sketch_hashes
from skrobust._table.related.splits import united
from skrobust._table.validation import check_weights


class Given(NamedTuple):
    """X, y and groups as the user gave them, and positive weights."""

    X: Any
    y: Any
    weight: NDArray | None
    n_rows: int
    groups: Any = None
    keys: NDArray | None = None
    #: Whether these are the latest rows of a table, and their seconds if it has dates.
    are_latest: bool = False
    seconds: NDArray | None = None

    @classmethod
    def of(cls, X: Any, y: Any, sample_weight: Any, groups: Any) -> Self:
        """Check the weights and the groups, and drop the rows of weight zero."""
        X, y, groups = indexable(X, y, groups)
        check_consistent_length(X, y)
        n_rows = y.shape[0] if hasattr(y, "shape") else len(y)
        weight = check_weights(sample_weight, np.empty(n_rows))
        given = cls(X, y, weight, n_rows, groups, group_keys(groups, n_rows))
        if weight is None or weight.all():
            return given
        return given.take(np.flatnonzero(weight))

    def take(self, rows: NDArray) -> Self:
        parts = self.X, self.y, self.weight, self.groups, self.keys
        X, y, weight, groups, keys = (_take(part, rows) for part in parts)
        return type(self)(X, y, weight, len(rows), groups, keys)


def split(
    estimator: Any, given: Given, fraction: float, random_state: Any
) -> tuple[Given, Given]:
    """Return training and held-out rows: whole groups, the latest rows, or any rows.

    All copies of a row go to one side, unless time parts them.
    """
    read = read_afresh(estimator, given.X)
    if given.keys is None:
        dates = periods.dates_in(read.reader.table, read.rows) if read else ()
        seconds = next((each for _, each in dates if periods.is_in_order(each)), None)
        parameters = estimator.get_params().values()
        if seconds is not None or any(
            isinstance(p, TimeSeriesSplit) for p in parameters
        ):
            times = np.arange(float(given.n_rows)) if seconds is None else seconds
            is_latest = periods.latest_rows(times, fraction)
            training, latest = _parts(given, is_latest)
            return training, latest._replace(
                are_latest=True, seconds=_take(seconds, np.flatnonzero(is_latest))
            )

    units = np.arange(given.n_rows)
    if read:
        # The numbers follow the rows' hashes, so the split depends neither on their
        # order nor on whether one is repeated or weighted.
        alike = read.reader.likeness.of(read.rows)
        units = numbered(
            numbered(sketch_hashes(alike)) * len(units) + copy_groups(alike)
        )
    if given.keys is not None:
        units = united(numbered(given.keys), units)
        if not units.any():
            raise ValueError(
                "All rows are in one group, or in groups that share copies of rows, so "
                "none can be held out from a model of the others."
            )
    n_units = units.max() + 1
    held_out = train_test_split(
        np.arange(n_units),
        test_size=max(int(fraction * n_units), 1),
        random_state=random_state,
    )[1]
    return _parts(given, np.isin(units, held_out))


def _parts(given: Given, is_held_out: NDArray) -> tuple[Given, Given]:
    training, unseen = np.flatnonzero(~is_held_out), np.flatnonzero(is_held_out)
    return given.take(training), given.take(unseen)


def _take(table: Any, rows: NDArray) -> Any:
    if table is None:
        return None
    # scikit-learn 1.6 cannot index an Arrow table.
    arrow = nw.dependencies
    if arrow.is_pyarrow_table(table) or arrow.is_pyarrow_chunked_array(table):
        return table.take(rows)
    return _safe_indexing(table, rows)
