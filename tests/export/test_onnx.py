"""An exported file answers like `predict`."""

import pickle
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pandas as pd
import pytest
import torch
from helpers import SEED, quick_classifier, quick_regressor, short_fits
from numpy.testing import assert_allclose, assert_array_equal
from raw_table import SMALL, cars
from sklearn.base import is_classifier
from sklearn.compose import TransformedTargetRegressor
from sklearn.exceptions import NotFittedError
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import GridSearchCV
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from skrobust import nn
from skrobust._export import to_onnx
from skrobust._model.perceptron import ACTIVATIONS

pytestmark = short_fits
EPOCH = pd.Timestamp(0, tz="UTC")


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.onnx"


def exported(model, path):
    to_onnx(model, path)
    onnx.checker.check_model(path, full_check=True)
    return onnxruntime.InferenceSession(path)


def feed(session, X):
    """Send a table whose numbers and dates are typed, as the manual does."""
    if [wanted.name for wanted in session.get_inputs()] == ["X"]:
        return {"X": np.asarray(X, dtype=float)}
    inputs = {}
    for wanted, (_, column) in zip(session.get_inputs(), X.items(), strict=True):
        if column.dtype.kind == "M":
            column = pd.to_datetime(column, utc=True) - EPOCH
        if column.dtype.kind == "m":
            column = column.dt.total_seconds()
        is_text = wanted.type == "tensor(string)"
        inputs[wanted.name] = column.to_numpy(object if is_text else float)
    return inputs


def assert_answers_alike(model, session, X, inputs=None, tolerance=1e-10):
    answers = session.run(None, inputs or feed(session, X))
    if not hasattr(model, "predict_proba"):
        (prediction,) = answers
        assert_allclose(prediction, model.predict(X), tolerance, tolerance, strict=True)
        return
    labels, probabilities = answers
    assert_allclose(probabilities, model.predict_proba(X), tolerance, strict=True)
    assert_array_equal(labels, model.predict(X))
    assert type(labels.tolist()[0]) is type(model.predict(X).tolist()[0])


@pytest.fixture(scope="module")
def numbers(linear):
    """Rows with blanks and a large offset, their targets, and wilder rows."""
    X, y = linear
    offset = np.array([0, 1.7e9, 0])
    training, wild = X + offset, X**3 * 3 + offset
    training[::7, 0], wild[::5, :2], wild[1, 2] = np.nan, np.nan, 1e200
    return training, y, wild


@pytest.mark.parametrize(
    "parameters",
    [
        *({"activation": name} for name in ACTIVATIONS),
        {"n_members": 2, "encoding_bins": 8, "fit_intercept": False},
        {"n_members": 3, "hidden_layer_sizes": ()},
        {"loss": "poisson", "n_members": 2},
    ],
    ids=str,
)
def test_networks(numbers, path, parameters):
    X, y, wild = numbers
    model = quick_regressor(max_iter=2, b_M=3, **parameters).fit(X, np.abs(y))
    assert_answers_alike(model, exported(model, path), wild)


@pytest.mark.parametrize(
    "labels",
    [
        lambda y: y > 0,
        lambda y: np.sign(y.round()),
        lambda y: np.array(["low", "größer", "high"])[np.digitize(y, [-1, 1])],
        lambda y: np.digitize(y, [0]).astype(np.uint8) + 7,
        lambda y: np.c_[y > 0, y > 1].astype(int),
    ],
    ids=["booleans", "floats", "text", "integers", "multilabel"],
)
def test_labels_come_before_probabilities(numbers, path, labels):
    X, y, wild = numbers
    model = quick_classifier(max_iter=3, b_M=3).fit(X, labels(y))
    session = exported(model, path)
    assert [out.name for out in session.get_outputs()] == ["label", "probabilities"]
    assert_answers_alike(model, session, wild)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")
@pytest.mark.parametrize(
    "name", ["regressor", "multi_output", "poisson", "sparse", "binary", "multilabel"]
)
def test_models_of_format_1(linear, path, name):
    saved = Path(__file__).parents[1] / "compatibility" / "format_1" / f"{name}.pickle"
    model = pickle.loads(saved.read_bytes())
    X = np.where(linear[0] > 1.5, np.nan, linear[0])
    X = X if name == "sparse" else pd.DataFrame(X, columns=model.feature_names_in_)
    assert_answers_alike(model, exported(model, path), X)


