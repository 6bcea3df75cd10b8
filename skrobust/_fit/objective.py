"""What training minimises, and how a regressor's threshold follows the residuals."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from skrobust._fit.rows import Outputs
from skrobust._loss.base import Loss
from skrobust._loss.classification import CrossEntropyLoss
from skrobust._loss.regression import AbsoluteLoss
from skrobust._model.fitted import FittedModel
from skrobust._model.losses import row_losses
from skrobust._model.targets import NumericTargets
from skrobust._model.uncertainty.trees import Trees
from skrobust._table.sample import Sample
from skrobust._table.statistics import capped, residual_scale, trimmed_scale

# Where over half the rows are fitted exactly, the threshold must not collapse to zero.
_LEAST_SHARE_OF_SPREAD = 0.01
# Fewer rows only move the estimate part of the way, so one outlier cannot set it. Nor
# are they trimmed, which could leave a real row out.
_ROWS_FOR_A_FULL_UPDATE = 50
# Weights within this factor are not worth a weighted sort, which is far slower.
_EVEN = 1.1
# Noise of more scales than this would only throw a cell past the clipping.
_FARTHEST_REACH = 4
# How much wider a threshold the radius search tries, where far rows may be real.
_WIDENING = 8
# In deviations of the noise, and as a share of the rows.
_FAR, _FEW = 5, 0.12
# Where over this share of the rows lies 3 deviations off on one side, as no honest skew
# gave on the public tables, the threshold narrows: by about half at a share of 40%.
_LOPSIDED, _NARROWING = 0.1, 3


class Objective:
    """A loss and a penalty. This one's loss is fixed, as a classifier's is."""

    #: A member's radii without a search: for few rows, and for others. Logits must
    #: reach far larger values than a scaled target does.
    usual_radii: ClassVar[tuple[float, float]] = (5, 10)
    #: Whether `observe` changes the loss.
    adapts = False

    def __init__(self, model: FittedModel) -> None:
        self.loss, self.penalty = model.loss, model.transport.penalty()
        #: What the steps follow: the loss, or its convex stand-in.
        self.in_force = self.loss
        #: What has been learnt from the data. It is replaced, and never changed.
        self.state: dict[str, NDArray] = {}
        self._targets, self._dtype = model.targets, model.network.dtype
        scale = model.transport.scale
        self.perturbation_scale = None if scale is None else scale.astype(self._dtype)

    @np.errstate(all="ignore")
    def reach_long_tails(self, model: FittedModel, sample: Sample) -> None:
        """Move a column further where its deviation far exceeds its robust scale.

        That is beside the usual column's, so that wild cells all over widen nothing.
        """
        scale, moves = model.feature_map.scaling.scale, model.column_moves() > 0
        if not (isinstance(sample.X, np.ndarray) and moves.any()):
            return
        ratios = np.ones(model.feature_map.scaling.input_shape)
        for column in np.flatnonzero(moves):
            values = sample.X[:, column] / scale[column]
            ratios[column] = 0 if np.isnan(values).all() else np.nanstd(values)
        usual = max(np.median(ratios[: len(moves)][moves]), 1)
        reach = np.fmin(ratios / usual, _FARTHEST_REACH).clip(1).astype(self._dtype)
        stated = self.perturbation_scale
        self.perturbation_scale = reach if stated is None else stated * reach

    def use_convex_start(self, active: bool) -> None:
        """Switch to the convex stand-in, if there is one, or back."""
        loss: Any = self.loss
        if isinstance(getattr(loss, "scale", None), np.ndarray):
            loss = loss.like(np.empty(0, self._dtype))
        self.in_force = (active and loss.convex_stand_in) or loss

    def validation_losses(self, candidates: Sequence[Outputs]) -> list[NDArray]:
        """Return the loss of each row, comparably, for fits to the same rows."""
        return [row_losses(self.loss, fitted.output, fitted.y) for fitted in candidates]

    def blending_losses(self, leader: Outputs) -> Callable[[Outputs], NDArray]:
        """Return the loss of each row that a blend's shares minimise."""
        return lambda fitted: row_losses(self.loss, fitted.output, fitted.y)

    def typical_error(self, fitted: Outputs) -> float:
        """Return a size of the errors that grows without limit if training diverges."""
        log_loss = CrossEntropyLoss(multilabel=self._targets.multilabel)
        return float(fitted.mean(log_loss(fitted.output, fitted.y)))

    def observe(self, fitted: Outputs) -> float:
        """Adapt the loss to a network's errors, and return its relative change."""
        return 0.0

    def are_far(self, fitted: Outputs) -> NDArray:
        """Mark the rows that lie far beyond the noise."""
        return np.zeros(len(fitted.y), dtype=bool)

    def notice_clusters(self, fitted: Outputs, inputs: NDArray | None) -> None:
        """Stop doubting far rows if the inputs tell which rows those are."""

    def soften(self, held_out: Outputs) -> bool:
        """Give far rows more pull if they may be real, and tell whether it did."""
        return False


