"""Lederer's bounds for one fitted regressor."""

import inspect
import math
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import brentq

from skrobust import bounds, nn
from skrobust._model.fitted import FittedModel
from skrobust._model.perceptron import Layers
from skrobust._report import say
from skrobust._report.regression.predictions import has_class, log_class_size
from skrobust._report.rows.holdout import Holdout
from skrobust._report.subject import Subject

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
_GRID_RATIO = 1.1
_INGREDIENTS = {
    "c_h": "the loss's Lipschitz constant",
    "s_x": "root mean square norm of the first layer's input, with 1 for biases",
    "s_y": "root mean square of the target",
    "s_y_given_x": "root mean square hold-out residual, or else s_y",
}


class Ingredients(NamedTuple):
    """All that the bounds depend on. The arrays have one entry an output."""

    empirical_risk: float
    depth: int
    s_x: float
    c_h: NDArray
    s_y: NDArray
    s_y_given_x: NDArray

    def bound(self, name: str, b_M: float, n: float, t: float) -> float:
        """Bound each output at t over their number, and add."""
        formula: Callable[..., float] = getattr(bounds, name)
        takes = inspect.signature(formula).parameters
        shared = {"b_M": b_M, "depth": self.depth, "n": n, "s_x": self.s_x}
        shared |= {"t": t / len(self.c_h), "empirical_risk": 0}
        total = self.empirical_risk if "empirical_risk" in takes else 0.0
        for c_h, s_y, s in zip(self.c_h, self.s_y, self.s_y_given_x, strict=True):
            known = shared | {"c_h": c_h, "s_y": s_y, "s_y_given_x": s}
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


class ClassSize(NamedTuple):
    """A B, the radius that has it, and the t that is left after paying for it."""

    B: float
    radius: float
    t: float

    @classmethod
    @np.errstate(over="ignore")
    def of(cls, log_B: float, depth: int, t: float, was_chosen: bool) -> Self:
        """Pay for a B that the data chose: round it up, and share t over the grid."""
        if was_chosen:
            step = math.ceil(max(log_B, 0) / math.log(_GRID_RATIO))
            log_B, t = step * math.log(_GRID_RATIO), t / ((step + 1) * (step + 2))
        B, radius = np.exp([log_B, log_B / (depth + 1)]).tolist()
        return cls(B, radius, t)


class RiskBound(NamedTuple):
    value: float
    kind: say.Kind
    is_vacuous: bool
    n_needed: float | None


