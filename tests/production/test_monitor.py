"""Damage is named first, trifles raise no alarm, and errors are foretold."""

import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from compatibility.test_saved_models import rows as saved_rows
from helpers import SEED, classifier, quick_regressor, regressor, short_fits
from scipy import sparse
from scipy.special import expit
from sklearn.compose import TransformedTargetRegressor, make_column_transformer
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import FixedThresholdClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from skrobust import RobustMLPRegressor, monitor

pytestmark = short_fits


def loans(n_rows, seed):
    """Return X, and a risk whose noise grows with the debt."""
    rng = np.random.default_rng([SEED, seed])
    X = pd.DataFrame(
        {
            "months": rng.gamma(4, 12, n_rows).round(),
            "debt": rng.uniform(0, 1, n_rows).round(3),
            "job": rng.choice(["clerk", "cook", "nurse"], n_rows, p=[0.5, 0.3, 0.2]),
            "rate": [f"{rate}%" for rate in rng.integers(30, 90, n_rows)],
            "branch": [f"b{n}x" for n in rng.zipf(1.5, n_rows) % 60],
            "idle": rng.normal(size=n_rows),
        }
    )
    risk = 4 * X["debt"] - X["months"] / 20 + 2 * (X["job"] == "cook")
    return X, risk + rng.normal(0, 0.1 + X["debt"])


@pytest.fixture(scope="module")
def model():
    return regressor().fit(*loans(1500, 0))


@pytest.fixture
def batch():
    return loans(500, 1)[0]


def test_fresh_batches_raise_hardly_an_alarm(model):
    sizes = [1, 10] + [100, 2000] * 8
    batches = (loans(size, seed)[0] for seed, size in enumerate(sizes, 1))
    assert sum(bool(monitor(model, X).drift_) for X in batches) <= 1


@pytest.mark.parametrize(
    ("column", "change", "words"),
    [
        ("months", lambda X: X["months"] / 12, "times smaller, as in another unit"),
        ("months", lambda X: X["months"].mask(X.index % 3 == 0), "is blank"),
        ("debt", lambda X: 0.5, "is stuck at 0.5"),
        ("debt", lambda X: X["debt"] ** 0.6, "as it was in"),
        ("job", lambda X: X["job"].where(X.index % 2 == 0, "cook"), "is cook"),
        ("job", lambda X: X["job"].replace("cook", "chef"), "new level (chef)"),
        (
            "months",
            lambda X: "n.v.t.",
            'cannot be read in 100.0% of the rows, as in "n',
        ),
    ],
)
@pytest.mark.parametrize("form", [pd.DataFrame, pl.from_pandas])
def test_a_damaged_column_is_named_with_its_cause(
    model, batch, column, change, words, form
):
    found = monitor(model, form(batch.assign(**{column: change})))
    assert found.drift_[0] == column
    assert words in " ".join(str(found).split())


def test_swapped_columns_are_named_as_that(model, batch):
    found = monitor(model, batch.assign(months=batch["debt"], debt=batch["months"]))
    assert set(found.drift_) == {"months", "debt"}
    assert "months looks swapped with debt" in str(found)


def test_columns_are_ranked_by_their_effect_and_a_trifle_is_no_alarm(model):
    X = loans(20_000, 1)[0]
    found = monitor(model, X.assign(idle=X["idle"] + 0.2))
    assert not found.drift_
    assert "with hardly any effect: idle" in str(found)
    changed = X.assign(
        idle=X["idle"] + 2, debt=X["debt"] ** 0.7, months=X["months"] + 20
    )
    assert monitor(model, changed).drift_[:2] == ["months", "debt"]


def test_the_effect_is_the_move_of_the_predictions(model, batch):
    moved = batch.assign(months=batch["months"] + 20)
    usual = model.predict(batch)
    spread = np.abs(usual - np.median(usual)).mean()
    true = np.abs(model.predict(moved) - usual).mean() / spread
    assert monitor(model, moved).changed[0].effect == pytest.approx(true, rel=0.3)


def test_what_predict_refuses_is_reported(model, batch):
    batch["rate"] = 0.45 + batch["debt"] / 10
    with pytest.raises(ValueError, match="rate"):
        model.predict(batch)
    assert "predict would refuse this batch for rate" in str(monitor(model, batch))


