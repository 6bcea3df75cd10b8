"""Default against default on the raw tables: LightGBM, and the neural RealMLP."""

import logging
import warnings
from itertools import product

import pandas as pd
from intervals import for_lightgbm
from lightgbm import LGBMClassifier, LGBMRegressor
from protocol import argument_parser, run_all, show
from pytabkit import RealMLP_TD_Classifier, RealMLP_TD_Regressor
from raw_tables import CLASSIFICATION, OURS, REGRESSION, load, scores
from scipy.stats import gmean

from skrobust import RobustMLPRegressor, WDROClassifier

REGRESSORS = RobustMLPRegressor, LGBMRegressor, RealMLP_TD_Regressor
CLASSIFIERS = WDROClassifier, LGBMClassifier, RealMLP_TD_Classifier


def without_blanks(X, n_train):
    """RealMLP refuses a blank number, so it gets the median and an indicator."""
    numbers = X.select_dtypes("number")
    blank = numbers.isna().loc[:, numbers.isna().any()].add_suffix("_blank")
    return pd.concat([X.fillna(numbers[:n_train].median()), 1.0 * blank], axis=1)


def measure(folder, name, seed):
    warnings.simplefilter("ignore")
    logging.disable(logging.INFO)
    X, X_test, y, y_test = load(folder, name, "clean", seed)
    raw = pd.concat([X, X_test], ignore_index=True)
    prepared = for_lightgbm(raw, name)
    ours, lightgbm, realmlp = REGRESSORS if name in REGRESSION else CLASSIFIERS
    contenders = {
        OURS: (ours(random_state=seed), raw),
        "LightGBM": (lightgbm(random_state=seed, n_jobs=1, verbose=-1), prepared),
        "RealMLP": (
            realmlp(random_state=seed, n_threads=1, device="cpu"),
            without_blanks(prepared, len(y)),
        ),
    }
    for contender, (model, table) in contenders.items():
        record = scores(model, table[: len(y)], table[len(y) :], y, y_test)
        yield {"set": name, "contender": contender} | record


if __name__ == "__main__":
    parser = argument_parser(__doc__, REGRESSION + CLASSIFICATION)
    parser.set_defaults(seeds=1)
    options = parser.parse_args()
    cases = product([options.data], options.sets, range(options.seeds))
    means = run_all(measure, cases, options.jobs).groupby(["contender", "set"]).mean()
    means = means.drop(columns="accuracy", errors="ignore")
    for rival in ("LightGBM", "RealMLP"):
        ratios = means.loc[OURS] / means.loc[rival]
        summary = ratios.agg([lambda r: gmean(r.dropna()), "median", "min", "max"])
        summary.index = ["geometric mean", "median", "least", "greatest"]
        show(f"Ours over {rival}'s", pd.concat([ratios, summary]))
