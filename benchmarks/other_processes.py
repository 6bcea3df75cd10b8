"""Times that need a process of their own: imports, first fits, and another release."""

import os
import pickle
import subprocess
import sys
import tempfile
from contextlib import ExitStack, contextmanager
from pathlib import Path

import numpy as np
from protocol import median_seconds

RELEASE_0_2_0 = "d180302"
FITTER = """
import pickle, sys, skrobust
while sys.stdin.buffer.peek(1):
    name, X, y = pickle.load(sys.stdin.buffer)
    getattr(skrobust, name)(random_state=0).fit(X, y)
    print(flush=True)
"""
TWO_FITS = """
import time, numpy, skrobust
X = numpy.random.default_rng(0).normal(size=(200, 5))
for _ in range(2):
    start = time.perf_counter()
    skrobust.RobustMLPRegressor(max_iter=5).fit(X, X[:, 0])
    print(time.perf_counter() - start)
"""


def python(code):
    return [sys.executable, "-W", "ignore", "-c", code]


@contextmanager
def fitter(n_threads, commit=None):
    """Yield a function that makes a default fit in a process of its own."""
    environment = os.environ | {"OMP_NUM_THREADS": str(n_threads)}
    with ExitStack() as stack:
        folder = stack.enter_context(tempfile.TemporaryDirectory())
        if commit:
            archive = ["git", "archive", commit, "skrobust"]
            files = subprocess.check_output(archive, cwd=Path(__file__).parents[1])
            subprocess.run(["tar", "x"], input=files, cwd=folder, check=True)
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        process = subprocess.Popen(python(FITTER), cwd=folder, env=environment, **pipes)
        stack.enter_context(process)

        def fit(name, X, y):
            pickle.dump((name, X, y), process.stdin)
            process.stdin.flush()
            if not process.stdout.readline():
                raise RuntimeError("The fit failed.")

        X = np.random.default_rng(0).normal(size=(200, 5))
        fit("RobustMLPRegressor", X, X[:, 0])
        yield fit


def imports(_):
    calls = {
        name: lambda name=name: subprocess.check_call(python(f"import {name}"))
        for name in ("skrobust", "sklearn.neural_network")
    }
    yield "Import, over sklearn.neural_network's", *median_seconds(calls, 5)


def first_fits(_):
    with tempfile.TemporaryDirectory() as cache:
        environment = os.environ | {"NUMBA_CACHE_DIR": cache}
        runs = [
            subprocess.check_output(python(TWO_FITS), env=environment) for _ in "1234"
        ]
    cold, *warm = (np.subtract(*map(float, run.split())) for run in runs)
    yield "Extra seconds in the first fit after an install", cold, np.nan
    yield "Extra seconds in a process's first fit", np.median(warm), np.nan
