"""At scikit-learn's settings, the regressor is scikit-learn's."""

import inspect

import numpy as np
import pytest
from helpers import (
    SEED,
    SKLEARN_SETTINGS,
    quick_regressor,
    regressor,
    run_check,
    short_fits,
)
from numpy.testing import assert_allclose
from sklearn.linear_model import PoissonRegressor, QuantileRegressor, Ridge
from sklearn.neural_network import MLPRegressor
from sklearn.utils import estimator_checks

from skrobust import RobustMLPRegressor

pytestmark = short_fits


@pytest.mark.filterwarnings("ignore:partial_fit fixes the scaling")
@estimator_checks.parametrize_with_checks([RobustMLPRegressor()])
def test_estimator_checks(estimator, check):
    run_check(estimator, check)


def test_column_name_checks():
    estimator_checks.check_dataframe_column_names_consistency(
        "RobustMLPRegressor", quick_regressor()
    )


def test_no_tag_excuses_a_poor_score():
    tags = RobustMLPRegressor().__sklearn_tags__()
    assert not tags.regressor_tags.poor_score
    assert not tags.non_deterministic


def test_takes_every_parameter_of_mlp_regressor():
    ours = inspect.signature(RobustMLPRegressor).parameters
    for name, theirs in inspect.signature(MLPRegressor).parameters.items():
        assert ours[name].kind == theirs.kind
    assert list(ours)[:3] == ["loss", "hidden_layer_sizes", "activation"]


@pytest.mark.parametrize("early_stopping", [False, True])
def test_has_every_fitted_attribute_of_mlp_regressor(linear, early_stopping):
    theirs = MLPRegressor(max_iter=3, early_stopping=early_stopping).fit(*linear)
    ours = quick_regressor(early_stopping=early_stopping).fit(*linear)
    for name, value in vars(theirs).items():
        if name.endswith("_") and not name.startswith("_"):
            assert (getattr(ours, name) is None) == (value is None), name


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"activation": "tanh", "alpha": 0.5, "hidden_layer_sizes": (7, 5)},
        {"activation": "logistic", "beta_1": 0.5, "beta_2": 0.9, "epsilon": 1e-3},
        {"tol": 0.1, "n_iter_no_change": 3},
        {"solver": "sgd", "alpha": 0.5},
        {"solver": "sgd", "nesterovs_momentum": False, "momentum": 0.5},
        {"solver": "sgd", "learning_rate": "invscaling", "power_t": 0.3},
        {"solver": "sgd", "learning_rate": "adaptive", "tol": 1, "n_iter_no_change": 2},
        {"solver": "lbfgs", "max_iter": 15, "alpha": 0.5},
    ],
    ids=str,
)
def test_full_batch_training_gives_sklearns_weights(linear, settings):
    X, y = linear[0][:200], linear[1][:200]
    settings = SKLEARN_SETTINGS | {"max_iter": 40, "random_state": SEED} | settings
    ours = RobustMLPRegressor("squared_error", **settings).fit(X, y)
    shared = settings.keys() & MLPRegressor().get_params().keys()
    theirs = MLPRegressor(**{name: settings[name] for name in shared}).fit(X, y)
    assert ours.n_iter_ == theirs.n_iter_
    assert ours.loss_ == pytest.approx(theirs.loss_, rel=1e-3)
    layers = ours.coefs_ + ours.intercepts_, theirs.coefs_ + theirs.intercepts_
    for our_layer, their_layer in zip(*layers, strict=True):
        assert_allclose(our_layer, their_layer, atol=1e-8)


@pytest.mark.parametrize(
    ("settings", "reference", "tolerance"),
    [
        ({"loss": "squared_error", "alpha": 30}, Ridge(alpha=30), 1e-4),
        ({"loss": "poisson", "alpha": 0}, PoissonRegressor(alpha=0, tol=1e-9), 1e-3),
        (
            {"loss": "quantile", "quantile": 0.8, "alpha": 0},
            QuantileRegressor(quantile=0.8, alpha=0),
            0.1,
        ),
    ],
)
def test_without_hidden_layers_it_is_the_linear_model(
    linear, settings, reference, tolerance
):
    rng = np.random.default_rng(SEED)
    X = linear[0]
    y, weight = rng.poisson(np.exp(1 + X[:, 0] / 2)), rng.uniform(0.5, 3, len(X))
    ours = regressor(
        hidden_layer_sizes=(),
        solver="lbfgs",
        tol=1e-9,
        b_M=None,
        standardize=False,
        **settings,
    )
    assert_allclose(
        ours.fit(X, y, weight).predict(X),
        reference.fit(X, y, sample_weight=weight).predict(X),
        atol=tolerance,
    )
