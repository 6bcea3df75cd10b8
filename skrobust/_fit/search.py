"""The search for `b_M`, and for the budget: go on until held-out rows object."""

import math
from bisect import bisect
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, Literal, NamedTuple

import numpy as np
from scipy.optimize import minimize_scalar

from skrobust._fit import holding_out
from skrobust._fit.plan import FEWEST_ROWS_TO_SPLIT
from skrobust._fit.rows import Outputs, Rows
from skrobust._fit.stages import Trained, Trainer
from skrobust._loss.base import Loss
from skrobust._loss.classification import CrossEntropyLoss
from skrobust._model.fitted import Network
from skrobust._model.perceptron import Perceptron

Radius = float | Literal["auto"] | None

_FINAL_EFFORT = 3
_EFFORT_WITHOUT_SEARCH = 5
_LONGER_EFFORTS = (2, 4, 8)
_ROWS_TO_SKIP_A_RADIUS = (500, 2000)
_ROWS_TO_TRUST_ONE_MISS = 400
# They leave a slope of an eighth and of a third: the first is nearly a constant.
_TIGHTEST_RADII = (0.5, 0.7)
_FOCUSING_ROUNDS = 4
# The share of the held-out loss that a stage must save for a costlier one to follow.
_WORTHWHILE_GAIN = 0.03
# Judging members takes rows times outputs of memory.
_MOST_JUDGED_OUTPUTS = 2**24
# A unit whose weights are this small beside its layer's largest does nothing.
_IDLE = 0.05
_SHARPEST = 3


class Result(NamedTuple):
    """The final stage, its radius, and outputs for rows that were held out, if any."""

    trained: Trained
    radius: float | None
    held_out: Outputs | None = None
    #: Whether `held_out` stands for all training rows, each from its own fold.
    is_out_of_fold: bool = False


def fit(
    trainer: Trainer,
    network: Network,
    rows: Rows,
    validation: Rows | None,
    radius: Radius,
    is_new: bool,
) -> Result:
    """Choose the radius if it is "auto", and train the final model."""
    if trainer.plan.incremental:
        if radius == "auto":
            radius = _usual_radius(trainer, network, few_rows=False)
        return Result(trainer.train(network, rows, radius, 1, is_users=True), radius)
    few_rows = rows.count_distinct() < FEWEST_ROWS_TO_SPLIT
    has_budget = _iterations_per_radius(trainer, rows) > 0
    can_judge = has_budget and (validation is not None or not few_rows)
    if radius == "auto" and (network.is_normalised or not can_judge):
        radius = _usual_radius(trainer, network, few_rows)
    if is_new and isinstance(network, Perceptron) and network.n_members > 1:
        return _fit_members(trainer, network, rows, validation, radius, can_judge)
    if radius != "auto":
        effort = _EFFORT_WITHOUT_SEARCH
        return Result(trainer.finish(network, rows, validation, radius, effort), radius)

    kept, judged = rows, validation
    if judged is None:
        kept, judged = holding_out.for_search(rows, trainer.plan, trainer.rng)
    search = Search(
        trainer, network, kept, partial(trainer.backend.outputs, rows=judged)
    )
    if _iterations_per_radius(trainer, kept):
        search.widen(_radii(trainer, network, kept))
    radius = search.radius or _usual_radius(trainer, network, few_rows=False)
    trained = trainer.finish(
        search.network, rows, validation, radius, _FINAL_EFFORT, search.focused
    )
    return Result(trained, radius, search.held_out)


