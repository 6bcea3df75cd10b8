"""audit_table on tables that were spoilt on purpose, as published, and known dirty."""

import time
import warnings
from functools import partial
from itertools import product

import numpy as np
import pandas as pd
from protocol import argument_parser, median_seconds, run_all, show
from raw_tables import CLASSIFICATION, REGRESSION, SET_ASIDE
from sklearn.metrics import average_precision_score, f1_score

from skrobust import RobustMLPRegressor, WDROClassifier, apply_corrections, audit_table

N_ROWS, SHARE = 1500, 0.02
DIRTY = ["hospital", "flights", "beers"]


def load(folder, name, seed):
    """Return N_ROWS distinct rows, and up to 2,000 others."""
    task = "regression" if name in REGRESSION else "classification"
    table = pd.read_csv(folder / "mixed" / task / f"{name}.csv.gz").drop_duplicates()
    table = table.sample(frac=1, random_state=seed).reset_index(drop=True)
    n_rows = min(N_ROWS, int(0.8 * len(table)))
    return table[:n_rows], table[n_rows : n_rows + 2000]


def judged_columns(table):
    table = table.select_dtypes(exclude=bool)
    counts, numeric = table.nunique(), table.select_dtypes("number").columns
    return [
        c for c in table if (counts[c] > 20 if c in numeric else 2 <= counts[c] <= 50)
    ]


def spoil(table, seed):
    """Change SHARE of the filled cells in each judged column, in three equal parts."""
    rng, spoilt = np.random.default_rng(seed), table.copy()
    for column in judged_columns(table):
        is_number = table[column].dtype.kind in "if"
        cells = table[column].to_numpy(float if is_number else object, copy=True)
        filled = np.flatnonzero(table[column].notna())
        rows = rng.choice(filled, round(SHARE * len(filled)), replace=False)
        others = cells[rng.choice(filled, len(rows))]
        for turn, (row, other) in enumerate(zip(rows, others, strict=True)):
            if turn % 3 == 0:
                cells[row] = other
            elif is_number:
                slipped = cells[row] * rng.choice([0.1, 10, 1000])
                cells[row] = slipped if turn % 3 == 1 else rng.choice([-999, 0, 9999])
            else:
                text = str(cells[row])
                at = rng.integers(len(text))
                new = chr(rng.integers(97, 123)) if turn % 3 == 1 else 2 * text[at]
                cells[row] = text[:at] + new + text[at + 1 :]
        spoilt[column] = cells
    return spoilt


def rule_scores(cells):
    """Over 1 for a number far from the median, and for a level that is rare."""
    if pd.api.types.is_numeric_dtype(cells):
        distances = (cells - cells.median()).abs()
        return distances / (4 * distances.quantile(0.9) or 1)
    counts = cells.map(cells.value_counts())
    return (counts.median() > 20) * 3.5 / counts


def error_of_a_model(name, table, test, seed):
    X, y = table.drop(columns="target"), table["target"]
    if name in REGRESSION:
        model = RobustMLPRegressor(random_state=seed).fit(X, y)
        return np.abs(model.predict(test[X.columns]) - test["target"]).mean()
    model = WDROClassifier(random_state=seed).fit(X, y)
    chances = model.predict_proba(test[X.columns])
    is_true = model.classes_ == test["target"].to_numpy()[:, None]
    return -np.log((chances * is_true).sum(axis=1).clip(1e-4)).mean()


