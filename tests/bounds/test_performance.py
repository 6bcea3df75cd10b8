"""The measured figures are scikit-learn's, and a worry has a cause."""

import numpy as np
import pytest
import torch
from helpers import SEED, quick_classifier, quick_regressor, short_fits
from hypothesis import given
from hypothesis import strategies as st
from scipy import special, stats
from sklearn import metrics

from skrobust import bound_report
from skrobust._render.report import ReportContent
from skrobust._report.classification import worst_case
from skrobust._report.classification.ranking import rank_rows
from skrobust._report.rows.holdout import Holdout, Weights
from skrobust._report.sections import calibration
from skrobust.bounds import kl_bound

pytestmark = short_fits
SHORT = {"b_M": 4, "max_iter": 5}


def unweighted(n_rows):
    every = np.ones(n_rows, dtype=bool)
    return Holdout(True, Weights(np.ones(n_rows)), every, every, ~every, 0.05)


@given(st.lists(st.tuples(st.integers(0, 5), st.booleans(), st.floats(0.1, 9))))
def test_both_areas_are_scikit_learns_despite_ties(rows):
    scores, y, weight = np.transpose([(2, True, 1), (3, False, 1), *rows])
    ranking = rank_rows(scores[:, None], y[:, None] > 0, Weights(weight), "yes")
    assert ranking[:2] == pytest.approx(
        [
            metrics.roc_auc_score(y, scores, sample_weight=weight),
            metrics.average_precision_score(y, scores, sample_weight=weight),
        ]
    )


def test_several_labels_are_averaged(linear):
    X, y = linear[0], linear[0][:, :2] > 0.5
    model = quick_classifier(**SHORT).fit(X[:200], y[:200])
    terms, chances = (
        bound_report(model, X[200:], y[200:]).terms_,
        model.predict_proba(X),
    )
    assert terms["auc"] == pytest.approx(metrics.roc_auc_score(y[200:], chances[200:]))
    shares = y[200:].mean(axis=0)
    assert terms["constant_loss"] == pytest.approx(
        stats.entropy([shares, 1 - shares]).sum()
    )


@pytest.mark.parametrize(("overconfidence", "worries"), [(1, range(4)), (3, [20])])
def test_only_wrong_probabilities_are_a_worry(overconfidence, worries):
    rng, pieces = np.random.default_rng(SEED), []
    for _ in range(20):
        logits = rng.normal(-1, 2, 1000)
        hit = rng.random(1000) < special.expit(logits)
        chance = special.expit(overconfidence * logits)
        found = calibration.of_probabilities(chance, hit, unweighted(1000), "yes")
        pieces += found.describe()
    findings = ReportContent.joined(pieces)
    assert len(findings.worries) in worries
    gaps = (chance - hit)[np.argsort(chance)].reshape(10, -1).mean(axis=1)
    assert found.error == pytest.approx(np.abs(gaps).mean())


@pytest.mark.parametrize(
    ("factor", "words"),
    [
        (1.0002, "right to within 0.1%"),
        (1.003, "0.3% too high"),
        (0.8, "20.0% too low"),
    ],
)
def test_the_total_is_told_in_plain_words(factor, words):
    y = np.arange(100.0)
    found = calibration.of_output(factor * y, y, unweighted(100), None, "", 1, False)
    findings = ReportContent.joined(found.describe())
    assert findings.performance[0].endswith(f"the predicted total is {words}.")
    assert bool(findings.worries) == (factor == 0.8)


@pytest.mark.parametrize(
    ("settings", "metric", "options", "constant"),
    [
        ({"loss": "squared_error"}, metrics.mean_squared_error, {}, np.mean),
        ({"loss": "absolute_error"}, metrics.mean_absolute_error, {}, np.median),
        ({"loss": "tweedie"}, metrics.mean_tweedie_deviance, {"power": 1.5}, np.mean),
        ({"loss": "tweedie", "power": 2}, metrics.mean_gamma_deviance, {}, np.mean),
        (
            {"loss": "quantile", "quantile": 0.8},
            metrics.mean_pinball_loss,
            {"alpha": 0.8},
            lambda y: np.sort(y)[80],
        ),
        (
            {"loss": torch.nn.L1Loss(reduction="none"), "standardize": False},
            metrics.mean_absolute_error,
            {},
            np.median,
        ),
    ],
)
def test_a_regressor_is_judged_by_its_loss(linear, settings, metric, options, constant):
    X, y = linear[0], 100 * np.exp(linear[1] / 4)
    model = quick_regressor(**SHORT, **settings).fit(X[:200], y[:200])
    X, y = X[200:], y[200:]
    terms = bound_report(model, X, y).terms_
    assert [terms["mean_loss"], terms["constant_loss"]] == pytest.approx(
        [
            metric(y, p, **options)
            for p in (model.predict(X), np.full(100, constant(y)))
        ],
        rel=1e-5,
    )


def test_a_model_that_loses_to_a_constant_is_told_so(linear, default_on_linear):
    X, y = linear[0] + 0.01, linear[1]
    good, bad = (bound_report(default_on_linear, X, t).to_dict() for t in (y, -y))
    assert not any("constant" in worry for worry in good["worries"])
    assert any("is worse than a constant" in worry for worry in bad["worries"])


def test_a_vacuous_certificate_says_how_many_rows_would_do(linear, default_on_linear):
    X, y = linear[0] + 1e-3, linear[1]
    few = bound_report(default_on_linear, X[:3], y[:3]).to_dict()
    needed = int(np.ceil(few["terms"]["absolute_error_bound"]["n_needed"]))
    assert any(f"about {needed} would do" in worry for worry in few["worries"])
    terms = {name: term["value"] for name, term in few["terms"].items()}
    fewer, enough = (
        kl_bound(
            terms["holdout_absolute_error"], m=m, t=0.05, maximum=terms["error_cap"]
        )
        for m in (needed - 1, needed)
    )
    assert enough < terms["constant_absolute_error"] < fewer


def test_noise_moves_a_linear_model_by_its_slope(linear):
    X, y = linear[0][:, :1], linear[1]
    plain = {"hidden_layer_sizes": (), "clip_inputs": None, "encoding_bins": None}
    model = quick_regressor(**SHORT, **plain).fit(X, y)
    step = np.ptp(model.predict([[0], 0.1 * model.input_scale_]))
    assert bound_report(model, X, y).terms_["noise_shift"] == pytest.approx(step)


def test_many_rows_move_once_and_still_give_a_lower_bound(blobs, monkeypatch):
    model = quick_classifier(**SHORT).fit(*blobs)
    searched = bound_report(model, *blobs, radius=0.05).terms_
    monkeypatch.setattr(worst_case, "_MANY_ROWS", 0)
    once = bound_report(model, *blobs, radius=0.05).terms_
    monkeypatch.setattr(worst_case, "_MOST_GRADIENTS_TO_HOLD", 0)
    assert bound_report(model, *blobs, radius=0.05).terms_ == once
    gain, most = (t["worst_case_lower"] - t["empirical_risk"] for t in (once, searched))
    assert 0.8 * most < gain <= most
