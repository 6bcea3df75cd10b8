"""The log link, a trend past the last date, and what `fit` says of totals."""

import pickle

import numpy as np
import pandas as pd
import pytest
import torch
from helpers import SEED, quick_regressor, regressor, short_fits
from numpy.testing import assert_allclose, assert_array_equal
from onnxruntime import InferenceSession

from skrobust import bound_report, to_onnx

pytestmark = short_fits


@pytest.fixture
def rng():
    return np.random.default_rng(SEED)


def coverage(model, X, y):
    low, high = model.predict_interval(X).T
    return np.mean((low <= y) & (y <= high))


@pytest.fixture(scope="module")
def decades():
    rng = np.random.default_rng(SEED)
    X = rng.uniform(-1, 1, (4000, 2))
    y = 10 ** (3 + 2 * X[:, 0] + X[:, 1]) * rng.lognormal(0, 0.1, 4000)
    y[:5] = [0, -999, -999, 1e9, 0]
    return regressor().fit(X[:1000], y[:1000]), X, y


def test_a_target_over_many_decades(decades):
    model, X, y = decades
    predicted = model.predict(X[1000:])
    assert (model.link_, model.out_activation_) == ("log", "exp")
    assert model.predict(100 * X).min() > 0
    assert np.mean(abs(np.log2(predicted / y[1000:])) > 1) < 0.05
    assert model.score(X[1000:], y[1000:]) > 0.95


def test_its_noise_is_judged_in_proportion(decades):
    model, X, y = decades
    assert model.flag_outliers(X[:5], y[:5]).all()
    for rows in (y < 100, y > 1e4):
        rows &= np.arange(4000) >= 1000
        assert coverage(model, X[rows], y[rows]) == pytest.approx(0.9, abs=0.07)
        assert model.flag_outliers(X[rows], y[rows]).mean() < 0.02
        assert model.flag_outliers(X[rows], y[rows] / 3).mean() > 0.98


def test_it_is_reported_on_saved_exported_and_trained_on(decades, tmp_path):
    model, X, y = decades
    X, y = X[1000:], y[1000:]
    predicted, report = model.predict(X), bound_report(model, X, y)
    ratios = np.log(y / predicted) / model.loss_scale_
    expected = model.loss_scale_**2 / 2 * np.log1p(ratios**2).mean()
    assert report.terms_["mean_loss"] == pytest.approx(expected, rel=1e-5)
    assert "of the logarithm" in str(report)
    assert_allclose(model.to_torch()(torch.tensor(X)).detach()[:, 0], predicted)
    to_onnx(model, tmp_path / "model.onnx")
    assert_allclose(
        InferenceSession(tmp_path / "model.onnx").run(None, {"X": X})[0], predicted
    )
    loaded = pickle.loads(pickle.dumps(model))
    assert_array_equal(loaded.predict(X), predicted)
    assert loaded.partial_fit(X, y).score(X, y) > 0.95
    with pytest.raises(ValueError, match="link changed"):
        loaded.set_params(link="identity").partial_fit(X, y)


@pytest.mark.parametrize(
    "stated",
    [
        {"hidden_layer_sizes": 8},
        {"loss_scale": 9},
        {"standardize": False},
        {"link": "identity"},
    ],
)
def test_what_is_stated_keeps_the_identity(decades, stated):
    _, X, y = decades
    assert regressor(max_iter=1, **stated).fit(X, y).link_ == "identity"


def test_a_stream_keeps_the_identity(decades):
    assert regressor().partial_fit(*decades[1:]).link_ == "identity"


@pytest.mark.filterwarnings("ignore:The predictions add up")
@pytest.mark.parametrize("share_wrong", [0, 0.15])
def test_wrong_targets_do_not_sway_the_link(rng, share_wrong):
    X, noise = rng.normal(size=(1500, 6)), rng.normal(0, 0.05, 1500)
    factor = np.where(rng.random(1500) < share_wrong, 10, 1)
    product = np.exp(X.sum(axis=1) / 2 + noise)
    total = 0.5 + np.exp(X[:, :2]).sum(axis=1) + noise
    links = [regressor().fit(X, y * factor).link_ for y in (product, total)]
    assert links == ["log", "identity"]


@pytest.mark.parametrize(
    ("settings", "sign", "message"),
    [
        ({"link": "log"}, -1, "needs positive targets"),
        ({"link": "log", "loss": "squared_error"}, 1, "tweedie"),
        ({"link": "identity", "loss": "poisson"}, 1, "needs a robust"),
        ({"link": "exp"}, 1, "link"),
    ],
)
def test_a_link_that_cannot_be(linear, settings, sign, message):
    with pytest.raises(ValueError, match=message):
        quick_regressor(**settings).fit(linear[0], sign * np.abs(linear[1]))


def test_fit_says_that_typical_values_miss_a_skewed_total(rng):
    X = rng.normal(size=(1000, 2))
    y = rng.lognormal(X[:, 0] / 2, 1)
    with pytest.warns(UserWarning, match=r'add up to \d\d% less.*loss="tweedie"'):
        regressor().fit(X, y)
    # A warning would fail here: wrong targets are no reason to follow the mean.
    y = 10 + X[:, 0] + rng.normal(size=1000) + 100 * (rng.random(1000) < 0.2)
    assert regressor().fit(X, y).predict(X).sum() < 0.5 * y.sum()


DAYS = pd.DataFrame({"day": pd.date_range("2022-01-01", periods=821)})


def test_a_steady_trend_goes_on_and_intervals_widen(rng, tmp_path):
    is_weekend = DAYS["day"].dt.day_of_week.to_numpy() > 4
    y = 100 + 0.3 * np.arange(821) + 20 * is_weekend + rng.normal(0, 3, 821)
    model = regressor().fit(DAYS[:730], y[:730])
    predicted = model.predict(DAYS[730:])
    assert np.abs(predicted - y[730:]).mean() < 8
    assert coverage(model, DAYS[730:], y[730:]) > 0.85
    widths = np.ptp(model.predict_interval(DAYS), axis=1)
    assert widths[-7:].min() > 1.5 * widths[730:737].max()
    assert widths[:730].max() < 20
    to_onnx(model, tmp_path / "model.onnx")
    seconds = (DAYS["day"][730:] - pd.Timestamp(0)).dt.total_seconds().to_numpy()
    (served,) = InferenceSession(tmp_path / "model.onnx").run(None, {"day": seconds})
    assert_allclose(served, predicted)


@pytest.mark.parametrize(
    "shape",
    [lambda t: np.sin(t / 58), lambda t: np.minimum(t, 500) / 200, lambda t: 0 * t],
    ids=["a season", "a rise that has ended", "nothing"],
)
def test_anything_else_is_held_at_the_last_date(rng, shape):
    y = shape(np.arange(730)) + rng.normal(0, 0.2, 730)
    model = quick_regressor(max_iter=1).fit(DAYS[:730], y)
    assert set(model.encode(DAYS[730:])[:, 0]) == {729}
