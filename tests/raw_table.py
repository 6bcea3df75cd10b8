"""A raw table with every kind of column, as `read_csv` would give it."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
from helpers import SEED

KINDS = {
    "id": "ignored",
    "city": "category",
    "size": "number",
    "driven": "number",
    "sold": "date",
    "engine": "number",
    "seller": "category",
    "code": "category",
}
NUMBERS = [name for name, kind in KINDS.items() if kind == "number"]
FIXED = [name for name, kind in KINDS.items() if kind in ("category", "date")]
SMALL = {"hidden_layer_sizes": 8, "b_M": 3, "max_iter": 3}
CONTAINERS = {
    "pandas": lambda X: X,
    "polars": pl.from_pandas,
    "arrow": lambda X: pa.Table.from_pandas(X, preserve_index=False),
    "objects": lambda X: X.to_numpy(dtype=object),
}


def cars(n_rows=300):
    """Return X and a price. "code" is a category only if it is named as one."""
    rng = np.random.default_rng(SEED)
    size, city = rng.normal(size=n_rows), rng.integers(3, size=n_rows)
    driven, engine = rng.integers(1, 999, n_rows), rng.integers(10, 40, n_rows) / 10
    rows = np.arange(n_rows)
    X = pd.DataFrame(
        {
            "id": [f"car-{row:x}" for row in rows],
            "city": np.array(["Oslo", "Lima", "Pune"])[city],
            "size": size,
            "driven": np.where(rows % 20 == 7, "?", [f"{km} km" for km in driven]),
            "sold": (np.datetime64("2024-01-01") + rng.permutation(rows)).astype(str),
            "engine": [
                f"{x}{' Turbo' * (row % 3 == 0)}" for row, x in enumerate(engine)
            ],
            "seller": [f"s{seller}x" for seller in rng.integers(30, size=n_rows)],
            "code": rng.integers(4, size=n_rows),
        }
    )
    return X, 2 * size + city - driven / 500 + rng.normal(0, 0.3, n_rows)


def column(X, name):
    if isinstance(X, np.ndarray):
        return X[:, list(KINDS).index(name)].tolist()
    return X[name].to_pylist() if isinstance(X, pa.Table) else X[name].to_list()
