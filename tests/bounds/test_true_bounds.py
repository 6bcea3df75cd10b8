"""What is shown as a bound is one, under the conditions that are shown with it."""

import numpy as np
import pytest
import torch
from helpers import quick_classifier, quick_regressor, short_fits
from numpy.testing import assert_allclose
from scipy import optimize, special, stats
from sklearn.datasets import load_breast_cancer
from sklearn.metrics import f1_score, make_scorer
from sklearn.model_selection import GridSearchCV, TunedThresholdClassifierCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from skrobust import bound_report
from skrobust.robustness import projected_gradient_attack

pytestmark = short_fits
PLAIN = {"hidden_layer_sizes": (), "fit_intercept": False, "standardize": False}
FIXED = PLAIN | {"loss": "absolute_error", "b_M": 1.0, "max_iter": 1}


@pytest.mark.parametrize("order", [2, 4, np.inf])
def test_accuracy_in_the_ball_is_the_linear_programs(order):
    """A linear model's certified radii are exact, so the bound is attained."""
    X, y = load_breast_cancer(return_X_y=True)
    settings = {"wasserstein_radius": 0.25, "wasserstein_order": order}
    X = StandardScaler().fit_transform(X)
    model = quick_classifier(**PLAIN, **settings, b_M=4).fit(X, y)
    terms = bound_report(model, X, y).to_dict()["terms"]
    margins = (2 * y - 1) * model.decision_function(X)
    distances = margins.clip(0) / np.linalg.norm(model.coefs_[0])
    each = worst = np.mean(distances > 0.25)
    if order < np.inf:
        costs, gains = [(distances / 0.25) ** order], -np.ones(len(y)) / len(y)
        worst = 1 + optimize.linprog(gains, costs, [len(y)], bounds=(0, 1)).fun
        assert worst < each - 0.02
    assert terms["worst_case_accuracy"]["value"] == pytest.approx(worst)
    assert terms["certified_accuracy"]["value"] == pytest.approx(each)
    assert "each row moves at most radius" in terms["certified_accuracy"]["meaning"]


def test_an_undertrained_fit_gets_no_excess_bound_below_its_excess():
    X = np.random.default_rng(0).normal(size=(40_000, 1))
    model = quick_regressor(**FIXED, learning_rate_init=1e-9).fit(X, -X[:, 0])
    report = bound_report(model, X[:50] + 1, -X[:50, 0] - 1, moments={"s_x": 1})
    # The ball's best network has no risk.
    excess = abs(model.coefs_[0].item() + 1) * np.sqrt(2 / np.pi)
    terms = report.to_dict()["terms"]
    assert terms["sharp_excess"]["value"] < excess < terms["excess_bound"]["value"]
    assert terms["excess_bound"]["kind"] == "bound"
    for term in terms.values():
        if term["section"] == "theorem" and "excess" in term["meaning"]:
            assert term["value"] >= excess or "bound" not in term["kind"]


@pytest.mark.parametrize(
    ("grid", "shares"),
    [
        ({"b_M": [2.0]}, 1),
        # 1.1^8 is the first power above 2.
        ({"b_M": [0.01, 2.0]}, 9 * 10),
        ({"b_M": [2.0], "alpha": [0, 0.1, 0.2]}, 3),
        ({"b_M": [0.01, 2.0], "alpha": [0, 0.1]}, 2 * 9 * 10),
    ],
)
def test_a_search_pays_for_what_it_chose(linear, grid, shares):
    X, y = linear
    model = quick_regressor(**FIXED | {"solver": "lbfgs", "max_iter": 5})
    search = GridSearchCV(model, grid, cv=2).fit(X[:200], y[:200])
    terms = bound_report(make_pipeline(search), X[200:], y[200:]).terms_
    assert terms["t_adjusted"] == pytest.approx(0.05 / shares)


def test_a_warm_start_pays_for_the_radius_that_was_searched(linear):
    X, y = linear
    model = quick_regressor(**FIXED | {"b_M": "auto", "max_iter": 20})
    model.fit(X[:200], y[:200]).set_params(warm_start=True).fit(X[:200], y[:200])
    assert bound_report(model, X[200:], y[200:]).terms_["t_adjusted"] <= 0.05 / 2


def test_steps_fitted_on_the_training_rows_make_a_plug_in(linear):
    (X, y), moments = linear, {"s_x": 3**0.5, "s_y": 14**0.5}
    for step, kind in [("passthrough", "bound"), (StandardScaler(), "plug-in bound")]:
        model = make_pipeline(step, quick_regressor(**FIXED)).fit(X[:200], y[:200])
        report = bound_report(model, X[200:], y[200:], moments=moments)
        assert report.to_dict()["terms"]["uniform_bound"]["kind"] == kind


def test_under_a_log_link_the_envelope_is_named_for_the_log(linear):
    X, y = linear[0], np.exp(linear[0][:, 0])
    model = quick_regressor(**PLAIN, loss="poisson", b_M=1.0, solver="lbfgs").fit(X, y)
    columns = bound_report(model, X, y).set_output(transform="pandas").transform(X)
    assert "envelope" not in columns
    assert (np.abs(np.log(model.predict(X))) <= columns["log_envelope"]).all()
    assert (model.predict(X) > columns["log_envelope"]).any()


