"""Members: one network when joined, and each blind to its own fold."""

import pickle

import numpy as np
import pytest
import sklearn
import torch
from helpers import (
    SEED,
    classifier,
    largest_norm,
    quick_classifier,
    quick_regressor,
    regressor,
    short_fits,
)
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse, special
from sklearn.model_selection import GroupKFold, KFold, TimeSeriesSplit, cross_validate
from skorch.callbacks import EpochScoring

from skrobust import bound_report
from skrobust._fit.backends.kernel.backend import KernelBackend
from skrobust.robustness import input_gradient_norms

pytestmark = [short_fits, pytest.mark.filterwarnings("ignore:y is .* writes most")]
ACTIVATIONS = {
    "relu": lambda z: np.maximum(z, 0),
    "leaky_relu": lambda z: np.maximum(z, z / 100),
    "identity": lambda z: z,
    "tanh": np.tanh,
    "logistic": special.expit,
}


def by_hand(model, X):
    return through_layers(model, (X - model.input_center_) / model.input_scale_)


def through_layers(model, values):
    for depth, (weight, bias) in enumerate(
        zip(model.coefs_, model.intercepts_, strict=True)
    ):
        values = (
            ACTIVATIONS[model.activation](values) if depth else values
        ) @ weight + bias
    return values


@pytest.mark.parametrize("activation", ACTIVATIONS)
@pytest.mark.parametrize("sizes", [(), (9,), (9, 6), (6, 6, 6)])
def test_the_coefficients_are_the_model_and_lie_in_the_ball(linear, sizes, activation):
    X, y = linear[0], np.column_stack([linear[1], linear[0][:, 0] ** 2])
    plain = {"clip_inputs": None, "encoding_bins": None, "b_M": 0.7, "max_iter": 3}
    model = quick_regressor(
        hidden_layer_sizes=sizes, activation=activation, n_members=3, **plain
    )
    predicted = model.fit(X, y).predict(X)
    assert_allclose(
        model.target_center_ + model.target_scale_ * by_hand(model, X), predicted
    )
    assert (
        tuple(len(bias) for bias in model.intercepts_[:-1])
        == model.hidden_layer_sizes_
        == sizes
    )
    assert largest_norm(model) <= model.b_M_ == 0.7
    assert not sizes or largest_norm(model) > 0.5


@pytest.fixture(scope="module")
def default(blobs):
    return classifier().fit(*blobs)


def test_the_default_is_five_members_of_each_kind_joined(blobs, default):
    X, n_members = blobs[0], default.n_members_
    assert n_members in (5, 10, 15)
    assert default.hidden_layer_sizes_ == (48 * n_members, 32 * n_members)
    z = (X - default.input_center_) / default.input_scale_
    values = default.net_.module_.ramps(torch.tensor(z / np.hypot(1, z / 3))).numpy()
    assert_allclose(
        through_layers(default, values), default.decision_function(X), atol=1e-9
    )
    assert largest_norm(default) <= default.b_M_
    assert not default.coefs_[1][:48, 32:].any()
    assert len(default.loss_curve_) == default.n_iter_


def test_members_are_saved_by_blocks_exported_and_bounded(blobs, default):
    X, y = blobs
    saved = pickle.dumps(default)
    assert len(saved) < default.coefs_[1].nbytes
    assert_array_equal(pickle.loads(saved).predict_proba(X), default.predict_proba(X))
    program = torch.export.export(
        default.to_torch(),
        (torch.tensor(X[:5]),),
        dynamic_shapes=[{0: torch.export.Dim("rows")}],
    )
    assert_allclose(
        program.module()(torch.tensor(X)).detach(), default.decision_function(X)
    )
    steepest = input_gradient_norms(default, X, (y + 1) % 3, scale=default.input_scale_)
    assert steepest.max() <= bound_report(default, X, y).terms_["lipschitz"]


@pytest.mark.parametrize(
    ("settings", "n_rows", "expected"),
    [
        ({"hidden_layer_sizes": (7, 5)}, 300, (1, (7, 5))),
        ({"hidden_layer_sizes": (7, 5), "n_members": 2}, 300, (2, (8, 6))),
        ({"n_members": 1}, 300, (1, (128, 128))),
        ({"early_stopping": True}, 300, (1, (128, 128))),
        ({"solver": "lbfgs"}, 300, (1, (128, 128))),
        ({"callbacks": [EpochScoring(None)]}, 300, (1, (128, 128))),
        ({"module": torch.nn.Linear(3, 1)}, 300, (1, None)),
        ({}, 49, (1, (128, 128))),
        ({"loss": "poisson"}, 300, (5, (320, 320))),
        ({"cv": 3}, 300, (3, (144, 96))),
        ({"cv": KFold(4)}, 300, (4, (192, 128))),
        ({"cv": TimeSeriesSplit(2)}, 300, (5, (240, 160))),
    ],
)
def test_what_auto_comes_to(linear, settings, n_rows, expected):
    X, y = (np.tile(part[:n_rows].T, 2).T for part in linear)
    model = regressor(max_iter=1, **settings).fit(X, np.abs(y))
    assert (model.n_members_, model.hidden_layer_sizes_) == expected


