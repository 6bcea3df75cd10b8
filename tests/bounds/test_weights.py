"""Weights in the certificate, in every figure, and on their way to training."""

import numpy as np
import pytest
from helpers import SEED, quick_classifier, quick_regressor, short_fits
from hypothesis import given
from hypothesis import strategies as st
from scipy import optimize, stats
from sklearn import config_context, metrics
from sklearn.exceptions import UnsetMetadataPassedError
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from skrobust import BoundReport, bound_report
from skrobust._report.rows.holdout import Holdout, Weights
from skrobust.bounds import kl_bound
from skrobust.bounds._certificates import weighted_kl_bound

pytestmark = short_fits
SHORT = {"b_M": 4, "max_iter": 5}
#: Each kind of row's chance, weight over the cap, and loss.
POPULATIONS = {
    "equal weights": ([0.8, 0.2], [1, 1], [0, 1]),
    "heavy rows err": ([0.85, 0.1, 0.05], [0.2, 1, 1], [0, 0, 1]),
    "light rows err": ([0.6, 0.4], [1, 0.1], [0, 1]),
    "a rare giant": ([0.99, 0.01], [0.01, 1], [0, 1]),
    "graded": ([0.25] * 4, [0.1, 0.4, 0.7, 1], [0.9, 0.1, 0.5, 0.3]),
}


def bound_of(losses, weight, t=0.05):
    return weighted_kl_bound(weight @ losses, mass=weight.sum(), m=len(weight), t=t)


@pytest.mark.parametrize("t", [0.05, 0.3])
@pytest.mark.parametrize("m", [30, 400])
@pytest.mark.parametrize("population", POPULATIONS)
def test_the_weighted_certificate_holds_as_often_as_it_says(population, m, t):
    chances, weight, losses = map(np.array, POPULATIONS[population])
    risk = np.average(losses, weights=chances * weight)
    counts = np.random.default_rng(SEED).multinomial(m, chances, size=500)
    bounds = np.array(
        [
            weighted_kl_bound(n @ (weight * losses), mass=n @ weight, m=m, t=t)
            for n in counts
        ]
    )
    assert np.mean(bounds < risk) <= t
    if m == 400 and population != "a rare giant":
        assert np.median(bounds) < risk + 0.2


def test_a_bound_that_counts_effective_rows_would_not_hold():
    """So the simulation can fail: most samples of 30 never meet the giant."""
    chances, weight, losses = map(np.array, POPULATIONS["a rare giant"])
    risk = np.average(losses, weights=chances * weight)
    assert kl_bound(0, m=30, t=0.05) < risk < bound_of(np.zeros(30), np.full(30, 0.01))


@given(st.lists(st.tuples(st.floats(0, 1), st.floats(1e-3, 1)), min_size=1))
def test_it_is_the_largest_risk_that_chernoffs_test_keeps(rows):
    losses, weight = np.transpose(rows)
    bound = bound_of(losses, weight)

    def evidence(q):
        mean = np.mean(weight * (losses - q) + q)
        return len(rows) * stats.entropy([mean, 1 - mean], [q, 1 - q])

    assert np.average(losses, weights=weight) - 1e-12 <= bound <= 1
    if bound < 1 - 1e-6:
        assert evidence(bound) == pytest.approx(np.log(20), rel=1e-6)
    assert bound <= bound_of(losses, weight / 2) + 1e-12


def test_copies_and_matches_count_as_they_do_without_weights():
    rng = np.random.default_rng(SEED)
    losses, weight = rng.random(200) / 4, rng.uniform(0.1, 1, 200)
    kept, suspect = np.arange(200) < 180, np.arange(200) < 5
    holdout = Holdout(True, Weights(weight, True, weight), kept, kept, suspect, 0.05)
    worst = bound_of(np.where(suspect, 1, losses)[kept], weight[kept])
    assert holdout.bound(losses, 0.05) == pytest.approx(worst)
    assert worst > bound_of(losses, weight)


