"""What a true monotonic constraint costs in error, and whether it holds."""

from itertools import product

import numpy as np
from protocol import argument_parser, measured, run_all, show
from raw_tables import REGRESSION, load
from sklearn import metrics

from skrobust import RobustMLPRegressor, WDROClassifier

#: Stated from what the columns mean, before any fit.
CONSTRAINTS = {
    "ames": {"area": 1, "Lot.Area": 1, "Overall.Qual": 1, "Overall.Cond": 1},
    "king_county": {"sqft_living": 1, "grade": 1, "condition": 1, "view": 1},
    "medical_insurance": {"age": 1, "bmi": 1},
    "nyc_taxi_fare": {"distance": 1},
    "german_credit": {"duration_months": -1, "installment_rate": -1},
    "hmeq": {"DEROG": 1, "DELINQ": 1, "NINQ": 1},
}
N_PROBED_ROWS, N_STEPS = 200, 20


def response(model, X):
    return getattr(model, "decision_function", model.predict)(X)


def share_violated(model, X, constraints):
    """Sweep each column over its quantiles, and far beyond, in some test rows."""
    rows = X[:N_PROBED_ROWS]
    swept, violated = rows.iloc[np.arange(len(rows)).repeat(N_STEPS + 2)], False
    for column, direction in constraints.items():
        values = np.r_[-1e9, X[column].quantile(np.linspace(0, 1, N_STEPS)), 1e9]
        curves = response(model, swept.assign(**{column: np.tile(values, len(rows))}))
        curves = direction * curves.reshape(len(rows), -1)
        rounding = 1e-12 * np.abs(curves).max()
        violated |= (np.diff(curves) < -rounding).any(axis=1)
    return 100 * float(np.mean(violated))


def scores(name, seed, constraints, X, X_test, y, y_test):
    estimator = RobustMLPRegressor if name in REGRESSION else WDROClassifier
    model = estimator(monotonic_cst=constraints, random_state=seed).fit(X, y)
    if name in REGRESSION:
        error = metrics.mean_absolute_error(y_test, model.predict(X_test))
    else:
        error = metrics.log_loss(y_test, model.predict_proba(X_test))
    return {
        "error": error,
        "rows violated, %": share_violated(model, X_test, CONSTRAINTS[name]),
    }


def measure(options, name, seed):
    split, case = load(options.data, name, "clean", seed), {"set": name}
    free = measured(
        options.cache, ("free", name, seed), lambda: scores(name, seed, None, *split)
    )
    yield case | {"model": "free"} | free
    yield (
        case | {"model": "constrained"} | scores(name, seed, CONSTRAINTS[name], *split)
    )


if __name__ == "__main__":
    options = argument_parser(__doc__, list(CONSTRAINTS)).parse_args()
    cases = product([options], options.sets, range(options.seeds))
    results = run_all(measure, cases, options.jobs)
    table = results.pivot_table(["error", "rows violated, %"], "set", "model")
    table.columns = [f"{figure}, {model}" for figure, model in table.columns]
    table["cost, %"] = 100 * (table["error, constrained"] / table["error, free"] - 1)
    show("Mean absolute error, or a classifier's log loss", table, 3)
