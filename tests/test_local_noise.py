"""The noise, the intervals and the labels' noise, on arrays whose law is known."""

import numpy as np
import pytest
from helpers import SEED
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from numpy.testing import assert_allclose
from scipy import sparse, stats
from scipy.optimize import approx_fprime
from scipy.special import log_softmax, softmax

from skrobust._model.uncertainty import label_noise
from skrobust._model.uncertainty.intervals import Intervals
from skrobust._model.uncertainty.label_noise import WORTH_A_LOOK, LabelNoise
from skrobust._model.uncertainty.noise import NoiseProfile, Residuals
from skrobust._table.statistics import center_and_deviation


def draw(n_rows, n_columns=6, seed=0):
    rng = np.random.default_rng([SEED, seed])
    X = rng.normal(size=(n_rows, n_columns))
    return X, X[:, 0] + np.sin(2 * X[:, 1]), rng.normal(size=n_rows)


def column(prediction, y, features):
    return Residuals(prediction[:, None], y[:, None], None, features)


def profile(rows):
    return NoiseProfile.fit(
        rows, np.array([center_and_deviation(rows.y[:, 0], None)[1]])
    )


def intervals(prediction, y, features):
    spread = center_and_deviation(y, None)[1]
    return Intervals.fit(Residuals(prediction, y, None, features), spread, y)


def covers(ends, y):
    return (ends[:, 0] <= y) & (y <= ends[:, 1])


#: A robust model's prediction and the target, from columns, a signal and normal noise.
HONEST = {
    "censored": lambda X, f, e: (f.clip(-0.15), (f + e / 2).clip(-0.15)),
    "zero or one": lambda X, f, e: (1.0 * (f > 0), 1.0 * (f + e / 2 > 0)),
    "ratings": lambda X, f, e: (
        (f + 3).round().clip(1, 5),
        (f + 3 + e / 2).round().clip(1, 5),
    ),
    "uneven": lambda X, f, e: (f, f + e * np.where(X[:, 4] > 0.67, 1, 0.1)),
    "skewed": lambda X, f, e: (f, f + np.where(e > 0, e, e / 5)),
}


@pytest.mark.parametrize("case", HONEST)
def test_few_honest_rows_are_flagged_and_gross_ones_are(case):
    old, new = (
        column(*HONEST[case](X, f, e), X)
        for X, f, e in (draw(1500), draw(5000, seed=1))
    )
    noise = profile(old)
    assert np.mean(abs(noise.scores(new)) > 4) < 0.02
    assert np.mean(noise.scores(new._replace(y=new.y + 7 * new.y.std())) > 4) > 0.97


def test_noiseless_steps_get_no_flag():
    y = np.repeat([0.0, 1, 2, 3], 5)
    rows = column(np.linspace(-0.2, 3.2, 20).round() * 0.8 + 0.3, y, y[:, None])
    assert abs(profile(rows).scores(rows)).max() < 4


@pytest.mark.parametrize("kind", ["narrow", "wide", "sparse", "blank"])
def test_the_noise_is_found_in_the_column_that_sets_it(kind):
    X, f, e = draw(3000, 6 if kind == "narrow" else 100)
    is_noisy = X[:, -1] > 0.67
    if kind == "blank":
        X[:, -1] = np.where(is_noisy, np.nan, X[:, -2])
    features = sparse.csr_array(X * (X > 0.67)) if kind == "sparse" else X
    rows = column(f, f + e * np.where(is_noisy, 2, 0.3), features)
    found = profile(rows).deviations(rows.prediction, features)
    assert np.median(found[:, is_noisy]) == pytest.approx(2, rel=0.25)
    assert np.median(found[:, ~is_noisy]) == pytest.approx(0.3, rel=0.25)


def test_even_noise_stays_even_beside_a_fifth_of_outliers():
    X, f, e = draw(5000)
    rows = column(f, f + e + 30 * (np.arange(5000) % 5 == 0), X)
    assert_allclose(profile(rows).deviations(rows.prediction, X), 1, rtol=0.5)


@pytest.mark.parametrize("coverage", [0.5, 0.9, 0.99])
def test_intervals_of_normal_noise_are_the_normal_ones(coverage):
    X, f, e = draw(20_000)
    ends = intervals(f, f + 2 * e, X).around(f, X, coverage) - f[:, None]
    assert_allclose(ends.mean(axis=0), stats.norm(0, 2).interval(coverage), rtol=0.06)