def test_a_stream_has_one_member_and_training_on_keeps_five(linear):
    assert regressor().partial_fit(*linear).n_members_ == 1
    model = regressor(max_iter=2).fit(*linear)
    score = model.score(*linear)
    model.partial_fit(*linear).set_params(warm_start=True).fit(*linear)
    assert model.n_members_ == 5
    assert model.score(*linear) > score
    with pytest.raises(ValueError, match="n_members changed"):
        model.set_params(n_members=2).fit(*linear)


@pytest.fixture
def stages(monkeypatch):
    """Record, for each stage, the first inputs that each member trains on."""
    seen, train = {}, KernelBackend.train

    def spy(backend, network, rows, stage):
        first = rows.inputs[rows.index, 0]
        trained = np.ones((len(rows), network.n_members), dtype=bool)
        if rows.roles is not None:
            trained = rows.roles[rows.index] > 0
        seen[len(seen)] = [set(first[own].tolist()) for own in trained.T]
        return train(backend, network, rows, stage)

    monkeypatch.setattr(KernelBackend, "train", spy)
    return seen


def numbered(n_rows=120):
    """The first column is the row's number, and reaches the network as it is."""
    X = np.column_stack(
        [np.arange(n_rows), np.random.default_rng(SEED).normal(size=n_rows)]
    )
    return X, X[:, 1] > 0


UNSCALED = {"standardize": False, "n_members": 4, "hidden_layer_sizes": 8}


