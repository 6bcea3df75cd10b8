import os

# The networks here are small, and test processes run side by side.
os.environ.setdefault("OMP_NUM_THREADS", "1")
# Lets scikit-learn run its array API check, which it otherwise skips.
os.environ.setdefault("SCIPY_ARRAY_API", "1")

import numpy as np
import pytest
from hypothesis import settings

settings.register_profile(
    "seeded", derandomize=True, deadline=None, max_examples=30, database=None
)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def linear():
    """Three normal columns and a linear target with noise of deviation 0.1."""
    rng = np.random.RandomState(0)
    X = rng.randn(300, 3)
    y = X @ [1, 2, 3] + 0.1 * rng.randn(300)
    X.flags.writeable = y.flags.writeable = False
    return X, y


@pytest.fixture(scope="session")
def dirty(linear):
    """`linear`, with the first 15 targets raised by 1000."""
    X, y = linear
    return X, y + 1000 * (np.arange(300) < 15)
