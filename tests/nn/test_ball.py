import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from skrobust.nn import project_onto_ball, weight_matrices


@pytest.mark.parametrize(("radius", "factor"), [(10, 1), (5, 1), (2.5, 0.5)])
def test_inside_on_and_outside_the_ball(radius, factor):
    weight = torch.tensor([[3.0, 0.0], [0.0, -4.0]])
    assert torch.equal(project_onto_ball(weight, radius), factor * weight)


def test_zero_stays_and_has_the_identity_as_its_derivative():
    weight = torch.zeros(2, 2, requires_grad=True)
    projected = project_onto_ball(weight, 1.0)
    projected.sum().backward()
    assert not projected.any()
    assert torch.equal(weight.grad, torch.ones(2, 2))


@given(seed=st.integers(0, 10**6), radius=st.floats(0.01, 10))
def test_no_point_of_the_ball_is_nearer(seed, radius):
    generator = torch.Generator().manual_seed(seed)
    weight, other = torch.randn(2, 3, 4, generator=generator).double()
    projected = project_onto_ball(weight, radius)
    assert projected.norm() <= radius * (1 + 1e-12)
    assert (weight - projected).norm() <= (
        weight - other * radius / other.norm()
    ).norm()


def test_matrices_are_the_trainable_kernels():
    frozen = torch.nn.Linear(2, 2).requires_grad_(False)
    module = torch.nn.Sequential(
        torch.nn.Conv2d(1, 2, 3), torch.nn.BatchNorm2d(2), frozen, torch.nn.Linear(2, 5)
    )
    assert [w.shape for w in weight_matrices(module)] == [(2, 1, 3, 3), (5, 2)]
