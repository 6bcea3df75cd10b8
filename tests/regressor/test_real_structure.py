"""Real structure that looks like outliers survives."""

import numpy as np
import pytest
from helpers import regressor, short_fits
from sklearn.compose import TransformedTargetRegressor
from sklearn.metrics import root_mean_squared_error
from sklearn.neural_network import MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from structures import CASES, make_split


@short_fits
@pytest.mark.parametrize("case", CASES)
def test_against_mlp_regressor(case):
    X, X_test, y, y_test = make_split(case, seed=0)
    scaled = make_pipeline(StandardScaler(), MLPRegressor(random_state=0))
    ours, theirs = (
        root_mean_squared_error(y_test, model.fit(X, y).predict(X_test))
        for model in (
            regressor(),
            TransformedTargetRegressor(scaled, transformer=StandardScaler()),
        )
    )
    # Least squares is at its best here: clean data, judged by squared error. A few
    # rows far out in a heavy tail decide that error, and a robust loss does lag there.
    assert ours < (1.7 if case == "heavy tails" else 1.2) * theirs


def test_a_rare_cluster_is_predicted_and_not_flagged():
    X, X_test, y, y_test = make_split("rare cluster", seed=0)
    model, inside = regressor().fit(X, y), X_test[:, 1] > 2.3
    assert (
        np.median(np.abs(model.predict(X_test) - y_test)[inside]) < 2
    )  # of a jump of 15
    assert model.flag_outliers(X_test, y_test)[inside].mean() < 0.2


def test_clipping_flattens_a_trend_and_turning_it_off_follows_it():
    X = np.linspace(0, 1, 400)[:, None]
    clipped, free = (
        regressor(clip_inputs=c).fit(X, X[:, 0]).predict([[3]])[0] for c in (3, None)
    )
    assert clipped < 2 < free
