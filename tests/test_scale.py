"""Limits of memory, devices and threads, and wide sparse data."""

import subprocess
import sys

import numpy as np
import pytest
import torch
from helpers import (
    SEED,
    classifier,
    quick_regressor,
    regressor,
    short_fits,
)
from numpy.testing import assert_allclose
from scipy import sparse

from skrobust._estimators.base import fitted_model
from skrobust._model.perceptron import ACTIVATIONS

pytestmark = short_fits


@pytest.mark.parametrize("make", [regressor, classifier])
def test_a_network_too_large_for_memory_is_refused_with_its_size(blobs, make):
    with pytest.raises(
        MemoryError, match=r"1,000,00\d,000,000 weights.*GB.*hidden_layer_sizes"
    ):
        make(hidden_layer_sizes=(10**6, 10**6)).fit(*blobs)


def test_a_full_device_gets_a_remedy(linear):
    def exhausting_loss(prediction, target):
        raise torch.OutOfMemoryError

    with pytest.raises(MemoryError, match="Lower batch_size"):
        regressor(loss=exhausting_loss).fit(*linear)


def test_wide_sparse_rows_predict_as_dense_ones_do():
    rng = np.random.default_rng(SEED)
    X = rng.normal(size=(300, 2000)) * (rng.random((300, 2000)) < 0.01)
    X[20:, 0], X[::9, 1] = 5 + rng.normal(size=280), np.nan
    on_sparse, on_dense = (
        quick_regressor(max_iter=2).fit(form(X), X[:, 0])
        for form in (sparse.csr_array, np.asarray)
    )
    assert_allclose(
        on_sparse.predict(sparse.csr_array(X)), on_dense.predict(X), atol=1e-10
    )
    assert fitted_model(on_sparse).summary.moments.mean_squared_input == pytest.approx(
        fitted_model(on_dense).summary.moments.mean_squared_input
    )


@pytest.mark.parametrize("activation", ACTIVATIONS)
@pytest.mark.parametrize(
    "settings", [{"n_members": 2}, {"fit_intercept": False, "encoding_bins": None}]
)
def test_a_row_predicts_alone_as_it_does_among_many(linear, activation, settings):
    X, y = linear[0], np.c_[linear[1], linear[0][:, 0]]
    model = quick_regressor(activation=activation, max_iter=2, **settings).fit(X, y)
    X = np.r_[X[:20], 5 * X[:20], [[np.nan, 1e300, 0]]]
    alone = [model.predict(row[None])[0] for row in X]
    assert_allclose(alone, model.predict(X), atol=1e-12)


@pytest.mark.parametrize("penalty", [0, 0.1])
def test_members_train_on_wide_sparse_rows_as_on_dense_ones(penalty):
    rng = np.random.default_rng(SEED)
    X = rng.normal(size=(300, 1100)) * (rng.random((300, 1100)) < 0.01)
    X[20:, 0], X[::9, 1] = 5 + rng.normal(size=280), np.nan
    settings = {"n_members": 2, "b_M": 3, "max_iter": 2, "lambda_grad": penalty}
    on_sparse, on_dense = (
        quick_regressor(solver="sgd", **settings).fit(form(X), X[:, 0])
        for form in (sparse.csr_array, np.asarray)
    )
    assert_allclose(on_sparse.coefs_[0], on_dense.coefs_[0], atol=1e-5)
    assert_allclose(
        on_sparse.predict_interval(X[:9]), on_dense.predict_interval(X[:9]), atol=0.01
    )


def test_a_fit_does_not_import_torchs_compiler():
    script = (
        "import sys, skrobust\n"
        "skrobust.WDROClassifier(max_iter=1).fit([[0], [1]], [0, 1])\n"
        "print('torch._dynamo' in sys.modules)"
    )
    command = [sys.executable, "-W", "ignore", "-c", script]
    assert subprocess.check_output(command, text=True).strip() == "False"
