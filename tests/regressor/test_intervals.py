import copy
import pickle
from pathlib import Path

import numpy as np
import pytest
from helpers import SEED, names_in_pickle, quick_regressor, short_fits, small_regressor
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

pytestmark = short_fits
MEMBERS = {"n_members": 3, "hidden_layer_sizes": (24, 24), "max_iter": 25}


@pytest.fixture(scope="module")
def uneven():
    """The noise is ten times as large where the last column passes 0.67."""
    rng = np.random.default_rng(SEED)
    X = rng.normal(size=(5000, 3))
    y = X[:, 0] + X[:, 1] + rng.normal(size=5000) * np.where(X[:, 2] > 0.67, 1, 0.1)
    return X[:1500], y[:1500], X[1500:], y[1500:]


@pytest.fixture(scope="module")
def model(uneven):
    return small_regressor(**MEMBERS).fit(*uneven[:2])


def test_intervals_cover_quiet_and_noisy_rows_alike(model, uneven):
    X, y = uneven[2:]
    (low, high), is_noisy = model.predict_interval(X).T, X[:, 2] > 0.67
    for rows in (is_noisy, ~is_noisy):
        assert 0.82 < np.mean(((low <= y) & (y <= high))[rows]) < 0.96
    assert np.median((high - low)[is_noisy]) > 4 * np.median((high - low)[~is_noisy])


@pytest.mark.parametrize("is_one_network", [False, True])
def test_flags_know_which_rows_are_noisy(model, uneven, is_one_network):
    if is_one_network:
        model = small_regressor(max_iter=25).fit(*uneven[:2])
    assert model.flag_outliers(*uneven[2:]).mean() < 0.02
    assert model.flag_outliers([[0, 0, -1], [0, 0, 1.5]], [2, 2]).tolist() == [
        True,
        False,
    ]


def test_a_row_gets_its_interval_alone_sparse_and_after_saving(model, uneven):
    X = uneven[2][:50]
    expected = model.predict_interval(X, 0.8)
    assert_allclose(model.predict_interval(X[7:8], 0.8), expected[7:8])
    assert_allclose(model.predict_interval(sparse.csr_array(X), 0.8), expected)
    assert_array_equal(
        pickle.loads(pickle.dumps(model)).predict_interval(X, 0.8), expected
    )
    assert names_in_pickle(model) == {"skrobust.RobustMLPRegressor"}


def test_each_output_has_intervals_in_its_own_units(linear):
    X, y = linear
    Y = np.column_stack([y, 1000 * np.exp(y / 4)])
    ends = quick_regressor(n_members=2).fit(X, Y).predict_interval(X)
    assert ends.shape == (300, 2, 2)
    # These members stop early, far from each other and from their mean.
    assert np.mean((ends[:, 0] <= Y) & (ends[:, 1] >= Y), axis=0).min() > 0.85
    assert ends[:, 0, 0].min() < 0 < ends[:, 0, 1].min()


def test_validation_rows_give_one_network_intervals(uneven):
    X, y, X_new, y_new = uneven
    model = quick_regressor(b_M=3).fit(X[:200], y[:200], X_val=X[200:], y_val=y[200:])
    low, high = model.predict_interval(X_new).T
    assert np.mean((low <= y_new) & (y_new <= high)) == pytest.approx(0.9, abs=0.035)


def test_a_model_without_held_out_rows_says_what_to_do(model, linear):
    X, y = linear
    old = Path(__file__).parents[1] / "compatibility" / "format_1" / "sparse.pickle"
    for other in [
        pickle.loads(old.read_bytes()),
        copy.deepcopy(model).partial_fit(X, y),
        quick_regressor(b_M=3).fit(X, y),
        quick_regressor().fit(X[:30], y[:30]),
    ]:
        with pytest.raises(ValueError, match=r"kept none.*X_val and y_val"):
            other.predict_interval(X)


@pytest.mark.parametrize(
    ("coverage", "message"),
    [
        (0, "coverage"),
        (90, "coverage"),
        ("90%", "coverage"),
        (0.9999, "at most 0.9987"),
    ],
)
def test_a_coverage_out_of_reach_is_refused(model, coverage, message):
    with pytest.raises(ValueError, match=message):
        model.predict_interval([[0, 0, 0]], coverage)
