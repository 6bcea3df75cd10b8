"""Inside scikit-learn's meta-estimators, threads and processes."""

import numpy as np
import pytest
import torch
from helpers import SEED, quick_regressor, regressor, short_fits
from joblib import Parallel, delayed, parallel_config
from numpy.testing import assert_array_equal
from sklearn.compose import TransformedTargetRegressor
from sklearn.ensemble import BaggingRegressor
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

pytestmark = short_fits


@pytest.mark.parametrize(
    "model",
    [
        BaggingRegressor(regressor(), n_estimators=2, random_state=SEED),
        TransformedTargetRegressor(regressor(), transformer=StandardScaler()),
    ],
)
def test_meta_estimators(linear, model):
    X, y = linear
    assert model.fit(X, y).predict(X).shape == (300,)
    assert model.score(X, y) > 0.95


def test_a_parallel_search_over_radius_and_loss(linear, dirty):
    search = GridSearchCV(
        make_pipeline(StandardScaler(), quick_regressor(max_iter=100)),
        {
            "robustmlpregressor__b_M": [0.3, 3],
            "robustmlpregressor__loss": ["squared_error", "cauchy"],
        },
        scoring="neg_median_absolute_error",
        cv=KFold(3, shuffle=True, random_state=SEED),
        n_jobs=2,
        error_score="raise",
    ).fit(*dirty)
    assert list(search.best_params_.values()) == [3, "cauchy"]
    assert search.score(*linear) > -0.3


@pytest.mark.parametrize(
    "workers",
    [{"backend": "threading"}, {"backend": "loky", "inner_max_num_threads": 2}],
    ids=["threads", "processes"],
)
def test_a_seed_gives_one_model_and_leaves_the_global_generators(linear, workers):
    X, y = linear
    numpy_state, torch_state = np.random.get_state(), torch.get_rng_state()  # noqa: NPY002
    expected = regressor().fit(X, y).predict(X)
    with parallel_config(n_jobs=2, **workers):
        models = Parallel()(delayed(regressor().fit)(X, y) for _ in range(2))
    for model in models:
        assert_array_equal(model.predict(X), expected)
    np.testing.assert_equal(np.random.get_state(), numpy_state)  # noqa: NPY002
    assert torch.equal(torch.get_rng_state(), torch_state)
