"""Classification losses, on logits and on targets that may be soft."""

import math
from dataclasses import dataclass, field, replace

from scipy.special import log_expit

from skrobust._arrays import Array, is_tensor, namespace, special
from skrobust._loss.base import Loss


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

    def __call__(self, logits: Array, target: Array) -> Array:
        if self._is_binary(logits):
            yes, no = self._of(_log_sigmoid(logits)), self._of(_log_sigmoid(-logits))
            return (target * yes + (1 - target) * no).sum(axis=1)
        return (target * self._of(special(logits).log_softmax(logits, 1))).sum(axis=1)

    @property
    def supremum(self) -> float:
        return 1 / self.q if self.q else math.inf

    @property
    def convex_stand_in(self) -> Loss | None:
        return replace(self, q=0.0) if self.q else None

    def gradient(self, logits: Array, target: Array) -> Array:
        """Return the derivative of each row's loss in its logits."""
        p = self._probabilities(logits)
        if not self.q:
            return p - target
        pull = target * p**self.q
        if self._is_binary(logits):
            return (1 - target) * (1 - p) ** self.q * p - pull * (1 - p)
        return pull.sum(axis=1, keepdims=True) * p - pull

    def curvature(self, logits: Array, target: Array, direction: Array) -> Array:
        """Return the derivative of `gradient` along a direction in the logits."""
        p = self._probabilities(logits)
        if self._is_binary(logits):
            if not self.q:
                return p * self._probabilities(-logits) * direction
            yes, no = target * p**self.q, (1 - target) * (1 - p) ** self.q
            fading = self.q * (no * p**2 + yes * (1 - p) ** 2)
            return ((yes + no) * p * (1 - p) - fading) * direction
        log_change = direction - (p * direction).sum(axis=1, keepdims=True)
        if not self.q:
            return p * log_change
        pull = target * p**self.q
        pull_change = self.q * pull * log_change
        total = pull.sum(axis=1, keepdims=True)
        total_change = pull_change.sum(axis=1, keepdims=True)
        return p * (total_change + total * log_change) - pull_change

    def _is_binary(self, logits: Array) -> bool:
        return self.multilabel or logits.shape[1] == 1

    def _probabilities(self, logits: Array) -> Array:
        if self._is_binary(logits):
            return special(logits).expit(logits)
        return special(logits).softmax(logits, 1)

    def _of(self, log_probability: Array) -> Array:
        if not self.q:
            return -log_probability
        return -namespace(log_probability).expm1(self.q * log_probability) / self.q


def _log_sigmoid(logits: Array) -> Array:
    if is_tensor(logits):
        return namespace(logits).nn.functional.logsigmoid(logits)
    return log_expit(logits)
