"""Error of RobustMLPRegressor() and its rivals when the training rows are corrupted."""

import time
import warnings
from functools import partial
from itertools import product

import numpy as np
from catboost import CatBoostRegressor
from lightgbm import LGBMRegressor
from protocol import argument_parser, load_split, measured, run_all, show
from scipy.stats import gmean
from sklearn.compose import TransformedTargetRegressor
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import HuberRegressor
from sklearn.metrics import root_mean_squared_error
from sklearn.neural_network import MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from skrobust import RobustMLPRegressor

SETS = [
    "abalone",
    "bike_hourly",
    "california",
    "concrete",
    "cpu_act",
    "diamonds",
    "energy",
    "kin8nm",
    "power_plant",
    "protein",
]
#: Every third set. The members' defaults were not tuned on these.
SET_ASIDE = SETS[1::3]
SCENARIOS = ["clean", "gross", "cauchy", "cells"]
OURS = "RobustMLPRegressor"


def corrupt(X, y, scenario, seed, share=0.2):
    """Return corrupted copies of the training rows."""
    rng = np.random.default_rng([seed, SCENARIOS.index(scenario)])
    X, y = X.copy(), y.astype(float)
    if scenario == "gross":
        rows = rng.permutation(len(y))[: round(share * len(y))]
        y[rows] += rng.uniform(3, 10, len(rows)) * y.std()
    elif scenario == "cauchy":
        y += 0.2 * y.std() * rng.standard_cauchy(len(y))
    elif scenario == "cells":
        wild = np.median(X, axis=0) + X.std(axis=0) * rng.lognormal(0, 2, X.shape)
        X = np.where(rng.random(X.shape) < 0.03, wild, X)
    return X, y


def with_scaled_target(model):
    return TransformedTargetRegressor(model, transformer=StandardScaler())


def standardised(model):
    return with_scaled_target(make_pipeline(StandardScaler(), model))


def lightgbm(objective, seed):
    return LGBMRegressor(
        objective=objective,
        n_estimators=500,
        learning_rate=0.05,
        random_state=seed,
        n_jobs=1,
        verbose=-1,
    )


def contenders(seed):
    catboost = {
        "random_seed": seed,
        "thread_count": 1,
        "verbose": False,
        "allow_writing_files": False,
    }
    return {
        OURS: RobustMLPRegressor(random_state=seed),
        "MLPRegressor": standardised(MLPRegressor(random_state=seed)),
        "HuberRegressor": standardised(HuberRegressor(max_iter=1000)),
        "CatBoost": CatBoostRegressor(**catboost),
        "CatBoost MAE": CatBoostRegressor(loss_function="MAE", **catboost),
        "LightGBM l2": lightgbm("l2", seed),
        "LightGBM l1": lightgbm("l1", seed),
        "LightGBM huber": with_scaled_target(lightgbm("huber", seed)),
    }


def measure(options, name, scenario, seed):
    warnings.simplefilter("ignore", ConvergenceWarning)
    X, X_test, y, y_test = load_split(
        options.data / "regression" / f"{name}.csv.gz", seed
    )
    X, y = corrupt(X, y, scenario, seed)
    RobustMLPRegressor(max_iter=1).fit(X[:200], y[:200])  # Loads the kernel.

    def scores(model):
        start = time.process_time()
        model.fit(X, y)
        seconds = time.process_time() - start
        error = root_mean_squared_error(y_test, model.predict(X_test))
        return {"seconds": seconds, "error": error / y_test.std()}

    for contender, model in contenders(seed).items():
        # Outliers would drag CatBoost's default objective, the squared error.
        if contender != "CatBoost" or scenario == "clean":
            cache = None if contender == OURS else options.cache
            key = name, scenario, seed, contender
            record = measured(cache, key, partial(scores, model))
            yield {"set": name, "scenario": scenario, "contender": contender} | record


def report(results):
    means = results.groupby(["scenario", "set", "contender"], sort=False).mean()
    errors, seconds = means["error"].unstack(), means["seconds"].unstack()
    objectives = errors.filter(like="LightGBM")
    errors = errors.drop(columns=objectives.columns)
    errors["LightGBM, best of three"] = objectives.min(axis=1)

    ratios = errors.drop(columns=OURS).rdiv(errors[OURS], axis=0)
    by_scenario = ratios.groupby("scenario")
    for title, statistic in [
        ("geometric mean", gmean),
        ("median", "median"),
        ("worst set", "max"),
    ]:
        show(
            f"Our error over each rival's: {title}",
            by_scenario.agg(statistic).T[SCENARIOS],
        )
    aside = ratios.index.get_level_values("set").isin(SET_ASIDE)
    means_aside = ratios[aside].groupby("scenario").agg(gmean).T
    show("The geometric mean over the sets that were set aside", means_aside)
    for scenario in SCENARIOS:
        show(f"Error, {scenario}", errors.loc[scenario], digits=3)

    show("Mean seconds a fit", seconds.mean().to_frame("seconds"))


if __name__ == "__main__":
    options = argument_parser(__doc__, SETS).parse_args()
    cases = product([options], options.sets, SCENARIOS, range(options.seeds))
    report(run_all(measure, cases, options.jobs))
