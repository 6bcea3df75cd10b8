"""Corrupt some targets of the diabetes data, and see which network minds."""

import numpy as np
from sklearn.compose import TransformedTargetRegressor
from sklearn.datasets import load_diabetes
from sklearn.metrics import root_mean_squared_error
from sklearn.model_selection import train_test_split
from sklearn.neural_network import MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from skrobust import RobustMLPRegressor

X, y = load_diabetes(return_X_y=True, scaled=False)
X_train, X_test, y_train, y_test = train_test_split(X, y, random_state=0)

# A slipped decimal point in one training row of twenty.
slipped = np.zeros(len(y_train), dtype=bool)
slipped[np.random.default_rng(0).permutation(len(y_train))[: len(y_train) // 20]] = True
y_dirty = np.where(slipped, 10 * y_train, y_train)

ours = RobustMLPRegressor(random_state=0)
# Early stopping is what keeps MLPRegressor from overfitting so few rows.
theirs = TransformedTargetRegressor(
    make_pipeline(StandardScaler(), MLPRegressor(early_stopping=True, random_state=0)),
    transformer=StandardScaler(),
)

print(f"{slipped.sum()} of {len(y_train)} training targets are ten times too large.")
print(f"\n{'On clean test rows':<22}{'trained on':<16}{'RMSE':>6}{'R2':>7}")
for name, model in [("MLPRegressor, scaled", theirs), ("RobustMLPRegressor", ours)]:
    for label, target in [("clean targets", y_train), ("dirty targets", y_dirty)]:
        model.fit(X_train, target)
        error = root_mean_squared_error(y_test, model.predict(X_test))
        print(f"{name:<22}{label:<16}{error:6.1f}{model.score(X_test, y_test):7.2f}")

flagged = ours.flag_outliers(X_train, y_dirty)
print(f"\nFlagged rows: {np.flatnonzero(flagged).tolist()}")
print(f"Corrupted rows among them: {(flagged & slipped).sum()} of {flagged.sum()}")
print(f"Corrupted rows missed: {np.flatnonzero(slipped & ~flagged).tolist()}")
