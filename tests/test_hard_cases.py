"""Tables on which a network easily does badly, at the defaults."""

import numpy as np
import pytest
from helpers import SEED, classifier, regressor
from scipy.special import expit
from sklearn.metrics import average_precision_score, log_loss, mean_absolute_error


@pytest.fixture
def rng():
    return np.random.default_rng(SEED)


def test_noisy_labels_get_honest_probabilities(rng):
    X = np.c_[rng.normal(size=(3700, 5)), rng.random((3700, 50)) < 0.25]
    chance = expit(X[:, 0] - X[:, 5] + X[:, 6] - 1)
    y = rng.random(3700) < chance
    predicted = classifier().fit(X[:700], y[:700]).predict_proba(X[700:])
    assert log_loss(y[700:], predicted) < 1.07 * log_loss(y[700:], chance[700:])


def test_ten_waves(rng):
    X = rng.uniform(0, 70, (1600, 1))
    y = np.cos(2 * np.pi * X[:, 0] / 7)
    assert regressor().fit(X[:600], y[:600]).score(X[600:], y[600:]) > 0.9


def test_two_columns_among_a_thousand(rng):
    X = rng.normal(size=(1100, 1000))
    y = 2 * X[:, 0] + X[:, 1] + rng.normal(0, 0.5, 1100)
    assert regressor().fit(X[:100], y[:100]).score(X[100:], y[100:]) > 0.6


def test_a_rare_step_is_mostly_learnt(rng):
    X = rng.normal(size=(5500, 6))
    y = X[:, 0] + np.sin(2 * X[:, 1]) + X[:, 2] * X[:, 3] / 2 + rng.normal(0, 0.5, 5500)
    y += 50 * (X[:, 4] > 1.9)
    predicted = regressor().fit(X[:1500], y[:1500]).predict(X[1500:])
    # The noise alone costs 0.4, and writing the step off 1.85.
    assert mean_absolute_error(y[1500:], predicted) < 1.15


def test_a_trend_goes_on_and_a_wild_cell_is_tamed():
    X = np.linspace(-1, 1, 400)[:, None]
    at_two, wild = regressor().fit(X, X[:, 0]).predict([[2], [1e9]])
    assert 1.7 < at_two < wild < 5


def test_forty_percent_of_the_targets_raised(rng):
    X = rng.normal(size=(1600, 4))
    y = X[:, 0] + np.sin(2 * X[:, 1]) + rng.normal(0, 0.3, 1600)
    raised = y + (np.arange(1600) % 5 < 2) * rng.uniform(3, 10, 1600) * y.std()
    model = regressor().fit(X[:600], raised[:600])
    assert model.score(X[600:], y[600:]) > 0.85
    assert np.mean(model.flag_outliers(X, raised) == (raised != y)) > 0.9


def test_a_class_of_17_rows_in_1000(rng):
    X = rng.normal(size=(5000, 5))
    score = X[:, 0] + X[:, 1]
    y = score > np.sort(score[:1000])[-18]
    model = classifier().fit(X[:1000], y[:1000])
    assert average_precision_score(y[1000:], model.decision_function(X[1000:])) > 0.6
    assert model.predict(X[1000:])[y[1000:]].mean() > 0.25


@pytest.mark.parametrize("sizes", [8, (6, 6)])
def test_a_small_network_learns_xor(rng, sizes):
    X = rng.uniform(-1, 1, (900, 2))
    y = X[:, 0] * X[:, 1] > 0
    model = classifier(hidden_layer_sizes=sizes).fit(X[:400], y[:400])
    assert model.score(X[400:], y[400:]) > 0.92


def test_one_row_with_a_weight_of_10000(linear):
    X, y = linear
    weight = np.r_[1e4, np.ones(199)]
    model = regressor().fit(X[:200], y[:200], weight)
    assert model.score(X[200:], y[200:]) > 0.95
    assert model.flag_outliers(X[200:], y[200:]).mean() < 0.05
    assert (
        classifier().fit(X[:200], y[:200] > 0, weight).score(X[200:], y[200:] > 0) > 0.9
    )


def test_noise_does_not_drown_a_heavy_tailed_column(rng):
    X = np.exp(2 * rng.normal(size=(1000, 1)))
    spread = np.subtract(*np.quantile(X, [0.75, 0.25]))
    model = classifier(hidden_layer_sizes=16).fit(X, X[:, 0] > 2)
    assert model.input_scale_[0] < 2.1 * spread < X.std()
    assert model.score(X, X[:, 0] > 2) > 0.9
