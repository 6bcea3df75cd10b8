"""The torch pieces of skrobust, usable without its estimators.

The names that `__all__` leaves out serve skrobust's other packages, and may change.
"""

from skrobust.nn._ball import project_onto_ball, weight_matrices
from skrobust.nn._classification_losses import CrossEntropyLoss
from skrobust.nn._loss import Link, LogLink, Loss
from skrobust.nn._members import Members, count_members
from skrobust.nn._mlp import ACTIVATIONS, LEAKY_SLOPE, MLP, PIECEWISE_LINEAR
from skrobust.nn._monotonic import clamp_to_limits, weight_limits
from skrobust.nn._penalties import (
    DUAL_ORDERS,
    GradientPenalty,
    WassersteinPenalty,
    conjugate_power_mean,
    dual_norms,
    input_gradients,
    steepest_ascent,
)
from skrobust.nn._perturbations import CellReplacement, FlipAndCrop, GaussianNoise
from skrobust.nn._ramps import Ramps
from skrobust.nn._regression_losses import (
    AbsoluteLoss,
    CauchyLoss,
    HuberLoss,
    PoissonLoss,
    QuantileLoss,
    RegressionLoss,
    SquaredLoss,
    TukeyLoss,
    TweedieLoss,
)
from skrobust.nn._scaling import ClassLogits, InputScaler, OutputScaler, scale_cells
from skrobust.nn._wide_resnet import WideResNet

__all__ = [
    "MLP",
    "AbsoluteLoss",
    "CauchyLoss",
    "CellReplacement",
    "ClassLogits",
    "CrossEntropyLoss",
    "FlipAndCrop",
    "GaussianNoise",
    "GradientPenalty",
    "HuberLoss",
    "InputScaler",
    "Link",
    "LogLink",
    "Loss",
    "Members",
    "OutputScaler",
    "PoissonLoss",
    "QuantileLoss",
    "Ramps",
    "RegressionLoss",
    "SquaredLoss",
    "TukeyLoss",
    "TweedieLoss",
    "WassersteinPenalty",
    "WideResNet",
    "input_gradients",
    "project_onto_ball",
    "weight_matrices",
]

# Pickles name the public path, so that the private modules can move.
for _name in __all__:
    globals()[_name].__module__ = __name__
