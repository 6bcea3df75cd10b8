import numpy as np
import pytest
import torch
from helpers import SEED, quick_regressor, short_fits, small_regressor
from numpy.testing import assert_allclose
from scipy import special, stats

from skrobust import bound_report, bounds, nn

pytestmark = short_fits
LEDERER = {
    "loss": "huber",
    "loss_scale": 1.345,
    "b_M": 1.5,
    "fit_intercept": False,
    "standardize": False,
}


def report_on(linear, model, y=None, **parameters):
    X, y = linear[0], linear[1] if y is None else y
    return bound_report(model.fit(X[:200], y[:200]), X[200:], y[200:], **parameters)


def test_lederers_class_gets_the_papers_terms_from_the_training_rows(linear):
    (X, y), model = linear, quick_regressor(**LEDERER)
    terms = report_on(linear, model).terms_
    residuals = y - model.predict(X)
    s_x, s = (
        np.sqrt(np.mean(np.sum(X[:200] ** 2, axis=1))),
        np.sqrt(np.mean(residuals[200:] ** 2)),
    )
    risk = special.huber(1.345, residuals[:200]).mean()
    expected = {
        "n": 200,
        "depth": 2,
        "t": 0.05,
        "B": 1.5**3,
        "s_x": s_x,
        "s_y": np.sqrt(np.mean(y[:200] ** 2)),
        "s_y_given_x": s,
        "empirical_risk": risk,
        "theorem2_bound": risk
        + 16 * 1.345 * terms["rademacher"]
        + 236 * 1.345 * (terms["envelope"] + s) / (200**0.5 * 0.05),
        "theorem4_excess": 1920 * 1.345 * (1.5**3 * 3 * s_x + s) / (200**0.5 * 0.05),
        "holdout_size": 100,
        "holdout_risk": np.minimum(
            special.huber(1.345, residuals[200:]), terms["M"]
        ).mean(),
        "total_ratio": model.predict(X[200:]).sum() / y[200:].sum(),
    }
    assert {name: terms[name] for name in expected} == pytest.approx(expected)


def test_a_fitted_size_is_rounded_up_and_pays_with_t(linear):
    model = quick_regressor(standardize=False)
    terms = report_on(linear, model).terms_
    squares = [
        np.sum(w**2) + np.sum(b**2)
        for w, b in zip(model.coefs_, model.intercepts_, strict=True)
    ]
    frobenius = np.sqrt((squares[0] + 1) * (squares[1] + 1) * squares[2])
    paths = np.linalg.norm(np.vstack([model.coefs_[0], model.intercepts_[0]]), axis=0)
    for weight, bias in zip(model.coefs_[1:], model.intercepts_[1:], strict=True):
        paths = paths @ np.abs(weight) + np.abs(bias)
    for suffix, size in [("", frobenius), ("_uniform", paths[0])]:
        step = np.ceil(np.log(size) / np.log(1.1))
        assert terms[f"B{suffix}"] == pytest.approx(1.1**step)
        assert terms[f"t_adjusted{suffix}"] == pytest.approx(
            0.05 / (step + 1) / (step + 2)
        )
    assert terms["s_x"] ** 2 == pytest.approx(
        1 + np.mean(np.sum(linear[0][:200] ** 2, axis=1))
    )


def test_several_outputs_are_bounded_apart_and_added(linear):
    y = np.column_stack([linear[1], np.abs(linear[1])])
    report = report_on(linear, quick_regressor(**LEDERER), y)
    shared = {name: report.terms_[name] for name in ("c_h", "b_M", "depth", "n", "s_x")}
    each = [
        bounds.uniform_bound(empirical_risk=0, t=0.025, s_y=s, **shared)
        for s in np.sqrt(np.mean(y[:200] ** 2, axis=0))
    ]
    assert report.terms_["uniform_bound"] == pytest.approx(
        report.terms_["empirical_risk"] + sum(each)
    )
    assert list(report.get_feature_names_out()[:2]) == ["prediction_0", "prediction_1"]


@pytest.mark.parametrize(
    ("settings", "supplied", "kind"),
    [
        (LEDERER, True, "bound"),
        (LEDERER, False, "plug-in bound"),
        (LEDERER | {"loss_scale": "auto"}, True, "plug-in bound"),
        (LEDERER | {"standardize": True}, True, "plug-in bound"),
    ],
)
def test_only_population_values_and_a_fixed_problem_make_a_bound(
    linear, settings, supplied, kind
):
    moments = {"s_x": 3**0.5, "s_y": 14**0.5, "s_y_given_x": 0.1} if supplied else None
    terms = report_on(linear, quick_regressor(**settings), moments=moments).to_dict()[
        "terms"
    ]
    assert terms["theorem4_excess"]["kind"] == terms["uniform_bound"]["kind"] == kind
    assert (terms["s_y_given_x"]["value"] == 0.1) == supplied


