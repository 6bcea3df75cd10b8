"""Regression losses, each with its Lipschitz constant."""

import math
from abc import abstractmethod
from dataclasses import dataclass, replace
from numbers import Real
from typing import ClassVar, Self

from skrobust._arrays import Array, cast_like, is_tensor, namespace, special
from skrobust._loss.base import LogLink, Loss, column_quantiles


class RegressionLoss(Loss):
    """A loss that maps (prediction, target) to one value a row.

    Both arguments have shape (n_rows, n_outputs), and a row's value is the sum over
    its outputs. Under a `link`, the prediction is the network's output, before the
    link's inverse. :class:`Loss` lists what else a subclass may declare.
    """

    is_separable = True

    def __call__(self, prediction: Array, target: Array) -> Array:
        if prediction.shape != target.shape or prediction.ndim != 2:
            raise ValueError(
                "prediction and target must both have shape (n_rows, n_outputs), got "
                f"{tuple(prediction.shape)} and {tuple(target.shape)}."
            )
        return self.elementwise(prediction, target).sum(axis=1)

    @abstractmethod
    def elementwise(self, prediction: Array, target: Array) -> Array:
        """Return the loss of each entry."""

    @abstractmethod
    def gradient(self, prediction: Array, target: Array) -> Array:
        """Return the derivative of each entry's loss in its prediction."""


class _MeanLoss(RegressionLoss):
    """A loss that estimates the mean."""

    def best_constant(self, target: Array) -> Array:
        return self.link(target.mean(axis=0))


@dataclass(frozen=True)
class SquaredLoss(_MeanLoss):
    """Half the squared residual. It estimates the mean and is not Lipschitz."""

    def elementwise(self, prediction: Array, target: Array) -> Array:
        return (target - prediction) ** 2 / 2

    def gradient(self, prediction: Array, target: Array) -> Array:
        return prediction - target


@dataclass(frozen=True)
class PoissonLoss(_MeanLoss):
    """Half the Poisson deviance, where the prediction is the log of the mean."""

    link = LogLink()
    target_range = (0, math.inf)
    keeps_totals = True

    def elementwise(self, prediction: Array, target: Array) -> Array:
        at_optimum = target - special(target).xlogy(target, target)
        return self.link.inverse(prediction) - target * prediction - at_optimum

    def gradient(self, prediction: Array, target: Array) -> Array:
        return self.link.inverse(prediction) - target


@dataclass(frozen=True)
class TweedieLoss(_MeanLoss):
    """Half the Tweedie deviance, where the prediction is the log of the mean.

    Parameters
    ----------
    power : float, default=1.5
        The variance grows as this power of the mean, from 1 (Poisson's deviance) to 2
        (the gamma deviance, which needs positive targets).
    """

    power: float = 1.5

    link = LogLink()
    target_range = (0, math.inf)
    keeps_totals = True

    def __post_init__(self) -> None:
        if not 1 <= self.power <= 2:
            raise ValueError(f"power must be in [1, 2], got {self.power}.")

    def elementwise(self, prediction: Array, target: Array) -> Array:
        if self.power == 1:
            return PoissonLoss().elementwise(prediction, target)
        # The usual three terms each grow without limit as the power nears 1 or 2.
        xp = namespace(prediction)
        excess, rest = prediction - xp.log(target), 2 - self.power
        of_mean = xp.exp(rest * prediction) * _integral_of_decay(rest, excess)
        return of_mean - target**rest * _integral_of_decay(self.power - 1, excess)

    def gradient(self, prediction: Array, target: Array) -> Array:
        xp = namespace(prediction)
        return xp.exp((1 - self.power) * prediction) * (xp.exp(prediction) - target)

    def check_targets(self, target: Array) -> None:
        super().check_targets(target)
        if self.power == 2 and not target.all():
            raise ValueError(
                "The gamma deviance (power=2) needs y > 0, but y holds zeros. Lower "
                "power, or keep only the rows with an amount."
            )


def _integral_of_decay(rate: float, end: Array) -> Array:
    """Return the integral of exp(-rate * t) from 0 to `end`."""
    return namespace(end).expm1(-rate * end) / -rate if rate else end


@dataclass(frozen=True)
class AbsoluteLoss(RegressionLoss):
    """The absolute residual. It estimates the median."""

    is_robust = True

    def elementwise(self, prediction: Array, target: Array) -> Array:
        return abs(target - prediction)

    def gradient(self, prediction: Array, target: Array) -> Array:
        return namespace(prediction).sign(prediction - target)

    @property
    def lipschitz_constant(self) -> float:
        return 1.0


