import inspect
import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from skrobust import bounds

WORKED = {"c_h": 1.345, "b_M": 1.5, "depth": 2, "s_x": 3, "s_y_given_x": 0.8, "s_y": 2}
WORKED |= {"n": 10_000, "t": 0.05, "empirical_risk": 1}
VALUES = {
    bounds.rademacher_bound: 0.526110,
    bounds.envelope: 20.25,
    bounds.theorem2_bound: 1 + 1347.660096,
    bounds.theorem4_excess: 16101.264,
    bounds.theorem4_risk: 2381.735420,
    bounds.sharp_excess: 1.913076,
    bounds.uniform_bound: 1 + 1.125057,
}


def evaluate(formula, **changes):
    values = WORKED | changes
    return formula(
        **{name: values[name] for name in inspect.signature(formula).parameters}
    )


@pytest.mark.parametrize("formula", VALUES)
def test_worked_values(formula):
    assert evaluate(formula) == pytest.approx(VALUES[formula], abs=1e-6)


@pytest.mark.parametrize("formula", VALUES)
def test_only_a_result_that_is_too_large_overflows(formula):
    assert evaluate(formula, b_M=100, depth=500) == math.inf
    assert 1e180 < evaluate(formula, b_M=100, depth=199, s_x=1e-200) < 1e220
    assert evaluate(formula, b_M=100, depth=500, s_x=0) < 1e4


@pytest.mark.parametrize("change", [{"t": 0.5}, {"n": 0}, {"b_M": 0}, {"s_x": -1}])
def test_arguments_outside_the_theorem_are_refused(change):
    with pytest.raises(ValueError, match=next(iter(change))):
        evaluate(bounds.theorem4_excess, **change)


@given(n=st.integers(2, 10**12), t=st.floats(2e-6, 0.49), depth=st.integers(0, 20))
def test_the_sharp_excess_implies_the_second_inequality(n, t, depth):
    sharp, paper = (
        evaluate(f, n=n, t=t, depth=depth)
        for f in (bounds.sharp_excess, bounds.theorem4_risk)
    )
    assert 1.345 * 0.8 + sharp <= paper


def test_example_1_is_the_simulated_second_moment():
    rng = np.random.default_rng(0)
    size = (200_000, 10)
    X = np.where(
        rng.random(size) < 0.2, rng.lognormal(0, 0.5, size), rng.normal(0, 2, size)
    )
    scale = bounds.corrupted_input_scale(n_features=10, share=0.2, sigma=2, gamma=0.5)
    assert scale == pytest.approx(np.sqrt(np.mean(np.sum(X**2, axis=1))), rel=0.005)
    assert bounds.corrupted_input_scale(n_features=10, share=0.1) == pytest.approx(
        4.048, abs=5e-4
    )


def test_worked_certificates():
    assert bounds.kl_bound(0.3, m=200, t=0.05, maximum=3) == pytest.approx(
        3 * 0.159743, abs=2e-6
    )
    assert bounds.clopper_pearson_bound(20, m=200, t=0.05) == pytest.approx(
        0.141989, abs=1e-6
    )
    assert bounds.kl_bound(0, m=59, t=0.05) == pytest.approx(1 - 0.05 ** (1 / 59))
    assert (
        bounds.kl_bound(1, m=5, t=0.05)
        == bounds.clopper_pearson_bound(5, m=5, t=0.05)
        == 1
    )


@given(m=st.integers(1, 60), rate=st.floats(0, 1), t=st.floats(0.001, 0.4))
def test_the_exact_chance_that_a_certificate_misses_is_at_most_t(m, rate, t):
    chances = stats.binom.pmf(np.arange(m + 1), m, round(rate, 6))
    exact = np.array([bounds.clopper_pearson_bound(k, m=m, t=t) for k in range(m + 1)])
    loose = np.array([bounds.kl_bound(k / m, m=m, t=t) for k in range(m + 1)])
    assert chances[exact < round(rate, 6)].sum() <= t + 1e-9
    assert (loose >= exact - 1e-12).all()


def test_worked_wasserstein_bounds():
    terms = {"empirical_risk": 0.313262, "radius": 0.5}
    assert bounds.worst_case_upper(lipschitz=1, **terms) == pytest.approx(0.813262)
    sharp = bounds.worst_case_upper(lipschitz=1, misfit=1 / (1 + math.e), **terms)
    assert sharp == pytest.approx(0.478982, abs=1e-6)
