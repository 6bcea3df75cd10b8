"""Bounds that must hold for any weights."""

import math

import numpy as np
import pytest
import torch
from helpers import SEED, classifier, regressor, short_fits
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.nn import functional as F

from skrobust import bound_report
from skrobust._estimators.base import fitted_model
from skrobust.robustness import input_gradient_norms, projected_gradient_attack

pytestmark = short_fits

NETWORKS = st.fixed_dictionaries(
    {
        "hidden_layer_sizes": st.lists(st.integers(1, 6), max_size=3),
        "activation": st.sampled_from(["relu", "leaky_relu", "identity"]),
        "fit_intercept": st.booleans(),
        "standardize": st.booleans(),
        "encoding_bins": st.sampled_from([None, 3]),
        "random_state": st.integers(SEED, SEED + 10**6),
    }
)
GEOMETRIES = st.fixed_dictionaries(
    {
        "wasserstein_order": st.sampled_from([1.5, 2, 4, math.inf]),
        "transport_norm": st.sampled_from(["l2", "linf", "l1"]),
        "perturbation_scale": st.sampled_from([None, [0, 3, 0.5]]),
    }
)
TASKS = st.sampled_from(["binary", "multiclass", "multilabel"])


def with_random_weights(make, network, task, **extra):
    rng = np.random.default_rng(network["random_state"])
    X = rng.normal(size=(30, 3)) * [1, 5, 0.2]
    y = {
        "regression": rng.normal(size=30),
        "binary": np.arange(30) % 2,
        "multiclass": np.arange(30) % 3,
        "multilabel": rng.integers(2, size=(30, 2)),
    }[task]
    model = make(max_iter=1, b_M=None, **network, **extra).fit(X, y)
    for parameter in model.net_.module_.parameters():
        parameter.data.copy_(
            torch.tensor(rng.normal(size=parameter.shape) * rng.lognormal())
        )
    return model, X, y


@given(NETWORKS, st.sampled_from([1e-3, 1, 100]))
def test_no_prediction_leaves_the_envelope(network, size):
    model, X, y = with_random_weights(regressor, network, "regression")
    report = bound_report(model, X, y)
    prediction, norm, envelope, _ = report.transform(size * X).T
    scaled = np.abs(prediction - model.target_center_) / model.target_scale_
    assert (scaled <= envelope * (1 + 1e-9) + 1e-12).all()
    assert (scaled <= report.terms_["B_uniform"] * norm + 1e-12).all()


def log_losses(logits, y):
    y = torch.tensor(y)
    if y.ndim == 1:
        return F.cross_entropy(logits, y, reduction="none")
    each = F.binary_cross_entropy_with_logits(logits, y.double(), reduction="none")
    return each.sum(dim=1)


def risks_before_and_after_a_step(model, X, y, radius, unit, geometry):
    """Take the feasible step that theory.md gives for the lower bound."""
    module, X, unit = (
        model.to_torch(),
        torch.tensor(X, requires_grad=True),
        torch.tensor(unit),
    )
    before = log_losses(module(X), y)
    gradient = torch.autograd.grad(before.sum(), X)[0] * unit
    direction = {
        "l2": F.normalize(gradient),
        "linf": gradient.sign(),
        "l1": gradient.sign() * F.one_hot(gradient.abs().argmax(dim=1), 3),
    }[geometry["transport_norm"]]
    order = geometry["wasserstein_order"]
    lengths = (gradient * direction).sum(dim=1) ** (1 / (order - 1))
    lengths = (lengths / (lengths**order).mean() ** (1 / order)).nan_to_num()
    after = log_losses(module(X + radius * lengths[:, None] * direction * unit), y)
    return before.mean().item(), after.mean().item()


@settings(max_examples=40)
@given(NETWORKS, GEOMETRIES, TASKS, st.floats(0, 2))
def test_the_bracket_is_ordered_and_no_slope_exceeds_the_constant(
    network, geometry, task, radius
):
    model, X, y = with_random_weights(
        classifier, network, task, wasserstein_radius=0.1, **geometry
    )
    report = bound_report(model, X, y, radius=radius)
    terms = report.terms_
    unit = model.input_scale_ * (geometry["perturbation_scale"] or 1)
    before, after = risks_before_and_after_a_step(model, X, y, radius, unit, geometry)
    assert terms["empirical_risk"] == pytest.approx(before)
    assert max(before, after) * (1 - 1e-6) <= terms["worst_case_lower"]
    assert terms["worst_case_lower"] <= terms["worst_case_upper"] * (1 + 1e-9)
    dual = {"l2": "l2", "linf": "l1", "l1": "linf"}[geometry["transport_norm"]]
    assert input_gradient_norms(model, X, y, norm=dual, scale=unit).max() <= terms[
        "lipschitz"
    ] * (1 + 1e-9)


@settings(max_examples=10)
@given(st.integers(0, 10**6), st.sampled_from(["binary", "multiclass"]))
def test_a_linear_model_attains_the_constant_and_the_upper_bound(seed, task):
    """On deep networks both have so much slack that a wrong factor would pass."""
    network = {"hidden_layer_sizes": (), "standardize": False, "random_state": seed}
    order = {"wasserstein_radius": 0.1, "wasserstein_order": 1.5}
    model, _, y = with_random_weights(classifier, network, task, **order)
    # Far out, a wrong row's loss rises at the full slope between two logits.
    far = 1e4 * np.random.default_rng(seed).normal(size=(300, 3))
    y = np.resize(y, 300)
    terms = bound_report(model, far, y, radius=0.5).terms_
    steepest = input_gradient_norms(model, far, y, scale=1).max()
    assert terms["lipschitz"] == pytest.approx(steepest)
    rise = terms["worst_case_upper"] - terms["empirical_risk"]
    assert rise == pytest.approx(0.5 * steepest)


@given(
    NETWORKS,
    TASKS,
    st.sampled_from(["l2", "linf"]),
    st.sampled_from([None, [0, 3, 0.5]]),
)
def test_no_attack_inside_a_certified_radius_changes_a_prediction(
    network, task, norm, mobility
):
    model, X, y = with_random_weights(
        classifier, network, task, transport_norm=norm, perturbation_scale=mobility
    )
    radii, predicted = bound_report(model, X, y).transform(X)[:, -1], model.predict(X)
    for radius in np.quantile(radii, [0.2, 0.7], method="lower") * (1 - 1e-6):
        unit = model.input_scale_ * (mobility or 1)
        attacked = projected_gradient_attack(
            model, X, predicted, radius, norm=norm, scale=unit, n_steps=8
        )
        assert (model.predict(attacked) == predicted)[radii > radius].all()


@settings(max_examples=15)
@given(st.integers(0, 10**6), TASKS)
def test_a_linear_models_certified_radius_is_exact(seed, task):
    network = {"hidden_layer_sizes": (), "standardize": False, "random_state": seed}
    model, X, y = with_random_weights(classifier, network, task)
    radius = bound_report(model, X, y).transform(X[:1])[0, -1]
    weights, logits = (
        fitted_model(model).network.layers()[0][0].T,
        np.atleast_1d(model.decision_function(X[:1])[0]),
    )
    if task == "multiclass":
        rivals = np.arange(3) != logits.argmax()
        weights, logits = (
            (weights - weights[logits.argmax()])[rivals],
            (logits - logits.max())[rivals],
        )
    assert math.isclose(
        radius, np.min(np.abs(logits) / np.linalg.norm(weights, axis=1))
    )