class RegressionObjective(Objective):
    """If it `adapts`, `loss` has the threshold that suits the latest residuals."""

    usual_radii = (2.5, 4)

    def __init__(
        self, model: FittedModel[NumericTargets], adapts: bool, start_with_l1_loss: bool
    ) -> None:
        super().__init__(model)
        loss, targets, self.adapts = model.loss, model.targets, adapts
        self._start_with_l1_loss = adapts and start_with_l1_loss
        self._least_noise = _LEAST_SHARE_OF_SPREAD * (targets.spread / targets.scale)
        # Under such a loss a far row's pull fades, and a wider threshold revives it.
        self._fades = loss.convex_stand_in is not None and loss.supremum == math.inf
        # The noise is zero until the first residuals are seen.
        new = {"noise": np.zeros(targets.n_outputs), "widening": 1, "fits_median": 0}
        known = model.progress.criterion
        self.state = {n: np.array(known.get(n, new[n]), self._dtype) for n in new}

    def use_convex_start(self, active: bool) -> None:
        if self.adapts:
            noise = self.state["noise"] * (self.state["widening"] if self._fades else 1)
            self.loss = self._loss_for(noise.astype(np.float64))
        super().use_convex_start(active)
        # Huber's threshold comes from residuals that many outliers have widened.
        starts = active and self._start_with_l1_loss and self.loss.convex_stand_in
        if starts or self.state["fits_median"]:
            self.in_force = AbsoluteLoss()

    def validation_losses(self, candidates: Sequence[Outputs]) -> list[NDArray]:
        """Use the threshold that suits the best candidate's residuals on these rows.

        For one candidate the mean is Yohai and Zamar's tau-scale, squared, and so
        compares epochs although the training threshold moves between them.
        """
        loss: Any = self.loss
        if self.adapts:
            loss = self._loss_for(np.min(list(map(self._noise_of, candidates)), axis=0))
        # Reaching a real cluster must count for more than a fading loss gives it.
        if len(candidates) > 1 and self._far_rows_may_be_real(candidates[0]):
            loss = loss.convex_stand_in
        if self.state["fits_median"]:
            loss = AbsoluteLoss()
        return [row_losses(loss, fitted.output, fitted.y) for fitted in candidates]

    def blending_losses(self, leader: Outputs) -> Callable[[Outputs], NDArray]:
        loss: Any = self._loss_for(self._noise_of(leader)) if self.adapts else self.loss
        if self._far_rows_may_be_real(leader):
            loss = loss.convex_stand_in
        if self.state["fits_median"]:
            loss = AbsoluteLoss()
        return lambda fitted: row_losses(loss, fitted.output, fitted.y)

    def typical_error(self, fitted: Outputs) -> float:
        return float(self._noise_of(fitted).max())

    def observe(self, fitted: Outputs) -> float:
        if not self.adapts:
            return 0.0
        if (weight := fitted.weight) is not None:
            # A member's held-out rows weigh nothing, and its others much the same.
            kept = np.flatnonzero(weight)
            output, y, weight = (a.take(kept, axis=0) for a in (*fitted[:2], weight))
            is_even = weight.max() < _EVEN * weight.min()
            fitted = Outputs(output, y, None if is_even else weight)
        old, new = self.state["noise"].astype(np.float64), self._noise_of(fitted)
        if self._fades and len(fitted.y) >= _ROWS_FOR_A_FULL_UPDATE:
            # Each far row keeps a little pull, and on one side those add up.
            residuals = fitted.y - fitted.output
            far = np.sign(residuals) * (np.abs(residuals) > 3 * new)
            lopsided = np.abs(np.average(far, axis=0, weights=capped(fitted.weight)))
            new = new / (1 + _NARROWING * np.maximum(lopsided - _LOPSIDED, 0))
        old = np.where(old > 0, old, new)
        change = np.log(new / old) * min(1, len(fitted.y) / _ROWS_FOR_A_FULL_UPDATE)
        self.state = self.state | {"noise": (old * np.exp(change)).astype(self._dtype)}
        return float(np.abs(change).max())

    def notice_clusters(self, fitted: Outputs, inputs: NDArray | None) -> None:
        """Mistakes fall anywhere. A noisier subgroup, or what is not zero, does not.

        A threshold that suits the quiet rows would leave the others unlearnt.
        """
        if not (self._fades and self._start_with_l1_loss):
            return
        are_far = self.are_far(fitted).astype(np.float64)
        if not (share := fitted.mean(are_far)):
            return
        own, weight = fitted.output[:, 0], capped(fitted.weight)
        trees = Trees.fit(
            own, inputs, weight, lambda f: are_far[:, None] - share * f, 1
        )
        factors = trees.factors(own, inputs)[:, 0]
        if are_far[factors <= np.median(factors)].mean() < share / 4:
            self.state = self.state | {"fits_median": np.array(1, self._dtype)}

    def soften(self, held_out: Outputs) -> bool:
        if not (self.adapts and self._far_rows_may_be_real(held_out)):
            return False
        self.state = self.state | {"widening": np.array(_WIDENING, self._dtype)}
        return True

    def _far_rows_may_be_real(self, fitted: Outputs) -> bool:
        """Tell whether some rows are far off, but so few that they may be a cluster."""
        if not self._fades or self.state["fits_median"]:
            return False
        return bool(0 < fitted.mean(self.are_far(fitted).astype(self._dtype)) < _FEW)

    def are_far(self, fitted: Outputs) -> NDArray:
        sizes = np.abs(fitted.y - fitted.output)
        return (sizes > _FAR * self._noise_of(fitted)).any(axis=1)

    def _noise_of(self, fitted: Outputs) -> NDArray:
        residuals, weight = fitted.y - fitted.output, capped(fitted.weight)
        if len(residuals) < _ROWS_FOR_A_FULL_UPDATE:
            noise = residual_scale(residuals, weight)
        else:
            noise = np.array([trimmed_scale(column, weight) for column in residuals.T])
        return np.maximum(noise, self._least_noise)

    def _loss_for(self, noise: NDArray) -> Loss:
        loss: Any = self.loss
        return replace(loss, scale=loss.efficient_scale * noise)
