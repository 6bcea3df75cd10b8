"""Models of insurance claims with exposure weights, against a GLM and LightGBM."""

from itertools import product

import lightgbm
import numpy as np
import pandas as pd
from protocol import argument_parser, measured, run_all, show
from sklearn.compose import make_column_transformer
from sklearn.linear_model import TweedieRegressor
from sklearn.metrics import mean_tweedie_deviance
from sklearn.model_selection import KFold
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from skrobust import RobustMLPRegressor

#: The power of each task's deviance.
TASKS = {"frequency": 1, "premium, Poisson": 1, "premium, Tweedie": 1.5, "severity": 2}
CATEGORIES = ["coverage", "sex", "fuel", "use"]
N_SPLITS = 5
PENALTIES = np.logspace(-4, 1, 11)


def load(folder, task, split, seed):
    """Return X, y and the weights, for training and for testing.

    The table has no counts, so frequency is whether a policy had a claim, by year.
    """
    table = pd.read_csv(folder / "special" / "motor_claims_be.csv.gz")
    if task == "severity":
        table = table[table["target"] > 0]
    amount, exposure = table["target"].to_numpy(), table["expo"].to_numpy()
    weight = np.ones(len(table)) if task == "severity" else exposure
    y = (amount > 0 if task == "frequency" else amount) / weight
    X = table.drop(columns=["target", "expo"])
    rows = list(KFold(N_SPLITS, shuffle=True, random_state=seed).split(X))[split]
    return [(X.iloc[part], y[part], weight[part]) for part in rows]


def deviance(y, predicted, weight, power):
    return mean_tweedie_deviance(y, predicted, sample_weight=weight, power=power)


def constant(X, y, weight, X_test, power, seed):
    return np.full(len(X_test), np.average(y, weights=weight))


def glm(X, y, weight, X_test, power, seed):
    """One-hot and scaled columns, and the penalty that five inner folds prefer."""
    columns = make_column_transformer(
        (OneHotEncoder(drop="first"), CATEGORIES), remainder=StandardScaler()
    )
    X, X_test = columns.fit_transform(X), columns.transform(X_test)
    unit = np.average(y, weights=weight)

    def fitted(alpha, rows):
        model = TweedieRegressor(
            power=power, link="log", alpha=alpha, solver="newton-cholesky"
        )
        return model.fit(X[rows], y[rows] / unit, weight[rows])

    def held_out(alpha):
        predicted = np.empty(len(y))
        for kept, judged in KFold(5, shuffle=True, random_state=seed).split(X):
            predicted[judged] = unit * fitted(alpha, kept).predict(X[judged])
        return deviance(y, predicted, weight, power)

    return unit * fitted(min(PENALTIES, key=held_out), slice(None)).predict(X_test)


def boosting(X, y, weight, X_test, power, seed):
    """Small trees, as many as five inner folds prefer. Its defaults overfit here."""
    dtypes = {name: X[name].astype("category").dtype for name in CATEGORIES}
    objective = {1: "poisson", 2: "gamma"}.get(power, "tweedie")
    options = {
        "objective": objective,
        "tweedie_variance_power": power if objective == "tweedie" else 1.5,
        "learning_rate": 0.03,
        "num_leaves": 4,
        "min_data_in_leaf": 100,
        "num_threads": 1,
        "seed": seed,
        "verbose": -1,
    }
    rows = lightgbm.Dataset(X.astype(dtypes), y, weight=weight, free_raw_data=False)
    stop = lightgbm.early_stopping(50, verbose=False)
    curves = lightgbm.cv(
        options, rows, 2000, stratified=False, seed=seed, callbacks=[stop]
    )
    n_trees = len(curves[f"valid {objective}-mean"])
    return lightgbm.train(options, rows, n_trees).predict(X_test.astype(dtypes))


def ours(X, y, weight, X_test, power, seed):
    loss = "poisson" if power == 1 else "tweedie"
    model = RobustMLPRegressor(loss, power=power, random_state=seed)
    return model.fit(X, y, weight).predict(X_test)


CONTENDERS = {"constant": constant, "GLM": glm, "LightGBM": boosting, "ours": ours}


def measure(options, task, split, seed):
    train, (X_test, y_test, weight) = load(options.data, task, split, seed)
    for name, predict in CONTENDERS.items():

        def score(predict=predict):
            predicted = predict(*train, X_test, TASKS[task], seed)
            return {"deviance": deviance(y_test, predicted, weight, TASKS[task])}

        cache = None if name == "ours" else options.cache
        record = measured(cache, ("claims", task, split, seed, name), score)
        yield {"task": task, "split": (seed, split), "contender": name} | record


if __name__ == "__main__":
    parser = argument_parser(__doc__, list(TASKS))
    parser.set_defaults(seeds=1)
    options = parser.parse_args()
    cases = product([options], options.sets, range(N_SPLITS), range(options.seeds))
    results = run_all(measure, cases, options.jobs)
    splits = results.pivot_table("deviance", ["task", "split"], "contender")
    table = splits.groupby("task").mean()[list(CONTENDERS)]
    for rival in ("GLM", "LightGBM"):
        table[f"over {rival}"] = table["ours"] / table[rival]
        gaps = (splits["ours"] - splits[rival]).groupby("task")
        table[f"its standard error, {rival}"] = gaps.sem() / table[rival]
    show("Weighted deviance on the test rows", table, 4)