def _fit_members(
    trainer: Trainer,
    network: Perceptron,
    rows: Rows,
    validation: Rows | None,
    radius: Any,
    can_judge: bool,
) -> Result:
    """Each member is blind to one fold, so the model that is judged is the one kept."""
    plan, is_searched = trainer.plan, radius == "auto"
    radii = _radii(trainer, network, rows) if is_searched else [radius]
    rows, in_cv = holding_out.for_members(rows, network.n_members, plan, trainer.rng)
    if validation is None:
        judge = _out_of_fold_judge(trainer, network, rows)
    else:
        judge = partial(trainer.backend.outputs, rows=validation)
    search, by_cv = Search(trainer, network, rows, judge), None
    if can_judge and in_cv is not None and validation is None:
        by_cv = _select_radius_by_cv(trainer, network, in_cv, radii)
        radii = [*(r for r in radii[:-1] if r < by_cv.radius), by_cv.radius]
        search.focused = by_cv.focused

    # The user's own budget, schedule or callbacks have the last stage to themselves.
    is_users = plan.max_iter or plan.callbacks or plan.early_stopping
    may_lengthen = can_judge and not is_users and plan.learning_rate == "cosine"
    if is_searched and by_cv is None:
        search.widen(radii)
    elif may_lengthen:
        search.follow(radii)
    radius = search.radius or radii[-1]
    if may_lengthen:
        trained = search.lengthen()
        if validation is not None:
            trainer.log.validation_scores = [-loss for loss in search.losses]
    else:
        trained = trainer.finish(
            search.network, rows, validation, radius, _FINAL_EFFORT, search.focused
        )
    if by_cv is not None:
        return Result(trained, radius, by_cv.held_out)
    if rows.count_distinct() < FEWEST_ROWS_TO_SPLIT:
        return Result(trained, radius)

    held_out = search.held_out if may_lengthen else judge(trained.network)
    loss = trainer.objective.loss
    is_log_loss = type(loss) is CrossEntropyLoss and not loss.q
    if is_searched and is_log_loss and not plan.perturbation.label_smoothing:
        assert isinstance(trained.network, Perceptron)
        factor = _sharpening_factor(loss, held_out)
        trained = trained._replace(network=trained.network.with_outputs_changed(factor))
        radius = math.ceil(round(10 * radius * factor, 6)) / 10
        held_out = held_out._replace(output=factor * held_out.output)
    return Result(trained, radius, held_out, is_out_of_fold=True)


def _select_radius_by_cv(
    trainer: Trainer, network: Perceptron, rows: Rows, radii: list[Any]
) -> "Search":
    """Search on splits that the members cannot keep, and then start them afresh."""
    first_state = trainer.objective.state
    search = Search(trainer, network, rows, _out_of_fold_judge(trainer, network, rows))
    if len(radii) > 1:
        search.widen(radii)
    else:
        search.follow(radii)
    trainer.objective.state, trainer.born_at = first_state, trainer.log.steps
    return search


