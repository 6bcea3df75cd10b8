"""`monotonic_cst` holds on any row, even where the data says the opposite."""

import pickle
from dataclasses import dataclass

import numpy as np
import pandas as pd
import polars as pl
import pytest
import torch
from helpers import (
    SEED,
    largest_norm,
    quick_classifier,
    quick_regressor,
    regressor,
    short_fits,
    small_classifier,
    small_regressor,
)
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.optimize import lsq_linear
from sklearn.base import clone
from skorch.callbacks import Callback

from skrobust import nn

pytestmark = short_fits

CONSTRAINTS = {"area": 1, "age": -1}
SWEEP = np.r_[-np.logspace(12, 1, 12), np.linspace(-4, 4, 81), np.logspace(1, 12, 12)]


@pytest.fixture(scope="module")
def houses():
    """The price goes up and down with both constrained columns."""
    rng = np.random.default_rng(SEED)
    area, age, other, noise = rng.normal(size=(4, 160))
    kind = rng.choice(["flat", "house", "boat"], 160)
    y = np.abs(area) + area * other - np.abs(age) + (kind == "boat") + noise / 5
    X = pd.DataFrame({"kind": kind, "area": area, "other": other, "age": age})
    return X.mask(rng.random(X.shape) < 0.1), np.exp(y / 4)


class Scramble(Callback):
    def on_train_begin(self, net, **kwargs):
        generator = torch.Generator().manual_seed(SEED)
        for weights in net.module_.parameters():
            torch.nn.init.uniform_(weights, -0.5, 0.5, generator)

    on_train_end = on_train_begin


MODELS = {
    "members": small_regressor(n_members=2, b_M="auto"),
    "log link": small_regressor(loss="tweedie", n_members=2),
    "logit link": small_classifier(n_members=2, b_M="auto", max_iter=60),
    "lbfgs": small_regressor(solver="lbfgs", activation="tanh"),
    "sgd": small_regressor(solver="sgd", activation="logistic", b_M=None),
    "averaged": small_regressor(ema_decay=0.9, early_stopping=True),
    "unclipped": small_regressor(activation="leaky_relu", clip_inputs=None),
    "penalised": small_regressor(lambda_grad=0.1, fit_intercept=False),
    "scrambled": small_regressor(callbacks=[Scramble()], b_M=None, max_iter=2),
}


def response(model, X):
    return getattr(model, "decision_function", model.predict)(X)


def target_for(model, y):
    return y > np.median(y) if hasattr(model, "predict_proba") else y


def worst_step(predict, rows):
    """Return the largest step against a constraint, beside the curve's own size."""
    swept, worst = rows.iloc[np.arange(len(rows)).repeat(len(SWEEP))], 0.0
    for column, direction in CONSTRAINTS.items():
        curves = predict(swept.assign(**{column: np.tile(SWEEP, len(rows))}))
        curves = direction * curves.reshape(len(rows), -1)
        worst = max(worst, (-np.diff(curves) / (1 + np.abs(curves[:, 1:]))).max())
    return worst


@pytest.fixture(scope="module", params=MODELS)
def fitted(request, houses):
    model = clone(MODELS[request.param]).set_params(monotonic_cst=CONSTRAINTS)
    return model.fit(houses[0], target_for(model, houses[1]))


CELLS = st.floats(-3, 3) | st.floats(-1e3, 1e3) | st.just(np.nan)
ROWS = st.fixed_dictionaries(
    {"kind": st.sampled_from(["flat", "boat", "castle", None])}
    | dict.fromkeys(["area", "other", "age"], CELLS)
)


@settings(max_examples=10)
@given(rows=st.lists(ROWS, min_size=3, max_size=6))
def test_no_row_violates_a_constraint(fitted, rows):
    rows = pd.DataFrame(rows, columns=fitted.feature_names_in_)
    assert worst_step(lambda X: response(fitted, X), rows) < 1e-11


def test_without_the_constraint_these_rows_would(fitted, houses):
    X, y = houses[0], target_for(fitted, houses[1])
    free = clone(fitted).set_params(monotonic_cst=None).fit(X, y)
    assert worst_step(lambda rows: response(free, rows), X[:10]) > 1e-7


