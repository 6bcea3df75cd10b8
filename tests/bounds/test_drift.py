"""Drift is named, and the excursions that fresh rows always make are not."""

import json
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import SEED, quick_classifier, quick_regressor, short_fits
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from numpy.testing import assert_array_equal
from raw_table import CONTAINERS, SMALL, cars
from scipy import sparse

from skrobust import bound_report
from skrobust._model.summary import Coverage
from skrobust._monitor.excursions import chance_of
from skrobust._table.sample import Sample

pytestmark = short_fits
CELLS = arrays(float, (6, 3), elements=st.sampled_from([0, 0, -2, 0.1, 7, np.nan]))


def drift_of(model, X, y):
    found = bound_report(model, X, y).to_dict()["drift"]
    return {(each["column"], each["kind"]): each["rows"] for each in found}


def coverage_of(X, earlier=None):
    return Coverage.of(Sample(X, np.zeros(X.shape[0]), None), None, earlier)


@given(CELLS, CELLS, st.sampled_from([np.asarray, sparse.csr_array]))
def test_excursions_are_counted_over_all_calls(training, fresh, container):
    coverage = coverage_of(
        container(training[2:]), coverage_of(container(training[:2]))
    )
    low, high = pd.DataFrame(training).agg(["min", "max"]).to_numpy()
    newly_blank = np.isnan(fresh) & ~np.isnan(training).any(axis=0)
    expected = np.sum([fresh < low, fresh > high, newly_blank], axis=1)
    assert_array_equal(coverage.excursions(container(fresh)), expected)


def test_an_image_is_one_row_however_many_pixels_stray(images):
    X = images[0][:20] // 2
    brighter = X.copy()
    brighter[:7, 1] = 255
    assert coverage_of(X).excursions(brighter).tolist() == [[0, 0], [0, 7], [0, 0]]


@pytest.mark.parametrize(("n", "m"), [(20, 200), (200, 50)])
def test_the_chance_of_excursions_is_exact(n, m):
    values = np.random.default_rng(SEED).standard_cauchy((4000, n + m))
    counts = (values[:, n:] > values[:, :n].max(axis=1, keepdims=True)).sum(axis=1)
    for k in (1, 2, 15):
        assert np.mean(counts >= k) == pytest.approx(chance_of(k, m, n), abs=0.03)


@pytest.fixture(scope="module")
def table():
    X, y = cars(500)
    return quick_regressor(**SMALL).fit(X[:300], y[:300]), X[300:], y[300:]


@pytest.mark.parametrize("convert", CONTAINERS.values(), ids=list(CONTAINERS))
@pytest.mark.filterwarnings("ignore:X does not have valid feature names")
def test_each_kind_of_drift_is_named(table, convert):
    model, X, y = table
    rows = np.arange(200)
    X = X.assign(
        size=X["size"].clip(-1, 1).where(rows >= 30, 50).where(rows < 180),
        city=X["city"].where(rows >= 25, "Kyiv"),
        seller=X["seller"].where(rows >= 60, "newcomer"),
        sold=X["sold"].clip("2024-03-01", "2025-03-01").where(rows >= 40, "2031-01-01"),
    )
    assert drift_of(model, convert(X), y) == {
        ("size", "above"): 30,
        ("size", "blank"): 20,
        ("city", "new levels"): 25,
        ("seller", "new levels"): 60,
        ("sold", "above"): 40,
    }


def test_the_warning_says_what_differs(table):
    model, X, y = table
    worry = bound_report(model, X.assign(city="Kyiv"), y).to_dict()["worries"][0]
    assert worry.startswith("Drift: city has a new level (Kyiv) in 100.0%")


@pytest.mark.parametrize("weighted", [False, True])
def test_fresh_rows_with_long_tails_and_rare_levels_are_no_drift(weighted):
    rng, alarms = np.random.default_rng(SEED), 0
    for _ in range(5):
        X = pd.DataFrame(rng.lognormal(size=(1000, 5)), columns=list("abcde"))
        X["shop"] = pd.Categorical(rng.zipf(1.3, 1000))
        y, weight = rng.normal(size=1000), rng.lognormal(size=200) if weighted else None
        model = quick_regressor(**SMALL).fit(X[:200], y[:200], weight)
        assert not X["shop"][200:].isin(X["shop"][:200]).all()
        alarms += bool(drift_of(model, X[200:], y[200:]))
    assert alarms <= 1


def test_rows_that_come_again_are_not_more_evidence():
    rng = np.random.default_rng(SEED)
    X, y = rng.normal(size=(440, 2)), np.arange(440) % 2
    X[:40, 0], X[40:, 0] = np.linspace(0, 1, 40), np.linspace(0, 1.04, 400)
    X[40:, 1] = np.tile(X[:40, 1], 10)
    streamed = quick_classifier(b_M=4)
    for _ in range(10):
        streamed.partial_fit(X[:40], y[:40], classes=[0, 1])
    joined = quick_classifier(b_M=4, max_iter=1).fit(
        X[:40].repeat(10, 0), y[:40].repeat(10)
    )
    assert not drift_of(streamed, X[40:], y[40:])
    assert not drift_of(joined, X[40:], y[40:])
    assert ("x0", "above") in drift_of(streamed, X[40:] * [2, 1], y[40:])


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")
def test_an_older_model_says_that_it_cannot_check():
    path = Path(__file__).parents[1] / "compatibility/format_1/regressor.pickle"
    model = pickle.loads(path.read_bytes())
    X = np.random.default_rng(SEED).normal(size=(30, model.n_features_in_))
    names = getattr(model, "feature_names_in_", None)
    X = X if names is None else pd.DataFrame(X, columns=names)
    found = json.dumps(bound_report(model, X, np.arange(30)).to_dict())
    assert "Drift cannot be checked" in found
