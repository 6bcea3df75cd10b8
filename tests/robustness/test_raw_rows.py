"""In a table of categories, text and dates, only the numbers move."""

import numpy as np
import pandas as pd
import pytest
from helpers import classifier, regressor, short_fits
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal
from raw_table import CONTAINERS, KINDS, NUMBERS, SMALL, cars, column

from skrobust import bound_report, plot
from skrobust.robustness import (
    fgsm,
    gaussian_noise,
    input_gradient_norms,
    make_attack_scorer,
    make_corruption_scorer,
    projected_gradient_attack,
)

pytestmark = short_fits
X, PRICE = cars()
Y = PRICE > 0


@pytest.fixture(scope="module", params=CONTAINERS)
def case(request):
    rows = CONTAINERS[request.param](X)
    return classifier(categorical_features=[7], **SMALL).fit(rows, Y), rows


def moves(model, before, after):
    """Return the changes in the cells that changed, by name."""
    change = np.nan_to_num(model.encode(after) - model.encode(before))
    assert_array_equal(np.isnan(model.encode(after)), np.isnan(model.encode(before)))
    cells = pd.DataFrame(change, columns=model.to_torch().input_names)
    cells = cells.rename(columns={f"x{i}": name for i, name in enumerate(KINDS)})
    return cells.loc[:, change.any(axis=0)]


def rows_scored(scorer_of, model, rows, *arguments, **options):
    scorer = scorer_of(*arguments, scoring=lambda _, X, y: X, **options)
    return scorer(model, rows, Y)


def assert_only_numbers_moved(model, rows, moved):
    assert type(moved) is type(rows)
    assert list(moves(model, rows, moved)) == NUMBERS
    for name in KINDS.keys() - NUMBERS:
        assert column(moved, name) == column(rows, name)


def test_an_attack(case):
    model, rows = case
    attacked = projected_gradient_attack(
        model, rows, Y, 0.5, n_steps=3, scale=[1, 9, 1]
    )
    assert_only_numbers_moved(model, rows, attacked)
    lengths = np.linalg.norm(moves(model, rows, attacked) / [1, 9, 1], axis=1)
    assert 0.49 < lengths.max() < 0.5 + 1e-12
    harm = (model.decision_function(attacked) - model.decision_function(rows)) * (
        0.5 - Y
    )
    assert harm.min() > -1e-12
    assert harm.mean() > 0


def test_the_scorers(case):
    model, rows = case
    attacked = rows_scored(make_attack_scorer, model, rows, "fgsm", 0.1)
    assert_only_numbers_moved(model, rows, attacked)
    noisy = rows_scored(
        make_corruption_scorer, model, rows, "gaussian", 1, reference=rows
    )
    assert_only_numbers_moved(model, rows, noisy)
    assert_allclose(moves(model, rows, noisy).std(), [1, 280, 0.87], rtol=0.25)
    blank = rows_scored(make_corruption_scorer, model, rows, "missing", 1)
    assert np.isnan(model.encode(blank)).sum() == 3 * len(Y)


@pytest.mark.parametrize("name", ["id", "city", "sold", "code"])
def test_naming_another_kind_is_an_error(case, name):
    model, rows = case
    key = list(KINDS).index(name) if isinstance(rows, np.ndarray) else name
    cause = f"{key!r} cannot be perturbed: its kind is '{KINDS[name]}'"
    for options in ({"columns": [key]}, {"scale": {key: 1}}):
        with pytest.raises(ValueError, match=cause):
            fgsm(model, rows, Y, 0.1, **options)
    with pytest.raises(ValueError, match=cause):
        make_corruption_scorer("gaussian", {key: 1})(model, rows, Y)


def test_every_display(case):
    model, rows = case
    report = bound_report(model, rows, Y)
    draws = [
        (plot.RobustnessCurveDisplay.from_estimator, model, "impulse", [0, 0.5]),
        (plot.RobustnessCurveDisplay.from_estimator, model, "fgsm", [0, 0.5]),
        (plot.GradientDiagnosticsDisplay.from_estimator, model, "gaussian", 0.5),
        (plot.WorstCaseRiskDisplay.from_estimator, model),
        (plot.CertifiedAccuracyDisplay.from_report, report),
        (plot.ResidualDisplay.from_estimator, regressor(**SMALL).fit(rows, PRICE)),
    ]
    for draw, subject, *arguments in draws:
        assert draw(subject, rows, Y, *arguments, ax=Figure().subplots()).ax_.has_data()


def test_gradients_and_certified_radii_are_in_the_numbers():
    model = classifier(
        perturbation_scale={"driven": 2, "engine": 0, "code": 0}, **SMALL
    )
    unit = dict(zip(X, model.fit(X, Y).input_scale_, strict=True))
    scale = {"size": unit["size"], "driven": 2 * unit["driven"]}
    report = bound_report(model, X, Y, radius=0.05)
    norms = input_gradient_norms(model, X, Y, scale=scale)
    assert report.terms_["gradient_norm"] == pytest.approx(np.mean(norms**2) ** 0.5)
    attacked = make_attack_scorer("pgd", 0.05, scale=scale, n_steps=3)(model, X, Y)
    assert 0 < report.terms_["certified_accuracy"] <= attacked


@pytest.mark.parametrize("mark", [".", ","])
def test_a_remark_survives_any_move(mark):
    table = pd.DataFrame({"x": [f"2{mark}5", f"1{mark}25 Class"] * 150})
    model = classifier(**SMALL).fit(table, Y)
    for radius in (0.125, 1e-9, 1000):
        change = moves(model, table, fgsm(model, table, Y, radius, scale=1))
        assert list(change) == ["x"]
        assert change["x"].abs().max() == pytest.approx(radius)


def test_codes_stay_fixed_in_an_array_and_in_a_category_dtype():
    frame = X[["code", "size"]]
    for rows, stated in [
        (frame.to_numpy(), [0]),
        (frame.astype({"code": "category"}), []),
    ]:
        model = classifier(categorical_features=stated, **SMALL).fit(rows, Y)
        attacked = np.asarray(fgsm(model, rows, Y, 0.5), dtype=float)
        assert list((attacked != frame).any()) == [False, True]


def test_a_model_of_typed_numbers_is_attacked_in_text():
    typed = X[["size", "code"]]
    model = regressor(**SMALL).fit(typed, PRICE)
    attacked = fgsm(model, typed.astype(str), PRICE, 0.1)
    assert_allclose(attacked, fgsm(model, typed, PRICE, 0.1))


def test_without_a_model_only_numeric_dtypes_move():
    table = X.assign(sold=pd.to_datetime(X["sold"]))
    changed = (gaussian_noise(table, 1) != table).any()
    assert list(table.columns[changed]) == ["size", "code"]
    for name in ("driven", "sold"):
        with pytest.raises(
            ValueError, match=f"'{name}' cannot be perturbed: its dtype"
        ):
            gaussian_noise(table, 1, columns=[name])


def test_no_number_no_attack():
    model = classifier(**SMALL).fit(X[["city"]], Y)
    with pytest.raises(ValueError, match="no numeric column"):
        fgsm(model, X[["city"]], Y, 0.1)
