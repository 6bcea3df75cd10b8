"""Each column in the wild is learnt, and read alike by every library and by ONNX."""

from functools import cache

import numpy as np
import onnxruntime
import pandas as pd
import polars as pl
import pytest
from columns.in_the_wild import COLUMNS
from helpers import SEED, quick_regressor, regressor, short_fits
from numpy.testing import assert_allclose, assert_array_equal

from skrobust import to_onnx

pytestmark = short_fits
N_TRAINING = 600


@cache
def drawn(name):
    """Return the columns and y, of 600 rows to learn from and 200 more."""
    rng = np.random.default_rng(SEED)
    cells, values = COLUMNS[name][0](rng, N_TRAINING + 200)
    y = values / values.std() + 0.1 * rng.normal(size=len(values))
    return {name: cells, "noise": rng.normal(size=len(y))}, y


@pytest.mark.parametrize("name", COLUMNS)
def test_it_is_learnt(name):
    columns, y = drawn(name)
    X = pd.DataFrame(columns)
    model = regressor(n_members=1, b_M=10.0).fit(X[:N_TRAINING], y[:N_TRAINING])
    assert model.column_kinds_[0] == COLUMNS[name][1]
    assert model.score(X[N_TRAINING:], y[N_TRAINING:]) > 0.85

    polars = pl.DataFrame(columns)
    twin = quick_regressor(max_iter=1, b_M=1).fit(polars[:N_TRAINING], y[:N_TRAINING])
    assert_array_equal(twin.encode(polars), model.encode(X))
    assert_array_equal(model.encode(polars[-1:]), model.encode(X)[-1:])


@pytest.mark.parametrize(
    "name", [name for name in COLUMNS if COLUMNS[name][1] != "date"]
)
def test_it_is_exported(name, tmp_path):
    columns, y = drawn(name)
    X = pd.DataFrame(columns)
    model = quick_regressor(max_iter=1, b_M=10).fit(X[:N_TRAINING], y[:N_TRAINING])
    to_onnx(model, tmp_path / "model.onnx")
    session = onnxruntime.InferenceSession(tmp_path / "model.onnx")
    X = X[N_TRAINING:].reindex(range(N_TRAINING, len(y) + 1))  # The last row is blank.
    wanted, _ = session.get_inputs()
    if wanted.type == "tensor(string)":
        cells = ["|".join(c) if isinstance(c, list) else c for c in X[name].fillna("")]
        sent = np.array(cells, dtype=object)
    else:
        sent = model.encode(X)[:, 0]
    (predictions,) = session.run(None, {name: sent, "noise": X["noise"].to_numpy()})
    # Words are scored in float32.
    tolerance = 1e-5 if COLUMNS[name][1] == "text" else 1e-10
    assert_allclose(predictions, model.predict(X), tolerance, tolerance)
