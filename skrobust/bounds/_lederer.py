"""Lederer's bounds for one fitted regressor."""

import inspect
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from itertools import count, takewhile
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import brentq

from skrobust._model.fitted import FittedModel
from skrobust._table.sample import to_tensor
from skrobust.bounds import _lederer_formulas as formulas
from skrobust.bounds._findings import Findings, Kind
from skrobust.bounds._norms import log_frobenius_product, log_path_norm, on_grid
from skrobust.bounds._searches import choices_of
from skrobust.bounds._subject import Subject
from skrobust.nn import Link

MEANINGS = {
    "uniform_bound": "risk (ours)",
    "theorem2_bound": "risk (Theorem 2)",
    "theorem4_risk": "an exact fit's risk",
    "sharp_excess": "an exact fit's excess (ours)",
    "theorem4_excess": "an exact fit's excess",
}
#: These are about an exact minimiser of the training loss, which no trained network
#: is. Each holds for the fit only where it is no less than the bound beside it.
IDEALISED = {
    "theorem4_risk": "uniform_bound",
    "sharp_excess": "excess_bound",
    "theorem4_excess": "excess_bound",
}
_LEAST_T_OF_THEOREM4_RISK = 2e-6


def _why_not_covered(model: FittedModel) -> str | None:
    loss, zeros = model.loss, to_tensor(np.zeros((1, model.targets.n_outputs)))
    if model.summary.moments.weighted:
        return "it needs equally weighted rows, and the fit had sample weights"
    if loss.lipschitz_constant is None:
        return "it needs a Lipschitz loss, and this one declares no lipschitz_constant"
    if loss.link != Link():
        return "it needs a loss of the residual, and this one has a link"
    if model.targets.n_outputs > 1 and not loss.is_separable:
        return "your loss may tie several outputs together"
    if model.row_losses(zeros, zeros).item() != 0 or model.summary.moments.risk < 0:
        return "it needs a loss that is zero at a zero residual and never negative"
    return model.network.why_no_envelope


def _has_class(model: FittedModel) -> bool:
    """Tell whether training kept to networks of a bounded size."""
    return model.summary.radius is not None and not model.network.has_constant_unit


def log_class_size(model: FittedModel) -> float:
    """Return ln B of the class that was trained over or, if it has none, of the fit."""
    layers = model.network.layers()
    if _has_class(model):
        return len(layers[0]) * math.log(model.summary.radius)
    return log_frobenius_product(layers, model.network.has_constant_unit)


@dataclass(frozen=True)
class Ingredients:
    """All that the bounds depend on. The arrays have one entry an output."""

    empirical_risk: float
    depth: int
    s_x: float
    c_h: NDArray
    s_y: NDArray
    s_y_given_x: NDArray

    @classmethod
    def from_terms(cls, terms: Mapping[str, float]) -> Self:
        def per_output(name: str) -> NDArray:
            numbered = takewhile(terms.__contains__, (f"{name}_{i}" for i in count()))
            return np.array([terms[key] for key in numbered] or [terms[name]])

        arrays = {name: per_output(name) for name in ("c_h", "s_y", "s_y_given_x")}
        return cls(terms["empirical_risk"], int(terms["depth"]), terms["s_x"], **arrays)

    def bound(self, name: str, b_M: float, n: float, t: float) -> float:
        """Bound each output at t over their number, and add."""
        formula: Callable[..., float] = getattr(formulas, name)
        takes = inspect.signature(formula).parameters
        shared = {
            "b_M": b_M,
            "depth": self.depth,
            "n": n,
            "s_x": self.s_x,
            "empirical_risk": 0,
        }
        total = self.empirical_risk if "empirical_risk" in takes else 0.0
        for c_h, s_y, s in zip(self.c_h, self.s_y, self.s_y_given_x, strict=True):
            known = shared | {
                "t": t / len(self.c_h),
                "c_h": c_h,
                "s_y": s_y,
                "s_y_given_x": s,
            }
            total += formula(**{key: known[key] for key in takes})
        return total

    def rows_needed(
        self, name: str, b_M: float, n: float, t: float, goal: float
    ) -> float | None:
        """Return about the n at which a bound would fall to `goal`, if any would do."""

        def excess(digits: float) -> float:
            return min(self.bound(name, b_M, 10**digits, t), 2 * goal + 1) - goal

        low, high = math.log10(max(n, 3)), 300.0
        if not excess(high) < 0:
            return None
        return 10 ** (low if excess(low) <= 0 else brentq(excess, low, high, xtol=1e-4))


