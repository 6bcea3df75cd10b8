"""At scikit-learn's settings, the classifier is scikit-learn's."""

import inspect

import numpy as np
import pytest
from helpers import (
    SEED,
    SKLEARN_SETTINGS,
    classifier,
    quick_classifier,
    run_check,
    short_fits,
)
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.linear_model import LogisticRegression
from sklearn.neural_network import MLPClassifier
from sklearn.utils import estimator_checks

from skrobust import WDROClassifier

pytestmark = short_fits


@pytest.mark.filterwarnings("ignore:partial_fit fixes the scaling")
@estimator_checks.parametrize_with_checks([WDROClassifier()])
def test_estimator_checks(estimator, check):
    run_check(estimator, check)


def test_column_name_checks():
    estimator_checks.check_dataframe_column_names_consistency(
        "WDROClassifier", quick_classifier()
    )


def test_takes_every_parameter_and_has_every_attribute_of_mlp_classifier(blobs):
    ours = inspect.signature(WDROClassifier).parameters
    for name, theirs in inspect.signature(MLPClassifier).parameters.items():
        assert ours[name].kind == theirs.kind
    assert list(ours)[:2] == ["hidden_layer_sizes", "activation"]
    model = quick_classifier().fit(*blobs)
    for name in vars(MLPClassifier(max_iter=2).fit(*blobs)):
        assert name.startswith("_") or hasattr(model, name)


@pytest.mark.parametrize("solver", ["adam", "sgd", "lbfgs"])
@pytest.mark.parametrize("task", ["binary", "multiclass", "multilabel"])
def test_full_batch_training_gives_sklearns_probabilities(blobs, task, solver):
    X, y = blobs[0][:200], blobs[1][:200]
    y = {"binary": y == 1, "multiclass": y, "multilabel": (X > 0).astype(int)}[task]
    shared = {"solver": solver, "max_iter": 12, "random_state": SEED}
    ours = WDROClassifier(lambda_grad=0, **SKLEARN_SETTINGS | shared).fit(X, y)
    theirs = MLPClassifier(**shared).fit(X, y)
    assert_allclose(ours.predict_proba(X), theirs.predict_proba(X), atol=1e-6)
    assert_array_equal(ours.predict(X), theirs.predict(X))
    assert_array_equal(ours.classes_, theirs.classes_)
    assert ours.out_activation_ == theirs.out_activation_


@pytest.mark.parametrize("class_weight", [None, "balanced", {0: 5, 2: 0.5}])
def test_without_hidden_layers_it_is_logistic_regression(blobs, class_weight):
    X, y = blobs[0], np.where(np.arange(300) % 3 == 0, 0, blobs[1])
    ours = classifier(
        hidden_layer_sizes=(),
        solver="lbfgs",
        alpha=1,
        tol=1e-9,
        b_M=None,
        standardize=False,
        lambda_grad=0,
        class_weight=class_weight,
    )
    theirs = LogisticRegression(class_weight=class_weight, tol=1e-9)
    assert_allclose(
        ours.fit(X, y).predict_proba(X), theirs.fit(X, y).predict_proba(X), atol=1e-3
    )
