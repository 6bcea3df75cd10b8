"""Kwon et al.'s worst-case risk, bracketed, for one fitted classifier and a sample."""

import math
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.spatial.distance import pdist

from skrobust import _labels
from skrobust._architecture import layer_arrays
from skrobust._sample import Matrix
from skrobust.bounds._findings import Findings, rounded_down
from skrobust.bounds._norms import logit_slopes
from skrobust.bounds._subject import Subject
from skrobust.bounds._wasserstein_formulas import surrogate_risk, worst_case_upper
from skrobust.nn import CrossEntropyLoss
from skrobust.nn._penalties import conjugate_power_mean
from skrobust.robustness._worst_case import LossSurface

_RADIUS_IF_NONE_IS_IMPLIED = 0.1


def transport_norm(subject: Subject) -> str:
    return subject.model._objective_arguments["transport_norm"]


def slopes_of_logits(subject: Subject) -> NDArray | None:
    """Return `logit_slopes` in the transport norm, or None for a user's module."""
    if subject.model._architecture.module is not None:
        return None
    network = subject.model.net_.module_
    slopes = logit_slopes(network, layer_arrays(network)[0], subject.mobility)
    return slopes * math.sqrt(
        subject.n_movable_cells() if transport_norm(subject) == "linf" else 1
    )


class Bracket(NamedTuple):
    lower: float
    surrogate: float
    upper: float | None


class WorstCase:
    """The mean log loss of a sample, and how far moving its rows can raise it."""

    def __init__(self, subject: Subject, features: Matrix, labels: NDArray) -> None:
        model = subject.model
        self._trained = trained = model._objective_arguments
        self.order = (
            trained["wasserstein_order"] if trained["wasserstein_radius"] else 2.0
        )
        target = _labels.encode(labels, model.classes_, model._multilabel)
        log_loss, network = (
            CrossEntropyLoss(multilabel=model._multilabel),
            subject.module[:2],
        )
        self._surface = LossSurface(
            partial(subject.blocks, features, target),  # type: ignore[arg-type]
            lambda X, y: log_loss(network(X).reshape(y.shape), y),
            subject.unit,
            transport_norm(subject),
            self.order,
        )
        losses, self._slopes = self._surface.probe()
        self.empirical_risk = losses.mean().item()
        self.gradient_norm = conjugate_power_mean(self._slopes, self.order, None).item()
        self.misfit = None
        if self.order >= 2 and not model._multilabel:
            self.misfit = (-losses).expm1().square().mean().sqrt().item()
        self.lipschitz = None
        if (slopes := slopes_of_logits(subject)) is not None:
            if model._multilabel or model.n_outputs_ == 1:
                self.lipschitz = math.sqrt(model.n_outputs_) * float(
                    np.linalg.norm(slopes, 2)
                )
            else:
                self.lipschitz = float(pdist(slopes.T).max())

    def default_radius(self) -> tuple[float, str]:
        """Return the radius that training implies, and where it comes from."""
        if self._trained["wasserstein_radius"]:
            return self._trained["wasserstein_radius"], "as in training"
        if implied := 2 * self._trained["lambda_grad"] * self.gradient_norm:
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
    add = findings.add
    findings.theorem = "Kwon et al.'s Theorem 4: the log loss if these rows were moved"
    add("ingredient", "order", worst_case.order, "setting", "the Wasserstein order")
    add("theorem", "radius", radius, "setting", f"typical move, {origin}")
    add(
        "theorem",
        "empirical_risk",
        worst_case.empirical_risk,
        "measurement",
        "mean loss, unmoved",
    )
    add(
        "theorem",
        "gradient_norm",
        worst_case.gradient_norm,
        "measurement",
        "its typical slope",
    )
    add("theorem", "surrogate", surrogate, "approximation", "worst loss, by Theorem 4")
    add(
        "theorem",
        "worst_case_lower",
        lower,
        "bound",
        "worst loss, at least",
        is_lower=True,
    )
    if upper is None:
        findings.absent["worst_case_upper and certified radii"] = (
            "They need a Lipschitz constant, which is only known for the built-in MLP."
        )
    else:
        guess = (
            math.log(2) * subject.model.n_outputs_
            if subject.model._multilabel
            else math.log(max(subject.model.n_outputs_, 2))
        )
        add(
            "theorem",
            "worst_case_upper",
            upper,
            "bound",
            "worst loss, at most",
            vacuous=not upper < guess,
        )
        add(
            "theorem",
            "lipschitz",
            worst_case.lipschitz,
            "bound",
            "the steepest slope anywhere",
        )
        if worst_case.misfit is not None:
            add(
                "ingredient",
                "misfit",
                worst_case.misfit,
                "measurement",
                "root mean square of 1 - p(true class)",
            )
    findings.radius_by_column = [
        {"column": name, "radius": float(radius * unit)}
        for name, unit in zip(subject.column_names(), subject.column_units, strict=True)
    ]
    shown = ", ".join(
        f"{c['column']} by {rounded_down(c['radius'])}"
        for c in findings.radius_by_column[:3]
    )
    findings.notes.append(
        f"The radius, in the {transport_norm(subject)} norm, lets one column move, in "
        "its own units: "
        f"{shown}{', ...' if len(findings.radius_by_column) > 3 else '.'}"
    )
    findings.fine_print += [
        "The worst-case terms are about these rows, with their labels fixed, and not "
        "about the population. More rows would not make the upper bound smaller; it is "
        "called vacuous where it exceeds the loss of equal probabilities.",
        "The surrogate is no bound. Theorem 4's rate for its error needs a smooth "
        "activation, which ReLU is not.",
    ]
    return radius
