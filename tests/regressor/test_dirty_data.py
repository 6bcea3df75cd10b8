"""Outliers, odd units, blanks and degenerate data, at the defaults."""

import numpy as np
import pandas as pd
import pytest
from helpers import ROBUST_LOSSES, SEED, regressor
from numpy.testing import assert_allclose, assert_array_equal


@pytest.fixture(scope="module")
def fitted(linear):
    return regressor().fit(*linear)


@pytest.mark.parametrize("early_stopping", [False, True])
@pytest.mark.parametrize("loss", ROBUST_LOSSES)
def test_gross_targets_are_ignored_and_flagged(linear, dirty, loss, early_stopping):
    model = regressor(loss=loss, early_stopping=early_stopping).fit(*dirty)
    assert model.score(*linear) > 0.95
    assert_array_equal(np.flatnonzero(model.flag_outliers(*dirty)), np.arange(15))


@pytest.mark.parametrize("solver", ["sgd", "lbfgs"])
def test_the_other_solvers_ignore_gross_targets(linear, dirty, solver):
    assert regressor(solver=solver).fit(*dirty).score(*linear) > 0.95


def test_squared_error_is_dragged(linear, dirty):
    assert regressor(loss="squared_error").fit(*dirty).score(*linear) < 0


def test_tukey_with_a_tight_threshold_still_finds_the_fit(linear, dirty):
    model = regressor(loss="tukey", loss_scale=0.3).fit(*dirty)
    assert model.loss_scale_ == pytest.approx(0.3)
    assert model.score(*linear) > 0.95


def test_leverage_points(linear):
    X, y = map(np.copy, linear)
    X[:10], y[:10] = 50, -500
    assert regressor().fit(X, y).score(X[10:], y[10:]) > 0.9


@pytest.mark.parametrize(("factor", "shift"), [(1e6, 0), (1e-6, 0), (1, 1e4)])
def test_predictions_transform_with_y(linear, fitted, factor, shift):
    X, y = linear
    model = regressor().fit(X, y * factor + shift)
    assert_allclose((model.predict(X) - shift) / factor, fitted.predict(X), atol=1e-6)
    assert model.loss_scale_ / factor == pytest.approx(fitted.loss_scale_)


def test_predictions_ignore_a_columns_unit(linear, fitted):
    X, y = linear
    rescaled = X * [1, 1e8, 1]
    predictions = regressor().fit(rescaled, y).predict(rescaled)
    assert_allclose(predictions, fitted.predict(X), atol=1e-6)


@pytest.mark.parametrize("n_rows", [24, 500])
def test_timestamps(n_rows):
    X = np.linspace(1.7e12, 1.7e12 + 2e4, n_rows)[:, None]
    y = (X[:, 0] - 1.7e12) / 100
    assert regressor().fit(X, y).score(X, y) > 0.99


def test_a_target_of_zeros(linear):
    X, _ = linear
    assert_allclose(regressor().fit(X, np.zeros(300)).predict(X), 0, atol=0.01)


def test_a_target_whose_median_deviation_is_zero(linear):
    X = linear[0][:5]
    predictions = regressor().fit(X, [1, 1, 2, 1, 1]).predict(X)
    assert_allclose(predictions[[0, 1, 3, 4]], 1, atol=0.05)
    assert 0.9 < predictions[2] < 2.1


def test_a_constant_column(linear):
    X, y = np.column_stack([linear[0], np.full(300, 7.0)]), linear[1]
    assert regressor().fit(X, y).score(X, y) > 0.95


def test_one_row():
    assert_allclose(regressor().fit([[1, 2]], [5]).predict([[1, 2]]), 5, atol=0.05)


@pytest.mark.parametrize("loss", ["cauchy", "huber"])
@pytest.mark.parametrize("where", ["X", "y"])
def test_one_cell_of_1e30(linear, fitted, where, loss):
    X, y = map(np.copy, linear)
    {"X": X, "y": y}[where].flat[0] = 1e30
    predictions = regressor(loss=loss).fit(X, y).predict(X)
    assert np.isfinite(predictions).all()
    assert (
        np.mean(np.abs(predictions - fitted.predict(linear[0]))[1:])
        < 0.02 * linear[1].std()
    )


@pytest.mark.parametrize("in_fit", [True, False])
@pytest.mark.parametrize("dtype", [None, "Float64", object])
def test_blanks(linear, dtype, in_fit):
    X, y = linear
    blank = np.random.default_rng(SEED).random(X.shape) < 0.05
    holes = np.where(blank, np.nan, X)
    if dtype is not None:
        X, holes = pd.DataFrame(X), pd.DataFrame(holes).astype("Float64").astype(dtype)
        assert any(cell is pd.NA for cell in holes[0])
    model = regressor().fit(holes if in_fit else X, y)
    complete = ~blank.any(axis=1)
    assert np.isfinite(model.predict(holes)).all()
    assert model.score(holes[complete], y[complete]) > 0.95


def test_a_blank_that_means_something_is_learnt(linear):
    X, y = map(np.copy, linear)
    X[:60, 0], y[:60] = np.nan, y[:60] - X[:60, 0] + 4
    assert regressor().fit(X, y).score(X[:60], y[:60]) > 0.95


@pytest.fixture
def claims(linear):
    rng = np.random.default_rng(SEED)
    return linear[0], (rng.random(300) < 0.1) * rng.lognormal(8, 1, 300)


@pytest.mark.parametrize("loss", ["cauchy", "absolute_error"])
def test_a_mostly_zero_target_warns(claims, loss):
    with pytest.warns(
        UserWarning, match='writes most of the others off.*loss="poisson"'
    ):
        regressor(loss=loss).fit(*claims)


def test_poisson_keeps_the_total_of_a_mostly_zero_target(claims):
    X, y = claims
    assert regressor(loss="poisson").fit(X, y).predict(X).sum() == pytest.approx(
        y.sum(), rel=0.1
    )


def test_a_mostly_zero_target_that_x_explains_is_learnt_without_a_warning(linear):
    X, y = linear[0], np.maximum(linear[1] - 2, 0)
    assert np.mean(y == 0) > 0.6
    assert regressor().fit(X, y).score(X, y) > 0.95


def test_rows_of_weight_zero_have_no_influence(linear):
    X, y = map(np.copy, linear)
    X[:100], y[:100] = 1e3, 1e3
    weighted = regressor().fit(X, y, sample_weight=np.arange(300) >= 100)
    without = regressor().fit(X[100:], y[100:])
    assert_array_equal(weighted.input_scale_, without.input_scale_)
    assert_array_equal(weighted.predict(X), without.predict(X))


def test_three_rows_of_nonzero_weight(linear):
    X, y = linear
    model = regressor(batch_size=10).fit(X, y, sample_weight=np.arange(300) < 3)
    assert np.isfinite(model.predict(X)).all()
    assert_allclose(model.predict(X[:3]), y[:3], atol=0.3)


def test_weights_decide_between_two_populations(linear):
    X, y = linear
    minority = np.arange(300) < 100
    model = regressor().fit(X, np.where(minority, y, -y), np.where(minority, 20, 1))
    assert model.score(X, y) > 0.9
