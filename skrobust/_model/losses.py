"""The losses that have names, and the adapter for a user's function."""

import copy
from dataclasses import dataclass, field, fields, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from skrobust._arrays import Array, cast_like, is_tensor, namespace, to_array, to_tensor
from skrobust._loss import regression
from skrobust._loss.base import Link, LogLink, Loss
from skrobust._loss.classification import CrossEntropyLoss

#: A name builds its class from the estimator's parameters that the class has too.
REGRESSION_LOSSES: dict[str, Any] = {
    "squared_error": regression.SquaredLoss,
    "absolute_error": regression.AbsoluteLoss,
    "huber": regression.HuberLoss,
    "cauchy": regression.CauchyLoss,
    "tukey": regression.TukeyLoss,
    "poisson": regression.PoissonLoss,
    "tweedie": regression.TweedieLoss,
    "quantile": regression.QuantileLoss,
}
#: Each name's q, as `CrossEntropyLoss` takes it.
CLASSIFICATION_LOSSES = {"log_loss": 0.0, "gce": 0.7}


@dataclass(frozen=True)
class UserLoss(Loss):
    """A function that gives one value a row or one an entry, and declares little."""

    function: Any
    #: Where it was trained, and may hold tensors. A loaded one is on the CPU.
    device: Any = field(default="cpu", compare=False)

    def __call__(self, output: Array, target: Array) -> Array:
        values = self.function(output, target)
        got = values.shape if is_tensor(values) else None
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

    def like(self, tensor: Array) -> Self:
        function = self.function
        if isinstance(function, namespace(tensor).nn.Module):
            function = copy.deepcopy(function).to(tensor)
        return replace(self, function=function)


def regression_loss(loss: Any, parameters: dict[str, Any]) -> Loss:
    """Return what the regressor's parameter `loss` stands for."""
    if not isinstance(loss, str):
        return _own_copy(loss)
    named = REGRESSION_LOSSES[loss]
    shared = parameters.keys() & {one.name for one in fields(named)}
    return named(**{name: float(parameters[name]) for name in shared})


def classification_loss(loss: Any, multilabel: bool) -> Loss:
    """Return what the classifier's parameter `loss` stands for."""
    if not isinstance(loss, str):
        return _own_copy(loss)
    return CrossEntropyLoss(CLASSIFICATION_LOSSES[loss], multilabel=multilabel)


def is_listed(loss: Loss) -> bool:
    """Tell whether a loss takes arrays, and tests hold its derivatives to autograd."""
    return type(loss) in (CrossEntropyLoss, *REGRESSION_LOSSES.values())


def as_argument(loss: Loss, values: NDArray) -> Array:
    """Return the values in the library that the loss is written for."""
    return values if is_listed(loss) else to_tensor(values)


def row_losses(loss: Loss, outputs: NDArray, target: NDArray) -> NDArray:
    """Apply any loss to arrays. A user's own is written for tensors."""
    if is_listed(loss):
        with np.errstate(all="ignore"):
            return loss(outputs, target)
    tensor = to_tensor(outputs).to(getattr(loss, "device", "cpu"))
    return to_array(loss.like(tensor)(tensor, cast_like(target, tensor)))


def on_arrays(link: Link) -> Link:
    """Return a link that takes arrays. A user's own is written for tensors."""
    return link if type(link) in (Link, LogLink) else _ThroughTensors(link)


@dataclass(frozen=True)
class _ThroughTensors(Link):
    link: Link

    def __call__(self, prediction: NDArray) -> NDArray:
        return to_array(self.link(to_tensor(prediction)))

    def inverse(self, output: NDArray) -> NDArray:
        return to_array(self.link.inverse(to_tensor(output)))


def _own_copy(loss: Any) -> Loss:
    loss = copy.deepcopy(loss)
    return loss if isinstance(loss, Loss) else UserLoss(loss)
