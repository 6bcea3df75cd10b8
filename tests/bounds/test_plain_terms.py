"""What a report says to someone who must sign it, held to scikit-learn's metrics."""

import re

import numpy as np
import pandas as pd
import pytest
from helpers import SEED, quick_classifier, quick_regressor, short_fits
from sklearn import metrics
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import FixedThresholdClassifier

from skrobust import bound_report

pytestmark = short_fits


@pytest.fixture(scope="module")
def loans():
    rng = np.random.default_rng(SEED)
    X = pd.DataFrame(rng.normal(size=(900, 3)), columns=["debt", "income", "idle"])
    risk = 2 * X["debt"] - X["income"] + rng.normal(size=900)
    return X, risk, np.where(risk > 2, "defaulted", "repaid")


@pytest.fixture(scope="module")
def model(loans):
    return quick_classifier(max_iter=40).fit(loans[0][:400], loans[2][:400])


@pytest.mark.parametrize(
    ("options", "label"),
    [
        ({}, "defaulted"),
        ({"threshold": 0.8}, "defaulted"),
        ({"pos_label": "repaid"}, "repaid"),
        ({"pos_label": "defaulted", "threshold": 0.2}, "defaulted"),
    ],
)
def test_the_measures_are_of_the_rarer_or_the_stated_class(
    loans, model, options, label
):
    X, y, weight = loans[0][400:], loans[2][400:], 1 + np.arange(500) % 3
    report = bound_report(model, X, y, sample_weight=weight, weight_cap=3, **options)
    decided = FixedThresholdClassifier(FrozenEstimator(model), **options).fit(X, y)
    truth, given = y == label, decided.predict(X) == label
    chances = model.predict_proba(X)[:, list(model.classes_).index(label)]
    for name, metric, answers in [
        ("average_precision", metrics.average_precision_score, chances),
        ("precision", metrics.precision_score, given),
        ("recall", metrics.recall_score, given),
    ]:
        expected = metric(truth, answers, sample_weight=weight)
        assert report.terms_[name] == pytest.approx(expected)
    assert f"For class {label}, the AUC" in str(report)


def test_one_of_several_classes_and_an_unknown_one(loans):
    X, y = loans[0], np.digitize(loans[1], [-1, 1])
    model = quick_classifier().fit(X[:400], y[:400])
    terms = bound_report(model, X[400:], y[400:], pos_label=2).terms_
    auc = metrics.roc_auc_score(y[400:] == 2, model.predict_proba(X[400:])[:, 2])
    assert terms["auc"] == pytest.approx(auc)
    with pytest.raises(ValueError, match="pos_label=3 is not among"):
        bound_report(model, X[400:], y[400:], pos_label=3)


def test_a_regressors_errors_have_no_cap_and_no_long_numbers(loans):
    X, y = loans[0], 3e7 * loans[1]
    model = quick_regressor(max_iter=40).fit(X[:400], y[:400])
    report, predicted = bound_report(model, X[400:], y[400:]), model.predict(X[400:])
    for name, metric in [
        ("mae", metrics.mean_absolute_error),
        ("rmse", metrics.root_mean_squared_error),
        ("r2", metrics.r2_score),
    ]:
        assert report.terms_[name] == pytest.approx(metric(y[400:], predicted))
    first_screen = str(report).partition("Predicted against actual")[0]
    assert not re.search(r"(\d[,.]?){8}|e\+|vacuous|scaled|Cauchy", first_screen)


def test_the_drivers_are_named_and_none_gives_y_away(loans, model):
    content = bound_report(model, loans[0][400:], loans[2][400:]).to_dict()
    assert [each["column"] for each in content["drivers"]] == ["debt", "income", "idle"]
    assert sum(each["share"] for each in content["drivers"]) == pytest.approx(1)
    assert "gives y away" not in " ".join(content["worries"])


@pytest.mark.parametrize("leak", ["amount", "blank", "level"])
def test_a_column_that_gives_y_away_is_a_worry(loans, leak):
    X, risk, y = loans
    is_bad = (y == "defaulted") ^ (np.arange(900) % 100 == 0)
    fee = {
        "amount": risk.round(1),
        "blank": X["idle"].where(is_bad),
        "level": np.where(is_bad, "collected", np.where(X["idle"] > 0, "open", "shut")),
    }[leak]
    X, y = X.assign(fee=fee), risk if leak == "amount" else y
    make = quick_regressor if leak == "amount" else quick_classifier
    report = bound_report(make(max_iter=40).fit(X[:400], y[:400]), X[400:], y[400:])
    worries = [each for each in report.to_dict()["worries"] if "gives y away" in each]
    assert [each.split()[0] for each in worries] == ["fee"]


def test_a_shift_inside_the_range_is_drift(loans, model):
    X = loans[0][400:].clip(-1.5, 1.5)
    report = bound_report(model, X.assign(debt=X["debt"].abs()), loans[2][400:])
    first = report.to_dict()["drift"][0]
    assert (first["column"], first["kind"]) == ("debt", "shift")
