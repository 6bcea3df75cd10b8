"""A regressor's certificates: on its absolute error, and on its own loss."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from skrobust._render.numbers import rounded, rounded_down, rounded_up
from skrobust._report import say
from skrobust._report.regression import predictions
from skrobust._report.rows.holdout import Certificate, Holdout, NewRows
from skrobust._report.rows.weights import Weights
from skrobust._report.subject import Subject
from skrobust._table.statistics import quantiles
from skrobust.bounds._certificates import kl_bound_of_sum

# Errors are capped at this many robust deviations of the training targets by default.
_CAP_IN_SPREADS = 2
_SHARES_IN_A_CHART = np.linspace(0, 0.95, 39)


class AbsoluteErrors(NamedTuple):
    """In y's units. Each list has one entry an output, or none."""

    #: For fresh rows, with the share of them that pass the cap.
    certificates: list[Certificate]
    over_cap: list[float]
    new_rows: list[NewRows]

    def describe(self) -> say.Pieces:
        suffixes = say.suffixes(len(self.certificates or self.new_rows))
        for new, suffix in zip(self.new_rows, suffixes, strict=False):
            name = f"mean absolute error{suffix.replace('_', ' of output ')}"
            yield from new.describe_as(name, suffix)
        for index, found in enumerate(self.certificates):
            suffix, (mean, constant, cap, bound, _) = suffixes[index], found
            meaning = "where errors are capped, in y's units"
            yield say.setting("certificate", f"error_cap{suffix}", cap, meaning)
            name, meaning = f"absolute_error{suffix}", "mean capped absolute error"
            yield say.measured("certificate", f"holdout_{name}", mean, meaning)
            same = "the same for a constant"
            yield say.measured("certificate", f"constant_{name}", constant, same)
            if bound is None:
                continue
            name, meaning = f"absolute_error_bound{suffix}", f"{meaning} on future rows"
            yield say.bound("certificate", name, bound, meaning, **found.verdict)
            yield say.certified(
                f"{say.of_output(suffix)}The mean absolute error, with each error "
                f"capped at {rounded_down(cap)}, is at most {rounded_up(bound)}. "
                f"{_as_measured(found, self.over_cap[index], unit=1)}"
            )


class LossBound(NamedTuple):
    """In the network's units, from which `unit` leads back to y's."""

    certificate: Certificate
    over_cap: float
    #: Whether the cap is ours, as the loss has no largest value.
    is_clipped: bool
    is_robust: bool
    unit: float
    loss_name: str

    def describe(self) -> say.Pieces:
        found, unit = self.certificate, self.unit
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
                f"The {self.loss_name}, capped at {rounded_down(unit * found.cap)} for "
                f"each row, is at most {rounded_up(unit * bound)}. "
                f"{_as_measured(found, self.over_cap, unit)}"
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
    middle = predictions.typical_training_target(subject.model)
    low, high = subject.untransformed(np.array([middle - cap / 2, middle + cap / 2]))
    if not (np.isfinite(high - low) & (high != low)).all():
        raise ValueError(
            "The target's transformer gives no range of y around the typical training "
            "target, from which to take a cap on the errors. Set error_cap."
        )
    return np.abs(high - low)


def certify_errors(
    errors: NDArray, rivals: NDArray, caps: NDArray, holdout: Holdout
) -> AbsoluteErrors:
    """`rivals` are a constant's errors. The outputs' bounds share `t`."""
    if not holdout.is_fresh:
        new_rows = filter(None, map(holdout.on_new_rows, errors.T))
        return AbsoluteErrors([], [], list(new_rows))
    certificates, over_cap, t = [], [], holdout.t / len(caps)
    for own, rival, cap in zip(errors.T, rivals.T, map(float, caps), strict=True):
        capped = np.fmin(own, cap), np.fmin(rival, cap)
        certificates.append(holdout.certify(kl_bound_of_sum, *capped, cap, t))
        over_cap.append(holdout.weights.mean(own > cap))
    return AbsoluteErrors(certificates, over_cap, [])


def certify_loss(
    subject: Subject, fit: predictions.Fit, caps: NDArray, holdout: Holdout
) -> LossBound | say.Absent:
    model = subject.model
    maximum = model.largest_loss()
    if is_clipped := maximum == np.inf:
        if subject.unwrapped.transformers:
            caps = _CAP_IN_SPREADS * model.targets.spread
        maximum = predictions.loss_at_cap(model, caps / model.targets.scale)
    if not (0 < maximum < np.inf and fit.losses.min() >= -1e-12):
        why = "It needs a loss that is finite and never negative."
        return say.Absent("holdout_bound", why)
    capped = fit.losses.clip(0, maximum), fit.rivals.clip(0, maximum)
    return LossBound(
        certificate=holdout.certify(kl_bound_of_sum, *capped, maximum, holdout.t),
        over_cap=holdout.weights.mean(fit.losses > maximum),
        is_clipped=is_clipped,
        is_robust=model.loss.is_robust,
        unit=fit.unit,
        loss_name=fit.loss_name,
    )


def error_curves(errors: NDArray, rivals: NDArray, weights: Weights) -> ErrorCurves:
    both, shares = (errors[:, 0], rivals[:, 0]), _SHARES_IN_A_CHART
    return ErrorCurves(*(quantiles(each, weights.values, shares) for each in both))


def _as_measured(found: Certificate, over_cap: float, unit: float) -> str:
    verdict = ", so this bound is vacuous" if found.is_vacuous else ""
    return (
        f"It was {rounded(unit * found.mean)} on these rows, {over_cap:.1%} of which "
        f"passed the cap. A constant gets {rounded(unit * found.constant)}{verdict}."
    )
