"""The classifier's objective, and the perturbations that it trains under."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from skrobust._training._objective import Objective, user_row_losses
from skrobust._training._rows import Batch
from skrobust.nn import ClassLogits, CrossEntropyLoss, GaussianNoise

_Q_OF_LOSS = {"log_loss": 0.0, "gce": 0.7}
LOSS_NAMES = tuple(_Q_OF_LOSS)


class ClassificationObjective(Objective):
    """A loss on logits. A target has one probability a logit."""

    estimator_type = "classifier"
    # Logits must reach far larger values than a scaled target does.
    radii = (2.5, 5.0, 10.0, 20.0, 40.0)

    def __init__(
        self,
        loss: Any,
        n_classes: int,
        multilabel: bool,
        label_smoothing: float,
        mixup: tuple[float, float] | None,
        augment: list[Any],
        noise: float = 0.0,
        **penalty: Any,
    ) -> None:
        super().__init__(**penalty)
        self.has_gradient = self.has_curvature = isinstance(loss, str)
        self.multilabel, self.label_smoothing = multilabel, label_smoothing
        self.n_classes, self.mixup, self.augment = n_classes, mixup, augment
        if noise:
            self.augment = [*augment, GaussianNoise(noise)]
        self._log_loss = CrossEntropyLoss(multilabel=multilabel)
        self.has_convex_start = self.abandons_rows = loss == "gce"
        if isinstance(loss, str):
            loss = CrossEntropyLoss(_Q_OF_LOSS[loss], multilabel=multilabel)
        self.loss = loss
        self._convex = False

    def forward(self, output: Tensor, target: Tensor) -> Tensor:
        return user_row_losses(self._training_loss(), output, target)

    def gradient(self, output: Tensor, target: Tensor) -> Tensor:
        return self._training_loss().gradient(output, target)

    def curvature(self, output: Tensor, target: Tensor, direction: Tensor) -> Tensor:
        return self._training_loss().curvature(output, target, direction)

    def validation_losses(self, candidates: Sequence[Batch]) -> list[Tensor]:
        return [user_row_losses(self.loss, fitted.X, fitted.y) for fitted in candidates]

    def typical_error(self, fitted: Batch) -> float:
        return float(fitted.mean(self._log_loss(fitted.X, fitted.y)))

    def labels(self, target: Tensor) -> Tensor:
        if self.multilabel:
            return (target > 0.5).long()
        return (
            (target[:, 0] > 0.5).long()
            if target.shape[1] == 1
            else target.argmax(dim=1)
        )

    def probabilities(self, logits: Tensor) -> Tensor:
        """Return one column a class, or a label."""
        if self.multilabel:
            return logits.sigmoid()
        return ClassLogits(max(logits.shape[1], 2))(logits).softmax(dim=1)

    def strata(self, labels: Tensor) -> NDArray:
        if self.multilabel:
            return super().strata(labels)
        return labels.numpy(force=True)

    def use_convex_start(self, active: bool) -> None:
        self._convex = active and self.has_convex_start

    def _training_loss(self) -> Any:
        return self._log_loss if self._convex else self.loss

    def perturb(
        self, batch: Batch, rng: np.random.Generator, generator: torch.Generator
    ) -> Batch:
        for augment in self.augment:
            batch = batch._replace(X=self._augmented(batch.X, augment, generator))
        if self.mixup is not None:
            batch = self._mixed(batch, rng, *self.mixup)
        if self.label_smoothing:
            n_classes = 2 if self.multilabel else max(batch.y.shape[1], 2)
            kept = (1 - self.label_smoothing) * batch.y
            batch = batch._replace(y=kept + self.label_smoothing / n_classes)
        return batch

    def _augmented(self, X: Tensor, augment: Any, generator: torch.Generator) -> Tensor:
        # A copy, because a user's function may work in place.
        moved = augment(X.clone(), generator)
        if not isinstance(moved, Tensor) or moved.shape != X.shape:
            got = tuple(moved.shape) if isinstance(moved, Tensor) else type(moved)
            raise ValueError(
                f"augment must return a tensor of shape {tuple(X.shape)}, got {got}."
            )
        moved = moved.to(X)
        return moved if self.mobility is None else X + self.mobility * (moved - X)

    def _mixed(
        self, batch: Batch, rng: np.random.Generator, a: float, b: float
    ) -> Batch:
        """Move each row up to half of the way to a random other row of the batch."""
        X, y, weight = batch
        drawn = rng.beta(a, b, len(X))
        share = torch.from_numpy(np.minimum(drawn, 1 - drawn)).to(X)
        partner = torch.from_numpy(rng.permutation(len(X))).to(X.device)
        step = share.reshape(-1, *[1] * (X.ndim - 1))
        if self.mobility is not None:
            step = step * (self.mobility > 0)
        X = X + step * (X[partner] - X)
        if weight is not None:
            # The loss is linear in the target, so each label keeps its own weight.
            borrowed = share * weight[partner]
            weight = (1 - share) * weight + borrowed
            share = borrowed / weight
        return Batch(X, y + share[:, None] * (y[partner] - y), weight)
