"""Classification losses, on logits and on targets that may be soft."""

import math
from dataclasses import dataclass, field, replace

import torch
from torch import Tensor
from torch.nn import functional as F

from skrobust.nn._loss import Loss


@dataclass(frozen=True)
class CrossEntropyLoss(Loss):
    """The log loss or, for q > 0, the generalised cross-entropy (1 - p^q) / q.

    It maps logits and target probabilities, both of shape (n_rows, n_outputs), to one
    value a row, and is linear in the target. A single logit stands for two classes.

    Parameters
    ----------
    q : float, default=0.0
        In [0, 1]. Above 0 a label's loss is at most 1 / q, which limits the pull of a
        wrong one. The loss is Zhang and Sabuncu's, who take 0.7.
    multilabel : bool, default=False
        Whether each logit answers its own yes-or-no question. The losses are summed.
    """

    q: float = 0.0
    multilabel: bool = field(default=False, kw_only=True)

    def __post_init__(self) -> None:
        if not 0 <= self.q <= 1:
            raise ValueError(f"q must be in [0, 1], got {self.q}.")

    def __call__(self, logits: Tensor, target: Tensor) -> Tensor:
        if self._is_binary(logits):
            yes, no = self._of(F.logsigmoid(logits)), self._of(F.logsigmoid(-logits))
            return (target * yes + (1 - target) * no).sum(dim=1)
        return (target * self._of(logits.log_softmax(dim=1))).sum(dim=1)

    @property
    def supremum(self) -> float:
        return 1 / self.q if self.q else math.inf

    @property
    def convex_stand_in(self) -> Loss | None:
        return replace(self, q=0.0) if self.q else None

    def gradient(self, logits: Tensor, target: Tensor) -> Tensor:
        """Return the derivative of each row's loss in its logits."""
        if not self.q:
            binary = self._is_binary(logits)
            return (logits.sigmoid() if binary else logits.softmax(dim=1)) - target
        if self._is_binary(logits):
            p, yes, no = self._binary_pulls(logits, target)
            return no * p - yes * (1 - p)
        p, pull = self._softmax_pulls(logits, target)
        return pull.sum(dim=1, keepdim=True) * p - pull

    def curvature(self, logits: Tensor, target: Tensor, direction: Tensor) -> Tensor:
        """Return the derivative of `gradient` along a direction in the logits."""
        if self._is_binary(logits):
            if not self.q:
                return logits.sigmoid() * (-logits).sigmoid() * direction
            p, yes, no = self._binary_pulls(logits, target)
            fading = self.q * (no * p.square() + yes * (1 - p).square())
            return ((yes + no) * p * (1 - p) - fading) * direction
        p = logits.softmax(dim=1)
        log_change = direction - (p * direction).sum(dim=1, keepdim=True)
        if not self.q:
            return p * log_change
        _, pull = self._softmax_pulls(logits, target)
        pull_change = self.q * pull * log_change
        total, total_change = (v.sum(dim=1, keepdim=True) for v in (pull, pull_change))
        return p * (total_change + total * log_change) - pull_change

    def _is_binary(self, logits: Tensor) -> bool:
        return self.multilabel or logits.shape[1] == 1

    def _of(self, log_probability: Tensor) -> Tensor:
        if not self.q:
            return -log_probability
        return -torch.expm1(self.q * log_probability) / self.q

    def _binary_pulls(self, logits: Tensor, target: Tensor) -> tuple[Tensor, ...]:
        p = logits.sigmoid()
        return p, target * p**self.q, (1 - target) * (1 - p) ** self.q

    def _softmax_pulls(self, logits: Tensor, target: Tensor) -> tuple[Tensor, Tensor]:
        p = logits.softmax(dim=1)
        return p, target * p**self.q
