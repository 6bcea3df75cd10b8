"""`partial_fit` and `warm_start`."""

import numpy as np
import pytest
from helpers import (
    SEED,
    SOLVERS,
    quick_regressor,
    regressor,
    short_fits,
    small_regressor,
)
from numpy.testing import assert_allclose, assert_array_equal

pytestmark = short_fits


@pytest.mark.parametrize("solver", ["adam", "sgd"])
@pytest.mark.parametrize("ema_decay", [None, 0.9])
def test_partial_fits_add_up_to_a_fit(linear, solver, ema_decay):
    X, y = linear[0][:100], linear[1][:100]
    settings = {"loss": "huber", "solver": solver, "ema_decay": ema_decay}
    settings |= {"b_M": 2, "learning_rate": "constant", "n_iter_no_change": np.inf}
    whole, stepwise = quick_regressor(**settings).fit(X, y), quick_regressor(**settings)
    for _ in range(20):
        stepwise.partial_fit(X, y)
    assert_allclose(stepwise.predict(X), whole.predict(X), atol=1e-8)
    assert_allclose(stepwise.loss_curve_, whole.loss_curve_)
    assert (stepwise.n_iter_, stepwise.t_) == (1, 2000)


@pytest.mark.parametrize(("chunk", "n_chunks"), [(1, 200), (50, 80)])
def test_a_dirty_stream_is_learnt_with_the_first_chunks_scaling(
    linear, dirty, chunk, n_chunks
):
    order = np.random.default_rng(SEED).integers(300, size=n_chunks * chunk + 100)
    X, y = dirty[0][order], dirty[1][order]
    model = regressor(hidden_layer_sizes=(32, 32)).partial_fit(X[:100], y[:100])
    scale = model.input_scale_
    for start in range(100, len(y), chunk):
        model.partial_fit(X[start : start + chunk], y[start : start + chunk])
    assert model.score(*linear) > 0.95
    assert_array_equal(model.input_scale_, scale)
    assert model.flag_outliers(*dirty)[:15].all()
    assert len(model.net_.history) == 1


@pytest.mark.parametrize(
    "settings", [{}, {"early_stopping": True}, {"solver": "lbfgs", "ema_decay": 0.9}]
)
def test_partial_fit_trains_on_after_a_fit(linear, settings):
    X, y = linear
    model = small_regressor(b_M="auto", **settings).fit(X, y).set_params(solver="adam")
    radius = model.b_M_
    for _ in range(30):
        model.partial_fit(X, y + 2)
    assert model.score(X, y + 2) > 0.95
    assert model.b_M_ == radius


def test_a_small_first_chunk_warns(linear):
    X, y = linear
    with pytest.warns(UserWarning, match="5 distinct rows are too few"):
        regressor().partial_fit(X[:5], y[:5])
    regressor(standardize=False).partial_fit(X[:5], y[:5])


def test_lbfgs_has_no_partial_fit():
    assert not hasattr(regressor(solver="lbfgs"), "partial_fit")


@pytest.mark.parametrize("solver", SOLVERS)
def test_warm_start_continues(linear, solver):
    model = quick_regressor(solver=solver, max_iter=3, warm_start=True)
    first = model.fit(*linear).score(*linear)
    for _ in range(5):
        model.fit(*linear)
    assert model.score(*linear) > first
    assert (model.n_iter_, len(model.loss_curve_)) == (3, 18)


def test_the_loss_can_change_on_the_way(linear, dirty):
    model = small_regressor(loss="absolute_error", warm_start=True).fit(*dirty)
    assert model.set_params(loss="tukey").fit(*dirty).score(*linear) > 0.99


@pytest.mark.parametrize(
    "change", [{"hidden_layer_sizes": 3}, {"standardize": False}, {"loss": "poisson"}]
)
def test_another_model_cannot_continue(linear, change):
    X, y = linear[0], np.abs(linear[1])
    model = quick_regressor(warm_start=True).fit(X, y).set_params(**change)
    with pytest.raises(ValueError, match=f"cannot continue.*{next(iter(change))}"):
        model.fit(X, y)


def test_a_diverging_update_loses_nothing(linear):
    X, y = linear
    settings = {"loss": "squared_error", "solver": "sgd", "b_M": None}
    model, twin = (quick_regressor(**settings).fit(X, y) for _ in range(2))
    with pytest.raises(ValueError, match="diverged"):
        model.partial_fit(X, y * 1e30)
    assert_array_equal(
        model.partial_fit(X, y).predict(X), twin.partial_fit(X, y).predict(X)
    )
    assert model.loss_curve_ == twin.loss_curve_
