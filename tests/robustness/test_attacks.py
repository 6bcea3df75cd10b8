import numpy as np
import pandas as pd
import pytest
import torch
from helpers import quick_classifier, quick_regressor, short_fits, small_classifier
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from skrobust.robustness import (
    fgsm,
    gradient_diagnostics,
    input_gradient_norms,
    projected_gradient_attack,
)

pytestmark = short_fits
LINEAR = {"hidden_layer_sizes": (), "standardize": False}


@pytest.fixture(scope="module")
def fitted(blobs):
    return small_classifier().fit(*blobs)


def margins(model, X, y):
    logits = model.decision_function(X)
    own = np.arange(3) == y[:, None]
    return logits[own] - np.where(own, -np.inf, logits).max(axis=1)


@pytest.mark.parametrize("attack", [fgsm, projected_gradient_attack])
@pytest.mark.parametrize("norm", ["l2", "linf"])
@pytest.mark.parametrize("scale", ["std", [1, 0, 2]])
@pytest.mark.parametrize("regress", [False, True])
def test_on_a_linear_model_the_attack_is_the_closed_form(
    linear, attack, norm, scale, regress
):
    X, y = linear[0] * [1, 5, 0.2], linear[1] if regress else linear[1] > 0
    model = (quick_regressor if regress else quick_classifier)(**LINEAR).fit(X, y)
    unit = X.std(axis=0) if scale == "std" else np.array(scale)
    w = model.coefs_[0][:, 0] * unit
    steepest = np.sign(w) if norm == "linf" else w / np.linalg.norm(w)
    side = np.sign(model.predict(X) - y) if regress else np.where(y, -1, 1)
    expected = X + 0.3 * side[:, None] * steepest * unit
    assert_allclose(
        attack(model, X, y, 0.3, norm=norm, scale=scale), expected, atol=1e-12
    )


@settings(max_examples=15)
@given(radius=st.floats(0, 2), norm=st.sampled_from(["l2", "linf"]))
def test_more_steps_stay_in_the_ball_and_do_no_less_harm(blobs, fitted, radius, norm):
    X, y = blobs[0][:40], blobs[1][:40]
    one, many = (
        f(fitted, X, y, radius, norm=norm, scale=1)
        for f in (fgsm, projected_gradient_attack)
    )
    assert (
        np.linalg.norm(many - X, 2 if norm == "l2" else np.inf, axis=1).max()
        <= radius + 1e-9
    )
    assert (margins(fitted, many, y) <= margins(fitted, one, y) + 1e-9).all()
    assert (margins(fitted, one, y) <= margins(fitted, X, y) + 1e-9).all()


def test_the_attack_does_as_well_as_a_dense_random_search(blobs, fitted):
    X, y = blobs[0][:50], blobs[1][:50]
    directions = np.random.default_rng(0).normal(size=(500, 3))
    directions /= np.linalg.norm(directions, axis=1, keepdims=True)
    searched = np.min([margins(fitted, X + 0.3 * d, y) for d in directions], axis=0)
    attacked = margins(fitted, projected_gradient_attack(fitted, X, y, 0.3, scale=1), y)
    assert np.mean(attacked <= searched + 1e-3) >= 0.9


def test_a_data_frame_with_blanks_and_text_labels(blobs):
    X = pd.DataFrame(np.where(blobs[0] > 2, np.nan, blobs[0]), columns=list("abc"))
    y = np.array(list("xyz"))[blobs[1]]
    model = quick_classifier().fit(X, y)
    attacked = projected_gradient_attack(model, X, y, 0.5, columns=["a", "c"])
    assert attacked.isna().equals(X.isna())
    assert attacked["b"].equals(X["b"])
    assert model.score(attacked, y) < model.score(X, y)


def test_several_labels_a_row(blobs):
    X, y = blobs[0], blobs[0] > 0
    model = small_classifier().fit(X, y)
    assert (
        model.score(projected_gradient_attack(model, X, y, 0.3), y)
        < model.score(X, y) - 0.2
    )


def test_a_torch_module_is_attacked_like_its_estimator(blobs, fitted):
    module = fitted.to_torch()
    with torch.no_grad():
        assert_array_equal(fgsm(module, *blobs, 0.2), fgsm(fitted, *blobs, 0.2))
    assert all(p.requires_grad and p.grad is None for p in module.parameters())


def test_in_a_pipeline_it_attacks_the_last_steps_inputs_and_says_so(blobs):
    X, y = blobs
    pipeline = make_pipeline(StandardScaler(), quick_classifier()).fit(9 * X, y)
    with pytest.warns(UserWarning, match="last step's inputs"):
        attacked = fgsm(pipeline, 9 * X, y, 0.2, scale=1)
    assert_array_equal(
        attacked, fgsm(pipeline[-1], pipeline[0].transform(9 * X), y, 0.2, scale=1)
    )


def test_a_model_without_gradients_is_refused_by_name(blobs):
    with pytest.raises(TypeError, match="LogisticRegression has no gradients"):
        fgsm(LogisticRegression().fit(*blobs), *blobs, 0.1)


@pytest.mark.parametrize(("norm", "order"), [("l2", 2), ("l1", 1), ("linf", np.inf)])
def test_gradient_norms_of_a_linear_model(linear, norm, order):
    X, y = linear[0], linear[1] > 0
    model = quick_classifier(**LINEAR).fit(X, y)
    slope = np.linalg.norm(model.coefs_[0][:, 0] * X.std(axis=0), order)
    expected = slope * np.abs(special.expit(model.decision_function(X)) - y)
    assert_allclose(input_gradient_norms(model, X, y, norm=norm), expected)


def test_the_rows_that_noise_breaks_have_steeper_losses(blobs, fitted):
    result = gradient_diagnostics(fitted, *blobs, "gaussian", 0.3)
    assert_array_equal(
        result.survived ^ result.broken, fitted.predict(blobs[0]) == blobs[1]
    )
    assert np.median(result.norms[result.broken]) > 2 * np.median(
        result.norms[result.survived]
    )
