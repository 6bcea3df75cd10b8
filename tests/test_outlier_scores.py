import pickle

import numpy as np
import pytest
from helpers import SEED, short_fits, small_classifier, small_regressor
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import (
    HuberRegressor,
    LinearRegression,
    LogisticRegression,
    RidgeClassifier,
)
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from skrobust.metrics import outlier_scores
from skrobust.plot import ResidualDisplay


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


@pytest.fixture(scope="module")
def labelled():
    """Three clear classes, named by text. A tenth of the labels are the next class."""
    rng = np.random.default_rng(SEED)
    true, wrong = rng.integers(3, size=1200), np.arange(1200) % 10 == 0
    X = 5 * np.eye(3)[true] + rng.normal(size=(1200, 3))
    return X, np.array(["elm", "fir", "oak"])[(true + wrong) % 3], wrong


@pytest.fixture(scope="module")
def on_labels(labelled):
    X, y, _ = labelled
    return small_classifier(n_members=2, b_M=3, max_iter=20).fit(X[:600], y[:600])


@short_fits
def test_a_classifier_flags_wrong_labels_in_new_rows(labelled, on_labels):
    X, y, wrong = (part[600:] for part in labelled)
    flags, scores = on_labels.flag_outliers(X, y), outlier_scores(on_labels, X, y)
    assert flags[wrong].mean() > 0.9
    assert flags[~wrong].mean() < 0.02
    assert_array_equal(flags, scores > 0.25)
    loaded = pickle.loads(pickle.dumps(on_labels))
    assert_allclose(outlier_scores(loaded, X[:1], y[:1]), scores[:1])


def test_any_classifier_with_probabilities_will_do(labelled):
    X, y, wrong = labelled
    scores = outlier_scores(LogisticRegression().fit(X, y), X, y)
    assert np.mean((scores > 0.5) == wrong) > 0.98
    with pytest.raises(ValueError, match="predict_proba, which RidgeClassifier lacks"):
        outlier_scores(RidgeClassifier().fit(X, y), X, y)


@short_fits
def test_an_unknown_label_is_flagged_and_another_encoding_refused(labelled, on_labels):
    X = 5 * np.eye(3)[[0, 0]]
    assert on_labels.flag_outliers(X, ["elm", "elmm"]).tolist() == [False, True]
    with pytest.raises(ValueError, match="none is among the classes"):
        on_labels.flag_outliers(X, [0, 1])
    with pytest.raises(ValueError, match="inconsistent numbers of samples"):
        on_labels.flag_outliers(X, ["elm"])
    with pytest.raises(ValueError, match="threshold"):
        on_labels.flag_outliers(X, ["elm", "elm"], threshold=4)
    with pytest.raises(ValueError, match="A classifier has no residuals"):
        ResidualDisplay.from_estimator(on_labels, X, [0, 1])


@short_fits
@pytest.mark.parametrize("n_members", [1, 2])
def test_each_of_several_labels_has_its_score(linear, n_members):
    X = linear[0]
    model = small_classifier(n_members=n_members).fit(X, 1 * (X[:, :2] > 0))
    rows, labels = [[2, -2, 0]] * 3, [[1, 0], [0, 0], [1, 1]]
    assert_array_equal(
        outlier_scores(model, rows, labels) > 0.25, [[0, 0], [1, 0], [0, 1]]
    )
    assert model.flag_outliers(rows, labels).tolist() == [False, True, True]
