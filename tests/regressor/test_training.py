"""The ball, the budget, stopping, and training on."""

import numpy as np
import pytest
import torch
from helpers import (
    SEED,
    SOLVERS,
    largest_norm,
    quick_regressor,
    regressor,
    short_fits,
    small_regressor,
)
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import make_friedman1
from sklearn.exceptions import ConvergenceWarning
from skorch.callbacks import Callback


@short_fits
@pytest.mark.parametrize(
    "settings",
    [*({"solver": s} for s in SOLVERS), {"ema_decay": 0.9}, {"early_stopping": True}],
    ids=str,
)
def test_every_matrix_ends_inside_the_ball(linear, settings):
    model = regressor(b_M=0.5, max_iter=30, **settings).fit(*linear)
    assert model.b_M_ == 0.5
    assert 0.45 < largest_norm(model) <= 0.5
    if hasattr(model, "partial_fit"):
        assert largest_norm(model.partial_fit(*linear)) <= 0.5
        assert largest_norm(model.set_params(b_M=0.2).partial_fit(*linear)) <= 0.2


class NormWatcher(Callback):
    def initialize(self):
        self.norms_ = []

    def on_batch_end(self, net, **kwargs):
        self.norms_ += [layer.weight.norm().item() for layer in net.module_.layers]


@short_fits
def test_the_ball_holds_after_every_update(linear):
    model = quick_regressor(b_M=0.5, callbacks=[NormWatcher()]).fit(*linear)
    assert max(model.net_.callbacks_[0][1].norms_) == pytest.approx(0.5)


@short_fits
def test_lederers_class_is_the_bare_product_of_matrices(linear):
    X, y = linear
    model = quick_regressor(b_M=2, fit_intercept=False, standardize=False).fit(X, y)
    first, second, last = model.coefs_
    expected = np.maximum(np.maximum(X @ first, 0) @ second, 0) @ last
    assert_allclose(model.predict(X), expected[:, 0], atol=1e-12)
    assert not any(bias.any() for bias in model.intercepts_)


def test_lbfgs_finds_the_least_squares_point_of_the_ball():
    """With orthogonal columns of equal norm, that is the projected free solution."""
    X = 10 * np.linalg.qr(np.random.default_rng(SEED).normal(size=(100, 2)))[0]
    model = regressor(
        loss="squared_error",
        hidden_layer_sizes=(),
        solver="lbfgs",
        tol=1e-10,
        b_M=1,
        fit_intercept=False,
        standardize=False,
    )
    assert_allclose(model.fit(X, X @ [3, 4]).coefs_[0][:, 0], [0.6, 0.8], atol=1e-5)


@short_fits
def test_the_search_gives_a_signal_a_wider_ball_than_noise():
    X, y = make_friedman1(480, n_features=5, noise=0.1, random_state=SEED)
    noise = np.random.default_rng(SEED).normal(size=480)
    for_signal, for_noise = (regressor(max_iter=200).fit(X, t) for t in (y, noise))
    assert for_noise.b_M_ < for_signal.b_M_
    assert largest_norm(for_signal) <= for_signal.b_M_


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("max_iter", [1, 7, 40])
def test_an_integer_budget_covers_the_search_and_warns(linear, solver, max_iter):
    model = regressor(solver=solver, max_iter=max_iter, tol=0, n_iter_no_change=np.inf)
    with pytest.warns(ConvergenceWarning, match=f"max_iter={max_iter}"):
        model.fit(*linear)
    assert model.n_iter_ == len(model.loss_curve_) == max_iter


@pytest.mark.parametrize(
    "schedule", [{}, {"learning_rate": "constant", "learning_rate_init": 0.001}]
)
def test_a_stall_ends_training_without_a_warning(linear, schedule):
    model = small_regressor(max_iter=5000, **schedule).fit(*linear)
    assert model.n_iter_ < 1500
    assert model.score(*linear) > 0.95


def test_early_stopping_restores_the_best_epoch(linear):
    X, y = linear
    model = regressor(
        loss="absolute_error", b_M=5, early_stopping=True, learning_rate="constant"
    )
    model.fit(X[:200], y[:200], X_val=X[200:], y_val=y[200:])
    scores = model.validation_scores_
    assert len(scores) == model.n_iter_
    assert model.best_validation_score_ == max(scores) > scores[-1]
    error = np.abs(model.predict(X[200:]) - y[200:]).mean() / model.target_scale_[0]
    assert error == pytest.approx(-max(scores), rel=1e-4)


