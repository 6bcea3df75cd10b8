"""Kwon et al.'s four methods on CIFAR-10, under salt-and-pepper noise.

The data folder's `images/` holds .npz files with the arrays X_train, y_train, X_test
and y_test. Images are uint8, of shape (n, 3, 32, 32). The files are concatenated.
"""

import argparse
import math
import time
import warnings
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from protocol import run_all, show
from sklearn.exceptions import ConvergenceWarning

from skrobust import WDROClassifier, WideResNet
from skrobust.nn import FlipAndCrop
from skrobust.robustness import salt_and_pepper

METHODS = ["WDRO", "WDRO+MIX", "ERM", "MIXUP"]
NOISE_LEVELS = [0.01, 0.02, 0.04]
BATCH_SIZE = 64


@dataclass(frozen=True)
class Setting:
    depth: int
    width: int
    images: int
    steps: int
    lambda_grad: float


SMALL = Setting(depth=10, width=1, images=5000, steps=1500, lambda_grad=0.016)
PAPER = Setting(depth=28, width=2, images=50_000, steps=102_400, lambda_grad=0.004)


def load(folder, n_images):
    parts = [np.load(path) for path in sorted((folder / "images").glob("*.npz"))]
    X, y, X_test, y_test = (
        np.concatenate([part[key] for part in parts])
        for key in ("X_train", "y_train", "X_test", "y_test")
    )
    if len(X) < n_images:
        raise SystemExit(f"{folder} holds {len(X)} training images, not {n_images}.")
    X, X_test = (
        images.astype(np.float32) / 127.5 - 1 for images in (X[:n_images], X_test)
    )
    return X, y[:n_images], X_test, y_test


def classifier(method, setting, device, seed):
    mixes = "MIX" in method
    return WDROClassifier(
        module=WideResNet(setting.depth, setting.width),
        lambda_grad=setting.lambda_grad if "WDRO" in method else 0,
        mixup=0.5 if mixes else None,
        augment=FlipAndCrop(),
        label_smoothing=0 if mixes else 0.001,
        weight_decay=0.002 if mixes else 0.02,
        ema_decay=0.999,
        alpha=0,
        b_M=None,
        standardize=False,
        batch_size=BATCH_SIZE,
        learning_rate="constant",
        learning_rate_init=0.002,
        beta_2=0.999,
        max_iter=round(setting.steps / math.ceil(setting.images / BATCH_SIZE)),
        n_iter_no_change=math.inf,
        device=device,
        random_state=seed,
    )


def measure(folder, method, setting, device, seed):
    warnings.simplefilter("ignore", ConvergenceWarning)
    X, y, X_test, y_test = load(folder, setting.images)
    start = time.perf_counter()
    model = classifier(method, setting, device, seed).fit(X, y)
    minutes = (time.perf_counter() - start) / 60
    scores = {"clean": 100 * model.score(X_test, y_test)}
    for level in NOISE_LEVELS:
        noisy = salt_and_pepper(X_test, level, low=-1, high=1, random_state=seed)
        scores[f"{level:.0%}"] = 100 * model.score(noisy, y_test)
    yield {"method": method, **scores, "minutes": minutes}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="the data folder")
    parser.add_argument("--paper", action="store_true", help="the paper's setting")
    parser.add_argument("--images", type=int, help="how many to train on")
    parser.add_argument("--steps", type=int, help="how many to train for")
    parser.add_argument("--methods", nargs="+", default=METHODS)
    parser.add_argument("--device", default="auto")
    parser.add_argument("--seeds", type=int, default=1)
    parser.add_argument(
        "--jobs", type=int, default=1, help="processes, one thread each"
    )
    options = parser.parse_args()
    setting = PAPER if options.paper else SMALL
    setting = replace(
        setting,
        images=options.images or setting.images,
        steps=options.steps or setting.steps,
    )
    cases = [
        (options.data, method, setting, options.device, seed)
        for method in options.methods
        for seed in range(options.seeds)
    ]
    results = run_all(measure, cases, options.jobs)
    show(f"Accuracy, {setting}", results.groupby("method").mean(), 1)
