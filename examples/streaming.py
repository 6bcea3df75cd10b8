"""Learn from a stream that is never in memory as a whole."""

import numpy as np
import psutil
from sklearn.datasets import make_friedman1

from skrobust import RobustMLPRegressor


def dirty_chunks(n_chunks, n_rows):
    """Stands in for pandas.read_csv(path, chunksize=n_rows)."""
    for seed in range(n_chunks):
        X, y = make_friedman1(n_rows, n_features=20, noise=1, random_state=seed)
        yield X, y + 100 * (np.arange(n_rows) % 10 == 0)


X_test, y_test = make_friedman1(5000, n_features=20, noise=1, random_state=10**6)
model = RobustMLPRegressor(random_state=0)
print(f"{'rows seen':>10}{'R2 on clean rows':>18}{'memory, MB':>12}")
for index, (X, y) in enumerate(dirty_chunks(n_chunks=25, n_rows=4000), start=1):
    model.partial_fit(X, y)
    if index % 5 == 0:
        memory = psutil.Process().memory_info().rss / 1e6
        print(f"{model.t_:10,}{model.score(X_test, y_test):18.3f}{memory:12.0f}")
