"""The Tweedie loss, and predictions that add up to the total."""

import pickle

import numpy as np
import pandas as pd
import pytest
import torch
from helpers import SEED, largest_norm, quick_regressor, regressor, short_fits
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.linear_model import TweedieRegressor
from sklearn.metrics import mean_gamma_deviance, mean_tweedie_deviance
from sklearn.model_selection import TimeSeriesSplit

from skrobust import nn
from skrobust._fit import train

pytestmark = short_fits


@pytest.fixture(scope="module")
def policies(linear):
    """Columns, the amount claimed in a year, which is mostly zero, and exposures."""
    X, rng = linear[0], np.random.default_rng(SEED)
    exposure = rng.uniform(0.1, 1, 300)
    counts = rng.poisson(exposure * np.exp(X[:, 0] / 2 - 0.5))
    return X, rng.gamma(2 * counts, 500) / exposure, exposure


def total_ratio(model, X, y, weight):
    return weight @ model.predict(X) / (weight @ y)


@pytest.mark.parametrize("power", [1, 1.5, 2])
def test_without_hidden_layers_it_is_a_balanced_glm(policies, power):
    X, y, weight = (part[policies[1] > 0] if power == 2 else part for part in policies)
    plain = {"b_M": None, "alpha": 0, "clip_inputs": None, "encoding_bins": None}
    ours = regressor(loss="tweedie", power=power, hidden_layer_sizes=(), **plain)
    ours.set_params(solver="lbfgs", tol=1e-9).fit(X, y, weight)
    glm = TweedieRegressor(power=power, alpha=0, solver="newton-cholesky", tol=1e-9)
    glm.fit(X, y, weight)
    expected = glm.predict(X) / total_ratio(glm, X, y, weight)
    assert_allclose(ours.predict(X), expected, rtol=1e-3)
    assert ours.out_activation_ == "exp"


@pytest.mark.parametrize(
    "parameters",
    [
        {"loss": "poisson", "n_members": 3},
        {"loss": nn.TweedieLoss(1.8), "standardize": False},
        {"ema_decay": 0.9, "early_stopping": True},
        {"solver": "sgd", "monotonic_cst": [1, 0, 0]},
        {"module": torch.nn.Linear(3, 1, bias=False)},
    ],
    ids=str,
)
def test_predictions_add_up_to_the_total(policies, parameters):
    X, y, weight = policies
    weight = np.r_[1000, weight[1:]]
    model = quick_regressor(**{"loss": "tweedie"} | parameters).fit(X, y, weight)
    assert total_ratio(model, X, y, weight) == pytest.approx(1, rel=1e-5)
    loaded = pickle.loads(pickle.dumps(model))
    assert_array_equal(loaded.predict(X), model.predict(X))
    exported = loaded.to_torch()(torch.tensor(X)).detach()[:, 0]
    assert_allclose(exported, model.predict(X), rtol=1e-5)
    loaded.set_params(warm_start=True).fit(X, 2 * y, weight)
    assert total_ratio(loaded, X, 2 * y, weight) == pytest.approx(1, rel=1e-5)


def test_each_output_adds_up_with_an_encoding_of_y_and_repeated_rows(policies):
    X, y, weight = (np.repeat(part, 3, axis=0) for part in policies)
    table = pd.DataFrame(
        {"x": X[:, 0], "town": [f"t{i // 3 % 40}" for i in range(900)]}
    )
    y = np.c_[y, y > 0, np.zeros(900)]
    model = quick_regressor(loss="poisson", n_members=2).fit(table, y, weight)
    assert_allclose(weight @ model.predict(table)[:, :2], weight @ y[:, :2], rtol=1e-5)
    assert np.isfinite(model.predict(table)).all()


@pytest.mark.parametrize("parameters", [{}, {"module": torch.nn.Linear(3, 1)}], ids=str)
def test_the_summary_sees_the_balanced_model(policies, monkeypatch, parameters):
    X, y, weight = policies
    seen, summarise = [], train.summarise

    def spy(plan, model, data, result, measured):
        seen.append((model.targets, result.held_out))
        return summarise(plan, model, data, result, measured)

    monkeypatch.setattr(train, "summarise", spy)
    model = quick_regressor(loss="tweedie", **parameters)
    model.fit(X[:200], y[:200], weight[:200], X_val=X[200:], y_val=y[200:])
    ((targets, held_out),) = seen
    unseen = targets.predictions(held_out.output)[:, 0]
    assert_allclose(unseen, model.predict(X[200:]), rtol=1e-4)
    assert_allclose(targets.scale * held_out.y[:, 0], y[200:], rtol=1e-5)
    scaled = (values / targets.scale for values in (y[:200], model.predict(X[:200])))
    risk = mean_tweedie_deviance(*scaled, power=1.5) / 2
    assert model._model.summary.moments.risk == pytest.approx(risk, rel=1e-4)


def test_a_chunk_of_a_stream_does_not_set_the_level(policies):
    X, y, weight = policies
    model = quick_regressor(loss="tweedie", learning_rate_init=1e-3).fit(X, y, weight)
    model.partial_fit(X[:50], 10 * y[:50], weight[:50])
    assert total_ratio(model, X, y, weight) == pytest.approx(1, rel=0.1)


def test_without_an_intercept_none_is_added(policies):
    model = quick_regressor(loss="tweedie", fit_intercept=False, standardize=False)
    assert model.fit(*policies).predict(np.zeros((1, 3))) == 1


@pytest.mark.parametrize("cv", [None, TimeSeriesSplit(2)], ids=["folds", "in time"])
def test_amounts_that_the_columns_do_not_explain_get_a_tight_ball(cv):
    rng = np.random.default_rng(SEED)
    X, y = rng.normal(size=(2600, 8)), rng.lognormal(7, 1.2, 2600)
    model = regressor(loss="tweedie", power=2, hidden_layer_sizes=(16, 16), n_members=2)
    model.set_params(cv=cv, batch_size=600).fit(X[:600], y[:600])
    constant = mean_gamma_deviance(y[600:], np.full(2000, y[:600].mean()))
    assert mean_gamma_deviance(y[600:], model.predict(X[600:])) < 1.03 * constant
    assert largest_norm(model) <= model.b_M_ < 1.5


def test_gamma_refuses_zeros_unless_they_weigh_nothing(policies):
    X, y, _ = policies
    model = quick_regressor(loss="tweedie", power=2).fit(X, y, y > 0)
    with pytest.raises(ValueError, match=r"power=2\) needs y > 0"):
        model.fit(X, y)
    with pytest.raises(ValueError, match=r"power=2\) needs y > 0"):
        model.fit(X, y + 1, X_val=X, y_val=y)
    assert total_ratio(model, X, y, y > 0) == pytest.approx(1, rel=1e-5)


def test_negative_targets_are_refused_in_validation_rows_too(policies):
    X, y, _ = policies
    with pytest.raises(ValueError, match="needs y >= 0, but y holds -1"):
        quick_regressor(loss="tweedie").fit(X, y - 1)
    with pytest.raises(ValueError, match="needs y >= 0, but y holds -1"):
        quick_regressor(loss="poisson").fit(X, y, X_val=X, y_val=y - 1)


@pytest.mark.parametrize("power", [0, 0.99, 2.5, np.nan, "gamma"])
def test_a_power_outside_1_to_2_is_refused(policies, power):
    with pytest.raises(ValueError, match="power"):
        quick_regressor(loss="tweedie", power=power).fit(*policies)