def point_of(name: str, terms: Mapping[str, float]) -> dict[str, float]:
    """Return the radius, n and t at which a report evaluates a bound."""
    suffix = "_uniform" if name == "uniform_bound" else ""
    radius = terms[f"radius_of_B{suffix}"]
    return {"b_M": radius, "n": terms["n"], "t": terms[f"t_adjusted{suffix}"]}


def add_lederer_terms(
    findings: Findings,
    subject: Subject,
    t: float,
    holdout_noise: NDArray | None,
    moments: Mapping[str, Any],
    training_has_copies: bool,
) -> None:
    model = subject.model
    summary, network = model.summary.moments, model.network
    outputs, layers = range(model.targets.n_outputs), network.layers()
    done = "transformed and scaled" if subject.wrapping.transformers else "scaled"
    findings.theorem = f"Lederer's Theorem 4, on the {done} data"
    findings.section("ingredient").measured("n", model.summary.n_rows, "training rows")
    if reason := _why_not_covered(model):
        findings.absent["Theorem 4"] = f"It does not cover this model: {reason}."
        return

    def per_output(name: str, sample_value: NDArray) -> NDArray:
        return np.broadcast_to(moments.get(name, sample_value), len(outputs))

    s_x = moments.get("s_x", math.sqrt(summary.mean_squared_input))
    s_y = per_output("s_y", np.sqrt(summary.mean_squared_target))
    parts = Ingredients(
        empirical_risk=summary.risk,
        depth=len(layers[0]) - 1,
        s_x=math.hypot(s_x, network.has_constant_unit),
        c_h=np.array([model.loss.of_output(i).lipschitz_constant for i in outputs]),
        s_y=s_y,
        s_y_given_x=per_output(
            "s_y_given_x", s_y if holdout_noise is None else holdout_noise
        ),
    )
    _add_ingredients(findings, parts, model, moments)

    has_class, choices = _has_class(model), choices_of(subject.estimator)
    if choices.candidates > 1:
        meaning = "a search's candidates that differ in more than b_M, and share t"
        findings.section("ingredient").setting(
            "candidates", choices.candidates, meaning
        )
    t /= choices.candidates
    whole = path = log_class_size(model), t
    if not has_class or summary.radius_was_searched or choices.of_radius:
        whole = on_grid(*whole)
        path = on_grid(log_path_norm(layers), t)
    _add_class_size(findings, "", "the other bounds", *whole, parts.depth)
    _add_class_size(findings, "_uniform", "uniform_bound", *path, parts.depth)
    fixed_in_advance = choices.were_listed and not (
        subject.unwrapped.preprocessing
        or subject.wrapping.transformers
        or model.feature_map.reader.allows_blanks
        or model.feature_map.encoder
        or summary.threshold_was_fitted
    )

    def kind(*needed: str) -> Kind:
        if training_has_copies or model.feature_map.uses_target:
            return "idealised"
        known = fixed_in_advance and {"s_x", *needed} <= set(moments)
        return "bound" if known else "plug-in bound"

    _add_bounds(findings, parts, model, kind)
    rivals = "in the ball" if has_class else "whose own B is no larger"
    findings.notes.append(
        "Risk is the mean loss on future rows, and excess is risk above the best "
        f"network {rivals}. Idealised terms are no bounds for this fit: they assume an "
        "exact minimiser. A plug-in bound takes sample values for true ones. A vacuous "
        "one says no more than a constant achieves."
    )
    if "effective_size" in findings.terms:
        findings.notes.append(
            "Only the hold-out terms are weighted. The others describe the training "
            "rows, which had no weights."
        )
    if training_has_copies:
        findings.notes.append(
            "Many training rows are copies, so n overstates the independent rows, and "
            "every term that rests on it is idealised."
        )
    if model.feature_map.uses_target:
        findings.notes.append(
            "Text, or a category of many levels, is encoded with the training targets. "
            "That encoding lies outside the ball, so all of Lederer's terms are "
            "idealised, and none is a bound. A certificate from held-out rows does not "
            "depend on them."
        )
    findings.fine_print += [
        "Theorems 2 and 4 assume independent training rows from one distribution, and "
        "measure s_y_given_x as the noise around a network of the class.",
        "A B that depends on the data is rounded up to a power of 1.1 and pays with "
        "a smaller t. So does a search, for each of its candidates.",
        "After partial_fit or a warm start, n and empirical_risk are those of the last "
        "call's rows, which must be such a sample themselves.",
    ]


