"""The torch pieces of skrobust, usable without its estimators."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from skrobust._loss.base import Link, LogLink, Loss
from skrobust._loss.classification import CrossEntropyLoss
from skrobust._loss.penalties import (
    GradientPenalty,
    WassersteinPenalty,
    input_gradients,
)
from skrobust._loss.regression import (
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
from skrobust._model.module import project_onto_ball, weight_matrices
from skrobust.nn._perturbations import CellReplacement, FlipAndCrop, GaussianNoise

if TYPE_CHECKING:
    from skrobust.nn._mlp import (
        MLP,
        ClassLogits,
        InputScaler,
        Members,
        OutputScaler,
        Ramps,
    )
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


def _publish(defined: dict[str, Any]) -> None:
    for name in defined.keys() & __all__:
        # Pickles name the public path, so that the private modules can move.
        defined[name].__module__ = __name__
        globals()[name] = defined[name]


def __getattr__(name: str) -> Any:
    """Import the names that need torch when the first of them is asked for."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    for module in ("_mlp", "_wide_resnet"):
        _publish(vars(import_module(f"{__name__}.{module}")))
    return globals()[name]


def __dir__() -> list[str]:
    return __all__


_publish(globals())
