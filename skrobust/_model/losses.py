"""The losses that have names, and the adapter for a user's function."""

import copy
from dataclasses import dataclass, fields, replace
from typing import Any, Self

import torch
from torch import Tensor

from skrobust import nn

#: A name builds its class from the estimator's parameters that the class has too.
REGRESSION_LOSSES: dict[str, Any] = {
    "squared_error": nn.SquaredLoss,
    "absolute_error": nn.AbsoluteLoss,
    "huber": nn.HuberLoss,
    "cauchy": nn.CauchyLoss,
    "tukey": nn.TukeyLoss,
    "poisson": nn.PoissonLoss,
    "tweedie": nn.TweedieLoss,
    "quantile": nn.QuantileLoss,
}
#: Each name's q, as `CrossEntropyLoss` takes it.
CLASSIFICATION_LOSSES = {"log_loss": 0.0, "gce": 0.7}


@dataclass(frozen=True)
class UserLoss(nn.Loss):
    """A function that gives one value a row or one an entry, and declares little."""

    function: Any

    def __call__(self, output: Tensor, target: Tensor) -> Tensor:
        values = self.function(output, target)
        got = values.shape if isinstance(values, Tensor) else None
        if got not in (output.shape, output.shape[:1]):
            raise ValueError(
                "loss must map a prediction and a target of shape "
                f"{tuple(output.shape)} to a tensor with one value a row, got "
                f"{type(values) if got is None else tuple(got)}. A loss from torch.nn "
                "needs reduction='none'."
            )
        return values if values.ndim == 1 else values.sum(dim=1)

    @property
    def lipschitz_constant(self) -> float | None:
        return getattr(self.function, "lipschitz_constant", None)

    def like(self, tensor: Tensor) -> Self:
        if not isinstance(self.function, torch.nn.Module):
            return self
        return replace(self, function=copy.deepcopy(self.function).to(tensor))


def regression_loss(loss: Any, parameters: dict[str, Any]) -> nn.Loss:
    """Return what the regressor's parameter `loss` stands for."""
    if not isinstance(loss, str):
        return _own_copy(loss)
    named = REGRESSION_LOSSES[loss]
    shared = parameters.keys() & {field.name for field in fields(named)}
    return named(**{name: float(parameters[name]) for name in shared})


def classification_loss(loss: Any, multilabel: bool) -> nn.Loss:
    """Return what the classifier's parameter `loss` stands for."""
    if not isinstance(loss, str):
        return _own_copy(loss)
    return nn.CrossEntropyLoss(CLASSIFICATION_LOSSES[loss], multilabel=multilabel)


def is_listed(loss: nn.Loss) -> bool:
    """Tell whether the tests hold a loss's derivatives to autograd's, in any dtype."""
    return type(loss) in (nn.CrossEntropyLoss, *REGRESSION_LOSSES.values())


def _own_copy(loss: Any) -> nn.Loss:
    loss = copy.deepcopy(loss)
    return loss if isinstance(loss, nn.Loss) else UserLoss(loss)
