"""The CUDA tests, CUDA's results beside the CPU's, and where a GPU starts to pay.

`--device cpu --small` runs the same code without a GPU, in seconds.
"""

import argparse
import subprocess
import sys
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from equal_work import one_network, stock_skorch
from protocol import median_seconds, raw_table, show, smooth_table
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import log_loss, root_mean_squared_error

from skrobust import RobustMLPRegressor, WDROClassifier

CUDA_TESTS = Path(__file__).parents[1] / "tests" / "test_cuda.py"
#: Layers, batch size and rows.
SIZES = [((100,), 200, 20_000), ((256,) * 3, 256, 20_000), ((1024,) * 3, 1024, 80_000)]
#: From 2 * 10**5 to 5 * 10**8 multiplications a step, on both sides of the switch.
SWEPT_WIDTHS = [32, 128, 256, 512, 1024, 2048]


def default_fits(device, n_rows, **settings):
    """Return the seconds and the test error of fits to a table with categories."""
    X, y = raw_table(2 * n_rows)
    table, is_high = {}, y > np.median(y)
    for estimator, target in ((RobustMLPRegressor, y), (WDROClassifier, is_high)):
        row = table[estimator.__name__] = {}
        for name, where in (("CPU", "cpu"), ("device", device)):
            model = estimator(random_state=0, device=where, **settings)
            calls = {"fit": lambda m=model, t=target: m.fit(X[::2], t[::2])}
            row[f"seconds, {name}"] = median_seconds(calls, 1).item()
            row[f"RMSE or log loss, {name}"] = (
                log_loss(target[1::2], model.predict_proba(X[1::2]))
                if estimator is WDROClassifier
                else root_mean_squared_error(target[1::2], model.predict(X[1::2]))
            )
    return pd.DataFrame(table).T.sort_index(axis=1)


def equal_work(device, hidden, batch_size, n_rows, epochs, repeats):
    X, y = smooth_table(n_rows)
    X32, y32 = X.astype(np.float32), y.astype(np.float32)[:, None]

    def fits(epochs):
        work = hidden, batch_size, epochs
        return {
            "ours, CPU": lambda: one_network(*work, "cpu").fit(X, y),
            "ours, device": lambda: one_network(*work, device).fit(X, y),
            "skorch, device": lambda: stock_skorch(*work, device).fit(X32, y32),
        }

    median_seconds(fits(1), 1)
    row = dict(median_seconds(fits(epochs), repeats))
    row["times faster than skorch"] = row["skorch, device"] / row["ours, device"]
    # Training amplifies rounding, so the devices are compared after a few steps.
    few = slice(4 * batch_size)
    on_cpu, on_device = (
        one_network(hidden, batch_size, 2, where).fit(X[few], y[few]).predict(X[few])
        for where in ("cpu", device)
    )
    row["gap after 8 steps, per mille"] = 1e3 * np.std(on_device - on_cpu) / y.std()
    return row


def sweep(device, widths, n_rows, epochs):
    """Return the seconds of fits of 128 rows a step, by multiplications a step."""
    X, y = smooth_table(n_rows)
    table = {}
    for width in widths:
        models = {
            name: one_network((width, width), 128, epochs, where)
            for name, where in (("CPU", "cpu"), ("device", device))
        }
        calls = {name: lambda m=model: m.fit(X, y) for name, model in models.items()}
        seconds, fitted = median_seconds(calls, 3), models["CPU"]
        table[128 * sum(w.size for w in fitted.coefs_ + fitted.intercepts_)] = seconds
    return pd.DataFrame(table).T.rename_axis("multiplications a step")


def switching_size(seconds):
    """Return the least size from which the device always takes under half the time.

    A smaller gain would not repay starting CUDA, or a GPU shared by a search's workers.
    """
    pays = (2 * seconds["device"] < seconds["CPU"])[::-1].cummin()
    return min(pays.index[pays], default=None)


def main(device, small):
    warnings.simplefilter("ignore", ConvergenceWarning)
    if device != "cpu":
        print(f"{torch.cuda.get_device_name(device)}, torch {torch.__version__}")
        subprocess.run([sys.executable, "-m", "pytest", "-q", CUDA_TESTS], check=True)
    sizes = [((8,), 50, 200)] if small else SIZES
    table = {
        f"{hidden}, batch {batch}, {n_rows:,} rows": equal_work(
            device, hidden, batch, n_rows, *((1, 1) if small else (5, 3))
        )
        for hidden, batch, n_rows in sizes
    }
    show(f"Seconds at equal work, on {device}", pd.DataFrame(table).T)
    for n_rows in [100] if small else [6000, 100_000]:
        fits = default_fits(device, n_rows, **({"max_iter": 1} if small else {}))
        show(f"Default fits on {n_rows:,} rows", fits, 3)
    seconds = sweep(device, *(([4], 128, 1) if small else (SWEPT_WIDTHS, 6400, 8)))
    show("Seconds by size", seconds.rename(index="{:,}".format))
    size = switching_size(seconds)
    when = "at none of these sizes" if size is None else f"at {size:,} multiplications"
    print(f'\ndevice="auto" should switch {when}.')


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--small", action="store_true")
    main(**vars(parser.parse_args()))