def test_a_vacuous_bound_gives_the_n_that_would_do(linear):
    report = report_on(linear, quick_regressor(**LEDERER))
    term = report.to_dict()["terms"]["theorem4_excess"]
    assert term["vacuous"]
    assert term["n_needed"] == pytest.approx(
        200 * (term["value"] / report.terms_["constant_risk"]) ** 2, rel=1e-3
    )
    assert "vacuous till n=" in str(report)


def row_losses(model, X, y):
    """Each row's loss in the network's units, from the predictions alone."""
    unit, predicted = model.target_scale_[0], model.predict(X)
    residuals = (y - predicted) / unit
    if model.loss == "poisson":
        return special.kl_div(y, predicted) / unit
    if model.loss == "squared_error":
        return residuals**2 / 2
    if model.loss == "cauchy":
        k = model.loss_scale_ / unit
        return k**2 / 2 * np.log1p((residuals / k) ** 2)
    return np.abs(residuals)


@pytest.mark.parametrize(
    ("settings", "reason"),
    [
        ({"loss": "squared_error"}, "Lipschitz loss"),
        ({"loss": "poisson"}, "Lipschitz loss"),
        ({"activation": "tanh"}, "homogeneous"),
        ({"module": torch.nn.Linear(3, 1)}, "your own module"),
        ({"loss": torch.nn.L1Loss(reduction="none")}, "declares no lipschitz_constant"),
        ({}, "sample weights"),
    ],
)
def test_a_model_outside_the_theorem_gets_the_reason_and_the_certificate(
    linear, settings, reason
):
    X, y = linear[0], np.abs(linear[1])
    model = quick_regressor(**settings).fit(
        X[:200], y[:200], None if settings else y[:200]
    )
    report = bound_report(model, X[200:], y[200:])
    assert not {"theorem4_excess", "uniform_bound", "rademacher"} & set(report.terms_)
    assert reason in report.to_dict()["absent"]["Theorem 4"]
    risk, bound, M = (report.terms_[n] for n in ("holdout_risk", "holdout_bound", "M"))
    assert risk == pytest.approx(
        np.minimum(row_losses(model, X[200:], y[200:]), M).mean()
    )
    # Chernoff's bound is the larger root of this equation.
    assert bound > risk
    divergence = stats.entropy([risk, M - risk], [bound, M - bound])
    assert 100 * divergence == pytest.approx(np.log(1 / 0.05))
    assert report.transform(X).shape[1] == len(report.get_feature_names_out())


def test_a_users_loss_that_declares_its_constant_is_covered(linear):
    assert (
        report_on(linear, quick_regressor(loss=nn.CauchyLoss(3.0))).terms_["c_h"] == 1.5
    )


def test_the_columns_of_a_linear_model(linear):
    X = linear[0]
    model = quick_regressor(hidden_layer_sizes=(), **LEDERER)
    norms = np.linalg.norm(X, axis=1)
    columns = report_on(linear, model).transform(X).T
    slope = np.full(300, np.linalg.norm(model.coefs_[0]))
    assert_allclose(columns, [model.predict(X), norms, 1.5 * norms, slope])


def test_the_certificate_misses_no_more_often_than_t_and_is_tight():
    rng = np.random.default_rng(SEED)

    def draw(n_rows):
        X = rng.normal(size=(n_rows, 3))
        wild = (rng.random(n_rows) < 0.1) * rng.uniform(5, 20, n_rows)
        return X, np.sin(X[:, 0]) + X[:, 1] + 0.3 * rng.normal(size=n_rows) + wild

    model = small_regressor(loss="tukey").fit(*draw(500))
    X, y = draw(200_000)
    residuals, k = y - model.predict(X), model.loss_scale_
    tukey = k**2 / 6 * (1 - np.maximum(0, 1 - (residuals / k) ** 2) ** 3)
    risk, error = (
        tukey.mean() / model.target_scale_[0] ** 2,
        np.minimum(np.abs(residuals), 2).mean(),
    )

    reports = [bound_report(model, *draw(1000), error_cap=2).terms_ for _ in range(60)]
    risk_bounds = np.array([terms["holdout_bound"] for terms in reports])
    assert np.mean(risk_bounds < risk) <= 0.05
    assert np.mean([terms["absolute_error_bound"] < error for terms in reports]) <= 0.05
    assert risk_bounds.max() <= 1.4 * risk
