"""Kinds of member, weighted by held-out rows, are still one network in one ball."""

import pickle

import numpy as np
import pytest
import torch
from helpers import SEED, classifier, largest_norm, regressor, short_fits
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from onnxruntime import InferenceSession
from sklearn.model_selection import KFold, TimeSeriesSplit
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from skrobust import robustness, to_onnx
from skrobust._estimators.base import fitted_model
from skrobust._estimators.knots import _ramps_between
from skrobust._fit.backends.kernel.backend import KernelBackend
from skrobust._fit.blend import Blend
from skrobust._fit.kinds import Kind
from skrobust._model.perceptron import ACTIVATIONS, Perceptron
from skrobust._model.ramps import Ramps

pytestmark = short_fits


@pytest.fixture
def rng():
    return np.random.default_rng(SEED)


def by_coefficients(layers, activation, values):
    for depth, (weight, bias) in enumerate(zip(*layers, strict=True)):
        if depth:
            ACTIVATIONS[activation](values)
        values = values @ weight + bias
    return values


@given(
    st.sampled_from(list(ACTIVATIONS)),
    st.sampled_from([(), (5,), (5, 4), (3, 3, 3)]),
    st.integers(0, 1000),
)
def test_a_blend_is_the_weighted_mean_and_keeps_the_radius(activation, hidden, seed):
    rng = np.random.RandomState(seed)
    fields = _ramps_between(np.sort(rng.normal(size=12)), extrapolates=True)
    ramps = Ramps(2, np.ones(11, int), *fields)
    drawn = (
        Perceptron.drawn([2, *hidden, 2], 2, activation, True, ramps, None, rng)
        for _ in "abc"
    )
    parts = [
        Kind(size).network_from(one)
        for size, one in zip((4, 1, 64), drawn, strict=True)
    ]
    parts = [part.projected(0.5 * part.joined_radius) for part in parts]
    shares, X = rng.dirichlet(np.ones(3)), 3 * rng.normal(size=(20, 2))
    blend = Perceptron.blend(parts, shares)
    expected = sum(
        share * part.outputs(X) for share, part in zip(shares, parts, strict=True)
    )
    assert_allclose(blend.outputs(X), expected, atol=1e-12)
    joined = by_coefficients(blend.layers(), activation, ramps.encode(X.T).T)
    assert_allclose(joined, expected, atol=1e-12)
    assert max(map(np.linalg.norm, blend.layers()[0])) <= 0.5 * blend.joined_radius
    gradients = blend.outputs_and_pullback(X)[1](np.tile([1.0, 0.0], (20, 1)))
    steepest = np.linalg.norm(blend.slopes(np.ones(2))[:, 0])
    assert np.linalg.norm(gradients, axis=1).max() <= steepest


@pytest.fixture(scope="module")
def blended():
    """A fit whose shares are set, so that it holds all three kinds on any seed."""
    rng = np.random.default_rng(SEED)
    X = rng.normal(size=(600, 3))
    y = X[:, 0] + np.sign(X[:, 1]) + rng.normal(0, 0.3, 600)
    seen, train = [], KernelBackend.train

    def spy(backend, network, rows, stage):
        seen.append(rows.roles[rows.index] > 0)
        return train(backend, network, rows, stage)

    with pytest.MonkeyPatch.context() as patch:
        shares = np.array([0.5, 0.3, 0.2])
        patch.setattr(Blend, "_deal_shares", lambda own: setattr(own, "shares", shares))
        patch.setattr(KernelBackend, "train", spy)
        model = regressor(cv=KFold(5), monotonic_cst=[1, 0, 0]).fit(X, y)
    return model, X, y, seen


def test_the_coefficients_reproduce_predict_and_lie_in_the_ball(blended):
    model, X, _, _ = blended
    assert model.n_members_ == 15
    inputs = model.to_torch()[0](torch.tensor(X))
    values = model.net_.module_.ramps(inputs).numpy()
    outputs = by_coefficients((model.coefs_, model.intercepts_), "relu", values)[:, 0]
    predicted = model.target_center_ + model.target_scale_ * outputs
    assert_allclose(predicted, model.predict(X), atol=1e-9)
    assert largest_norm(model) <= model.b_M_


