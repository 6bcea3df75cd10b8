"""Kwon et al.'s four methods on the bundled digits, under salt-and-pepper noise."""

import numpy as np
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split

from skrobust import WDROClassifier
from skrobust.robustness import gradient_diagnostics, robustness_curve

X, y = load_digits(return_X_y=True)
# Pixels share one unit, so they go into [-1, 1] together, as in the paper.
X_train, X_test, y_train, y_test = train_test_split(X / 8 - 1, y, random_state=0)

methods = {
    "ERM": {"lambda_grad": 0, "mixup": None},
    "WDRO": {"lambda_grad": 0.3, "mixup": None},
    "MIXUP": {"lambda_grad": 0, "mixup": 0.5},
    "WDRO+MIX": {"lambda_grad": 0.3, "mixup": 0.5},
}
noise = [0, 0.05, 0.1, 0.2]

print(f"{'':10}{'accuracy at a noise level':^28}  median gradient norm of rows that")
levels = "".join(f"{level:7.0%}" for level in noise)
print(f"{'':10}{levels}  {'survive 10%':>14}{'break':>9}")
shared = {"standardize": False, "b_M": None, "batch_size": 256, "early_stopping": True}
accuracy, steepness = {}, {}
for name, method in methods.items():
    model = WDROClassifier(64, random_state=0, **shared, **method).fit(X_train, y_train)
    curve = robustness_curve(model, X_test, y_test, "salt_and_pepper", noise)
    rows = gradient_diagnostics(model, X_test, y_test, "salt_and_pepper", 0.1, scale=1)
    survive, broken = (
        np.median(rows.norms[mask]) for mask in (rows.survived, rows.broken)
    )
    accuracy[name], steepness[name] = curve.mean_scores, (survive, broken)
    accuracies = "".join(f"{score:7.1%}" for score in accuracy[name])
    print(f"{name:10}{accuracies}  {survive:14.1e}{broken:9.1e}")