@pytest.fixture(scope="module")
def claims():
    """Amounts for each unit of exposure, and exposures that depend on the row."""
    rng = np.random.default_rng(SEED)
    X = rng.normal(size=(900, 3))
    weight = np.where(X[:, 0] > 0, 0.1, 1) * rng.uniform(0.5, 1, 900)
    weight[0] = 1
    return X, 50 * rng.poisson(3 * weight * np.exp(X[:, 0])) / weight, weight


@pytest.fixture(scope="module")
def fitted(claims):
    X, y, weight = (part[:400] for part in claims)
    return {
        "regressor": quick_regressor(loss="poisson", **SHORT).fit(X, y, weight),
        "classifier": quick_classifier(**SHORT).fit(X, y > 100, weight),
    }


def held_out(claims, kind):
    X, y, weight = (part[400:] for part in claims)
    return X, y > 100 if kind == "classifier" else y, weight


@pytest.mark.parametrize("kind", ["regressor", "classifier"])
def test_equal_weights_are_none_and_zero_weights_drop_rows(claims, fitted, kind):
    X, y, _ = held_out(claims, kind)
    weight = 0.3 * (np.arange(500) < 450)
    plain = bound_report(fitted[kind], X[:450], y[:450])
    report = bound_report(fitted[kind], X, y, sample_weight=weight)
    assert report.terms_ == plain.terms_
    assert "fitted with weights" in str(plain)
    assert "fitted with weights" not in str(report)


def test_a_regressors_figures_and_its_constant_are_weighted(claims, fitted):
    (X, y, weight), model = held_out(claims, "regressor"), fitted["regressor"]
    report = bound_report(model, X, y, sample_weight=weight, error_cap=300)
    predicted, mean = model.predict(X), np.average(y, weights=weight)
    capped = np.minimum(np.abs([predicted - y, mean - y]), 300)
    score = {"sample_weight": weight, "power": 1}
    expected = {
        "weight_cap": 1,
        "mean_loss": metrics.mean_tweedie_deviance(y, predicted, **score),
        "loss_explained": metrics.d2_tweedie_score(y, predicted, **score),
        "total_ratio": (weight @ predicted) / (weight @ y),
        "holdout_absolute_error": np.average(capped[0], weights=weight),
        "constant_absolute_error": np.average(capped[1], weights=weight),
        "absolute_error_bound": 300 * bound_of(capped[0] / 300, weight),
    }
    assert {name: report.terms_[name] for name in expected} == pytest.approx(expected)
    found = report.to_dict()
    assert found["certified"][0].startswith("The Poisson deviance")
    groups = found["calibration"][0]["groups"]
    last = np.argsort(predicted)[-groups[-1]["rows"] :]
    assert weight[last].sum() == pytest.approx(weight.sum() / 10, abs=1)
    assert groups[-1]["actual"] == pytest.approx(np.average(y[last], 0, weight[last]))


def test_a_classifiers_figures_and_its_constant_are_weighted(claims, fitted):
    (X, y, weight), model = held_out(claims, "classifier"), fitted["classifier"]
    report = bound_report(model, X, y, sample_weight=weight)
    wrong, chance = model.predict(X) != y, model.predict_proba(X)[:, 1]
    share, given = np.average(y, weights=weight), {"sample_weight": weight}
    expected = {
        "holdout_error": np.average(wrong, weights=weight),
        "holdout_bound": bound_of(wrong, weight),
        "constant_error": min(share, 1 - share),
        "auc": metrics.roc_auc_score(y, chance, **given),
        "average_precision": metrics.average_precision_score(y, chance, **given),
        "mean_loss": metrics.log_loss(y, chance, **given),
        "empirical_risk": metrics.log_loss(y, chance, **given),
        "constant_loss": stats.entropy([share, 1 - share]),
    }
    assert {name: report.terms_[name] for name in expected} == pytest.approx(expected)
    positives = report.to_dict()["classes"][1]
    assert positives["rate"] == pytest.approx(np.average(wrong[y], 0, weight[y]))
    assert positives["bound"] == pytest.approx(bound_of(wrong[y], weight[y]))


