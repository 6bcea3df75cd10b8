"""A user's module, loss and callbacks, `to_torch`, and devices."""

import copy
import signal

import numpy as np
import pytest
import torch
from helpers import (
    largest_norm,
    quick_regressor,
    regressor,
    short_fits,
)
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import BaseEstimator
from sklearn.model_selection import GridSearchCV
from skorch import NeuralNet, callbacks

pytestmark = short_fits


class Builder(BaseEstimator):
    def __init__(self, width=16):
        self.width = width

    def build(self, input_shape, n_outputs):
        return torch.nn.Sequential(
            torch.nn.Linear(input_shape[0], self.width),
            torch.nn.BatchNorm1d(self.width),
            torch.nn.ReLU(),
            torch.nn.Linear(self.width, n_outputs),
        )


@pytest.mark.parametrize("loss", ["cauchy", "poisson"])
def test_to_torch_is_the_whole_model(linear, loss):
    X, y = np.where(linear[0] > 2, np.nan, 100 + linear[0]), np.abs(linear[1])
    model = quick_regressor(loss=loss).fit(X, y)
    module = model.to_torch()
    assert not module.training
    assert_allclose(module(torch.tensor(X)).detach(), model.predict(X)[:, None])
    single = model.to_torch(torch.float32)(torch.tensor(X, dtype=torch.float32))
    assert single.dtype == torch.float32
    assert_allclose(single.detach()[:, 0], model.predict(X), atol=1e-3)


def test_to_torch_is_differentiable_and_independent(linear):
    X, y = linear
    model = quick_regressor().fit(X, y)
    before, module = model.predict(X), model.to_torch()
    assert torch.autograd.gradcheck(module, torch.tensor(X[:5], requires_grad=True))
    for tensor in module.state_dict().values():
        tensor.zero_()
    model.coefs_[0][:] = 0
    assert_array_equal(model.predict(X), before)


def test_net_is_a_skorch_net_on_the_scaled_problem(linear):
    X, y = linear
    model = quick_regressor(standardize=False).fit(X, y)
    assert isinstance(model.net_, NeuralNet)
    assert_allclose(model.net_.predict(X.copy())[:, 0], model.predict(X), atol=1e-5)
    with pytest.raises(TypeError, match="estimator's partial_fit"):
        model.net_.partial_fit(X, y)


def test_a_module_is_copied_and_kept_in_the_ball(linear, dirty):
    module = torch.nn.Sequential(torch.nn.Linear(3, 1), torch.nn.Flatten(0))
    before = copy.deepcopy(module.state_dict())
    X = dirty[0].copy()
    X[0, 0] = np.nan
    model = regressor(module=module, b_M=2, max_iter=150).fit(X, dirty[1])
    assert model.score(*linear) > 0.95
    assert largest_norm(model) <= 2
    torch.testing.assert_close(module.state_dict(), before, rtol=0, atol=0)


def test_a_builder_is_seeded_and_searchable(linear):
    X, y = linear
    state = torch.get_rng_state()
    search = GridSearchCV(
        regressor(module=Builder(), b_M=5, max_iter=30),
        {"module__width": [1, 16]},
        cv=2,
    )
    assert search.fit(X, y).best_params_ == {"module__width": 16}
    again = regressor(module=Builder(), b_M=5, max_iter=30).fit(X, y)
    assert_array_equal(again.predict(X), search.predict(X))
    assert torch.equal(torch.get_rng_state(), state)


def test_a_module_with_the_wrong_outputs_is_refused(linear):
    with pytest.raises(ValueError, match=r"module must return .*, 1\).* got .*, 2\)"):
        regressor(module=torch.nn.Linear(3, 2)).fit(*linear)