@short_fits
def test_validation_rows_are_never_trained_on(linear):
    X, y = linear
    plain = quick_regressor(b_M=3).fit(X, y)
    watched = quick_regressor(b_M=3).fit(X, y, X_val=X + 9, y_val=-y)
    assert_array_equal(watched.predict(X), plain.predict(X))


@short_fits
def test_the_search_follows_the_users_validation_rows():
    X, y = make_friedman1(200, noise=0.1, random_state=SEED)
    agreeing = regressor(max_iter=100).fit(X, y, X_val=X, y_val=y)
    opposed = regressor(max_iter=100).fit(X, y, X_val=X, y_val=2 * y.mean() - y)
    assert opposed.b_M_ < agreeing.b_M_


def test_bad_validation_rows(linear):
    X, y = linear
    with pytest.raises(ValueError, match="both X_val and y_val"):
        regressor().fit(X, y, X_val=X)
    with pytest.raises(ValueError, match="2 features"):
        regressor().fit(X, y, X_val=X[:, :2], y_val=y)
    with pytest.raises(ValueError, match="validation set is too small"):
        regressor(early_stopping=True).fit(X[:5], y[:5])


@short_fits
def test_outputs_in_different_units_each_get_their_own_threshold(linear, dirty):
    X, y = linear
    model = small_regressor(max_iter=100).fit(X, np.column_stack([dirty[1], -1e4 * y]))
    assert model.score(X, np.column_stack([y, -1e4 * y])) > 0.99
    assert model.loss_scale_[1] / model.loss_scale_[0] == pytest.approx(1e4, rel=0.3)


@short_fits
@pytest.mark.parametrize(("loss", "deviations"), [("huber", 1.345), ("tukey", 4.685)])
def test_the_automatic_threshold_follows_the_noise(loss, deviations):
    rng = np.random.default_rng(SEED)
    X = rng.normal(size=(3000, 2))
    model = small_regressor(loss=loss, b_M=2.5, batch_size=500, max_iter=40)
    model.fit(X, 50 * X[:, 0] + rng.normal(0, 10, 3000))
    assert model.loss_scale_ == pytest.approx(10 * deviations, rel=0.1)


@short_fits
def test_the_quantile_loss_leaves_its_share_below():
    rng = np.random.default_rng(SEED)
    X = rng.uniform(size=(3000, 1))
    y = X[:, 0] * rng.exponential(size=3000)
    model = small_regressor(loss="quantile", quantile=0.9, batch_size=500, max_iter=40)
    predictions = model.fit(X, y).predict(X)
    assert np.mean(y < predictions) == pytest.approx(0.9, abs=0.02)


@short_fits
def test_the_moving_average_is_that_of_the_plain_weights(linear):
    X, y = linear[0][:100], linear[1][:100]
    settings = {"loss": "squared_error", "b_M": None, "learning_rate": "constant"}
    plain = [
        quick_regressor(max_iter=n, **settings).fit(X, y).coefs_[0] for n in (29, 30)
    ]
    averaged = [
        quick_regressor(max_iter=n, ema_decay=0.5, **settings).fit(X, y).coefs_[0]
        for n in (29, 30)
    ]
    assert_allclose(averaged[1], (averaged[0] + plain[1]) / 2)


@short_fits
def test_weight_decay_is_decoupled_as_in_torchs_adamw(linear):
    X, y = linear[0][:100], linear[1][:100]
    module = torch.nn.Linear(3, 1, bias=False).double()
    module.weight.data.fill_(0.3)
    model = regressor(
        loss="squared_error",
        module=module,
        weight_decay=2.0,
        n_iter_no_change=np.inf,
        alpha=0,
        b_M=None,
        standardize=False,
        learning_rate="constant",
        max_iter=20,
    ).fit(X, y)
    optimizer = torch.optim.AdamW(
        module.parameters(),
        model.learning_rate_init,
        weight_decay=2.0,
        betas=(model.beta_1, model.beta_2),
    )
    for _ in range(20):
        optimizer.zero_grad()
        (
            (module(torch.tensor(X))[:, 0] - torch.tensor(y)).square().mean() / 2
        ).backward()
        optimizer.step()
    assert_allclose(model.coefs_[0].T, module.weight.detach(), atol=1e-6)
