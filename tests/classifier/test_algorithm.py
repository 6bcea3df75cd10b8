"""The penalty, the surrogate and the perturbations, as the estimator uses them."""

import math
import pickle

import numpy as np
import pandas as pd
import pytest
import torch
from helpers import (
    SEED,
    SOLVERS,
    classifier,
    largest_norm,
    quick_classifier,
    short_fits,
)
from numpy.testing import assert_allclose, assert_array_equal
from scipy import optimize, sparse, special, stats
from sklearn.metrics import roc_auc_score
from skorch.callbacks import EpochScoring

from skrobust import nn
from skrobust._fit.perturbation import Perturbation
from skrobust._fit.rows import Batch
from skrobust.robustness import input_gradient_norms

pytestmark = short_fits


@pytest.mark.parametrize(
    ("settings", "penalty"),
    [
        ({"lambda_grad": 0.3}, lambda w, misfit: 0.3 * w @ w * np.mean(misfit**2)),
        (
            {"wasserstein_radius": 0.2, "wasserstein_order": 1.5},
            lambda w, misfit: 0.2 * np.linalg.norm(w) * stats.pmean(misfit, 3),
        ),
        (
            {
                "wasserstein_radius": 0.1,
                "wasserstein_order": math.inf,
                "transport_norm": "linf",
            },
            lambda w, misfit: 0.1 * np.abs(w).sum() * misfit.mean(),
        ),
        (
            {"lambda_grad": 0.3, "perturbation_scale": [2, 0, 1]},
            lambda w, misfit: 0.3 * (4 * w[0] ** 2 + w[2] ** 2) * np.mean(misfit**2),
        ),
    ],
)
def test_a_linear_model_minimises_the_closed_form(linear, settings, penalty):
    X = linear[0]
    y = linear[1] + 3 * np.random.default_rng(SEED).normal(size=300) > 0

    def objective(w):
        risk = np.logaddexp(0, np.where(y, -1, 1) * (X @ w)).mean()
        return risk + penalty(w, np.abs(special.expit(X @ w) - y))

    best = optimize.minimize(objective, np.ones(3))
    model = classifier(
        hidden_layer_sizes=(),
        solver="lbfgs",
        alpha=0,
        tol=1e-8,
        b_M=None,
        standardize=False,
        fit_intercept=False,
        **settings,
    ).fit(X, y)
    assert_allclose(model.coefs_[0][:, 0], best.x, atol=1e-3)
    assert model.loss_ == pytest.approx(best.fun)


@pytest.mark.parametrize("settings", [{"lambda_grad": 1}, {"wasserstein_radius": 0.6}])
def test_the_penalty_flattens_the_loss(blobs, settings):
    # A tighter ball would flatten the plain model too.
    shared = {"hidden_layer_sizes": (16, 16), "b_M": 10, "max_iter": 60}
    plain, robust = (
        classifier(**shared, **s).fit(*blobs) for s in ({"lambda_grad": 0}, settings)
    )
    steepest = [
        np.quantile(input_gradient_norms(m, *blobs), 0.99) for m in (plain, robust)
    ]
    assert steepest[1] < steepest[0] / 2


def perturbed(batch, mixup=None, augment=(), smoothing=0.0, scale=None):
    perturb = Perturbation(augment, mixup, smoothing, max(batch.y.shape[1], 2))
    scale = None if scale is None else torch.tensor(scale)
    generators = np.random.default_rng(0), torch.Generator().manual_seed(0)
    return perturb.smoothed(perturb.moved(batch, scale, *generators))


def test_mixup_moves_rows_and_labels_alike_by_a_folded_beta():
    own = torch.eye(2000).double()
    X, y, *_ = perturbed(Batch(own, own, None), mixup=(0.5, 0.5))
    assert torch.equal(X, y)
    assert_allclose(y.sum(1), 1)
    folded = stats.kstest(
        y.diagonal().numpy(), lambda g: 2 * stats.beta.cdf(g, 0.5, 0.5) - 1
    )
    assert folded.pvalue > 0.01


def test_under_mixup_each_label_keeps_its_own_weight():
    own, weight = torch.eye(6).double(), torch.arange(1.0, 7).double()
    mixed = perturbed(Batch(own, own, weight), mixup=(2, 2))
    assert_allclose(mixed.weight[:, None] * mixed.y, mixed.X * weight)


def test_a_fixed_column_stays_and_another_moves_in_proportion():
    batch = Batch(
        torch.arange(15.0).reshape(5, 3).double(), torch.ones(5, 1).double(), None
    )
    scale = np.array([0, 1, 0.5])
    shifted = perturbed(batch, augment=[lambda X, _: X.add_(2)], scale=scale)
    assert_allclose(shifted.X - batch.X, [[0, 2, 1]] * 5)
    mixed = perturbed(batch, mixup=(1, 1), scale=scale)
    assert (mixed.X != batch.X).any(0).tolist() == [False, True, True]