def test_in_the_worst_case_a_weight_is_that_many_rows(claims, fitted):
    (X, y, _), model = held_out(claims, "classifier"), fitted["classifier"]
    X, y, counts = X[:60], y[:60], 1 + np.arange(60) % 3
    weighted = bound_report(model, X, y, sample_weight=counts, radius=0.02)
    repeated = bound_report(model, X.repeat(counts, 0), y.repeat(counts), radius=0.02)
    terms = repeated.to_dict()["terms"]
    for name in (name for name in terms if terms[name]["section"] == "theorem"):
        assert weighted.terms_[name] == pytest.approx(repeated.terms_[name]), name
    radii = weighted.transform(X)[:, -1] * (model.predict(X) == y)
    share = counts / counts.sum()
    turned = optimize.linprog(-share, [share * (radii / 0.02) ** 2], [1], bounds=(0, 1))
    assert weighted.terms_["worst_case_accuracy"] == pytest.approx(1 + turned.fun)


def test_weights_are_capped_and_need_a_cap(claims):
    X, y, weight = held_out(claims, "classifier")
    model = quick_classifier(**SHORT).fit(claims[0][:400], claims[1][:400] > 100)
    wrong = model.predict(X) != y
    without = bound_report(model, X, y, sample_weight=weight)
    assert "holdout_bound" not in without.terms_
    assert "Set weight_cap" in without.to_dict()["certified"][0]
    assert without.terms_["holdout_error"] == pytest.approx(
        np.average(wrong, 0, weight)
    )
    capped = bound_report(model, X, y, sample_weight=weight, weight_cap=0.6)
    expected = bound_of(wrong, np.minimum(weight / 0.6, 1))
    assert capped.terms_["holdout_bound"] == pytest.approx(expected)
    assert "weights capped at 0.6" in capped.to_dict()["worries"][0]


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"sample_weight": np.ones(3)}, "must have shape"),
        ({"sample_weight": -np.ones(500)}, "Negative"),
        ({"sample_weight": np.full(500, np.nan)}, "NaN"),
        ({"sample_weight": np.zeros(500)}, "zero for every row"),
        ({"weight_cap": 0}, "weight_cap"),
    ],
)
def test_bad_weights_are_named(claims, fitted, given, message):
    with pytest.raises(ValueError, match=message):
        bound_report(fitted["regressor"], *held_out(claims, "regressor")[:2], **given)


def test_weights_reach_the_model_through_a_search_over_a_pipeline(claims):
    steps = make_pipeline(StandardScaler(), quick_regressor(loss="poisson", **SHORT))
    search = GridSearchCV(steps, {"standardscaler__with_std": [True]}, cv=2)
    assert 0.9 < BoundReport(search).fit(*claims).terms_["weight_cap"] <= 1


def test_weights_are_routed(claims, fitted):
    X, y, weight = claims
    with config_context(enable_metadata_routing=True):
        model = quick_regressor(loss="poisson", **SHORT)
        with pytest.raises(UnsetMetadataPassedError):
            BoundReport(model).fit(*claims)
        for requested in (True, False):
            report = BoundReport(model.set_fit_request(sample_weight=requested))
            terms = report.fit(*claims).terms_
            assert "effective_size" in terms
            assert ("weight_cap" in terms) == requested
        steps = make_pipeline(
            BoundReport(FrozenEstimator(fitted["regressor"])).set_fit_request(
                sample_weight=True
            ),
            LinearRegression().set_fit_request(sample_weight=False),
        )
        steps.fit(X[400:], y[400:], sample_weight=weight[400:])
    assert steps[0].terms_["weight_cap"] == 1
