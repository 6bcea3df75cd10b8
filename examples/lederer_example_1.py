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
for share in [0, 0.02, 0.05, 0.1]:
    wild = rng.lognormal(0, GAMMA, X.shape)
    X_dirty = np.where(rng.random(X.shape) < share, wild, X)
    errors = []
    for loss in LOSSES:
        model = RobustMLPRegressor(
            loss, 32, b_M=4, fit_intercept=False, standardize=False, random_state=0
        ).fit(X_dirty, y)
        errors.append(root_mean_squared_error(y_test, model.predict(X_test)))
    s_x = corrupted_input_scale(n_features=N_FEATURES, share=share, gamma=GAMMA)
    excess = bound_report(model, X_dirty, y, moments={"s_x": s_x}).terms_[
        "theorem4_excess"
    ]
    print(
        f"{share:6.0%}{s_x:7.1f}{''.join(f'{e:16.3f}' for e in errors)}{excess:11.0e}"
    )
print("Theorem 4, here for Tukey's loss, needs only s_x of the inputs, but is vacuous.")
