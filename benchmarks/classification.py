"""Accuracy of WDROClassifier() and its rivals when the test rows are corrupted."""

import time
import warnings
from itertools import product

import numpy as np
import pandas as pd
import torch
from protocol import argument_parser, load_split, run_all, show
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import average_precision_score
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import LabelEncoder, StandardScaler

from skrobust import WDROClassifier, nn, robustness

SETS = ["letter", "magic", "phoneme", "satimage", "segment", "spambase", "vehicle"]
#: The defaults were not tuned on these.
SET_ASIDE = ["letter", "satimage"]
TESTS = ["clean", "gaussian", "impulse", "attack"]
OURS, SKLEARN = "WDROClassifier()", "MLPClassifier, standardised"


class BoostingOnNoisyCopies(ClassifierMixin, BaseEstimator):
    """Boosting on the rows and four copies that have the test's own Gaussian noise."""

    def __init__(self, random_state):
        self.random_state = random_state

    def fit(self, X, y):
        noisy = robustness.gaussian_noise(
            np.tile(X, (4, 1)), 0.3, random_state=self.random_state + 1000
        )
        self.model_ = HistGradientBoostingClassifier(
            early_stopping=False, random_state=self.random_state
        ).fit(np.vstack([X, noisy]), np.tile(y, 5))
        return self

    def predict(self, X):
        return self.model_.predict(X)


def contenders(seed):
    return {
        OURS: WDROClassifier(random_state=seed),
        SKLEARN: make_pipeline(StandardScaler(), MLPClassifier(random_state=seed)),
        "HistGradientBoostingClassifier": HistGradientBoostingClassifier(
            random_state=seed
        ),
        "The same on noisy copies": BoostingOnNoisyCopies(seed),
    }


def differentiable(model):
    """Return what the attack takes: ours, a torch module, or None for trees."""
    if isinstance(model, WDROClassifier):
        return model
    if not hasattr(model, "steps"):
        return None
    scaler, mlp = model[0], model[-1]
    mean, scale = torch.tensor(scaler.mean_), torch.tensor(scaler.scale_)
    return torch.nn.Sequential(
        nn.InputScaler(mean, scale, None, torch.arange(0)),
        nn.MLP(
            [torch.tensor(w.T) for w in mlp.coefs_],
            [torch.tensor(b) for b in mlp.intercepts_],
        ),
        nn.ClassLogits(len(mlp.classes_)),
    )


def accuracies(model, X_train, X, y, seed):
    common = {"reference": X_train, "random_state": seed}
    tests = {
        "clean": X,
        "gaussian": robustness.gaussian_noise(X, 0.3, **common),
        "impulse": robustness.impulse_noise(X, 0.03, **common),
    }
    if (target := differentiable(model)) is not None:
        tests["attack"] = robustness.projected_gradient_attack(
            target, X, y, 0.3, reference=X_train, n_steps=40
        )
    return {name: 100 * model.score(rows, y) for name, rows in tests.items()}


def load(folder, name, seed):
    warnings.simplefilter("ignore", ConvergenceWarning)
    X, X_test, y, y_test = load_split(
        folder / "classification" / f"{name}.csv.gz", seed
    )
    encoder = LabelEncoder().fit(y)
    return X, X_test, encoder.transform(y), encoder.transform(y_test)


def corrupted_tests(folder, name, seed):
    X, X_test, y, y_test = load(folder, name, seed)
    WDROClassifier(max_iter=1).fit(X, y)  # Loads the kernel.
    for contender, model in contenders(seed).items():
        start = time.process_time()
        model.fit(X, y)
        seconds = time.process_time() - start
        scores = accuracies(model, X, X_test, y_test, seed)
        yield {"set": name, "contender": contender, **scores, "seconds": seconds}


def main_rivals(seed):
    models = contenders(seed)
    return {
        name: models[name] for name in (OURS, SKLEARN, "HistGradientBoostingClassifier")
    }


def wrong_labels(folder, name, seed):
    X, X_test, y, y_test = load(folder, name, seed)
    y = robustness.wrong_labels(y, 0.2, random_state=seed)
    models = {
        'WDROClassifier(loss="gce")': WDROClassifier(loss="gce", random_state=seed)
    }
    for contender, model in (models | main_rivals(seed)).items():
        accuracy = 100 * model.fit(X, y).score(X_test, y_test)
        yield {"set": name, "contender": contender, "accuracy": accuracy}


def rare_positives(folder, seed):
    def cut(X, y):
        n_positives = round((y == 0).sum() * 3 / 97)
        kept = (y == 0) | (np.cumsum(y) <= n_positives)
        return X[kept], y[kept]

    X, X_test, y, y_test = load(folder, "magic", seed)
    (X, y), (X_test, y_test) = cut(X, y), cut(X_test, y_test)
    balanced = WDROClassifier(class_weight="balanced", random_state=seed)
    models = main_rivals(seed) | {'WDROClassifier(class_weight="balanced")': balanced}
    for contender, model in models.items():
        scores = model.fit(X, y).predict_proba(X_test)[:, 1]
        yield {
            "contender": contender,
            "average precision": average_precision_score(y_test, scores),
        }


if __name__ == "__main__":
    options = argument_parser(__doc__, SETS).parse_args()
    cases = list(product([options.data], options.sets, range(options.seeds)))

    results = run_all(corrupted_tests, cases, options.jobs)
    means = results.groupby("contender", sort=False)[[*TESTS, "seconds"]].mean()
    show("Mean accuracy", means, 1)
    by_set = results.groupby(["contender", "set"])[TESTS].mean()
    gains = by_set.loc[OURS] - by_set.loc[SKLEARN]
    means = {
        "mean": gains.mean(),
        "mean, set aside": gains.loc[gains.index.isin(SET_ASIDE)].mean(),
    }
    gains = pd.concat([gains, pd.DataFrame(means).T])
    show("Our points over MLPClassifier", gains, 1)

    results = run_all(
        wrong_labels, product([options.data], options.sets, [0]), options.jobs
    )
    table = results.pivot_table("accuracy", "contender", "set", sort=False)
    show("Accuracy after 20% wrong labels", table.assign(mean=table.mean(axis=1)), 1)

    results = run_all(
        rare_positives, product([options.data], range(options.seeds)), options.jobs
    )
    show("magic with 3% positives", results.groupby("contender", sort=False).mean(), 3)
