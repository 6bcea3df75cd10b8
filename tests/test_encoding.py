import numpy as np
import pytest
import torch
from helpers import SEED, quick_regressor, regressor, short_fits
from numpy.testing import assert_allclose

from skrobust.nn import Ramps


def test_ramps_are_flat_outside_their_interval_and_zero_at_zero():
    ramps = Ramps(
        torch.tensor([0, 0]),
        torch.tensor([-1.0, 1]),
        torch.tensor([1.0, 5]),
        torch.tensor([1, 0.5]),
    )
    encoded = ramps(torch.tensor([[-9.0], [0], [2], [9]]))
    assert encoded.tolist() == [[-9, -1, 0], [0, 0, 0], [2, 1, 0.5], [9, 1, 2]]


@short_fits
@pytest.mark.parametrize(
    ("shape", "settings", "n_ramps"),
    [
        ((1000, 2), {}, 100),
        ((200, 2), {}, 20),
        ((39, 2), {}, 0),
        ((1000, 129), {}, 0),
        ((50, 2), {"encoding_bins": 3}, 6),
        ((1000, 2), {"standardize": False}, 0),
    ],
)
def test_the_number_of_ramps(shape, settings, n_ramps):
    X = np.random.default_rng(SEED).normal(size=shape)
    model = quick_regressor(max_iter=1, **settings).fit(X, X[:, 0])
    assert len(model.coefs_[0]) == shape[1] + n_ramps


@short_fits
def test_flags_and_constants_get_no_ramps():
    X = np.column_stack([np.arange(400) % 2, np.arange(400) % 50 == 0, np.ones(400)])
    assert len(quick_regressor(max_iter=1).fit(X, X[:, 0]).coefs_[0]) == 3


@short_fits
def test_without_ramps_coefs_act_on_the_scaled_columns(linear):
    X, y = linear
    model = quick_regressor(encoding_bins=None, clip_inputs=None).fit(X, y)
    values = (X - model.input_center_) / model.input_scale_
    for index, weight in enumerate(model.coefs_):
        values = (
            np.maximum(values, 0) if index else values
        ) @ weight + model.intercepts_[index]
    assert_allclose(
        model.predict(X), model.target_center_ + model.target_scale_ * values[:, 0]
    )


@short_fits
def test_ramps_let_a_small_ball_hold_a_zigzag():
    X = np.random.default_rng(SEED).uniform(size=(1000, 2))
    y = np.sin(18 * X[:, 0])
    with_ramps, without = (
        regressor(b_M=2, hidden_layer_sizes=(64, 64), encoding_bins=n, max_iter=40).fit(
            X, y
        )
        for n in ("auto", None)
    )
    assert with_ramps.score(X, y) > 0.9 > 0.5 > without.score(X, y)


def test_tails_rise_outside_their_interval():
    ends = [torch.tensor([value]) for value in (0.0, 1.0, 1.0)]
    ramps = Ramps(torch.tensor([0]), *ends, tails=torch.tensor([[-1.0], [2], [0.5]]))
    assert ramps(torch.tensor([[-3.0], [0.5], [2], [6]]))[:, 1].tolist() == [
        -1,
        0.5,
        1,
        3,
    ]


@short_fits
def test_an_amount_that_is_mostly_zero_keeps_its_ramps():
    rng = np.random.default_rng(SEED)
    X = (rng.random((1000, 1)) < 0.08) * rng.lognormal(size=(1000, 1))
    assert (
        len(quick_regressor(loss="squared_error", max_iter=1).fit(X, X[:, 0]).coefs_[0])
        > 25
    )


def test_the_slope_on_a_knot_does_not_depend_on_torchs_version():
    starts, ends, slopes = torch.tensor([[-1.0], [2.0], [3.0]])
    tails = torch.tensor([[-1.0], [2.0], [0.5]])
    ramps = Ramps(torch.tensor([0]), starts, ends, slopes, tails)
    inputs = torch.tensor([[-2.0], [-1.0], [2.0], [3.0]], requires_grad=True)
    ramps(inputs)[:, 1].sum().backward()
    assert inputs.grad[:, 0].tolist() == [0.5, 3, 3, 0.5]
