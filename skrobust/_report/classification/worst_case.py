"""The worst log loss within a Wasserstein ball around a sample, from both sides."""

import math
from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from skrobust._loss.classification import CrossEntropyLoss
from skrobust._loss.penalties import conjugate_power_mean, dual_norms, steepest_ascent
from skrobust._model.fitted import FittedModel
from skrobust._report.norms import Gaps
from skrobust._report.subject import Features, Subject
from skrobust.bounds import surrogate_risk, worst_case_upper

#: Past either, the search for the worst case moves the rows only once.
_MANY_CLASSES, _MANY_ROWS = 1000, 2000
_ALLOCATIONS = 5
_TURNS = 3
_MOST_GRADIENTS_TO_HOLD = 2**24


def slopes_of_logits(model: FittedModel) -> NDArray | None:
    """Return the network's `slopes` in the transport norm, if any can be had."""
    if not (moves := model.column_moves()).any():
        return None
    slopes, is_box = model.network.slopes(moves), model.transport.norm == "linf"
    return None if slopes is None else slopes * np.count_nonzero(moves) ** (is_box / 2)


def why_no_worst_case(subject: Subject) -> str | None:
    if subject.unwrapped.calibrator:
        return (
            "They follow a network's own logits, and a calibrator changes those and "
            "the decisions. A report on the network alone has them."
        )
    if not subject.model.column_moves().any():
        return "They need a column of numbers that may move, and the model has none."
    return None


class Bracket(NamedTuple):
    lower: float
    surrogate: float
    upper: float | None


class WorstCase:
    """The mean log loss of a sample, and how far moving its rows can raise it."""

    def __init__(
        self, subject: Subject, features: Features, labels: NDArray, weight: NDArray
    ) -> None:
        if reason := why_no_worst_case(subject):
            raise ValueError(f"There is no worst case. {reason}")
        self._model = model = subject.model
        targets, trained = model.targets, model.transport
        self._unit, self._norm = subject.unit, trained.norm
        self.order = trained.order if trained.radius else 2.0
        self._is_brief = targets.n_outputs > _MANY_CLASSES or len(labels) > _MANY_ROWS
        self._blocks = partial(subject.blocks, features, targets.positions(labels))
        self._log_loss = CrossEntropyLoss(multilabel=targets.multilabel)
        self._weight = weight / weight.mean()

        # Every move starts along these, so they are kept as far as memory allows.
        self._gradients: list[NDArray | None] = []
        losses, slopes, n_held = [], [], 0
        for X, target in self._blocks():
            row_losses, gradient = self._at(X, target)
            losses.append(row_losses)
            slopes.append(dual_norms(gradient, self._norm))
            n_held += X.size
            fits = n_held <= _MOST_GRADIENTS_TO_HOLD
            self._gradients.append(gradient if fits else None)
        self._losses, self._slopes = np.concatenate(losses), np.concatenate(slopes)

        self.empirical_risk = self._mean(self._losses)
        self.gradient_norm = self._typical(self._slopes).item()
        self.misfit = None
        if self.order >= 2 and not targets.multilabel:
            self.misfit = math.sqrt(self._mean(np.expm1(-self._losses) ** 2))
        if (limits := slopes_of_logits(model)) is None:
            self.lipschitz = None
        elif targets.has_independent_logits:
            self.lipschitz = targets.n_outputs**0.5 * float(np.linalg.norm(limits, 2))
        else:
            self.lipschitz = Gaps(limits).largest()

    def bracket(self, radius: float) -> Bracket:
        risk = {"empirical_risk": self.empirical_risk, "radius": radius}
        surrogate = surrogate_risk(gradient_norm=self.gradient_norm, **risk)
        upper = None
        if self.lipschitz is not None:
            upper = worst_case_upper(
                lipschitz=self.lipschitz, misfit=self.misfit, **risk
            )
        search = self._risk_after_one_move if self._is_brief else self._worst_risk_found
        return Bracket(search(radius), surrogate, upper)

    def _mean(self, values: NDArray) -> float:
        return (self._weight * values).mean().item()

    def _typical(self, slopes: NDArray) -> NDArray:
        return conjugate_power_mean(slopes, self.order, self._weight)

    def _worst_risk_found(self, radius: float) -> float:
        """Share the budget among rows by their slopes, move them, and share it anew.

        Every try is feasible, so the best is a lower bound on the worst risk.
        """
        best, slopes = -np.inf, self._slopes
        for _ in range(1 if self.order == np.inf else _ALLOCATIONS):
            losses, slopes = self._climb(radius * self._shares(slopes))
            best = max(best, self._mean(losses))
        return best

    def _risk_after_one_move(self, radius: float) -> float:
        """Return a lower bound too, if a looser one, for the price of a prediction."""
        losses, distances = [], radius * self._shares(self._slopes)
        for _, X, target, gradient, reach in self._starts(distances):
            logits = self._model.outputs(self._moved(X, gradient, reach))
            truths = self._model.targets.indicators(target).astype(float)
            losses.append(self._log_loss(logits, truths))
        return self._mean(np.maximum(self._losses, np.concatenate(losses)))

    def _shares(self, slopes: NDArray) -> NDArray:
        """Return each row's move in radii. Their power mean is 1."""
        if typical := self._typical(slopes):
            return (slopes / typical) ** (1 / (self.order - 1))
        return np.ones_like(slopes)

    def _climb(self, distances: NDArray) -> tuple[NDArray, NDArray]:
        """Return each row's loss and slope at the worst point found in its reach."""
        losses, slopes = [], []
        for rows, X, target, gradient, reach in self._starts(distances):
            worst, slope = self._losses[rows], self._slopes[rows]
            for _ in range(_TURNS):
                loss, gradient = self._at(self._moved(X, gradient, reach), target)
                slope = np.where(loss > worst, dual_norms(gradient, self._norm), slope)
                worst = np.maximum(worst, loss)
            losses.append(worst)
            slopes.append(slope)
        return np.concatenate(losses), np.concatenate(slopes)

    def _starts(
        self, distances: NDArray
    ) -> Iterator[tuple[slice, NDArray, NDArray, NDArray, NDArray]]:
        """Yield each block's place, rows, targets, gradients and distances."""
        start = 0
        for (X, target), held in zip(self._blocks(), self._gradients, strict=True):
            rows = slice(start, start := start + len(X))
            gradient = self._at(X, target)[1] if held is None else held
            reach = distances[rows].reshape(-1, *[1] * (X.ndim - 1))
            yield rows, X, target, gradient, reach

    def _moved(self, X: NDArray, gradient: NDArray, reach: NDArray) -> NDArray:
        return X + reach * steepest_ascent(gradient, self._norm) * self._unit

    def _at(self, X: NDArray, target: NDArray) -> tuple[NDArray, NDArray]:
        """Return each row's loss, and its gradient for each unit."""
        truths = self._model.targets.indicators(target).astype(float)
        logits, pullback = self._model.outputs_and_pullback(X)
        gradient = pullback(self._log_loss.gradient(logits, truths)) * self._unit
        return self._log_loss(logits, truths), gradient
