"""A CSV file as people save one: text, blanks, a marker, and odd column names."""

import io
from html import escape

import numpy as np
import pandas as pd
import polars as pl
import pytest
from helpers import (
    SEED,
    classifier,
    quick_classifier,
    quick_regressor,
    regressor,
    short_fits,
)
from numpy.testing import assert_array_equal
from sklearn.metrics import root_mean_squared_error
from sklearn.model_selection import GridSearchCV

from skrobust import bound_report, plot

pytestmark = short_fits

NUMBERS, TEXT, TARGET = ["<b>size", "$ per m²", "вес"], "city's 区", "price"
READERS = {
    "pandas": lambda text, marker=None: pd.read_csv(
        io.StringIO(text), na_values=marker
    ),
    "polars": lambda text, marker=None: pl.read_csv(
        text.encode(), null_values=marker, infer_schema_length=None
    ),
}
each_reader = pytest.mark.parametrize("read", READERS.values(), ids=list(READERS))


@pytest.fixture(scope="module")
def csv(linear):
    X, y = linear
    city = np.arange(300) % 3
    table = pd.DataFrame(X.round(3), columns=NUMBERS).astype(object)
    table[TEXT] = np.array(["Oslo", "Lima", "Pune"])[city]
    table[TARGET] = (y + 4 * city).round(3)
    # A blank city hides much of the price, so the scored rows have none.
    table.loc[::29, "<b>size"] = table.loc[:150:31, TEXT] = None
    table.loc[150::37, "$ per m²"] = "?"
    return table.to_csv(index=False)


def features_and_target(table):
    return table[[*NUMBERS, TEXT]], table[TARGET]


@each_reader
@pytest.mark.parametrize("make", [quick_regressor, quick_classifier])
def test_each_kind_of_text_is_read_as_what_it_is(csv, read, make):
    X = features_and_target(read(csv))[0]
    model = make(max_iter=1, b_M=3).fit(X, np.arange(300) % 3)
    assert list(model.column_kinds_) == ["number", "number", "number", "category"]
    marked = features_and_target(read(csv, marker="?"))[0]
    assert_array_equal(model.encode(X), model.encode(marked))


@each_reader
@pytest.mark.parametrize(
    ("cell", "number"),
    [('"1,5"', 1.5), ('"1,200.50"', 1200.5), (" ", np.nan), ("-", np.nan)],
)
def test_numbers_that_were_read_as_text(read, cell, number):
    table = read(f"a,b\n1,2\n2,{cell}\n3,4\n4,5\n")
    model = quick_regressor(max_iter=1, b_M=3).fit(table, [1, 2, 3, 4])
    assert_array_equal(model.encode(table)[:, 1], [2, number, 4, 5])


@each_reader
@pytest.mark.parametrize("make", [quick_regressor, quick_classifier])
def test_blank_targets_are_counted(read, make):
    table = read("a,y\n1,0\n2,\n3,1\n4,\n")
    with pytest.raises(ValueError, match="2 of 4 rows, first at position 1"):
        make().fit(table[["a"]], table["y"])


def test_from_the_file_to_a_report_and_a_plot(csv):
    predictions = []
    for read in READERS.values():
        X, y = features_and_target(read(csv))
        model = quick_regressor(hidden_layer_sizes=(32, 32), max_iter=100)
        search = GridSearchCV(model, {"b_M": [0.1, 8]}, cv=2)
        search.fit(X[:200], y[:200])
        assert search.score(X[200:], y[200:]) > 0.9
        assert bound_report(search, X[200:], y[200:]).terms_["holdout_size"] == 100
        display = plot.ResidualDisplay.from_estimator(search, X, y)
        assert len(display.flagged) == 300
        predictions.append(search.predict(X))
    assert_array_equal(*predictions)


@each_reader
def test_column_names_come_through_a_report_as_typed(csv, read):
    table = read(csv, marker="?")
    X, y = table[NUMBERS], table[TARGET] > 4
    report = bound_report(quick_classifier().fit(X[:200], y[:200]), X[200:], y[200:])
    assert [c["column"] for c in report.to_dict()["radius_by_column"]] == NUMBERS
    page = report.to_html().replace("<span>$</span>", "$")
    assert all(f"<td>{escape(name)}</td>" in page for name in NUMBERS)


@pytest.fixture(scope="module")
def special():
    """A normal column, three one-hot ones, a 2% flag, a constant and shuffled IDs."""
    rng, n = np.random.default_rng(SEED), 2000
    x, group, flag = rng.normal(size=n), rng.integers(3, size=n), rng.random(n) < 0.02
    X = np.c_[x, np.eye(3)[group], flag, np.full(n, 7), 10**9 + rng.permutation(n)]
    return X, x + group + 3 * flag, rng.normal(0, 0.3, n)


def test_special_columns_under_the_regressors_scaling(special):
    X, truth, noise = special
    model = regressor(max_iter=60).fit(X[:1000], (truth + noise)[:1000])
    assert_array_equal(model.input_scale_[1:5], 1)
    new, flagged = X[1000:], X[1000:, 4] == 1
    errors = model.predict(new) - truth[1000:]
    assert root_mean_squared_error(truth[1000:], model.predict(new)) < 0.15
    assert abs(errors[flagged].mean()) < 0.5


@pytest.mark.parametrize("settings", [{}, {"mixup": 0.5}], ids=["noise", "mixup"])
def test_special_columns_under_the_classifiers_perturbations(special, settings):
    X, truth, noise = special
    model = classifier(b_M=8, max_iter=30, **settings).fit(
        X[:1000], (truth + noise)[:1000] > 2
    )
    assert model.score(X[1000:], truth[1000:] > 2) > 0.95
    needs_the_flag = (X[:, 4] == 1) & (truth > 3) & (truth < 5)
    assert model.predict(X[needs_the_flag]).mean() > 0.9
