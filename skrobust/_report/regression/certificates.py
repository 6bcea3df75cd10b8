"""A regressor's certificates: on its absolute error, its loss and its intervals."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from skrobust._model.losses import on_arrays
from skrobust._render.numbers import rounded, rounded_down, rounded_up
from skrobust._report import say
from skrobust._report.regression.predictions import Predictions
from skrobust._report.rows.holdout import Certificate, Holdout, Weights
from skrobust._report.subject import Subject
from skrobust._table.statistics import quantiles

# Errors are capped at this many robust deviations of the training targets by default.
_CAP_IN_SPREADS = 2
_SHARES_IN_A_CHART = np.linspace(0, 0.95, 39)
_COVERAGE = 0.9
#: A shortfall below this is no worry, however many rows show it.
_SHORTFALL = 0.02


class AbsoluteError(NamedTuple):
    """One output's, in y's units, with the share of the rows that pass the cap."""

    suffix: str
    certificate: Certificate
    over_cap: float

    def describe(self) -> say.Pieces:
        suffix, found, over_cap = self
        meaning = "where errors are capped, in y's units"
        yield say.setting("certificate", f"error_cap{suffix}", found.cap, meaning)
        name, meaning = f"absolute_error{suffix}", "mean capped absolute error"
        yield say.measured("certificate", f"holdout_{name}", found.mean, meaning)
        same = "the same for a constant"
        yield say.measured("certificate", f"constant_{name}", found.constant, same)
        if (bound := found.bound) is None:
            return
        name, meaning = f"absolute_error_bound{suffix}", f"{meaning} on future rows"
        yield say.bound("certificate", name, bound, meaning, **found.verdict)
        yield say.certified(
            f"{say.of_output(suffix)}The mean absolute error, with each error capped "
            f"at {rounded_down(found.cap)}, is at most {rounded_up(bound)} "
            f"{found.scope}. {_as_measured(found, over_cap, unit=1)}"
        )


class LossBound(NamedTuple):
    """In the network's units, from which the fit's `unit` leads back to y's."""

    fit: Predictions
    certificate: Certificate
    over_cap: float
    #: Whether the cap is ours, as the loss has no largest value.
    is_clipped: bool
    is_robust: bool

    def describe(self) -> say.Pieces:
        found, unit = self.certificate, self.fit.unit
        clipped = ", clipped at M" if self.is_clipped else ""
        yield say.setting("ingredient", "M", found.cap, "the largest loss of a row")
        meaning = f"hold-out loss{clipped}"
        yield say.measured("theorem", "holdout_risk", found.mean, meaning)
        if (bound := found.bound) is None:
            return
        meaning = f"risk{clipped}"
        yield say.bound("theorem", "holdout_bound", bound, meaning, **found.verdict)
        # The absolute error speaks for a robust loss, and would misjudge any other.
        if not self.is_robust:
            yield say.certified(
                f"The {self.fit.loss_name}, capped at {rounded_down(unit * found.cap)} "
                f"for each row, is at most {rounded_up(unit * bound)} "
                f"{found.scope}. {_as_measured(found, self.over_cap, unit)}"
            )


class ErrorCurves(NamedTuple):
    """The errors within which growing shares of the rows lie."""

    model: NDArray
    constant: NDArray

    def describe(self) -> say.Pieces:
        yield say.chart(
            "performance",
            "How many rows are predicted to within a given error.",
            ("Absolute error", "Share of rows within it"),
            say.curve("model", self.model, _SHARES_IN_A_CHART),
            say.curve("a constant", self.constant, _SHARES_IN_A_CHART),
        )


def error_caps(subject: Subject, given: ArrayLike | None) -> NDArray:
    """Return where each output's errors are capped, in the units of the user's y."""
    targets = subject.model.targets
    if given is not None:
        return np.broadcast_to(given, targets.n_outputs)
    cap = _CAP_IN_SPREADS * targets.spread
    if not subject.unwrapped.transformers:
        return cap
    middle = targets.predictions(subject.model.summary.moments.constant)
    low, high = subject.untransformed(np.array([middle - cap / 2, middle + cap / 2]))
    if not (np.isfinite(high - low) & (high != low)).all():
        raise ValueError(
            "The target's transformer gives no range of y around the typical training "
            "target, from which to take a cap on the errors. Set error_cap."
        )
    return np.abs(high - low)


