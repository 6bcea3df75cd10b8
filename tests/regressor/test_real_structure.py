"""Real structure that looks like outliers is learnt no worse than by MLPRegressor."""

import numpy as np
import pytest
from helpers import regressor, short_fits
from sklearn.compose import TransformedTargetRegressor
from sklearn.metrics import root_mean_squared_error
from sklearn.neural_network import MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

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


@short_fits
@pytest.mark.parametrize("case", CASES)
def test_against_mlp_regressor(case):
    target, n_rows, n_columns = CASES[case]
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n_rows + 3000, n_columns))
    y = target(X, rng.normal(size=len(X)))
    scaled = make_pipeline(StandardScaler(), MLPRegressor(random_state=0))
    ours, theirs = (
        root_mean_squared_error(
            y[n_rows:], model.fit(X[:n_rows], y[:n_rows]).predict(X[n_rows:])
        )
        for model in (
            regressor(),
            TransformedTargetRegressor(scaled, transformer=StandardScaler()),
        )
    )
    assert ours < 1.1 * theirs


def test_clipping_flattens_a_trend_and_turning_it_off_follows_it():
    X = np.linspace(0, 1, 400)[:, None]
    clipped, free = (
        regressor(clip_inputs=c).fit(X, X[:, 0]).predict([[3]])[0] for c in (3, None)
    )
    assert clipped < 2 < free
