"""Clean data whose real structure looks like outliers. The tests use it too."""

import numpy as np

# Each maps normal columns and normal noise to a target. Then come the rows and columns.
CASES = {
    "skewed": (lambda X, e: np.exp(X[:, 0] + X[:, 1] / 2 + e / 10), 1500, 4),
    "heavy tails": (lambda X, e: X[:, 0] ** 3 + e / 5, 1500, 4),
    "rare cluster": (lambda X, e: X[:, 0] + 15 * (X[:, 1] > 2) + e / 5, 1500, 4),
    "many ties": (
        lambda X, e: np.round(np.maximum(3 * X[:, 0] + X[:, 1] + e / 3 - 1, 0)),
        1500,
        4,
    ),
    "few rows": (lambda X, e: X[:, :5].sum(axis=1) + e / 2, 60, 40),
    "noise columns": (lambda X, e: np.sin(2 * X[:, 0]) + X[:, 1] + e / 5, 800, 50),
}


def make_split(case, seed):
    target, n_rows, n_columns = CASES[case]
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows + 3000, n_columns))
    y = target(X, rng.normal(size=len(X)))
    return X[:n_rows], X[n_rows:], y[:n_rows], y[n_rows:]
