"""Tables on which an audit of y could fail in silence."""

import io

import numpy as np
import pandas as pd
import pytest
from helpers import SEED
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit
from sklearn.linear_model import HuberRegressor, LogisticRegression
from table_audits import accept_all

from skrobust import apply_corrections, audit
from skrobust._model.uncertainty.label_noise import LabelNoise

HUBER, LOGISTIC = HuberRegressor(max_iter=1000), LogisticRegression(max_iter=1000)


@pytest.fixture
def rng():
    return np.random.default_rng(SEED)


@pytest.fixture
def houses(rng):
    """Skewed prices, whose noise grows with them."""
    X = pd.DataFrame(
        {"area": rng.lognormal(5, 0.5, 2500).round(), "age": rng.random(2500)}
    )
    price = 3000 * X["area"] * rng.lognormal(0, 0.25, 2500)
    return X, price.round(-2).rename("price")


@pytest.mark.parametrize("placeholder", [-999, 9999, 0, -1])
def test_every_placeholder_is_found(houses, placeholder):
    X, y = houses
    y[:15] = placeholder
    found = audit(X, y, estimator=HUBER, random_state=SEED)
    assert found.causes_[:15].tolist() == ["a placeholder"] * 15
    assert found.wrong_share_ == pytest.approx(15 / 2500, abs=0.01)


def uneven_classes(rng, n_rows):
    """Return X, and a class that 15% of the rows have."""
    X = rng.normal(size=(n_rows, 3))
    return X, (rng.random(n_rows) < expit(5 * X[:, 0] - 5.5)).astype(int)


def test_flips_of_uneven_classes_are_counted_and_their_chances_hold(rng):
    X, true = uneven_classes(rng, 3000)
    is_wrong = rng.random(3000) < 0.15
    found = audit(X, true ^ is_wrong, estimator=LOGISTIC, random_state=SEED)
    assert 0.1 < found.wrong_share_ < 0.2
    assert found.flagged_[is_wrong].mean() > 0.8
    assert is_wrong[found.scores_ > 0.9].mean() > 0.85
    flagged = found.flagged_
    assert found.scores_[flagged].mean() == pytest.approx(
        is_wrong[flagged].mean(), abs=0.1
    )


def test_uneven_classes_without_flips_get_few_flags(rng):
    found = audit(*uneven_classes(rng, 3000), estimator=LOGISTIC, random_state=SEED)
    assert found.wrong_share_ < 0.01
    assert found.flagged_.mean() < 0.01


def test_a_model_that_has_learnt_the_flips_does_not_hide_them(rng):
    """Its own probabilities fit the labels just as well without any noise."""
    scores = rng.normal(size=5000)
    chances = 0.15 + 0.7 * expit(6 * scores - 5)
    labels = (rng.random(5000) < chances).astype(int)
    noise = LabelNoise.fit(np.log(np.c_[1 - chances, chances]), labels, False)
    assert_allclose(noise.overwrites, 0.15, atol=0.05)


@pytest.mark.parametrize("are_labels", [False, True])
def test_no_share_is_given_where_x_says_nothing(rng, are_labels):
    X, y = rng.normal(size=(1000, 2)), rng.normal(size=1000)
    y, estimator = (y > 0, LOGISTIC) if are_labels else (y, HUBER)
    found = audit(X, y, estimator=estimator, random_state=SEED)
    assert np.isnan(found.wrong_share_)
    for shown in (str(found), found.to_html()):
        assert "too little about y to tell how many rows are wrong" in shown
        assert "An estimated" not in shown


@pytest.mark.parametrize(
    ("derive", "words"),
    [
        (
            lambda X, y: (0.025 * y).round(2),
            "extra = 0.025 \N{MULTIPLICATION SIGN} price",
        ),
        (
            lambda X, y: (y / X["area"]).round(2),
            "extra = price \N{MULTIPLICATION SIGN} area^-1",
        ),
    ],
    ids=["commission", "price of a square metre"],
)
def test_a_derived_column_is_named_and_hides_nothing(houses, derive, words):
    X, y = houses
    y[:40] *= np.tile([10, 0.1], 20)
    found = audit(X.assign(extra=derive(X, y)), y, estimator=HUBER, random_state=SEED)
    assert found.flagged_[:40].sum() >= 38
    assert found.flagged_[40:].sum() < 10
    assert words in str(found)