@pytest.mark.parametrize(
    ("settings", "noise"),
    [
        ({}, [nn.GaussianNoise(0.4, share=0.2), nn.CellReplacement(0.01)]),
        ({"lambda_grad": 0}, None),
        ({"mixup": 0.5}, None),
        ({"standardize": False}, None),
        ({"wasserstein_radius": 0.1}, None),
    ],
)
def test_automatic_noise_comes_only_with_the_penalty_on_a_table(blobs, settings, noise):
    automatic, explicit = (
        quick_classifier(augment=augment, **settings)
        .fit(*blobs)
        .predict_proba(blobs[0])
        for augment in ("auto", noise)
    )
    assert_array_equal(automatic, explicit)


def test_label_smoothing():
    smooth = [
        perturbed(Batch(y, y, None), smoothing=0.3).y
        for y in (torch.eye(3), torch.ones(1, 1))
    ]
    assert_allclose(smooth[0][0], [0.8, 0.1, 0.1], rtol=1e-6)
    assert_allclose(smooth[1], 0.85, rtol=1e-6)


def test_perturbation_scale_takes_column_names(blobs):
    X, y = pd.DataFrame(blobs[0], columns=list("abc")), blobs[1]
    scales = {"b": 0}, [1, 0, 1], pd.Series({"c": 1, "b": 0})
    first, *others = (
        quick_classifier(perturbation_scale=s).fit(X, y).predict_proba(X)
        for s in scales
    )
    for other in others:
        assert_array_equal(other, first)
    with pytest.raises(ValueError, match=r"perturbation_scale names \['d'\]"):
        classifier(perturbation_scale={"d": 0}).fit(X, y)


CHANGES = {
    "loss": ("gce", {}),
    "lambda_grad": (0.5, {}),
    "encoding_bins": (4, {}),
    "wasserstein_radius": (0.1, {}),
    "wasserstein_order": (math.inf, {"wasserstein_radius": 0.3}),
    "transport_norm": ("l1", {}),
    "perturbation_scale": (3, {}),
    "mixup": ((0.5, 2), {}),
    "augment": ([nn.GaussianNoise(), nn.CellReplacement()], {}),
    "label_smoothing": (0.1, {}),
    "class_weight": ({0: 3}, {}),
}


@pytest.mark.parametrize("name", CHANGES)
def test_every_parameter_of_its_own_changes_the_fit(blobs, name):
    X, y = blobs
    value, context = CHANGES[name]
    model = quick_classifier(**context).fit(X, y)
    before = model.predict_proba(X)
    after = model.set_params(**{name: value}).fit(X, y).predict_proba(X)
    assert np.abs(after - before).max() > 1e-3
    with pytest.raises((TypeError, ValueError), match=name):
        model.set_params(**{name: "nonsense"}).fit(X, y)


def test_every_parameter_and_fitted_attribute_is_documented(blobs):
    model = quick_classifier().fit(*blobs)
    for name in vars(model):
        assert name.startswith("_") or f"\n{name} : " in model.__doc__, name


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"wasserstein_radius": 0.1, "lambda_grad": 0.1}, "only one of them"),
        ({"wasserstein_order": 1}, "wasserstein_order"),
        ({"solver": "lbfgs", "mixup": 0.5}, "are random"),
        ({"solver": "lbfgs", "augment": nn.GaussianNoise()}, "are random"),
        ({"augment": lambda X, _: X[:, 0]}, "augment must return"),
    ],
)
def test_refusals(blobs, settings, cause):
    with pytest.raises(ValueError, match=cause):
        classifier(**settings).fit(*blobs)


@pytest.mark.parametrize("solver", SOLVERS)
def test_the_ball_holds(blobs, solver):
    assert (
        0.45 < largest_norm(quick_classifier(b_M=0.5, solver=solver).fit(*blobs)) <= 0.5
    )


def test_perturbed_training_is_seeded_saved_and_alike_on_sparse_data_with_blanks(blobs):
    X, y = np.where(blobs[0] > 2, np.nan, blobs[0]), blobs[1]
    settings = {"mixup": 0.5, "augment": nn.GaussianNoise(), "ema_decay": 0.9}
    state = torch.get_rng_state()
    model = quick_classifier(**settings).fit(X, y)
    other = pickle.loads(
        pickle.dumps(quick_classifier(**settings).fit(sparse.csr_array(X), y))
    )
    assert_array_equal(
        other.partial_fit(X, y).predict_proba(X),
        model.partial_fit(X, y).predict_proba(X),
    )
    assert torch.equal(torch.get_rng_state(), state)


@pytest.mark.parametrize("n_classes", [2, 3])
def test_to_torch_gives_one_logit_a_class(blobs, n_classes):
    X, y = blobs[0], blobs[1] % n_classes
    model = quick_classifier().fit(X, y)
    logits = model.to_torch()(torch.tensor(X)).detach()
    assert_allclose(logits.softmax(1), model.predict_proba(X))


def test_skorchs_scoring_sees_a_classifier(blobs):
    X, y = blobs[0], blobs[1] > 0
    scorers = [
        EpochScoring(name, lower_is_better=False) for name in ("accuracy", "roc_auc")
    ]
    model = quick_classifier(callbacks=scorers).fit(
        X[:200], y[:200], X_val=X[200:], y_val=y[200:]
    )
    last = model.net_.history[-1]
    assert last["accuracy"] == model.score(X[200:], y[200:])
    assert last["roc_auc"] == pytest.approx(
        roc_auc_score(y[200:], model.decision_function(X[200:]))
    )
