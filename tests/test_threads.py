"""Fits and predictions in several threads."""

import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from helpers import quick_classifier, quick_regressor, short_fits
from numpy.testing import assert_array_equal
from skorch.callbacks import Callback
from threadpoolctl import ThreadpoolController, threadpool_info

pytestmark = short_fits


class Gate(Callback):
    """Holds a fit in its first epoch."""

    def __init__(self):
        self.reached, self.opened, self.threads = (
            threading.Event(),
            threading.Event(),
            [],
        )

    def on_epoch_end(self, net, **kwargs):
        self.reached.set()
        assert self.opened.wait(60)
        self.threads.append(blas_threads())


def blas_threads():
    pools = [pool for pool in threadpool_info() if pool["user_api"] == "blas"]
    return {pool["num_threads"] for pool in pools}


def test_blas_gets_its_threads_back_when_the_first_fit_ends_first(blobs):
    pools = ThreadpoolController().select(user_api="blas")
    if not pools.lib_controllers:
        pytest.skip("this BLAS has no pool")

    def in_a_passing_thread(function):
        """A thread that sets a limit owns it for as long as it lives."""
        with ThreadPoolExecutor(1) as executor:
            return executor.submit(function).result()

    limit, gates = in_a_passing_thread(lambda: pools.limit(limits=2)), [Gate(), Gate()]
    try:
        with ThreadPoolExecutor(2) as executor:
            fits = []
            for make, gate in zip(
                [quick_regressor, quick_classifier], gates, strict=True
            ):
                fits.append(
                    executor.submit(make(max_iter=1, callbacks=[gate]).fit, *blobs)
                )
                assert gate.reached.wait(60)
            for gate, fit in zip(gates, fits, strict=True):
                gate.opened.set()
                fit.result()
            assert blas_threads() == {2}
    finally:
        in_a_passing_thread(limit.restore_original_limits)
    assert [gate.threads for gate in gates] == [[{1}], [{1}]]


@pytest.mark.parametrize("make", [quick_regressor, quick_classifier])
def test_predict_gives_the_old_answer_until_a_refit_is_whole(blobs, make):
    X, y = pd.DataFrame(blobs[0], columns=list("abc")), blobs[1]
    model, gate = make().fit(X, y), Gate()
    before = model.predict(X)
    with ThreadPoolExecutor(1) as executor:
        refit = executor.submit(
            model.set_params(callbacks=[gate]).fit, X[["a"]] + 9, y + 9
        )
        assert gate.reached.wait(60)
        during, width = model.predict(X), model.n_features_in_
        gate.opened.set()
        refit.result()
    assert_array_equal(during, before)
    assert (width, model.n_features_in_) == (3, 1)


@pytest.mark.parametrize("method", ["predict", "predict_proba", "decision_function"])
def test_a_refit_that_ends_in_the_middle_of_a_prediction_does_not_reach_it(
    blobs, method
):
    X, y = blobs
    model = quick_classifier().fit(X, y)
    before = getattr(model, method)(X)

    class RefitsWhenRead:
        def __array__(self, dtype=None, copy=None):
            model.fit(5 * X, np.where(y, "yes", "no"))
            return X

    assert_array_equal(getattr(model, method)(RefitsWhenRead()), before)
    assert list(model.classes_) == ["no", "yes"]
