"""Time of whole fits at equal work, of predictions, and of a search."""

import argparse
import math
import os
import time
import warnings
from itertools import pairwise

import numpy as np
import pandas as pd
import torch
from memory import memory_table
from protocol import show
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import GridSearchCV
from sklearn.neural_network import MLPClassifier, MLPRegressor
from skorch import NeuralNetRegressor
from threadpoolctl import threadpool_limits

from skrobust import RobustMLPRegressor, WDROClassifier

N_ROWS, N_FEATURES = 20_000, 20
NETWORKS = [((100,), 200), ((128, 128), 256), ((256, 256, 256), 256)]


def make_data(n_rows, n_features=N_FEATURES):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n_rows, n_features))
    return X, np.sin(X[:, 0]) + X[:, 1] * X[:, 2] / 2 + rng.normal(0, 0.3, n_rows)


def median_seconds(calls, repeats):
    """Take turns, so that a slow spell of the machine hits all alike."""
    times = {name: [] for name in calls}
    for _ in range(repeats):
        for name, call in calls.items():
            start = time.perf_counter()
            call()
            times[name].append(time.perf_counter() - start)
    return pd.DataFrame(times).median()


def stock_skorch(hidden, batch_size, epochs, device):
    layers = []
    for fan_in, fan_out in pairwise([N_FEATURES, *hidden, 1]):
        layers += [torch.nn.Linear(fan_in, fan_out), torch.nn.ReLU()]
    return NeuralNetRegressor(
        torch.nn.Sequential(*layers[:-1]),
        optimizer=torch.optim.Adam,
        lr=0.001,
        max_epochs=epochs,
        batch_size=batch_size,
        iterator_train__shuffle=True,
        train_split=None,
        verbose=0,
        device=device,
    )


def fits(hidden, batch_size, epochs, device):
    X, y = make_data(N_ROWS)
    X32, y32, labels = X.astype(np.float32), y.astype(np.float32), y > 0
    equal = {"hidden_layer_sizes": hidden, "batch_size": batch_size, "max_iter": epochs}
    equal |= {"n_iter_no_change": math.inf, "random_state": 0}
    ours = equal | {"b_M": 8, "device": device}
    return {
        "ours": lambda: RobustMLPRegressor(encoding_bins=None, **ours).fit(X, y),
        "with ramps": lambda: RobustMLPRegressor(**ours).fit(X, y),
        "float64": lambda: MLPRegressor(**equal).fit(X, y),
        "float32": lambda: MLPRegressor(**equal).fit(X32, y32),
        "skorch": lambda: stock_skorch(hidden, batch_size, epochs, device).fit(
            X32, y32[:, None]
        ),
        "our classifier": lambda: WDROClassifier(**ours).fit(X, labels),
        "their classifier": lambda: MLPClassifier(**equal).fit(X, labels),
    }


def matrix_product_rate():
    """Return the machine's float32 operations a second on a large product."""
    square = np.ones((2048, 2048), dtype=np.float32)
    return 2 * 2048**3 / median_seconds({"product": lambda: square @ square}, 5).item()


def fit_table(options):
    table, peak = {}, matrix_product_rate()
    for hidden, batch_size in NETWORKS:
        median_seconds(fits(hidden, batch_size, 1, options.device), 1)
        t = median_seconds(
            fits(hidden, batch_size, options.epochs, options.device), options.repeats
        )
        first, *later = (a * b for a, b in pairwise([N_FEATURES, *hidden, 1]))
        operations = 2 * (2 * first + 3 * sum(later)) * N_ROWS * options.epochs
        table[f"{hidden}, batch {batch_size}"] = {
            "MLPRegressor": t["float64"] / t["ours"],
            "MLPRegressor given float32": t["float32"] / t["ours"],
            "Stock skorch": t["skorch"] / t["ours"],
            "MLPClassifier, against ours with the penalty": t["their classifier"]
            / t["our classifier"],
            "MLPRegressor, against ours with its default ramps": t["float64"]
            / t["with ramps"],
            "(our seconds)": t["ours"],
            "(our share of the matrix-product rate)": operations / t["ours"] / peak,
        }
    return pd.DataFrame(table)


def predict_table(options):
    X, y = make_data(1_000_000)
    shared = {"hidden_layer_sizes": (128, 128), "max_iter": 2}
    models = {
        "ours": RobustMLPRegressor(encoding_bins=None, device=options.device, **shared),
        "ours with its default ramps": RobustMLPRegressor(
            device=options.device, **shared
        ),
        "MLPRegressor": MLPRegressor(**shared),
    }
    for model in models.values():
        model.fit(X[:N_ROWS], y[:N_ROWS])

    def milliseconds(rows, repeats):
        calls = {
            name: lambda m=model: m.predict(rows) for name, model in models.items()
        }
        return 1000 * median_seconds(calls, repeats)

    return pd.DataFrame(
        {
            "one row": milliseconds(X[:1], 200),
            "a million": milliseconds(X, options.repeats),
        }
    )


def search_table(options):
    X, y = make_data(4000)
    model = RobustMLPRegressor(n_members=1, random_state=0, device=options.device)

    def search(n_jobs, radii):
        return lambda: GridSearchCV(
            model, {"b_M": radii}, cv=4, n_jobs=n_jobs, refit=False
        ).fit(X, y)

    search(2, [1])()  # Starts the workers, which later searches reuse.
    calls = {f"n_jobs={n}": search(n, [2, 4, 8]) for n in (1, 2)}
    return median_seconds(calls, 1).to_frame("seconds")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--epochs", type=int, default=20)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--skip-memory", action="store_true")
    options = parser.parse_args()
    warnings.simplefilter("ignore", ConvergenceWarning)
    for threads in (1, os.cpu_count()):
        torch.set_num_threads(threads)
        with threadpool_limits(threads):
            show(f"Times faster than, on {threads} thread(s)", fit_table(options))
    show("Milliseconds to predict, with layers (128, 128)", predict_table(options))
    show("A search of 12 fits", search_table(options), 1)
    if not options.skip_memory:
        show("Time and memory", memory_table(options.device))