def test_saving_export_and_more_training_keep_it(fitted, houses):
    X, y = houses[0], target_for(fitted, houses[1])
    loaded = pickle.loads(pickle.dumps(fitted))
    assert_array_equal(response(loaded, X), response(fitted, X))
    module = loaded.to_torch()

    def exported(rows):
        return module(torch.tensor(loaded.encode(rows)))[:, -1].detach().numpy()

    assert worst_step(exported, X[:10]) < 1e-11
    loaded.set_params(warm_start=True, max_iter=10).fit(X, y[::-1])
    loaded.set_params(solver="adam").partial_fit(X, y[::-1])
    assert worst_step(lambda rows: response(loaded, rows), X[:10]) < 1e-11


def test_every_path_through_the_joined_weights_has_the_sign(fitted):
    names = fitted.to_torch().input_names
    for column, direction in CONSTRAINTS.items():
        signed = direction * fitted.coefs_[0][names.index(column)]
        unsigned = np.abs(signed)
        for matrix in fitted.coefs_[1:]:
            signed, unsigned = signed @ matrix, unsigned @ np.abs(matrix)
        assert_allclose(signed, unsigned)
    assert largest_norm(fitted) <= (fitted.b_M_ or np.inf)


@pytest.mark.parametrize(
    "shape",
    [
        lambda x, z: np.exp(x) + np.sin(2 * z),
        lambda x, z: z**2 - np.exp(-x),
        lambda x, z: np.tanh(2 * (x - z**2 / 2)),
        lambda x, z: (x + 2) * z**2,
    ],
    ids=["convex", "concave", "saturating", "interacting"],
)
def test_it_learns_any_rising_shape_even_without_ramps(shape):
    X = np.random.default_rng(SEED).uniform(-2, 2, (600, 2))
    y = shape(*X.T)
    model = regressor(
        loss="squared_error",
        hidden_layer_sizes=(32, 32),
        b_M=8,
        max_iter=200,
        encoding_bins=None,
        monotonic_cst=[1, 0],
    )
    assert model.fit(X[:256], y[:256]).score(X[256:], y[256:]) > 0.95


@pytest.mark.parametrize("solver", ["adam", "lbfgs"])
def test_without_hidden_layers_it_is_least_squares_with_signs(linear, solver):
    X, y = linear
    X = X + X[:, :1] / 2
    plain = {"standardize": False, "b_M": None, "alpha": 0, "tol": 0, "max_iter": 400}
    model = regressor(
        loss="squared_error", hidden_layer_sizes=(), solver=solver, **plain
    )
    model.set_params(monotonic_cst=[0, -1, 1], learning_rate_init=0.05, batch_size=300)
    limits = [-np.inf, -np.inf, 0, -np.inf], [np.inf, 0, np.inf, np.inf]
    expected = lsq_linear(np.c_[X, np.ones(300)], y, limits).x[:3]
    assert_allclose(model.fit(X, y).coefs_[0][:, 0], expected, atol=0.05)


def test_it_holds_for_each_output_with_more_columns_than_rows():
    X = sparse.csr_array(np.random.default_rng(SEED).normal(size=(60, 80)).clip(0))
    y = X[:, :2].toarray() * [1, -1] + np.linspace(0, 0.1, 60)[:, None]
    model = quick_regressor(n_members=2, max_iter=60, monotonic_cst={0: 1, 1: 1})
    model.fit(X, y)
    raised = X.toarray() + (np.arange(80) < 2)
    assert (model.predict(raised) >= model.predict(X) - 1e-12).all()


def test_each_way_to_say_it_gives_the_same_model(houses):
    X, y = houses
    expected = quick_regressor(monotonic_cst=CONSTRAINTS).fit(X, y).predict(X)
    for setting in [0, 1, 0, -1], np.r_[0.0, 1, 0, -1], pd.Series({3: -1, 1: 1}):
        model = quick_regressor(monotonic_cst=setting)
        assert_array_equal(model.fit(X, y).predict(X), expected)
    typed = pl.DataFrame(X.astype(object).where(X.notna(), None).to_dict("list"))
    typed = typed.with_columns(pl.col("area").cast(str) + " m")
    model = quick_regressor(monotonic_cst=CONSTRAINTS).fit(typed, y)
    assert_allclose(model.predict(typed), expected)


