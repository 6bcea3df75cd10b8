"""The worst risk that a search can find within a Wasserstein ball around a sample."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

import torch
from torch import Tensor

from skrobust.nn import (
    conjugate_power_mean,
    dual_norms,
    input_gradients,
    steepest_ascent,
)

_ALLOCATIONS = 5
_TURNS = 3


class LossSurface(NamedTuple):
    """Each row's loss as a function of that row, which moves in steps of `unit`."""

    blocks: Callable[[], Iterable[tuple[Tensor, ...]]]
    loss: Callable[[Tensor, Tensor], Tensor]
    unit: Tensor
    norm: str
    order: float
    #: Whether to try one move only, which is feasible too, if less harmful.
    is_brief: bool = False

    @torch.enable_grad()
    def probe(self, distances: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """Return each row's loss and slope: where it is, or at its worst point found.

        Row i may move by `distances[i]`.
        """
        losses, slopes, start = [], [], 0
        turns = 1 if self.is_brief else _TURNS
        for X, target in self.blocks():
            loss, gradient = self._at(X, target)
            worst, slope = loss, dual_norms(gradient, self.norm)
            for _ in range(0 if distances is None else turns):
                assert distances is not None
                reach = distances[start : start + len(X)]
                reach = reach.reshape(-1, *[1] * (X.ndim - 1))
                move = reach * steepest_ascent(gradient, self.norm)
                loss, gradient = self._at(X + move * self.unit, target)
                slope = torch.where(
                    loss > worst, dual_norms(gradient, self.norm), slope
                )
                worst = torch.maximum(worst, loss)
            losses.append(worst)
            slopes.append(slope)
            start += len(X)
        return torch.cat(losses), torch.cat(slopes)

    def worst_risk_found(self, radius: float, slopes: Tensor) -> float:
        """Share the budget among rows by their slopes, move them, and share it anew.

        Every try is feasible, so the best is a lower bound on the worst risk.
        """
        best = -torch.inf
        for _ in range(1 if self.is_brief or self.order == torch.inf else _ALLOCATIONS):
            typical = conjugate_power_mean(slopes, self.order, None)
            shares = (
                (slopes / typical) ** (1 / (self.order - 1)) if typical else slopes + 1
            )
            losses, slopes = self.probe(radius * shares)
            best = max(best, losses.mean().item())
        return best

    def _at(self, X: Tensor, target: Tensor) -> tuple[Tensor, Tensor]:
        X = X.detach().requires_grad_()
        losses = self.loss(X, target)
        return losses.detach(), input_gradients(losses, X) * self.unit
