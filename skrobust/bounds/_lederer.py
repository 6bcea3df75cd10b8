"""Lederer's bounds for one fitted regressor."""

import inspect
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from itertools import count, takewhile
from typing import Any, Self

import numpy as np
import torch
from numpy.typing import NDArray

from skrobust._architecture import layer_arrays
from skrobust._regressor import RobustMLPRegressor
from skrobust.bounds import _lederer_formulas as formulas
from skrobust.bounds._findings import Findings, Kind
from skrobust.bounds._norms import log_frobenius_product, log_path_norm, on_grid
from skrobust.nn._mlp import PIECEWISE_LINEAR

MEANINGS = {
    "uniform_bound": "risk (ours)",
    "theorem2_bound": "risk (Theorem 2)",
    "theorem4_risk": "risk, if exactly minimised",
    "sharp_excess": "risk above the best (ours)",
    "theorem4_excess": "risk above the best",
}
_LEAST_T_OF_THEOREM4_RISK = 2e-6


def why_no_envelope(model: RobustMLPRegressor) -> str | None:
    architecture = model._architecture
    if architecture.module is not None:
        return "it is about the built-in MLP, and this is your own module"
    if architecture.activation not in PIECEWISE_LINEAR:
        return (
            "its proof needs a positively homogeneous activation, such as ReLU, and "
            f"{architecture.activation} is not one"
        )
    return None


def _why_not_covered(model: RobustMLPRegressor) -> str | None:
    objective = model.net_.criterion_
    if model._summary.weighted:
        return "it needs equally weighted rows, and the fit had sample weights"
    if objective.lipschitz_constants() is None:
        if isinstance(objective.loss, str):
            return f"it needs a Lipschitz loss, and {objective.loss} is not one"
        return "your loss declares no lipschitz_constant"
    if not isinstance(objective.loss, str):
        if model.n_outputs_ > 1:
            return "your loss may tie several outputs together"
        zero = torch.zeros(1, 1, dtype=torch.float64)
        if objective.final_losses(zero, zero).item() != 0 or model._summary.risk < 0:
            return "it needs a loss that is zero at a zero residual and never negative"
    return why_no_envelope(model)


def log_class_size(model: RobustMLPRegressor) -> float:
    """Return ln B of the class that was trained over or, if it has none, of the fit."""
    layers, biases = layer_arrays(model.net_.module_), model._architecture.fit_intercept
    if model.b_M_ is None or biases:
        return log_frobenius_product(layers, biases)
    return len(layers[0]) * math.log(model.b_M_)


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
        low, high = math.log10(max(n, 3)), 300.0
        if not self.bound(name, b_M, 10**high, t) < goal:
            return None
        while high - low > 1e-4:
            middle = (low + high) / 2
            if self.bound(name, b_M, 10**middle, t) < goal:
                high = middle
            else:
                low = middle
        return 10**high


def point_of(name: str, terms: Mapping[str, float]) -> dict[str, float]:
    """Return the radius, n and t at which a report evaluates a bound."""
    suffix = "_uniform" if name == "uniform_bound" else ""
    radius = terms[f"radius_of_B{suffix}"]
    return {"b_M": radius, "n": terms["n"], "t": terms[f"t_adjusted{suffix}"]}


