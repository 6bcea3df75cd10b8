"""Labels as users bring them: rare, wrong, text, and in chunks."""

import warnings

import numpy as np
import pandas as pd
import polars as pl
import pytest
from helpers import SEED, classifier, quick_classifier, short_fits, small_classifier
from numpy.testing import assert_array_equal
from scipy import sparse
from sklearn.metrics import recall_score, roc_auc_score

pytestmark = short_fits
NAMES = np.array(["high", "low", "mid"])


def rare_positives(share):
    rng = np.random.default_rng(SEED)
    y = (np.arange(2000) < 2000 * share).astype(int)
    return rng.normal(size=(2000, 4)) + 1.8 * y[:, None], y


def test_balanced_weights_find_rare_positives_under_early_stopping():
    X, y = rare_positives(0.02)
    settings = {"early_stopping": True, "batch_size": 500}
    model = small_classifier(class_weight="balanced", **settings).fit(X, y)
    unweighted = small_classifier(**settings).fit(X, y)
    recall, without = (recall_score(y, m.predict(X)) for m in (model, unweighted))
    assert recall > max(0.85, without + 0.1)
    assert model.class_weight_ == pytest.approx([2000 / 3920, 25])


def test_gce_still_ranks_rare_positives():
    X, y = rare_positives(0.03)
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        model = classifier(loss="gce", max_iter=20).fit(X, y)
    assert roc_auc_score(y, model.decision_function(X)) > 0.95


def test_gce_warns_of_a_class_that_it_never_predicts(blobs):
    with pytest.warns(UserWarning, match=r"never predicts \[True\].*class_weight"):
        small_classifier(loss="gce", b_M=1).fit(blobs[0], np.arange(300) % 30 == 0)


def test_gce_resists_wrong_labels_that_tilt_the_log_loss():
    X = np.linspace(-1, 1, 1000)[:, None]
    y = X[:, 0] > 0
    noisy = y ^ (X[:, 0] > 0.8)
    linear = {
        "hidden_layer_sizes": (),
        "lambda_grad": 0,
        "b_M": None,
        "batch_size": 500,
    }
    gce, log_loss = (
        classifier(loss=n, **linear).fit(X, noisy).score(X, y)
        for n in ("gce", "log_loss")
    )
    assert gce > 0.97 > 0.93 > log_loss


@pytest.mark.parametrize(
    "container",
    [
        list,
        pd.Series,
        pd.Categorical,
        pl.Series,
        lambda y: pd.Series(y, dtype="string"),
    ],
)
def test_text_labels_with_early_stopping_and_a_class_of_one_row(blobs, container):
    X, y = pd.DataFrame(blobs[0], columns=list("abc")), NAMES[blobs[1]].tolist()
    y[0] = "alone"
    model = quick_classifier(early_stopping=True, max_iter=60).fit(X, container(y))
    assert model.classes_.tolist() == ["alone", "high", "low", "mid"]
    assert np.mean(model.predict(X) == np.array(y)) > 0.8


@pytest.mark.parametrize("dtype", ["Int64", "boolean", "category", object, float])
def test_numeric_labels_in_any_dtype(blobs, dtype):
    X, y = blobs[0], blobs[1] % 2
    model = quick_classifier().fit(X, pd.Series(y).astype(dtype))
    assert_array_equal(model.predict(X), quick_classifier().fit(X, y).predict(X))


@pytest.mark.parametrize("container", [sparse.csr_array, pd.DataFrame])
def test_several_labels_a_row(blobs, container):
    X, y = blobs[0], (blobs[0][:, :2] > 0).astype(int)
    model = small_classifier(early_stopping=True).fit(X, container(y))
    assert model.score(X, y) > 0.9
    assert model.decision_function(X).shape == (300, 2)


@pytest.mark.parametrize(
    ("labels", "cause"),
    [
        (pd.Series(["a", None, "b"]), "NaN"),
        (["a", None, "b"], "None"),
        ([0, np.nan, 1], "NaN"),
        (pd.Series(["a", 1, "b"]), "mixes text and numbers"),
        ([0.1, 0.2, 0.3], "continuous"),
        ([[0, 1], [2, 0], [1, 1]], "only 0 and 1"),
    ],
)
def test_bad_labels_are_named_and_leave_the_model_as_it_was(blobs, labels, cause):
    X, y = blobs
    model = quick_classifier().fit(X, NAMES[y])
    before = model.predict(X)
    with pytest.raises(ValueError, match=cause):
        model.fit(X[:3], labels)
    assert_array_equal(model.predict(X), before)


def test_one_class(blobs):
    model = quick_classifier().fit(blobs[0], ["only"] * 300)
    assert set(model.predict(blobs[0])) == {"only"}
    assert_array_equal(model.predict_proba(blobs[0]), np.ones((300, 1)))


@pytest.mark.parametrize("n_rows", [1, 20])
def test_a_chunk_of_one_class_trains_and_keeps_the_classes(blobs, n_rows):
    X, y = blobs[0], blobs[1] % 2
    model = classifier(warm_start=True).partial_fit(X, y, classes=[0, 1])
    ones = X[y == 1][:n_rows]
    before = model.decision_function(ones).mean()
    for _ in range(5):
        model.partial_fit(ones, np.ones(n_rows, dtype=int))
    assert model.decision_function(ones).mean() > before
    assert model.classes_.tolist() == [0, 1]


def test_partial_fit_checks_its_classes(blobs):
    X, y = blobs
    model = classifier()
    with pytest.raises(ValueError, match="classes must be passed"):
        model.partial_fit(X, y)
    with pytest.raises(ValueError, match=r"y holds \[2\]"):
        model.partial_fit(X, y, classes=[0, 1])
    assert not hasattr(model, "classes_")
    model.partial_fit(X, y, classes=[0, 1, 2, 3])
    assert model.predict_proba(X).shape == (300, 4)
    with pytest.raises(ValueError, match="differs"):
        model.partial_fit(X, y, classes=[0, 1, 2])
    with pytest.raises(ValueError, match=r"y holds \[4\]"):
        model.partial_fit(X[:1], [4])


@pytest.mark.parametrize(
    "settings", [{"early_stopping": True}, {"class_weight": "balanced"}]
)
def test_partial_fit_trains_on_after_a_fit(blobs, settings):
    X, y = blobs
    model = small_classifier(**settings).fit(X, y)
    for _ in range(50):
        model.partial_fit(X, 2 - y)
    assert model.score(X, 2 - y) > 0.8


def test_bad_class_weights(blobs):
    X, y = blobs
    with pytest.raises(ValueError, match=r"names \['0'\]"):
        classifier(class_weight={"0": 2}).fit(X, y)
    with pytest.raises(ValueError, match="one label a row"):
        classifier(class_weight="balanced").fit(X, X > 0)
    with pytest.raises(ValueError, match="Pass a dict"):
        classifier(class_weight="balanced").partial_fit(X, y, classes=[0, 1, 2])
