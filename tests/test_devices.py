"""What the meta device, another default device and odd modules can show."""

import pickle
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from helpers import (
    SOLVERS,
    HostGenerator,
    quick_classifier,
    quick_regressor,
    short_fits,
)
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from skrobust import WideResNet, bound_report, nn, plot, robustness
from skrobust._estimators.base import fitted_model
from skrobust._fit import train
from skrobust._fit.backends.torch import devices

pytestmark = short_fits


def whole_life(make, X, y):
    model = pickle.loads(pickle.dumps(make().fit(X, y, np.arange(len(y)) % 3)))
    report = bound_report(model, X + X, y)
    results = [model.predict(X), report.transform(X), list(report.terms_.values())]
    if isinstance(X, np.ndarray):
        results.append(robustness.fgsm(model, X, y, 0.1))
        results.append(model.to_torch()(torch.from_numpy(X + 0.0)).detach().numpy())
    return [*results, model.set_params(solver="adam").partial_fit(X, y).predict(X)]


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize(
    "make",
    [
        lambda: quick_regressor(ema_decay=0.9, early_stopping=True),
        lambda: quick_regressor(solver="lbfgs", loss="tukey", loss_scale=1),
        lambda: quick_regressor(loss="poisson", b_M=2, fit_intercept=False),
        lambda: quick_classifier(perturbation_scale=[1, 0, 2], mixup=0.5),
    ],
)
def test_torchs_default_device_changes_nothing(blobs, make, container):
    X, y = container(np.where(blobs[0] > 2, np.nan, blobs[0])), blobs[1]
    expected = whole_life(make, X, y)
    with torch.device("meta"):
        observed = whole_life(make, X, y)
    for ours, theirs in zip(observed, expected, strict=True):
        assert_array_equal(ours, theirs)


def test_a_builder_and_a_plot_ignore_the_default_device(images):
    from matplotlib.figure import Figure

    model = quick_classifier(
        module=WideResNet(10, 1), augment=nn.FlipAndCrop(1), max_iter=1
    )
    with torch.device("meta"):
        model.fit(images[0][:8], images[1][:8])
        display = plot.LossDisplay.from_losses(residuals=[2.0], ax=Figure().subplots())
    assert next(model.net_.module_.parameters()).is_cpu
    assert display.curves["squared_error"] == [2]


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
def test_a_bfloat16_module_trains_and_is_saved(linear, solver, container):
    X, y = container(linear[0]), linear[1]
    module = torch.nn.Linear(3, 1).bfloat16()
    model = quick_regressor(module=module, solver=solver, learning_rate_init=0.1, b_M=5)
    model.fit(X, y, np.arange(300) % 3)
    loaded = pickle.loads(pickle.dumps(model))
    assert model.score(X, y) > 0.9
    assert loaded.net_.module_.weight.dtype == torch.bfloat16
    assert_array_equal(loaded.predict(X), model.predict(X))
    assert_allclose(loaded.coefs_[0], model.coefs_[0])
    assert bound_report(loaded, X + X, y).terms_["holdout_size"] == 300


@pytest.mark.parametrize("loss", [nn.HuberLoss, nn.CauchyLoss, nn.TukeyLoss])
def test_a_threshold_follows_the_outputs_to_their_device(loss):
    outputs, loss = torch.empty(4, 2, device="meta"), loss(torch.ones(2).double())
    for result in (loss(outputs, outputs), loss.gradient(outputs, outputs)):
        assert (result.device.type, result.dtype) == ("meta", torch.float32)


class OnceDifferentiable(torch.autograd.Function):
    @staticmethod
    def forward(context, values):
        return 2 * values

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(context, gradient):
        return 2 * gradient


class Doubling(torch.nn.Module):
    def forward(self, values):
        return OnceDifferentiable.apply(values)


@pytest.mark.parametrize("layer", [torch.nn.Hardsigmoid(), Doubling()])
def test_a_module_without_a_second_derivative_gets_the_remedy(blobs, layer):
    module = torch.nn.Sequential(torch.nn.Linear(3, 4), layer, torch.nn.Linear(4, 3))
    with pytest.raises(ValueError, match="lambda_grad=0"):
        quick_classifier(module=module).fit(*blobs)
    assert quick_classifier(module=module, lambda_grad=0).fit(*blobs).n_iter_ == 20


class Placed(Exception):
    pass


def placement(monkeypatch, model, X, y):
    """Return where a fit would train if there were a GPU."""

    def stop(plan, model, *arguments, choose=train.choose_backend):
        backend = choose(plan, model, *arguments)
        device = getattr(backend.device, "type", backend.device)
        raise Placed(device, backend._dtype)

    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch, "Generator", HostGenerator)
    monkeypatch.setattr(train, "choose_backend", stop)
    with pytest.raises(Placed) as placed:
        model.fit(X, y)
    return placed.value.args


@pytest.mark.parametrize(
    ("solver", "container", "expected"),
    [
        ("adam", np.asarray, ("cuda", np.float32)),
        ("lbfgs", np.asarray, ("cuda", np.float64)),
        ("adam", sparse.csr_array, ("cpu", np.float32)),
    ],
)
def test_where_a_large_network_would_train(
    linear, monkeypatch, solver, container, expected
):
    X, y = container(linear[0]), linear[1]
    monkeypatch.setattr(devices, "_cuda_works", lambda: True)
    layers = torch.nn.Linear(3, 1100), torch.nn.Linear(1100, 1100)
    module = torch.nn.Sequential(*layers, torch.nn.Linear(1100, 1))
    assert (
        placement(monkeypatch, quick_regressor(module=module, solver=solver), X, y)
        == expected
    )
    built_in = quick_regressor(hidden_layer_sizes=(1100, 1100), solver=solver)
    assert placement(monkeypatch, built_in, X, y)[0] == "cpu"


def test_a_card_without_kernels_is_not_chosen(monkeypatch):
    def without_kernels(*args, **kwargs):
        raise RuntimeError("no kernel image is available for execution on the device")

    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch, "ones", without_kernels)
    assert devices.choose_device("auto", 10**12).type == "cpu"


def test_mps_gets_no_float64(linear, monkeypatch):
    monkeypatch.setattr(
        devices, "choose_device", lambda *_: SimpleNamespace(type="mps")
    )
    model = quick_regressor(solver="lbfgs")
    assert placement(monkeypatch, model, *linear) == ("mps", np.float32)


def test_the_saved_model_holds_no_tensor(linear):
    model = quick_regressor(loss=nn.HuberLoss(torch.ones(1)), ema_decay=0.9).fit(
        *linear
    )
    assert b"torch" not in pickle.dumps(model.__getstate__()["_model"])
    assert fitted_model(pickle.loads(pickle.dumps(model))).loss.scale == 1
