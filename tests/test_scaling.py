import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse, stats

from skrobust._table.scaling import InputScaling
from skrobust._table.statistics import center_and_deviation, quantiles

LEVELS = [0.25, 0.5, 0.75]


def scaled(X, clip=None, weight=None):
    scaling = InputScaling.fit(X, weight, clip, indicators=True)
    return scaling.transform(X, np.float64)[np.arange(X.shape[0])]


@given(
    st.lists(st.tuples(st.integers(-9, 9), st.integers(1, 4)), min_size=1, max_size=20),
    st.sampled_from([1, 0.1, 1e-9]),
)
def test_weighted_quantiles_are_those_of_repeated_values(pairs, unit):
    values, counts = np.array(pairs).T
    expected = np.quantile(
        values.repeat(counts), LEVELS, method="averaged_inverted_cdf"
    )
    assert_array_equal(quantiles(values, unit * counts, LEVELS), expected)
    assert_array_equal(quantiles(values.repeat(counts), None, LEVELS), expected)


def test_deviation_is_the_normal_consistent_mad():
    values = np.random.default_rng(0).standard_cauchy(101)
    expected = np.median(values), stats.median_abs_deviation(values, scale="normal")
    assert_allclose(center_and_deviation(values, None), expected)


def test_columns_are_centred_scaled_and_smoothly_clipped():
    X = np.random.default_rng(0).lognormal(size=(101, 3))
    z = (X - np.median(X, axis=0)) / stats.iqr(X, axis=0)
    assert_allclose(scaled(X), z)
    assert_allclose(scaled(X, clip=3.0), z / np.sqrt(1 + (z / 3) ** 2))


@pytest.mark.parametrize("unit", [1.0, 1e-7])
def test_a_rare_flag_becomes_one_even_beside_a_wild_cell(unit):
    column = np.r_[np.zeros(90), np.ones(9), 1e30]
    assert_allclose(scaled(unit * column[:, None])[:99, 0], column[:99])


def test_blanks_become_the_centre_and_get_an_indicator():
    X = np.array([[1, np.nan, np.nan], [2, 10, np.nan], [3, 30, np.nan]])
    expected = [[-0.5, 0, 0, 1, 1], [0, -0.5, 0, 0, 1], [0.5, 0.5, 0, 0, 1]]
    assert_array_equal(scaled(X), expected)


def test_the_largest_floats_saturate():
    X = np.r_[np.linspace(0, 1e-3, 20), 1e308, -1e308][:, None]
    assert_allclose(scaled(X, clip=3.0)[-2:, 0], [3, -3])


@given(seed=st.integers(0, 10**6), density=st.floats(0, 1), weighted=st.booleans())
def test_sparse_scaling_equals_dense(seed, density, weighted):
    rng = np.random.default_rng(seed)
    X = rng.integers(-2, 6, (30, 4)) * (rng.random((30, 4)) < density).astype(float)
    X[rng.random(X.shape) < 0.03] = np.nan
    weight = rng.random(30) + 0.1 if weighted else None
    assert_array_equal(scaled(sparse.csr_array(X), 3.0, weight), scaled(X, 3.0, weight))
