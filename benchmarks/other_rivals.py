"""Other rivals on the raw tables: LightGBM, alone and in five folds, and RealMLP."""

import logging
import warnings
from functools import partial
from itertools import product

import numpy as np
import pandas as pd
from intervals import for_lightgbm
from lightgbm import LGBMClassifier, LGBMRegressor, early_stopping
from protocol import argument_parser, measured, run_all, show
from raw_tables import CLASSIFICATION, OURS, REGRESSION, SET_ASIDE, load, scores
from regression import with_scaled_target
from scipy.stats import gmean
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin, clone
from sklearn.model_selection import KFold, StratifiedKFold

from skrobust import RobustMLPRegressor, WDROClassifier
from skrobust._estimators.base import fit_out_of_fold

RIVALS = ["LightGBM", "five-fold LightGBM", "RealMLP"]


class FiveFold(BaseEstimator):
    """The mean of five LightGBM models, each stopped early on its own fold."""

    def __init__(self, random_state):
        self.random_state = random_state

    def fit(self, X, y):
        self.models_, seed = [], self.random_state
        for kept, held in self.splitter(5, shuffle=True, random_state=seed).split(X, y):
            model = self.booster().set_params(
                n_estimators=3000,
                learning_rate=0.05,
                random_state=seed,
                n_jobs=1,
                verbose=-1,
            )
            stop = early_stopping(50, verbose=False)
            model.fit(X[kept], y[kept], eval_set=(X[held], y[held]), callbacks=[stop])
            self.models_.append(model)
        return self


class FiveFoldRegressor(RegressorMixin, FiveFold):
    splitter = KFold

    def booster(self):
        return LGBMRegressor(objective="huber")

    def predict(self, X):
        return np.mean([model.predict(X) for model in self.models_], axis=0)


class FiveFoldClassifier(ClassifierMixin, FiveFold):
    splitter, booster = StratifiedKFold, LGBMClassifier

    def predict_proba(self, X):
        return np.mean([model.predict_proba(X) for model in self.models_], axis=0)


def without_blanks(X, n_train):
    """RealMLP refuses a blank number, so it gets the median and an indicator."""
    numbers = X.select_dtypes("number")
    blank = numbers.isna().loc[:, numbers.isna().any()].add_suffix("_blank")
    return pd.concat([X.fillna(numbers[:n_train].median()), 1.0 * blank], axis=1)


class Averaged(BaseEstimator):
    """The mean of our fitted model and one that is fitted on our features."""

    def __init__(self, ours, trees):
        self.ours, self.trees = ours, trees

    def fit(self, X, y):
        return self

    def predict(self, X):
        return (self.ours.predict(X) + self.trees.predict(self.ours.encode(X))) / 2


class AveragedClassifier(Averaged):
    def predict_proba(self, X):
        theirs = self.trees.predict_proba(self.ours.encode(X))
        return (self.ours.predict_proba(X) + theirs) / 2


def rival_scores(rival, name, seed, ours, X, X_test, y, y_test):
    is_regression = name in REGRESSION
    if rival == "five-fold LightGBM":
        # Our own features, in which no training row sees its own target.
        features = fit_out_of_fold(clone(ours), X, y, None).features
        model = FiveFoldClassifier(seed)
        if is_regression:
            model = with_scaled_target(FiveFoldRegressor(seed))
        record = scores(model, features, ours.encode(X_test), y, y_test)
        both = (Averaged if is_regression else AveragedClassifier)(ours, model)
        blended = scores(both, X, X_test, y, y_test)
        errors = blended.keys() - {"seconds", "accuracy"}
        return record | {f"{error}, blended": blended[error] for error in errors}
    table = for_lightgbm(pd.concat([X, X_test], ignore_index=True), name)
    if rival == "LightGBM":
        booster = LGBMRegressor if is_regression else LGBMClassifier
        model = booster(random_state=seed, n_jobs=1, verbose=-1)
    else:
        from pytabkit import RealMLP_TD_Classifier, RealMLP_TD_Regressor

        network = RealMLP_TD_Regressor if is_regression else RealMLP_TD_Classifier
        model = network(random_state=seed, n_threads=1, device="cpu")
        table = without_blanks(table, len(y))
    return scores(model, table[: len(y)], table[len(y) :], y, y_test)


def measure(options, name, seed):
    warnings.simplefilter("ignore")
    logging.disable(logging.INFO)
    split = load(options.data, name, "clean", seed)
    estimator = RobustMLPRegressor if name in REGRESSION else WDROClassifier
    ours = estimator(random_state=seed)
    yield {"set": name, "contender": OURS} | scores(ours, *split)
    for rival in options.rivals:
        run = partial(rival_scores, rival, name, seed, ours, *split)
        record = measured(options.cache, (name, seed, rival), run)
        yield {"set": name, "contender": rival} | record


if __name__ == "__main__":
    parser = argument_parser(__doc__, REGRESSION + CLASSIFICATION)
    parser.add_argument("--rivals", nargs="+", choices=RIVALS, default=RIVALS)
    parser.set_defaults(seeds=1)
    options = parser.parse_args()
    cases = product([options], options.sets, range(options.seeds))
    means = run_all(measure, cases, options.jobs).groupby(["contender", "set"]).mean()
    means = means.drop(columns="accuracy", errors="ignore")
    for rival in options.rivals:
        ours = means.loc[OURS].dropna(axis=1, how="all")
        # A blend's errors are held against ours too.
        theirs = means.loc[rival].dropna(axis=1, how="all")
        ratios = ours[[c.removesuffix(", blended") for c in theirs]].to_numpy() / theirs
        summary = {
            "geometric mean": ratios.apply(gmean, nan_policy="omit"),
            "median": ratios.median(),
            "median, set aside": ratios[ratios.index.isin(SET_ASIDE)].median(),
            "greatest": ratios.max(),
            "tables won": (ratios < 1).sum(),
            "won, set aside": (ratios[ratios.index.isin(SET_ASIDE)] < 1).sum(),
        }
        show(f"Ours over {rival}'s", pd.concat([ratios, pd.DataFrame(summary).T]), 3)