def test_a_column_derived_from_the_true_target_gives_it_back(houses):
    X, true = houses
    y = true * np.r_[[1.1] * 10, np.ones(2490)]
    found = audit(X.assign(fee=true / 40), y, estimator=HUBER, random_state=SEED)
    assert found.flagged_[:10].all()
    assert_allclose(found.suggested_[:10], true[:10], rtol=1e-6)


def test_a_row_of_totals_is_named_and_gets_no_suggestion(houses):
    X, y = (part[:100] for part in houses)
    X, y = pd.concat([X, X.mean().to_frame().T], ignore_index=True), [*y, y.sum()]
    found = audit(X, y, estimator=HUBER, random_state=SEED)
    assert found.causes_[100] == "a row of totals"
    assert np.isnan(found.suggested_[100])
    assert "holds the totals of the others. (Row 102)" in found.to_html()


def test_numbered_classes_are_judged_as_their_names_would_be(rng):
    true = np.arange(1200) % 40
    X = 2 * rng.normal(size=(40, 8))[true] + rng.normal(0, 0.5, (1200, 8))
    y = np.r_[(true[:120] + rng.integers(1, 40, 120)) % 40, true[120:]]
    found = audit(X, y, random_state=SEED)
    assert "classification" in str(found)
    assert (
        np.mean(found.flagged_[:120])
        > 0.9
        < found.flagged_[:120].sum() / found.flagged_.sum()
    )


def test_ages_stay_amounts(rng):
    age = rng.integers(20, 60, 600)
    X = np.c_[age + rng.normal(0, 2, 600), rng.normal(size=600)]
    assert "regression" in str(audit(X, age, random_state=SEED))


@pytest.mark.parametrize("form", [np.asarray, pd.DataFrame])
def test_each_of_several_tags_is_judged(rng, form):
    true = rng.random((900, 3)) < [0.5, 0.3, 0.2]
    X, is_wrong = 7 * true + rng.normal(size=true.shape), rng.random(true.shape) < 0.03
    y = form((true ^ is_wrong).astype(int))
    found = audit(X, y, estimator=LOGISTIC, random_state=SEED)
    assert np.mean(found.flagged_ == is_wrong) > 0.995
    assert_array_equal(
        found.suggested_[is_wrong & found.flagged_], true[is_wrong & found.flagged_]
    )
    frame = found.to_frame()
    assert_array_equal(frame.loc[frame["column"] == "y1", "score"], found.scores_[:, 1])
    assert "y2" in str(found)


def test_a_target_beside_a_label(rng):
    X = rng.uniform(1, 3, (200, 2))
    y = pd.DataFrame({"cost": X[:, 0] * rng.normal(100, 2, 200)})
    y["size"] = np.where(X[:, 1] > 2, "large", "small")
    y.loc[5, "cost"] *= 10
    found = audit(X, y, random_state=SEED)
    assert found.causes_[5, 0] == "a slipped decimal point"
    assert set(found.suggested_[:, 1]) == {"large", "small"}


@pytest.mark.parametrize(("share", "gap"), [(0.3, 30), (0.07, 6)])
def test_a_second_mode_is_one_pattern(rng, share, gap):
    X, is_apart = rng.uniform(0, 10, (1500, 2)), np.arange(1500) < share * 1500
    y = X @ [2, 1] + rng.normal(0, 0.5, 1500) + gap * is_apart
    y[-5:] = 900
    found = audit(X, y, estimator=HUBER, random_state=SEED)
    assert "One pattern: " in str(found)
    assert found.flagged_[is_apart].mean() < 0.05
    assert found.flagged_[-5:].all()
    assert found.wrong_share_ < 0.02


def test_scattered_outliers_are_no_pattern(rng):
    X = rng.uniform(0, 10, (1500, 2))
    y = X @ [2, 1] + rng.normal(0, 0.5, 1500)
    y[:300] += rng.uniform(3, 10, 300) * y.std()
    found = audit(X, y, estimator=HUBER, random_state=SEED)
    assert found.flagged_[:300].all()
    assert "pattern" not in str(found)


def test_the_workbook_corrects_y_as_it_is_written(houses, tmp_path):
    X, true = (part[:300] for part in houses)
    y = (true * np.r_[1000, np.ones(299)]).map("${:,.0f}".format)
    path = tmp_path / "prices.xlsx"
    audit(X, y, estimator=HUBER, random_state=SEED).to_excel(path)
    accept_all(path)
    assert apply_corrections(y, path)[0] == f"${true[0]:,.0f}"
    table = apply_corrections(X.assign(price=y), io.BytesIO(path.read_bytes()))
    assert table.loc[0, "price"] == f"${true[0]:,.0f}"
