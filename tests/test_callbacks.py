"""skorch's callbacks do what skorch documents, also across calls."""

import pickle
import threading

import numpy as np
import pytest
import torch
from helpers import quick_classifier, quick_regressor, short_fits
from numpy.testing import assert_allclose
from skorch import callbacks

pytestmark = short_fits
STEADY = {"b_M": 2, "loss": "squared_error", "shuffle": False, "tol": 0}


@pytest.mark.parametrize("saved_between", [False, True])
@pytest.mark.parametrize(
    ("policy", "options"),
    [
        ("StepLR", {"step_size": 2, "gamma": 0.5}),
        ("CosineAnnealingLR", {"T_max": 6}),
        ("WarmRestartLR", {"base_period": 2}),
        ("ReduceLROnPlateau", {"patience": 1, "threshold": 0.9}),
        (
            torch.optim.lr_scheduler.OneCycleLR,
            {"max_lr": 0.02, "total_steps": 30, "step_every": "batch"},
        ),
    ],
)
def test_a_scheduler_makes_one_run_of_partial_fits(
    linear, policy, options, saved_between
):
    X, y = linear
    settings = STEADY | {"callbacks": [callbacks.LRScheduler(policy, **options)]}
    whole, stream = (
        quick_regressor(max_iter=6, **settings).fit(X, y),
        quick_regressor(**settings),
    )
    for _ in range(6):
        stream.partial_fit(X, y)
        stream = pickle.loads(pickle.dumps(stream)) if saved_between else stream
    assert stream.net_.history[:, "epoch"] == [1, 2, 3, 4, 5, 6]
    assert_allclose(stream.predict(X), whole.predict(X), atol=1e-5)


def test_the_rates_of_a_stream_are_torchs(linear):
    halving = callbacks.LRScheduler("StepLR", step_size=1, gamma=0.5)
    model = quick_regressor(callbacks=[halving], max_iter=2, **STEADY).fit(*linear)
    model.partial_fit(*linear).set_params(warm_start=True).fit(*linear)
    assert model.net_.history[:, "event_lr"] == [0.01 / 2**n for n in range(5)]
    model.set_params(callbacks=[callbacks.LRScheduler("StepLR", step_size=9)])
    assert model.partial_fit(*linear).net_.history[-1, "event_lr"] == 0.01


def test_an_initializer_acts_once(linear):
    calls = []
    first_layer = callbacks.Initializer("layers.0.weight", fn=calls.append)
    model = quick_regressor(callbacks=[first_layer])
    for _ in range(3):
        model.partial_fit(*linear)
    assert len(calls) == 1
    model.fit(*linear)
    assert len(calls) == 2


class Counter(callbacks.Callback):
    def initialize(self):
        self.epochs_ = 0

    def on_epoch_end(self, net, **kwargs):
        self.epochs_ += 1


def test_a_callback_keeps_its_state_and_a_failed_call_leaves_it(linear):
    X, y = linear
    model = quick_regressor(
        callbacks=[Counter()], solver="sgd", loss="squared_error", b_M=None
    )
    model.partial_fit(X, y).partial_fit(X, y)
    with pytest.raises(ValueError, match="diverged"):
        model.partial_fit(X, y * 1e30)
    net = model.partial_fit(X, y).net_
    assert net.callbacks_[0][1].epochs_ == len(net.history) == 3


def test_best_means_best_of_all_calls(linear):
    X, y = linear
    model = quick_regressor(callbacks=[Counter()], **STEADY).partial_fit(X, y)
    assert model.partial_fit(X, y + 50).net_.history[:, "train_loss_best"] == [
        True,
        False,
    ]


class Writer:
    """Stands in for TensorBoard's, which cannot be copied either."""

    def __init__(self):
        self.lock, self.steps = threading.Lock(), []

    def add_scalar(self, tag, scalar_value, global_step):
        self.steps += [global_step] if tag == "Loss/train_loss" else []


def test_a_callback_reaches_the_users_own_writer(linear):
    writer = Writer()
    board = callbacks.TensorBoard(writer, close_after_train=False)
    quick_regressor(callbacks=[board], max_iter=2).fit(*linear).partial_fit(*linear)
    assert writer.steps == [1, 2, 3]


@pytest.mark.parametrize("make", [quick_regressor, quick_classifier])
def test_a_pickled_net_predicts(blobs, make, tmp_path):
    X, y = blobs[0].astype(np.float32), blobs[1]
    checkpoint = callbacks.Checkpoint(None, f_pickle="net.pkl", dirname=str(tmp_path))
    scheduler = callbacks.LRScheduler("StepLR", step_size=1)
    net = make(max_iter=2, b_M=None, callbacks=[scheduler, checkpoint]).fit(X, y).net_
    for saved in ((tmp_path / "net.pkl").read_bytes(), pickle.dumps(net)):
        # A checkpoint is still in float32, and the fitted net in float64.
        answers = pickle.loads(saved).predict_proba(X)
        assert_allclose(answers, net.predict_proba(X), atol=1e-5)
        assert len(pickle.loads(saved).history) == 2


def test_training_resumes_from_a_checkpoint(linear, tmp_path):
    end = callbacks.TrainEndCheckpoint(dirname=str(tmp_path))
    model = quick_regressor(
        callbacks=[end, callbacks.LoadInitState(end)], max_iter=3, **STEADY
    )
    first = model.fit(*linear).loss_curve_
    second = model.fit(*linear).loss_curve_
    assert len(model.net_.history) == 6
    assert second[-1] < 0.9 * first[-1]


@pytest.mark.parametrize("make", [quick_regressor, quick_classifier])
def test_scoring_by_default_is_the_estimators_score(blobs, make):
    X, y = blobs
    model = make(callbacks=[callbacks.EpochScoring(None)], max_iter=3)
    model.fit(X[:200], y[:200], X_val=X[200:], y_val=y[200:])
    assert model.net_.history[-1, "score"] == pytest.approx(
        model.score(X[200:], y[200:]), abs=1e-5
    )


class Halt(callbacks.Callback):
    """Sets the rate to zero after the first epoch."""

    def __init__(self, directly):
        self.directly = directly

    def on_epoch_end(self, net, **kwargs):
        if len(net.history) == 1 and self.directly:
            net.optimizer_.param_groups[0]["lr"] = 0.0
        elif len(net.history) == 1:
            net.set_params(lr=0.0)


@pytest.mark.parametrize("directly", [False, True])
@pytest.mark.parametrize("streams", [False, True])
def test_a_rate_that_a_callback_sets_stays(linear, directly, streams):
    model = quick_regressor(callbacks=[Halt(directly)], max_iter=4, **STEADY)
    for _ in range(4 if streams else 1):
        (model.partial_fit if streams else model.fit)(*linear)
    first, *later = model.loss_curve_
    assert later == pytest.approx([later[0]] * 3)
    assert later[0] < first


@pytest.mark.parametrize(
    ("hook", "n_iter", "rows"),
    [("on_epoch_begin", 2, 600), ("on_batch_end", 3, 700), ("on_epoch_end", 3, 900)],
)
def test_a_callback_stops_training_by_a_keyboard_interrupt(linear, hook, n_iter, rows):
    def stop(self, net, **kwargs):
        if len(net.history) == 3:
            raise KeyboardInterrupt

    stopper = type("Stopper", (callbacks.Callback,), {hook: stop})()
    model = quick_regressor(callbacks=[stopper], **STEADY).fit(*linear)
    assert model.n_iter_ == len(model.net_.history) == n_iter
    assert 100 * sum(model.net_.history[:, "train_batch_count"]) == rows
