"""An exported threshold or calibration gives the labels of its `predict`."""

import numpy as np
import onnx
import onnxruntime
import polars as pl
import pytest
import sklearn
from helpers import SEED, quick_classifier, short_fits
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.calibration import CalibratedClassifierCV
from sklearn.exceptions import NotFittedError
from sklearn.frozen import FrozenEstimator
from sklearn.metrics import f1_score, make_scorer
from sklearn.model_selection import (
    FixedThresholdClassifier,
    GridSearchCV,
    TunedThresholdClassifierCV,
)
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from skrobust import to_onnx

pytestmark = short_fits
SHORT = {"b_M": 4, "max_iter": 5}
HAS_TEMPERATURE = tuple(map(int, sklearn.__version__.split(".")[:2])) >= (1, 8)
METHODS = ["sigmoid", "isotonic", *["temperature"] * HAS_TEMPERATURE]


@pytest.fixture
def served(tmp_path):
    """Export a model, check that it answers like `predict`, and return the session."""

    def served(model, X, tolerance=1e-8):
        to_onnx(model, path := tmp_path / "model.onnx")
        onnx.checker.check_model(path, full_check=True)
        session = onnxruntime.InferenceSession(path)
        inputs = {"X": X}
        if not isinstance(X, np.ndarray):
            inputs = {
                each.name: np.array(
                    X[each.name], object if "string" in each.type else float
                )
                for each in session.get_inputs()
            }
        labels, probabilities = session.run(None, inputs)
        assert_array_equal(labels, model.predict(X))
        assert_allclose(probabilities, model.predict_proba(X), atol=tolerance)
        return session

    return served


@pytest.fixture(scope="module")
def rows():
    """Noisy labels of two classes and of four. Rows from 300 on are never fitted."""
    rng = np.random.default_rng(SEED)
    X = rng.normal(size=(1500, 3))
    score = X @ [1, 2, 3] + rng.normal(0, 3, 1500)
    X[-5:] *= 100
    return X, np.where(score > 2, "bad", "good"), np.digitize(score, [-3, 0, 3])


@pytest.fixture(scope="module")
def frozen(rows):
    X, *labels = rows
    return [
        FrozenEstimator(quick_classifier(b_M=4).fit(X[:150], y[:150])) for y in labels
    ]


@pytest.mark.parametrize("pos_label", [None, "bad"])
@pytest.mark.parametrize("method", ["auto", "decision_function"])
def test_a_fixed_threshold(rows, frozen, served, method, pos_label):
    X, y, _ = rows
    settings = {"pos_label": pos_label, "response_method": method}
    model = FixedThresholdClassifier(frozen[0], **settings).fit(X, y)
    served(model, X)
    scores = frozen[0].predict_proba(X)[:, int(not pos_label)]
    if method == "decision_function":
        scores = frozen[0].decision_function(X) * (-1 if pos_label else 1)
    # As from precision_recall_curve, each of these is some row's own score.
    for threshold in np.sort(scores)[200::200]:
        served(model.set_params(threshold=threshold), X)


@pytest.mark.parametrize("pos_label", ["bad", "good"])
@pytest.mark.parametrize("method", ["auto", "decision_function"])
def test_a_tuned_threshold(rows, frozen, served, method, pos_label):
    X, y, _ = rows
    scoring = make_scorer(f1_score, pos_label=pos_label)
    settings = {"response_method": method, "thresholds": 12, "cv": 2}
    model = TunedThresholdClassifierCV(frozen[0], scoring=scoring, **settings)
    served(model.fit(X[150:300], y[150:300]), X)
    assert (model.predict(X) != frozen[0].predict(X)).any()