def test_odd_cells_are_listed_under_the_users_labels(model, batch):
    batch = batch[:50].astype({"months": object}).set_axis(range(100, 150))
    cells = {(100, "months"): "ask", (101, "months"): 9000, (102, "job"): "<b>pilot"}
    cells |= {(103, "debt"): np.nan, (104, "idle"): np.inf}
    for place, cell in cells.items():
        batch.loc[place] = cell
    found = monitor(model, batch)
    frame = found.to_frame().set_index(["row", "column"]).loc[list(cells)]
    assert frame["recorded"].tolist() == ["ask", 9000, "<b>pilot", None, np.inf]
    assert [cause.split()[0] for cause in frame["cause"]] == [
        "cannot",
        "above",
        "a",
        "blank,",
        "cannot",
    ]
    assert "&lt;b&gt;pilot" in found.to_html()
    assert "<b>" not in found.to_html()


def test_the_expected_error_follows_the_batchs_predictions():
    rng = np.random.default_rng(SEED)
    X = rng.uniform(1, 5, (6000, 2))
    y = 10 * X[:, 0] + rng.normal(0, X[:, 0])
    plain = regressor(link="identity")
    for model in (
        plain,
        TransformedTargetRegressor(plain, func=np.log, inverse_func=np.exp),
    ):
        model.fit(X[:2000], y[:2000])
        for rows in (X[2000:, 0] < 2, X[2000:, 0] > 4):
            true = np.abs(model.predict(X[2000:]) - y[2000:])[rows].mean()
            expected = monitor(model, X[2000:][rows]).expected_error_
            assert expected == pytest.approx(true, rel=0.15)


def test_the_expected_error_rate_is_of_the_decisions_that_are_served():
    rng = np.random.default_rng(SEED)
    X = rng.normal(size=(8000, 2))
    y = np.where(rng.random(8000) < expit(2 * X[:, 0] - 1), "late", "paid")
    three = np.digitize(X[:, 0] + rng.normal(0, 0.5, 8000), [-0.5, 0.5])
    binary = classifier().fit(X[:3000], y[:3000])
    strict = FixedThresholdClassifier(
        FrozenEstimator(binary), threshold=0.1, pos_label="late"
    )
    for model, labels in [
        (binary, y),
        (strict.fit(X, y), y),
        (classifier().fit(X[:3000], three[:3000]), three),
    ]:
        true = 1 - model.score(X[3000:], labels[3000:])
        assert monitor(model, X[3000:]).expected_error_ == pytest.approx(true, abs=0.03)


def test_a_pipelines_columns_keep_the_users_names(batch):
    steps = make_column_transformer(
        (OneHotEncoder(), ["job"]), (StandardScaler(), ["months", "debt"])
    )
    pipeline = make_pipeline(steps, quick_regressor(max_iter=20)).fit(*loans(600, 0))
    assert monitor(pipeline, batch.assign(job="cook")).drift_ == ["job"]
    found = monitor(pipeline, batch.assign(months=batch["months"] * 30))
    assert found.drift_ == ["months"]
    assert set(found.to_frame()["recorded"]) & set(batch["months"] * 30)


def test_sparse_rows_and_a_stream(linear):
    X, y = linear
    model = quick_regressor()
    for _ in range(30):
        model.partial_fit(sparse.csr_array(X[:200]), y[:200])
    assert not monitor(model, sparse.csr_array(X[200:])).drift_
    found = monitor(model, sparse.csr_array(X[200:] * [1, 9, 1]))
    assert found.drift_ == ["x1"]
    assert np.isnan(found.expected_error_)
    assert "kept no held-out rows" in str(found)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")
@pytest.mark.parametrize(
    ("file", "lack"),
    [
        ("format_1/regressor", "Drift cannot be checked"),
        ("format_2/raw_premium", "Only ranges"),
    ],
)
def test_an_older_model_says_what_it_lacks(file, lack):
    path = Path(__file__).parents[1] / f"compatibility/{file}.pickle"
    model = pickle.loads(path.read_bytes())
    X, _ = saved_rows(path.stem, "new")
    assert lack in str(monitor(model, X))


def test_a_new_level_is_odd_only_where_training_had_few_rare_ones():
    rng = np.random.default_rng(SEED)
    X = pd.DataFrame({"ticket": [f"T{n}" for n in rng.integers(250, size=400)]})
    X["city"] = rng.choice(["Oslo", "Lima"], 400)
    X.loc[399, "city"] = "Pune"
    model = RobustMLPRegressor(b_M=2, column_kinds={"ticket": "category"})
    model.set_params(random_state=SEED).fit(X[:300], rng.normal(size=300))
    assert monitor(model, X[300:]).to_frame()["recorded"].tolist() == ["Pune"]
