"""No false assurance where rows belong together, and a sentence that says for what."""

import certificates
import numpy as np
import pandas as pd
import pytest
import sklearn
from certificates import people
from helpers import SEED, quick_classifier, quick_regressor, regressor, short_fits
from numpy.testing import assert_allclose
from sklearn.compose import TransformedTargetRegressor
from sklearn.model_selection import GridSearchCV, GroupKFold, TimeSeriesSplit
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from skrobust import BoundReport, bound_report
from skrobust.bounds import kl_bound

pytestmark = short_fits
TINY = {"max_iter": 3, "b_M": 10}


@pytest.fixture
def rng():
    return np.random.default_rng(SEED)


def certificate(report):
    return report.to_dict()["certified"]


def worries(report):
    return " ".join(report.to_dict()["worries"])


@pytest.mark.parametrize("case", certificates.CASES, ids=lambda case: case.__name__)
def test_the_certificate_holds_for_a_model_that_learns_by_heart(case):
    runs = [certificates.run(case, 3 * SEED + seed) for seed in range(3)]
    # One in twenty may fail by a little. Copies on both sides would give under 0.1.
    assert (
        np.median([report.terms_["holdout_bound"] - error for report, error in runs])
        > 0
    )
    assert min(report.terms_["holdout_error"] for report, _ in runs) > 0.15


def test_copies_are_found_under_ids_whose_numbers_predict_y(rng):
    X, _, person = people(rng, 200, 5)
    X["visit"] = [f"v{7 * row + row % 3}.5" for row in range(len(X))]
    X["visit"] = X["visit"].astype("category")
    report = BoundReport(quick_classifier(), random_state=SEED).fit(X, person > 100)
    assert report.estimator_.column_kinds_[-1] == "category"
    assert report.terms_["holdout_copies"] == 160


@pytest.mark.parametrize("container", [pd.DataFrame.copy, pd.DataFrame.to_numpy])
@pytest.mark.parametrize("name", ["id", "k"])
def test_copies_under_an_integer_id_are_as_under_a_text_id(rng, name, container):
    X, y, _ = people(rng, 200, 5)
    X = container(X.assign(**{name: np.arange(1000)}))
    terms = BoundReport(quick_classifier(**TINY), random_state=SEED).fit(X, y).terms_
    assert (terms["holdout_size"], terms["holdout_copies"]) == (200, 160)
    model = quick_classifier(**TINY).fit(X[::2], y[::2])
    assert (
        "has seen these rows" in certificate(bound_report(model, X[1::2], y[1::2]))[0]
    )


@pytest.mark.parametrize("n_columns", [2, 3, 10, 100])
def test_training_rows_are_recognised_after_rounding(rng, n_columns):
    X = rng.normal(size=(600, n_columns))
    model = quick_regressor(**TINY).fit(X[:300], X[:300, 0])
    assert (
        "holdout_bound" not in bound_report(model, X[:100].round(6), X[:100, 0]).terms_
    )
    fresh = bound_report(model, X[300:].round(6), X[300:, 0])
    assert "none was among them" in " ".join(fresh.to_dict()["fine_print"])


@pytest.fixture
def visits(rng):
    X, y, person = people(rng, 100, 8, 0.05)
    return X, y, person


@pytest.mark.parametrize("spell", [int, "P{}".format])
def test_without_groups_the_sentence_is_for_known_patients(visits, spell):
    X, y, person = visits
    X["patient"] = list(map(spell, person))
    report = BoundReport(quick_classifier(**TINY), random_state=SEED).fit(X, y)
    sentence = certificate(report)[0].partition(". It was")[0]
    assert sentence.endswith("on new rows like these, with known values of patient")
    assert "same patient are nearly copies" in worries(report)


def test_independent_rows_get_the_plain_sentence(rng):
    X, y, _ = people(rng, 800)
    X["rooms"], X["city"] = rng.integers(12, size=800), rng.choice(list("abc"), 800)
    report = BoundReport(quick_classifier(**TINY), random_state=SEED).fit(X, y)
    assert "% on new rows like these. It was" in certificate(report)[0]
    assert "nearly copies" not in worries(report)


def test_groups_are_the_draws(visits):
    X, y, person = visits
    report = BoundReport(quick_classifier(**TINY), random_state=SEED)
    terms = report.fit(X, y, groups=[f"P{each}" for each in person]).terms_
    assert [terms[k] for k in ("holdout_size", "holdout_groups", "group_cap")] == [
        160,
        20,
        8,
    ]
    assert_allclose(
        terms["holdout_bound"], kl_bound(terms["holdout_error"], m=20, t=0.05)
    )
    assert "on the rows of new groups" in certificate(report)[0]
    assert "Certified on 20 held-out groups" in str(report)


