"""Kwon et al.'s worst log loss in a Wasserstein ball around a sample, bracketed."""

import math
from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from skrobust._loss.classification import CrossEntropyLoss
from skrobust._loss.penalties import conjugate_power_mean, dual_norms, steepest_ascent
from skrobust._render.numbers import rounded, rounded_apart, rounded_down
from skrobust._render.text import as_name
from skrobust._report import say
from skrobust._report.classification.answers import Answers, SlopeLimits
from skrobust._report.rows.holdout import ALL, Weights
from skrobust._report.subject import Features, Subject
from skrobust.bounds import surrogate_risk, worst_case_upper
from skrobust.bounds._wasserstein import worst_case_accuracy

#: Past either, the search for the worst case moves the rows only once.
_MANY_CLASSES, _MANY_ROWS = 1000, 2000
_ALLOCATIONS = 5
_TURNS = 3
_MOST_GRADIENTS_TO_HOLD = 2**24
_THEOREM = "Kwon et al.'s Theorem 4: the log loss if these rows were moved"
_RADIUS_IF_NONE_IS_IMPLIED = 0.1
_RADII_IN_A_CHART, _COLUMNS_IN_A_SENTENCE = 4, 3


def _why_no_worst_case(subject: Subject) -> str | None:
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
        if reason := _why_no_worst_case(subject):
            raise ValueError(f"There is no worst case. {reason}")
        self._model = model = subject.model
        targets, trained = model.targets, model.transport
        self._unit, self.norm = subject.unit, trained.norm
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
            slopes.append(dual_norms(gradient, self.norm))
            n_held += X.size
            fits = n_held <= _MOST_GRADIENTS_TO_HOLD
            self._gradients.append(gradient if fits else None)
        self._losses, self._slopes = np.concatenate(losses), np.concatenate(slopes)

        self.empirical_risk = self._mean(self._losses)
        self.gradient_norm = self._typical(self._slopes).item()
        self.misfit = None
        if self.order >= 2 and not targets.multilabel:
            self.misfit = math.sqrt(self._mean(np.expm1(-self._losses) ** 2))
        limits = SlopeLimits.of(subject)
        self.lipschitz = limits.lipschitz() if limits else None
        #: The loss of equal probabilities.
        self.risk_of_guessing = math.log(targets.n_outputs)
        if targets.has_independent_logits:
            self.risk_of_guessing = math.log(2) * targets.n_outputs

    def bracket(self, radius: float) -> Bracket:
        """Every move that is tried is feasible, so the worst is a lower bound."""
        risk = {"empirical_risk": self.empirical_risk, "radius": radius}
        surrogate = surrogate_risk(gradient_norm=self.gradient_norm, **risk)
        lipschitz, upper = self.lipschitz, None
        if lipschitz is not None:
            upper = worst_case_upper(lipschitz=lipschitz, misfit=self.misfit, **risk)

        if self._is_brief:  # A looser bound, for the price of a prediction.
            moved, distances = [], radius * self._shares(self._slopes)
            for _, X, target, gradient, reach in self._starts(distances):
                logits = self._model.outputs(self._moved(X, gradient, reach))
                truths = self._model.targets.indicators(target).astype(float)
                moved.append(self._log_loss(logits, truths))
            lower = self._mean(np.maximum(self._losses, np.concatenate(moved)))
        else:
            # Share the budget among rows by their slopes, move them, and share it anew.
            lower, slopes = -np.inf, self._slopes
            for _ in range(1 if self.order == np.inf else _ALLOCATIONS):
                losses, slopes = self._climb(radius * self._shares(slopes))
                lower = max(lower, self._mean(losses))
        return Bracket(lower, surrogate, upper)

    def _mean(self, values: NDArray) -> float:
        return (self._weight * values).mean().item()

    def _typical(self, slopes: NDArray) -> NDArray:
        return conjugate_power_mean(slopes, self.order, self._weight)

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
                slope = np.where(loss > worst, dual_norms(gradient, self.norm), slope)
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
        return X + reach * steepest_ascent(gradient, self.norm) * self._unit

    def _at(self, X: NDArray, target: NDArray) -> tuple[NDArray, NDArray]:
        """Return each row's loss, and its gradient for each unit."""
        truths = self._model.targets.indicators(target).astype(float)
        logits, pullback = self._model.outputs_and_pullback(X)
        gradient = pullback(self._log_loss.gradient(logits, truths)) * self._unit
        return self._log_loss(logits, truths), gradient


