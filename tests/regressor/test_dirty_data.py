"""Outliers, odd units, blanks and degenerate data, at the defaults.

Fits are short only where they compare two models exactly, or try another setting.
"""

import numpy as np
import pandas as pd
import pytest
from helpers import ROBUST_LOSSES, SEED, regressor, short_fits, small_regressor
from numpy.testing import assert_allclose, assert_array_equal


def brief(**parameters):
    """The defaults, on the smallest budget that still has a radius search."""
    return regressor(max_iter=14, **parameters)


def assert_ignores_and_flags(model, linear, dirty):
    assert model.score(*linear) > 0.95
    assert_array_equal(np.flatnonzero(model.flag_outliers(*dirty)), np.arange(15))


def test_gross_targets_are_ignored_and_flagged(linear, dirty, default_on_dirty):
    assert_ignores_and_flags(default_on_dirty, linear, dirty)


@short_fits
@pytest.mark.parametrize("early_stopping", [False, True])
@pytest.mark.parametrize("loss", ROBUST_LOSSES)
def test_every_robust_loss_ignores_and_flags_them(linear, dirty, loss, early_stopping):
    model = small_regressor(
        loss=loss, early_stopping=early_stopping, b_M="auto", max_iter=100
    )
    assert_ignores_and_flags(model.fit(*dirty), linear, dirty)


@pytest.mark.parametrize("solver", ["sgd", "lbfgs"])
def test_the_other_solvers_ignore_gross_targets(linear, dirty, solver):
    model = regressor(solver=solver)
    assert model.fit(*dirty).score(*linear) > 0.95


@short_fits
def test_squared_error_is_dragged(linear, dirty):
    assert small_regressor(loss="squared_error").fit(*dirty).score(*linear) < 0


@short_fits
def test_tukey_with_a_tight_threshold_still_finds_the_fit(linear, dirty):
    model = regressor(loss="tukey", loss_scale=0.3, max_iter=100).fit(*dirty)
    assert model.loss_scale_ == pytest.approx(0.3)
    assert model.score(*linear) > 0.95


def test_leverage_points(linear):
    X, y = map(np.copy, linear)
    X[:10], y[:10] = 50, -500
    assert regressor().fit(X, y).score(X[10:], y[10:]) > 0.9


@short_fits
@pytest.mark.parametrize(("factor", "shift"), [(1e6, 0), (1e-6, 0), (1, 1e4)])
def test_predictions_transform_with_y(linear, factor, shift):
    X, y = linear
    fitted, model = brief().fit(X, y), brief().fit(X, y * factor + shift)
    assert_allclose((model.predict(X) - shift) / factor, fitted.predict(X), atol=1e-6)
    assert model.loss_scale_ / factor == pytest.approx(fitted.loss_scale_)


@short_fits
def test_predictions_ignore_a_columns_unit(linear):
    X, y = linear
    rescaled = X * [1, 1e8, 1]
    predictions = brief().fit(rescaled, y).predict(rescaled)
    assert_allclose(predictions, brief().fit(X, y).predict(X), atol=1e-6)


@pytest.mark.parametrize("n_rows", [24, 200])
def test_timestamps(n_rows):
    X = np.linspace(1.7e12, 1.7e12 + 2e4, n_rows)[:, None]
    y = (X[:, 0] - 1.7e12) / 100
    assert regressor().fit(X, y).score(X, y) > 0.99


def test_a_target_of_zeros(linear):
    X = linear[0][:130]
    assert_allclose(regressor().fit(X, np.zeros(130)).predict(X), 0, atol=0.01)


def test_a_target_whose_median_deviation_is_zero(linear):
    X = linear[0][:5]
    predictions = regressor().fit(X, [1, 1, 2, 1, 1]).predict(X)
    assert_allclose(predictions[[0, 1, 3, 4]], 1, atol=0.05)
    assert 0.9 < predictions[2] < 2.1


def test_a_constant_column(linear):
    X, y = np.column_stack([linear[0][:130], np.full(130, 7.0)]), linear[1][:130]
    assert regressor().fit(X, y).score(X, y) > 0.95


def test_one_row():
    assert_allclose(regressor().fit([[1, 2]], [5]).predict([[1, 2]]), 5, atol=0.05)


@short_fits
@pytest.mark.parametrize("settings", [{}, {"loss": "huber", "max_iter": 100}], ids=str)
@pytest.mark.parametrize("where", ["X", "y"])
def test_one_cell_of_1e30(linear, default_on_linear, where, settings):
    X, y = map(np.copy, linear)
    {"X": X, "y": y}[where].flat[0] = 1e30
    predictions = regressor(**settings).fit(X, y).predict(X)
    assert np.isfinite(predictions).all()
    assert (
        np.mean(np.abs(predictions - default_on_linear.predict(linear[0]))[1:])
        < 0.02 * linear[1].std()
    )


@pytest.fixture(scope="module")
def holes(linear):
    blank = np.random.default_rng(SEED).random((300, 3)) < 0.05
    return np.where(blank, np.nan, linear[0])


@pytest.mark.parametrize("in_fit", [True, False])
def test_blanks(linear, holes, default_on_linear, in_fit):
    y, complete = linear[1], ~np.isnan(holes).any(axis=1)
    model = regressor().fit(holes, y) if in_fit else default_on_linear
    assert np.isfinite(model.predict(holes)).all()
    assert model.score(holes[complete], y[complete]) > 0.95


@short_fits
@pytest.mark.parametrize("in_fit", [True, False])
@pytest.mark.parametrize("dtype", ["Float64", object])
def test_pandas_blanks_act_as_nan(linear, holes, dtype, in_fit):
    X, y = linear
    frame = pd.DataFrame(holes).astype("Float64").astype(dtype)
    assert any(cell is pd.NA for cell in frame[0])
    expected = brief().fit(holes if in_fit else X, y).predict(holes)
    model = brief().fit(frame if in_fit else pd.DataFrame(X), y)
    assert np.isfinite(expected).all()
    assert_array_equal(model.predict(frame), expected)


def test_a_blank_that_means_something_is_learnt(linear):
    X, y = map(np.copy, linear)
    X[:60, 0], y[:60] = np.nan, y[:60] - X[:60, 0] + 4
    assert regressor().fit(X, y).score(X[:60], y[:60]) > 0.95


@pytest.fixture
def claims(linear):
    rng = np.random.default_rng(SEED)
    return linear[0], (rng.random(300) < 0.1) * rng.lognormal(8, 1, 300)


@short_fits
@pytest.mark.parametrize(
    "settings", [{}, {"loss": "absolute_error", "max_iter": 40}], ids=str
)
def test_a_mostly_zero_target_warns(claims, settings):
    with pytest.warns(
        UserWarning, match='writes most of the others off.*loss="poisson"'
    ):
        regressor(**settings).fit(*claims)


def test_poisson_keeps_the_total_of_a_mostly_zero_target(claims):
    X, y = claims
    assert regressor(loss="poisson").fit(X, y).predict(X).sum() == pytest.approx(
        y.sum(), rel=0.1
    )


def test_a_mostly_zero_target_that_x_explains_is_learnt_without_a_warning(linear):
    X, y = linear[0], np.maximum(linear[1] - 2, 0)
    assert np.mean(y == 0) > 0.6
    assert regressor().fit(X, y).score(X, y) > 0.95


@short_fits
def test_rows_of_weight_zero_have_no_influence(linear):
    X, y = map(np.copy, linear)
    X[:100], y[:100] = 1e3, 1e3
    weighted = brief().fit(X, y, sample_weight=np.arange(300) >= 100)
    without = brief().fit(X[100:], y[100:])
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
