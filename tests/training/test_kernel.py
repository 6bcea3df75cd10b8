"""The kernel's steps are autograd's, and its random draws are as they are described."""

from dataclasses import replace
from unittest import mock

import numpy as np
import pandas as pd
import pytest
import torch
from helpers import SEED, classifier, regressor, short_fits
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import sparse, stats
from torch.nn import functional as F

from skrobust import nn
from skrobust._estimators import base
from skrobust._fit.backends.kernel import batches
from skrobust._fit.backends.kernel import settings as kernel_settings
from skrobust._fit.backends.kernel.compiling import entry_point
from skrobust._fit.backends.kernel.steps import take_steps
from skrobust._fit.backends.torch.step import Dropout
from skrobust._fit.kinds import Kind
from skrobust._model.losses import REGRESSION_LOSSES
from skrobust._model.perceptron import ACTIVATIONS

pytestmark = [short_fits, pytest.mark.filterwarnings("ignore:loss=.* never predicts")]
# Shrinking a failure would take minutes of fits.
PHASES = [Phase.generate]
N_ROWS = 60


def inputs(form, rng):
    X = rng.normal(size=(N_ROWS, 6))
    X[:, 3:] *= rng.random((N_ROWS, 3)) < 0.15
    X[::7, 1] = np.nan
    if form == "table":
        return pd.DataFrame(X).add_prefix("x").assign(c=rng.choice([*"abcdef"], N_ROWS))
    return sparse.csr_array(X) if form == "sparse" else X


def options(**choices):
    return st.fixed_dictionaries(
        {name: st.sampled_from(list(values)) for name, values in choices.items()}
    )


SHARED = options(
    activation=ACTIVATIONS,
    hidden_layer_sizes=[(), (6,), (10, 4, 6), (150, 20)],
    n_members=[1, 2],
    fit_intercept=[True, False],
    encoding_bins=[None, 4, 20],
    solver=["sgd", "adam"],
    nesterovs_momentum=[True, False],
    b_M=[None, 0.8],
    alpha=[0, 0.5],
    weight_decay=[0, 0.3],
    ema_decay=[None, 0.5],
    # Unclipped, a quartile can lie on a knot, where a slope is a matter of convention.
    clip_inputs=[3, 50],
)
FORMS = st.sampled_from(["dense", "sparse", "table"])
SEEDS = st.integers(0, 1000)


def assert_both_agree(model, X, y, weight, **kind):
    """One batch trains in float64. The second call goes on from the first's memory."""
    model.set_params(max_iter=2, learning_rate_init=0.01, epsilon=1e-3)
    train, fits = base.train, []

    def with_plan(given, start, *rest):
        groups = np.arange(start.feature_map.scaling.input_shape[0]) // 2
        return train(
            replace(given, input_groups=groups, kind=Kind(**kind)), start, *rest
        )

    for is_for_kernel in (True, False):
        with (
            mock.patch("skrobust._fit.backends.is_for_kernel") as choice,
            mock.patch.object(base, "train", with_plan),
        ):
            choice.return_value = is_for_kernel
            model.fit(X, y, weight).partial_fit(X, y, weight)
        fits.append([*model.coefs_, *model.intercepts_, model.loss_curve_])
    for ours, theirs in zip(*fits, strict=True):
        assert_allclose(ours, theirs, rtol=1e-7, atol=1e-9)


@pytest.mark.parametrize("loss", REGRESSION_LOSSES)
@settings(max_examples=10, phases=PHASES)
@given(SHARED, options(lambda_grad=[0.3, 0], power=[1.5, 1, 2]), FORMS, SEEDS)
def test_a_regressors_steps_are_autograds(loss, shared, own, form, seed):
    rng = np.random.default_rng(seed)
    y = rng.gamma(2, size=(N_ROWS, 1 + seed % 2))
    y[:5] *= own["power"] == 2
    weight = rng.integers(1, 4, N_ROWS) if seed % 3 else None
    model = regressor(loss=loss, quantile=0.8, **shared, **own)
    if seed % 5 == 0:
        model.set_params(monotonic_cst=[1, 0, -1, 0, 1, 0] + [0] * (form == "table"))
    assert_both_agree(model, inputs(form, rng), y, weight, lasso=0.2 * (seed % 4 == 0))


