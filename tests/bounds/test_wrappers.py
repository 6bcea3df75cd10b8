"""A report gives what is valid for a calibrated model or a transformed target."""

import numpy as np
import pandas as pd
import pytest
from helpers import SEED, quick_classifier, quick_regressor, short_fits
from numpy.testing import assert_allclose
from scipy import stats
from sklearn import config_context, metrics
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import TransformedTargetRegressor
from sklearn.exceptions import NotFittedError
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import (
    FixedThresholdClassifier,
    GridSearchCV,
    TunedThresholdClassifierCV,
)
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from skrobust import BoundReport, bound_report, plot
from skrobust.bounds import kl_bound

pytestmark = short_fits
SHORT = {"b_M": 4, "max_iter": 5}
LOG = {"func": np.log, "inverse_func": np.exp}


def calibrated(inner=None, **settings):
    inner = quick_classifier(**SHORT) if inner is None else inner
    return CalibratedClassifierCV(inner, **{"cv": 2} | settings)


CALIBRATED = {
    "folds": calibrated,
    "one model": lambda: calibrated(ensemble=False, method="isotonic"),
    "around a pipeline": lambda: calibrated(
        make_pipeline(StandardScaler(), quick_classifier(**SHORT))
    ),
    "in a pipeline": lambda: make_pipeline(StandardScaler(), calibrated()),
    "in a threshold": lambda: FixedThresholdClassifier(
        calibrated(method="isotonic"), threshold=0.3
    ),
}


@pytest.fixture(scope="module")
def noisy(linear):
    X, y = linear
    return X, y + np.random.default_rng(SEED).normal(0, 2, len(y))


@pytest.mark.parametrize("make", CALIBRATED.values(), ids=list(CALIBRATED))
def test_a_calibrated_model_is_judged_by_its_own_answers(noisy, make):
    X, y = noisy[0], np.where(noisy[1] > 0, "yes", "no")
    model = make().fit(X[:200], y[:200])
    report, truth = bound_report(model, X[200:], y[200:]), y[200:] == "yes"
    chance, errors = model.predict_proba(X[200:])[:, 1], model.predict(X) != y
    exact = stats.binomtest(int(errors[200:].sum()), 100, alternative="less")
    expected = {
        "holdout_bound": exact.proportion_ci().high,
        "auc": metrics.roc_auc_score(truth, chance),
        "mean_loss": metrics.log_loss(truth, chance),
    }
    assert {name: report.terms_[name] for name in expected} == pytest.approx(expected)
    assert not {"certified_accuracy", "worst_case_upper"} & set(report.terms_)
    assert "calibrator" in report.to_dict()["absent"]["worst case or certified radii"]
    assert list(report.get_feature_names_out()) == ["margin"]
    assert np.isfinite(report.transform(X)).all()
    # Each of these is in the training rows of only one fold.
    for rows in (slice(30), slice(170, 200)):
        assert "holdout_bound" not in bound_report(model, X[rows], y[rows]).terms_


def test_a_calibrators_own_rows_are_a_worry(blobs):
    X, y = blobs
    frozen = FrozenEstimator(quick_classifier(**SHORT).fit(X[:100], y[:100]))
    model = calibrated(frozen).fit(X[100:200], y[100:200])
    report = bound_report(model, X[200:], y[200:])
    assert any("calibrator" in worry for worry in report.to_dict()["worries"])
    chances = model.predict_proba(X[200:])
    auc = metrics.roc_auc_score(y[200:], chances, multi_class="ovr")
    assert report.terms_["auc"] == pytest.approx(auc)
    second, first = np.sort(chances)[:, 1:].T
    assert_allclose(report.transform(X[200:])[:, 0], np.log(first / second))
    with pytest.raises(ValueError, match="calibrator"):
        plot.WorstCaseRiskDisplay.from_estimator(model, X, y)


def test_a_fold_that_lacks_the_latest_rows_is_no_drift():
    rng = np.random.default_rng(SEED)
    X, y = rng.random((600, 2)), rng.random(600) < 0.5
    X[:400, 0].sort()
    model = calibrated(cv=3).fit(X[:400], y[:400])
    assert not bound_report(model, X[400:], y[400:]).to_dict()["drift"]
    drift = bound_report(model, X[400:] * [1.3, 1], y[400:]).to_dict()["drift"]
    assert [found["column"] for found in drift] == ["x0"]


