"""Shares add up, agree with exact Shapley values, and belong to the user's columns."""

import pickle
from itertools import permutations
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
import torch
from helpers import SEED, quick_classifier, quick_regressor, regressor, short_fits
from numpy.testing import assert_allclose, assert_array_equal
from raw_table import KINDS, SMALL, cars
from scipy import sparse
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.decomposition import PCA
from sklearn.feature_selection import SelectFromModel
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from skrobust import explain

pytestmark = short_fits


def totals(found):
    return found.base_values + found.values.sum(axis=1)


@pytest.fixture(scope="module")
def priced():
    X, y = cars(400)
    X["fleet"] = 7.0
    return regressor().fit(X, y), X


def test_a_raw_table_is_explained_by_its_own_columns(priced):
    model, X = priced
    found = explain(model, X)
    assert found.feature_names == [*KINDS, "fleet"]
    assert_allclose(totals(found), model.predict(X))
    frame = found.to_frame()
    assert not frame[["id", "fleet"]].to_numpy().any()
    assert np.polyfit(X["size"], frame["size"], 1)[0] == pytest.approx(2, abs=0.2)
    by_city = frame["city"].groupby(X["city"]).mean()[["Oslo", "Lima", "Pune"]]
    assert_allclose(np.diff(by_city), 1, atol=0.25)


def test_a_rows_shares_do_not_depend_on_the_rows_beside_it(priced):
    model, X = priced
    assert_allclose(explain(model, X[70:71]).values, explain(model, X).values[70:71])


def test_a_saved_model_explains_alike_and_polars_gets_polars(priced):
    model, X = priced
    frame = explain(pickle.loads(pickle.dumps(model)), pl.from_pandas(X[:5])).to_frame()
    assert isinstance(frame, pl.DataFrame)
    assert_allclose(frame.to_numpy(), explain(model, X[:5]).values)


def test_reasons_name_the_largest_shares_with_their_cells(priced):
    model, X = priced
    row = X[:1].assign(size=-2.0, city="Pune", driven="500 km")
    first, second = explain(model, row).reasons(2)[0]
    assert first.startswith("size = -2 lowers the prediction by ")
    assert second.startswith('city = "Pune" raises the prediction by ')
    assert len(explain(model, row).reasons(99)[0]) <= 7


def test_importances_add_up_and_select_columns(priced, linear):
    importances = pd.Series(priced[0].feature_importances_, priced[1].columns)
    assert importances.sum() == pytest.approx(1)
    assert importances.idxmax() == "size"
    assert set(importances.nlargest(3).index) == {"size", "city", "driven"}
    assert importances["id"] == 0
    X = np.random.default_rng(SEED).normal(size=(300, 5))
    selector = SelectFromModel(quick_regressor(max_iter=60)).fit(X, X[:, 1] - X[:, 3])
    assert selector.get_support(indices=True).tolist() == [1, 3]


def exact_shapley(function, X, background):
    values, orders = np.zeros(X.shape), list(permutations(range(X.shape[1])))
    for order in orders:
        mixed = np.repeat(background[None], len(X), axis=0)
        for column in order:
            before = function(mixed.reshape(-1, X.shape[1]))
            mixed[..., column] = X[:, None, column]
            change = function(mixed.reshape(-1, X.shape[1])) - before
            values[:, column] += change.reshape(len(X), -1).mean(axis=1)
    return values / len(orders)


@pytest.mark.parametrize("is_module", [False, True])
def test_shares_are_close_to_exact_shapley_values(is_module):
    X = np.random.default_rng(SEED).normal(size=(400, 3))
    settings = {"hidden_layer_sizes": (32, 32)}
    if is_module:
        torch.manual_seed(SEED)
        layers = torch.nn.Linear(3, 32), torch.nn.ReLU(), torch.nn.Linear(32, 1)
        settings = {"module": torch.nn.Sequential(*layers)}
    model = regressor(b_M=8, max_iter=40, **settings)
    model.fit(X, X[:, 0] * X[:, 1] + np.abs(X[:, 2]))
    found = explain(model, X[:20], background=X[20:50])
    exact = exact_shapley(model.predict, X[:20], X[20:50])
    assert np.corrcoef(found.values.ravel(), exact.ravel())[0, 1] > 0.95
    assert_allclose(totals(found), model.predict(X[:20]), atol=1e-5)