@pytest.mark.parametrize("make", [quick_regressor, quick_classifier])
def test_no_member_trains_on_its_fold_or_a_copy_or_a_group_of_it(stages, make):
    X, y = numbered()
    rows = np.r_[0:120, 0:30]
    # The copies are filed under other groups, which links those to their own.
    groups = np.r_[np.arange(120) // 3, 39 - np.arange(30) // 3]
    make(**UNSCALED).fit(X[rows], y[rows], groups=groups.astype(str))
    first, *later = stages.values()
    folds = [set(range(120)) - trained for trained in first]
    assert sorted(row for fold in folds for row in fold) == list(range(120))
    assert min(map(len, folds)) > 12
    assert later and all(stage == first for stage in later)  # noqa: PT018
    for fold in folds:
        assert (
            np.isin(groups, groups[list(fold)]).tolist()
            == np.isin(rows, list(fold)).tolist()
        )


@pytest.mark.parametrize("solver", ["adam", "sgd"])
def test_a_folds_targets_do_not_reach_its_member(linear, solver):
    X, y = linear
    settings = UNSCALED | {
        "cv": KFold(4),
        "b_M": 2,
        "loss": "absolute_error",
        "solver": solver,
    }
    outputs = [
        quick_regressor(**settings).fit(X, target).net_.module_.each(torch.tensor(X))
        for target in (y, np.where(np.arange(300) < 75, -y, y))
    ]
    assert [torch.equal(*member) for member in zip(*outputs, strict=True)] == [
        True,
        False,
        False,
        False,
    ]


def test_mixup_keeps_a_member_blind(blobs):
    X, y = blobs
    settings = UNSCALED | {"cv": KFold(4), "b_M": 2, "mixup": 1.0, "lambda_grad": 0.1}
    outputs = [
        quick_classifier(**settings).fit(X, labels).net_.module_.each(torch.tensor(X))
        for labels in (y, np.where(np.arange(300) < 75, 2 - y, y))
    ]
    assert [torch.equal(*member) for member in zip(*outputs, strict=True)] == [
        True,
        False,
        False,
        False,
    ]


def test_each_row_is_judged_by_the_member_that_is_blind_to_it(linear, monkeypatch):
    judged, judge = [], KernelBackend.out_of_fold_outputs
    monkeypatch.setattr(
        KernelBackend,
        "out_of_fold_outputs",
        lambda *a, **k: judged.append(judge(*a, **k)) or judged[-1],
    )
    X, y = linear
    model = regressor(**UNSCALED | {"cv": KFold(4), "b_M": 2}).fit(X, y)
    each = model.net_.module_.each(torch.tensor(X)).detach()
    assert_allclose(
        judged[-1].output, each[np.arange(300) // 75, np.arange(300)], atol=1e-4
    )


@pytest.mark.parametrize("n_members", [1, 4])
def test_a_time_series_is_judged_on_later_rows_and_learnt_whole(stages, n_members):
    X, y = numbered()
    quick_regressor(
        **UNSCALED | {"cv": TimeSeriesSplit(2), "n_members": n_members}
    ).fit(X, y)
    first, *_, last = stages.values()
    ends = [80] if n_members == 1 else [40, 80, 40, 80]
    assert first == [set(range(end)) for end in ends]
    assert set.union(*last) == set(range(120))


@pytest.mark.parametrize("n_members", [1, 4])
def test_a_splitters_rows_count_from_before_zero_weights_are_dropped(stages, n_members):
    X, y = numbered()
    model = quick_regressor(**UNSCALED | {"cv": GroupKFold(4), "n_members": n_members})
    model.fit(X, y, np.arange(120) >= 10, groups=np.arange(120) // 30)
    folds = [set(range(10, 120)) - trained for trained in next(iter(stages.values()))]
    groups = [set(range(max(start, 10), start + 30)) for start in range(0, 120, 30)]
    assert all(fold in groups for fold in folds)


def test_groups_stop_the_radius_from_memorising_them():
    rng = np.random.default_rng(SEED)
    groups = np.arange(60).repeat(6)
    X = rng.normal(size=(60, 8))[groups] + rng.normal(0, 0.01, (360, 8))
    y = rng.normal(size=60)[groups] + rng.normal(0, 0.1, 360)
    model = regressor(hidden_layer_sizes=(32, 32), n_members=4, max_iter=280)
    assert (
        model.fit(X, y, groups=groups).score(X, y)
        < 0.6
        < 0.9
        < model.fit(X, y).score(X, y)
    )


def test_groups_are_routed_unasked(linear):
    X, y = linear
    groups = np.arange(300) // 10
    with sklearn.config_context(enable_metadata_routing=True):
        result = cross_validate(
            quick_regressor(n_members=2),
            X,
            y,
            cv=GroupKFold(2),
            params={"groups": groups},
            return_estimator=True,
            return_indices=True,
        )
    rows = result["indices"]["train"][0]
    direct = quick_regressor(n_members=2).fit(X[rows], y[rows], groups=groups[rows])
    assert_array_equal(result["estimator"][0].predict(X), direct.predict(X))


def test_validation_rows_judge_the_joined_network(linear):
    X, y = linear
    model = regressor(loss="absolute_error", n_members=2, hidden_layer_sizes=8, b_M=3)
    model.fit(X[:200], y[:200], X_val=X[200:], y_val=y[200:])
    error = np.abs(model.predict(X[200:]) - y[200:]).mean() / model.target_scale_[0]
    assert error == pytest.approx(-model.best_validation_score_, rel=1e-3)


@pytest.mark.parametrize(
    "settings",
    [
        {"early_stopping": True},
        {"ema_decay": 0.9, "b_M": None},
        {"lambda_grad": 0.001},
        {"loss": "poisson"},
    ],
    ids=str,
)
def test_members_take_other_settings_on_sparse_rows_too(linear, settings):
    X, y = linear[0], np.exp(linear[1] / 8)
    wide_enough = {"n_members": 2, "hidden_layer_sizes": (32, 32), "max_iter": 60}
    dense, from_sparse = (
        quick_regressor(**wide_enough | settings).fit(form(X), y)
        for form in (np.asarray, sparse.csr_array)
    )
    assert dense.score(X, y) > 0.7
    assert_array_equal(from_sparse.predict(X), dense.predict(X))


@pytest.mark.parametrize("n_rows", [1, 2, 10])
def test_more_members_than_rows_can_fill(linear, n_rows):
    X, y = linear[0][:n_rows], linear[1][:n_rows]
    assert np.isfinite(quick_regressor(n_members=4).fit(X, y).predict(linear[0])).all()


@pytest.mark.parametrize(
    ("settings", "groups", "cause"),
    [
        ({"n_members": 2, "solver": "lbfgs"}, None, "set it to 1"),
        ({"n_members": 2, "module": torch.nn.Linear(3, 1)}, None, "set it to 1"),
        ({"cv": 1}, None, "cv"),
        ({"cv": []}, None, "cv yields no split"),
        ({"cv": [([0, 1], [300])]}, None, "positions of X's rows"),
        ({"cv": [(np.arange(300), np.arange(0))]}, None, "others to hold out"),
        ({"cv": GroupKFold(2)}, None, "groups"),
        ({}, [1, 2], r"groups must have shape \(300,\)"),
    ],
)
def test_refusals(linear, settings, groups, cause):
    with pytest.raises(ValueError, match=cause):
        quick_regressor(**settings).fit(*linear, groups=groups)
