"""Reports on tables of categories, text and dates."""

import numpy as np
import pandas as pd
import pytest
from helpers import SEED, classifier, regressor, short_fits
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from raw_table import CONTAINERS, FIXED, NUMBERS, SMALL, cars

from skrobust import BoundReport, bound_report, plot
from skrobust._report import subject

pytestmark = short_fits
X, Y = cars(400)
TASKS = {"regressor": (regressor, Y), "classifier": (classifier, Y > 0)}


@pytest.fixture(scope="module", params=TASKS)
def task(request):
    make, y = TASKS[request.param]
    return make(categorical_features=["code"], **SMALL).fit(X[:300], y[:300]), y


def sentences(report):
    return " ".join(str(report).split())


def test_training_rows_are_recognised_whatever_their_ids(task):
    model, y = task
    for rows in (slice(300), slice(100)):
        seen = bound_report(model, X[rows].assign(id="new"), y[rows])
        assert "The model has seen these rows" in sentences(seen)
    assert bound_report(model, X[300:], y[300:]).terms_["holdout_size"] == 100


@pytest.mark.parametrize("convert", CONTAINERS.values(), ids=list(CONTAINERS))
def test_its_own_split_keeps_copies_together(convert):
    twice = X[:150].iloc[np.arange(300) // 2].assign(id=list(X["id"][:300]))
    report = BoundReport(regressor(**SMALL), random_state=SEED)
    terms = report.fit(convert(twice), Y[:150].repeat(2)).terms_
    assert terms["holdout_copies"] == terms["holdout_size"] / 2
    assert "holdout_matches" not in terms


def test_it_says_what_stays_fixed(task):
    model, y = task
    report = bound_report(model, X[300:], y[300:])
    assert "Only numbers move" in report.to_html()
    assert f"stay fixed: {', '.join(FIXED)}." in sentences(report)
    assert "In engine, a cell's first number moves" in sentences(report)
    assert report.to_dict()["fixed_columns"] == FIXED
    assert "perturbation_scale" not in str(report)


def test_radii_are_those_of_the_numbers_by_name():
    scale = {"driven": 2, "engine": 0}
    model = classifier(perturbation_scale=scale, categorical_features=["code"], **SMALL)
    report = bound_report(model.fit(X, Y > 0), X, Y > 0, radius=0.5)
    radii = {c["column"]: c["radius"] for c in report.to_dict()["radius_by_column"]}
    assert list(radii) == NUMBERS
    units = model.input_scale_[model.column_kinds_ == "number"]
    assert_allclose(list(radii.values()), 0.5 * units * [1, 2, 0])


def test_a_large_table_is_encoded_in_pieces(task, monkeypatch):
    model, y = task
    whole = bound_report(model, X[300:], y[300:])
    values = whole.transform(X)
    monkeypatch.setattr(subject, "_MOST_FEATURES_TO_HOLD", 0)
    monkeypatch.setattr(subject, "rows_per_block", lambda shape: 64)
    examined = subject.Subject(model)
    assert examined.encode(examined.read(X)).shape == X.shape
    pieces = bound_report(model, X[300:], y[300:])
    assert pieces.terms_ == pytest.approx(whole.terms_)
    assert_allclose(pieces.transform(X), values, atol=1e-9)


@pytest.mark.parametrize("n_columns", [2, 6])
@pytest.mark.parametrize("name", TASKS)
def test_a_table_of_categories_alone(name, n_columns):
    rng, (make, y) = np.random.default_rng(SEED), TASKS[name]
    table = pd.DataFrame(rng.choice(list("aaabbc"), (400, n_columns)))
    report = BoundReport(make(**SMALL), random_state=SEED).fit(table, y)
    assert report.terms_["holdout_size"] == 80
    assert not {"holdout_matches", "certified_accuracy", "radius"} & set(report.terms_)
    values = report.transform(table)
    assert np.isfinite(values).all()
    assert report.get_feature_names_out()[-1] == "gradient_norm"
    assert not values[:, -1].any()
    if name == "classifier":
        assert "They need a column of numbers" in sentences(report)
        with pytest.raises(ValueError, match="column of numbers"):
            plot.CertifiedAccuracyDisplay.from_report(report, table, y)
        with pytest.raises(ValueError, match="column of numbers"):
            plot.WorstCaseRiskDisplay.from_estimator(report.estimator_, table, y)


@pytest.mark.parametrize("uses_target", [False, True])
def test_an_encoding_that_uses_y_leaves_lederer_no_bound(uses_target):
    table = X[["size", "seller" if uses_target else "city"]]
    report = BoundReport(regressor(**SMALL), random_state=SEED).fit(table, Y)
    terms = report.to_dict()["terms"]
    bounds = {name for name, term in terms.items() if term["kind"].endswith("bound")}
    assert (bounds == {"holdout_bound", "absolute_error_bound"}) == uses_target
    assert np.isfinite(terms["uniform_bound"]["value"])
    assert ("outside the ball" in sentences(report)) == uses_target
    ax = plot.BoundDisplay.from_report(report, ax=Figure().subplots()).ax_
    assert ("-" in {line.get_linestyle() for line in ax.lines}) != uses_target


def test_an_encoding_is_fitted_even_without_standardize():
    moments = {"s_x": 2, "s_y": 3, "s_y_given_x": 1}
    model = regressor(loss="absolute_error", standardize=False, **SMALL)
    for columns, kind in [(["size"], "bound"), (["size", "city"], "plug-in bound")]:
        report = BoundReport(model, moments=moments).fit(X[columns], Y)
        assert report.to_dict()["terms"]["uniform_bound"]["kind"] == kind
