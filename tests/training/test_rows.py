import numpy as np
import pytest
import torch

from skrobust._fit.rows import Batches, Rows
from skrobust._table.sample import Sample


def numbered_rows(n_rows, n_columns=1):
    numbers = torch.arange(n_rows, dtype=torch.float32)[:, None]
    weight = np.arange(n_rows) + 1.0
    return Rows(numbers.expand(-1, n_columns), numbers, weight, torch.device("cpu"))


@pytest.mark.parametrize("n_columns", [1, 50_000])
def test_each_epoch_holds_every_row_once_in_a_new_order(n_columns):
    batches = Batches(numbered_rows(50, n_columns), 8, np.random.default_rng(0))
    orders = []
    for _ in range(2):
        X, y, weight, _ = zip(*batches, strict=True)
        assert [len(part) for part in y] == [8] * 6 + [2]
        order = torch.cat(y)[:, 0]
        assert sorted(order) == list(range(50))
        assert torch.equal(torch.cat(X)[:, -1], order)
        torch.testing.assert_close(torch.cat(weight), (order + 1) / 25.5)
        orders.append(order)
    assert not torch.equal(*orders)


def test_a_split_keeps_proportions_and_trains_on_a_lone_row():
    strata = np.repeat([0, 1, 2], [80, 20, 1])
    numbers = torch.arange(101.0)[:, None]
    sample = Sample(numbers, strata, None, groups=np.arange(101))
    rows = Rows(numbers, torch.tensor(strata), None, torch.device("cpu"), sample=sample)
    kept, held_out = rows.split(20, np.random.default_rng(0))
    assert sorted(torch.cat([kept.X, held_out.X])[:, 0]) == list(range(101))
    assert np.bincount(held_out.y, minlength=3).tolist() == [16, 4, 0]