@pytest.mark.parametrize("labels", ["binary", "classes", "multilabel"])
@pytest.mark.parametrize(
    "penalty",
    [
        {"lambda_grad": 0},
        {"lambda_grad": "auto"},
        {"lambda_grad": 0.3},
        {"wasserstein_radius": 0.2, "wasserstein_order": 3},
        {"wasserstein_radius": 0.2, "wasserstein_order": np.inf},
    ],
    ids=str,
)
@settings(max_examples=6, phases=PHASES)
@given(
    SHARED,
    options(
        loss=["gce", "log_loss"],
        transport_norm=["l2", "l1", "linf"],
        mixup=[None, 0.7],
        label_smoothing=[0, 0.2],
    ),
    FORMS,
    SEEDS,
)
def test_a_classifiers_steps_are_autograds(labels, penalty, shared, own, form, seed):
    rng = np.random.default_rng(seed)
    y = rng.permutation(N_ROWS) % (2 if labels == "binary" else 4)
    y = rng.integers(2, size=(N_ROWS, 3)) if labels == "multilabel" else y
    weight = rng.integers(1, 4, N_ROWS) if seed % 3 else None
    scale = [1, 0, 2, 0.5, 0, 1] + [0] * (form == "table") if seed % 2 else None
    model = classifier(
        augment=None, perturbation_scale=scale, **shared, **own, **penalty
    )
    assert_both_agree(model, inputs(form, rng), y, weight)


@pytest.mark.parametrize("activation", ACTIVATIONS)
def test_dropout_is_autograds_under_the_same_mask(monkeypatch, activation):
    mask, for_training = np.resize([0, 2.0, 2.0], 16), kernel_settings.for_training

    def with_one_mask(*arguments):
        problem = for_training(*arguments)
        assert problem.net.masks.mean() == pytest.approx(1, abs=0.06)
        assert set(problem.net.masks) == {0, 2}
        return problem._replace(net=problem.net._replace(masks=mask))

    monkeypatch.setattr(kernel_settings, "for_training", with_one_mask)
    monkeypatch.setattr(Dropout, "__call__", lambda _, v: v * torch.tensor(mask))
    rng = np.random.default_rng(SEED)
    model = regressor(
        hidden_layer_sizes=(16, 16), activation=activation, lambda_grad=0.3, b_M=3
    )
    X, y = inputs("table", rng), rng.normal(size=N_ROWS)
    assert_both_agree(model, X, y, None, dropout=0.5)


def test_the_penalty_is_the_mean_over_rows_taken_one_by_one(blobs):
    X, y = blobs[0][:9], np.arange(9) % 3
    plain = {"standardize": False, "b_M": None, "alpha": 0, "momentum": 0}
    model = classifier(
        hidden_layer_sizes=6,
        solver="sgd",
        learning_rate="constant",
        max_iter=1,
        **plain,
    )
    module = model.set_params(lambda_grad=0.7).fit(X, y).net_.module_
    total = 0
    for row, label in zip(torch.tensor(X), torch.tensor(y), strict=True):
        row = row[None].requires_grad_()
        loss = F.cross_entropy(module(row), label[None])
        (gradient,) = torch.autograd.grad(loss, row, create_graph=True)
        total += (loss + 0.7 * gradient.square().sum()) / 9
    (expected,) = torch.autograd.grad(total, module.layers[0].weight)
    before = model.coefs_[0]
    step = before - model.partial_fit(X, y).coefs_[0]
    assert_allclose(step, model.learning_rate_init * expected.T, atol=1e-12)
    assert model.loss_ == pytest.approx(total.item())


def augmented(X, kind, share, deviation=0.0, weights=None):
    """The parts of the kernel also run as Python."""
    rng, X = np.random.default_rng(SEED), X.copy()
    kinds, scale = np.array([[kind, share, deviation]]), np.array([1, 0, 0.5])
    noise = batches.Noise(kinds, scale, rng.normal(size=8192), 20.0)
    weights = np.ones(len(X)) if weights is None else weights
    with np.errstate(over="ignore"):
        batches.augment(noise, X, weights, len(X), np.array([SEED], np.uint64))
    return X


