"""Fit a raw table of flats with some wrong prices, and see which network minds."""

import numpy as np
from sklearn.compose import TransformedTargetRegressor
from sklearn.impute import SimpleImputer
from sklearn.metrics import root_mean_squared_error
from sklearn.neural_network import MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from skrobust import RobustMLPRegressor

# Rows as a CSV file has them. A pandas, polars or Arrow table works the same.
COLUMNS = ["id", "city", "area", "sold", "floor"]
PRICE_PER_AREA = {"Oslo": 6.0, "Lima": 3.0, "Pune": 2.0}
rng, rows, prices = np.random.default_rng(0), [], []
for number in range(600):
    city, area = str(rng.choice(list(PRICE_PER_AREA))), rng.integers(30, 150)
    days, floor = rng.integers(1000), rng.choice(["1", "2", "3", "4", "?", ""])
    sold = str(np.datetime64("2022-01-01") + days)
    rows.append([f"flat-{number}", city, f"{area} m2", sold, str(floor)])
    prices.append(area * PRICE_PER_AREA[city] * (1 + days / 4000) + rng.normal(0, 20))
X, X_test, y, y_test = rows[:400], rows[400:], np.array(prices[:400]), prices[400:]

# A slipped decimal point in one training row of twenty.
slipped = np.arange(400) % 20 == 0
y_dirty = np.where(slipped, 10 * y, y)

print(f"A row: {X[0]}")
print(f"{slipped.sum()} of {len(y)} training prices are ten times too large.")
print(f"\n{'On clean test rows':<22}{'trained on':<16}{'RMSE':>6}{'R2':>7}")
ours = RobustMLPRegressor(random_state=0)
# Early stopping is what keeps MLPRegressor from overfitting so few rows.
mlp = MLPRegressor(early_stopping=True, learning_rate_init=0.01, random_state=0)
theirs = TransformedTargetRegressor(
    make_pipeline(SimpleImputer(), StandardScaler(), mlp), transformer=StandardScaler()
)
for label, target in [("clean prices", y), ("dirty prices", y_dirty)]:
    ours.fit(X, target)
    # MLPRegressor takes only numbers, so it borrows our encoding.
    theirs.fit(ours.encode(X), target)
    for name, model, test in [
        ("MLPRegressor", theirs, ours.encode(X_test)),
        ("RobustMLPRegressor", ours, X_test),
    ]:
        error = root_mean_squared_error(y_test, model.predict(test))
        print(f"{name:<22}{label:<16}{error:6.1f}{model.score(test, y_test):7.2f}")

print(f"\nColumns: {dict(zip(COLUMNS, ours.column_kinds_, strict=True))}")
flagged = ours.flag_outliers(X, y_dirty)
print(f"Flagged rows: {np.flatnonzero(flagged).tolist()}")
print(f"Corrupted rows among them: {(flagged & slipped).sum()} of {flagged.sum()}")
print(f"Corrupted rows missed: {np.flatnonzero(slipped & ~flagged).tolist()}")
