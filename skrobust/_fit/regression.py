"""The regressor's objective, whose threshold follows the residuals."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from skrobust._fit.objective import Objective
from skrobust._fit.rows import Outputs
from skrobust._model.fitted import FittedModel
from skrobust._model.saving import as_tensors
from skrobust._model.targets import NumericTargets
from skrobust._table.sample import to_array
from skrobust._table.statistics import residual_scale, trimmed_scale
from skrobust.nn import AbsoluteLoss, Loss

# Where over half the rows are fitted exactly, the threshold must not collapse to zero.
_LEAST_SHARE_OF_SPREAD = 0.01
# Fewer rows only move the estimate part of the way, so one outlier cannot set it. Nor
# are they trimmed, which could leave a real row out.
_ROWS_FOR_A_FULL_UPDATE = 50
# How much wider a threshold the radius search tries, where far rows may be real.
_WIDENING = 8
# In deviations of the noise, and as a share of the rows.
_FAR, _FEW = 5, 0.12
# Where over this share of the rows lies 3 deviations off on one side, as no honest skew
# gave on the public tables, the threshold narrows: by 2.5 times at a share of 40%.
_LOPSIDED, _NARROWING = 0.1, 5


class RegressionObjective(Objective):
    """If it `adapts`, `loss` has the threshold that suits the latest residuals."""

    radii = (1.0, 1.5, 2.5, 4.0, 6.5, 10.0, 16.0)
    usual_radii = (2.5, 4.0)
    noise: Tensor
    widening: Tensor

    def __init__(
        self,
        model: FittedModel[NumericTargets],
        adapts: bool,
        like: Tensor,
        starts_on_median: bool = False,
    ) -> None:
        super().__init__(model.loss, model.transport, like)
        loss, targets, self.adapts = model.loss, model.targets, adapts
        self._starts_on_median = starts_on_median
        self._least_noise = _LEAST_SHARE_OF_SPREAD * (targets.spread / targets.scale)
        # Under such a loss a far row's pull fades, and a wider threshold revives it.
        self._fades = loss.convex_stand_in is not None and loss.supremum == math.inf
        # Zero until the first residuals are seen.
        self.register_buffer("noise", like.new_zeros(targets.n_outputs))
        self.register_buffer("widening", like.new_ones(()))
        self.load_state_dict(as_tensors(model.progress.criterion), strict=False)

    def use_convex_start(self, active: bool) -> None:
        if self.adapts:
            noise = self.noise * (self.widening if self._fades else 1)
            self.loss = self._loss_for(_in_float64(noise))
            self._placed = self.loss.like(self.noise)
        super().use_convex_start(active)
        # Huber's threshold comes from residuals that many outliers have widened.
        if self.adapts and self._starts_on_median and self.in_force is not self._placed:
            self.in_force = AbsoluteLoss()

    def validation_losses(self, candidates: Sequence[Outputs]) -> list[Tensor]:
        """Use the threshold that suits the best candidate's residuals on these rows.

        For one candidate the mean is Yohai and Zamar's tau-scale, squared, and so
        compares epochs although the training threshold moves between them.
        """
        loss: Any = self._placed
        if self.adapts:
            noise = np.min([self._noise_of(fitted) for fitted in candidates], axis=0)
            loss = self._loss_for(noise).like(self.noise)
        # Reaching a real cluster must count for more than a fading loss gives it.
        if len(candidates) > 1 and self._far_rows_may_be_real(candidates[0]):
            loss = loss.convex_stand_in
        return [loss(fitted.output, fitted.y) for fitted in candidates]

    def typical_error(self, fitted: Outputs) -> float:
        return float(self._noise_of(fitted).max())

    def observe(self, fitted: Outputs, only_if_new: bool = False) -> float:
        if not self.adapts or (only_if_new and self.noise.all()):
            return 0.0
        old, new = _in_float64(self.noise), self._noise_of(fitted)
        if self._fades and len(fitted.y) >= _ROWS_FOR_A_FULL_UPDATE:
            # Each far row keeps a little pull, and on one side those add up.
            residuals = to_array(fitted.y - fitted.output)
            far = np.sign(residuals) * (np.abs(residuals) > 3 * new)
            lopsided = np.abs(np.average(far, axis=0, weights=fitted.weight_array()))
            new = new / (1 + _NARROWING * np.maximum(lopsided - _LOPSIDED, 0))
        old = np.where(old > 0, old, new)
        change = np.log(new / old) * min(1, len(fitted.y) / _ROWS_FOR_A_FULL_UPDATE)
        self.noise.copy_(torch.from_numpy(old * np.exp(change)).to(self.noise.dtype))
        return float(np.abs(change).max())

    def soften(self, held_out: Outputs) -> bool:
        if not (self.adapts and self._far_rows_may_be_real(held_out)):
            return False
        self.widening.fill_(_WIDENING)
        return True

    def _far_rows_may_be_real(self, fitted: Outputs) -> bool:
        """Tell whether some rows are far off, but so few that they may be a cluster."""
        if not self._fades:
            return False
        noise = torch.from_numpy(self._noise_of(fitted)).to(fitted.y)
        far = ((fitted.y - fitted.output).abs() > _FAR * noise).any(dim=1)
        return bool(0 < fitted.mean(far.to(fitted.y)) < _FEW)

    def _noise_of(self, fitted: Outputs) -> NDArray:
        residuals = to_array(fitted.y - fitted.output)
        are_few = len(residuals) < _ROWS_FOR_A_FULL_UPDATE
        scale = residual_scale if are_few else trimmed_scale
        return np.maximum(scale(residuals, fitted.weight_array()), self._least_noise)

    def _loss_for(self, noise: NDArray) -> Loss:
        loss: Any = self.loss
        return replace(loss, scale=torch.from_numpy(loss.efficient_scale * noise))


def _in_float64(tensor: Tensor) -> NDArray:
    return tensor.cpu().double().numpy()