def certify_errors(
    errors: NDArray, rivals: NDArray, caps: NDArray, holdout: Holdout
) -> list[AbsoluteError]:
    """`rivals` are a constant's errors. The outputs' bounds share `t`."""
    found, t = [], holdout.t / len(caps)
    for index, suffix in enumerate(say.suffixes(len(caps))):
        own, rival, cap = errors[:, index], rivals[:, index], float(caps[index])
        certificate = holdout.certify(np.fmin(own, cap), np.fmin(rival, cap), cap, t)
        over_cap = holdout.weights.mean(own > cap)
        found.append(AbsoluteError(suffix, certificate, over_cap))
    return found


def certify_loss(
    subject: Subject, fit: Predictions, caps: NDArray, holdout: Holdout
) -> LossBound | say.Absent:
    model = subject.model
    maximum = model.largest_loss()
    if is_clipped := maximum == np.inf:
        if subject.unwrapped.transformers:
            caps = _CAP_IN_SPREADS * model.targets.spread
        # Take the loss of a target that lies a cap from what an output of 0 predicts.
        cap, (low, high) = caps / model.targets.scale, model.loss.target_range
        errors = np.array([cap] if low > -np.inf else [cap, -cap], dtype=float)
        zeros = np.zeros_like(errors)
        farthest = np.minimum(on_arrays(model.loss.link).inverse(zeros) + errors, high)
        maximum = model.row_losses(zeros, farthest).max().item()
    if not (0 < maximum < np.inf and fit.losses.min() >= -1e-12):
        why = "It needs a loss that is finite and never negative."
        return say.Absent("holdout_bound", why)
    capped = fit.losses.clip(0, maximum), fit.rivals.clip(0, maximum)
    certificate = holdout.certify(*capped, maximum, holdout.t)
    over_cap = holdout.weights.mean(fit.losses > maximum)
    return LossBound(fit, certificate, over_cap, is_clipped, model.loss.is_robust)


def error_curves(errors: NDArray, rivals: NDArray, weights: Weights) -> ErrorCurves:
    both, shares = (errors[:, 0], rivals[:, 0]), _SHARES_IN_A_CHART
    return ErrorCurves(*(quantiles(each, weights.values, shares) for each in both))


def _as_measured(found: Certificate, over_cap: float, unit: float) -> str:
    verdict = ", so this bound promises nothing more" if found.is_vacuous else ""
    return (
        f"It was {rounded(unit * found.mean)} on these rows, {over_cap:.1%} of which "
        f"passed the cap. A constant gets {rounded(unit * found.constant)}{verdict}."
    )


class IntervalCoverage(NamedTuple):
    """Each list has one entry an output, or none if there are no intervals."""

    shares: list[float]
    #: The least and the greatest share in future, if the rows certify.
    bounds: list[tuple[float, float]]
    scope: str = ""

    def describe(self) -> say.Pieces:
        if not self.shares:
            yield say.performance(
                "There are no intervals: training held out too few rows for them."
            )
            return
        for index, suffix in enumerate(say.suffixes(len(self.shares))):
            name, share = f"interval_coverage{suffix}", self.shares[index]
            meaning = f"share of targets in their {_COVERAGE:.0%} intervals"
            yield say.measured("certificate", name, share, meaning)
            start = f"{say.of_output(suffix)}The {_COVERAGE:.0%} intervals"
            if not self.bounds:
                yield say.performance(f"{start} hold {share:.1%} of the targets.")
                continue
            name, (least, most) = f"interval_coverage_bound{suffix}", self.bounds[index]
            meaning = "the same on future rows, at least"
            yield say.bound("certificate", name, least, meaning, is_lower=True)
            yield say.certified(
                f"{start} hold at least {rounded_down(least, percent=True)} of the "
                f"targets {self.scope}. They held {share:.1%} on these rows."
            )
            if most < _COVERAGE and share < _COVERAGE - _SHORTFALL:
                yield say.worry(f"{start} are too narrow for these rows.")


def certify_intervals(
    subject: Subject, X: Any, y: NDArray, holdout: Holdout
) -> IntervalCoverage:
    """`y` is as our estimator sees it. A miss is a loss of 1, like a wrong class."""
    estimator, inputs = subject.unwrapped.estimator, subject.unwrapped.inputs(X)
    try:
        ends = estimator.predict_interval(inputs, coverage=_COVERAGE)
    except ValueError:
        return IntervalCoverage([], [])
    ends = ends.reshape(len(y), 2, -1)
    shares, bounds = [], []
    for inside in ((ends[:, 0] <= y) & (y <= ends[:, 1])).T:
        shares.append(holdout.mean(inside))
        if holdout.certifies:
            least = 1 - holdout.bound(~inside, holdout.t)
            most = holdout.bound(inside, holdout.t)
            bounds.append((least, most))
    return IntervalCoverage(shares, bounds, holdout.scope)