def test_a_linear_model_gets_its_closed_form(linear):
    X, y = linear
    model = quick_regressor(hidden_layer_sizes=(), clip_inputs=None, encoding_bins=None)
    model.fit(X, y)
    slopes = model.predict(np.eye(3)) - model.predict(np.zeros((1, 3)))
    found = explain(model, X[:9], background=X)
    assert_allclose(found.values, slopes * (X[:9] - X.mean(axis=0)), atol=1e-10)


@pytest.mark.parametrize("labels", ["two", "three", "several"])
@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
def test_a_classifiers_shares_add_up_to_its_decision_function(
    linear, labels, container
):
    X, y = container(linear[0]), linear[1]
    y = {"two": y > 0, "three": np.digitize(y, [-1, 1]), "several": linear[0] > 0}[
        labels
    ]
    model = quick_classifier().fit(X, y)
    found = explain(model, X[:20])
    assert found.values.shape == ((20, 3) if labels == "two" else (20, 3, 3))
    assert_allclose(totals(found), model.decision_function(X[:20]), atol=1e-10)
    assert len(found.reasons(2)[0]) == 2
    assert len(found.to_frame().columns) == found.values[0].size


@pytest.mark.parametrize("settings", [{"link": "log"}, {"loss": "poisson"}], ids=str)
def test_under_a_link_they_add_up_to_the_logarithm(linear, settings):
    X, y = linear[0], np.exp(linear[1] / 3)
    model = quick_regressor(**settings).fit(X, y)
    found = explain(model, X[:5])
    assert_allclose(np.exp(totals(found)), model.predict(X[:5]))
    assert found.reasons(1)[0][0].endswith("%")


def test_a_pipelines_columns_are_traced_back():
    X, y = cars(200)
    steps = make_column_transformer(
        (OneHotEncoder(sparse_output=False), ["city"]), (StandardScaler(), ["size"])
    )
    pipeline = make_pipeline(steps, quick_regressor(**SMALL))
    search = GridSearchCV(pipeline, {"robustmlpregressor__alpha": [0]}, cv=2).fit(X, y)
    found = explain(search, X[:10])
    assert_allclose(totals(found), search.predict(X[:10]))
    frame = found.to_frame()
    assert list(frame.columns[frame.any()]) == ["city", "size"]


def test_steps_that_mix_columns_need_a_background(linear):
    X = pd.DataFrame(linear[0], columns=["a", "b", "c"])
    pipeline = make_pipeline(PCA(2), quick_regressor()).fit(X, linear[1])
    with pytest.raises(ValueError, match="Pass some training rows as background"):
        explain(pipeline, X[:5])
    found = explain(pipeline, X[:5], background=X[5:10])
    assert found.values.shape == (5, 3)
    assert_allclose(totals(found), pipeline.predict(X[:5]))


def test_a_calibrators_folds_are_averaged(linear):
    X, y = linear[0], linear[1] > 0
    model = CalibratedClassifierCV(quick_classifier(), cv=2).fit(X, y)
    logits = [
        f.estimator.decision_function(X[:5]) for f in model.calibrated_classifiers_
    ]
    assert_allclose(totals(explain(model, X[:5])), np.mean(logits, axis=0))


@pytest.mark.filterwarnings("ignore::PendingDeprecationWarning:shap")
def test_shap_takes_the_explanation(priced):
    found = explain(priced[0], priced[1][:4])
    converted = found.to_shap()
    assert_array_equal(converted[:, "size"].values, found.to_frame()["size"])
    assert converted[0].data[1] == priced[1]["city"][0]


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")
@pytest.mark.filterwarnings("ignore:X does not have valid feature names")
def test_an_older_model_asks_for_a_background():
    path = Path(__file__).parents[1] / "compatibility/format_1/regressor.pickle"
    model = pickle.loads(path.read_bytes())
    X = np.random.default_rng(SEED).normal(size=(9, model.n_features_in_))
    assert not hasattr(model, "feature_importances_")
    with pytest.raises(ValueError, match="older release"):
        explain(model, X)
    assert_allclose(totals(explain(model, X, background=X)), model.predict(X))


def test_another_model_is_refused_by_name(linear):
    with pytest.raises(TypeError, match="explain cannot see through Ridge"):
        explain(Ridge().fit(*linear), linear[0])
