"""Both back ends train the same model, and torch's keeps to its device."""

import numpy as np
import pytest
import torch
from helpers import HostGenerator, quick_classifier, quick_regressor, short_fits
from numpy.testing import assert_allclose
from skorch.callbacks import Callback

from skrobust._fit import train
from skrobust._fit.backends.kernel.backend import KernelBackend
from skrobust._fit.backends.torch import backend as torch_backend
from skrobust._fit.backends.torch.backend import Run, TorchBackend
from skrobust._model.losses import REGRESSION_LOSSES

pytestmark = short_fits

MEMBERS = {"n_members": 3, "hidden_layer_sizes": (12, 12)}
CASES = [
    *((quick_regressor, {"loss": loss}) for loss in REGRESSION_LOSSES),
    (quick_regressor, {"ema_decay": 0.9, "weight_decay": 0.1, "solver": "sgd"}),
    (quick_regressor, {"early_stopping": True, "activation": "tanh"}),
    (quick_regressor, {"monotonic_cst": [1, 0, -1], **MEMBERS}),
    (quick_regressor, {"solver": "sgd", **MEMBERS}),
    (quick_classifier, MEMBERS),
    (quick_classifier, {"mixup": 0.5, "label_smoothing": 0.1}),
    (quick_classifier, {"perturbation_scale": [1, 0, 2]}),
]


def name_of(case):
    return getattr(case, "__name__", str(case))


@pytest.fixture
def backends(monkeypatch):
    used, choose = [], train.choose_backend
    monkeypatch.setattr(
        train, "choose_backend", lambda *given: used.append(choose(*given)) or used[-1]
    )
    return used


@pytest.mark.parametrize(("make", "settings"), CASES, ids=name_of)
def test_the_kernel_and_autograd_train_the_same_model(
    blobs, backends, monkeypatch, make, settings
):
    # One batch trains in float64.
    X, y, weight = blobs[0][:120], blobs[1][:120], 1 + np.arange(120) % 3
    if make is quick_classifier:  # The back ends draw different noise.
        settings = settings | {"augment": None}
    by_hand = make(**settings).fit(X, y, weight)
    monkeypatch.setattr("skrobust._fit.backends.is_for_kernel", lambda *_: False)
    by_autograd = make(**settings).fit(X, y, weight)
    assert [type(backend) for backend in backends] == [KernelBackend, TorchBackend]
    assert_allclose(by_autograd.coefs_[0], by_hand.coefs_[0], atol=1e-6)
    assert_allclose(by_autograd.loss_curve_, by_hand.loss_curve_, rtol=1e-6)
    ours, theirs = (model.net_.history[-1] for model in (by_hand, by_autograd))
    assert ours.keys() == theirs.keys()


def test_a_callback_that_does_nothing_changes_nothing(linear, backends):
    plain, watched = (
        quick_regressor(callbacks=callbacks).fit(linear[0][:120], linear[1][:120])
        for callbacks in (None, [Callback()])
    )
    assert [type(backend) for backend in backends] == [KernelBackend, TorchBackend]
    assert_allclose(watched.coefs_[0], plain.coefs_[0], atol=1e-6)


class Stepped(Exception):
    pass


@pytest.mark.parametrize("has_room", [True, False])
@pytest.mark.parametrize(
    ("make", "settings"),
    [*CASES, (quick_classifier, {"wasserstein_radius": 0.1})],
    ids=name_of,
)
def test_steps_read_nothing_from_the_device(
    blobs, monkeypatch, make, settings, has_room
):
    """Tensors on the meta device have no values, and do not mix with the CPU's."""
    outputs, step = [], Run.step

    def twice(run, batch, l2):
        assert all(part is None or part.is_meta for part in batch)
        outputs.append(step(run, batch, l2))
        if len(outputs) == 2:
            raise Stepped(run.optimizer.memory["steps"])
        return outputs[-1]

    monkeypatch.setattr(torch, "Generator", HostGenerator)
    monkeypatch.setattr(torch_backend, "has_room", lambda *_: has_room)
    monkeypatch.setattr(Run, "step", twice)
    with pytest.raises(Stepped, match="2"):
        make(device="meta", **settings).fit(*blobs, np.arange(300) % 3)
    assert all(output.is_meta for output, _ in outputs)
