"""Corruptions, attacks, and the scorers and curves that measure their effect."""

from skrobust.robustness._attacks import fgsm, projected_gradient_attack
from skrobust.robustness._corruptions import (
    gaussian_noise,
    impulse_noise,
    missing_cells,
    salt_and_pepper,
    wrong_labels,
)
from skrobust.robustness._diagnostics import (
    GradientDiagnostics,
    gradient_diagnostics,
    input_gradient_norms,
)
from skrobust.robustness._scorers import (
    AttackScorer,
    CorruptionScorer,
    RobustnessCurve,
    make_attack_scorer,
    make_corruption_scorer,
    robustness_curve,
)

__all__ = [
    "AttackScorer",
    "CorruptionScorer",
    "GradientDiagnostics",
    "RobustnessCurve",
    "fgsm",
    "gaussian_noise",
    "gradient_diagnostics",
    "impulse_noise",
    "input_gradient_norms",
    "make_attack_scorer",
    "make_corruption_scorer",
    "missing_cells",
    "projected_gradient_attack",
    "robustness_curve",
    "salt_and_pepper",
    "wrong_labels",
]

# Pickles name the public path, so that the private modules can move.
for _name in __all__:
    globals()[_name].__module__ = __name__
