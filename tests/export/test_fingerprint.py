"""A model's file and its report carry one fingerprint, which follows its answers."""

import copy
import os
import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
import torch
from helpers import quick_classifier, quick_regressor, short_fits
from raw_table import SMALL, cars
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import TransformedTargetRegressor, make_column_transformer
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import FixedThresholdClassifier, GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, StandardScaler

from skrobust import bound_report, to_onnx
from skrobust._estimators.fingerprint import fingerprint
from skrobust._estimators.predictor import predictor_of

pytestmark = [
    short_fits,
    pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning"),
]
SAVED = Path(__file__).parents[1] / "compatibility"


def of(model):
    return fingerprint(predictor_of(model))


def reloaded(model):
    return pickle.loads(pickle.dumps(model))


@pytest.fixture(scope="module")
def fitted(linear):
    X, y = linear[0], np.where(linear[1] > 1, "bad", "good")
    return FrozenEstimator(quick_classifier(**SMALL).fit(X[:200], y[:200])), X, y


def test_the_file_has_the_fingerprint_of_the_report_that_was_signed(fitted, tmp_path):
    def in_file(model):
        to_onnx(model, path := tmp_path / "model.onnx")
        metadata = onnxruntime.InferenceSession(path).get_modelmeta()
        return metadata.custom_metadata_map["fingerprint"]

    frozen, X, y = fitted
    calibrated = CalibratedClassifierCV(frozen).fit(X[:200], y[:200])
    for model in (frozen, FrozenEstimator(calibrated)):
        for settings in (
            {},
            {"threshold": 0.3},
            {"threshold": 0.3, "pos_label": "bad"},
        ):
            report = bound_report(model, X[200:], y[200:], **settings)
            served = FixedThresholdClassifier(model, **settings) if settings else model
            assert report.to_dict()["fingerprint"] == in_file(served)
            assert in_file(served) in str(reloaded(report))
            assert in_file(served) in report.to_html()


def test_only_what_changes_the_answers_changes_it(fitted):
    frozen, X, y = fitted
    model = frozen.estimator
    search = GridSearchCV(make_pipeline("passthrough", frozen), {}, cv=2).fit(X, y)
    assert of(search) == of(model) == of(copy.deepcopy(model).set_params(verbose=1))

    nudged, relabelled, rescaled = (reloaded(model.__getstate__()) for _ in range(3))
    nudged["_model"]["network"]["weights"][-1].flat[0] += 1e-6
    relabelled["_model"]["targets"]["classes"] = np.array(["bad", "fine"])
    scaling = rescaled["_model"]["feature_map"]["scaling"]
    scaling["center"] = np.nextafter(scaling["center"], 9)
    models = [model]
    for state in (nudged, relabelled, rescaled):
        models.append(quick_classifier())
        models[-1].__setstate__(state)
    models += [
        FixedThresholdClassifier(frozen, threshold=0.3, **settings)
        for settings in (
            {},
            {"pos_label": "bad"},
            {"response_method": "decision_function"},
        )
    ]
    models.append(FixedThresholdClassifier(frozen, threshold=0.3 + 1e-12))
    models += [
        CalibratedClassifierCV(frozen, method=method).fit(X[rows], y[rows])
        for method in ("sigmoid", "isotonic")
        for rows in (slice(150), slice(150, None))
    ]
    for step in (
        StandardScaler().fit(X),
        StandardScaler().fit(X[1:]),
        FunctionTransformer(np.tanh),
        FunctionTransformer(np.arcsinh),
        FunctionTransformer(lambda X: X + 2),
        FunctionTransformer(lambda X: X - 2),
        *(FunctionTransformer(lambda X, by=by: X * by) for by in (2, 3)),
    ):
        models.append(make_pipeline(step, frozen))
    assert len(set(map(of, models))) == len(models)


ELSEWHERE = """
import pickle, sys
from skrobust._estimators.fingerprint import fingerprint
from skrobust._estimators.predictor import predictor_of
models, X = pickle.load(sys.stdin.buffer)
for model in models:
    model.predict(X)
    print(fingerprint(predictor_of(model)))
"""


def test_it_is_the_same_in_another_process():
    X, y = cars()
    X["note"] = [f"owner {row % 70} of the car" for row in range(len(X))]
    steps = make_column_transformer(
        (TfidfVectorizer(stop_words=["the", "of"]), "note"),
        (OneHotEncoder(), ["code"]),
    )
    logged = TransformedTargetRegressor(
        quick_regressor(**SMALL), func=np.arcsinh, inverse_func=np.sinh
    )
    calibrated = CalibratedClassifierCV(
        quick_classifier(**SMALL), method="isotonic", cv=2
    )
    models = [
        quick_regressor(**SMALL, n_members=2).fit(X, y),
        make_pipeline(steps, logged.set_params(check_inverse=False)).fit(X, y),
        calibrated.fit(X, y > np.median(y)),
    ]
    printed = subprocess.run(
        [sys.executable, "-c", ELSEWHERE],
        input=pickle.dumps((models, X)),
        env=os.environ | {"PYTHONHASHSEED": "7"},
        stdout=subprocess.PIPE,
        check=True,
    )
    assert printed.stdout.decode().split() == list(map(of, models))


def test_a_module_counts_with_its_settings(linear):
    def fit(slope):
        torch.manual_seed(0)
        module = torch.nn.Sequential(torch.nn.Linear(3, 1), torch.nn.LeakyReLU(slope))
        return quick_regressor(**SMALL, module=module).fit(*linear)

    model = fit(0.1)
    assert of(model) == of(reloaded(model)) != of(fit(0.2))


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("format_1/binary", "61a3e0a7be2dee2ccaaad041410fcac9"),
        ("format_2/raw_table", "2302a889ea6abb55efc14a7af43acda1"),
    ],
)
def test_it_is_the_same_on_every_machine_and_in_every_release(name, expected):
    model = pickle.loads((SAVED / f"{name}.pickle").read_bytes())
    assert of(model) == of(reloaded(model)) == expected
