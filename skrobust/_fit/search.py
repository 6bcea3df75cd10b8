"""The search for `b_M`, and for the budget: go on until held-out rows object."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any, Literal, NamedTuple

import numpy as np

from skrobust._fit import holding_out
from skrobust._fit.plan import FEWEST_ROWS_TO_SPLIT
from skrobust._fit.rows import Outputs, Rows
from skrobust._fit.stages import GREATEST_EFFORT, Trained, Trainer
from skrobust._model.fitted import Network
from skrobust._model.perceptron import Perceptron

Radius = float | Literal["auto"] | None

# The ladder of radii: the ratio of two rungs, and the most that a search tries.
_RUNG, _MOST_RUNGS = 1.6, 8
# The share of the held-out loss that a stage must save, for another to follow.
_LEAST_GAIN = 0.003
# A unit whose weights are this small beside its layer's largest does nothing.
_IDLE = 0.05
_CLUSTER_ROWS = 2000


class Result(NamedTuple):
    """The final stage, its radius, and outputs for rows that were held out, if any."""

    trained: Trained
    radius: float | None
    held_out: Outputs | None = None
    #: Whether `held_out` stands for all training rows, each from its own fold.
    is_out_of_fold: bool = False


def fit_one_network(
    trainer: Trainer,
    network: Network,
    rows: Rows,
    validation: Rows | None,
    radius: Radius,
) -> Result:
    """Choose the radius on one split if it is "auto", and then train on all rows."""
    if radius != "auto":
        return Result(trainer.finish(network, rows, validation, radius), radius)
    kept, judged = rows, validation
    if judged is None:
        kept, judged = holding_out.for_search(rows, trainer.plan, trainer.rng)
    search = Search(
        trainer, network, kept, holding_out.judge_of(trainer.backend, judged)
    )
    if iterations_per_radius(trainer, kept):
        search.begin()
        search.walk()
    radius = search.radius or usual_radius(trainer, network, few_rows=False)
    effort = GREATEST_EFFORT // 2  # The search has done the other half.
    trained = trainer.finish(search.network, rows, validation, radius, effort)
    return Result(trained, radius, search.held_out)


class Search:
    """Trains in stages, each from the last one's weights, and keeps the best.

    `judge` returns a network's outputs for rows that it was not trained on.
    """

    def __init__(
        self,
        trainer: Trainer,
        network: Any,
        rows: Rows,
        judge: Callable[[Any], Outputs],
    ) -> None:
        self.trainer, self._rows, self._judge = trainer, rows, judge
        self._iterations = iterations_per_radius(trainer, rows)
        # The bounds let a network's slope, a product of three radii, grow as the root
        # of the rows.
        self._lowest = (rows.count_distinct() / FEWEST_ROWS_TO_SPLIT) ** (1 / 6)
        #: Where the next stage starts.
        self.network = network
        #: The best stage's radius and held-out outputs, and each stage's loss.
        self.radius: Any = None
        self.held_out: Any = None
        self.losses: list[float] = []
        #: The best rung of the ladder, and those that were tried.
        self.rung = 0
        self._tried: set[int] = set()

    def begin(self) -> None:
        self.try_rung(0)
        if self.trainer.objective.adapts and len(self.trainer.plan.kinds) > 1:
            some, objective = self._rows.spaced(_CLUSTER_ROWS), self.trainer.objective
            is_dense = isinstance(some.inputs, np.ndarray)
            objective.notice_clusters(
                self.trainer.backend.outputs(self.network, some),
                some.inputs[some.index] if is_dense else None,
            )
            self._best_state = objective.state
        self.try_rung(1)

    def try_rung(self, rung: int) -> float:
        """Train a stage at that rung, and return its gain."""
        self._tried.add(rung)
        if (gain := self._try(self._radius_at(rung))) > 0:
            self.rung = rung
        self._return_to_best()
        return gain

    def walk(self) -> None:
        """Go up the ladder while the held-out rows gain or, if they do not, down."""
        self._climb(1)
        # Short stages favour a small radius only since they have learnt little yet.
        if self._iterations == self.trainer.iterations_for(self._rows):
            self._climb(-1)
        if self.trainer.objective.soften(self.held_out):
            self._tried.discard(self.rung + 1)
            self._climb(1)

    def follow(self, radius: float | None, climbs: bool) -> None:
        """Train at a radius, after the rungs below it, whatever held-out rows say."""
        rungs = map(self._radius_at, range(_MOST_RUNGS * climbs))
        for own in [*(rung for rung in rungs if radius and rung < radius), radius]:
            self._try(own, keep_above=-math.inf)

    def lengthen(self) -> None:
        """Train ever longer while that pays, as it does where there is little noise."""
        effort = 2
        while effort <= GREATEST_EFFORT and (
            self._try(self.radius, effort) >= effort * 4 * _LEAST_GAIN
        ):
            effort *= 2
        self._return_to_best()

    def _radius_at(self, rung: int) -> float:
        return _scaled(self.network, self._lowest * _RUNG**rung)

    def _climb(self, step: int) -> None:
        # Two rungs down, a network is nearly a constant.
        while len(self.losses) < _MOST_RUNGS and self.rung + step not in {
            *self._tried,
            -3,
        }:
            if self.try_rung(self.rung + step) < _LEAST_GAIN:
                break

    def _try(
        self, radius: float | None, effort: int = 1, keep_above: float = 0
    ) -> float:
        """Train one stage, and return the share by which it beats the best so far."""
        trainer, network, is_first = self.trainer, self.network, self.held_out is None
        if not is_first and radius != self.radius and isinstance(network, Perceptron):
            network = _revive_units(network, trainer.rng)
        trained = trainer.train(network, self._rows, radius, effort * self._iterations)
        self.network, held_out = trained.network, self._judge(trained.network)
        candidates = [held_out] if is_first else [self.held_out, held_out]
        losses = trainer.objective.validation_losses(candidates)
        risks = [held_out.risk(row_losses) for row_losses in losses]
        gain = 1.0 if is_first else (risks[0] - risks[1]) / max(abs(risks[0]), 1e-30)
        self.losses.append(risks[-1])
        if gain > keep_above:
            self.radius, self.held_out = radius, held_out
            self.best, self._best_state = trained, trainer.objective.state
        return gain

    def _return_to_best(self) -> None:
        self.network = self.best.network
        self.trainer.objective.state = self._best_state


def usual_radius(trainer: Trainer, network: Network, few_rows: bool) -> float | None:
    """Return what "auto" comes to without a search."""
    if network.is_normalised:
        return None
    return _scaled(network, trainer.objective.usual_radii[not few_rows])


def iterations_per_radius(trainer: Trainer, rows: Rows) -> int:
    """All radii together may take half of a stated budget."""
    default, budget = trainer.iterations_for(rows), trainer.plan.max_iter
    return default if budget is None else min(default, int(budget) // (2 * _MOST_RUNGS))


def _scaled(network: Network, radius: float) -> float:
    """Give a shallow network the same product of radii, which limits its slope."""
    n_matrices = min(max(network.n_matrices, 1), 3)
    return float(f"{network.joined_radius * radius ** (3 / n_matrices):.2g}")


def _revive_units(network: Perceptron, rng: np.random.Generator) -> Perceptron:
    """Give idle hidden units new inputs and no say yet, so the outputs hardly change.

    A tight ball leaves room for few units. The others shrink to zero, where they have
    no gradient, and a wider ball would be of no use without them.
    """
    weights, biases = list(network.weights), list(network.biases)
    for depth in range(len(weights) - 1):
        incoming = weights[depth]
        norms = np.linalg.norm(incoming, axis=2, keepdims=True)
        is_idle = norms < _IDLE * norms.max(axis=1, keepdims=True)
        # In proportion to each input's weights, or inputs of noise would come back.
        sizes = np.sqrt(np.square(incoming).mean(axis=1, keepdims=True))
        drawn = rng.standard_normal(incoming.shape).astype(network.dtype)
        weights[depth] = np.where(is_idle, sizes * drawn / 2, incoming)
        weights[depth + 1] = np.where(is_idle.mT, 0, weights[depth + 1])
        if biases:
            biases[depth] = np.where(is_idle, 0, biases[depth])
    return replace(network, weights=tuple(weights), biases=tuple(biases))