class LedererBounds(NamedTuple):
    model: FittedModel
    holdout: Holdout
    parts: Ingredients
    #: The ingredients that the user gave.
    given: list[str]
    n_candidates: int
    #: The first serves `uniform_bound`, and the second the others.
    path_size: ClassSize
    size: ClassSize
    rademacher: float
    envelope: float
    risks: dict[str, RiskBound]

    def describe(self) -> say.Pieces:
        setting, summary = partial(say.setting, "ingredient"), self.model.summary
        yield setting("depth", self.parts.depth, "hidden layers")
        if summary.radius is not None:
            yield setting("b_M", summary.radius, "the radius")
        for name, meaning in _INGREDIENTS.items():
            add = setting if name == "c_h" else partial(say.measured, "ingredient")
            if name in self.given:
                add, meaning = setting, "as you gave it"
            values = np.atleast_1d(getattr(self.parts, name))
            yield add(name, values.max(), meaning)
            for output, value in enumerate(values if len(values) > 1 else []):
                yield add(f"{name}_{output}", value, f"the same for output {output}")
        if self.n_candidates > 1:
            meaning = "a search's candidates that differ in more than b_M, and share t"
            yield setting("candidates", self.n_candidates, meaning)
        for suffix, use, size in [
            ("", "the other bounds", self.size),
            ("_uniform", "uniform_bound", self.path_size),
        ]:
            yield setting(f"B{suffix}", size.B, f"the B of {use}")
            meaning = "the b_M that has this B"
            yield setting(f"radius_of_B{suffix}", size.radius, meaning)
            yield setting(f"t_adjusted{suffix}", size.t, f"the t of {use}")
        add = partial(say.term, self.risks["excess_bound"].kind, "ingredient")
        yield add("rademacher", self.rademacher, "the class's complexity")
        yield add("envelope", self.envelope, "the class's width")

        add, moments = partial(say.measured, "theorem"), summary.moments
        yield add("empirical_risk", moments.risk, "mean training loss")
        yield add("constant_risk", moments.constant_risk, "the same for a constant")
        meanings = MEANINGS | {"excess_bound": "excess (ours)"}
        for name, (value, kind, is_vacuous, n_needed) in self.risks.items():
            verdict = {"vacuous": is_vacuous, "n_needed": n_needed}
            yield say.term(kind, "theorem", name, value, meanings[name], **verdict)
        if "theorem4_risk" not in self.risks:
            why = "It needs n >= 2 and an adjusted t of at least 2e-6."
            yield say.absent("theorem4_risk", why)

        rivals = "in the ball" if has_class(self.model) else "whose own B is no larger"
        yield say.note(
            "Risk is the mean loss on future rows, and excess is risk above the best "
            f"network {rivals}. Idealised terms are no bounds for this fit: they "
            "assume an exact minimiser. A plug-in bound takes sample values for true "
            "ones. A vacuous one says no more than a constant achieves."
        )
        if self.holdout.weights.differ:
            yield say.note(
                "Only the hold-out terms are weighted. The others describe the "
                "training rows, which had no weights."
            )
        if self.holdout.training_has_copies:
            yield say.note(
                "Many training rows are copies, so n overstates the independent rows, "
                "and every term that rests on it is idealised."
            )
        if self.holdout.grouping:
            yield say.note(
                "The training rows come in groups or in time, so they are not "
                "independent, and every term that rests on n is idealised."
            )
        if self.model.feature_map.uses_target:
            yield say.note(
                "Text, or a category of many levels, is encoded with the training "
                "targets. That encoding lies outside the ball, so all of Lederer's "
                "terms are idealised, and none is a bound. A certificate from held-out "
                "rows does not depend on them."
            )
        yield say.fine_print(
            "Theorems 2 and 4 assume independent training rows from one distribution, "
            "and measure s_y_given_x as the noise around a network of the class.",
            "A B that depends on the data is rounded up to a power of 1.1 and pays "
            "with a smaller t. So does a search, for each of its candidates.",
            "After partial_fit or a warm start, n and empirical_risk are those of the "
            "last call's rows, which must be such a sample themselves.",
        )


class Lederer(NamedTuple):
    n: int
    is_transformed: bool
    terms: LedererBounds | say.Absent

    def describe(self) -> say.Pieces:
        done = "transformed and scaled" if self.is_transformed else "scaled"
        yield say.Content(theorem=f"Lederer's Theorem 4, on the {done} data")
        yield say.measured("ingredient", "n", self.n, "training rows")
        yield from self.terms.describe()


