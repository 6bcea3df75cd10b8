"""What a classifier does to each batch before it trains on it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from skrobust._fit.devices import sent
from skrobust._fit.rows import Batch

# In mean weights. Moved copies of a heavier row would outweigh the real rows near them.
_HEAVY = 20


@dataclass(frozen=True)
class Perturbation:
    """Augment, mix, and smooth the labels. By default, none of these."""

    augment: Sequence[Any] = ()
    mixup: Sequence[float] | None = None
    label_smoothing: float = 0.0
    #: The answers among which a label's smoothed share is spread.
    n_answers: int = 2
    #: Whether `augment` leaves rows of very great weight where they are.
    spares_heavy_rows: bool = False

    @property
    def moves_rows(self) -> bool:
        return bool(self.augment or self.mixup)

    def __call__(
        self,
        batch: Batch,
        scale: Tensor | None,
        rng: np.random.Generator,
        generator: torch.Generator,
    ) -> Batch:
        """`scale` is how far each input may move, or None for 1."""
        for augment in self.augment:
            X = _augmented(batch.X, augment, scale, generator)
            if self.spares_heavy_rows and batch.weight is not None:
                X = torch.where(batch.weight[:, None] > _HEAVY, batch.X, X)
            batch = batch._replace(X=X)
        if self.mixup is not None:
            batch = _mixed(batch, scale, rng, *self.mixup)
        if smoothing := self.label_smoothing:
            kept = (1 - smoothing) * batch.y
            batch = batch._replace(y=kept + smoothing / self.n_answers)
        return batch


def _augmented(
    X: Tensor, augment: Any, scale: Tensor | None, generator: torch.Generator
) -> Tensor:
    # A copy, because a user's function may work in place.
    moved = augment(X.clone(), generator)
    if not isinstance(moved, Tensor) or moved.shape != X.shape:
        got = tuple(moved.shape) if isinstance(moved, Tensor) else type(moved)
        raise ValueError(
            f"augment must return a tensor of shape {tuple(X.shape)}, got {got}."
        )
    return moved.to(X) if scale is None else X + scale * (moved.to(X) - X)


def _mixed(
    batch: Batch, scale: Tensor | None, rng: np.random.Generator, a: float, b: float
) -> Batch:
    """Move each row up to half of the way to a random other row of the batch."""
    X, y, weight, roles = batch
    drawn = rng.beta(a, b, len(X))
    shares = torch.from_numpy(np.minimum(drawn, 1 - drawn)).to(X.dtype)
    share, partner = sent(shares, X.device), sent(rng.permutation(len(X)), X.device)
    step = share.reshape(-1, *[1] * (X.ndim - 1))
    if scale is not None:
        step = step * (scale > 0)
    X = X + step * (X[partner] - X)
    if weight is not None:
        # The loss is linear in the target, so each label keeps its own weight.
        borrowed = share * weight[partner]
        weight = (1 - share) * weight + borrowed
        share = borrowed / weight
    # A member that is blind to either row is blind to their mixture.
    roles = None if roles is None else roles.minimum(roles[partner])
    return Batch(X, y + share[:, None] * (y[partner] - y), weight, roles)