class Search:
    """Trains in stages, each from the last one's weights, and keeps the best.

    `judge` returns a network's outputs for rows that it was not trained on.
    """

    def __init__(
        self,
        trainer: Trainer,
        network: Network,
        rows: Rows,
        judge: Callable[[Any], Outputs],
    ) -> None:
        self._trainer, self._rows, self._judge = trainer, rows, judge
        self._iterations = _iterations_per_radius(trainer, rows)
        #: Where the next stage starts, and whether it is `focused`.
        self.network, self.focused = network, False
        #: The best stage's radius and held-out outputs, and each stage's loss.
        self.radius: Any = None
        self.held_out: Any = None
        self.losses: list[float] = []

    def widen(self, radii: Sequence[float]) -> None:
        """Try growing radii until the held-out rows object."""
        plan, objective = self._trainer.plan, self._trainer.objective
        learns_input_rates = plan.standardize and plan.solver == "adam"
        self._try(radii[0])
        is_wide = self._rows.inputs.shape[1] > len(self._rows)
        if is_wide and self.network.is_built_in and learns_input_rates:
            self._focus()
        # On few rows a radius can lose by chance, and another try is cheap.
        is_small = len(self.held_out.y) < _ROWS_TO_TRUST_ONE_MISS
        self._walk(radii[1:], patience=2 if is_small else 1)
        if self.radius == radii[0] and objective.loss.keeps_totals:
            # A few large amounts can make up a total, and then many rows say little.
            own_radii = *_TIGHTEST_RADII, *objective.radii
            ladder = [_scaled(self.network, radius) for radius in own_radii]
            tighter = [radius for radius in ladder[::-1] if radius < self.radius]
            self._walk(tighter[: max(len(radii) - len(self.losses), 0)], patience=1)
        if objective.soften(self.held_out):
            wider = [radius for radius in radii if radius > self.radius]
            self._walk(wider or [self.radius], patience=1)

    def follow(self, radii: Sequence[float | None]) -> None:
        """Train at each of the radii, whatever the held-out rows say."""
        for radius in radii:
            self._try(radius, keep_above=-math.inf)

    def lengthen(self) -> Trained:
        """Train ever longer while that pays, as it does where there is little noise."""
        for effort in _LONGER_EFFORTS:
            if self._try(self.radius, effort) < _WORTHWHILE_GAIN:
                break
        self._return_to_best()
        return self._best

    def _focus(self) -> None:
        """With more inputs than rows, see whether a few of them predict better."""
        has_paid = self.focused
        for _ in range(_FOCUSING_ROUNDS):
            # Shrink the weights on each input by how small they are beside the largest.
            assert isinstance(self.network, Perceptron)
            first, *later = self.network.weights
            norms = np.linalg.norm(first, axis=1, keepdims=True)
            shares = norms / norms.max(axis=2, keepdims=True).clip(1e-30)
            self.network = replace(self.network, weights=(first * shares**2, *later))
            self.focused = True
            gain = self._try(self.radius)
            has_paid |= gain > 0
            if gain < _WORTHWHILE_GAIN:
                break
        self.focused = has_paid
        self._return_to_best()

    def _walk(self, radii: Sequence[float], patience: int) -> None:
        misses = 0
        for radius in radii:
            misses = 0 if self._try(radius) > 0 else misses + 1
            if misses == patience:
                break
        self._return_to_best()

    def _try(
        self, radius: float | None, effort: int = 1, keep_above: float = 0
    ) -> float:
        """Train one stage, and return the share by which it beats the best so far."""
        trainer, network, is_first = self._trainer, self.network, self.held_out is None
        if not is_first and radius != self.radius and isinstance(network, Perceptron):
            network = _revive_units(network, trainer.rng)
        iterations = effort * self._iterations
        trained = trainer.train(network, self._rows, radius, iterations, self.focused)
        self.network, held_out = trained.network, self._judge(trained.network)
        candidates = [held_out] if is_first else [self.held_out, held_out]
        losses = trainer.objective.validation_losses(candidates)
        risks = [held_out.risk(row_losses) for row_losses in losses]
        gain = 1.0 if is_first else (risks[0] - risks[1]) / max(abs(risks[0]), 1e-30)
        self.losses.append(risks[-1])
        if gain > keep_above:
            self.radius, self.held_out = radius, held_out
            self._best, self._best_state = trained, trainer.objective.state
        return gain

    def _return_to_best(self) -> None:
        self.network = self._best.network
        self._trainer.objective.state = self._best_state


def _usual_radius(trainer: Trainer, network: Network, few_rows: bool) -> float | None:
    """Return what "auto" comes to without a search."""
    if network.is_normalised:
        return None
    return _scaled(network, trainer.objective.usual_radii[not few_rows])


def _ladder(trainer: Trainer, rows: Rows) -> Sequence[float]:
    """Return a member's radii to try. The tightest only suit small data."""
    n_skipped = bisect(_ROWS_TO_SKIP_A_RADIUS, rows.count_distinct())
    return trainer.objective.radii[n_skipped:]


def _radii(trainer: Trainer, network: Network, rows: Rows) -> list[float]:
    return [_scaled(network, radius) for radius in _ladder(trainer, rows)]


def _scaled(network: Network, radius: float) -> float:
    """Give a shallow network the same product of radii, which limits its slope."""
    n_matrices = min(max(network.n_matrices, 1), 3)
    return round(network.joined_radius * radius ** (3 / n_matrices), 1)


def _iterations_per_radius(trainer: Trainer, rows: Rows) -> int:
    """All radii together may take half of a stated budget."""
    default, budget = trainer.iterations_for(rows, 1), trainer.plan.max_iter
    if budget is None:
        return default
    return min(default, int(budget) // (2 * len(_ladder(trainer, rows))))


def _out_of_fold_judge(
    trainer: Trainer, network: Perceptron, rows: Rows
) -> Callable[[Any], Outputs]:
    judged = rows.spaced(_MOST_JUDGED_OUTPUTS // network.n_outputs)
    return partial(trainer.backend.out_of_fold_outputs, rows=judged)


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


def _sharpening_factor(loss: Loss, held_out: Outputs) -> float:
    """Return how far held-out rows bear out larger logits.

    Noise and the penalty leave a classifier less sure than it has reason to be. It is
    never made less sure: the mean of the members is already more careful than each.
    """

    def risk(factor: float) -> float:
        return held_out.risk(loss(float(factor) * held_out.output, held_out.y))

    return float(round(minimize_scalar(risk, bounds=(1, _SHARPEST)).x, 2))
