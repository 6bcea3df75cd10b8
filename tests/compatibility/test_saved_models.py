"""Models that a release saved open whole. Run this file to add today's format."""

import json
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from skrobust import RobustMLPRegressor, WDROClassifier, WideResNet, bound_report, nn
from skrobust._saving import FORMAT_VERSION

HERE = Path(__file__).parent
SAVED = sorted(HERE.glob("format_*/*.pickle"))

pytestmark = pytest.mark.filterwarnings(
    "ignore::sklearn.exceptions.InconsistentVersionWarning"
)


def rows(for_classifier, part):
    """Return 150 rows for "training", or 50 "new" ones. RandomState never changes."""
    rng = np.random.RandomState(0)
    X = pd.DataFrame(rng.randn(200, 3), columns=["a", "b", "größe"])
    y = X.to_numpy() @ [1, 2, 3] + rng.randn(200) + 50 * (np.arange(200) % 20 == 0)
    X.iloc[::9, 0] = np.nan
    if for_classifier:
        y = np.array(["low", "mid", "high"])[np.digitize(y, [-2, 2])]
    chosen = slice(150) if part == "training" else slice(150, None)
    return X[chosen], y[chosen]


def observe(saved):
    """Return numbers that depend on every part of a saved object."""
    model = getattr(saved, "estimator_", saved)
    is_classifier = hasattr(model, "classes_")
    X, y = rows(is_classifier, "new")
    if model is not saved:
        return {"transform": saved.transform(X)} | saved.terms_
    seen = bound_report(model, *rows(is_classifier, "training")).terms_
    return {
        "predictions": model.predict_proba(X) if is_classifier else model.predict(X),
        "judgement": model.score(X, y) if is_classifier else model.flag_outliers(X, y),
        "loss_curve": model.loss_curve_,
        "first_weights": model.coefs_[0],
        "certifies_its_training_rows": "holdout_size" in seen,
    }


def wide_resnet_weights():
    """The smallest one is too large to keep, so its weights' names stand in."""
    weights = WideResNet(depth=10, width=1).build((3, 8, 8), 2).state_dict()
    return {name: list(value.shape) for name, value in weights.items()}


def load(path):
    return pickle.loads(path.read_bytes())


def label(path):
    return f"{path.parent.name}/{path.stem}"


@pytest.mark.parametrize("path", SAVED, ids=label)
def test_a_saved_object_gives_what_it_gave(path):
    expected = json.loads(path.with_suffix(".json").read_text())
    observed = observe(load(path))
    for name, value in expected.items():
        assert_allclose(observed[name], value, rtol=1e-7, atol=1e-12, err_msg=name)


@pytest.mark.parametrize("path", SAVED, ids=label)
def test_a_saved_object_goes_on_working(path):
    saved = load(path)
    if hasattr(saved, "terms_"):
        assert "Certified on 50 held-out rows" in str(saved)
        assert "Assumptions" in saved.to_html()
        return
    X, y = rows(hasattr(saved, "classes_"), "training")
    curve, weights = list(saved.loss_curve_), saved.coefs_[0]
    assert saved.partial_fit(X, y).loss_curve_[:-1] == curve
    moved = np.linalg.norm(saved.coefs_[0] - weights) / np.linalg.norm(weights)
    assert 0 < moved < 0.2


def test_todays_format_has_saved_models_and_its_wide_resnet():
    pinned = HERE / f"format_{FORMAT_VERSION}" / "wide_resnet.json"
    assert wide_resnet_weights() == json.loads(pinned.read_text())


def save_todays_format():
    folder = HERE / f"format_{FORMAT_VERSION}"
    folder.mkdir()  # A released format's files are never written again.
    small = {"hidden_layer_sizes": (6, 6), "max_iter": 40, "random_state": 0}
    models = {
        "regressor": RobustMLPRegressor(**small),
        "classifier": WDROClassifier(
            augment=nn.GaussianNoise(0.1), ema_decay=0.9, **small
        ),
    }
    for name, model in models.items():
        model.fit(*rows(name == "classifier", "training"))
        report = bound_report(model, *rows(name == "classifier", "new"))
        for stem, saved in [(name, model), (f"{name}_report", report)]:
            (folder / f"{stem}.pickle").write_bytes(pickle.dumps(saved, protocol=5))
            values = {k: np.asarray(v).tolist() for k, v in observe(saved).items()}
            (folder / f"{stem}.json").write_text(json.dumps(values) + "\n")
    (folder / "wide_resnet.json").write_text(json.dumps(wide_resnet_weights()) + "\n")


if __name__ == "__main__":
    save_todays_format()
