"""The regressor's objective, whose threshold follows the residuals."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from skrobust._statistics import residual_scale
from skrobust._training._objective import Objective, user_row_losses
from skrobust._training._rows import Batch
from skrobust.nn import (
    AbsoluteLoss,
    CauchyLoss,
    HuberLoss,
    PoissonLoss,
    QuantileLoss,
    SquaredLoss,
    TukeyLoss,
)

# Thresholds, in deviations of the noise, that keep 95% efficiency on normal noise.
THRESHOLD_LOSSES: dict[str, tuple[Any, float]] = {
    "huber": (HuberLoss, 1.345),
    "cauchy": (CauchyLoss, 2.385),
    "tukey": (TukeyLoss, 4.685),
}
_PLAIN_LOSSES: dict[str, Any] = {
    "absolute_error": AbsoluteLoss,
    "squared_error": SquaredLoss,
    "poisson": PoissonLoss,
}
LOSS_NAMES = (*THRESHOLD_LOSSES, *_PLAIN_LOSSES, "quantile")

# Where over half the rows are fitted exactly, the threshold must not collapse to zero.
_LEAST_SHARE_OF_SPREAD = 0.01
# Fewer rows only move the estimate part of the way, so one outlier cannot set it.
_ROWS_FOR_A_FULL_UPDATE = 50
# How much wider a threshold the radius search tries, where far rows may be real.
_WIDENING = 8
# In deviations of the noise, and as a share of the rows.
_FAR, _FEW = 5, 0.12


class RegressionObjective(Objective):
    """A named loss or a user's, in the units that the network sees.

    `threshold` is one k an output, or None to take it from the residuals, and
    `spread` is the targets' robust deviation.
    """

    estimator_type = "regressor"
    radii = (1.0, 1.5, 2.5, 4.0, 6.5, 10.0, 16.0)
    noise: Tensor
    widening: Tensor

    def __init__(
        self,
        loss: Any,
        quantile: float,
        threshold: NDArray | None,
        spread: NDArray,
        **penalty: Any,
    ) -> None:
        super().__init__(**penalty)
        self.loss, self.quantile = loss, quantile
        self.has_gradient = isinstance(loss, str)
        self._name = loss if isinstance(loss, str) else None
        self.has_convex_start = self._name in ("cauchy", "tukey")
        self.abandons_rows = self._name == "tukey"
        self._fixed_threshold = threshold
        self._least_noise = _LEAST_SHARE_OF_SPREAD * spread
        self._convex = False
        # Zero until the first residuals are seen.
        self.register_buffer("noise", torch.zeros(len(spread), dtype=torch.float64))
        self.register_buffer("widening", torch.ones((), dtype=torch.float64))
        self._in_force: list[Any] = []

    @property
    def threshold(self) -> NDArray | None:
        """The k of each output, or None for a loss that has none."""
        if self._name not in THRESHOLD_LOSSES:
            return None
        return self._threshold_for(self._training_noise())

    def lipschitz_constants(self) -> NDArray | None:
        """Return the loss's constant in each output, or None if it has none."""
        if (threshold := self.threshold) is not None:
            return THRESHOLD_LOSSES[self.loss][0]().lipschitz_constant * threshold
        constant = getattr(self._loss_with(None), "lipschitz_constant", None)
        return None if constant is None else np.full(len(self.noise), float(constant))

    def largest_loss(self) -> float:
        """Return the supremum of a row's loss."""
        if self._name == "tukey" and self.threshold is not None:
            return float(np.sum(self.threshold**2) / 6)
        return np.inf

    @torch.no_grad()
    def final_losses(self, output: Tensor, target: Tensor) -> Tensor:
        """Return each row's loss at the final threshold, on the CPU in float64."""
        if self._name is None:
            placed = output.to(self.noise), target.to(self.noise)
            return user_row_losses(self.loss, *placed).cpu().double()
        threshold = self.threshold
        loss = self._loss_with(None if threshold is None else torch.tensor(threshold))
        return loss(output, target)

    def forward(self, output: Tensor, target: Tensor) -> Tensor:
        return user_row_losses(self._training_loss(), output, target)

    def gradient(self, output: Tensor, target: Tensor) -> Tensor:
        return self._training_loss().gradient(output, target)

    def validation_losses(self, candidates: Sequence[Batch]) -> list[Tensor]:
        """Use the threshold that suits the best candidate's residuals on these rows.

        For one candidate the mean is Yohai and Zamar's tau-scale, squared, and so
        compares epochs although the training threshold moves between them.
        """
        noise = np.min([self._noise_of(fitted) for fitted in candidates], axis=0)
        # Reaching a real cluster must count for more than Cauchy's loss gives it.
        convex = len(candidates) > 1 and self._far_rows_may_be_real(candidates[0])
        loss = self._loss_for(noise, convex)
        return [user_row_losses(loss, fitted.X, fitted.y) for fitted in candidates]

    def typical_error(self, fitted: Batch) -> float:
        return float(self._noise_of(fitted).max())

    @property
    def adapts(self) -> bool:
        return self._name in THRESHOLD_LOSSES and self._fixed_threshold is None

    def prepare(self, fitted: Batch) -> None:
        if not self.noise.all():
            self.observe(fitted)

    def observe(self, fitted: Batch) -> float:
        if not self.adapts:
            return 0.0
        old, new = self.noise.numpy(force=True), self._noise_of(fitted)
        old = np.where(old > 0, old, new)
        change = np.log(new / old) * min(1, len(fitted.y) / _ROWS_FOR_A_FULL_UPDATE)
        self.noise.copy_(torch.from_numpy(old * np.exp(change)))
        self._in_force.clear()
        return float(np.abs(change).max())

    def soften(self, held_out: Batch) -> bool:
        if not (self.adapts and self._far_rows_may_be_real(held_out)):
            return False
        self.widening.fill_(_WIDENING)
        return True

    def _far_rows_may_be_real(self, fitted: Batch) -> bool:
        """Tell whether some rows are far off, but so few that they may be a cluster."""
        if self._name != "cauchy":
            return False
        noise = torch.tensor(self._noise_of(fitted)).to(fitted.X)
        far = ((fitted.y - fitted.X).abs() > _FAR * noise).any(dim=1)
        return bool(0 < fitted.mean(far.to(fitted.X)) < _FEW)

    def use_convex_start(self, active: bool) -> None:
        self._convex = active and self.has_convex_start
        self._in_force.clear()

    def _noise_of(self, fitted: Batch) -> NDArray:
        residuals = (fitted.y - fitted.X).numpy(force=True)
        noise = residual_scale(residuals, fitted.weight_array())
        return np.maximum(noise, self._least_noise)

    def _threshold_for(self, noise: NDArray) -> NDArray:
        if self._fixed_threshold is not None:
            return self._fixed_threshold
        return THRESHOLD_LOSSES[self.loss][1] * noise.astype(np.float64)

    def _training_noise(self) -> NDArray:
        if not self.adapts:
            return self._least_noise
        widening = self.widening if self._name == "cauchy" else 1
        return (widening * self.noise).numpy(force=True)

    def _training_loss(self) -> Any:
        if not self._in_force:
            self._in_force.append(self._loss_for(self._training_noise(), self._convex))
        return self._in_force[0]

    def _loss_for(self, noise: NDArray, convex: bool) -> Any:
        if self._name not in THRESHOLD_LOSSES:
            return self._loss_with(None)
        threshold = torch.tensor(self._threshold_for(noise)).to(self.noise)
        if convex:
            ratio = THRESHOLD_LOSSES["huber"][1] / THRESHOLD_LOSSES[self.loss][1]
            return HuberLoss(ratio * threshold)
        return self._loss_with(threshold)

    def _loss_with(self, threshold: Tensor | None) -> Any:
        if threshold is not None:
            return THRESHOLD_LOSSES[self.loss][0](threshold)
        if self._name == "quantile":
            return QuantileLoss(float(self.quantile))
        return self.loss if self._name is None else _PLAIN_LOSSES[self.loss]()
