"""Accuracy over a plain MLP's on the raw tables, when their numbers are corrupted."""

import warnings
from functools import partial
from itertools import product

import pandas as pd
from protocol import argument_parser, measured, run_all, show
from raw_tables import CLASSIFICATION, load, prepared
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.exceptions import ConvergenceWarning
from sklearn.impute import SimpleImputer
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, StandardScaler

from skrobust import WDROClassifier, robustness

#: The others have no numbers.
SETS = [name for name in CLASSIFICATION if name not in ("midwest_survey", "splice")]


def plain_mlp(name, seed):
    """It stops early, or it would learn these noisy tables by heart."""
    numbers = make_pipeline(SimpleImputer(add_indicator=True), StandardScaler())
    levels = OneHotEncoder(handle_unknown="infrequent_if_exist", max_categories=30)
    return make_pipeline(
        FunctionTransformer(partial(prepared, name=name)),
        make_column_transformer(
            (numbers, make_column_selector(dtype_include="number")), remainder=levels
        ),
        MLPClassifier(early_stopping=True, random_state=seed),
    )


def accuracies(model, seed, X, X_test, y, y_test):
    common = {"reference": X, "random_state": seed}
    tests = {
        "clean": X_test,
        "gaussian": robustness.gaussian_noise(X_test, 0.3, **common),
        "impulse": robustness.impulse_noise(X_test, 0.03, **common),
    }
    model.fit(X, y)
    return {name: 100 * model.score(rows, y_test) for name, rows in tests.items()}


def measure(options, name, seed):
    warnings.simplefilter("ignore", ConvergenceWarning)
    split = load(options.data, name, "clean", seed)
    ours = accuracies(WDROClassifier(random_state=seed), seed, *split)
    rival = partial(accuracies, plain_mlp(name, seed), seed, *split)
    theirs = measured(options.cache, (name, seed, "plain MLP"), rival)
    yield {"set": name} | {test: ours[test] - theirs[test] for test in ours}


if __name__ == "__main__":
    options = argument_parser(__doc__, SETS).parse_args()
    cases = product([options], options.sets, range(options.seeds))
    gains = run_all(measure, cases, options.jobs).groupby("set").mean()
    show("Our points over MLPClassifier", pd.concat([gains, gains.agg(["mean"])]), 1)
