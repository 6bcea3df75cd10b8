import pickle

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.autograd.functional import jacobian

from skrobust import nn


def random_network(directions, widths, activation, n_members, seed):
    generator = torch.Generator().manual_seed(seed)

    def draw(*shape):
        return torch.randn(shape, generator=generator, dtype=torch.float64)

    n_inputs, starts = len(directions), draw(5)
    tails = torch.stack([-draw(5).abs(), draw(5).abs(), draw(5).abs()])
    ramps = nn.Ramps(
        torch.arange(5) % n_inputs, starts, starts + 1, draw(5).abs(), tails
    )
    sizes = [n_inputs + 5, *widths, 2]
    weights = [draw(n_members, *pair) for pair in zip(sizes[1:], sizes, strict=False)]
    biases = [draw(n_members, size) for size in sizes[1:]]
    if n_members == 1:
        module = nn.MLP(
            [w[0] for w in weights], [b[0] for b in biases], activation, ramps
        )
    else:
        module = nn.Members(weights, biases, activation, ramps)
    module.directions = tuple(directions)
    return module, draw(100, n_inputs) * 10 ** draw(100, 1)


def least_signed_slope(module, inputs):
    slopes = jacobian(lambda rows: module(rows).sum(dim=0), inputs)
    return (slopes * torch.tensor(module.directions)).min().item()


@pytest.mark.parametrize("activation", nn.ACTIVATIONS)
@given(
    directions=st.lists(st.sampled_from([-1, 0, 1]), min_size=1, max_size=4),
    widths=st.lists(st.integers(1, 7), max_size=3),
    n_members=st.integers(1, 3),
    seed=st.integers(0, 1000),
)
def test_any_weights_within_the_limits_are_monotonic(
    activation, directions, widths, n_members, seed
):
    module, inputs = random_network(directions, widths, activation, n_members, seed)
    nn.clamp_to_limits(module)
    assert least_signed_slope(module, inputs) >= 0


def test_only_the_weights_that_must_are_limited():
    module, inputs = random_network([1, 0], [6, 6], "tanh", 1, seed=0)
    assert least_signed_slope(module, inputs) < 0
    free_column = module.layers[0].weight[:, 1].clone()
    nn.clamp_to_limits(module)
    assert torch.equal(module.layers[0].weight[:, 1], free_column)


def test_limits_are_laid_out_like_the_weight_matrices():
    module = random_network([1, 0], [4, 5], "relu", 3, seed=0)[0].float()
    module.layers[1].requires_grad_(False)
    layout = [(w.shape, w.dtype) for w in nn.weight_matrices(module)]
    lows, highs = nn.weight_limits(module)
    assert [(w.shape, w.dtype) for w in lows + highs] == 2 * layout


def test_other_modules_and_older_pickles_are_free():
    module = random_network([1], [3], "relu", 1, seed=0)[0]
    del module.directions
    assert nn.weight_limits(pickle.loads(pickle.dumps(module))) == []
    assert nn.weight_limits(torch.nn.Linear(2, 2)) == []