@dataclass(frozen=True)
class QuantileLoss(RegressionLoss):
    """The pinball loss.

    Parameters
    ----------
    quantile : float, default=0.5
        The quantile to estimate, in (0, 1).
    """

    quantile: float = 0.5

    def __post_init__(self) -> None:
        if not 0 < self.quantile < 1:
            raise ValueError(f"quantile must be in (0, 1), got {self.quantile}.")

    def elementwise(self, prediction: Array, target: Array) -> Array:
        residual, xp = target - prediction, namespace(prediction)
        return xp.maximum(self.quantile * residual, (self.quantile - 1) * residual)

    def gradient(self, prediction: Array, target: Array) -> Array:
        sign = namespace(prediction).sign(prediction - target)
        return sign / 2 + (0.5 - self.quantile)

    @property
    def lipschitz_constant(self) -> float:
        return max(self.quantile, 1 - self.quantile)

    def best_constant(self, target: Array) -> Array:
        return column_quantiles(target, self.quantile)


@dataclass(frozen=True)
class ThresholdLoss(RegressionLoss):
    """A loss that is r²/2 for residuals r far below `scale`, and flatter beyond."""

    scale: Array = 1.0

    is_robust = True
    efficient_scale: ClassVar[float]

    def __post_init__(self) -> None:
        # Checking a tensor would read it back from its device.
        if isinstance(self.scale, Real) and not 0 < float(self.scale) < math.inf:
            raise ValueError(f"scale must be positive and finite, got {self.scale}.")

    @property
    def convex_stand_in(self) -> Loss | None:
        return HuberLoss(HuberLoss.efficient_scale / self.efficient_scale * self.scale)

    def of_output(self, index: int) -> Self:
        if isinstance(self.scale, Real) or math.prod(self.scale.shape) == 1:
            return self
        return replace(self, scale=self.scale.flatten()[index])

    def like(self, tensor: Array) -> Self:
        return replace(self, scale=self._k(tensor))

    def _k(self, prediction: Array) -> Array:
        if isinstance(self.scale, Real):
            return self.scale
        return cast_like(self.scale, prediction)

    @property
    def _largest_scale(self) -> float:
        return float(self.scale if isinstance(self.scale, Real) else self.scale.max())


class HuberLoss(ThresholdLoss):
    """Quadratic up to `scale` and linear beyond. It is convex.

    Parameters
    ----------
    scale : float or Tensor of shape (n_outputs,), default=1.0
        The threshold k.
    """

    efficient_scale = 1.345
    convex_stand_in = None

    def elementwise(self, prediction: Array, target: Array) -> Array:
        slope = self.gradient(prediction, target)
        return slope * (prediction - target - slope / 2)

    def gradient(self, prediction: Array, target: Array) -> Array:
        k = self._k(prediction)
        return (prediction - target).clip(-k, k)

    @property
    def lipschitz_constant(self) -> float:
        return self._largest_scale


class CauchyLoss(ThresholdLoss):
    """(k²/2) ln(1 + (r/k)²): a residual's pull peaks at k and then fades.

    Parameters
    ----------
    scale : float or Tensor of shape (n_outputs,), default=1.0
        The threshold k.
    """

    efficient_scale = 2.385

    def elementwise(self, prediction: Array, target: Array) -> Array:
        ratio = (target - prediction) / (k := self._k(prediction))
        xp = namespace(ratio)
        squarable = math.sqrt(xp.finfo(ratio.dtype).max) / 2
        return xp.log1p(ratio.clip(-squarable, squarable) ** 2) * (k**2 / 2)

    def gradient(self, prediction: Array, target: Array) -> Array:
        error = prediction - target
        ratio = error / self._k(prediction)
        if is_tensor(ratio):
            return error / ratio.new_ones(()).addcmul(ratio, ratio)  # In one pass.
        return error / (1 + ratio**2)

    @property
    def lipschitz_constant(self) -> float:
        return self._largest_scale / 2


class TukeyLoss(ThresholdLoss):
    """Tukey's biweight: constant at k²/6, and so without pull, beyond k.

    Parameters
    ----------
    scale : float or Tensor of shape (n_outputs,), default=1.0
        The threshold k.
    """

    efficient_scale = 4.685

    def elementwise(self, prediction: Array, target: Array) -> Array:
        v = ((target - prediction) / (k := self._k(prediction))).clip(-1, 1) ** 2
        # 1 - (1 - v)³, expanded because it cancels for small v.
        return v * (3 + v * (v - 3)) * (k**2 / 6)

    def gradient(self, prediction: Array, target: Array) -> Array:
        error = prediction - target
        return error * (1 - (error / self._k(prediction)).clip(-1, 1) ** 2) ** 2

    @property
    def lipschitz_constant(self) -> float:
        return 16 * self._largest_scale / (25 * math.sqrt(5))

    @property
    def supremum(self) -> float:
        return self._largest_scale**2 / 6
