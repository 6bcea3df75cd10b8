"""The splits, options and tables that the benchmarks share."""

import argparse
import json
import threading
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import psutil
import torch
from joblib import Parallel, delayed
from threadpoolctl import threadpool_limits

MAX_ROWS = 8000
#: The deviation of the noise in `raw_table`.
NOISE = 0.5


def argument_parser(description, sets):
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--data", type=Path, required=True, help="the data folder")
    parser.add_argument("--sets", nargs="+", default=sets)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument(
        "--jobs", type=int, default=1, help="processes, one thread each"
    )
    parser.add_argument("--cache", type=Path, help="a folder for the rivals' errors")
    return parser


def load_frames(path, seed):
    """Drop duplicates, shuffle, keep at most MAX_ROWS, and train on 75%."""
    table = pd.read_csv(path).drop_duplicates()
    table = table.iloc[np.random.default_rng(seed).permutation(len(table))[:MAX_ROWS]]
    X, y = table.drop(columns="target"), np.asarray(table["target"])
    n_train = int(0.75 * len(y))
    return X[:n_train], X[n_train:], y[:n_train], y[n_train:]


def load_split(path, seed):
    X, X_test, y, y_test = load_frames(path, seed)
    return X.to_numpy(dtype=float), X_test.to_numpy(dtype=float), y, y_test


def measured(cache, key, measure):
    """Return a rival's record. One from the folder `cache` has errors, and no time."""
    if cache is None:
        return measure()
    path = cache / f"{'-'.join(map(str, key))}.json"
    if path.exists():
        return json.loads(path.read_text()) | {"seconds": np.nan}
    record = measure()
    cache.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(record))
    return record


def run_all(function, cases, jobs):
    """Collect the records of `function(*case)`, each computed on one thread."""
    results = Parallel(jobs)(delayed(_on_one_thread)(function, case) for case in cases)
    return pd.DataFrame([record for records in results for record in records])


def _on_one_thread(function, case):
    torch.set_num_threads(1)
    warnings.filterwarnings("ignore", "The predictions add up")
    with threadpool_limits(1):
        return list(function(*case))


def smooth_table(n_rows, n_features=20):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n_rows, n_features))
    return X, np.sin(X[:, 0]) + X[:, 1] * X[:, 2] / 2 + rng.normal(0, 0.3, n_rows)


def raw_table(n_rows):
    """Return eight numbers, a blank-ridden price, two categories, a date, and y."""
    effects = np.random.default_rng(0).normal(size=2000)
    rng = np.random.default_rng(1)
    x = rng.normal(size=(8, n_rows))
    kind, shop = rng.integers(6, size=n_rows), rng.zipf(1.3, n_rows) % 2000
    hours = rng.integers(2 * 365 * 24, size=n_rows)
    dates = pd.Timestamp("2023-01-01") + pd.to_timedelta(hours, unit="h")
    price = np.exp(rng.normal(4, 0.7, n_rows)).round(2)
    y = np.sin(2 * x[0]) + x[1] * x[2] + np.abs(x[3] - x[4]) + (kind - 2.5) * x[5] / 3
    y += effects[shop] + np.log(price) + (hours % 24 > 17) * (dates.day_of_week > 4)
    X = pd.DataFrame(x.T).add_prefix("x")
    X["price"] = pd.Series(price).map("${:,.2f}".format).mask(x[6] > 2)
    X["kind"] = np.array(["ash", "elm", "fir", "oak", "box", "yew"])[kind]
    X["shop"] = pd.Series(shop).map("S{}".format)
    X["sold"] = dates.astype(str)
    return X, y + rng.normal(0, NOISE, n_rows)


def median_seconds(calls, repeats):
    """Take turns, so that a slow spell of the machine hits all alike."""
    times = {name: [] for name in calls}
    for _ in range(repeats):
        for name, call in calls.items():
            start = time.perf_counter()
            call()
            times[name].append(time.perf_counter() - start)
    return pd.DataFrame(times).median()


def seconds_and_peak(call):
    """Return the time, and the peak of resident memory above where it began, in MB."""
    process, done = psutil.Process(), threading.Event()
    samples = [process.memory_info().rss]

    def watch():
        while not done.wait(0.002):
            samples.append(process.memory_info().rss)

    watcher = threading.Thread(target=watch)
    watcher.start()
    start = time.perf_counter()
    call()
    seconds = time.perf_counter() - start
    done.set()
    watcher.join()
    return seconds, (max(samples) - samples[0]) / 1e6


def show(title, table, digits=2):
    print(f"\n### {title}\n\n{table.to_markdown(floatfmt=f'.{digits}f')}", flush=True)
