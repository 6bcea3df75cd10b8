"""Kwon et al.'s worst-case risk, bracketed, for one fitted classifier and a sample."""

import math
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from skrobust._model.fitted import FittedModel
from skrobust._render.numbers import rounded, rounded_apart, rounded_down
from skrobust._render.text import as_name
from skrobust._table.sample import to_tensor
from skrobust.bounds._evidence import Evidence
from skrobust.bounds._findings import Findings, chart, curve
from skrobust.bounds._norms import Gaps
from skrobust.bounds._subject import Cells, Subject
from skrobust.bounds._wasserstein_formulas import (
    surrogate_risk,
    worst_case_accuracy,
    worst_case_upper,
)
from skrobust.bounds._weights import Weights
from skrobust.bounds._worst_case import LossSurface
from skrobust.nn import CrossEntropyLoss

_RADIUS_IF_NONE_IS_IMPLIED = 0.1
#: Past either, the search for the worst case moves the rows only once.
_MANY_CLASSES, _MANY_ROWS = 1000, 2000
_RADII_IN_A_CHART = 4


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

    def __init__(
        self,
        subject: Subject,
        cells: Cells,
        labels: NDArray,
        weight: NDArray | None = None,
    ) -> None:
        model, targets = subject.model, subject.model.targets
        if reason := why_no_worst_case(subject):
            raise ValueError(f"There is no worst case. {reason}")
        self._trained = trained = model.transport
        self.order = trained.order if trained.radius else 2.0
        self.is_brief = targets.n_outputs > _MANY_CLASSES or len(labels) > _MANY_ROWS
        log_loss = CrossEntropyLoss(multilabel=targets.multilabel)
        self._surface = surface = LossSurface(
            partial(subject.blocks, cells, targets.positions(labels)),
            lambda X, y: log_loss(model.forward(X), targets.indicators(y).double()),
            to_tensor(
                np.ones(len(labels)) if weight is None else weight / weight.mean()
            ),
            subject.unit,
            trained.norm,
            self.order,
        )
        self.empirical_risk = surface.mean(surface.losses)
        self.gradient_norm = surface.typical(surface.slopes).item()
        self.misfit = None
        if self.order >= 2 and not targets.multilabel:
            self.misfit = math.sqrt(surface.mean((-surface.losses).expm1().square()))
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
        surface = self._surface
        search = (
            surface.risk_after_one_move if self.is_brief else surface.worst_risk_found
        )
        return Bracket(search(radius), surrogate, upper)


def why_no_worst_case(subject: Subject) -> str | None:
    if subject.wrapping.calibrator:
        return (
            "They follow a network's own logits, and a calibrator changes those and "
            "the decisions. A report on the network alone has them."
        )
    if not subject.model.column_moves().any():
        return "They need a column of numbers that may move, and the model has none."
    return None


def examine(
    findings: Findings,
    subject: Subject,
    evidence: Evidence,
    is_known: NDArray,
    radius: float | None,
) -> None:
    """Add Theorem 4's terms. A class that training never met has no finite loss."""
    findings.theorem = "Kwon et al.'s Theorem 4: the log loss if these rows were moved"
    if reason := why_no_worst_case(subject):
        findings.absent["worst case or certified radii"] = reason
        return
    rows = slice(None) if is_known.all() else np.flatnonzero(is_known)
    cells, labels, weight = evidence.cells, evidence.y, evidence.weights.values
    worst_case = WorstCase(subject, cells[rows], labels[rows], weight[rows])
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
    shown += " and so on" * (len(findings.radius_by_column) > 3)
    before, after = rounded_apart(worst_case.empirical_risk, lower)
    findings.robustness.append(
        f"A radius of {rounded(radius)}, in the {subject.model.transport.norm} norm, "
        f"lets one column move, in its own units: {shown}. The worst moves that "
        f"were found raise the log loss from {before} to {after}."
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


def add_accuracies(findings: Findings, safe_radius: NDArray, weights: Weights) -> None:
    """`safe_radius` is each row's certified radius, or zero if the row is wrong."""
    terms = findings.values()
    radius, order = terms["radius"], terms["order"]
    each = weights.mean(safe_radius > radius)
    whole = worst_case_accuracy(safe_radius, weights.values, radius=radius, order=order)
    add = partial(findings.section("theorem").bound, is_lower=True)
    add("certified_accuracy", each, "accuracy if each row moves at most radius")
    add("worst_case_accuracy", whole, "accuracy in the whole Wasserstein ball")
    findings.robustness.append(
        f"At least {rounded_down(each, percent=True)} of these rows stay right if each "
        f"moves at most that radius, and {rounded_down(whole, percent=True)} if it "
        "only limits the typical move."
    )
    radii = np.linspace(
        0, _RADII_IN_A_CHART * (radius or _RADIUS_IF_NONE_IS_IMPLIED), 41
    )
    findings.charts.append(
        chart(
            "robustness",
            "The share of these rows that no move within a radius can turn wrong.",
            ("Radius", "Certified accuracy"),
            curve("model", radii, [weights.mean(safe_radius > r) for r in radii]),
            curve("the report's radius", [radius, radius], [0, 1]),
        )
    )
