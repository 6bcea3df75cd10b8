"""Search the radius and the loss on dirty data, by R2 and by a trimmed error."""

import numpy as np
from sklearn.base import clone
from sklearn.datasets import make_friedman1
from sklearn.feature_selection import VarianceThreshold
from sklearn.model_selection import GridSearchCV, KFold, train_test_split
from sklearn.pipeline import Pipeline

from skrobust import RobustMLPRegressor
from skrobust.metrics import make_trimmed_scorer, outlier_scores

X, y = make_friedman1(n_samples=800, noise=0.5, random_state=0)
X_train, X_test, y_train, y_test = train_test_split(X, y, random_state=0)
y_train[:90] += np.random.default_rng(0).uniform(15, 50, size=90)

mlp = RobustMLPRegressor(
    hidden_layer_sizes=(32, 32), early_stopping=True, random_state=0
)
pipeline = Pipeline([("select", VarianceThreshold()), ("mlp", mlp)])
grid = {"mlp__b_M": [1, 2.5], "mlp__loss": ["squared_error", "cauchy"]}
folds = KFold(2, shuffle=True, random_state=0)
scoring = {"R2": "r2", "trimmed": make_trimmed_scorer(0.2)}
search = GridSearchCV(pipeline, grid, scoring=scoring, refit=False, cv=folds)
results = search.fit(X_train, y_train).cv_results_

# The folds are dirty too, so R2 rewards the model that leans towards their outliers.
models = {}
for name in scoring:
    chosen = results["params"][results[f"rank_test_{name}"].argmin()]
    models[name] = clone(pipeline).set_params(**chosen).fit(X_train, y_train)
    print(f"Chosen by the {name} score: {chosen}")
    print(f"  R2 on clean test rows: {models[name].score(X_test, y_test):.3f}")

suspect = np.abs(outlier_scores(models["trimmed"], X_train, y_train)) > 4
print(
    f"Flagged: {suspect[:90].sum()} of 90 corrupted rows, {suspect[90:].sum()} others"
)
