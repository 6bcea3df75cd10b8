"""scikit-learn's tools that take an estimator, and torch's exporter."""

import numpy as np
import pytest
import sklearn
import torch
from helpers import quick_classifier, quick_regressor, short_fits
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.calibration import CalibratedClassifierCV
from sklearn.ensemble import BaggingClassifier, StackingClassifier
from sklearn.inspection import partial_dependence, permutation_importance
from sklearn.model_selection import cross_validate
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

pytestmark = short_fits


@pytest.mark.parametrize(
    "wrap",
    [
        lambda model: CalibratedClassifierCV(model, cv=2),
        lambda model: BaggingClassifier(model, n_estimators=2, random_state=0),
        lambda model: StackingClassifier([("ours", model)], cv=2),
    ],
    ids=["calibration", "bagging", "stacking"],
)
def test_meta_classifiers(blobs, wrap):
    assert wrap(quick_classifier()).fit(*blobs).score(*blobs) > 0.85


def test_weights_are_routed_to_fit(linear):
    X, y = linear
    weight, train = np.arange(300) % 3, np.arange(200)
    with sklearn.config_context(enable_metadata_routing=True):
        model = quick_regressor().set_fit_request(sample_weight=True)
        pipeline = make_pipeline(model.set_score_request(sample_weight=False))
        split = [(train, np.arange(200, 300))]
        result = cross_validate(
            pipeline,
            X,
            y,
            cv=split,
            params={"sample_weight": weight},
            return_estimator=True,
        )
    direct = quick_regressor().fit(X[train], y[train], weight[train])
    assert_array_equal(result["estimator"][0].predict(X), direct.predict(X))


def test_inspection_recovers_the_slopes(linear):
    X, y = linear
    model = make_pipeline(StandardScaler(), quick_regressor(max_iter=None)).fit(X, y)
    importance = permutation_importance(model, X, y, random_state=0).importances_mean
    assert np.argsort(importance).tolist() == [0, 1, 2]
    curve = partial_dependence(model, X, [1], grid_resolution=5)
    slope = np.polyfit(curve["grid_values"][0], curve["average"][0], 1)[0]
    assert slope == pytest.approx(2, abs=0.1)


def test_torch_exports_the_whole_model(linear):
    X, y = np.where(linear[0] > 2, np.nan, linear[0]), linear[1]
    model = quick_regressor().fit(X, y)
    shapes = [{0: torch.export.Dim("rows")}]
    program = torch.export.export(
        model.to_torch(), (torch.tensor(X[:5]),), dynamic_shapes=shapes
    )
    assert_allclose(program.module()(torch.tensor(X)).detach()[:, 0], model.predict(X))
