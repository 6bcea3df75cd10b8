"""Real structure that looks like outliers survives."""

from functools import cache

import numpy as np
import pytest
from helpers import SEED, regressor, short_fits
from sklearn.compose import TransformedTargetRegressor
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.metrics import mean_absolute_error, root_mean_squared_error
from sklearn.neural_network import MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from structures import CASES, make_split

from skrobust._estimators.base import fitted_model


@cache
def default_fit(case):
    X, _, y, _ = make_split(case, SEED)
    return regressor().fit(X, y)


@short_fits
@pytest.mark.parametrize("case", CASES)
def test_against_mlp_regressor(case):
    X, X_test, y, y_test = make_split(case, seed=SEED)
    scaled = make_pipeline(StandardScaler(), MLPRegressor(random_state=SEED))
    rival = TransformedTargetRegressor(scaled, transformer=StandardScaler())
    ours, theirs = default_fit(case).predict(X_test), rival.fit(X, y).predict(X_test)
    # Least squares is at its best here: clean data, judged by squared error. A few
    # rows far out in a tail decide that error, and a robust loss can lag there.
    limits = {
        root_mean_squared_error: 1.7 if case == "heavy tails" else 1.2,
        mean_absolute_error: 1.2,
    }
    for error, limit in limits.items():
        assert error(y_test, ours) < limit * error(y_test, theirs)


def test_a_rare_cluster_is_predicted_and_mostly_not_flagged():
    errors, flags = [], []
    for seed in range(SEED, SEED + 3):
        X, X_test, y, y_test = make_split("rare cluster", seed)
        model = default_fit("rare cluster") if seed == SEED else regressor().fit(X, y)
        inside = X_test[:, 1] > 2.3
        errors.extend(np.abs(model.predict(X_test) - y_test)[inside])
        flags.extend(model.flag_outliers(X_test, y_test)[inside])
    # A model that wrote the cluster off would miss by 15 and flag all of it.
    assert np.median(errors) < 2
    assert np.mean(flags) < 1 / 3


@short_fits
def test_clipping_flattens_a_trend_and_turning_it_off_follows_it():
    X = np.linspace(0, 1, 400)[:, None]
    clipped, free = (
        regressor(clip_inputs=c, max_iter=60).fit(X, X[:, 0]).predict([[10]])[0]
        for c in (3, None)
    )
    assert clipped < 3 < 5 < free


def mostly_zero(X, noise):
    size = np.exp(X[:, 1] / 2) * (X[:, 0] > 0.6)
    return size, size * np.exp(noise / 2)


def noisy_subgroup(X, noise):
    is_noisy = X[:, 0] > 0.6
    signal = X[:, 2] + is_noisy * 3 * X[:, 1]
    return signal, signal + noise * np.where(is_noisy, 2, 0.05)


@pytest.mark.parametrize("law", [mostly_zero, noisy_subgroup])
def test_far_rows_that_x_tells_apart_are_learnt(law):
    rng = np.random.default_rng(SEED)
    X = rng.normal(size=(2500, 4))
    median, y = law(X, rng.normal(size=2500))
    model = regressor().fit(X[:1500], y[:1500])
    assert fitted_model(model).progress.criterion["fits_median"]
    trees = HistGradientBoostingRegressor("absolute_error").fit(X[:1500], y[:1500])
    far = 1500 + np.flatnonzero(X[1500:, 0] > 0.8)
    ours, theirs = (
        mean_absolute_error(median[far], own.predict(X[far])) for own in (model, trees)
    )
    assert ours < theirs


def test_outliers_that_fall_anywhere_still_fade():
    rng = np.random.default_rng(SEED)
    X = rng.normal(size=(800, 4))
    y = noisy_subgroup(X, rng.normal(size=800))[1] + 30 * (rng.random(800) < 0.25)
    assert not fitted_model(regressor().fit(X, y)).progress.criterion["fits_median"]