def test_no_member_of_any_kind_saw_its_own_fold(blended):
    *_, seen = blended
    assert len(seen) >= 6
    for trained in seen:
        assert_array_equal(trained, np.arange(600)[:, None] // 120 != np.arange(5))


def test_a_blend_is_monotonic_saved_and_exported(blended, tmp_path):
    model, X, _, _ = blended
    predicted, moved = model.predict(X), X + np.array([0.01, 0, 0])
    assert (model.predict(moved) >= predicted).all()
    assert_array_equal(pickle.loads(pickle.dumps(model)).predict(X), predicted)
    assert_allclose(model.to_torch()(torch.tensor(X)).detach()[:, 0], predicted)
    to_onnx(model, tmp_path / "model.onnx")
    assert_allclose(
        InferenceSession(tmp_path / "model.onnx").run(None, {"X": X})[0], predicted
    )


@pytest.mark.parametrize("is_for_kernel", [True, False])
def test_a_blend_goes_on_training_with_its_shares(blended, monkeypatch, is_for_kernel):
    model, X, y, _ = blended
    monkeypatch.setattr(
        "skrobust._fit.backends.is_for_kernel", lambda *_: is_for_kernel
    )
    later = pickle.loads(pickle.dumps(model)).partial_fit(X, y)
    assert later.score(X, y) > model.score(X, y) - 0.02
    assert_allclose(fitted_model(later).network.shares, np.repeat([0.1, 0.06, 0.04], 5))
    assert largest_norm(later) <= later.b_M_ == model.b_M_


def test_torch_trains_each_kind(linear, monkeypatch):
    monkeypatch.setattr("skrobust._fit.backends.is_for_kernel", lambda *_: False)
    monkeypatch.setattr("skrobust._fit.stages.Trainer.iterations_for", lambda *_: 8)
    assert regressor().fit(*linear).score(*linear) > 0.9


@pytest.mark.parametrize("stated", [{"n_members": 5}, {"b_M": 3}, {"max_iter": 40}])
def test_what_is_stated_leaves_one_kind(linear, stated):
    assert regressor(**stated).fit(*linear).n_members_ == 5


def test_kinds_are_chosen_on_the_splits_of_a_time_series(linear):
    model = regressor(cv=TimeSeriesSplit(3)).fit(*linear)
    assert model.score(*linear) > 0.99
    assert largest_norm(model) <= model.b_M_


def test_long_tails_leave_the_classifier_no_less_robust_than_a_plain_one(rng):
    y = rng.integers(2, size=3000)
    tail = rng.lognormal(1.2 * y, 1.5)
    X = np.column_stack([tail, rng.normal(1.5 * y[:, None], 1, (3000, 3))])
    noisy = robustness.gaussian_noise(X[1000:], 0.3, reference=X, random_state=SEED)
    plain = make_pipeline(StandardScaler(), MLPClassifier(random_state=SEED))
    ours, theirs = (m.fit(X[:1000], y[:1000]) for m in (classifier(), plain))
    assert ours.score(noisy, y[1000:]) > theirs.score(noisy, y[1000:]) - 0.02


def test_two_quantiles_hold_their_share_of_new_rows(rng):
    X = rng.normal(size=(6000, 5))
    y = X[:, 0] + np.sin(2 * X[:, 1]) + rng.normal(0, 0.5 + abs(X[:, 2]) / 4)
    low, high = (
        regressor(loss="quantile", quantile=level)
        .fit(X[:1000], y[:1000])
        .predict(X[1000:])
        for level in (0.05, 0.95)
    )
    assert 0.87 <= np.mean((low <= y[1000:]) & (y[1000:] <= high)) <= 0.94
