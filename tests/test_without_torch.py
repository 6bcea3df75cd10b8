"""The built-in network is served and fitted without torch."""

import pickle
import subprocess
import sys
from pathlib import Path

import pytest
from helpers import quick_classifier, quick_regressor, short_fits
from numpy.testing import assert_array_equal
from raw_table import cars

from skrobust import nn

pytestmark = short_fits

SERVER = """
import pickle, sys
import skrobust
from skrobust.robustness import fgsm

models, X, y, old_files = pickle.load(sys.stdin.buffer)
answers = []
for model in models:
    labels = y > 0 if hasattr(model, "classes_") else abs(y)
    answers.append(getattr(model, "predict_proba", model.predict)(X))
    model.flag_outliers(X, labels)
    fgsm(model, X, labels, 0.1)
    report = skrobust.bound_report(model, X, labels)
    report.transform(X), report.to_html(), repr(model), pickle.dumps(model)
models[0].predict_interval(X)
for path in old_files:
    pickle.loads(path.read_bytes())
assert "numba" not in sys.modules
skrobust.RobustMLPRegressor().fit(X, y)
skrobust.WDROClassifier().fit(X, y > 0)
imported = {"torch", "skorch"} & set(sys.modules)
pickle.dump((answers, imported), sys.stdout.buffer)
"""


def test_importing_loading_predicting_reporting_and_fitting_do_not_import_torch():
    X, y = cars()
    models = [
        quick_regressor(n_members=2).fit(X, abs(y)),
        quick_regressor(loss=nn.PoissonLoss()).fit(X, abs(y)),
        quick_classifier(augment=nn.GaussianNoise()).fit(X, y > 0),
    ]
    assert all(model.net_.history for model in models)
    saved = Path(__file__).with_name("compatibility")
    old_files = [
        saved / f"format_{n}" / f"{name}.pickle"
        for n in (1, 2)
        for name in ("regressor", "classifier", "regressor_report")
    ]
    served = subprocess.run(
        [sys.executable, "-W", "ignore", "-c", SERVER],
        input=pickle.dumps((models, X, y, old_files)),
        stdout=subprocess.PIPE,
        check=True,
    )
    answers, imported = pickle.loads(served.stdout)
    assert not imported
    for model, answer in zip(models, answers, strict=True):
        assert_array_equal(answer, getattr(model, "predict_proba", model.predict)(X))


def test_the_net_is_built_once_for_each_fit(linear):
    model = quick_regressor()
    assert not hasattr(model, "net_")
    net = model.fit(*linear).net_
    assert model.net_ is net
    assert model.partial_fit(*linear).net_ is not net


def test_nn_has_only_its_public_names():
    assert all(getattr(nn, name).__module__ == "skrobust.nn" for name in dir(nn))
    with pytest.raises(AttributeError, match="count_members"):
        nn.count_members  # noqa: B018