class WorstRisk(NamedTuple):
    sample: WorstCase
    radius: float
    origin_of_radius: str
    #: How far each column of numbers may move, in its own units.
    radius_by_column: list[tuple[str, float]]
    bracket: Bracket

    def describe(self) -> say.Pieces:
        sample, (lower, surrogate, upper) = self.sample, self.bracket
        measured = partial(say.measured, "theorem")
        bound = partial(say.bound, "theorem")
        yield say.setting("ingredient", "order", sample.order, "the Wasserstein order")
        meaning = f"typical move, {self.origin_of_radius}"
        yield say.setting("theorem", "radius", self.radius, meaning)
        yield measured("empirical_risk", sample.empirical_risk, "mean loss, unmoved")
        yield measured("gradient_norm", sample.gradient_norm, "its typical slope")
        meaning = "worst loss, by Theorem 4"
        yield say.term("approximation", "theorem", "surrogate", surrogate, meaning)
        yield bound("worst_case_lower", lower, "worst loss, at least", is_lower=True)
        if upper is None or sample.lipschitz is None:
            yield say.absent(
                "worst_case_upper and certified radii",
                "They need a Lipschitz constant, which is only known for the built-in "
                "MLP.",
            )
        else:
            vacuous = not upper < sample.risk_of_guessing
            meaning = "worst loss, at most"
            yield bound("worst_case_upper", upper, meaning, vacuous=vacuous)
            meaning = "the loss's slope anywhere, at most"
            yield bound("lipschitz", sample.lipschitz, meaning)
            if sample.misfit is not None:
                meaning = "root mean square of 1 - p(true class)"
                yield say.measured("ingredient", "misfit", sample.misfit, meaning)

        radii = self.radius_by_column
        records = [{"column": name, "radius": radius} for name, radius in radii]
        yield say.Content(theorem=_THEOREM, radius_by_column=records)
        shown = ", ".join(
            f"{as_name(name)} by {rounded_down(radius)}"
            for name, radius in radii[:_COLUMNS_IN_A_SENTENCE]
        )
        if len(radii) > _COLUMNS_IN_A_SENTENCE:
            shown += " and so on"
        before, after = rounded_apart(sample.empirical_risk, lower)
        yield say.robustness(
            f"A radius of {rounded(self.radius)}, in the {sample.norm} norm, lets one "
            f"column move, in its own units: {shown}. The worst moves that were found "
            f"raise the log loss from {before} to {after}."
        )
        yield say.fine_print(
            "The worst-case terms are about these rows, with their labels fixed, and "
            "not about the population. More rows would not make the upper bound "
            "smaller; it is called vacuous where it exceeds the loss of equal "
            "probabilities.",
            "The Wasserstein ball limits a power mean of the moves, so a few rows may "
            "move much further than the radius. certified_accuracy does not allow for "
            "that, and worst_case_accuracy does. No move fills or makes a blank.",
            "The surrogate is no bound. Theorem 4's rate for its error needs a smooth "
            "activation, which ReLU is not.",
        )


class CertifiedAccuracy(NamedTuple):
    radius: float
    #: If each row moves at most the radius, and in the whole Wasserstein ball.
    each: float
    whole: float
    #: The first of those at other radii.
    radii: NDArray
    curve: list[float]

    def describe(self) -> say.Pieces:
        radius, each, whole, radii, curve = self
        bound = partial(say.bound, "theorem", is_lower=True)
        meaning = "accuracy if each row moves at most radius"
        yield bound("certified_accuracy", each, meaning)
        meaning = "accuracy in the whole Wasserstein ball"
        yield bound("worst_case_accuracy", whole, meaning)
        yield say.robustness(
            f"At least {rounded_down(each, percent=True)} of these rows stay right if "
            f"each moves at most that radius, and {rounded_down(whole, percent=True)} "
            "if it only limits the typical move."
        )
        yield say.chart(
            "robustness",
            "The share of these rows that no move within a radius can turn wrong.",
            ("Radius", "Certified accuracy"),
            say.curve("model", radii, curve),
            say.curve("the report's radius", [radius, radius], [0, 1]),
        )


def bracket_worst_case(
    subject: Subject,
    features: Features,
    labels: NDArray,
    answers: Answers,
    weights: Weights,
    radius: float | None,
) -> list[say.Section]:
    if reason := _why_no_worst_case(subject):
        return [say.Absent("worst case or certified radii", reason, _THEOREM)]
    feature_map, trained = subject.model.feature_map, subject.model.transport
    # A class that training never met has no finite loss.
    rows = ALL if answers.is_known.all() else np.flatnonzero(answers.is_known)
    sample = WorstCase(subject, features[rows], labels[rows], weights.values[rows])
    if radius is not None:
        origin = "as you gave it"
    elif trained.radius:
        radius, origin = trained.radius, "as in training"
    elif implied := 2 * trained.lambda_grad * sample.gradient_norm:
        radius, origin = implied, "implied by lambda_grad"
    else:
        radius, origin = _RADIUS_IF_NONE_IS_IMPLIED, "the default"
    moves = (radius * feature_map.by_column(subject.column_units)).tolist()
    by_column = zip(feature_map.column_names, moves, strict=True)
    movable = [(name, move) for name, move in by_column if not math.isnan(move)]
    worst = WorstRisk(sample, radius, origin, movable, sample.bracket(radius))
    if (safe := answers.safe_radius) is None:
        return [worst]

    radius, order = float(radius), float(sample.order)
    whole = worst_case_accuracy(safe, weights.values, radius=radius, order=order)
    widest = _RADII_IN_A_CHART * (radius or _RADIUS_IF_NONE_IS_IMPLIED)
    radii = np.linspace(0, widest, 41)
    each, *curve = (weights.mean(safe > r) for r in (radius, *radii))
    return [worst, CertifiedAccuracy(radius, each, whole, radii, curve)]
