import math

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy import special, stats

from skrobust.nn import CrossEntropyLoss, WassersteinPenalty, input_gradients


@pytest.mark.parametrize(("norm", "dual"), [("l2", 2), ("linf", 1), ("l1", np.inf)])
@pytest.mark.parametrize(("order", "conjugate"), [(1.25, 5), (2, 2), (math.inf, 1)])
def test_the_surrogate_of_a_linear_model(norm, dual, order, conjugate):
    """Row i's gradient is (p_i - y_i) w."""
    rng = np.random.default_rng(0)
    X, w, y = rng.normal(size=(30, 4)), rng.normal(size=4), rng.integers(2, size=30)
    weight = rng.dirichlet(np.ones(30)) * 30
    inputs = torch.tensor(X, requires_grad=True)
    losses = CrossEntropyLoss()(
        inputs @ torch.tensor(w)[:, None], torch.tensor(y)[:, None]
    )
    penalty = WassersteinPenalty(0.3, order, norm)
    misfit = stats.pmean(np.abs(special.expit(X @ w) - y), conjugate, weights=weight)
    assert penalty(
        input_gradients(losses, inputs), torch.tensor(weight)
    ) == pytest.approx(0.3 * np.linalg.norm(w, dual) * misfit)


@given(order=st.floats(1.001, 1000), size=st.sampled_from([0, 1e-12, 1, 1e12]))
def test_the_power_mean_lies_between_mean_and_maximum_with_a_finite_gradient(
    order, size
):
    gradients = (size * torch.tensor([[0.0], [1.0], [5.0]])).requires_grad_()
    value = WassersteinPenalty(1.0, order)(gradients)
    value.backward()
    assert 2 * size * (1 - 1e-5) <= value <= 5 * size * (1 + 1e-5)
    assert gradients.grad.isfinite().all()
