"""Copies of rows, as a bad join or oversampling leaves them, fool no fit."""

import itertools

import numpy as np
import pytest
from helpers import SEED, classifier, quick_regressor, regressor, short_fits
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.metrics import log_loss, root_mean_squared_error
from skorch.callbacks import Callback

from skrobust._table.related.copies import copy_groups, thinned
from skrobust._table.related.hashing import row_hashes
from skrobust._table.related.splits import held_out_rows
from skrobust._table.sample import Sample

pytestmark = short_fits
NARROW = {"hidden_layer_sizes": (32, 32)}


def draw(rng, n_rows):
    X = rng.normal(size=(n_rows, 8))
    truth = 2 * X[:, 0] - X[:, 1] + X[:, 2] ** 2
    return X, truth, truth + rng.normal(size=n_rows)


@pytest.fixture(scope="module")
def table():
    rng = np.random.default_rng(SEED)
    (X, _, y), fresh = draw(rng, 300), draw(rng, 2000)
    y[:30] += 25
    return X, y, fresh


def test_every_row_three_times_gives_the_model_of_single_rows(table):
    X, y, (X_new, truth, _) = table
    single = regressor().fit(X, y)
    joined = regressor().fit(X.repeat(3, axis=0), y.repeat(3))
    assert_array_equal(joined.predict(X_new), single.predict(X_new))
    assert_array_equal(joined.flag_outliers(X, y), single.flag_outliers(X, y))
    assert joined.flag_outliers(X, y)[:30].all()
    assert root_mean_squared_error(truth, joined.predict(X_new)) < 1.2


@pytest.mark.parametrize(
    "settings",
    [{}, {"max_iter": 150}, {"early_stopping": True}, {"solver": "lbfgs"}],
    ids=str,
)
def test_uneven_shuffled_copies_leave_the_radius_the_error_and_the_flags(
    table, settings
):
    X, y, (X_new, truth, _) = table
    rng = np.random.default_rng(SEED)
    rows = rng.permutation(np.arange(300).repeat(rng.integers(2, 7, 300)))
    model = regressor(**NARROW | settings).fit(X[rows], y[rows])
    assert model.b_M_ <= 6.5
    assert root_mean_squared_error(truth, model.predict(X_new)) < 2
    assert model.flag_outliers(X, y)[:30].mean() >= 0.9


def test_clean_rows_five_times_over_leave_fresh_rows_unflagged(table):
    _, _, (X, _, y) = table
    model = regressor().fit(np.tile(X[:300], (5, 1)), np.tile(y[:300], 5))
    assert model.flag_outliers(X[300:], y[300:]).mean() < 0.02


def test_an_oversampled_class_is_not_memorised():
    rng = np.random.default_rng(SEED)
    X = rng.normal(size=(2400, 20))
    y = X[:, 0] + 2 * rng.normal(size=2400) > 2.3
    rows = np.arange(400).repeat(np.where(y[:400], 5, 1))
    model = classifier(**NARROW).fit(X[rows], y[rows])
    weight = np.where(y[400:], 5, 1)
    # A coin gets 0.69, and a network that has memorised its rows over 2.
    assert log_loss(y[400:], model.predict_proba(X[400:]), sample_weight=weight) < 1.2
    assert model.b_M_ <= 5


class Sides(Callback):
    def on_epoch_end(self, net, dataset_train, dataset_valid):
        self.sides_ = [
            set(rows.X[:, 0].tolist()) for rows in (dataset_train, dataset_valid)
        ]


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("noise", [0, 0.1], ids=["equal targets", "other targets"])
def test_no_copy_crosses_the_split_for_early_stopping(linear, container, noise):
    X, y = np.tile(linear[0][:100], (3, 1)), np.tile(linear[1][:100], 3)
    y = y + noise * np.random.default_rng(SEED).normal(size=300)
    model = quick_regressor(early_stopping=True, max_iter=1, callbacks=[Sides()])
    kept, held_out = model.fit(container(X), y).net_.callbacks_[0][1].sides_
    assert (len(kept), len(held_out), kept & held_out) == (90, 10, set())


def test_two_distinct_rows_can_still_stop_early():
    X = np.tile([[0.0], [1.0]], (50, 1))
    model = regressor(early_stopping=True, **NARROW).fit(X, X[:, 0])
    assert_allclose(model.predict(X[:2]), [0, 1], atol=0.1)


@pytest.mark.parametrize("form", ["levels", "one-hot"])
def test_a_table_of_few_possible_rows_learns_each_of_them(form):
    rng = np.random.default_rng(SEED)
    X, means = rng.integers(8, size=(3000, 2)), rng.normal(size=(8, 8))
    truth = means[X[:, 0], X[:, 1]]
    X = X if form == "levels" else np.eye(8)[X].reshape(-1, 16)
    model = regressor(**NARROW).fit(X, truth + rng.normal(0, 0.3, 3000))
    assert model.score(X, truth) > 0.9


def test_a_full_grid_without_noise_is_no_table_of_copies():
    X = np.tile(list(itertools.product([0, 1], repeat=6)), (10, 1))
    assert len(set(copy_groups(X))) == 640
    few_of_many = np.random.default_rng(SEED).integers(2, size=(48, 30))
    assert len(set(copy_groups(np.tile(few_of_many, (10, 1))))) == 48


def test_rows_that_differ_past_float32_are_no_copies():
    X = 1.7e12 + np.arange(5000.0)[:, None]
    assert len(set(row_hashes(X))) == 5000
    grid = np.array(list(itertools.product(range(-3, 4), repeat=5)))
    assert len(set(row_hashes(grid))) == len(grid)
    assert_array_equal(row_hashes(sparse.csr_array(grid)), row_hashes(grid))


COUNTS = st.lists(st.integers(1, 9), min_size=3, max_size=30)


@given(COUNTS, st.integers(0, 99))
def test_thinning_keeps_each_rows_share_of_the_weight(counts, seed):
    rng = np.random.default_rng(seed)
    rows = rng.permutation(np.arange(len(counts)).repeat(counts))
    weight = rng.uniform(0.5, 2, len(rows))
    thin = thinned(Sample(rows[:, None], rows[:, None], weight, rows, rows))
    shares = np.bincount(thin.X[:, 0], thin.weight) / thin.weight.sum()
    assert_allclose(shares, np.bincount(rows, weight) / weight.sum())


@given(COUNTS, st.integers(0, 99))
def test_a_split_takes_whole_groups(counts, seed):
    rng = np.random.default_rng(seed)
    groups = rng.permutation(np.arange(len(counts)).repeat(counts))
    held_out = held_out_rows(groups, None, 2, rng)
    assert len(set(groups[held_out])) == 2
    assert not set(groups[held_out]) & set(groups[~held_out])


def test_a_row_that_fills_half_the_table_is_trained_on():
    groups = np.r_[np.zeros(100), np.arange(1, 101)]
    rngs = map(np.random.default_rng, range(50))
    assert not any(held_out_rows(groups, None, 20, rng)[0] for rng in rngs)