def orders(n_rows):
    rng = np.random.default_rng(SEED)
    hours = pd.to_timedelta(rng.uniform(0, 20_000, n_rows), unit="h").round("s")
    words = np.array(["red", "Grüne", "oak", "chair", "table", "small", "雪"])
    X = pd.DataFrame(
        {
            "id": [f"K{n}" for n in range(n_rows)],
            "size": rng.normal(1.7e9, 1, n_rows),
            "paid": rng.random(n_rows) < 0.5,
            "city": rng.choice(["New York", "Łódź", "x" * 200, None], n_rows),
            "side": rng.choice(["left", "right"], n_rows),
            "store": pd.Categorical(rng.integers(10**9, 10**9 + 40, n_rows)),
            "gift": pd.Categorical(rng.random(n_rows) < 0.5),
            "title": [" ".join(rng.choice(words, 4)) for _ in range(n_rows)],
            "ordered": (EPOCH + pd.Timedelta(days=19_000) + hours).tz_convert("CET"),
            "born": pd.Timestamp("1968-01-01") + hours[::-1],
            "waited": hours / 1000,
        }
    )
    return X, X["size"] - 1.7e9 + X["title"].str.contains("oak") + X["paid"]


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    X, y = orders(300)
    model = quick_regressor(**SMALL, n_members=2).fit(X, y)
    assert set(model.column_kinds_) == {"ignored", "number", "category", "text", "date"}
    path = tmp_path_factory.mktemp("served") / "model.onnx"
    return model, exported(model, path), path


def test_each_column_is_an_input(served):
    model, session, _ = served
    X = orders(400)[0]
    assert [wanted.name for wanted in session.get_inputs()] == list(X)
    # The encoder scores text in float32.
    assert_answers_alike(model, session, X, tolerance=1e-6)
    assert_answers_alike(model, session, X[:1], tolerance=1e-6)
    assert session.run(None, feed(session, X[:0]))[0].shape == (0,)


def test_new_padded_and_blank_cells(served):
    model, session, _ = served
    X = orders(6)[0].assign(
        city=[" New  York\n", "new york", "", "N/A", "x" * 199, "\ufeffŁódź"],
        side=["left ", "up", None, np.nan, pd.NA, "right"],
        store=[10**9, 1e9 + 1, "01000000002", 7, None, "?"],
        gift=[1, "TRUE", 0.0, "false", None, "yes"],
        title=["", None, "RED oak!", "unheard of", "GRÜNE  chair", "7.0"],
        size=[np.nan, 0, 1.7e9 + 1e-3, -1e30, 1.7e9, 1.7e9],
    )
    X.loc[:1, ["ordered", "waited"]] = pd.NaT
    X.loc[1:2, "born"] = [pd.NaT, pd.Timestamp("2200-07-01 12:00")]
    assert_answers_alike(model, session, X, tolerance=1e-6)


SERVER = """
import pickle, sys
sys.modules["skrobust"] = sys.modules["torch"] = sys.modules["onnx"] = None
import onnxruntime
session = onnxruntime.InferenceSession(sys.argv[1])
pickle.dump(session.run(None, pickle.load(sys.stdin.buffer)), sys.stdout.buffer)
"""


def test_the_file_needs_only_onnxruntime_and_holds_no_level(served):
    model, session, path = served
    X = orders(5)[0]
    command, rows = [sys.executable, "-c", SERVER, path], pickle.dumps(feed(session, X))
    answer = subprocess.run(command, input=rows, stdout=subprocess.PIPE, check=True)
    assert_allclose(pickle.loads(answer.stdout)[0], model.predict(X), atol=1e-6)
    assert b"New York" not in path.read_bytes()


def test_what_was_read_from_text_is_sent_as_numbers(path):
    X, y = cars()
    X["opens"] = [f"{row % 24}:30" for row in range(len(X))]
    model = quick_regressor(**SMALL, categorical_features=["code"]).fit(X, y)
    typed = X.assign(
        driven=pd.to_numeric(X["driven"].str.removesuffix(" km"), errors="coerce"),
        engine=X["engine"].str.removesuffix(" Turbo").astype(float),
        sold=pd.to_datetime(X["sold"]),
        opens=pd.to_timedelta(X["opens"] + ":00"),
        remark=X["engine"].str.endswith("Turbo"),
    )
    session = exported(model, path)
    assert session.get_inputs()[-1].name == "engine: turbo"
    assert_answers_alike(model, session, X, feed(session, typed))


