"""Containers, and input that must be refused."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from helpers import SEED, quick_regressor, regressor, short_fits
from numpy.testing import assert_array_equal
from scipy import sparse

from skrobust._table.scaling import FilledSparse

pytestmark = short_fits


def read_only_memmap(X, folder):
    np.save(folder / "X.npy", X)
    return np.load(folder / "X.npy", mmap_mode="r")


def csr_with_split_cells(X, _):
    half = sparse.csr_array(X / 2)
    cells = half.data.repeat(2), half.indices.repeat(2), half.indptr * 2
    return sparse.csr_array(cells, shape=X.shape)


CONTAINERS = {
    "list": lambda X, _: X.tolist(),
    "float32": lambda X, _: X.astype(np.float32),
    "int": lambda X, _: X.astype(int),
    "pandas": lambda X, _: pd.DataFrame(X, columns=list("abc")),
    "pandas Int64": lambda X, _: pd.DataFrame(X).astype("Int64"),
    "pandas Float32": lambda X, _: pd.DataFrame(X).astype("Float32"),
    "pandas digits as text": lambda X, _: pd.DataFrame(X).astype(str),
    "polars": lambda X, _: pl.DataFrame(X, schema=list("abc")),
    "csr_matrix": lambda X, _: sparse.csr_matrix(X),
    "csc_array": lambda X, _: sparse.csc_array(X.astype(np.float32)),
    "csr with split cells": csr_with_split_cells,
    "memmap": read_only_memmap,
    "fortran": lambda X, _: np.asfortranarray(X),
    "reversed view": lambda X, _: X[::-1, ::-1].copy()[::-1, ::-1],
}


@pytest.mark.parametrize("n_rows", [60, 300])
@pytest.mark.parametrize("container", CONTAINERS)
def test_the_same_values_give_the_same_predictions(linear, container, n_rows, tmp_path):
    X, y = np.round(4 * linear[0][:n_rows]), linear[1][:n_rows]
    other = CONTAINERS[container](X, tmp_path)
    expected = quick_regressor(max_iter=3).fit(X, y).predict(X)
    assert_array_equal(
        quick_regressor(max_iter=3).fit(other, y).predict(other), expected
    )


@pytest.mark.parametrize(
    "convert",
    [list, pd.Series, pl.Series, pd.DataFrame, lambda y: pd.Series(y, dtype="Float64")],
)
def test_containers_of_y(linear, convert):
    X, y = linear
    expected = quick_regressor(max_iter=3).fit(X, y).predict(X)
    assert_array_equal(
        quick_regressor(max_iter=3).fit(X, convert(y)).predict(X), expected
    )


def test_sparse_input_is_never_dense_as_a_whole(monkeypatch):
    rng = np.random.default_rng(SEED)
    X = sparse.random_array(
        (1500, 3000), density=0.002, format="csr", random_state=SEED
    )
    dense_cells = []
    to_array, gather = sparse.csr_array.toarray, FilledSparse.__getitem__

    def spy(densify):
        def record(*args):
            dense = densify(*args)
            dense_cells.append(np.prod(dense.shape))
            return dense

        return record

    monkeypatch.setattr(sparse.csr_array, "toarray", spy(to_array))
    monkeypatch.setattr(FilledSparse, "__getitem__", spy(gather))
    quick_regressor(max_iter=1).fit(X, rng.normal(size=1500)).predict(X)
    assert 0 < max(dense_cells) < 500 * 3000


def with_cell(values, cell):
    values = values.astype(type(cell))
    values.iloc[0] = cell
    return values


BAD_DATA = {
    "infinity": lambda X, y: (with_cell(X, np.inf), y),
    "y contains NaN": lambda X, y: (X, with_cell(y, np.nan)),
    "y contains infinity": lambda X, y: (X, with_cell(y, np.inf)),
    "'b' holds '1/2/2024'": lambda X, y: (X.assign(b="1/2/2024"), y),
    "inconsistent numbers of samples": lambda X, y: (X[["a", "b", "c"]], y[:-1]),
    "0 sample": lambda X, y: (X[:0], y[:0]),
}


@pytest.mark.parametrize("method", ["fit", "partial_fit"])
@pytest.mark.parametrize("cause", BAD_DATA)
def test_bad_data_is_named_and_leaves_the_model_as_it_was(linear, cause, method):
    X, y = pd.DataFrame(linear[0], columns=list("abc")), pd.Series(linear[1])
    model = quick_regressor(max_iter=3).fit(X, y)
    before = model.predict(X)
    with pytest.raises(ValueError, match=cause):
        getattr(model, method)(*BAD_DATA[cause](X, y))
    assert_array_equal(model.predict(X), before)


def test_a_failed_fit_on_other_columns_keeps_the_old_ones(linear):
    X, y = pd.DataFrame(linear[0], columns=list("abc")), linear[1]
    model = quick_regressor().fit(X, y)
    with pytest.raises(ValueError, match="NaN"):
        model.fit(X[["c"]], y * np.nan)
    assert list(model.feature_names_in_) == list("abc")
    assert model.n_features_in_ == 3


def test_bad_input_to_predict(linear):
    X, y = pd.DataFrame(linear[0], columns=list("abc")), linear[1]
    model = quick_regressor().fit(X, y)
    with pytest.raises(ValueError, match="same order"):
        model.predict(X[["c", "b", "a"]])
    with pytest.raises(ValueError, match="infinity"):
        model.predict(with_cell(X, np.inf))


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
def test_blanks_need_standardize(linear, container):
    X, y = linear
    holes = container(np.where(X > 2, np.nan, X))
    with pytest.raises(ValueError, match=r"NaN.*standardize=True"):
        regressor(standardize=False).fit(holes, y)
    with pytest.raises(ValueError, match=r"NaN.*standardize=True"):
        quick_regressor(standardize=False).fit(X, y).predict(holes)


@pytest.mark.parametrize(
    ("weight", "cause"), [(-1, "Negative"), (np.nan, "NaN"), (0, "zero for every row")]
)
def test_bad_weights(linear, weight, cause):
    with pytest.raises(ValueError, match=cause):
        regressor().fit(*linear, sample_weight=np.full(300, weight))


def test_poisson_refuses_a_negative_target(linear):
    with pytest.raises(ValueError, match="y >= 0"):
        regressor(loss="poisson").fit(*linear)


@pytest.mark.parametrize(
    "loss", ["cauchy", "tukey", "huber", "absolute_error", "squared_error"]
)
def test_divergence_is_an_error_with_a_remedy(linear, loss):
    X, y = linear
    model = quick_regressor(loss=loss).fit(X, y)
    before = model.predict(X)
    model.set_params(
        **regressor(loss=loss, solver="sgd", standardize=False, b_M=None).get_params()
        | {"learning_rate_init": 1e3}
    )
    with pytest.raises(ValueError, match=r"diverged.*Lower learning_rate_init"):
        model.fit(X * 1e3, y * 1e6)
    assert_array_equal(model.predict(X), before)
