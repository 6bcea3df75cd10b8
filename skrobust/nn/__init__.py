"""The torch pieces of skrobust, usable without its estimators."""

from skrobust.nn._ball import project_onto_ball, weight_matrices
from skrobust.nn._mlp import MLP
from skrobust.nn._regression_losses import (
    AbsoluteLoss,
    CauchyLoss,
    HuberLoss,
    PoissonLoss,
    QuantileLoss,
    RegressionLoss,
    SquaredLoss,
    TukeyLoss,
)
from skrobust.nn._scaling import InputScaler, OutputScaler

__all__ = [
    "MLP",
    "AbsoluteLoss",
    "CauchyLoss",
    "HuberLoss",
    "InputScaler",
    "OutputScaler",
    "PoissonLoss",
    "QuantileLoss",
    "RegressionLoss",
    "SquaredLoss",
    "TukeyLoss",
    "project_onto_ball",
    "weight_matrices",
]

# Pickles name the public path, so that the private modules can move.
for _name in __all__:
    globals()[_name].__module__ = __name__