def measure(options, name, seed):
    warnings.simplefilter("ignore")
    table, test = load(options.data, name, seed)
    spoilt, columns = spoil(table, seed), judged_columns(table)
    start = time.process_time()
    found = audit_table(spoilt, random_state=seed)
    record = {"set": name, "seconds": time.process_time() - start}
    filled = table[columns].notna().to_numpy()
    wrong = (spoilt[columns] != table[columns]).to_numpy()[filled]
    places = table.columns.get_indexer(columns)
    rule = spoilt[columns].apply(rule_scores).to_numpy(float)[filled]
    for who, scores, flagged in [
        ("ours", found.scores_[:, places][filled], found.flagged_[:, places][filled]),
        ("rule", rule, rule > 1),
    ]:
        record[f"{who}: AP"] = average_precision_score(wrong, np.nan_to_num(scores))
        record[f"{who}: F1"] = f1_score(wrong, flagged)
    published = audit_table(table, random_state=seed)
    n_judged = np.sum(~np.isnan(published.scores_))
    record["flagged as published, %"] = 100 * published.flagged_.sum() / n_judged
    if options.models:
        corrected = apply_corrections(spoilt, found.to_frame())
        clean = error_of_a_model(name, table, test, seed)
        for title, own in [("spoilt", spoilt), ("corrected", corrected)]:
            error = error_of_a_model(name, own, test, seed)
            record[f"error added, {title}, %"] = 100 * (error / clean - 1)
    yield record


def measure_dirty(folder, name, seed):
    dirty, clean = (
        pd.read_csv(folder / "cells" / name / file, dtype=str, keep_default_na=False)
        for file in ("dirty.csv.gz", "clean.csv.gz")
    )
    found = audit_table(dirty, random_state=seed)
    wrong, filled = dirty.to_numpy() != clean.to_numpy(), dirty.to_numpy() != ""
    corrected = apply_corrections(dirty, found.to_frame()).to_numpy()
    yield {
        "set": name,
        "precision": wrong[found.flagged_].mean(),
        "F1": f1_score(wrong.ravel(), found.flagged_.ravel()),
        "F1, filled cells": f1_score(wrong[filled], found.flagged_[filled]),
        "right suggestions": np.mean((corrected == clean)[wrong & found.flagged_]),
    }


def speed(folder):
    """Return the seconds of an audit as the table grows, and those of a default fit."""
    table = pd.read_csv(folder / "mixed" / "regression" / "king_county.csv.gz")
    table = table.drop(columns="id").sample(frac=1, random_state=0)[:5000]
    wider = [
        table.sample(frac=1, random_state=n).reset_index(drop=True) for n in range(10)
    ]
    longer = pd.concat(wider, ignore_index=True)
    # Or the rows would be copies, which count once.
    longer["lat"] += np.random.default_rng(0).integers(-9, 9, len(longer)) / 1e4
    X, y = table.drop(columns="target"), table["target"]
    RobustMLPRegressor().fit(X[:200], y[:200])  # Loads the kernel.
    calls = {
        "a default fit": partial(RobustMLPRegressor(random_state=0).fit, X, y),
        "5,000 rows, 20 columns": partial(audit_table, table),
        "ten times the rows": partial(audit_table, longer),
        "ten times the columns": partial(audit_table, pd.concat(wider, axis=1)),
    }
    yield median_seconds(calls, 1)


if __name__ == "__main__":
    parser = argument_parser(__doc__, REGRESSION + CLASSIFICATION)
    parser.add_argument("--models", action="store_true", help="also fit three models")
    parser.add_argument("--speed", action="store_true", help="only time the audit")
    options = parser.parse_args()
    if options.speed:
        show("Seconds on one thread", run_all(speed, [[options.data]], 1), 1)
        raise SystemExit
    cases = product([options], options.sets, range(options.seeds))
    table = run_all(measure, cases, options.jobs).groupby("set").mean()
    summary = {
        "mean": table.mean(),
        "mean, set aside": table[table.index.isin(SET_ASIDE)].mean(),
        "median": table.median(),
    }
    show("Spoilt tables", pd.concat([table, pd.DataFrame(summary).T]))
    cases = product([options.data], DIRTY, range(options.seeds))
    show(
        "Dirty tables",
        run_all(measure_dirty, cases, options.jobs).groupby("set").mean(),
    )
