"""Models that a release saved open whole. Run this file to add today's format."""

import json
import pickle
import sys
import warnings
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
import pytest
import skops.io
import torch
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from skrobust import RobustMLPRegressor, WDROClassifier, WideResNet, bound_report, nn
from skrobust.metrics import outlier_scores

HERE = Path(__file__).parent
TRUSTED = ["skrobust.RobustMLPRegressor", "skrobust.WDROClassifier"]
LOADERS = {
    ".pickle": lambda path: pickle.loads(path.read_bytes()),
    ".joblib": joblib.load,
    ".skops": lambda path: skops.io.load(path, trusted=TRUSTED),
}
SAVED = sorted(path for path in HERE.glob("format_*/*") if path.suffix in LOADERS)
MODELS = [path for path in SAVED if not path.stem.endswith("_report")]
REPORTS = [path for path in SAVED if path not in MODELS]

pytestmark = pytest.mark.filterwarnings(
    "ignore::sklearn.exceptions.InconsistentVersionWarning",
    "ignore::sklearn.exceptions.ConvergenceWarning",
)


def small_models():
    small = {"hidden_layer_sizes": (6, 6), "max_iter": 40, "random_state": 0}
    torch.manual_seed(0)
    regressors = {
        "regressor": {},
        "poisson": {"loss": "poisson"},
        "poisson_object": {"loss": nn.PoissonLoss(), "standardize": False},
        "quantile": {"loss": "quantile", "quantile": 0.8, "solver": "sgd"},
        "multi_output": {"loss": "tukey", "early_stopping": True},
        "sparse": {"loss": "huber", "loss_scale": 2.0, "lambda_grad": 0.1},
        "members": {"n_members": 2},
        "raw_table": {"n_members": 3},
        "raw_premium": {
            "n_members": 2,
            "loss": "tweedie",
            "power": 1.3,
            "monotonic_cst": {"a": 1},
        },
        "own_module": {
            "module": torch.nn.Linear(3, 1),
            "loss": torch.nn.L1Loss(reduction="none"),
        },
    }
    classifiers = {
        "classifier": {"augment": nn.GaussianNoise(0.1), "ema_decay": 0.9},
        "raw_labels": {"n_members": 2, "monotonic_cst": {"größe": 1}},
        "multilabel": {"perturbation_scale": {"a": 0, "b": 2}},
        "binary": {
            "loss": "gce",
            "class_weight": "balanced",
            "wasserstein_radius": 0.1,
            "transport_norm": "linf",
            "mixup": 0.5,
        },
    }
    return {n: RobustMLPRegressor(**small | s) for n, s in regressors.items()} | {
        n: WDROClassifier(**small | s) for n, s in classifiers.items()
    }


def rows(name, part):
    """Return 150 rows for "training", or 50 "new" ones. RandomState never changes."""
    rng = np.random.RandomState(0)
    X = pd.DataFrame(rng.randn(200, 3), columns=["a", "b", "größe"])
    y = X.to_numpy() @ [1, 2, 3] + rng.randn(200) + 50 * (np.arange(200) % 20 == 0)
    X.iloc[::9, 0] = np.nan
    counts = np.round(np.exp(np.minimum(y, 8) / 4))
    y = {
        "classifier": np.array(["low", "mid", "high"])[np.digitize(y, [-2, 2])],
        "binary": y > 2,
        "multilabel": np.column_stack([y > 0, X["b"] > 0]).astype(int),
        "multi_output": np.column_stack([y, 100 * X["b"]]),
        "raw_labels": y > 2,
        "raw_premium": counts,
        "poisson": counts,
        "poisson_object": counts,
    }.get(name, y)
    if name == "poisson_object":
        X = X.fillna(0)
    if name.startswith("raw_"):
        number = np.arange(200)
        X = X.assign(
            b=[f"{value:.2f} km".replace(".", ",") for value in X["b"]],
            kind=np.array(["elm", "fir", None])[number % 3],
            store=[f"S{n % 30}" for n in number],
            title=[f"{'big' if v > 0 else 'small'} house {n}" for n, v in enumerate(y)],
            sold=pd.date_range("2023-01-13", periods=200, freq="67h", tz="Europe/Oslo"),
            wait=[f"{n % 50}h {n % 7}m" for n in number],
            id=[f"K{n}" for n in number],
        )
    if name == "sparse":
        X = sparse.csr_array(X.mask(X.abs() < 0.7, 0).to_numpy())
    chosen = slice(150) if part == "training" else slice(150, None)
    return X[chosen], y[chosen]


def predictions(model, X):
    return getattr(model, "predict_proba", model.predict)(X)


def observe(saved, name):
    """Return numbers that depend on every part of a saved object."""
    model = getattr(saved, "estimator_", saved)
    X, y = rows(name, "new")
    if model is not saved:
        return {"transform": saved.transform(X)} | saved.terms_
    seen = bound_report(model, *rows(name, "training")).terms_
    is_classifier = hasattr(model, "classes_")
    from_held_out_rows = {}
    if name == "raw_premium":
        from_held_out_rows["intervals"] = model.predict_interval(X)
    if name in ("raw_premium", "raw_labels"):
        from_held_out_rows["outlier_scores"] = outlier_scores(model, X, y)
        report = bound_report(model, X.assign(a=X["a"] + 3), y)
        from_held_out_rows["finds_drift"] = len(report.to_dict()["drift"])
    return from_held_out_rows | {
        "predictions": predictions(model, X),
        "judgement": model.score(X, y) if is_classifier else model.flag_outliers(X, y),
        "loss_curve": list(model.loss_curve_),
        "first_weights": model.coefs_[0],
        "certifies_its_training_rows": "holdout_size" in seen,
    }


