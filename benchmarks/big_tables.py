"""Default fits on a generated raw table of growing size, beside CatBoost's.

Each fit has a process of its own, and all of the machine's threads.
"""

import argparse
import multiprocessing

import pandas as pd
from catboost import CatBoostRegressor
from protocol import NOISE, raw_table, seconds_and_peak, show
from sklearn.metrics import root_mean_squared_error

from skrobust import RobustMLPRegressor

N_TEST_ROWS = 50_000


def for_catboost(X):
    sold = pd.to_datetime(X["sold"])
    return X.assign(
        price=X["price"].str.replace(r"[$,]", "", regex=True).astype(float),
        sold=(sold - pd.Timestamp(0)).dt.total_seconds(),
        **{
            part: getattr(sold.dt, part) for part in ("month", "day", "weekday", "hour")
        },
    )


def measure(contender, n_rows):
    X, y = raw_table(N_TEST_ROWS + n_rows)
    model = RobustMLPRegressor(random_state=0, device="cpu")
    if contender == "CatBoost":
        X = for_catboost(X)
        model = CatBoostRegressor(
            cat_features=["kind", "shop"], verbose=False, allow_writing_files=False
        )
    seconds, peak = seconds_and_peak(lambda: model.fit(X[:n_rows], y[:n_rows]))
    error = root_mean_squared_error(y[n_rows:], model.predict(X[n_rows:]))
    return {"seconds": seconds, "peak MB": peak, "RMSE": error}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", nargs="+", type=int, default=[100_000, 1_000_000])
    parser.add_argument("--contenders", nargs="+", default=["ours", "CatBoost"])
    options = parser.parse_args()
    cases = [(name, n_rows) for name in options.contenders for n_rows in options.rows]
    with multiprocessing.get_context("spawn").Pool(1, maxtasksperchild=1) as pool:
        rows = pool.starmap(measure, cases, chunksize=1)
    names = [f"{name}, {n_rows:,} rows" for name, n_rows in cases]
    show(f"The noise alone has an RMSE of {NOISE}", pd.DataFrame(rows, names), 3)
