"""The surrogate's error shrinks faster than the radius.

That is Theorem 4 of Kwon et al., "Principled Learning Method for Wasserstein
Distributionally Robust Optimization with Local Perturbations". It needs a smooth
network, so this one uses tanh. The worst loss that a search finds stands in for the
true worst case, which cannot be computed.
"""

import numpy as np
from sklearn.datasets import make_moons

from skrobust import WDROClassifier, bound_report

X, y = make_moons(400, noise=0.2, random_state=0)
model = WDROClassifier(
    32,
    "tanh",
    wasserstein_radius=0.05,
    wasserstein_order=4,
    batch_size=400,
    random_state=0,
)
model.fit(X, y)

radii, errors = 0.1 / 2 ** np.arange(6), []
print(f"{'radius':>8}{'worst found':>13}{'surrogate':>11}{'error / radius':>16}")
for radius in radii:
    terms = bound_report(model, X, y, radius=radius).terms_
    worst, surrogate = terms["worst_case_lower"], terms["surrogate"]
    errors.append(abs(worst - surrogate))
    print(f"{radius:8.4f}{worst:13.5f}{surrogate:11.5f}{errors[-1] / radius:16.4f}")
slope = np.polyfit(np.log(radii), np.log(errors), 1)[0]
print(f"The error falls like radius^{slope:.2f}. The theorem says radius^2.")
