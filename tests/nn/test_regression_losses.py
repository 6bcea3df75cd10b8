import math

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import special, stats
from sklearn import metrics

from skrobust import nn
from skrobust._model.losses import REGRESSION_LOSSES

SCALE = 1.7
LIPSCHITZ = [
    nn.QuantileLoss(0.2),
    nn.QuantileLoss(0.9),
    *(
        loss(SCALE) if loss.efficient_scale else loss()
        for loss in REGRESSION_LOSSES.values()
        if loss().lipschitz_constant
    ),
]
POWERS = [1, 1.2, 1.5, 1.9, 2]
ALL = [*LIPSCHITZ, nn.SquaredLoss(), nn.PoissonLoss(), *map(nn.TweedieLoss, POWERS)]
RESIDUALS = np.linspace(-6, 6, 120_000)


def at_residuals(loss, residuals):
    target = torch.tensor(residuals, dtype=torch.float64).reshape(-1, 1)
    return loss(torch.zeros_like(target), target).numpy()


@pytest.mark.parametrize(
    ("loss", "reference"),
    [
        (nn.AbsoluteLoss(), np.abs),
        (nn.SquaredLoss(), lambda r: r**2 / 2),
        (nn.HuberLoss(SCALE), lambda r: special.huber(SCALE, r)),
        (
            nn.CauchyLoss(SCALE),
            lambda r: (
                -(SCALE**2) / 2 * (stats.cauchy.logpdf(r / SCALE) + np.log(np.pi))
            ),
        ),
        (
            nn.TukeyLoss(SCALE),
            lambda r: SCALE**2 / 6 * (1 - np.maximum(0, 1 - (r / SCALE) ** 2) ** 3),
        ),
    ],
)
def test_values(loss, reference):
    assert_allclose(at_residuals(loss, RESIDUALS), reference(RESIDUALS), atol=1e-12)


def test_quantile_and_poisson_agree_with_sklearn():
    rng = np.random.default_rng(0)
    y, output = rng.poisson(2.0, (50, 1)).astype(float), rng.normal(size=(50, 1))
    tensors = torch.tensor(output), torch.tensor(y)
    pinball = metrics.mean_pinball_loss(y, output, alpha=0.8)
    assert_allclose(nn.QuantileLoss(0.8)(*tensors).mean(), pinball)
    deviance = metrics.mean_poisson_deviance(y, np.exp(output))
    assert_allclose(nn.PoissonLoss()(*tensors).mean(), deviance / 2)


@pytest.mark.parametrize("power", POWERS)
def test_tweedie_agrees_with_sklearn_and_autograd_on_zeros_too(power):
    rng = np.random.default_rng(0)
    y = rng.gamma(1.0, 3.0, (50, 1)) * (
        rng.random((50, 1)) < (1 if power == 2 else 0.5)
    )
    output, loss = rng.normal(size=(50, 1)), nn.TweedieLoss(power)
    tensors = torch.tensor(output, requires_grad=True), torch.tensor(y)
    (total := loss(*tensors).sum()).backward()
    deviance = metrics.mean_tweedie_deviance(y, np.exp(output), power=power)
    assert_allclose(total.item() / 50, deviance / 2)
    torch.testing.assert_close(loss.gradient(*tensors), tensors[0].grad)
    assert_allclose(loss.best_constant(tensors[1]).exp(), y.mean())


@pytest.mark.parametrize(("power", "limit"), [(1 + 1e-7, 1), (2 - 1e-7, 2)])
@given(y=st.floats(1e-6, 1e9), excess=st.floats(0.5, 5), sign=st.sampled_from([-1, 1]))
def test_tweedie_keeps_its_digits_in_float32(power, limit, y, excess, sign):
    output = math.log(y) + sign * excess
    ours = nn.TweedieLoss(power)(torch.tensor([[output]]), torch.tensor([[y]]))
    deviance = metrics.mean_tweedie_deviance([y], [math.exp(output)], power=limit)
    assert ours.item() == pytest.approx(deviance / 2, rel=1e-3)


@pytest.mark.parametrize("loss", LIPSCHITZ, ids=repr)
def test_lipschitz_constant_is_the_steepest_slope(loss):
    slopes = np.diff(at_residuals(loss, RESIDUALS)) / np.diff(RESIDUALS)
    assert np.abs(slopes).max() == pytest.approx(loss.lipschitz_constant, rel=1e-6)


def test_squared_and_poisson_declare_no_constant():
    assert nn.SquaredLoss().lipschitz_constant is None
    assert nn.PoissonLoss().lipschitz_constant is None


@pytest.mark.parametrize("loss", LIPSCHITZ, ids=repr)
@given(a=st.floats(-1e6, 1e6), b=st.floats(-1e6, 1e6))
def test_is_nonnegative_lipschitz_and_zero_at_zero(loss, a, b):
    at_a, at_b, at_zero = at_residuals(loss, [a, b, 0.0])
    assert at_a >= at_zero == 0
    assert abs(at_a - at_b) <= loss.lipschitz_constant * abs(a - b) + 1e-8


@pytest.mark.parametrize("loss", ALL, ids=repr)
def test_gradient_is_autograds(loss):
    generator = torch.Generator().manual_seed(0)
    prediction, target = 2 * torch.randn(2, 200, 3, generator=generator).double()
    prediction, target = prediction.requires_grad_(), target.abs()
    loss(prediction, target).sum().backward()
    torch.testing.assert_close(loss.gradient(prediction, target), prediction.grad)


@pytest.mark.parametrize("loss", LIPSCHITZ, ids=repr)
def test_a_huge_residual_stays_finite_in_float32(loss):
    prediction, target = torch.zeros(1, 1, requires_grad=True), torch.tensor([[1e30]])
    value = loss(prediction, target)
    value.backward()
    assert value.isfinite()
    assert prediction.grad.isfinite()
    assert loss.gradient(prediction, target).isfinite()


@pytest.mark.parametrize("kind", [nn.HuberLoss, nn.CauchyLoss, nn.TukeyLoss])
def test_each_output_can_have_its_own_scale(kind):
    target = torch.linspace(-4, 4, 20).reshape(10, 2)
    zeros = torch.zeros(10, 1)
    apart = kind(0.5)(zeros, target[:, :1]) + kind(2.0)(zeros, target[:, 1:])
    together = kind(torch.tensor([0.5, 2.0]))
    torch.testing.assert_close(together(torch.zeros(10, 2), target), apart)
    assert together.lipschitz_constant == kind(2.0).lipschitz_constant


def test_refuses_shapes_that_would_broadcast():
    with pytest.raises(ValueError, match=r"\(5, 1\) and \(5,\)"):
        nn.HuberLoss()(torch.zeros(5, 1), torch.zeros(5))


@pytest.mark.parametrize("value", [0, -1, math.inf, math.nan])
@pytest.mark.parametrize("kind", [nn.CauchyLoss, nn.QuantileLoss, nn.TweedieLoss])
def test_refuses_a_bad_parameter(kind, value):
    with pytest.raises(ValueError, match="must be"):
        kind(value)