def test_a_constraint_on_nothing_changes_nothing(blobs):
    models = [quick_classifier(monotonic_cst=c) for c in (None, {}, [0, 0, 0])]
    first, *others = (model.fit(*blobs).predict_proba(blobs[0]) for model in models)
    assert_array_equal(others, [first, first])


def test_durations_and_flags_can_be_constrained(linear):
    X, y = linear
    table = pd.DataFrame({"wait": pd.to_timedelta(X[:, 2], "h"), "new": X[:, 1] > 0})
    model = quick_regressor(monotonic_cst=[-1, -1]).fit(table, y)
    for later in table.assign(new=True), table.assign(wait=table["wait"].max()):
        assert (model.predict(later) <= model.predict(table) + 1e-12).all()


class FallingLink(nn.Link):
    def __call__(self, prediction):
        return -prediction

    inverse = __call__


@dataclass(frozen=True)
class LossWithFallingLink(nn.SquaredLoss):
    link = FallingLink()


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"monotonic_cst": 1}, "must be None, a dict"),
        ({"monotonic_cst": "area"}, "must be None, a dict"),
        ({"monotonic_cst": [1, 0]}, "has 2 values, but X has 6 columns"),
        ({"monotonic_cst": ["area"]}, r"takes 1 \(rising\).*'area'"),
        ({"monotonic_cst": {"area": 2}}, r"takes 1 \(rising\).*2"),
        ({"monotonic_cst": {"area": np.nan}}, r"takes 1 \(rising\).*nan"),
        ({"monotonic_cst": {"area": False}}, r"takes 1 \(rising\).*False"),
        ({"monotonic_cst": {"Area": 1}}, "'Area'.*no column"),
        ({"monotonic_cst": {"area": 1, 1: -1}}, "names a column twice"),
        ({"monotonic_cst": {"kind": 1}}, "only constrain.*'kind': 'category'"),
        ({"monotonic_cst": {"sold": 1}}, "only constrain.*'sold': 'date'"),
        ({"monotonic_cst": {"at": 1}}, "only constrain.*'at': 'date'"),
        ({"categorical_features": ["age"]}, "only constrain.*'age': 'category'"),
        ({"loss": LossWithFallingLink()}, "link rises everywhere"),
    ],
)
def test_what_cannot_be_guaranteed_is_refused(houses, parameters, message):
    times = pd.date_range("2020-01-01", periods=160, freq="31h")
    X = houses[0].assign(sold=times, at=times.time)
    with pytest.raises(ValueError, match=message):
        quick_regressor(**{"monotonic_cst": CONSTRAINTS} | parameters).fit(X, houses[1])


def test_several_classes_and_a_users_module_are_refused(blobs):
    X, y = blobs
    model = quick_classifier(monotonic_cst=[1, 0, 0])
    with pytest.raises(ValueError, match="binary classifier, but y has 3 classes"):
        model.fit(X, y)
    with pytest.raises(ValueError, match="binary classifier, but y has 3 labels"):
        model.fit(X, X > 0)
    with pytest.raises(ValueError, match="needs the built-in MLP"):
        model.set_params(module=torch.nn.Linear(3, 1)).fit(X, y > 0)


@pytest.mark.parametrize(
    ("first", "second"), [(None, [1, 0, 0]), ([1, 0, 0], None), ([1, 0, 0], [-1, 0, 0])]
)
def test_training_cannot_go_on_under_another_constraint(linear, first, second):
    model = quick_regressor(monotonic_cst=first).partial_fit(*linear)
    before = model.predict(linear[0])
    with pytest.raises(ValueError, match="monotonic_cst changed"):
        model.set_params(monotonic_cst=second).partial_fit(*linear)
    assert_array_equal(model.predict(linear[0]), before)
