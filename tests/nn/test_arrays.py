"""A built-in loss or penalty gives for arrays what it gives for tensors."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from skrobust import nn
from skrobust._model.losses import REGRESSION_LOSSES

LOSSES = [
    *(loss() for loss in REGRESSION_LOSSES.values()),
    nn.TukeyLoss(np.array([0.5, 2.0])),
    nn.CauchyLoss(torch.tensor([0.5, 2.0])),
    *(nn.CrossEntropyLoss(q, multilabel=m) for q in (0, 0.7) for m in (False, True)),
]


@pytest.mark.parametrize("loss", LOSSES, ids=repr)
@given(seed=st.integers(0, 1000))
def test_losses(loss, seed):
    rng = np.random.default_rng(seed)
    arrays = 3 * rng.normal(size=(9, 2)), rng.dirichlet([1, 1], 9)
    tensors = list(map(torch.tensor, arrays))
    for method in (loss, loss.gradient):
        values = method(*arrays)
        assert type(values) is np.ndarray
        assert_allclose(values, method(*tensors), atol=1e-12)
    assert_allclose(loss.best_constant(arrays[1]), loss.best_constant(tensors[1]))


@pytest.mark.parametrize("norm", ["l1", "l2", "linf"])
def test_penalties(norm):
    rng = np.random.default_rng(0)
    arrays = rng.normal(size=(9, 2, 3)), rng.random(9)
    for penalty in nn.GradientPenalty(2, norm), nn.WassersteinPenalty(2, 3, norm):
        assert penalty(*arrays) == pytest.approx(penalty(*map(torch.tensor, arrays)))
