"""A worry is rare where there is nothing to worry about, and comes where there is."""

import numpy as np
import pandas as pd
import pytest
from helpers import SEED, quick_regressor, short_fits

from skrobust import bound_report
from skrobust._report.rows.holdout import Holdout, weigh
from skrobust._report.sections import calibration

pytestmark = short_fits
N_RUNS = 400
# A rate of 5% passes this in one of a thousand sets of runs.
MOST_ALARMS = 34


@pytest.fixture
def rng():
    return np.random.default_rng(SEED)


def holdout(weight, units=None):
    every = np.ones(len(weight), dtype=bool)
    weights = weigh(weight, len(weight), None, None)._replace(units=units)
    return Holdout(True, weights, every, every, ~every, 0.05)


def worries(section):
    return any(piece.worries for piece in section.describe())


def claims(rng, sigma, factor=1.0, n_rows=1000):
    chance = rng.uniform(0.02, 0.2, n_rows)
    y = (rng.random(n_rows) < chance) * rng.lognormal(-(sigma**2) / 2, sigma, n_rows)
    rows = holdout(np.ones(n_rows))
    return worries(calibration.of_output(factor * chance, y, rows, None, "", 1, False))


@pytest.mark.parametrize("sigma", [0.5, 1.5, 2.0])
def test_exact_predictions_of_skewed_claims(rng, sigma):
    assert sum(claims(rng, sigma) for _ in range(N_RUNS)) <= MOST_ALARMS


@pytest.mark.parametrize("factor", [0.7, 1.4])
def test_a_wrong_total_is_still_found(rng, factor):
    assert all(claims(rng, 1.0, factor, 20_000) for _ in range(10))


def probabilities(rng, sigma, power=1.0, size=1):
    chance = rng.beta(1, 2, 1000 // size)
    hit = (rng.random(len(chance)) < chance).repeat(size)
    units = np.arange(1000) // size if size > 1 else None
    rows = holdout(rng.lognormal(0, sigma, 1000), units)
    return worries(
        calibration.of_probabilities(chance.repeat(size) ** power, hit, rows, "")
    )


@pytest.mark.parametrize(("sigma", "size"), [(0, 1), (1, 1), (2, 1), (0, 5)])
def test_exact_probabilities(rng, sigma, size):
    assert (
        sum(probabilities(rng, sigma, size=size) for _ in range(N_RUNS)) <= MOST_ALARMS
    )


def test_wrong_probabilities_are_still_found(rng):
    assert all(probabilities(rng, 0.5, power=3) for _ in range(10))


def drift(model, X, **metadata):
    found = bound_report(model, X, np.arange(len(X)), **metadata).to_dict()["drift"]
    return {(each["column"], each["kind"]) for each in found}


@pytest.mark.parametrize("column", ["debt", "job", "since"])
def test_a_column_that_is_blank_more_often_is_named(rng, column):
    X = pd.DataFrame(
        {"debt": rng.normal(size=900), "job": rng.choice(list("abc"), 900)}
    )
    X["since"] = np.datetime64("2020-01-01") + rng.integers(900, size=900)
    X = X.mask(rng.random(X.shape) < 0.21).assign(x=rng.normal(size=900))
    model = quick_regressor(max_iter=1, b_M=1).fit(X[:600], X["x"][:600])
    assert not drift(model, X[600:])
    assert drift(model, X[600:].assign(**{column: None})) == {(column, "more blanks")}


def test_weights_make_no_drift_of_rare_shops(rng):
    def shops():
        names = pd.Series([f"s{n}x" for n in rng.zipf(1.5, 1000)])
        X = pd.DataFrame({"shop": names, "x": rng.normal(size=1000)})
        return X, 1 / names.map(names.value_counts())

    X, weight = shops()
    model = quick_regressor(max_iter=1, b_M=1).fit(X, X["x"], weight)
    assert (
        sum(
            bool(drift(model, X, sample_weight=w))
            for X, w in (shops() for _ in range(8))
        )
        <= 1
    )
    X, weight = shops()
    assert ("shop", "new levels") in drift(model, X.assign(shop=X["shop"] + "y"))


def test_new_groups_are_no_drift_and_make_no_worse_slices(rng):
    def visits(first):
        person = np.arange(first, first + 60).repeat(12)
        X = pd.DataFrame(
            rng.normal(size=(60, 4)).repeat(12, 0) + rng.normal(0, 0.05, (720, 4))
        )
        X = X.add_prefix("x").assign(patient=[f"p{n}x" for n in person])
        return X, rng.normal(size=60).repeat(12), person

    X, y, person = visits(0)
    model, n_alarms = quick_regressor(max_iter=1, b_M=1).fit(X, y, groups=person), 0
    for _ in range(10):
        X, y, person = visits(100)
        found = bound_report(model, X, y, groups=person).to_dict()
        n_alarms += bool(found["drift"]) + any(
            s["beyond_chance"] for s in found["slices"]
        )
    assert n_alarms <= 2
