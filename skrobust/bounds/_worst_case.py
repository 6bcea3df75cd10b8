"""The worst risk that a search can find within a Wasserstein ball around a sample."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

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
_MOST_GRADIENTS_TO_HOLD = 2**24


class LossSurface:
    """Each row's loss as a function of that row, which moves in steps of `unit`.

    `losses` and `slopes` are the unmoved rows', and `weight` has a mean of 1.
    """

    def __init__(
        self,
        blocks: Callable[[], Iterable[tuple[Tensor, ...]]],
        loss: Callable[[Tensor, Tensor], Tensor],
        weight: Tensor,
        unit: Tensor,
        norm: str,
        order: float,
    ) -> None:
        self._blocks, self._loss, self._weight = blocks, loss, weight
        self._unit, self._norm, self._order = unit, norm, order
        # Every move starts along these, so they are kept as far as memory allows.
        self._gradients: list[Tensor | None] = []
        losses, slopes, n_cells = [], [], 0
        for X, target in blocks():
            row_losses, gradient = self._at(X, target)
            losses.append(row_losses)
            slopes.append(dual_norms(gradient, norm))
            n_cells += X.numel()
            self._gradients.append(
                gradient if n_cells <= _MOST_GRADIENTS_TO_HOLD else None
            )
        self.losses, self.slopes = torch.cat(losses), torch.cat(slopes)

    def mean(self, values: Tensor) -> float:
        return (self._weight * values).mean().item()

    def typical(self, slopes: Tensor) -> Tensor:
        return conjugate_power_mean(slopes, self._order, self._weight)

    def worst_risk_found(self, radius: float) -> float:
        """Share the budget among rows by their slopes, move them, and share it anew.

        Every try is feasible, so the best is a lower bound on the worst risk.
        """
        best, slopes = -torch.inf, self.slopes
        for _ in range(1 if self._order == torch.inf else _ALLOCATIONS):
            losses, slopes = self._climb(radius * self._shares(slopes))
            best = max(best, self.mean(losses))
        return best

    @torch.no_grad()
    def risk_after_one_move(self, radius: float) -> float:
        """Return a lower bound too, if a looser one, for the price of a prediction."""
        moved = [
            self._loss(self._moved(X, gradient, reach), target)
            for _, X, target, gradient, reach in self._starts(
                radius * self._shares(self.slopes)
            )
        ]
        return self.mean(torch.maximum(self.losses, torch.cat(moved)))

    def _shares(self, slopes: Tensor) -> Tensor:
        """Return each row's move in radii. Their power mean is 1."""
        if typical := self.typical(slopes):
            return (slopes / typical) ** (1 / (self._order - 1))
        return torch.ones_like(slopes)

    def _climb(self, distances: Tensor) -> tuple[Tensor, Tensor]:
        """Return each row's loss and slope at the worst point found in its reach."""
        losses, slopes = [], []
        for rows, X, target, gradient, reach in self._starts(distances):
            worst, slope = self.losses[rows], self.slopes[rows]
            for _ in range(_TURNS):
                loss, gradient = self._at(self._moved(X, gradient, reach), target)
                slope = torch.where(
                    loss > worst, dual_norms(gradient, self._norm), slope
                )
                worst = torch.maximum(worst, loss)
            losses.append(worst)
            slopes.append(slope)
        return torch.cat(losses), torch.cat(slopes)

    def _starts(self, distances: Tensor) -> Iterator[tuple[Any, ...]]:
        """Yield each block's place, rows, targets, gradients and distances."""
        start = 0
        for (X, target), held in zip(self._blocks(), self._gradients, strict=True):
            rows = slice(start, start := start + len(X))
            gradient = self._at(X, target)[1] if held is None else held
            reach = distances[rows].reshape(-1, *[1] * (X.ndim - 1))
            yield rows, X, target, gradient, reach

    def _moved(self, X: Tensor, gradient: Tensor, reach: Tensor) -> Tensor:
        return X + reach * steepest_ascent(gradient, self._norm) * self._unit

    @torch.enable_grad()
    def _at(self, X: Tensor, target: Tensor) -> tuple[Tensor, Tensor]:
        X = X.detach().requires_grad_()
        losses = self._loss(X, target)
        return losses.detach(), input_gradients(losses, X) * self._unit
