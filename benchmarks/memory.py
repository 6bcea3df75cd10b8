"""Time and peak memory as the data grows. Each case has a process of its own."""

import multiprocessing
import warnings

import numpy as np
import pandas as pd
from protocol import seconds_and_peak, show
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning

from skrobust import RobustMLPRegressor, WDROClassifier, bound_report

EPOCHS = 2


def measure(estimator, n_rows, n_columns):
    warnings.simplefilter("ignore", ConvergenceWarning)
    rng, is_dense = np.random.default_rng(0), n_columns < 1000
    if is_dense:
        X = rng.normal(size=(n_rows, n_columns))
    else:
        X = sparse.random_array(
            (n_rows, n_columns), density=20 / n_columns, format="csr", random_state=rng
        )
    y = X @ rng.normal(size=n_columns)
    y = y if estimator is RobustMLPRegressor else y > 0
    model = estimator(
        hidden_layer_sizes=(128, 128),
        b_M=8,
        max_iter=EPOCHS if is_dense else 1,
        random_state=0,
        device="cpu",
    )
    model.fit(X[:500], y[:500])
    seconds, peak = seconds_and_peak(lambda: model.fit(X, y))
    size = X.nbytes if is_dense else X.data.nbytes + X.indices.nbytes
    row = {
        "X, MB": size / 1e6,
        "fit, s an epoch": seconds / model.n_iter_,
        "fit, MB": peak,
    }
    row["predict, s"], row["predict, MB"] = seconds_and_peak(lambda: model.predict(X))
    if is_dense and estimator is RobustMLPRegressor:
        row["report, s"], row["report, MB"] = seconds_and_peak(
            lambda: bound_report(model, X, y)
        )
    return row


if __name__ == "__main__":
    cases = [
        (estimator, n_rows, 50)
        for estimator in (RobustMLPRegressor, WDROClassifier)
        for n_rows in (100_000, 1_000_000)
    ] + [(RobustMLPRegressor, 100_000, 50_000)]
    with multiprocessing.get_context("spawn").Pool(1, maxtasksperchild=1) as pool:
        rows = pool.starmap(measure, cases, chunksize=1)
    names = [f"{e.__name__}, {n:,} x {d:,}" for e, n, d in cases]
    show("Time and memory", pd.DataFrame(rows, names))
