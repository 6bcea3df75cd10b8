from itertools import pairwise
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from scipy import sparse
from torch.nn import functional as F

from skrobust._fit.backends.torch.net import Criterion
from skrobust._fit.backends.torch.step import (
    Autograd,
    TensorBackprop,
    flatten,
    gradients_for,
)
from skrobust._fit.objective import Objective
from skrobust._fit.rows import Batch
from skrobust._model.fitted import Transport
from skrobust._model.losses import (
    REGRESSION_LOSSES,
    classification_loss,
    regression_loss,
)
from skrobust._model.perceptron import ACTIVATIONS, PIECEWISE_LINEAR
from skrobust.nn import MLP, Members, Ramps


def flattened(module):
    return flatten(module, getattr(module, "n_members", 1), torch.device("cpu"))


def criterion_of(loss, transport):
    network = SimpleNamespace(dtype=np.dtype(float))
    model = SimpleNamespace(
        loss=loss, transport=transport, targets=None, network=network
    )
    return Criterion(Objective(model))


def problem(sizes, activation="relu", biases=True, weighted=True):
    rng = np.random.default_rng(0)

    def draw(*shape):
        return torch.tensor(rng.normal(scale=0.7, size=shape))

    weights = [draw(fan_out, fan_in) for fan_in, fan_out in pairwise(sizes)]
    module = MLP(
        weights, [draw(len(w)) for w in weights] if biases else None, activation
    )
    weight = draw(9).abs() if weighted else None
    return module, Batch(draw(9, sizes[0]), draw(9, sizes[-1]).abs(), weight)


def assert_tuned_is_autograd(module, objective, batch):
    flat = flattened(module)
    expected_output, expected_penalty = Autograd(module, flat, objective)(batch)
    expected = flat.gradient.clone()
    flat.gradient.fill_(np.nan)
    tuned = gradients_for(module, flat, objective)
    assert isinstance(tuned, TensorBackprop)
    output, penalty = tuned(batch)
    torch.testing.assert_close(output, expected_output)
    assert penalty == pytest.approx(float(expected_penalty))
    torch.testing.assert_close(flat.gradient, expected)


def classification(loss="log_loss", multilabel=False, **transport):
    return criterion_of(classification_loss(loss, multilabel), Transport(**transport))


def regression(loss, n_outputs):
    loss = regression_loss(loss, {"quantile": 0.8})
    if loss.efficient_scale:
        loss = type(loss)(np.full(n_outputs, 0.9))
    return criterion_of(loss, Transport())


@pytest.mark.parametrize("loss", REGRESSION_LOSSES)
@pytest.mark.parametrize("activation", ACTIVATIONS)
@pytest.mark.parametrize(
    ("sizes", "biases", "weighted"),
    [((4, 6, 5, 2), True, True), ((4, 6, 1), False, False), ((1, 1), True, False)],
)
def test_tuned_gradients_are_autograds(loss, activation, sizes, biases, weighted):
    module, batch = problem(sizes, activation, biases, weighted)
    assert_tuned_is_autograd(module, regression(loss, sizes[-1]), batch)


def test_tuned_gradients_through_ramps():
    module, batch = problem((5, 6, 1))
    ends = torch.tensor([[-1, -0.2, 0.3], [-0.2, 0.5, 2]]).double()
    module.ramps = Ramps(
        torch.tensor([0, 0, 1]), *ends, torch.tensor([0.4, 2, 1]).double()
    )
    batch = batch._replace(X=batch.X[:, :2].contiguous())
    assert_tuned_is_autograd(module, regression("cauchy", 1), batch)


@pytest.mark.parametrize("loss", ["log_loss", "gce"])
@pytest.mark.parametrize("activation", PIECEWISE_LINEAR)
@pytest.mark.parametrize("lambda_grad", [0, 0.7])
@pytest.mark.parametrize(
    ("sizes", "multilabel", "plain"),
    [((4, 6, 5, 3), False, False), ((4, 6, 3), True, True), ((4, 1), False, False)],
)
def test_the_tuned_penalty_is_autograds(
    loss, activation, lambda_grad, sizes, multilabel, plain
):
    module, batch = problem(sizes, activation, biases=not plain, weighted=not plain)
    soft = batch.y.softmax(1) if sizes[-1] > 1 and not multilabel else batch.y.sigmoid()
    scale = None if plain else np.array([1, 0, 2.0, 0.5])
    objective = classification(loss, multilabel, lambda_grad=lambda_grad, scale=scale)
    assert_tuned_is_autograd(module, objective, batch._replace(y=soft))


