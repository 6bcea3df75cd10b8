"""Robust losses against least squares as the inputs get more corrupted.

This is Example 1 of Lederer, "Risk Bounds for Robust Deep Learning": each cell is
normal or, with some chance, log-normal. Here the targets come from the cells as they
were before the corruption, and the networks are of the paper's class.
"""

import numpy as np
from sklearn.metrics import root_mean_squared_error

from skrobust import RobustMLPRegressor, bound_report
from skrobust.bounds import corrupted_input_scale

N_FEATURES, GAMMA = 10, 2.0
LOSSES = ["squared_error", "absolute_error", "huber", "cauchy", "tukey"]
PAPERS_CLASS = {"b_M": 4, "fit_intercept": False, "standardize": False}

rng = np.random.default_rng(0)
X, X_test = rng.normal(size=(2, 2000, N_FEATURES))
first, last = rng.normal(size=(N_FEATURES, 4)) / 3, np.array([1, -1, 1, -1])
y, y_test = (
    np.maximum(rows @ first, 0) @ last + rng.normal(0, 0.1, 2000)
    for rows in (X, X_test)
)

print("RMSE on clean rows. The noise alone gives 0.1.")
names = "".join(f"{loss:>16}" for loss in LOSSES)
print(f"{'share':>6}{'s_x':>7}{names}{'Theorem 4':>11}")
rmse, excess = {}, {}
for share in [0, 0.02, 0.1]:
    wild = rng.lognormal(0, GAMMA, X.shape)
    X_dirty = np.where(rng.random(X.shape) < share, wild, X)
    rmse[share] = {}
    for loss in LOSSES:
        model = RobustMLPRegressor(
            loss, 32, early_stopping=True, random_state=0, **PAPERS_CLASS
        )
        predictions = model.fit(X_dirty, y).predict(X_test)
        rmse[share][loss] = root_mean_squared_error(y_test, predictions)
    s_x = corrupted_input_scale(n_features=N_FEATURES, share=share, gamma=GAMMA)
    report = bound_report(model, X_dirty, y, moments={"s_x": s_x})
    excess[share] = report.terms_["theorem4_excess"]
    errors = "".join(f"{error:16.3f}" for error in rmse[share].values())
    print(f"{share:6.0%}{s_x:7.1f}{errors}{excess[share]:11.0e}")
print("Theorem 4, here for Tukey's loss, needs only s_x of the inputs, but is vacuous.")
