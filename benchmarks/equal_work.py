"""Whole fits of one network, with the same layers, batches and epochs on each side."""

import math
from itertools import pairwise

import numpy as np
import torch
from protocol import median_seconds, smooth_table
from sklearn.neural_network import MLPClassifier, MLPRegressor
from skorch import NeuralNetRegressor

from skrobust import RobustMLPRegressor, WDROClassifier

N_ROWS, N_FEATURES = 20_000, 20
NETWORKS = [((100,), 200), ((128, 128), 256), ((256, 256, 256), 256)]
SHARED = ("hidden_layer_sizes", "batch_size", "max_iter", "n_iter_no_change")


def one_network(hidden, batch_size, epochs, device, kind=RobustMLPRegressor):
    return kind(
        hidden_layer_sizes=hidden,
        batch_size=batch_size,
        max_iter=epochs,
        n_iter_no_change=math.inf,
        b_M=8,
        encoding_bins=None,
        random_state=0,
        device=device,
    )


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


def fits(hidden, batch_size, epochs):
    X, y = smooth_table(N_ROWS)
    X32, y32 = X.astype(np.float32), y.astype(np.float32)
    ours = one_network(hidden, batch_size, epochs, "cpu")
    theirs = MLPRegressor(**{name: getattr(ours, name) for name in SHARED})
    return {
        "ours": lambda: ours.fit(X, y),
        "MLPRegressor": lambda: theirs.fit(X, y),
        "MLPRegressor given float32": lambda: theirs.fit(X32, y32),
    }


def classifiers_fits(hidden, batch_size, epochs):
    """Ours has its noise, and its penalty at every step."""
    X, y = smooth_table(N_ROWS)
    ours = one_network(hidden, batch_size, epochs, "cpu", WDROClassifier)
    theirs = MLPClassifier(**{name: getattr(ours, name) for name in SHARED})
    return {"ours": lambda: ours.fit(X, y > 0), "theirs": lambda: theirs.fit(X, y > 0)}


def matrix_product_rate():
    """Return the machine's float32 operations a second on a large product."""
    square = np.random.default_rng(0).random((2048, 2048), dtype=np.float32)
    return 2 * 2048**3 / median_seconds({"product": lambda: square @ square}, 5).item()


def equal_work_rows(epochs=20, repeats=3):
    """Yield our time over theirs, and our share of the matrix-product rate."""
    peak = matrix_product_rate()
    for hidden, batch_size in NETWORKS:
        median_seconds(fits(hidden, batch_size, 1), 1)
        seconds = median_seconds(fits(hidden, batch_size, epochs), repeats)
        ours = seconds.pop("ours")
        for rival, theirs in seconds.items():
            yield f"Equal work, {hidden}, over {rival}", ours, theirs
        first, *later = (a * b for a, b in pairwise([N_FEATURES, *hidden, 1]))
        operations = 2 * (2 * first + 3 * sum(later)) * N_ROWS * epochs
        yield f"Matrix products' share of that, {hidden}", operations / peak, ours
        seconds = median_seconds(classifiers_fits(hidden, batch_size, epochs), repeats)
        yield f"Equal work, {hidden}, over MLPClassifier", *seconds