def lederer_bounds(
    subject: Subject,
    residual_rms: NDArray,
    holdout: Holdout,
    given: Mapping[str, float],
) -> Lederer:
    """`given` holds the population's moments, as far as the user knows them."""
    model, unwrapped = subject.model, subject.unwrapped
    n, moments = model.summary.n_rows, model.summary.moments
    is_transformed = bool(unwrapped.transformers)
    if reason := _why_not_covered(model):
        why = f"It does not cover this model: {reason}."
        return Lederer(n, is_transformed, say.Absent("Theorem 4", why))

    feature_map = model.feature_map
    layers, n_outputs = model.network.layers(), model.targets.n_outputs
    depth = len(layers[0]) - 1
    s_x = given.get("s_x", math.sqrt(moments.mean_squared_input))
    s_x = math.hypot(s_x, model.network.has_constant_unit)
    s_y = given.get("s_y", np.sqrt(moments.mean_squared_target))
    noise = given.get("s_y_given_x", residual_rms if holdout.is_fresh else s_y)
    c_h = [model.loss.of_output(i).lipschitz_constant for i in range(n_outputs)]
    per_output = (np.broadcast_to(np.array(v), n_outputs) for v in (c_h, s_y, noise))
    parts = Ingredients(moments.risk, depth, s_x, *per_output)

    # What was chosen with the training rows is paid for with a smaller t.
    n_candidates, chose_radius, were_listed = _choices(unwrapped.searches)
    t = holdout.t / n_candidates
    was_chosen = not has_class(model) or moments.radius_was_searched or chose_radius
    size = path_size = ClassSize.of(log_class_size(model), depth, t, was_chosen)
    if was_chosen:
        path_size = ClassSize.of(_log_path_norm(layers), depth, t, was_chosen)
    fixed_in_advance = were_listed and not (
        unwrapped.preprocessing
        or is_transformed
        or feature_map.reader.allows_blanks
        or feature_map.encoder
        or moments.threshold_was_fitted
    )

    def kind(*needed: str) -> say.Kind:
        if holdout.training_has_copies or holdout.grouping or feature_map.uses_target:
            return "idealised"
        known = fixed_in_advance and {"s_x", *needed} <= set(given)
        return "bound" if known else "plug-in bound"

    trivial = min(moments.constant_risk, model.largest_loss())

    def risk(name: str, at: ClassSize, kind: say.Kind, gap: float = 0) -> RiskBound:
        value, needed = gap + parts.bound(name, at.radius, n, at.t), None
        if (is_vacuous := not value < trivial) and gap < trivial:
            needed = parts.rows_needed(name, at.radius, n, at.t, goal=trivial - gap)
        return RiskBound(value, kind, is_vacuous, needed)

    risks = {
        "uniform_bound": risk("uniform_bound", path_size, kind("s_y")),
        "theorem2_bound": risk("theorem2_bound", size, kind("s_y_given_x")),
        # The fit is above the least training loss by no more than its own.
        "excess_bound": risk("sharp_excess", size, kind(), gap=moments.risk),
    }
    is_too_sure = size.t / n_outputs < _LEAST_T_OF_THEOREM4_RISK
    for name, proven in IDEALISED.items():
        if name == "theorem4_risk" and (n < 2 or is_too_sure):
            continue
        risks[name] = risk(name, size, "idealised")
        if risks[name].value >= risks[proven].value:
            risks[name] = risks[name]._replace(kind=risks[proven].kind)
    terms = LedererBounds(
        model=model,
        holdout=holdout,
        parts=parts,
        given=list(given),
        n_candidates=n_candidates,
        path_size=path_size,
        size=size,
        rademacher=bounds.rademacher_bound(b_M=size.radius, depth=depth, n=n, s_x=s_x),
        envelope=bounds.envelope(b_M=size.radius, depth=depth, s_x=s_x),
        risks=risks,
    )
    return Lederer(n, is_transformed, terms)


def _why_not_covered(model: FittedModel) -> str | None:
    loss, zeros = model.loss, np.zeros((1, model.targets.n_outputs))
    if model.summary.moments.weighted:
        return "it needs equally weighted rows, and the fit had sample weights"
    if loss.lipschitz_constant is None:
        return "it needs a Lipschitz loss, and this one declares no lipschitz_constant"
    if loss.link != nn.Link():
        return "it needs a loss of the residual, and this one has a link"
    if model.targets.n_outputs > 1 and not loss.is_separable:
        return "your loss may tie several outputs together"
    if model.row_losses(zeros, zeros).item() != 0 or model.summary.moments.risk < 0:
        return "it needs a loss that is zero at a zero residual and never negative"
    return model.network.why_no_envelope


def _log_path_norm(layers: Layers) -> float:
    """Return the logarithm of the largest output's path norm, a smaller B."""
    (first, *weights), (first_bias, *biases) = layers
    with np.errstate(divide="ignore"):
        paths = np.log(np.hypot(np.linalg.norm(first, axis=0), first_bias))
        for weight, bias in zip(weights, biases, strict=True):
            through = np.logaddexp.reduce(paths[:, None] + np.log(np.abs(weight)))
            paths = np.logaddexp(through, np.log(np.abs(bias)))
    return float(paths.max())


def _choices(searches: Sequence[Any]) -> tuple[int, bool, bool]:
    """Count the candidates that differ in more than the radius.

    Also tell whether the radius was chosen, and whether the candidates were listed
    before the rows were seen.
    """
    count, chose_radius, were_listed = 1, False, True
    for search in searches:
        candidates = getattr(search, "cv_results_", {}).get("params", [])
        # Other libraries' searches propose candidates in the light of earlier scores.
        if not (candidates and type(search).__module__.startswith("sklearn.")):
            chose_radius, were_listed = True, False
        count *= max(len({_key(each, radius=False) for each in candidates}), 1)
        chose_radius |= len({_key(each, radius=True) for each in candidates}) > 1
    return count, chose_radius, were_listed


def _key(candidate: dict[str, object], radius: bool) -> frozenset[tuple[str, object]]:
    """Equal objects may count as different, which errs on the safe side."""
    return frozenset(
        (name, value if isinstance(value, (str, int, float, type(None))) else id(value))
        for name, value in candidate.items()
        if (name.rpartition("__")[2] == "b_M") == radius
    )