@pytest.mark.parametrize(
    ("settings", "multilabel"),
    [
        ({}, False),
        ({"perturbation_scale": [0.1, 0, 5]}, True),
        ({"transport_norm": "linf", "encoding_bins": 4}, False),
    ],
)
def test_no_attack_flips_a_row_inside_its_radius(blobs, settings, multilabel):
    X = blobs[0] * [100, 1, 1] + [1.7e9, 0, 0]
    X[::7, 2] = np.nan
    y = blobs[0][:, :2] > 0 if multilabel else blobs[1]
    model = quick_classifier(b_M=4, **settings).fit(X, y)
    radii = bound_report(model, X, y, radius=0).transform(X)[:, -1]
    radius, before = np.median(radii), model.predict(X)
    unit = model.input_scale_ * settings.get("perturbation_scale", 1)

    def flips(distance):
        moved = projected_gradient_attack(
            model, X, before, distance, norm=model.transport_norm, scale=unit
        )
        return (model.predict(moved) != before).reshape(len(X), -1).any(axis=1)

    assert not flips(radius)[radii > radius].any()
    assert flips(30 * radius)[radii > radius].any()


def test_the_certified_radius_is_exact_in_the_manuals_unit(linear):
    X, y, steps = linear[0] * [1, 100, 1], linear[1] > 0, np.array([0.1, 0, 5])
    settings = {"clip_inputs": None, "encoding_bins": None, "perturbation_scale": steps}
    model = quick_classifier(hidden_layer_sizes=(), b_M=4, **settings).fit(X, y)
    logits, report = model.decision_function(X), bound_report(model, X, y)
    one_unit = X[0] + np.diag(model.input_scale_ * steps)
    slope = np.linalg.norm(model.decision_function(one_unit) - logits[0])
    assert_allclose(report.transform(X)[:, -1], np.abs(logits) / slope)
    assert "perturbation_scale" in str(report)


def test_a_float32_module_loses_no_digits_to_an_offset(linear):
    X, y = 100 * linear[0] + 1.7e9, linear[1] > 0
    torch.manual_seed(0)
    model = quick_classifier(module=torch.nn.Linear(3, 1), b_M=4).fit(X, y)
    logits, report = model.decision_function(X), bound_report(model, X, y)
    assert_allclose(report.transform(X)[:, 0], np.abs(logits), atol=1e-5)
    loss = -special.log_expit((2 * y - 1) * logits).mean()
    assert report.terms_["empirical_risk"] == pytest.approx(loss, rel=1e-5)
    moved = projected_gradient_attack(model, X, y, 10, scale=1)
    assert_allclose(np.linalg.norm(moved - X, axis=1), 10, rtol=1e-5)


def test_casting_an_attack_back_to_float32_keeps_it_in_the_ball(linear):
    X, y = (1000 * linear[0] + 1.7e9).astype(np.float32), linear[1] > 0
    model = quick_classifier(b_M=4).fit(X, y)
    moved = projected_gradient_attack(model, X, y, 200, norm="linf", scale=1)
    assert moved.dtype == np.float32
    # Floats lie 128 apart there, and the nearest to a move of 200 is 256.
    assert np.abs(moved.astype(float) - X).max() == 128


@pytest.mark.parametrize("label", [False, True])
def test_a_tuned_threshold_keeps_its_side_where_no_row_tells_it(linear, label):
    X, y = linear[0], linear[1] > 2
    inner, scoring = (
        quick_classifier(b_M=4, max_iter=5),
        make_scorer(f1_score, pos_label=label),
    )
    tuned = TunedThresholdClassifierCV(inner, scoring=scoring, cv=2, thresholds=3).fit(
        X, y
    )
    tuned.best_threshold_ = 0.52
    far = np.abs(tuned.decision_function(X)) > 0.1
    threshold = bound_report(tuned, X[far], y[far]).terms_["threshold"]
    assert threshold == pytest.approx(0.52 if label else 0.48)


@pytest.mark.parametrize(
    ("confidence", "shown"),
    [
        (0.95, "95"),
        (2 / 3, "66.6"),
        (1 - 1e-7, "99.99999"),
        (1 - 1e-16, "99." + "9" * 14),
    ],
)
def test_confidence_is_never_rounded_up(blobs, confidence, shown):
    X, y = blobs
    model = quick_classifier(b_M=4).fit(X[:200], y[:200])
    report = bound_report(model, X[200:], y[200:], confidence=confidence)
    assert f"with {shown}% confidence" in str(report)
    errors, terms = np.sum(model.predict(X[200:]) != y[200:]), report.terms_
    chance = stats.binom.cdf(errors, 100, terms["holdout_bound"])
    assert chance == pytest.approx(terms["t"], rel=1e-6, abs=0)
