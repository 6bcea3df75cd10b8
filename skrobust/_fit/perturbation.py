"""What a classifier does to each batch before it trains on it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from skrobust._arrays import Array, checked_tensor, sent
from skrobust._fit.rows import Batch

#: In mean weights. Moved copies of a heavier row would outweigh real rows near them.
HEAVY = 20.0


@dataclass(frozen=True)
class Perturbation:
    """Augment, mix, and smooth the labels. By default, none of these."""

    augment: Sequence[Any] = ()
    mixup: Sequence[float] | None = None
    label_smoothing: float = 0.0
    #: The answers among which a label's smoothed share is spread.
    n_answers: int = 2
    #: Whether `augment` is our own choice. It then leaves very heavy rows alone.
    is_automatic: bool = False

    @property
    def moves_rows(self) -> bool:
        return bool(self.augment or self.mixup)

    def without_automatic_noise(self) -> Self:
        return replace(self, augment=()) if self.is_automatic else self

    def moved(
        self,
        batch: Batch,
        scale: Array | None,
        rng: np.random.Generator,
        generator: Any,
    ) -> Batch:
        """Take tensors and torch's generator. `scale` is as in `Transport`."""
        for augment in self.augment:
            # A copy, because a user's function may work in place.
            X = augment(batch.X.clone(), generator)
            X = checked_tensor(X, batch.X.shape, "augment").to(batch.X)
            if scale is not None:
                X = batch.X + scale * (X - batch.X)
            if self.is_automatic and batch.weight is not None:
                X = batch.X.where(batch.weight[:, None] > HEAVY, X)
            batch = batch._replace(X=X)
        if self.mixup is None:
            return batch

        X, y, weight, roles = batch
        shares, partners = self.pairs(len(X), rng)
        share, partner = sent(shares, X.device, X.dtype), sent(partners, X.device)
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

    def pairs(self, n_rows: int, rng: np.random.Generator) -> tuple[NDArray, NDArray]:
        """Each row of a batch moves up to half of the way to a random other one."""
        assert self.mixup is not None
        drawn = rng.beta(self.mixup[0], self.mixup[1], n_rows)
        return np.minimum(drawn, 1 - drawn), rng.permutation(n_rows)

    def smoothed(self, batch: Batch) -> Batch:
        if not (share := self.label_smoothing):
            return batch
        return batch._replace(y=(1 - share) * batch.y + share / self.n_answers)
