"""Our time over the rivals', on one thread. Run it on an otherwise idle machine."""

import argparse
import warnings
from functools import partial
from pathlib import Path

import classification
import numpy as np
import pandas as pd
import raw_tables
import regression
import torch
from catboost import CatBoostRegressor
from equal_work import equal_work_rows
from other_processes import RELEASE_0_2_0, first_fits, fitter, imports
from protocol import (
    load_frames,
    load_split,
    median_seconds,
    raw_table,
    show,
    smooth_table,
)
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning
from sklearn.neural_network import MLPRegressor
from threadpoolctl import threadpool_limits

from skrobust import RobustMLPRegressor, WDROClassifier, bound_report


def default_fits(data):
    """Take all tables but the one that 0.2.0 cannot read."""
    regressor, classifier = RobustMLPRegressor.__name__, WDROClassifier.__name__
    kinds = {
        "regression": (regressor, regression.SETS),
        "classification": (classifier, classification.SETS),
        "mixed/regression": (regressor, raw_tables.REGRESSION),
        "mixed/classification": (classifier, raw_tables.CLASSIFICATION),
    }
    seconds = {}
    with fitter(1) as one, fitter(2) as two, fitter(1, RELEASE_0_2_0) as old:
        fits = {"one core": one, "two cores": two, "0.2.0": old}
        for folder, (estimator, names) in kinds.items():
            for name in sorted(set(names) - {"used_cars_us"}):
                X, _, y, _ = load_frames(data / folder / f"{name}.csv.gz", 0)
                calls = {k: partial(fit, estimator, X, y) for k, fit in fits.items()}
                seconds[folder, name] = median_seconds(calls, 1)
    sums = pd.DataFrame(seconds).T.groupby(level=0).sum()
    show("Seconds for default fits", sums, 1)
    yield "Default fits, over 0.2.0's", *sums.sum()[["one core", "0.2.0"]]
    yield "Default fits on two cores, over one", *sums.sum()[["two cores", "one core"]]


def numeric_fits(data):
    ours = RobustMLPRegressor(random_state=0)
    theirs = CatBoostRegressor(thread_count=1, verbose=False, allow_writing_files=False)
    total = 0
    for name in regression.SETS:
        X, _, y, _ = load_split(data / "regression" / f"{name}.csv.gz", 0)
        calls = [lambda m=model, X=X, y=y: m.fit(X, y) for model in (ours, theirs)]
        total += median_seconds(dict(enumerate(calls)), 1)
    yield "Default fits on the numeric tables, over CatBoost's", *total


def raw_fits(data):
    for estimator, objective, names in (
        (RobustMLPRegressor, "RMSE", raw_tables.REGRESSION),
        (WDROClassifier, None, raw_tables.CLASSIFICATION),
    ):
        seconds = {}
        for name in names:
            split = raw_tables.load(data, name, "clean", 0)
            ours = raw_tables.scores(estimator(random_state=0), *split)
            theirs = raw_tables.catboost_scores(objective, name, 0, *split)
            seconds[name] = ours["seconds"], theirs["seconds"]
        table = pd.DataFrame(seconds, ["ours", "CatBoost"]).T
        show("Seconds on each raw table", table, 1)
        yield f"{estimator.__name__} on the raw tables, over CatBoost's", *table.sum()


def one_row(_):
    X, y = smooth_table(6000)
    frame, price = raw_table(6000)
    theirs = MLPRegressor(hidden_layer_sizes=(128, 128), max_iter=2).fit(X, y)
    ours, on_frame = (
        RobustMLPRegressor(max_iter=2).fit(*rows) for rows in ((X, y), (frame, price))
    )
    row, frame_row = X[:1], frame[:1]
    calls = {
        "ours": lambda: ours.predict(row),
        "theirs": lambda: theirs.predict(row),
        "frame": lambda: on_frame.predict(frame_row),
    }
    # Each in a run of its own, as a server would call it.
    took = {
        name: median_seconds({name: call}, 2000).item() for name, call in calls.items()
    }
    yield "One row's predict, over MLPRegressor's", took["ours"], took["theirs"]
    yield "One row of a raw frame, over an array's", took["frame"], took["ours"]


def report(_):
    X, y = smooth_table(56_000)
    model = WDROClassifier(random_state=0).fit(X[:6000], y[:6000] > 0)
    X, y = X[6000:], y[6000:] > 0
    calls = {0: lambda: bound_report(model, X, y), 1: lambda: model.predict(X)}
    yield "A classifier's report, over its predict", *median_seconds(calls, 3)


def sparse_epoch(_):
    rng, shape = np.random.default_rng(0), (100_000, 50_000)
    X = sparse.random_array(shape, density=20 / shape[1], format="csr", rng=rng)
    y = X @ rng.normal(size=shape[1])
    equal = {"hidden_layer_sizes": (100,), "batch_size": 200, "max_iter": 1}
    calls = {
        "ours": lambda: RobustMLPRegressor(b_M=8, **equal).fit(X, y),
        "theirs": lambda: MLPRegressor(**equal).fit(X, y),
    }
    yield "A fit of one sparse epoch, over MLPRegressor's", *median_seconds(calls, 1)


PARTS = {
    "default": default_fits,
    "numeric": numeric_fits,
    "raw": raw_fits,
    "equal-work": lambda _: equal_work_rows(),
    "one-row": one_row,
    "report": report,
    "import": imports,
    "first-fit": first_fits,
    "sparse": sparse_epoch,
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="the data folder")
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS)
    options = parser.parse_args()
    warnings.simplefilter("ignore", ConvergenceWarning)
    torch.set_num_threads(1)
    with threadpool_limits(1):
        rows = [row for part in options.parts for row in PARTS[part](options.data)]
    table = pd.DataFrame(rows, columns=["", "seconds", "over seconds"]).set_index("")
    table["ratio"] = table["seconds"] / table["over seconds"]
    show("Speed", table, 5)
