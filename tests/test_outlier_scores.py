import numpy as np
import pytest
from helpers import SEED, short_fits, small_regressor
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import HuberRegressor, LinearRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from skrobust.metrics import outlier_scores


def test_scores_are_residuals_over_the_true_noise():
    rng = np.random.default_rng(SEED)
    X, noise = rng.uniform(size=(200_000, 2)), rng.normal(size=200_000)
    y = X[:, 0] + 7 * noise
    scores = outlier_scores(LinearRegression().fit(X, y), X, y)
    assert_allclose(scores, noise, rtol=0.1, atol=0.05)


def test_any_regressor_will_do(dirty):
    scores = outlier_scores(HuberRegressor().fit(*dirty), *dirty)
    assert_array_equal(np.flatnonzero(scores > 4), np.arange(15))


def test_flags_are_scores_past_the_threshold(dirty, default_on_dirty):
    flags = default_on_dirty.flag_outliers(*dirty, threshold=1)
    assert_array_equal(flags, np.abs(outlier_scores(default_on_dirty, *dirty)) > 1)
    assert 15 < flags.sum() < 150


@short_fits
def test_one_new_row_is_judged_through_wrappers(dirty):
    pipeline = make_pipeline(StandardScaler(), small_regressor())
    search = GridSearchCV(pipeline, {"robustmlpregressor__b_M": [3]}, cv=2).fit(*dirty)
    low, honest = (
        outlier_scores(FrozenEstimator(search), [[1, 1, 0]], [y]) for y in (0, 3)
    )
    assert low < -4 < honest < 4


@short_fits
def test_noise_that_grows_with_y_raises_few_alarms_and_hides_no_small_outlier():
    rng = np.random.default_rng(SEED)
    X = rng.uniform(1, 20, (4000, 1))
    y = X[:, 0] * rng.normal(1, 0.1, 4000)
    model = small_regressor(b_M="auto", batch_size=500).fit(X[:2000], y[:2000])
    assert model.flag_outliers(X[2000:], y[2000:]).mean() < 0.003
    assert model.flag_outliers([[2], [19]], [2 + 2.5, 19 + 2.5]).tolist() == [
        True,
        False,
    ]


def test_bad_arguments(dirty, default_on_dirty):
    X, y = dirty
    with pytest.raises(ValueError, match="y has 1 rows"):
        default_on_dirty.flag_outliers(X, y[:1])
    with pytest.raises(ValueError, match="threshold"):
        default_on_dirty.flag_outliers(X, y, threshold=0)
    with pytest.raises(ValueError, match="at least 10; got 3"):
        outlier_scores(LinearRegression().fit(X, y), X[:3], y[:3])
