from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from skrobust._fit import holding_out
from skrobust._fit.rows import Rows
from skrobust._table.sample import Sample


def numbered_rows(labels, n_columns=1, weight=None):
    index = np.arange(len(labels))
    inputs = np.broadcast_to(index[:, None], (len(labels), n_columns))
    sample = Sample(inputs, labels, None, groups=index)
    return Rows(inputs, labels, np.asarray, np.dtype(float), sample, index, weight)


@pytest.mark.parametrize("n_columns", [1, 50_000])
def test_batches_hold_every_row_once_in_the_order_that_was_taken(n_columns):
    numbers, order = np.arange(50.0), np.random.default_rng(0).permutation(50)
    rows = numbered_rows(numbers[:, None], n_columns, weight=numbers + 1)
    X, y, weight, _ = zip(*rows.take(order).batches(8), strict=True)
    assert [len(part) for part in y] == [8] * 6 + [2]
    assert_array_equal(np.vstack(y)[:, 0], order)
    assert_array_equal(np.vstack(X)[:, -1], order)
    assert_allclose(np.hstack(weight), order + 1)


def test_a_split_keeps_proportions_and_trains_on_a_lone_row():
    rows = numbered_rows(np.repeat([0, 1, 2], [80, 20, 1]))
    kept, held_out = holding_out.for_search(
        rows, SimpleNamespace(cv=None), np.random.default_rng(0)
    )
    assert sorted(np.r_[kept.index, held_out.index]) == list(range(101))
    assert np.bincount(rows.labels[held_out.index], minlength=3).tolist() == [16, 4, 0]