def test_intervals_lean_the_way_that_each_rows_noise_does():
    def rows(seed):
        X, f, e = draw(6000, seed=seed)
        return f, f + np.sign(X[:, 3]) * (np.exp(e) - 1), X

    found, (f, y, X) = intervals(*rows(0)), rows(1)
    ends = found.around(f, X, 0.9)
    for side in (1, -1):
        own = np.sign(X[:, 3]) == side
        short, long = np.median(abs(ends - f[:, None])[own], axis=0)[::side]
        assert long > 2.5 * short
        assert covers(ends, y)[own].mean() == pytest.approx(0.9, abs=0.04)


def test_few_residuals_still_cover_on_average():
    _, f, e = draw(30 * 150)
    parts = zip(f.reshape(150, 30), e.reshape(150, 30), strict=True)
    ends = [intervals(f, f + e, None).around(np.zeros(1), None, 0.8) for f, e in parts]
    assert np.diff(stats.norm.cdf(ends)).mean() == pytest.approx(0.8, abs=0.03)


@pytest.mark.parametrize("case", ["censored", "zero or one", "ratings"])
def test_intervals_reach_a_limit_and_do_not_pass_it(case):
    (f, y), X = HONEST[case](*draw(3000)), draw(3000)[0]
    ends = intervals(f + 0.01, y, X).around(f + 0.01, X, 0.9)
    assert ends.min() == y.min()
    assert covers(ends, y).mean() > 0.88


numbers = st.sampled_from([0.0, 1, 2]) | st.floats(1e-3, 1e9)


@given(arrays(float, (2, 40), elements=numbers), st.floats(0.05, 0.9))
def test_intervals_nest_and_keep_the_sign_of_the_targets(values, coverage):
    prediction, y = values
    found = intervals(prediction, y, y[::-1, None])
    narrow, wide = (
        found.around(prediction - 5, y[::-1, None], c) for c in (coverage, 0.95)
    )
    ordered = np.column_stack([wide[:, 0], narrow, wide[:, 1]])
    assert (np.diff(ordered) >= -1e-9 * abs(ordered[:, 1:])).all()
    assert wide.min() > 0 if y.min() > 0 else wide.min() >= 0


def noisy_labels(overwrites, n_rows=6000):
    """Return a hedging model's log probabilities, the labels, and the true classes."""
    rng, n_classes = np.random.default_rng(SEED), len(overwrites)
    logits = 5 * rng.normal(size=(n_rows, n_classes))
    true = (logits + rng.gumbel(size=logits.shape)).argmax(axis=1)
    written = rng.choice(n_classes + 1, n_rows, p=[*overwrites, 1 - sum(overwrites)])
    labels = np.where(written < n_classes, written, true)
    return log_softmax(logits / 2, axis=1), labels, true


@pytest.mark.parametrize("overwrites", [[0.15, 0.15], [0.2, 0], [0.1, 0, 0.05], [0, 0]])
def test_the_share_of_wrong_labels_is_recovered(overwrites):
    logs, labels, true = noisy_labels(overwrites)
    noise = LabelNoise.fit(logs, labels, at_least_assumed=False)
    written = (1 - sum(overwrites)) * np.eye(len(overwrites)) + np.c_[overwrites]
    assert_allclose(noise.likelihoods(np.arange(len(written))), written, atol=0.035)
    assert noise.sharpness == pytest.approx(2, rel=0.25)
    chances = noise.chances_of_error(noise.true_chances(logs), labels)
    assert chances.mean() == pytest.approx(np.mean(labels != true), abs=0.015)


def test_a_rare_class_that_nothing_predicts_is_not_taken_for_mistakes():
    rng = np.random.default_rng(SEED)
    labels = (np.arange(3000) < 30).astype(int)
    logs = log_softmax(rng.normal([0, -4.6], 0.3, (3000, 2)), axis=1)
    noise = LabelNoise.fit(logs, labels)
    chances = noise.chances_of_error(noise.true_chances(logs), labels)
    assert np.mean(chances[:30] > WORTH_A_LOOK) < 0.1


@given(arrays(float, 13, elements=st.floats(0, 1)), st.sampled_from([4, 13]))
def test_the_label_noises_gradient_is_its_costs(parameters, n_parameters):
    parameters = (parameters - (np.arange(13) < 4))[:n_parameters]
    logs, labels, _ = noisy_labels([0.1, 0, 0.05], 50)
    arguments = logs, labels, softmax([0, 1, 2]) / 5
    numeric = approx_fprime(parameters, lambda p: label_noise._cost(p, *arguments)[0])
    assert_allclose(label_noise._cost(parameters, *arguments)[1], numeric, atol=1e-5)
