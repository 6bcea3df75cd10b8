"""explain against SHAP, and monitor on fresh and damaged batches of raw tables."""

import time
import warnings
from itertools import product

import numpy as np
import pandas as pd
import shap
from protocol import argument_parser, run_all, show
from raw_tables import CLASSIFICATION, REGRESSION

from skrobust import RobustMLPRegressor, WDROClassifier, explain, monitor

EXPLAINED = ["king_county", "airbnb_nyc", "seoul_bike", "adult", "telco_churn"]
DAMAGES = ["unit", "blanks", "stuck", "swap"]
N_BATCHES = 20


def fitted(folder, name, seed):
    """Return a model of up to 4,000 rows, its X, and the other rows' X and y."""
    warnings.simplefilter("ignore")
    task = "regression" if name in REGRESSION else "classification"
    X = pd.read_csv(folder / "mixed" / task / f"{name}.csv.gz").drop_duplicates()
    X = X.sample(frac=1, random_state=seed)
    y, n_train = X.pop("target"), min(4000, len(X) // 2)
    model = (RobustMLPRegressor if name in REGRESSION else WDROClassifier)(
        random_state=seed
    )
    return model.fit(X[:n_train], y[:n_train]), X[:n_train], X[n_train:], y[n_train:]


def against_shap(folder, name, seed):
    model, X_train, X, _ = fitted(folder, name, seed)
    both = pd.concat([X[:20], X_train[:30]], ignore_index=True)

    def output(places):
        """SHAP masks numbers, so each cell is its row's position in `both`."""
        columns = zip(both.items(), places.astype(int).T, strict=True)
        mixed = pd.DataFrame({name: cells.array[own] for (name, cells), own in columns})
        if name in CLASSIFICATION:
            return model.decision_function(mixed)
        return (np.log if model.link_ == "log" else np.asarray)(model.predict(mixed))

    places = np.tile(np.arange(len(both), dtype=float)[:, None], both.shape[1])
    explainer = shap.PermutationExplainer(output, places[20:], seed=seed)
    theirs = explainer(
        places[:20], max_evals=10 * both.shape[1] + 5, silent=True
    ).values
    ours = explain(model, X[:20], background=X_train[:30]).values
    start = time.process_time()
    default = explain(model, X[:1000]).values
    seconds = time.process_time() - start
    with_rows = explain(model, X[:200], background=X_train[:200]).values
    yield {
        "set": name,
        "columns": X.shape[1],
        "correlation with SHAP": np.corrcoef(ours.ravel(), theirs.ravel())[0, 1],
        "without a background, with one": np.corrcoef(
            default[:200].ravel(), with_rows.ravel()
        )[0, 1],
        "ms a row": 1000 * seconds / len(default),
    }


def damaged(batch, column, damage, rng):
    """Return the batch and its changed columns, or None if that does not apply."""
    batch, cells = batch.copy(), batch[column]
    numbers = batch.select_dtypes("number").columns
    if damage == "unit":
        if column not in numbers:
            return None
        batch[column] = cells * rng.choice([1 / 12, 12, 1000])
    elif damage == "blanks":
        batch[column] = cells.mask(rng.random(len(batch)) < 1 / 3)
    elif damage == "stuck":
        batch[column] = rng.choice(cells.dropna())
    else:
        alike = [
            c for c in batch if c != column and (c in numbers) == (column in numbers)
        ]
        if not alike:
            return None
        other = rng.choice(alike)
        batch[column], batch[other] = batch[other], cells
        return batch, {column, other}
    return batch, {column}


def watched(folder, name, seed):
    model, _, X, y = fitted(folder, name, seed)
    rng, record = np.random.default_rng(seed), {"set": name}

    def batches(size, count):
        return [rng.permutation(len(X))[:size] for _ in range(count)]

    for size in (100, 2000):
        alarms = [
            bool(monitor(model, X.iloc[rows]).drift_)
            for rows in batches(size, N_BATCHES)
        ]
        record[f"alarms, {size} rows, %"] = 100 * np.mean(alarms)
    important = X.columns[np.argsort(-model.feature_importances_)[:5]]
    for damage in DAMAGES:
        pairs = zip(batches(500, len(important)), important, strict=True)
        cases = filter(
            None, (damaged(X.iloc[rows], c, damage, rng) for rows, c in pairs)
        )
        hits = [
            bool(changed & set(monitor(model, batch).drift_[:1]))
            for batch, changed in cases
        ]
        record[f"{damage} named first, %"] = 100 * np.mean(hits) if hits else np.nan
    (rows,) = batches(2000, 1)
    expected, predicted = (
        monitor(model, X.iloc[rows]).expected_error_,
        model.predict(X.iloc[rows]),
    )
    if name in REGRESSION:
        record["error, % off"] = 100 * (
            expected / np.abs(predicted - y.iloc[rows]).mean() - 1
        )
    else:
        record["error rate, points off"] = 100 * (
            expected - np.mean(predicted != y.iloc[rows])
        )
    yield record


if __name__ == "__main__":
    options = argument_parser(__doc__, REGRESSION + CLASSIFICATION).parse_args()
    cases = product([options.data], set(EXPLAINED) & set(options.sets), [0])
    show("Explanations", run_all(against_shap, cases, options.jobs).set_index("set"), 3)
    cases = product([options.data], options.sets, range(options.seeds))
    results = run_all(watched, cases, options.jobs).set_index("set")
    summary = results.agg(["mean", "min", "max"])
    show("Monitoring", pd.concat([results.groupby("set").mean(), summary]), 1)
