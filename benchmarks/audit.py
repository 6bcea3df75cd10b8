"""Finding changed labels and targets: our audit, held-out LightGBM and cleanlab."""

from functools import partial
from itertools import product

import numpy as np
import pandas as pd
from cleanlab.count import num_label_issues
from cleanlab.filter import find_label_issues
from cleanlab.rank import get_label_quality_scores
from intervals import for_lightgbm
from lightgbm import LGBMClassifier, LGBMRegressor
from protocol import argument_parser, measured, run_all, show
from raw_tables import CLASSIFICATION, REGRESSION
from raw_tables import SET_ASIDE as RAW_SET_ASIDE
from sklearn.metrics import average_precision_score
from sklearn.model_selection import KFold, cross_val_predict

from skrobust import RobustMLPRegressor, audit
from skrobust.robustness import wrong_labels

LABELS = {
    "spambase": "classification",
    "phoneme": "classification",
    "satimage": "classification",
    "music_genre": "special",
} | dict.fromkeys(CLASSIFICATION, "mixed/classification")
TARGETS = {
    "california": "regression",
    "diamonds": "regression",
    "concrete": "regression",
} | dict.fromkeys(REGRESSION, "mixed/regression")
#: Nothing about the audit was tuned on these.
SET_ASIDE = ["satimage", *RAW_SET_ASIDE]
MAX_ROWS = 3000
#: Honest targets, from normal columns, a signal and normal noise.
HONEST = {
    "censored": lambda X, f, noise: np.maximum(f + noise / 2, -0.15),
    "zero_or_one": lambda X, f, noise: 1.0 * (f + noise / 2 > 0),
    "ratings": lambda X, f, noise: np.round(f + noise / 2 + 3).clip(1, 5),
    "uneven_noise": lambda X, f, noise: f + noise * np.where(X[:, 4] > 0.67, 1, 0.1),
}


def load(folder, name, seed):
    """Return X, the recorded y, and the true y."""
    table = pd.read_csv(folder / (LABELS | TARGETS)[name] / f"{name}.csv.gz")
    rng = np.random.default_rng(seed)
    table = table.drop_duplicates()
    table = table.iloc[rng.permutation(len(table))[:MAX_ROWS]]
    if "crowd_label" in table:
        table = table.dropna(subset="crowd_label")
        labels = [
            table.pop(column).to_numpy(str) for column in ("crowd_label", "target")
        ]
        return table, *labels
    true = np.asarray(table.pop("target"))
    if name in LABELS:
        true = np.unique(true, return_inverse=True)[1]
        return table, wrong_labels(true, 0.15, random_state=seed), true
    y, n_changed = true.astype(float), len(true) // 20
    swapped, slipped = rng.permutation(len(y))[: 2 * n_changed].reshape(2, -1)
    y[swapped] = true[np.roll(swapped, 1)]
    y[slipped] *= rng.choice([0.1, 10], n_changed)
    return table, y, true


def judged(who, wrong, scores, flagged, share):
    return {
        f"{who}: average precision": average_precision_score(wrong, scores),
        f"{who}: precision": np.sum(wrong & flagged) / max(np.sum(flagged), 1),
        f"{who}: recall": np.mean(flagged[wrong]),
        f"{who}: share": share,
    }


def rivals_for_labels(X, y, wrong, seed):
    labels = np.unique(y, return_inverse=True)[1]
    model = LGBMClassifier(random_state=seed, n_jobs=1, verbose=-1)
    folds = KFold(5, shuffle=True, random_state=seed)
    chances = cross_val_predict(model, X, labels, cv=folds, method="predict_proba")
    given = chances[np.arange(len(y)), labels]
    return {
        "LightGBM: average precision": average_precision_score(wrong, -given)
    } | judged(
        "cleanlab",
        wrong,
        -get_label_quality_scores(labels, chances),
        find_label_issues(labels, chances, n_jobs=1),
        num_label_issues(labels, chances) / len(y),
    )


def rivals_for_targets(X, y, wrong, seed):
    """LightGBM gets the better of its absolute and its log residuals, in hindsight."""
    model = LGBMRegressor(objective="l1", random_state=seed, n_jobs=1, verbose=-1)
    folds = KFold(5, shuffle=True, random_state=seed)
    predicted = cross_val_predict(model, X, y, cv=folds)
    unit = np.abs(y[y != 0]).min()
    residuals = y - predicted, np.arcsinh(y / unit) - np.arcsinh(predicted / unit)
    best = max(average_precision_score(wrong, np.abs(r)) for r in residuals)
    return {"LightGBM: average precision": best}


def false_flags(name, seed):
    """Fit on 1,500 honest rows, and flag 5,000 more."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(6500, 6))
    signal = X[:, 0] + np.sin(2 * X[:, 1]) + X[:, 2] * X[:, 3] / 2
    y = HONEST[name](X, signal, rng.normal(size=len(X)))
    model = RobustMLPRegressor(random_state=seed).fit(X[:1500], y[:1500])
    yield {"set": name, "flagged": 100 * model.flag_outliers(X[1500:], y[1500:]).mean()}


def measure(options, name, seed):
    X, y, true = load(options.data, name, seed)
    found, wrong = audit(X, y, random_state=seed), y != true
    record = {"set": name, "true share": wrong.mean()}
    record |= judged("ours", wrong, found.scores_, found.flagged_, found.wrong_share_)
    is_sure = found.scores_ > 0.9
    record |= {"sure": is_sure.sum(), "sure and wrong": wrong[is_sure].sum()}
    record["no share given"] = np.isnan(found.wrong_share_)
    rivals = rivals_for_labels if name in LABELS else rivals_for_targets
    rivals = partial(rivals, for_lightgbm(X, name), y, wrong, seed)
    record |= measured(options.cache, ("audit", name, seed), rivals)
    lead = record["ours: average precision"] - record["LightGBM: average precision"]
    yield record | {"lead": lead}


if __name__ == "__main__":
    parser = argument_parser(__doc__, [*LABELS, *TARGETS])
    parser.set_defaults(seeds=5)
    options = parser.parse_args()
    cases = product([options], options.sets, range(options.seeds))
    by_set = run_all(measure, cases, options.jobs).groupby("set", sort=False)
    results = by_set.mean().drop(columns="seconds", errors="ignore")
    results["lead, worst seed"] = by_set["lead"].min()
    results["least share"] = by_set["ours: share"].min()
    for title, sets in [("Labels", LABELS), ("Targets", TARGETS)]:
        table = results[results.index.isin(sets)].dropna(axis=1, how="all")
        means = {"mean": table.mean()}
        means["mean, set aside"] = table[table.index.isin(SET_ASIDE)].mean()
        table = pd.concat([table, pd.DataFrame(means).T]).astype(float)
        table["wrong if over 90%"] = table.pop("sure and wrong") / table.pop("sure")
        ranking = table.columns.str.contains("average precision|lead")
        show(f"{title}: ranking", table.loc[:, ranking], 3)
        show(f"{title}: flags, and the share of wrong rows", table.loc[:, ~ranking])
    flags = run_all(false_flags, product(HONEST, range(options.seeds)), options.jobs)
    show("flag_outliers on fresh honest rows, percent", flags.groupby("set").mean(), 1)
