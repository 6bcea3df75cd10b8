"""What every loss declares about itself."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np

from skrobust._arrays import Array, cast_like, namespace, to_array


@dataclass(frozen=True)
class Link:
    """The map from a prediction to the network's output. This one is the identity.

    For another, override both methods, which are given tensors, and `inverse_name`.
    """

    #: What an estimator shows as its `out_activation_`.
    inverse_name: ClassVar[str] = "identity"

    def __call__(self, prediction: Array) -> Array:
        return prediction

    def inverse(self, output: Array) -> Array:
        """Return the prediction that an output stands for."""
        return output


class LogLink(Link):
    """The network's output is the logarithm of the prediction."""

    inverse_name = "exp"

    def __call__(self, prediction: Array) -> Array:
        xp = namespace(prediction)
        return xp.log(prediction.clip(xp.finfo(prediction.dtype).tiny))

    def inverse(self, output: Array) -> Array:
        return namespace(output).exp(output)


class Loss(ABC):
    """A map from outputs and targets, (n_rows, n_outputs) each, to one value a row.

    Training and reports go by what a loss declares here, and never by its name. The
    built-in losses take tensors or NumPy arrays. A subclass of yours is given tensors.

    Attributes
    ----------
    link : Link
        How the outputs stand for predictions.
    target_range : pair of float
        The least and the greatest valid target. Scaling keeps targets inside it.
    is_separable : bool
        Whether a row's loss is a sum of one term for each output.
    is_robust : bool
        Whether it estimates a typical value, and so may write a minority off.
    keeps_totals : bool
        Whether a fit ends by scaling its predictions to the targets' weighted total.
        That needs a `LogLink`, and a `target_range` from 0 to infinity.
    efficient_scale : float or None
        For a loss with a threshold `scale`: the threshold, in deviations of the
        noise, that keeps 95% efficiency on normal noise.
    """

    link: ClassVar[Link] = Link()
    target_range: ClassVar[tuple[float, float]] = (-math.inf, math.inf)
    is_separable: ClassVar[bool] = False
    is_robust: ClassVar[bool] = False
    keeps_totals: ClassVar[bool] = False
    efficient_scale: ClassVar[float | None] = None

    @abstractmethod
    def __call__(self, output: Array, target: Array) -> Array: ...

    @property
    def lipschitz_constant(self) -> float | None:
        """The largest slope in any one output, or None if there is no largest."""
        return None

    @property
    def supremum(self) -> float:
        """The most that one target can add to a row's loss."""
        return math.inf

    @property
    def convex_stand_in(self) -> "Loss | None":
        """The loss to start training on, or None if this one is convex."""
        return None

    def check_targets(self, target: Array) -> None:
        """Raise a ValueError if the loss is not defined for one of the targets."""
        check_range(target, self.target_range, repr(self))

    def best_constant(self, target: Array) -> Array:
        """Return the outputs, of shape (n_outputs,), to compare a network with."""
        return self.link(column_quantiles(target, 0.5))

    def of_output(self, index: int) -> Self:
        """Return the loss of one output alone."""
        return self

    def like(self, tensor: Array) -> Self:
        """Return the loss with its own tensors on that one's device, in its dtype."""
        return self


def check_range(target: Array, limits: tuple[float, float], loss_name: str) -> None:
    low, high = limits
    if (least := target.min().item()) < low:
        raise ValueError(f"{loss_name} needs y >= {low}, but y holds {least}.")
    if (most := target.max().item()) > high:
        raise ValueError(f"{loss_name} needs y <= {high}, but y holds {most}.")


def column_quantiles(values: Array, level: float) -> Array:
    """`torch.quantile` refuses over 16 million values."""
    return cast_like(np.quantile(to_array(values), level, axis=0), values)
