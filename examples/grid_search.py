"""Search the radius and the loss in a pipeline, on two cores."""

import numpy as np
from sklearn.datasets import make_friedman1
from sklearn.feature_selection import VarianceThreshold
from sklearn.model_selection import GridSearchCV, train_test_split
from sklearn.pipeline import Pipeline

from skrobust import RobustMLPRegressor
from skrobust.metrics import outlier_scores

X, y = make_friedman1(n_samples=800, noise=0.5, random_state=0)
X_train, X_test, y_train, y_test = train_test_split(X, y, random_state=0)
y_train[:90] += np.random.default_rng(0).uniform(15, 50, size=90)

search = GridSearchCV(
    Pipeline(
        [("select", VarianceThreshold()), ("mlp", RobustMLPRegressor(random_state=0))]
    ),
    {"mlp__b_M": [1, 2.5, 8], "mlp__loss": ["squared_error", "huber", "cauchy"]},
    # The folds are dirty too, and R2 would reward a model for chasing their outliers.
    scoring="neg_median_absolute_error",
    cv=3,
    n_jobs=2,
).fit(X_train, y_train)

print(f"{'b_M':>4}  {'loss':<14} median error")
results = search.cv_results_
for candidate, score in zip(results["params"], results["mean_test_score"], strict=True):
    print(f"{candidate['mlp__b_M']:>4}  {candidate['mlp__loss']:<14} {-score:.2f}")
print(f"\nBest: {search.best_params_}")
print(f"R2 on clean test rows: {search.best_estimator_.score(X_test, y_test):.3f}")

suspect = np.abs(outlier_scores(search, X_train, y_train)) > 4
print(
    f"Flagged: {suspect[:90].sum()} of 90 corrupted rows, {suspect[90:].sum()} others"
)
