import gc
import os
import runpy
from types import SimpleNamespace

# The networks here are small, and test processes run side by side.
os.environ.setdefault("OMP_NUM_THREADS", "1")
# Lets scikit-learn run its array API check, which it otherwise skips.
os.environ.setdefault("SCIPY_ARRAY_API", "1")

import numpy as np
import pytest
from helpers import SEED, regressor
from hypothesis import settings

settings.register_profile(
    "seeded", derandomize=True, deadline=None, max_examples=30, database=None
)
settings.load_profile("seeded")


def pytest_collection_finish():
    # Spares each full collection a walk through all of torch and scikit-learn.
    gc.freeze()


@pytest.fixture(scope="session")
def linear():
    """Three normal columns and a linear target with noise of deviation 0.1."""
    rng = np.random.RandomState(SEED)
    X = rng.randn(300, 3)
    y = X @ [1, 2, 3] + 0.1 * rng.randn(300)
    X.flags.writeable = y.flags.writeable = False
    return X, y


@pytest.fixture(scope="session")
def dirty(linear):
    """`linear`, with the first 15 targets raised by 1000."""
    X, y = linear
    return X, y + 1000 * (np.arange(300) < 15)


@pytest.fixture(scope="session")
def default_on_linear(linear):
    """The default regressor, fitted. Copy it before changing it."""
    return regressor().fit(*linear)


@pytest.fixture(scope="session")
def default_on_dirty(dirty):
    return regressor().fit(*dirty)


@pytest.fixture(scope="session")
def blobs(linear):
    """`linear`'s columns, and three classes that cut its target into thirds."""
    X, y = linear
    return X, np.digitize(y, np.quantile(y, [1 / 3, 2 / 3]))


@pytest.fixture(scope="session")
def images():
    """Noisy uint8 images of shape (2, 8, 8) with a bright row or a bright column."""
    rng = np.random.default_rng(SEED)
    X, y = rng.integers(0, 100, (160, 2, 8, 8), dtype=np.uint8), np.arange(160) % 2
    for image, label, place in zip(X, y, rng.integers(8, size=160), strict=True):
        (image[0] if label else image[0].T)[place] = 255
    return X, y


@pytest.fixture
def run(tmp_path, monkeypatch, capfd):
    """Run a script in an empty folder, allow no warning, and return its globals."""
    monkeypatch.chdir(tmp_path)

    def run(script):
        names = runpy.run_path(str(script), run_name="__main__")
        printed = capfd.readouterr()
        # A warning in a worker process is printed, not raised.
        assert "Warning" not in printed.err
        return SimpleNamespace(**names, printed=printed.out)

    return run