@pytest.mark.parametrize("compute", [gradients_for, Autograd])
@pytest.mark.parametrize("n_rows", [2, 9])
def test_the_penalty_is_the_mean_over_rows_taken_one_by_one(compute, n_rows):
    module, batch = problem((4, 6, 3), weighted=False)
    X, labels = batch.X[:n_rows], batch.y[:n_rows].argmax(1)
    expected, total = 0, 0
    for row, label in zip(X, labels, strict=True):
        row = row[None].clone().requires_grad_()
        loss = F.cross_entropy(module(row), label[None])
        (gradient,) = torch.autograd.grad(loss, row, create_graph=True)
        expected += 0.7 * gradient.square().sum() / n_rows
        total += loss / n_rows
    expected_gradients = torch.autograd.grad(
        total + expected, list(module.parameters())
    )

    gradients = compute(module, flattened(module), classification(lambda_grad=0.7))
    _, penalty = gradients(Batch(X, F.one_hot(labels, 3).double(), None))
    assert float(penalty) == pytest.approx(expected.item())
    torch.testing.assert_close(
        [p.grad for p in module.parameters()], expected_gradients
    )


def members(n_outputs, activation="relu"):
    """Three members behind ramps with tails, and a batch in which each has a fold."""
    rng = np.random.default_rng(0)

    def draw(*shape):
        return torch.tensor(rng.normal(scale=0.7, size=shape))

    intervals = torch.tensor([[-1, -0.2, 0.3], [-0.2, 0.5, 2], [0.4, 2, 1]]).double()
    tails = torch.tensor([[-0.4] * 3, [0.6] * 3, [0.5, 0.5, 0.2]]).double()
    ramps = Ramps(torch.tensor([0, 0, 1]), *intervals, tails)
    weights = [draw(3, out, fan_in) for fan_in, out in pairwise((5, 6, 4, n_outputs))]
    module = Members(weights, [draw(*w.shape[:2]) for w in weights], activation, ramps)
    roles = torch.where(
        torch.arange(9)[:, None] % 3 == torch.arange(3), -1, 1.5
    ).double()
    batch = Batch(draw(9, 2), draw(9, n_outputs).softmax(1), draw(9).abs(), roles)
    return module, batch


@pytest.mark.parametrize("loss", REGRESSION_LOSSES)
@pytest.mark.parametrize("activation", ["relu", "tanh"])
def test_tuned_gradients_of_members(loss, activation):
    module, batch = members(2, activation)
    assert_tuned_is_autograd(module, regression(loss, 2), batch.for_members(3))


@pytest.mark.parametrize("loss", ["log_loss", "gce"])
@pytest.mark.parametrize("n_outputs", [1, 3])
def test_the_tuned_penalty_of_members_through_ramps(loss, n_outputs):
    module, batch = members(n_outputs)
    objective = classification(loss, lambda_grad=0.7, scale=np.array([0.5, 2]))
    assert_tuned_is_autograd(module, objective, batch.for_members(3))


@pytest.mark.parametrize("compute", [gradients_for, Autograd])
def test_a_penalty_at_every_other_step_averages_to_the_penalty(compute):
    module, batch = members(3)
    flat, results = flattened(module), []
    gradients = compute(module, flat, classification(lambda_grad=0.7))
    for times in (0, 1, 2):
        gradients(batch.for_members(3), times)
        results.append(flat.gradient.clone())
    torch.testing.assert_close((results[0] + results[2]) / 2, results[1])
    assert not torch.allclose(results[0], results[1])


@pytest.mark.parametrize("n_members", [1, 3])
def test_tuned_gradients_of_sparse_rows_are_autograds_of_dense_ones(n_members):
    module, batch = members(2) if n_members > 1 else problem((5, 6, 2))
    module.ramps = None
    X = problem((5, 1))[1].X.relu() * torch.tensor([1, 0, 1, 1, 0])
    batch, flat = batch._replace(X=X).for_members(n_members), flattened(module)
    objective = regression("cauchy", 2)
    Autograd(module, flat, objective)(batch)
    expected = flat.gradient.clone()
    flat.gradient.fill_(np.nan)
    gradients_for(module, flat, objective)(
        batch._replace(X=sparse.csr_array(X.numpy()))
    )
    torch.testing.assert_close(flat.gradient, expected)