def test_noise_reaches_its_share_of_light_rows_and_is_normal():
    weights = np.where(np.arange(4000) < 3000, 1, 50)
    noise = augmented(np.zeros((4000, 3)), batches.GAUSSIAN, 0.3, 2.0, weights)
    assert not noise[3000:].any()
    assert not noise[:, 1].any()
    noisy = noise[noise.any(axis=1)]
    assert len(noisy) == pytest.approx(900, abs=100)
    assert stats.kstest(noisy[:, 0] / 2, "norm").pvalue > 1e-4
    assert stats.kstest(noisy[:, 2], "norm").pvalue > 1e-4


@pytest.mark.parametrize("share", [0.1, 0.9])
def test_replaced_cells_are_uniform_over_their_columns_range(share):
    X = np.zeros((4000, 3))
    X[:2] = [[-1], [3]]
    wild = augmented(X, batches.REPLACEMENT, share)[2:]
    assert_allclose((wild != 0).mean(axis=0), [share, 0, share], atol=0.02)
    assert stats.kstest(wild[wild[:, 0] != 0, 0], "uniform", (-1, 4)).pvalue > 1e-4


@pytest.mark.parametrize("augment", [nn.GaussianNoise(2.0), nn.CellReplacement(1.0)])
def test_noise_costs_both_back_ends_the_same(blobs, monkeypatch, augment):
    model = classifier(hidden_layer_sizes=8, b_M=5, max_iter=60, augment=augment)
    ours = np.mean(model.fit(*blobs).loss_curve_[-20:])
    monkeypatch.setattr("skrobust._fit.backends.is_for_kernel", lambda *_: False)
    assert ours == pytest.approx(np.mean(model.fit(*blobs).loss_curve_[-20:]), rel=0.1)


def test_each_dtype_has_one_signature(linear, blobs):
    regressor(max_iter=2).fit(*linear).partial_fit(linear[0][:9], linear[1][:9])
    X = np.asfortranarray(blobs[0], np.float32)
    X.flags.writeable = False
    classifier(max_iter=2, standardize=False, mixup=1).fit(X, blobs[1], blobs[1] + 1)
    for dtype in (np.float32, np.float64):
        assert len(entry_point(take_steps, np.dtype(dtype)).signatures) == 1


@pytest.mark.parametrize("penalty", [{"lambda_grad": 0.1}, {"wasserstein_radius": 0.1}])
def test_rows_whose_gradients_are_too_small_to_square(penalty):
    X = np.linspace(-300, 300, 400)[:, None]
    model = classifier(hidden_layer_sizes=8, standardize=False, max_iter=30, **penalty)
    assert model.fit(X, X[:, 0] > 0).score(X, X[:, 0] > 0) > 0.95


@pytest.mark.parametrize("q", [0, 0.7])
@pytest.mark.parametrize(
    ("n_outputs", "multilabel"), [(1, False), (3, False), (3, True)]
)
def test_the_public_derivatives_of_the_log_loss_are_autograds(q, n_outputs, multilabel):
    drawn = np.random.default_rng(SEED).normal(size=(3, 9, n_outputs))
    logits, target, direction = map(torch.tensor, drawn)
    target = target.sigmoid() if multilabel or n_outputs == 1 else target.softmax(1)
    loss = nn.CrossEntropyLoss(q, multilabel=multilabel)
    total = loss(logits.requires_grad_(), target).sum()
    (gradient,) = torch.autograd.grad(total, logits, create_graph=True)
    (curvature,) = torch.autograd.grad(gradient, logits, direction)
    torch.testing.assert_close(loss.gradient(logits, target), gradient)
    torch.testing.assert_close(loss.curvature(logits, target, direction), curvature)


@pytest.mark.parametrize("name", REGRESSION_LOSSES)
def test_the_public_gradient_of_a_regression_loss_is_autograds(name):
    outputs, y = map(
        torch.tensor, np.random.default_rng(SEED).gamma(2, size=(2, 30, 2))
    )
    loss = REGRESSION_LOSSES[name]()
    (expected,) = torch.autograd.grad(loss(outputs.requires_grad_(), y).sum(), outputs)
    torch.testing.assert_close(loss.gradient(outputs, y), expected)
