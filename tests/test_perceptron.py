"""The network of arrays, held to torch's modules and to autograd."""

import pickle
from dataclasses import replace
from itertools import pairwise

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from torch.autograd.functional import jacobian

from skrobust import nn
from skrobust._model.perceptron import ACTIVATIONS, Perceptron
from skrobust._model.ramps import Ramps
from skrobust.nn._converting import module_of, perceptron_of

NETWORKS = {
    "directions": st.lists(st.sampled_from([-1, 0, 1]), min_size=1, max_size=4),
    "widths": st.lists(st.integers(1, 7), max_size=3),
    "n_members": st.integers(1, 3),
    "seed": st.integers(0, 1000),
}


def random_network(directions, widths, activation, n_members, seed):
    draw = np.random.default_rng(seed).standard_normal
    n_inputs, starts = len(directions), draw(5)
    tails = abs(draw((3, 5))) * [[-1], [1], [1]]
    ramps = Ramps(
        n_inputs, np.arange(5) % n_inputs, starts, starts + 1, abs(draw(5)), tails
    )
    sizes = list(pairwise([n_inputs + 5, *widths, 2]))
    weights = tuple(draw((n_members, fan_out, fan_in)) for fan_in, fan_out in sizes)
    biases = tuple(draw((n_members, fan_out, 1)) for _, fan_out in sizes)
    network = Perceptron(weights, biases, activation, ramps, np.array(directions))
    return network, draw((100, n_inputs)) * 10 ** draw((100, 1))


def least_signed_slope(network, inputs):
    module = module_of(network)
    slopes = jacobian(lambda rows: module(rows).sum(dim=0), torch.tensor(inputs))
    return (slopes.numpy() * network.directions).min()


@pytest.mark.parametrize("activation", ACTIVATIONS)
@given(**NETWORKS)
def test_outputs_and_their_derivatives_are_torchs(
    activation, directions, widths, n_members, seed
):
    network, inputs = random_network(directions, widths, activation, n_members, seed)
    inputs[0, 0] = network.ramps.starts[0]
    rows = torch.tensor(inputs, requires_grad=True)
    expected = module_of(network)(rows)
    derivative = np.random.default_rng(seed).standard_normal(expected.shape)
    expected.backward(torch.tensor(derivative))
    outputs, pullback = network.outputs_and_pullback(inputs)
    for ours in (outputs, network.outputs(inputs)):
        assert_allclose(ours, expected.detach(), atol=1e-9)
    assert_allclose(pullback(derivative), rows.grad, atol=1e-9)


@given(**NETWORKS)
def test_sparse_rows_give_the_outputs_of_dense_ones(
    directions, widths, n_members, seed
):
    network, _ = random_network(directions, widths, "relu", n_members, seed)
    network = replace(network, ramps=None)
    X = sparse.random_array((9, len(directions) + 5), density=0.2, format="csr")
    assert_allclose(network.outputs(X), network.outputs(X.toarray()), atol=1e-12)


@given(**NETWORKS)
def test_a_module_gives_its_arrays_back(directions, widths, n_members, seed):
    network, inputs = random_network(directions, widths, "tanh", n_members, seed)
    again = perceptron_of(module_of(network))
    assert_array_equal(again.outputs(inputs), network.outputs(inputs))
    assert_array_equal(again.directions, directions)


@pytest.mark.parametrize("activation", ACTIVATIONS)
@given(**NETWORKS)
def test_any_weights_within_the_limits_are_monotonic(
    activation, directions, widths, n_members, seed
):
    network, inputs = random_network(directions, widths, activation, n_members, seed)
    assert least_signed_slope(network.projected(None), inputs) >= 0


def test_only_the_weights_that_must_are_limited():
    network, inputs = random_network([1, 0], [6, 6], "tanh", 1, seed=0)
    assert least_signed_slope(network, inputs) < 0
    limited = network.projected(None)
    assert_array_equal(limited.weights[0][..., 1], network.weights[0][..., 1])


def test_ramps_that_0_1_0_pickled_still_run():
    ramps = nn.Ramps(torch.tensor([0]), *torch.tensor([[0.0], [1.0], [2.0]]))
    del ramps.tails
    loaded = pickle.loads(pickle.dumps(ramps))
    assert loaded(torch.tensor([[3.0]])).tolist() == [[3, 2]]


@pytest.mark.parametrize("n_rows", [3, 19, 300])
def test_equal_rows_stay_tied(n_rows):
    network, inputs = random_network([0] * 4, [7, 7], "relu", 3, seed=0)
    for row in inputs[:20]:
        assert not np.ptp(network.outputs(np.tile(row, (n_rows, 1))), axis=0).any()