def _add_class_size(
    findings: Findings, suffix: str, use: str, log_B: float, t: float, depth: int
) -> None:
    with np.errstate(over="ignore"):
        B, radius = np.exp([log_B, log_B / (depth + 1)])
    add = findings.section("ingredient").setting
    add(f"B{suffix}", B, f"the B of {use}")
    add(f"radius_of_B{suffix}", radius, "the b_M that has this B")
    add(f"t_adjusted{suffix}", t, f"the t of {use}")


def _add_bounds(
    findings: Findings,
    parts: Ingredients,
    model: FittedModel,
    kind: Callable[..., Kind],
) -> None:
    summary, n, n_outputs = model.summary.moments, model.summary.n_rows, len(parts.c_h)
    terms, theorem = findings.values(), findings.section("theorem")
    size: Any = {"b_M": terms["radius_of_B"], "depth": parts.depth, "s_x": parts.s_x}
    add = partial(findings.section("ingredient").add, kind())
    add("rademacher", formulas.rademacher_bound(n=n, **size), "the class's complexity")
    add("envelope", formulas.envelope(**size), "the class's width")
    theorem.measured("empirical_risk", summary.risk, "mean training loss")
    theorem.measured("constant_risk", summary.constant_risk, "the same for a constant")
    trivial = min(summary.constant_risk, model.largest_loss())

    def add_risk(kind: Kind, name: str, meaning: str, formula: str, gap: float) -> None:
        point = point_of(formula, terms)
        value, needed = gap + parts.bound(formula, **point), None
        if (vacuous := not value < trivial) and gap < trivial:
            needed = parts.rows_needed(formula, goal=trivial - gap, **point)
        theorem.add(kind, name, value, meaning, vacuous=vacuous, n_needed=needed)

    too_sure = terms["t_adjusted"] / n_outputs < _LEAST_T_OF_THEOREM4_RISK
    for name, needs in [("uniform_bound", "s_y"), ("theorem2_bound", "s_y_given_x")]:
        add_risk(kind(needs), name, MEANINGS[name], name, 0)
    # The fit is above the least training loss by no more than its own.
    add_risk(kind(), "excess_bound", "excess (ours)", "sharp_excess", summary.risk)
    for name, proven in IDEALISED.items():
        if name == "theorem4_risk" and (n < 2 or too_sure):
            findings.absent[name] = (
                "It needs n >= 2 and an adjusted t of at least 2e-6."
            )
            continue
        beside = findings.terms[proven]
        holds = parts.bound(name, **point_of(name, terms)) >= beside["value"]
        add_risk(
            beside["kind"] if holds else "idealised", name, MEANINGS[name], name, 0
        )


def _add_ingredients(
    findings: Findings,
    parts: Ingredients,
    model: FittedModel,
    moments: Mapping[str, Any],
) -> None:
    terms = findings.section("ingredient")
    terms.setting("depth", parts.depth, "hidden layers")
    if model.summary.radius is not None:
        terms.setting("b_M", model.summary.radius, "the radius")
    meanings = {
        "c_h": "the loss's Lipschitz constant",
        "s_x": "root mean square norm of the first layer's input, with 1 for biases",
        "s_y": "root mean square of the target",
        "s_y_given_x": "root mean square hold-out residual, or else s_y",
    }
    for name, meaning in meanings.items():
        values = np.atleast_1d(getattr(parts, name))
        kind: Kind = "setting" if name in moments or name == "c_h" else "measurement"
        meaning = "as you gave it" if name in moments else meaning
        terms.add(kind, name, values.max(), meaning)
        for output, value in enumerate(values if len(values) > 1 else []):
            terms.add(kind, f"{name}_{output}", value, f"the same for output {output}")
