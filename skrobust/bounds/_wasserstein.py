"""Kwon et al.'s worst-case risk, bracketed, for one fitted classifier and a sample."""

import math
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from skrobust._estimators.text import as_name
from skrobust._model.fitted import FittedModel
from skrobust.bounds._findings import Findings, rounded_down
from skrobust.bounds._norms import Gaps
from skrobust.bounds._subject import Cells, Subject
from skrobust.bounds._wasserstein_formulas import surrogate_risk, worst_case_upper
from skrobust.bounds._worst_case import LossSurface
from skrobust.nn import CrossEntropyLoss, conjugate_power_mean

_RADIUS_IF_NONE_IS_IMPLIED = 0.1
_MANY_CLASSES = 1000


def slopes_of_logits(model: FittedModel) -> NDArray | None:
    """Return the network's `slopes` in the transport norm, if any can be had."""
    if not (moves := model.column_moves()).any():
        return None
    slopes, is_box = model.network.slopes(moves), model.transport.norm == "linf"
    return None if slopes is None else slopes * np.count_nonzero(moves) ** (is_box / 2)


class Bracket(NamedTuple):
    lower: float
    surrogate: float
    upper: float | None


class WorstCase:
    """The mean log loss of a sample, and how far moving its rows can raise it."""

    def __init__(self, subject: Subject, cells: Cells, labels: NDArray) -> None:
        model, targets = subject.model, subject.model.targets
        if not model.column_moves().any():
            raise ValueError("The model has no column of numbers that may move.")
        self._trained = trained = model.transport
        self.order = trained.order if trained.radius else 2.0
        log_loss = CrossEntropyLoss(multilabel=targets.multilabel)
        self._surface = LossSurface(
            partial(subject.blocks, cells, targets.positions(labels)),
            lambda X, y: log_loss(model.forward(X), targets.indicators(y).double()),
            subject.unit,
            trained.norm,
            self.order,
            is_brief=targets.n_outputs > _MANY_CLASSES,
        )
        losses, self._slopes = self._surface.probe()
        self.empirical_risk = losses.mean().item()
        self.gradient_norm = conjugate_power_mean(self._slopes, self.order, None).item()
        self.misfit = None
        if self.order >= 2 and not targets.multilabel:
            self.misfit = (-losses).expm1().square().mean().sqrt().item()
        self.lipschitz = None
        if (slopes := slopes_of_logits(model)) is None:
            return
        if targets.has_independent_logits:
            self.lipschitz = targets.n_outputs**0.5 * float(np.linalg.norm(slopes, 2))
        else:
            self.lipschitz = Gaps(slopes).largest()

    def default_radius(self) -> tuple[float, str]:
        """Return the radius that training implies, and where it comes from."""
        if self._trained.radius:
            return self._trained.radius, "as in training"
        if implied := 2 * self._trained.lambda_grad * self.gradient_norm:
            return implied, "implied by lambda_grad"
        return _RADIUS_IF_NONE_IS_IMPLIED, "the default"

    def bracket(self, radius: float) -> Bracket:
        risk = {"empirical_risk": self.empirical_risk, "radius": radius}
        surrogate = surrogate_risk(gradient_norm=self.gradient_norm, **risk)
        upper = None
        if self.lipschitz is not None:
            upper = worst_case_upper(
                lipschitz=self.lipschitz, misfit=self.misfit, **risk
            )
        return Bracket(
            self._surface.worst_risk_found(radius, self._slopes), surrogate, upper
        )


def add_wasserstein_terms(
    findings: Findings, subject: Subject, worst_case: WorstCase, radius: float | None
) -> float:
    """Add Theorem 4's terms, and return the radius that they are for."""
    radius, origin = (
        worst_case.default_radius() if radius is None else (radius, "as you gave it")
    )
    lower, surrogate, upper = worst_case.bracket(radius)
    theorem, ingredients = findings.section("theorem"), findings.section("ingredient")
    ingredients.setting("order", worst_case.order, "the Wasserstein order")
    theorem.setting("radius", radius, f"typical move, {origin}")
    theorem.measured("empirical_risk", worst_case.empirical_risk, "mean loss, unmoved")
    theorem.measured("gradient_norm", worst_case.gradient_norm, "its typical slope")
    theorem.add("approximation", "surrogate", surrogate, "worst loss, by Theorem 4")
    theorem.bound("worst_case_lower", lower, "worst loss, at least", is_lower=True)
    if upper is None:
        findings.absent["worst_case_upper and certified radii"] = (
            "They need a Lipschitz constant, which is only known for the built-in MLP."
        )
    else:
        targets = subject.model.targets
        guess = math.log(targets.n_outputs)
        if targets.has_independent_logits:
            guess = math.log(2) * targets.n_outputs
        vacuous = not upper < guess
        theorem.bound("worst_case_upper", upper, "worst loss, at most", vacuous=vacuous)
        theorem.bound(
            "lipschitz", worst_case.lipschitz, "the loss's slope anywhere, at most"
        )
        if worst_case.misfit is not None:
            meaning = "root mean square of 1 - p(true class)"
            ingredients.measured("misfit", worst_case.misfit, meaning)
    findings.radius_by_column = [
        {"column": name, "radius": float(radius * unit)}
        for name, unit in subject.number_units()
    ]
    shown = ", ".join(
        f"{as_name(c['column'])} by {rounded_down(c['radius'])}"
        for c in findings.radius_by_column[:3]
    )
    findings.notes.append(
        f"The radius, in the {subject.model.transport.norm} norm, lets one column "
        "move, in its own units: "
        f"{shown}{', ...' if len(findings.radius_by_column) > 3 else '.'}"
    )
    findings.fine_print += [
        "The worst-case terms are about these rows, with their labels fixed, and not "
        "about the population. More rows would not make the upper bound smaller; it is "
        "called vacuous where it exceeds the loss of equal probabilities.",
        "The Wasserstein ball limits a power mean of the moves, so a few rows may move "
        "much further than the radius. certified_accuracy does not allow for that, and "
        "worst_case_accuracy does. No move fills or makes a blank.",
        "The surrogate is no bound. Theorem 4's rate for its error needs a smooth "
        "activation, which ReLU is not.",
    ]
    return radius
