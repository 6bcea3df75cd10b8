"""How often the certificate fails, and how often a worry is a false alarm.

Each run draws new rows, trains a small classifier through `BoundReport.fit`, and
compares its bound with the error on 20,000 rows or more of new people.
"""

import argparse
import warnings
from collections import Counter

import numpy as np
import pandas as pd

from skrobust import BoundReport, WDROClassifier

N_PEOPLE, N_NEW_PEOPLE = 200, 20_000


def people(rng, n_people, sizes=1, spread=0.0):
    """Return X, y and each row's person. A person's rows lie `spread` apart."""
    X = rng.normal(size=(n_people, 10))
    y = X[:, 0] + rng.normal(0, 1.5, n_people) > 0
    person = np.arange(n_people).repeat(sizes)
    X = X[person] + spread * rng.normal(size=(len(person), 10))
    return pd.DataFrame(X).add_prefix("x"), y[person], person


def independent(rng, n_people):
    return *people(rng, n_people)[:2], {}


def text_ids(rng, n_people):
    X, y, _ = people(rng, n_people, 5)
    return X.assign(visit=[f"v{row:x}" for row in range(len(X))]), y, {}


def integer_ids(rng, n_people):
    X, y, _ = people(rng, n_people, 5)
    return X.assign(visit=rng.choice(10**6, len(X), replace=False)), y, {}


def uneven_groups(rng, n_people):
    X, y, person = people(
        rng, n_people, rng.geometric(0.25, n_people).clip(max=12), 0.05
    )
    return X, y, {"groups": person}


def weights(rng, n_people):
    X, y, _ = people(rng, n_people)
    return X, y, {"sample_weight": np.where(X["x0"].abs() < 0.5, 4.0, 1.0)}


def weighted_groups(rng, n_people):
    X, y, metadata = uneven_groups(rng, n_people)
    return X, y, metadata | {"sample_weight": np.where(X["x0"].abs() < 0.5, 4.0, 1.0)}


CASES = [independent, text_ids, integer_ids, uneven_groups, weights, weighted_groups]


def run(case, seed):
    """Return the report, and the true error of its model."""
    rng = np.random.default_rng(seed)
    X, y, metadata = case(rng, N_PEOPLE)
    # It learns its rows by heart, so a copy among the held-out ones would show.
    model = WDROClassifier(
        (64,),
        max_iter=30,
        learning_rate_init=0.03,
        b_M=None,
        lambda_grad=0,
        random_state=seed,
    )
    with warnings.catch_warnings(action="ignore"):
        report = BoundReport(model, random_state=seed).fit(X, y, **metadata)
    X, y, metadata = case(rng, N_NEW_PEOPLE)
    weight = metadata.get("sample_weight")
    return report, 1 - report.estimator_.score(X, y, weight)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=200)
    n_runs = parser.parse_args().runs
    for case in CASES:
        margins, worries = [], Counter()
        for seed in range(n_runs):
            report, error = run(case, seed)
            margins.append(report.terms_.get("holdout_bound", np.nan) - error)
            starts = (
                " ".join(text.split()[:3]) for text in report.to_dict()["worries"]
            )
            worries.update("copies" if text[0].isdigit() else text for text in starts)
        print(
            f"{case.__name__}: {np.sum(np.less(margins, 0))} false and "
            f"{np.isnan(margins).sum()} withheld in {n_runs}, mean margin "
            f"{np.nanmean(margins):.3f}. Worries: {dict(worries)}"
        )
