"""Inside scikit-learn's meta-estimators, threads and processes."""

import numpy as np
import pytest
import torch
from helpers import SEED, quick_regressor, regressor, short_fits, small_regressor
from joblib import Parallel, delayed, parallel_config
from numpy.testing import assert_array_equal
from sklearn.compose import TransformedTargetRegressor
from sklearn.ensemble import BaggingRegressor
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

pytestmark = short_fits
# With equal settings, joblib reuses its workers, which are slow to start.
PROCESSES = {"backend": "loky", "inner_max_num_threads": 2}


@pytest.mark.parametrize(
    "model",
    [
        BaggingRegressor(small_regressor(), n_estimators=2, random_state=SEED),
        TransformedTargetRegressor(small_regressor(), transformer=StandardScaler()),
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
        cv=KFold(2, shuffle=True, random_state=SEED),
        n_jobs=2,
        error_score="raise",
    )
    with parallel_config(**PROCESSES):
        search.fit(*dirty)
    assert list(search.best_params_.values()) == [3, "cauchy"]
    assert search.score(*linear) > -0.3


@pytest.mark.parametrize(
    "workers",
    [{"backend": "threading"}, PROCESSES],
    ids=["threads", "processes"],
)
def test_a_seed_gives_one_model_and_leaves_the_global_generators(linear, workers):
    X, y = linear
    numpy_state, torch_state = np.random.get_state(), torch.get_rng_state()  # noqa: NPY002
    # The default width, at which BLAS would use more threads if it were let.
    expected = regressor(max_iter=20).fit(X, y).predict(X)
    with parallel_config(n_jobs=2, **workers):
        models = Parallel()(delayed(regressor(max_iter=20).fit)(X, y) for _ in range(2))
    for model in models:
        assert_array_equal(model.predict(X), expected)
    np.testing.assert_equal(np.random.get_state(), numpy_state)  # noqa: NPY002
    assert torch.equal(torch.get_rng_state(), torch_state)
