"""Fits on a CUDA device, held to the CPU's."""

import pickle
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from helpers import (
    SOLVERS,
    classifier,
    quick_classifier,
    quick_regressor,
    regressor,
    short_fits,
)
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from skorch.callbacks import EarlyStopping, LRScheduler

from skrobust import WideResNet, bound_report, nn, robustness
from skrobust._fit.backends.torch import backend
from skrobust._model.losses import REGRESSION_LOSSES

pytestmark = [
    short_fits,
    pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device"),
]

# 300 rows make batches of two sizes.
SHORT = {"b_M": 3, "max_iter": 8, "batch_size": 64}
MEMBERS = {"n_members": 3, "hidden_layer_sizes": (24, 24)}


@pytest.fixture
def devices(monkeypatch):
    """The type of the device that each of torch's stages trains on."""
    seen, flatten = [], backend.flatten

    def spy(module, *arguments):
        flat = flatten(module, *arguments)
        seen.append(flat.values.device.type)
        return flat

    monkeypatch.setattr(backend, "flatten", spy)
    return seen


def outputs(model, X):
    return getattr(model, "decision_function", model.predict)(X)


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
def test_cuda_agrees_with_the_cpu_and_loads_there(linear, solver, container, devices):
    X, y = container(linear[0]), linear[1]
    on_cpu = quick_regressor(device="cpu", solver=solver, **SHORT).fit(X, y)
    on_gpu = quick_regressor(device="cuda", solver=solver, **SHORT).fit(X, y)
    assert devices[-1] == "cuda"
    assert_allclose(on_gpu.predict(X), on_cpu.predict(X), atol=0.02)
    loaded = pickle.loads(pickle.dumps(on_gpu))
    assert next(loaded.net_.module_.parameters()).is_cpu
    assert_allclose(loaded.predict(X), on_gpu.predict(X), atol=1e-10)


@pytest.mark.parametrize("loss", REGRESSION_LOSSES)
def test_members_agree_with_the_cpu_under_each_loss(linear, loss):
    X, y, weight = linear[0], np.exp(linear[1] / 5), 1 + np.arange(300) % 3
    on_cpu, on_gpu = (
        regressor(device=device, loss=loss, **SHORT, **MEMBERS).fit(X, y, weight)
        for device in ("cpu", "cuda")
    )
    assert np.abs(on_gpu.predict(X) - on_cpu.predict(X)).mean() < 0.01


@pytest.mark.parametrize(
    ("make", "settings"),
    [
        (quick_regressor, {"ema_decay": 0.9, "weight_decay": 0.1}),
        (quick_regressor, {"solver": "sgd", "loss": "tukey", **MEMBERS}),
        (quick_regressor, {"loss_scale": 0.5, "lambda_grad": 0.1}),
        (quick_regressor, {"early_stopping": True, "activation": "tanh"}),
        (quick_classifier, MEMBERS),
        (quick_classifier, {"mixup": 0.5, "loss": "gce", "label_smoothing": 0.1}),
        (quick_classifier, {"wasserstein_radius": 0.1, "class_weight": {0: 3}}),
        (quick_classifier, {"transport_norm": "l1", "perturbation_scale": [1, 0, 2]}),
    ],
)
def test_each_option_trains_as_on_the_cpu(blobs, make, settings):
    # The devices draw different noise.
    quiet = {"augment": None} if make is quick_classifier else {}
    on_cpu, on_gpu = (
        make(device=device, **SHORT, **settings, **quiet).fit(*blobs)
        for device in ("cpu", "cuda")
    )
    assert np.abs(outputs(on_gpu, blobs[0]) - outputs(on_cpu, blobs[0])).mean() < 0.01
    assert_allclose(on_gpu.loss_curve_, on_cpu.loss_curve_, rtol=0.01)


def test_a_wide_resnet_learns(images):
    model = quick_classifier(
        module=WideResNet(10, 1), augment=nn.FlipAndCrop(1), ema_decay=0.9
    )
    model.set_params(device="cuda", batch_size=32, max_iter=30).fit(*images)
    assert pickle.loads(pickle.dumps(model)).score(*images) > 0.9


def test_a_users_module_and_callbacks_train_there(linear, devices):
    callbacks = [EarlyStopping(), LRScheduler("StepLR", step_size=2)]
    for settings in ({"module": torch.nn.Linear(3, 1)}, {"callbacks": callbacks}):
        quick_regressor(device="cuda", **settings).fit(*linear)
    assert set(devices) == {"cuda"}


@pytest.mark.parametrize(
    ("make", "settings"),
    [
        (quick_regressor, MEMBERS),
        (quick_classifier, MEMBERS),
        (quick_classifier, {"mixup": 0.5}),
    ],
)
def test_the_host_waits_no_more_often_in_a_longer_epoch(blobs, make, settings):
    def count_waits(batch_size):
        model = make(device="cuda", b_M=3, max_iter=6, batch_size=batch_size)
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            torch.cuda.set_sync_debug_mode("warn")
            try:
                model.set_params(**settings).fit(*blobs)
            finally:
                torch.cuda.set_sync_debug_mode("default")
        return sum("synchronizing CUDA" in str(one.message) for one in caught)

    count_waits(100)
    assert 0 < count_waits(5) <= count_waits(100)


@pytest.mark.parametrize("make", [regressor, classifier])
def test_a_default_fit_is_good_repeatable_and_reported_on(blobs, linear, make, devices):
    X, y = linear if make is regressor else blobs
    model = make(device="cuda").fit(X[:200], y[:200])
    assert model.score(X[200:], y[200:]) > 0.85
    again = make(device="cuda").fit(X[:200], y[:200])
    assert_allclose(outputs(again, X), outputs(model, X), atol=1e-6)
    loaded = pickle.loads(pickle.dumps(model))
    here, there = (bound_report(m, X[200:], y[200:]).terms_ for m in (loaded, model))
    assert there == pytest.approx(here, rel=1e-4, nan_ok=True)
    assert_allclose(
        robustness.fgsm(model, X, y, 0.1), robustness.fgsm(loaded, X, y, 0.1)
    )
    devices.clear()
    loaded.partial_fit(X, y)
    assert devices == ["cuda"]


def test_rows_that_do_not_fit_the_device_give_the_same_model(linear, monkeypatch):
    expected = regressor(device="cuda", **SHORT, **MEMBERS).fit(*linear)
    monkeypatch.setattr(backend, "has_room", lambda *_: False)
    model = regressor(device="cuda", **SHORT, **MEMBERS).fit(*linear)
    assert_array_equal(model.predict(linear[0]), expected.predict(linear[0]))


def test_fits_in_threads_are_the_serial_ones(blobs):
    def fit(seed):
        model = classifier(device="cuda", random_state=seed, **SHORT, **MEMBERS)
        return model.fit(*blobs).decision_function(blobs[0])

    with ThreadPoolExecutor(4) as pool:
        together = list(pool.map(fit, range(8)))
    assert_allclose(together, list(map(fit, range(8))), atol=1e-6)


def test_repeated_fits_hold_no_more_memory(linear):
    def reserved_after(n_fits):
        for _ in range(n_fits):
            quick_regressor(device="cuda", **SHORT).fit(*linear)
        return torch.cuda.memory_reserved()

    assert reserved_after(2) + 2**22 >= reserved_after(10)
