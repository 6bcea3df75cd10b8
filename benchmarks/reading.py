"""CPU time and peak memory of reading and encoding a large raw table."""

import argparse
import resource
import time
from contextlib import contextmanager

import numpy as np
import pandas as pd
import psutil

from skrobust._table.encode.encoder import TableEncoder
from skrobust._table.settle.kinds import fit_reader


def big_table(n_rows, seed=0):
    """Return a frame as `read_csv` would give it, and a target."""
    rng = np.random.default_rng(seed)

    def texts(values):
        return pd.Series(values).astype(str)

    def drawn(levels):
        return texts(levels).take(rng.integers(len(levels), size=n_rows)).array

    words = ["".join(rng.choice(list("aeioulmnrstk"), 6)) for _ in range(500)]
    seconds = rng.integers(1.6e9, 1.7e9, n_rows).astype("datetime64[s]")
    X = pd.DataFrame(rng.normal(size=(n_rows, 4)), columns=list("abcd")).assign(
        driven=texts(rng.integers(300_000, size=n_rows)) + " km",
        kind=drawn(["elm", "fir", "oak", "ash", "yew"]),
        store=drawn([f"S{number}" for number in range(5000)]),
        sold=texts(seconds),
        title=drawn(words) + " " + drawn(words) + " " + drawn(words),
    )
    return X, X[["a"]].to_numpy() + rng.normal(size=(n_rows, 1))


@contextmanager
def timed(step):
    start = time.process_time()
    yield
    print(f"{step}: {time.process_time() - start:.1f} s")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000)
    X, y = big_table(parser.parse_args().rows)
    held = psutil.Process().memory_info().rss
    with timed("settle the formats and read"):
        reader, table = fit_reader(X, y=y)
    with timed("fit the encodings"):
        _, cells = TableEncoder.fit(reader, table, y, None, np.arange(len(y)) % 5)
    peak = 1024 * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    print(f"{cells.shape[1]} cells a row, {cells.nbytes / 1e6:.0f} MB")
    print(f"peak beyond the frame: {(peak - held) / 1e6:.0f} MB")
