"""Kwon et al.'s worst-case risk, bracketed, for one fitted classifier and a sample."""

import math
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from skrobust._render.numbers import rounded, rounded_apart, rounded_down
from skrobust._render.text import as_name
from skrobust._report import say
from skrobust._report.classification.answers import Answers
from skrobust._report.classification.worst_case import (
    Bracket,
    WorstCase,
    why_no_worst_case,
)
from skrobust._report.rows.weights import ALL, Weights
from skrobust._report.subject import Features, Subject
from skrobust.bounds._wasserstein import worst_case_accuracy

_THEOREM = "Kwon et al.'s Theorem 4: the log loss if these rows were moved"
_RADIUS_IF_NONE_IS_IMPLIED = 0.1
_RADII_IN_A_CHART, _COLUMNS_IN_A_SENTENCE = 4, 3


class WorstRisk(NamedTuple):
    radius: float
    origin_of_radius: str
    #: How far each column of numbers may move, in its own units.
    radius_by_column: list[tuple[str, float]]
    norm: str
    order: float
    empirical_risk: float
    gradient_norm: float
    bracket: Bracket
    lipschitz: float | None
    misfit: float | None
    #: The loss of equal probabilities.
    risk_of_guessing: float

    def describe(self) -> say.Pieces:
        lower, surrogate, upper = self.bracket
        measured, bound = (
            partial(say.measured, "theorem"),
            partial(say.bound, "theorem"),
        )
        yield say.setting("ingredient", "order", self.order, "the Wasserstein order")
        meaning = f"typical move, {self.origin_of_radius}"
        yield say.setting("theorem", "radius", self.radius, meaning)
        yield measured("empirical_risk", self.empirical_risk, "mean loss, unmoved")
        yield measured("gradient_norm", self.gradient_norm, "its typical slope")
        meaning = "worst loss, by Theorem 4"
        yield say.term("approximation", "theorem", "surrogate", surrogate, meaning)
        yield bound("worst_case_lower", lower, "worst loss, at least", is_lower=True)
        if upper is None or self.lipschitz is None:
            yield say.absent(
                "worst_case_upper and certified radii",
                "They need a Lipschitz constant, which is only known for the built-in "
                "MLP.",
            )
        else:
            vacuous = not upper < self.risk_of_guessing
            yield bound(
                "worst_case_upper", upper, "worst loss, at most", vacuous=vacuous
            )
            yield bound(
                "lipschitz", self.lipschitz, "the loss's slope anywhere, at most"
            )
            if self.misfit is not None:
                meaning = "root mean square of 1 - p(true class)"
                yield say.measured("ingredient", "misfit", self.misfit, meaning)

        radii = self.radius_by_column
        records = [{"column": name, "radius": radius} for name, radius in radii]
        yield say.Content(theorem=_THEOREM, radius_by_column=records)
        shown = ", ".join(
            f"{as_name(name)} by {rounded_down(radius)}"
            for name, radius in radii[:_COLUMNS_IN_A_SENTENCE]
        )
        if len(radii) > _COLUMNS_IN_A_SENTENCE:
            shown += " and so on"
        before, after = rounded_apart(self.empirical_risk, lower)
        yield say.robustness(
            f"A radius of {rounded(self.radius)}, in the {self.norm} norm, lets one "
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
        yield bound(
            "worst_case_accuracy", whole, "accuracy in the whole Wasserstein ball"
        )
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
) -> WorstRisk | say.Absent:
    if reason := why_no_worst_case(subject):
        return say.Absent("worst case or certified radii", reason, _THEOREM)
    targets, trained = subject.model.targets, subject.model.transport
    # A class that training never met has no finite loss.
    rows = ALL if answers.is_known.all() else np.flatnonzero(answers.is_known)
    worst_case = WorstCase(subject, features[rows], labels[rows], weights.values[rows])
    if radius is not None:
        origin = "as you gave it"
    elif trained.radius:
        radius, origin = trained.radius, "as in training"
    elif implied := 2 * trained.lambda_grad * worst_case.gradient_norm:
        radius, origin = implied, "implied by lambda_grad"
    else:
        radius, origin = _RADIUS_IF_NONE_IS_IMPLIED, "the default"
    feature_map = subject.model.feature_map
    moves = (radius * feature_map.by_column(subject.column_units)).tolist()
    by_column = zip(feature_map.column_names, moves, strict=True)
    guessing = math.log(targets.n_outputs)
    if targets.has_independent_logits:
        guessing = math.log(2) * targets.n_outputs
    return WorstRisk(
        radius=radius,
        origin_of_radius=origin,
        radius_by_column=[(name, r) for name, r in by_column if not math.isnan(r)],
        norm=trained.norm,
        order=worst_case.order,
        empirical_risk=worst_case.empirical_risk,
        gradient_norm=worst_case.gradient_norm,
        bracket=worst_case.bracket(radius),
        lipschitz=worst_case.lipschitz,
        misfit=worst_case.misfit,
        risk_of_guessing=guessing,
    )


def certify_accuracy(
    safe_radius: NDArray, worst: WorstRisk, weights: Weights
) -> CertifiedAccuracy:
    """`safe_radius` is each row's certified radius, or zero if the row is wrong."""
    radius, order = float(worst.radius), float(worst.order)
    whole = worst_case_accuracy(safe_radius, weights.values, radius=radius, order=order)
    widest = _RADII_IN_A_CHART * (radius or _RADIUS_IF_NONE_IS_IMPLIED)
    radii = np.linspace(0, widest, 41)
    each, *curve = (weights.mean(safe_radius > r) for r in (radius, *radii))
    return CertifiedAccuracy(radius, each, whole, radii, curve)
