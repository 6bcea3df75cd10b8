import dataclasses
import pickle
import typing

import joblib
import numpy as np
import pytest
import sklearn
import torch
from helpers import names_in_pickle, quick_regressor, short_fits
from numpy.testing import assert_array_equal

from skrobust import RobustMLPRegressor, nn
from skrobust._model.saving.schema import SCHEMA
from skrobust._table.encode.readings import Encoding
from skrobust._table.parse.reader import Format

pytestmark = short_fits


def reloaded(model):
    return pickle.loads(pickle.dumps(model))


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"ema_decay": 0.9, "early_stopping": True},
        {"solver": "sgd", "batch_size": 300},
        {"module": torch.nn.Linear(3, 1)},
        {"loss": nn.HuberLoss(0.5)},
    ],
    ids=str,
)
def test_a_loaded_model_predicts_flags_and_trains_on_alike(dirty, settings):
    X, y = np.where(dirty[0] > 2, np.nan, dirty[0]), dirty[1]
    model = quick_regressor(**settings).fit(X, y)
    loaded = reloaded(model)
    assert vars(loaded).keys() == vars(model).keys()
    assert loaded.net_.history == model.net_.history
    assert_array_equal(loaded.predict(X), model.predict(X))
    assert_array_equal(loaded.flag_outliers(X, y, 1), model.flag_outliers(X, y, 1))
    assert_array_equal(
        loaded.partial_fit(X, y).predict(X), model.partial_fit(X, y).predict(X)
    )


@pytest.mark.parametrize("solver", ["adam", "lbfgs"])
def test_a_pickle_names_only_the_public_class(linear, solver):
    model = quick_regressor(solver=solver).fit(*linear)
    assert names_in_pickle(model) == {"skrobust.RobustMLPRegressor"}
    assert names_in_pickle(nn.TukeyLoss()) == {"skrobust.nn.TukeyLoss"}


def test_a_pickle_does_not_grow_with_the_rows():
    X = np.random.default_rng(0).normal(size=(30_000, 3))
    models = [quick_regressor(max_iter=1).fit(X[:n], X[:n, 0]) for n in (5000, 30_000)]
    small, large = (len(pickle.dumps(model)) for model in models)
    assert large < 1.05 * small


def test_a_memory_mapped_model_trains_on(linear, tmp_path):
    X, y = linear
    model = quick_regressor().fit(X, y)
    joblib.dump(model, tmp_path / "model.joblib")
    loaded = joblib.load(tmp_path / "model.joblib", mmap_mode="r")
    assert_array_equal(
        loaded.partial_fit(X, y).predict(X), model.partial_fit(X, y).predict(X)
    )


def test_parameters_set_after_the_fit_do_not_reach_the_saved_network(linear):
    X, y = linear
    model = quick_regressor().fit(X, y)
    before = model.predict(X)
    model.set_params(
        hidden_layer_sizes=3, activation="tanh", loss="poisson", device="cuda"
    )
    assert_array_equal(reloaded(model).predict(X), before)


def test_a_newer_format_is_refused(linear):
    state = quick_regressor().fit(*linear).__getstate__()
    state["_format_version"] += 1
    with pytest.raises(ValueError, match=r"saved in format 4.*Upgrade skrobust"):
        RobustMLPRegressor.__new__(RobustMLPRegressor).__setstate__(state)


def test_a_missing_parameter_gets_its_default():
    state = RobustMLPRegressor(weight_decay=0.3, alpha=2).__getstate__()
    del state["weight_decay"]
    model = RobustMLPRegressor.__new__(RobustMLPRegressor)
    model.__setstate__(state)
    assert model.get_params() == RobustMLPRegressor(alpha=2).get_params()


def test_metadata_requests_survive():
    with sklearn.config_context(enable_metadata_routing=True):
        model = RobustMLPRegressor().set_fit_request(sample_weight=True)
        assert reloaded(model).get_metadata_routing().fit.requests["sample_weight"]


@pytest.mark.parametrize("record", SCHEMA)
def test_the_schema_lists_every_field(record):
    kind, listed = SCHEMA[record]
    assert listed.split() == [f.name for f in dataclasses.fields(kind) if f.compare]


def test_the_schema_lists_every_format_and_encoding():
    """Any other would be pickled under its private path."""
    listed = {kind for kind, _ in SCHEMA.values()}
    assert listed.issuperset(typing.get_args(Format | Encoding))


def test_a_users_own_attributes_survive_a_refit_and_saving(linear):
    model = quick_regressor().fit(*linear)
    model.trained_by_ = "the night job"
    assert reloaded(model.fit(*linear)).trained_by_ == "the night job"