def observe_training_on(model, name):
    """Return what one more epoch gives, which depends on the optimizer's memory."""
    model.partial_fit(*rows(name, "training"))
    return {"after_partial_fit": predictions(model, rows(name, "new")[0])}


def wide_resnet_weights():
    """The smallest one is too large to keep, so its weights' names stand in."""
    weights = WideResNet(depth=10, width=1).build((3, 8, 8), 2).state_dict()
    return {name: list(value.shape) for name, value in weights.items()}


def load(path):
    return LOADERS[path.suffix](path)


def expected_of(path):
    return json.loads(path.with_suffix(".json").read_text())


def label(path):
    return f"{path.parent.name}/{path.name}"


@pytest.mark.parametrize("path", SAVED, ids=label)
def test_a_saved_object_gives_what_it_gave(path):
    expected = expected_of(path)
    expected.pop("after_partial_fit", None)
    saved_again = pickle.loads(pickle.dumps(load(path)))
    observed = observe(saved_again, path.stem.removesuffix("_report"))
    # A user's module computes in float32.
    tolerance = 1e-5 if "own_module" in path.stem else 1e-7
    for name, value in expected.items():
        assert_allclose(
            observed[name], value, rtol=tolerance, atol=tolerance**2, err_msg=name
        )


@pytest.mark.parametrize("path", REPORTS, ids=label)
def test_a_saved_report_prints_and_its_model_gives_its_terms_again(path):
    report, name = load(path), path.stem.removesuffix("_report")
    was_backtest = "holdout_periods" in report.terms_
    heading = "Backtest on 50 later" if was_backtest else "Certified on 50 held-out"
    assert f"{heading} rows" in str(report)
    assert "Assumptions" in report.to_html()
    terms = bound_report(report.estimator_, *rows(name, "new")).terms_
    saved = dict(report.terms_)
    if "holdout_periods" in terms and not was_backtest:
        # These rows come after training's, and 0.2.0 took them for independent.
        for key in "holdout_bound", "absolute_error_bound":
            assert key not in saved or terms[key] > saved.pop(key)
        key = "interval_coverage_bound"
        assert key not in saved or terms[key] < saved.pop(key)
    assert {key: terms[key] for key in saved} == pytest.approx(saved, rel=1e-4)


def test_an_old_report_gets_the_error_rates_of_its_classes():
    report = load(HERE / "format_1" / "binary_report.pickle")
    assert [each["rate"] for each in report.to_dict()["classes"]] == [9 / 38, 2 / 12]
    assert "False  38    9       23.7%" in str(report)


@pytest.mark.parametrize("path", MODELS, ids=label)
def test_a_saved_model_goes_on_with_partial_fit(path):
    model = load(path)
    curve, weights = list(model.loss_curve_), model.coefs_[0]
    observed = observe_training_on(model, path.stem)
    assert model.loss_curve_[:-1] == curve
    moved = np.linalg.norm(model.coefs_[0] - weights) / np.linalg.norm(weights)
    assert 0 < moved < 0.2
    # The classifiers' noise comes from torch's generator, which may change.
    if not hasattr(model, "classes_"):
        for name in observed.keys() & expected_of(path).keys():
            assert_allclose(observed[name], expected_of(path)[name], 1e-4, 1e-4)


@pytest.mark.parametrize("path", MODELS, ids=label)
def test_a_saved_model_goes_on_with_a_warm_start(path):
    model = load(path).set_params(warm_start=True, max_iter=2)
    curve, scale, radius = list(model.loss_curve_), model.input_scale_, model.b_M_
    model.fit(*rows(path.stem, "new"))
    assert (model.loss_curve_[:-2], model.b_M_) == (curve, radius)
    assert_array_equal(model.input_scale_, scale)


def test_a_module_from_to_torch_that_0_2_0_pickled_runs():
    module = load(HERE / "modules" / "members.pickle")
    X = torch.tensor(rows("members", "new")[0].to_numpy())
    expected = expected_of(HERE / "format_2" / "members.pickle")["predictions"]
    assert_allclose(module(X).detach()[:, 0], expected)


def test_the_wide_resnet_keeps_the_names_of_its_weights():
    pinned = HERE / "format_1" / "wide_resnet.json"
    assert wide_resnet_weights() == json.loads(pinned.read_text())


def save_what_is_missing(folder):
    """A file that exists is never written again."""
    folder.mkdir(exist_ok=True)
    for name, model in small_models().items():
        if (folder / f"{name}.pickle").exists():
            continue
        model.fit(*rows(name, "training"))
        report = bound_report(model, *rows(name, "new"))
        if name in ("poisson", "multilabel"):
            joblib.dump(model, folder / f"{name}.joblib")
            skops.io.dump(model, folder / f"{name}.skops", compression=8)
        for stem, saved in [(f"{name}_report", report), (name, model)]:
            (folder / f"{stem}.pickle").write_bytes(pickle.dumps(saved, protocol=5))
            values = observe(saved, name)
            if saved is model:
                values |= observe_training_on(model, name)
            listed = {key: np.asarray(value).tolist() for key, value in values.items()}
            (folder / f"{stem}.json").write_text(json.dumps(listed) + "\n")


if __name__ == "__main__":
    with warnings.catch_warnings(action="ignore"):
        save_what_is_missing(HERE / sys.argv[1])
