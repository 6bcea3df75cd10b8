"""Whole fits of one network, with the same layers, batches and epochs on each side."""

import math
from itertools import pairwise

import numpy as np
import pandas as pd
import torch
from protocol import median_seconds, smooth_table
from sklearn.neural_network import MLPClassifier, MLPRegressor
from skorch import NeuralNetRegressor

from skrobust import RobustMLPRegressor, WDROClassifier

N_ROWS, N_FEATURES = 20_000, 20
NETWORKS = [((100,), 200), ((128, 128), 256), ((256, 256, 256), 256)]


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
    X, y = smooth_table(N_ROWS)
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
