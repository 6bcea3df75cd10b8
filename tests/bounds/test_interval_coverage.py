"""The certificate for how often the 90% intervals hold the target."""

import numpy as np
import pytest
from helpers import SEED, quick_regressor, short_fits
from scipy import stats
from sklearn.compose import TransformedTargetRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from skrobust import bound_report
from skrobust.bounds._certificates import weighted_kl_bound

pytestmark = short_fits


def draw(n_rows, seed, noise=1):
    rng = np.random.default_rng([SEED, seed])
    X = rng.normal(size=(n_rows, 2))
    return X, X[:, 0] + noise * rng.normal(size=n_rows)


def with_intervals():
    return quick_regressor(b_M=3, n_members=2, max_iter=10)


@pytest.fixture(scope="module")
def model():
    return with_intervals().fit(*draw(600, 0))


def inside(model, X, y):
    ends = model.predict_interval(X)
    return (ends[:, 0] <= y) & (y <= ends[:, 1])


def test_coverage_is_bounded_from_below(model):
    X, y = draw(400, 1)
    report, held = bound_report(model, X, y), inside(model, X, y)
    exact = stats.binomtest(int(held.sum()), 400, alternative="greater").proportion_ci()
    assert report.terms_["interval_coverage"] == pytest.approx(held.mean())
    assert report.terms_["interval_coverage_bound"] == pytest.approx(exact.low)
    assert "The 90% intervals hold at least" in report.to_dict()["certified"][-1]
    weight = np.linspace(0.1, 1, 400)
    terms = bound_report(model, X, y, sample_weight=weight, weight_cap=1).terms_
    missed = weighted_kl_bound(weight @ ~held, mass=weight.sum(), m=400, t=0.05)
    assert terms["interval_coverage_bound"] == pytest.approx(1 - missed)


@pytest.mark.parametrize("noise", [0.5, 2])
def test_intervals_that_are_too_narrow_are_a_worry(model, noise):
    worries = bound_report(model, *draw(400, 2, noise)).to_dict()["worries"]
    assert any("too narrow" in worry for worry in worries) == (noise == 2)


def test_no_certificate_on_training_rows_or_without_intervals(model):
    assert "interval_coverage_bound" not in bound_report(model, *draw(600, 0)).terms_
    report = bound_report(quick_regressor().partial_fit(*draw(50, 0)), *draw(50, 1))
    assert "interval_coverage" not in report.terms_
    assert "There are no intervals" in report.to_dict()["performance"][1]


def test_each_output_is_covered_through_wrappers():
    X, y = draw(600, 3)
    logs = np.c_[y, X[:, 1] - y]
    inner = make_pipeline(StandardScaler(), with_intervals())
    model = TransformedTargetRegressor(inner, func=np.log, inverse_func=np.exp)
    model.fit(X[:400], np.exp(logs[:400]))
    terms = bound_report(model, X[400:], np.exp(logs[400:])).terms_
    scaler, last = model.regressor_
    shares = inside(last, scaler.transform(X[400:]), logs[400:]).mean(axis=0)
    assert [terms[f"interval_coverage_{i}"] for i in (0, 1)] == pytest.approx(shares)
