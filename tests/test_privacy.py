"""One row leaves no trace of its own in a saved model."""

import pickle

import numpy as np
import pandas as pd
import pytest
from helpers import SEED, quick_regressor, short_fits
from numpy.testing import assert_array_equal

from skrobust import to_onnx
from skrobust._table.parse.labels import level_keys

pytestmark = short_fits
N = 400


@pytest.mark.parametrize("n_copies", [1, 4])
@pytest.mark.parametrize("n_contacts", [21, 180])
@pytest.mark.parametrize("n_rows_each", [1, 2])
def test_a_rare_level_is_like_an_unknown_one(
    n_contacts, n_rows_each, n_copies, tmp_path
):
    rng = np.random.default_rng(SEED)
    emails = [f"person{n:x}z@example.org" for n in range(n_contacts)]
    contact = emails * n_rows_each + [None] * (N - n_contacts * n_rows_each)
    X = pd.DataFrame(
        {"contact": contact, "age": rng.normal(size=N), "size": rng.normal(size=N)}
    )
    rows = np.arange(N).repeat(n_copies)
    model = quick_regressor(max_iter=2, b_M=3).fit(
        X.iloc[rows], rng.normal(size=N)[rows]
    )
    assert_array_equal(
        model.encode(X[:n_contacts]), model.encode(X[:n_contacts].assign(contact="new"))
    )
    saved = pickle.dumps(model)
    if n_copies == n_rows_each == 1:
        to_onnx(model, tmp_path / "model.onnx")
        saved += (tmp_path / "model.onnx").read_bytes()
    assert b"example.org" not in saved
    assert not any(key.tobytes() in saved for key in level_keys(emails))


def test_a_small_table_learns_its_rare_levels_without_their_names():
    X = pd.DataFrame({"name": ["Ann", "Bob", "Cyd", "Cyd", "Cyd"], "x": range(5)})
    model = quick_regressor(max_iter=2, b_M=3).fit(X, range(5))
    assert len(np.unique(model.encode(X)[:, :-1], axis=0)) == 3
    saved = pickle.dumps(model)
    assert [name.encode() in saved for name in ("=Ann", "=Bob", "=Cyd")] == [
        False,
        False,
        True,
    ]
