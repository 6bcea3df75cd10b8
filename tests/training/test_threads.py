"""Members in threads, Ctrl-C, and the cache of compiled code."""

import _thread
import os
import shutil
import subprocess
import sys
import threading
from pathlib import Path

import joblib
import numpy as np
import pytest
import torch
from helpers import classifier, quick_regressor, regressor, short_fits
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from raw_table import cars
from threadpoolctl import threadpool_info, threadpool_limits

from skrobust._fit import threads
from skrobust._fit.backends.kernel import compiling
from skrobust._fit.backends.torch.step import Autograd
from skrobust._fit.threads import Team, n_threads

pytestmark = short_fits


@pytest.mark.parametrize("make", [regressor, classifier])
def test_a_seed_gives_the_same_model_on_any_number_of_threads(make):
    X, y = cars()
    y = y if make is regressor else y > np.median(y)
    first, *others = (make(n_jobs=n).fit(X, y) for n in (1, 2, 3, 7))
    for other in others:
        assert other.loss_curve_ == first.loss_curve_
        assert_array_equal(other.coefs_[0], first.coefs_[0])


@given(st.lists(st.integers(0, 30), min_size=1), st.integers(1, 5), st.integers(1, 9))
def test_a_team_takes_each_step_once_in_order_and_in_equal_shares(lengths, size, call):
    taken, shares = [[] for _ in lengths], [0] * size

    def work(thread, sequence, first, end):
        taken[sequence] += range(first, end)
        shares[thread] += end - first

    with Team(size) as team:
        team.run(work, lengths, call)
    assert taken == [list(range(length)) for length in lengths]
    assert max(shares) <= max(-(-sum(lengths) // size), *lengths)


@pytest.mark.parametrize("failing", [0, 1])
def test_an_error_in_one_thread_ends_all(failing):
    def work(thread, *_):
        if thread == failing:
            raise ZeroDivisionError

    with pytest.raises(ZeroDivisionError), Team(2) as team:
        team.run(work, [4] * 3, 1)


def test_the_default_keeps_within_the_limits_of_workers(monkeypatch):
    with joblib.parallel_config("loky", inner_max_num_threads=1):
        assert joblib.Parallel(2)([joblib.delayed(n_threads)(None)]) == [1]
    monkeypatch.setattr(joblib, "cpu_count", lambda only_physical_cores: 8)
    with threadpool_limits(2):
        assert n_threads(None) == 2
        assert n_threads(3) == 3
        with threads.one_blas_thread():
            assert n_threads(None) == 1 or not threads._pools("blas").info()


@pytest.mark.parametrize(
    ("width", "n_members", "expected"), [(8, 1, 1), (512, 1, 2), (1024, 2, 1)]
)
def test_blas_has_several_threads_only_for_one_large_network(
    linear, monkeypatch, width, n_members, expected
):
    def blas_threads():
        return {p["num_threads"] for p in threadpool_info() if p["user_api"] == "blas"}

    seen, run = set(), Team.run
    monkeypatch.setattr(Team, "run", lambda *a: seen.update(blas_threads()) or run(*a))
    model = quick_regressor(hidden_layer_sizes=(width, width), n_members=n_members)
    with threadpool_limits(2):
        before = blas_threads()
        model.set_params(max_iter=1).fit(*linear)
        assert blas_threads() == before
    # Apple's BLAS has no pool to list.
    assert seen == ({expected} if before else set())


@pytest.mark.parametrize("n_jobs", [1, 2])
def test_ctrl_c_ends_a_long_epoch_between_two_calls(linear, monkeypatch, n_jobs):
    model = regressor(n_members=2, max_iter=2, n_jobs=n_jobs).fit(*linear)
    before, calls, run = model.predict(linear[0]), [], Team.run

    def interrupted(team, work, lengths, per_call):
        def counted(*arguments):
            calls.append(arguments)
            if len(calls) == 1:
                _thread.interrupt_main()
            work(*arguments)

        run(team, counted if lengths[0] > 1000 else work, lengths, per_call)

    monkeypatch.setattr(Team, "run", interrupted)
    n_before = threading.active_count()
    X = np.random.default_rng(0).normal(size=(20_000, 3))
    model.set_params(hidden_layer_sizes=(1024, 1024), batch_size=1, b_M=3)
    with pytest.raises(KeyboardInterrupt):
        model.fit(X, X[:, 0])
    assert 0 < sum(end - first for *_, first, end in calls) < 2000
    assert_array_equal(model.predict(linear[0]), before)
    assert threading.active_count() == n_before


SMALL_KERNEL = """
import sys, numpy as np
from small.compiling import entry_point
from small.parts import twice

dtype = np.dtype(sys.argv[1])
compiled = entry_point(twice, dtype)
print(compiled(np.ones(1, dtype)), sum(compiled.stats.cache_hits.values()))
"""


@pytest.fixture
def small_kernel(tmp_path):
    """A package that compiles as the kernel does, in a fraction of the time."""
    (package := tmp_path / "small").mkdir()
    shutil.copy(compiling.__file__, package)
    (package / "__init__.py").touch()
    (package / "factor.py").write_text("FACTOR = 2")
    (package / "parts.py").write_text(
        "from small.factor import FACTOR\ndef twice(x): return FACTOR * x[0]"
    )

    def run(*dtypes, **environment):
        given = {k: v for k, v in os.environ.items() if k != "NUMBA_CACHE_DIR"}
        workers = [
            subprocess.Popen(
                [sys.executable, "-B", "-c", SMALL_KERNEL, dtype],
                cwd=tmp_path,
                env=given | environment,
                stdout=subprocess.PIPE,
                text=True,
            )
            for dtype in dtypes
        ]
        return [worker.communicate()[0].strip() for worker in workers]

    return package, run


def test_workers_that_start_at_once_leave_a_cache_that_follows_every_module(
    small_kernel,
):
    package, run = small_kernel
    assert [line[:3] for line in run("f4", "f8", "f4")] == ["2.0"] * 3
    assert run("f4", "f8") == ["2.0 1"] * 2
    (package / "factor.py").write_text("FACTOR = 3")
    assert run("f4") == ["3.0 0"]


def test_it_compiles_where_no_folder_is_writable(small_kernel):
    package, run = small_kernel
    # Unlike a folder's mode, a file in its place stops the superuser too.
    (blocked := Path(package / "__pycache__")).touch()
    assert run("f4", HOME=str(blocked), XDG_CACHE_HOME=str(blocked)) == ["2.0 0"]


def test_a_small_network_under_torch_has_one_thread(linear, monkeypatch):
    def threads():
        return {(pool["user_api"], pool["num_threads"]) for pool in threadpool_info()}

    seen, gradients = set(), Autograd.__call__
    monkeypatch.setattr(
        Autograd, "__call__", lambda *a: seen.update(threads()) or gradients(*a)
    )
    torch.get_num_threads()  # Its first call would undo the limit below.
    with threadpool_limits(2):
        before = threads()
        quick_regressor(solver="lbfgs", max_iter=1).fit(*linear)
        assert threads() == before
    assert seen - {("blas", 1)} == {("openmp", 1)}
