import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from sklearn import metrics
from sklearn.dummy import DummyRegressor
from sklearn.linear_model import HuberRegressor, LinearRegression
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.pipeline import Pipeline

from skrobust.metrics import (
    make_trimmed_scorer,
    trimmed_mean_absolute_error,
    trimmed_root_mean_squared_error,
)


def test_they_are_scipys_trimmed_means():
    y, prediction = np.random.default_rng(0).standard_cauchy((2, 50))
    kept = stats.trim1(np.abs(y - prediction), 0.2)
    assert trimmed_mean_absolute_error(y, prediction) == pytest.approx(kept.mean())
    assert trimmed_root_mean_squared_error(y, prediction) == pytest.approx(
        np.sqrt(np.mean(kept**2))
    )


@given(seed=st.integers(0, 10**6), trim=st.floats(0, 0.9))
def test_weights_are_repeats_and_no_trimming_is_sklearns(seed, trim):
    rng = np.random.default_rng(seed)
    (y, prediction), weight = (
        rng.normal(size=(2, 20, 2)),
        rng.integers(0, 4, 20) + np.eye(20, dtype=int)[0],
    )
    for ours, theirs in [
        (trimmed_mean_absolute_error, metrics.mean_absolute_error),
        (trimmed_root_mean_squared_error, metrics.root_mean_squared_error),
    ]:
        repeated = ours(
            y.repeat(weight, axis=0), prediction.repeat(weight, axis=0), trim=trim
        )
        assert ours(y, prediction, trim=trim, sample_weight=weight) == pytest.approx(
            repeated
        )
        whole = theirs(y, prediction, sample_weight=weight)
        assert ours(y, prediction, trim=0, sample_weight=weight) == pytest.approx(whole)


@pytest.mark.parametrize("n_wild", range(1, 10))
def test_a_huge_error_at_the_boundary_stays_out(n_wild):
    y = np.where(np.arange(10) < n_wild, 1e200, 1)
    assert trimmed_root_mean_squared_error(
        y, np.zeros(10), trim=n_wild / 10
    ) == pytest.approx(1)


def test_a_search_prefers_the_robust_model_only_with_the_trimmed_scorer(dirty):
    scorer = pickle.loads(pickle.dumps(make_trimmed_scorer()))
    search = GridSearchCV(
        Pipeline([("model", DummyRegressor())]),
        {"model": [HuberRegressor(), LinearRegression()]},
        scoring={"trimmed": scorer, "r2": "r2"},
        refit=False,
        cv=KFold(2, shuffle=True, random_state=0),
    ).fit(dirty[0], dirty[1] + 1000 * (np.arange(300) % 8 == 0))
    assert search.cv_results_["rank_test_trimmed"].tolist() == [1, 2]
    assert search.cv_results_["rank_test_r2"].tolist() == [2, 1]


def test_refusals():
    with pytest.raises(ValueError, match="trim"):
        make_trimmed_scorer(20)
    with pytest.raises(ValueError, match="y has 2 rows"):
        trimmed_mean_absolute_error([1, 2], [1])