@pytest.mark.parametrize("is_multiclass", [False, True])
@pytest.mark.parametrize("method", METHODS)
def test_calibrations(rows, frozen, served, method, is_multiclass):
    X, y, fitted = rows[0], rows[1 + is_multiclass], frozen[is_multiclass]
    for inner, ensemble in [
        (fitted, False),
        (fitted, True),
        (quick_classifier(**SHORT), True),
        (FrozenEstimator(CalibratedClassifierCV(fitted).fit(X[:150], y[:150])), False),
    ]:
        model = CalibratedClassifierCV(inner, method=method, cv=3, ensemble=ensemble)
        session = served(model.fit(X[150:300], y[150:300]), X)
        assert np.isnan(session.run(None, {"X": X[:1] * np.inf})[1]).all()
        assert session.run(None, {"X": X[:0]})[0].shape == (0,)


@pytest.mark.parametrize("ensemble", [False, True])
def test_ties_on_isotonic_plateaus(rows, frozen, served, ensemble):
    X, y = rows[0][150:300], rows[1][150:300]
    settings = {"method": "isotonic", "cv": 3, "ensemble": ensemble}
    calibrated = CalibratedClassifierCV(frozen[0], **settings).fit(X, y)
    model = FixedThresholdClassifier(FrozenEstimator(calibrated), pos_label="bad")
    levels, counts = np.unique(calibrated.predict_proba(X)[:, 0], return_counts=True)
    for level in levels[counts > 1][:8]:
        for threshold in (level, np.nextafter(level, 2)):
            served(model.set_params(threshold=threshold).fit(X, y), X)


@pytest.mark.filterwarnings("ignore:Number of classes in training fold")
def test_a_fold_that_lacks_a_class(rows, served):
    X, _, y = rows
    split = np.flatnonzero(y[:150] != 1), np.arange(150, 300)
    model = CalibratedClassifierCV(quick_classifier(**SHORT), cv=[split, split[::-1]])
    served(model.fit(X[:300], y[:300]), X)


def test_all_wrappers_around_a_raw_table(rows, served):
    X, y = rows[0][:400], rows[1][:400]
    years = np.round(X[:, 0] * 3 + 20, 1).astype(str).astype(object)
    # Only one of the folds meets these in training.
    years[:6] = ">40"
    notes = [
        f"{'late' if x > 0 else 'paid'} in week {n}" for n, x in enumerate(X[:, 2])
    ]
    X = pl.DataFrame({"years": list(years), "debt": X[:, 1], "note": notes})
    inner = quick_classifier(**SHORT, column_kinds={"note": "text"})
    inner = make_pipeline("passthrough", FixedThresholdClassifier(inner, threshold=0.9))
    calibrated = CalibratedClassifierCV(inner, method="isotonic", cv=2)
    with pytest.warns(UserWarning, match="years"):  # noqa: PT031
        calibrated.fit(X[:300], y[:300])
        wrapper = FixedThresholdClassifier(FrozenEstimator(calibrated))
        search = GridSearchCV(make_pipeline(wrapper), cv=2, param_grid={})
        search.set_params(param_grid={"fixedthresholdclassifier__threshold": [0.3]})
        session = served(search.fit(X[:300], y[:300]), X, tolerance=1e-3)
    assert session.get_inputs()[0].type == "tensor(string)"


def test_what_is_refused_inside_a_wrapper(rows, frozen, tmp_path):
    X, y, _ = rows
    piped = make_pipeline(StandardScaler(), quick_classifier(**SHORT))
    model = CalibratedClassifierCV(piped, cv=2)
    for unfitted in (model, FixedThresholdClassifier(piped[-1])):
        with pytest.raises(NotFittedError):
            to_onnx(unfitted, tmp_path / "model.onnx")
    with pytest.raises(ValueError, match="standardscaler"):
        to_onnx(model.fit(X[:100], y[:100]), tmp_path / "model.onnx")
    with pytest.raises(ValueError, match="needs two classes"):
        to_onnx(FixedThresholdClassifier(frozen[1]), tmp_path / "model.onnx")
    assert not list(tmp_path.iterdir())
