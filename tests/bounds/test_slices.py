"""The search for slices finds real ones, and does not mistake chance for one."""

import numpy as np
import pandas as pd
import pytest
from helpers import SEED, quick_regressor, short_fits
from raw_table import SMALL
from scipy import sparse
from sklearn.compose import make_column_transformer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

from skrobust import bound_report
from skrobust._render.report import ReportContent
from skrobust._report.rows.holdout import Holdout, Weights
from skrobust._report.sections.comparison import RowLosses
from skrobust._report.sections.slices import find_slices
from skrobust._report.subject import Read
from skrobust._table.reading import FeatureReader
from skrobust._table.settle.stated import Stated

LOSSES = {
    "errors": lambda rng, n: rng.random(n) < 0.3,
    "rare errors": lambda rng, n: rng.random(n) < 0.01,
    "long tail": lambda rng, n: rng.lognormal(0, 2, n),
    "mostly capped": lambda rng, n: np.minimum(rng.exponential(5, n), 1),
}


def search(X, losses, weight=None, t=0.05):
    every = np.ones(len(losses), dtype=bool)
    weights = Weights(1.0 * every if weight is None else weight)
    holdout = Holdout(True, weights, every, every, ~every, t)
    read = Read(*FeatureReader.fit(X, "test", True, Stated()))
    found = find_slices(read, holdout, RowLosses("loss", losses, losses))
    return ReportContent.joined(found.describe())


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("draw", LOSSES.values(), ids=list(LOSSES))
def test_chance_is_seldom_called_worse(draw, weighted):
    rng, alarms = np.random.default_rng(SEED), 0
    for _ in range(40):
        X = rng.normal(size=(500, 4))
        weight = np.exp(X[:, 0]) if weighted else None
        found = search(X, draw(rng, 500), weight, t=0.1).slices
        alarms += any(each["beyond_chance"] for each in found)
    assert alarms <= 4


def test_each_kind_of_slice_is_found_and_counted():
    rng = np.random.default_rng(SEED)
    X = pd.DataFrame(
        {
            "area": np.where(rng.random(3000) < 0.05, np.nan, rng.gamma(2, 50, 3000)),
            "rooms": rng.integers(1, 6, 3000),
            "roof": rng.choice(["flat", "tile", "very steep"], 3000),
            "sold": np.datetime64("2024-01-01") + np.arange(3000) // 10,
        }
    )
    for name, inside in {
        "area is blank": X["area"].isna(),
        "rooms > 4": X["rooms"] == 5,
        "1 < rooms <= 2": X["rooms"] == 2,
        'roof is "very steep"': X["roof"] == "very steep",
        "sold <= 2024-02-29": X["sold"] < "2024-03-01",
    }.items():
        losses = rng.uniform(0, 1, 3000) + inside.to_numpy()
        worst = (findings := search(X, losses)).slices[0]
        assert (worst["slice"], worst["rows"]) == (name, inside.sum())
        assert worst["loss"] == pytest.approx(losses[inside].mean())
        assert worst["loss_elsewhere"] == pytest.approx(losses[~inside].mean())
        assert worst["beyond_chance"]
        assert name in findings.worries[0]


def test_more_columns_need_more_evidence():
    flag = np.arange(400) < 100
    losses = np.arange(400) % np.where(flag, 3, 8) == 0
    noise = np.random.default_rng(SEED).normal(size=(400, 100))
    alone, among = (
        next(each for each in search(X, losses).slices if each["slice"] == "x0 > 0")
        for X in (1.0 * flag[:, None], np.c_[flag, noise])
    )
    assert alone["beyond_chance"]
    assert not among["beyond_chance"]


def test_a_wide_sparse_table_is_searched_in_its_fullest_columns():
    rng = np.random.default_rng(SEED)
    X = rng.random((300, 500)) < 0.01
    X[:, 444] = flag = rng.random(300) < 0.2
    findings = search(sparse.csr_array(1.0 * X), flag + rng.random(300))
    assert findings.slices[0]["slice"] == "x444 > 0"
    assert "in 200 of the columns" in findings.search


@short_fits
def test_behind_a_pipeline_the_slices_are_of_the_users_columns():
    rng = np.random.default_rng(SEED)
    X = pd.DataFrame({"kind": rng.choice(list("abc"), 600), "size": rng.random(600)})
    y = rng.normal(size=600) * np.where(X["kind"] == "b", 5, 1)
    encode = make_column_transformer(
        (OneHotEncoder(), ["kind"]), remainder="passthrough"
    )
    model = make_pipeline(encode, quick_regressor(**SMALL)).fit(X[:300], y[:300])
    worst = bound_report(model, X[300:], y[300:]).to_dict()["slices"][0]
    assert (worst["slice"], worst["beyond_chance"]) == ("kind is b", True)