def test_without_a_cap_each_group_counts_once_and_with_one_the_cut_is_told(rng):
    X, y, person = people(rng, 200, np.tile([1, 9], 100), 0.05)
    old, new = person < 100, person >= 100
    model = quick_classifier(**TINY).fit(X[old], y[old])
    report = bound_report(model, X[new], y[new], groups=person[new])
    by_person = (model.predict(X[new]) != pd.Series(y[new])).groupby(person[new]).mean()
    assert_allclose(
        report.terms_["holdout_bound"], kl_bound(by_person.mean(), m=100, t=0.05)
    )
    assert "on average over new groups" in certificate(report)[0]
    assert "fitted without groups" in worries(report)

    model.fit(X[old], y[old], groups=np.arange(500) // 5 + 1000)
    report = bound_report(model, X[new], y[new], groups=person[new])
    assert "size of 5, the largest in training. That cuts 40" in " ".join(
        certificate(report)
    )


@pytest.mark.parametrize("was_told", [True, False])
def test_a_group_on_both_sides_is_an_overlap(visits, was_told):
    X, y, person = visits
    names = np.array([f"P{each}" for each in person])
    is_new = (person >= 90) | (np.arange(800) % 8 == 0)
    X = X if was_told else X.assign(patient=names)
    model = quick_classifier(**TINY)
    model.fit(X[~is_new], y[~is_new], groups=names[~is_new] if was_told else None)
    report = bound_report(model, X[is_new], y[is_new], groups=names[is_new])
    assert "holdout_bound" not in report.terms_
    assert "has seen these groups: at least 90" in certificate(report)[0]
    assert "on 80 rows" in certificate(report)[1]


WRAPPERS = {
    "pipeline": lambda model: make_pipeline(StandardScaler(), model),
    "transformed": TransformedTargetRegressor,
    "search": lambda model: GridSearchCV(
        make_pipeline(model), {"robustmlpregressor__alpha": [0.1]}, cv=GroupKFold(2)
    ),
}


@pytest.mark.parametrize("is_routed", [False, True])
@pytest.mark.parametrize("wrap", WRAPPERS.values(), ids=list(WRAPPERS))
def test_groups_reach_the_model(visits, wrap, is_routed):
    X, _, person = visits
    with sklearn.config_context(enable_metadata_routing=is_routed):
        report = BoundReport(wrap(quick_regressor(**TINY)))
        if is_routed:
            make_pipeline(report).fit(X, X["x0"], groups=person)
        else:
            report.fit(X, X["x0"], groups=person)
    assert report.terms_["group_cap"] == 8


def test_one_group_cannot_be_split(visits):
    with pytest.raises(ValueError, match="one group"):
        BoundReport(quick_classifier()).fit(*visits[:2], groups=np.zeros(800))


@pytest.fixture
def hourly(rng):
    """y wanders, so an hour's neighbours give it away and the future is unknown."""
    when = pd.date_range("2023-01-01", periods=1460, freq="6h")
    X = pd.DataFrame({"when": when, "x": rng.normal(size=1460)})
    return X, rng.normal(size=365).cumsum().repeat(4) + 0.1 * X["x"]


@pytest.mark.parametrize("step", [1, -1], ids=["rising", "falling"])
def test_a_table_in_date_order_is_backtested_on_its_latest_rows(hourly, step):
    X, y = hourly
    report = BoundReport(quick_regressor(**TINY)).fit(X[::step], y[::step])
    assert str(report).splitlines()[2].startswith("Backtest on 292 later rows")
    first, second, *_ = certificate(report)
    assert "backtest" in first
    assert "2023-10-20 to 2023-12-31" in first
    assert "over new weeks, if weeks are independent and alike" in second
    assert report.terms_["holdout_periods"] == 11
    frozen = bound_report(report.estimator_, X[-292:], y[-292:])
    assert frozen.terms_ == pytest.approx(report.terms_, rel=0.2)
    assert frozen.terms_["holdout_bound"] == pytest.approx(
        report.terms_["holdout_bound"]
    )


def test_a_cv_of_time_puts_rows_without_dates_in_order(hourly):
    X, y = hourly[0][["x"]], hourly[1]
    report = BoundReport(quick_regressor(cv=TimeSeriesSplit(), **TINY)).fit(X, y)
    assert "backtest" in certificate(report)[0]
    errors = abs(report.estimator_.predict(X[-292:]) - y[-292:])
    expected = errors.clip(upper=report.terms_["error_cap"]).mean()
    assert_allclose(report.terms_["holdout_absolute_error"], expected)


def test_rows_among_the_training_dates_get_their_period_named(hourly, rng):
    X, y = hourly
    order = rng.permutation(len(y))
    model = quick_regressor(**TINY).fit(X.iloc[order[:999]], y[order[:999]])
    X = X.iloc[order[999:]]
    sentence = certificate(bound_report(model, X, y[order[999:]]))[0].partition(". It")[
        0
    ]
    assert sentence.endswith(f"dated {X['when'].min():%F} to {X['when'].max():%F}")


def lots(rng, first, n_lots):
    lot = np.arange(first, first + n_lots).repeat(10)
    x = rng.normal(size=len(lot))
    y = x + rng.normal(size=n_lots).repeat(10) + 0.1 * rng.normal(size=len(lot))
    return pd.DataFrame({"lot": [f"lot {n}x" for n in lot], "x": x}), y, lot


@pytest.mark.parametrize("how", ["groups", "cv of groups", "cv of time"])
def test_intervals_hold_on_new_lots(rng, how):
    X, y, lot = lots(rng, 0, 200)
    cv = {
        "groups": None,
        "cv of groups": list(GroupKFold().split(X, y, lot)),
        "cv of time": TimeSeriesSplit(),
    }[how]
    model = regressor(cv=cv, b_M=10, max_iter=20)
    model.fit(X, y, groups=lot if how == "groups" else None)
    X, y, _ = lots(rng, 1000, 2000)
    low, high = model.predict_interval(X).T
    # 200 lots fix a 90% quantile to about 2 points.
    assert np.mean((low <= y) & (y <= high)) == pytest.approx(0.9, abs=0.06)