def add_lederer_terms(
    findings: Findings,
    model: RobustMLPRegressor,
    t: float,
    holdout_noise: NDArray | None,
    moments: Mapping[str, Any],
) -> None:
    summary, architecture = model._summary, model._architecture
    findings.theorem = "Lederer's Theorem 4, on the scaled data"
    findings.add("ingredient", "n", summary.n, "measurement", "training rows")
    if reason := _why_not_covered(model):
        findings.absent["Theorem 4"] = f"It does not cover this model: {reason}."
        return

    def per_output(name: str, sample_value: NDArray) -> NDArray:
        return np.broadcast_to(moments.get(name, sample_value), model.n_outputs_)

    s_x = moments.get("s_x", math.sqrt(summary.mean_squared_input))
    s_y = per_output("s_y", np.sqrt(summary.mean_squared_target))
    parts = Ingredients(
        empirical_risk=summary.risk,
        depth=len(architecture.hidden_layer_sizes),
        s_x=math.hypot(s_x, architecture.fit_intercept),
        c_h=model.net_.criterion_.lipschitz_constants(),
        s_y=s_y,
        s_y_given_x=per_output(
            "s_y_given_x", s_y if holdout_noise is None else holdout_noise
        ),
    )
    _add_ingredients(findings, parts, model, moments)

    has_class = model.b_M_ is not None and not architecture.fit_intercept
    whole = path = log_class_size(model), t
    if not has_class or summary.radius_was_searched:
        whole = on_grid(*whole)
        path = on_grid(log_path_norm(layer_arrays(model.net_.module_)), t)
    _add_class_size(findings, "", "the other bounds", *whole, parts.depth)
    _add_class_size(findings, "_uniform", "uniform_bound", *path, parts.depth)
    _add_bounds(findings, parts, model, moments)
    findings.notes.append(
        "Risk is the mean loss on future rows. A vacuous bound says no more than a "
        "constant prediction achieves. A plug-in bound takes sample values for true "
        "ones."
    )
    rivals = "in the ball" if has_class else "whose own B is no larger"
    findings.notes.append(
        f'"The best" is the best network {rivals}. The last three assume an exact '
        "minimiser of the training loss; this fit adds up to empirical_risk."
    )
    findings.fine_print += [
        "Theorems 2 and 4 assume independent training rows from one distribution, and "
        "measure s_y_given_x as the noise around a network of the class.",
        "A B that depends on the data is rounded up to a power of 1.1 and pays with "
        "a smaller t.",
    ]


def _add_class_size(
    findings: Findings, suffix: str, use: str, log_B: float, t: float, depth: int
) -> None:
    with np.errstate(over="ignore"):
        B, radius = np.exp([log_B, log_B / (depth + 1)])
    add = partial(findings.add, "ingredient", kind="setting")
    add(f"B{suffix}", B, meaning=f"the B of {use}")
    add(f"radius_of_B{suffix}", radius, meaning="the b_M that has this B")
    add(f"t_adjusted{suffix}", t, meaning=f"the t of {use}")


def _add_bounds(
    findings: Findings,
    parts: Ingredients,
    model: RobustMLPRegressor,
    moments: Mapping[str, Any],
) -> None:
    summary, objective = model._summary, model.net_.criterion_
    fixed_in_advance = not (model._input_scaling.fills_blanks or objective.adapts)

    def kind(*needed: str) -> Kind:
        known = fixed_in_advance and {"s_x", *needed} <= set(moments)
        return "bound" if known else "plug-in bound"

    terms, add = findings.values(), findings.add
    size: Any = {"b_M": terms["radius_of_B"], "depth": parts.depth, "s_x": parts.s_x}
    complexity = formulas.rademacher_bound(n=summary.n, **size)
    add("ingredient", "rademacher", complexity, kind(), "the class's complexity")
    add(
        "ingredient", "envelope", formulas.envelope(**size), kind(), "the class's width"
    )
    add("theorem", "empirical_risk", summary.risk, "measurement", "mean training loss")
    add(
        "theorem",
        "constant_risk",
        summary.constant_risk,
        "measurement",
        "the same for a constant",
    )
    trivial = min(summary.constant_risk, objective.largest_loss())
    for name, meaning in MEANINGS.items():
        point = point_of(name, terms)
        too_sure = point["t"] / model.n_outputs_ < _LEAST_T_OF_THEOREM4_RISK
        if name == "theorem4_risk" and (summary.n < 2 or too_sure):
            findings.absent[name] = (
                "It needs n >= 2 and an adjusted t of at least 2e-6."
            )
            continue
        value = parts.bound(name, **point)
        needs = {"uniform_bound": ["s_y"], "sharp_excess": []}.get(
            name, ["s_y_given_x"]
        )
        vacuous = not value < trivial
        needed = parts.rows_needed(name, goal=trivial, **point) if vacuous else None
        add(
            "theorem",
            name,
            value,
            kind(*needs),
            meaning,
            vacuous=vacuous,
            n_needed=needed,
        )


def _add_ingredients(
    findings: Findings,
    parts: Ingredients,
    model: RobustMLPRegressor,
    moments: Mapping[str, Any],
) -> None:
    findings.add("ingredient", "depth", parts.depth, "setting", "hidden layers")
    if model.b_M_ is not None:
        findings.add("ingredient", "b_M", model.b_M_, "setting", "the radius")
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
        findings.add("ingredient", name, values.max(), kind, meaning)
        for output, value in enumerate(values if len(values) > 1 else []):
            findings.add(
                "ingredient",
                f"{name}_{output}",
                value,
                kind,
                f"the same for output {output}",
            )
