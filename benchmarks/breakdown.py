"""Where the regressor breaks: many outliers, false flags, trends, and later dates."""

import warnings
from itertools import product
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from protocol import argument_parser, load_split, run_all, show
from regression import SETS, contenders, corrupt
from scipy.stats import gmean
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import mean_absolute_error, root_mean_squared_error
from structures import CASES, make_split

from skrobust import RobustMLPRegressor, bound_report

SHARES = [0, 0.2, 0.3, 0.4, 0.45]
LOSSES = ["cauchy", "absolute_error"]
SETS_FOR_SHARES = ["abalone", "concrete", "kin8nm", "power_plant"]
RIVALS = ["MLPRegressor", "LightGBM l1"]


def load(folder, name, seed):
    warnings.simplefilter("ignore", ConvergenceWarning)
    return load_split(folder / "regression" / f"{name}.csv.gz", seed)


def error_at_share(folder, name, share, seed):
    X, X_test, y, y_test = load(folder, name, seed)
    _, y = corrupt(X, y, "gross", seed, share)
    models = {f'loss="{n}"': RobustMLPRegressor(n, random_state=seed) for n in LOSSES}
    for label, model in (models | {n: contenders(seed)[n] for n in RIVALS}).items():
        error = root_mean_squared_error(y_test, model.fit(X, y).predict(X_test))
        yield {"model": label, "share": share, "error": error / y_test.std()}


def flags(folder, name, seed):
    X, X_test, y, y_test = load(folder, name, seed)
    _, dirty = corrupt(X, y, "gross", seed)
    flagged = (
        RobustMLPRegressor(random_state=seed).fit(X, dirty).flag_outliers(X, dirty)
    )
    model = RobustMLPRegressor(random_state=seed).fit(X, y)
    alarms, high = (
        model.flag_outliers(X_test, y_test),
        model.predict(X_test) > np.quantile(y, 0.8),
    )
    yield {
        "set": name,
        "precision": 100 * np.mean((dirty != y)[flagged]),
        "recall": 100 * np.mean(flagged[dirty != y]),
        "false alarms, training rows": 100 * model.flag_outliers(X, y).mean(),
        "new rows": 100 * alarms.mean(),
        "new rows with a high prediction": 100 * alarms[high].mean(),
    }


def structure(case, seed):
    warnings.simplefilter("ignore", ConvergenceWarning)
    X, X_test, y, y_test = make_split(case, seed)
    models = {
        name: contenders(seed)[name] for name in ("RobustMLPRegressor", "MLPRegressor")
    }
    models['loss="huber"'] = RobustMLPRegressor("huber", random_state=seed)
    for label, model in models.items():
        error = root_mean_squared_error(y_test, model.fit(X, y).predict(X_test))
        yield {"case": case, "model": label, "error": error / y_test.std()}


def trend(seed):
    """Train on y = x + noise over [0, 1], and predict beyond it."""
    warnings.simplefilter("ignore", ConvergenceWarning)
    rng = np.random.default_rng(seed)
    X, beyond = rng.uniform(size=(2000, 1)), np.array([1, 1.25, 1.5, 2, 3])
    y = X[:, 0] + rng.normal(0, 0.05, 2000)
    options = [{}, {"clip_inputs": None}, {"clip_inputs": None, "encoding_bins": None}]
    models = {
        str(RobustMLPRegressor(**o)): RobustMLPRegressor(random_state=seed, **o)
        for o in options
    }
    for label, model in (models | {n: contenders(seed)[n] for n in RIVALS}).items():
        predicted = model.fit(X, y).predict(beyond[:, None])
        yield {"model": label} | {
            f"x = {x:g}": p for x, p in zip(beyond, predicted, strict=True)
        }


def later_dates(folder, seed):
    """Train on 80% of the first three quarters of bike_hourly, in time order."""
    warnings.simplefilter("ignore", ConvergenceWarning)
    table = pd.read_csv(folder / "regression" / "bike_hourly.csv.gz")
    X, y = table.drop(columns="target").to_numpy(float), table["target"].to_numpy(float)
    n_early = int(0.75 * len(y))
    held_out, train = np.split(
        np.random.default_rng(seed).permutation(n_early), [n_early // 5]
    )
    for label in ["RobustMLPRegressor", *RIVALS, "LightGBM l2"]:
        model = contenders(seed)[label].fit(X[train], y[train])
        errors = {
            f"MAE, {part}": mean_absolute_error(y[rows], model.predict(X[rows]))
            for part, rows in [
                ("random rows", held_out),
                ("later months", slice(n_early, None)),
            ]
        }
        if isinstance(model, RobustMLPRegressor):
            terms = bound_report(model, X[held_out], y[held_out]).terms_
            errors["certified on the random rows"] = terms.get("absolute_error_bound")
        yield {"model": label} | errors


def draw(errors, path):
    _, ax = plt.subplots(figsize=(6.4, 3.6), layout="constrained")
    for label, row in errors.iterrows():
        ax.plot(
            100 * row.index,
            row,
            "o--" if label in RIVALS else "o-",
            label=label,
            markersize=4,
        )
    ax.set(
        xlabel="Corrupted training targets, %",
        ylabel="RMSE on clean rows / their deviation",
        yscale="log",
    )
    ax.set_yticks([0.3, 0.5, 1, 2, 3], ["0.3", "0.5", "1", "2", "3"])
    ax.minorticks_off()
    ax.legend(loc="upper left", bbox_to_anchor=(1, 1), frameon=False)
    plt.savefig(path, dpi=110)


if __name__ == "__main__":
    parser = argument_parser(__doc__, SETS)
    parser.add_argument("--plot", type=Path, help="where to save the figure")
    options = parser.parse_args()
    folder, seeds, jobs = [options.data], range(options.seeds), options.jobs

    results = run_all(
        error_at_share, product(folder, SETS_FOR_SHARES, SHARES, [0]), jobs
    )
    errors = results.pivot_table("error", "model", "share", aggfunc=gmean, sort=False)
    show(
        "Error against the share of gross outliers",
        errors.rename(columns="{:.0%}".format),
    )
    if options.plot:
        draw(errors, options.plot)
    results = run_all(flags, product(folder, options.sets, seeds), jobs)
    show("flag_outliers, in percent", results.groupby("set").mean(), 1)
    show(
        "Predictions for y = x",
        run_all(trend, product(seeds), jobs).groupby("model", sort=False).mean(),
    )
    results = run_all(structure, product(CASES, seeds), jobs)
    show(
        "Error on real structure",
        results.pivot_table("error", "case", "model", sort=False),
    )
    results = run_all(later_dates, product(folder, seeds), jobs)
    show("bike_hourly in time order", results.groupby("model", sort=False).mean(), 1)