@pytest.mark.parametrize(
    "loss", [torch.nn.L1Loss(reduction="none"), lambda f, y: (f - y).abs()[:, 0]]
)
def test_a_users_loss_trains_like_the_built_in(linear, loss):
    X, y = linear[0][:100], linear[1][:100]
    expected = quick_regressor(loss="absolute_error").fit(X, y).predict(X)
    with torch.no_grad():
        assert_allclose(quick_regressor(loss=loss).fit(X, y).predict(X), expected)


def test_a_loss_that_averages_is_refused(linear):
    with pytest.raises(ValueError, match="reduction='none'"):
        regressor(loss=torch.nn.L1Loss()).fit(*linear)


class EpochCounter(callbacks.Callback):
    epochs = 0

    def on_epoch_end(self, net, **kwargs):
        self.epochs += 1


def test_callbacks_are_copied_and_see_only_the_final_fit(linear):
    counter = EpochCounter()
    model = quick_regressor(max_iter=60, callbacks=[("counter", counter)]).fit(*linear)
    assert counter.epochs == 0
    assert dict(model.net_.callbacks_)["counter"].epochs == len(model.net_.history)
    assert 0 < len(model.net_.history) < model.n_iter_


def test_skorchs_early_stopping_stops_quietly(linear):
    stopper = callbacks.EarlyStopping(patience=2, threshold=0.9, load_best=True)
    model = regressor(b_M=3, max_iter=500, callbacks=[stopper]).fit(*linear)
    assert model.n_iter_ < 10


def test_skorchs_scheduler_sets_the_rate(linear):
    halving = callbacks.LRScheduler("StepLR", step_size=1, gamma=0.5)
    model = quick_regressor(max_iter=3, learning_rate_init=0.01, callbacks=[halving])
    assert model.fit(*linear).net_.history[:, "event_lr"] == [0.01, 0.005, 0.0025]


@pytest.mark.parametrize("use_caching", [True, False])
def test_skorchs_scoring_scores_the_validation_rows(linear, use_caching):
    X, y = linear
    scoring = callbacks.EpochScoring(
        "r2", lower_is_better=False, use_caching=use_caching
    )
    model = quick_regressor(callbacks=[scoring])
    model.fit(X[:200], y[:200], X_val=X[200:], y_val=y[200:])
    assert model.net_.history[-1, "r2"] == pytest.approx(
        model.score(X[200:], y[200:]), abs=1e-5
    )


def test_skorchs_checkpoint_saves_and_restores_the_best_epoch(linear, tmp_path):
    checkpoint = callbacks.Checkpoint(dirname=str(tmp_path), load_best=True)
    model = quick_regressor(
        learning_rate="constant", learning_rate_init=0.2, callbacks=[checkpoint]
    )
    model.fit(*linear)
    assert {file.name for file in tmp_path.iterdir()} >= {
        "optimizer.pt",
        "history.json",
    }
    saved = torch.load(tmp_path / "params.pt")
    assert_allclose(model.coefs_[0].T, saved["layers.0.weight"], atol=1e-5)
    assert len(model.loss_curve_) == model.n_iter_


def test_freezing_by_callback_is_refused(linear):
    with pytest.raises(ValueError, match="requires_grad"):
        quick_regressor(callbacks=[callbacks.Freezer("layers.0.*")]).fit(*linear)


class CtrlC(callbacks.Callback):
    def on_epoch_end(self, net, **kwargs):
        signal.raise_signal(signal.SIGINT)


def interrupting_loss(prediction, target):
    raise KeyboardInterrupt


@pytest.mark.parametrize(
    "settings",
    [
        {"callbacks": [callbacks.EarlyStopping(), CtrlC()]},
        {"loss": interrupting_loss},
        {"loss": interrupting_loss, "solver": "lbfgs"},
    ],
)
def test_ctrl_c_reaches_the_caller_and_keeps_the_old_model(linear, settings):
    X, y = linear
    model = quick_regressor().fit(X, y)
    before = model.predict(X)
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            model.set_params(**settings).fit(X, -y)
    finally:
        signal.signal(signal.SIGINT, previous)
    assert_array_equal(model.predict(X), before)
