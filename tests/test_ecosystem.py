"""Other libraries' tools that take an estimator.

Callbacks are in test_torch.py, and the recipes of the manual in test_examples.py.
"""

import subprocess
import sys

import numpy as np
import pytest
import sklearn
import skops.io
import torch
from helpers import (
    SEED,
    quick_classifier,
    quick_regressor,
    short_fits,
    small_classifier,
    small_regressor,
)
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import loguniform
from sklearn.calibration import CalibratedClassifierCV
from sklearn.ensemble import BaggingClassifier, StackingClassifier
from sklearn.experimental import enable_halving_search_cv  # noqa: F401
from sklearn.metrics import fbeta_score, get_scorer, make_scorer
from sklearn.model_selection import (
    HalvingGridSearchCV,
    RandomizedSearchCV,
    TunedThresholdClassifierCV,
    cross_validate,
)
from sklearn.pipeline import make_pipeline

from skrobust import bound_report

pytestmark = short_fits


@pytest.mark.parametrize(
    "wrap",
    [
        lambda model: CalibratedClassifierCV(model, cv=2),
        lambda model: BaggingClassifier(model, n_estimators=2, random_state=SEED),
        lambda model: StackingClassifier([("ours", model)], cv=2),
    ],
    ids=["calibration", "bagging", "stacking"],
)
def test_meta_classifiers(blobs, wrap):
    assert wrap(small_classifier()).fit(*blobs).score(*blobs) > 0.85


@pytest.mark.parametrize(
    "resource",
    [{"min_resources": 100}, {"resource": "max_iter", "max_resources": 30}],
    ids=["rows", "epochs"],
)
def test_halving_drops_the_balls_that_are_too_tight(linear, resource):
    search = HalvingGridSearchCV(
        small_regressor(), {"b_M": [0.1, 0.3, 4]}, cv=2, random_state=SEED, **resource
    ).fit(*linear)
    assert search.n_candidates_ == [3, 1]
    assert search.best_params_["b_M"] == 4


def test_a_randomised_search_draws_numpy_scalars(blobs):
    space = {"lambda_grad": loguniform(0.001, 0.1), "batch_size": np.arange(20, 40)}
    search = RandomizedSearchCV(
        quick_classifier(),
        space,
        n_iter=4,
        cv=2,
        random_state=SEED,
        error_score="raise",
    ).fit(*blobs)
    assert search.best_score_ > 0.85


def test_a_tuned_threshold_follows_the_costs(linear):
    X, y = linear[0][:, :2], linear[1] > 0
    tuned = TunedThresholdClassifierCV(
        quick_classifier(),
        scoring=make_scorer(fbeta_score, beta=4),
        cv=2,
        thresholds=20,
    ).fit(X, y)
    assert tuned.best_threshold_ < 0.4
    assert tuned.predict(X).sum() > tuned.estimator_.predict(X).sum()


def test_weights_are_routed_to_fit(linear):
    X, y = linear
    weight, train = np.arange(300) % 3, np.arange(200)
    with sklearn.config_context(enable_metadata_routing=True):
        model = quick_regressor().set_fit_request(sample_weight=True)
        split = [(train, np.arange(200, 300))]
        result = cross_validate(
            make_pipeline(model),
            X,
            y,
            cv=split,
            scoring=get_scorer("r2").set_score_request(sample_weight=True),
            params={"sample_weight": weight},
            return_estimator=True,
        )
    direct = quick_regressor().fit(X[train], y[train], weight[train])
    assert_array_equal(result["estimator"][0].predict(X), direct.predict(X))
    assert result["test_score"][0] == direct.score(X[200:], y[200:], weight[200:])


@pytest.mark.parametrize("make", [quick_regressor, quick_classifier])
def test_skops_needs_to_trust_only_the_public_classes(blobs, make):
    X, y = blobs
    model = make().fit(X[:200], y[:200])
    name, report = (
        f"skrobust.{type(model).__name__}",
        bound_report(model, X[200:], y[200:]),
    )
    loaded = skops.io.loads(skops.io.dumps(model), trusted=[name])
    assert_array_equal(loaded.predict(X), model.predict(X))
    assert_array_equal(
        loaded.partial_fit(X, y).predict(X), model.partial_fit(X, y).predict(X)
    )
    trusted = [name, "skrobust.BoundReport"]
    assert str(skops.io.loads(skops.io.dumps(report), trusted=trusted)) == str(report)


SERVER = """
import sys, torch
sys.modules["skrobust"] = sys.modules["skorch"] = sys.modules["sklearn"] = None
rows = torch.load("rows.pt")
served = [torch.export.load(f"{n}.pt2").module()(rows) for n in ("values", "logits")]
torch.save(served, "served.pt")
"""


def test_an_exported_model_serves_without_this_package(linear, blobs, tmp_path):
    X = np.where(linear[0] > 2, np.nan, linear[0])
    regressor = quick_regressor().fit(X, linear[1])
    classifier = quick_classifier().fit(X, blobs[1])
    for name, model in [("values", regressor), ("logits", classifier)]:
        program = torch.export.export(
            model.to_torch(),
            (torch.tensor(X[:5]),),
            dynamic_shapes=[{0: torch.export.Dim("rows")}],
        )
        torch.export.save(program, tmp_path / f"{name}.pt2")
    torch.save(torch.tensor(X), tmp_path / "rows.pt")
    subprocess.run([sys.executable, "-c", SERVER], cwd=tmp_path, check=True)
    values, logits = (v.detach() for v in torch.load(tmp_path / "served.pt"))
    assert_allclose(values[:, 0], regressor.predict(X))
    assert_allclose(logits.softmax(dim=1), classifier.predict_proba(X))
