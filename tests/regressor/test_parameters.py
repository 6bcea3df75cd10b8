import copy
import inspect

import numpy as np
import pytest
import torch
from helpers import SEED, quick_regressor, regressor, short_fits
from skorch.callbacks import GradientNormClipping

from skrobust import RobustMLPRegressor

pytestmark = short_fits

SGD = {"solver": "sgd"}
# Each parameter's new value, and the settings under which it is used.
CHANGES = {
    "loss": ("huber", {}),
    "hidden_layer_sizes": (5, {}),
    "activation": ("leaky_relu", {}),
    "solver": ("sgd", {}),
    "alpha": (1.0, {}),
    "batch_size": (50, {}),
    "learning_rate": ("constant", {}),
    "learning_rate_init": (0.02, {}),
    "power_t": (0.2, SGD | {"learning_rate": "invscaling"}),
    "max_iter": (21, {}),
    "shuffle": (False, {"batch_size": 50}),
    "random_state": (SEED + 1, {}),
    "tol": (10, {"n_iter_no_change": 1}),
    "warm_start": (True, {}),
    "momentum": (0.5, SGD),
    "nesterovs_momentum": (False, SGD),
    "early_stopping": (True, {}),
    "validation_fraction": (0.3, {"early_stopping": True}),
    "beta_1": (0.5, {}),
    "beta_2": (0.5, {}),
    "epsilon": (1e-3, {}),
    "n_iter_no_change": (1, {"tol": 10}),
    "max_fun": (3, {"solver": "lbfgs"}),
    "b_M": (0.5, {}),
    "weight_decay": (1.0, {}),
    "ema_decay": (0.9, {}),
    "callbacks": ([GradientNormClipping(1e-3)], {}),
    "standardize": (False, {}),
    "clip_inputs": (None, {}),
    "fit_intercept": (False, {}),
    "module": (torch.nn.Linear(3, 1), {}),
    "loss_scale": (0.1, {}),
    "power": (1.2, {"loss": "tweedie"}),
    "monotonic_cst": ([-1, 0, 0], {}),
    "quantile": (0.9, {"loss": "quantile"}),
    "lambda_grad": (1.0, {}),
    "encoding_bins": (None, {}),
    "categorical_features": ([0], {}),
    "column_kinds": ({0: "ignored"}, {}),
    "link": ("log", {}),
    "n_members": (2, {}),
    "cv": (2, {}),
}
LEAVE_THE_FIT_ALONE = {"verbose", "device", "n_jobs"}


@pytest.fixture(scope="module")
def plain(linear):
    return quick_regressor().fit(linear[0][:120], linear[1][:120])


@pytest.mark.parametrize(
    "name", sorted(regressor().get_params().keys() - LEAVE_THE_FIT_ALONE)
)
def test_every_parameter_changes_the_fit(linear, plain, name):
    X, y = linear[0][:120], linear[1][:120]
    value, context = CHANGES[name]
    y = np.exp(y / 4) if name in ("power", "link") else y
    model = quick_regressor(**context).fit(X, y) if context else copy.deepcopy(plain)
    before = model.predict(X)
    after = model.set_params(**{name: value}).fit(X, y).predict(X)
    assert np.abs(after - before).max() > 1e-4


def test_every_parameter_and_fitted_attribute_is_documented(linear):
    documented = inspect.getdoc(RobustMLPRegressor)
    for name in vars(quick_regressor().fit(*linear)):
        assert name.startswith("_") or f"\n{name} : " in documented, name


@pytest.mark.parametrize("name", sorted(regressor().get_params()))
def test_every_parameter_refuses_nonsense_by_name(linear, name):
    with pytest.raises((TypeError, ValueError), match=f"{name}|to seed"):
        regressor(**{name: "nonsense"}).fit(*linear)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("b_M", 0),
        ("b_M", np.nan),
        ("alpha", -1),
        ("max_iter", 2.5),
        ("hidden_layer_sizes", (8, 0)),
        ("quantile", 1),
        ("ema_decay", 1),
        ("loss", torch.nn.L1Loss),
        ("module", torch.nn.Linear),
        ("callbacks", [print]),
        ("device", "cuda:99"),
    ],
)
def test_values_out_of_range_are_refused_by_name(linear, name, value):
    with pytest.raises((TypeError, ValueError), match=name):
        quick_regressor(**{name: value}).fit(*linear)


def test_numpy_scalars_from_a_grid_act_as_python_numbers(linear):
    X, y = linear
    plain = {"b_M": 2.0, "alpha": 0.5, "max_iter": 5, "batch_size": 64, "loss": "huber"}
    boxed = {name: np.array([value])[0] for name, value in plain.items()}
    predictions = [quick_regressor(**p).fit(X, y).predict(X) for p in (plain, boxed)]
    np.testing.assert_array_equal(*predictions)


@pytest.mark.parametrize(
    ("habit", "meant"),
    [
        ({"loss": "quantile", "alpha": 0.9}, "quantile=0.9"),
        ({"epsilon": 1.35}, "loss_scale"),
    ],
)
def test_another_librarys_habit_gets_a_hint(linear, habit, meant):
    with pytest.warns(UserWarning, match=meant) as caught:
        quick_regressor(**habit).fit(*linear)
    assert caught[0].filename == __file__


@pytest.mark.parametrize("verbose", [False, True])
def test_a_progress_bar_shows_under_verbose_only(linear, capsys, verbose):
    quick_regressor(verbose=verbose).fit(*linear)
    captured = capsys.readouterr()
    assert ("20/20" in captured.out) if verbose else not captured.out
    assert not captured.err
