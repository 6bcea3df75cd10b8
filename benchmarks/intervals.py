"""Our 90% intervals on raw frames, against conformalized quantile LightGBM's."""

from functools import partial
from itertools import product

import numpy as np
import pandas as pd
from lightgbm import LGBMRegressor
from protocol import argument_parser, measured, run_all, show
from raw_tables import REGRESSION, load, prepared
from scipy.stats import gmean

from skrobust import RobustMLPRegressor

COVERAGE = 0.9
#: Nothing about the intervals was tuned on these.
SET_ASIDE = ["bigmart_sales", "medical_insurance", "seoul_bike"]


def for_lightgbm(X, name):
    """Do `prepared`, with pandas' categories and names that LightGBM accepts."""
    X = prepared(X, name)
    X = X.astype({column: "category" for column in X if X[column].dtype == object})
    return X.set_axis([f"x{index}" for index in range(X.shape[1])], axis=1)


def judged(low, high, prediction, y):
    """Return the coverage, that of the worst fifth, and Winkler's score."""
    miss = np.maximum(low - y, 0) + np.maximum(y - high, 0)
    fifths = np.array_split(miss[np.argsort(prediction, kind="stable")], 5)
    return {
        "coverage": 100 * np.mean(miss == 0),
        "worst fifth": min(100 * np.mean(fifth == 0) for fifth in fifths),
        "score": np.mean(high - low + 2 * miss / (1 - COVERAGE)),
    }


def conformalized_lightgbm(name, seed, X, X_test, y, y_test):
    """Fit both quantiles on 80% of the rows, and widen them to cover the others."""
    both, n_fit = for_lightgbm(pd.concat([X, X_test]), name), int(0.8 * len(y))
    low, high = (
        LGBMRegressor(
            objective="quantile", alpha=level, random_state=seed, n_jobs=1, verbose=-1
        )
        .fit(both[:n_fit], y[:n_fit])
        .predict(both[n_fit:])
        for level in ((1 - COVERAGE) / 2, (1 + COVERAGE) / 2)
    )
    n_left = len(y) - n_fit
    misses = np.maximum(low[:n_left] - y[n_fit:], y[n_fit:] - high[:n_left])
    margin = np.quantile(misses, COVERAGE * (1 + 1 / n_left), method="higher")
    low, high = low[n_left:] - margin, high[n_left:] + margin
    return judged(low, high, low + high, y_test)


def measure(options, name, seed):
    X, X_test, y, y_test = split = load(options.data, name, "clean", seed)
    model = RobustMLPRegressor(random_state=seed).fit(X, y)
    low, high = model.predict_interval(X_test, COVERAGE).T
    rival = partial(conformalized_lightgbm, name, seed, *split)
    theirs = measured(options.cache, ("intervals", name, seed), rival)
    ours = judged(low, high, model.predict(X_test), y_test)
    yield {
        "set": name,
        "coverage": ours["coverage"],
        "worst fifth": ours["worst fifth"],
        "LightGBM's coverage": theirs["coverage"],
        "LightGBM's worst fifth": theirs["worst fifth"],
        "score over LightGBM's": ours["score"] / theirs["score"],
    }


if __name__ == "__main__":
    options = argument_parser(__doc__, REGRESSION).parse_args()
    cases = product([options], options.sets, range(options.seeds))
    table = run_all(measure, cases, options.jobs).groupby("set").mean()
    ratios = table["score over LightGBM's"]
    show("90% intervals", table)
    print(f"\nGeometric mean of the scores' ratios: {gmean(ratios):.2f}")
    if (aside := ratios.index.isin(SET_ASIDE)).any():
        print(f"On the tables set aside: {gmean(ratios[aside]):.2f}")