def test_a_transformed_target_is_certified_in_its_own_units(noisy):
    X, y = noisy[0], 1000 * np.exp(noisy[1] / 8)
    search = GridSearchCV(quick_regressor(**SHORT), {"alpha": [0, 0.1]}, cv=2)
    wrapper = TransformedTargetRegressor(search, **LOG)
    model = make_pipeline(StandardScaler(), wrapper).fit(X[:200], y[:200])
    report, predicted = bound_report(model, X[200:], y[200:]), model.predict(X[200:])
    terms, logs = report.terms_, np.log(y[:200])
    spread = stats.median_abs_deviation(logs, scale="normal")
    cap = np.ptp(np.exp(np.median(logs) + spread * np.array([-1, 1])))
    error = np.minimum(np.abs(predicted - y[200:]), cap).mean()
    expected = {
        "error_cap": cap,
        "absolute_error_bound": kl_bound(error, m=100, t=0.05, maximum=cap),
        "total_ratio": predicted.sum() / y[200:].sum(),
        "candidates": 2,
    }
    assert {name: terms[name] for name in expected} == pytest.approx(expected)
    inner = bound_report(
        wrapper.regressor_, model[0].transform(X[200:]), np.log(y[200:])
    )
    for name in ("holdout_bound", "uniform_bound", "mean_loss"):
        assert terms[name] == pytest.approx(inner.terms_[name])
    assert "of the transformed target" in report.to_dict()["performance"][0]
    assert_allclose(report.transform(X[200:])[:, 0], predicted)
    assert "link_envelope" in report.get_feature_names_out()
    assert "holdout_bound" not in bound_report(model, X[:200], y[:200]).terms_
    with pytest.raises(ValueError, match="no finite value for 100 rows"):
        bound_report(model, X[200:], -y[200:])


def test_it_trains_either_wrapper_with_weights(noisy):
    (X, y), weight = noisy, 1 + np.arange(300) % 2
    scaled = TransformedTargetRegressor(
        quick_regressor(**SHORT), transformer=StandardScaler()
    )
    for model, target in [(scaled, y), (calibrated(), y > 0)]:
        assert BoundReport(model).fit(X, target, weight).terms_["weight_cap"] == 2
        with pytest.raises(NotFittedError):
            bound_report(model, X, target)


@pytest.mark.parametrize(
    "wrapper", [FixedThresholdClassifier, TunedThresholdClassifierCV]
)
def test_weights_pass_a_threshold_only_with_routing(noisy, wrapper):
    X, y, weight = noisy[0], noisy[1] > 0, 1 + np.arange(300) % 2
    inner = quick_classifier(**SHORT)
    report = BoundReport(wrapper(inner))
    with pytest.raises(ValueError, match=f"{wrapper.__name__}.*set_fit_request"):
        report.fit(X, y, weight)
    with config_context(enable_metadata_routing=True):
        inner.set_fit_request(sample_weight=True)
        if wrapper is TunedThresholdClassifierCV:
            scorer = metrics.make_scorer(metrics.balanced_accuracy_score)
            scorer.set_score_request(sample_weight=True)
            report.set_params(estimator__scoring=scorer)
        assert report.fit(X, y, weight).terms_["weight_cap"] == 2


@pytest.mark.parametrize("steps", [[], [StandardScaler()]])
def test_a_pipeline_may_start_with_passthrough(noisy, steps):
    X = pd.DataFrame(noisy[0]).add_prefix("x")
    model = make_pipeline("passthrough", *steps, quick_regressor(**SHORT))
    report = BoundReport(model).fit(X, noisy[1])
    assert report.n_features_in_ == X.shape[1]
    assert list(report.feature_names_in_) == list(X)
    assert report.get_feature_names_out(list(X))[0] == "prediction"
    with pytest.raises(ValueError, match="input_features"):
        report.get_feature_names_out(["other"])


def test_the_fine_print_warns_of_earlier_steps_only_where_there_are_some(blobs):
    X, y = blobs
    piped = make_pipeline(StandardScaler(), quick_classifier()).fit(X[:200], y[:200])
    through = bound_report(piped, X[200:], y[200:]).to_dict()
    alone = bound_report(piped[-1], piped[0].transform(X[200:]), y[200:]).to_dict()
    assert "TargetEncoder" in str(through)
    assert "TargetEncoder" not in str(alone)
    assert "training rows, and none was among them." in str(alone)