def test_a_matrix_may_hold_codes(linear, path):
    X, y = linear
    X = np.c_[X, np.arange(300) % 30 + 10**10, np.arange(300) % 3 / 2]
    X[::9, 3] = np.nan
    model = quick_regressor(**SMALL, categorical_features=[3, 4]).fit(X, y)
    assert_answers_alike(model, exported(model, path), np.r_[X, X + 1])


def test_unnamed_columns_of_text_are_named_by_position(linear, path):
    X = pd.DataFrame({0: linear[0][:, 0], 1: ["elm", "fir", "oak"] * 100})
    model = quick_regressor(**SMALL).fit(X.to_numpy(), linear[1])
    session = exported(model, path)
    assert [wanted.name for wanted in session.get_inputs()] == ["x0", "x1"]
    assert_answers_alike(model, session, X)


def test_odd_column_names(linear, path):
    names = ["prediction", "v1", "", "x2", "größe / m²\n"]
    X = pd.DataFrame(np.c_[linear[0], linear[0][:, :2] ** 2], columns=names)
    model = quick_regressor(**SMALL).fit(X, linear[1])
    session = exported(model, path)
    names[2] = "x2_"
    assert [wanted.name for wanted in session.get_inputs()] == names
    assert session.get_outputs()[0].name == "prediction_"
    assert_answers_alike(model, session, X)


@pytest.mark.parametrize("make", [quick_regressor, quick_classifier])
def test_rows_that_predict_refuses_get_nan(linear, path, make):
    X, y = linear
    model = make(**SMALL, standardize=False).fit(X, y.round())
    rows = np.array([[0, 0, 0], [np.nan, 0, 0], [0, -np.inf, 0]])
    answers = exported(model, path).run(None, {"X": rows})[-1].reshape(3, -1)
    assert np.isfinite(answers[0]).all()
    assert np.isnan(answers[1:]).all()


def test_wrappers_that_change_nothing_are_looked_through(linear, path):
    pipeline = make_pipeline("passthrough", quick_regressor(**SMALL))
    search = GridSearchCV(pipeline, {"robustmlpregressor__b_M": [2]}, cv=2)
    with pytest.raises(NotFittedError):
        to_onnx(search, path)
    search.fit(*linear)
    assert_answers_alike(
        search, exported(FrozenEstimator(search), str(path)), linear[0]
    )


class CubeLink(nn.Link):
    def __call__(self, prediction):
        return prediction.sign() * prediction.abs() ** (1 / 3)

    def inverse(self, output):
        return output**3


@dataclass(frozen=True)
class CubeLoss(nn.SquaredLoss):
    link = CubeLink()


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (make_pipeline(StandardScaler(), quick_regressor(**SMALL)), "standardscaler"),
        (OneVsRestClassifier(quick_classifier(**SMALL)), "through OneVsRest"),
        (TransformedTargetRegressor(quick_regressor(**SMALL)), "cannot see through"),
        (quick_regressor(**SMALL, module=torch.nn.Linear(3, 1)), "module of its own"),
        (quick_regressor(**SMALL, loss=CubeLoss()), "CubeLink"),
    ],
    ids=["pipeline", "other", "target", "module", "link"],
)
def test_a_refusal_leaves_the_old_file(linear, path, model, message):
    path.write_text("old")
    X, y = linear
    model.fit(X, y > 0 if is_classifier(model) else y)
    with pytest.raises((TypeError, ValueError), match=message):
        to_onnx(model, path)
    assert path.read_text() == "old"


def test_a_failed_write_leaves_nothing_behind(served, path):
    path.mkdir()
    with pytest.raises(OSError, match=r"model\.onnx"):
        to_onnx(served[0], path)
    assert list(path.parent.rglob("*")) == [path]


def test_without_onnx_the_error_names_the_extra(served, path, monkeypatch):
    monkeypatch.setitem(sys.modules, "onnx", None)
    monkeypatch.delitem(sys.modules, "skrobust._export.model")
    with pytest.raises(ImportError, match='extra "onnx"'):
        to_onnx(served[0], path)
