"""What a report says of a regressor."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from skrobust._render.numbers import rounded, rounded_down, rounded_up
from skrobust._table.sample import to_tensor
from skrobust._table.statistics import quantiles
from skrobust._table.validation import check_same_shape
from skrobust.bounds import _calibration, _intervals, _sensitivity
from skrobust.bounds._certificates import kl_bound_of_sum
from skrobust.bounds._comparison import compare
from skrobust.bounds._evidence import Evidence, RowLosses
from skrobust.bounds._findings import Findings, chart, curve, of_output, suffixes
from skrobust.bounds._fitted_loss import FittedLoss, largest_loss
from skrobust.bounds._holdout import describe_new_rows
from skrobust.bounds._lederer import add_lederer_terms
from skrobust.bounds._subject import Subject

# Errors are capped at this many robust deviations of the training targets by default.
_CAP_IN_SPREADS = 2
_OUTPUTS_WITH_CHARTS = 3
_SHARES_IN_A_CHART = np.linspace(0, 0.95, 39)


def groups(y: NDArray) -> tuple[NDArray, list[str]]:
    """Number the rows by the tails of the first target, which get oversampled."""
    low, high = np.quantile(y[:, 0], [0.15, 0.85])
    names = ["low targets", "middling targets", "high targets"]
    return 1 + (y[:, 0] > high) - (y[:, 0] < low), names


def examine(
    findings: Findings,
    subject: Subject,
    evidence: Evidence,
    *,
    error_cap: Any,
    moments: Mapping[str, Any],
) -> RowLosses:
    """Return the losses by which slices are judged."""
    model, y, holdout = subject.model, evidence.y, evidence.holdout
    outputs = torch.cat(list(subject.outputs(evidence.cells)))
    prediction = subject.predictions(outputs)
    check_same_shape(prediction, y)
    transformed = subject.transformed(y)
    target = model.targets.scaled(transformed)
    fitted = FittedLoss.of(subject, outputs, target, evidence.weights)
    constant = subject.predictions(fitted.constant)
    errors, rivals = np.abs(prediction - y), np.abs(constant - y)
    cap = _error_cap(subject, error_cap)
    if holdout.is_fresh:
        _certify_loss(findings, subject, evidence, fitted, cap)
        _certify_errors(findings, evidence, errors, rivals, cap)
    else:
        for column, suffix in zip(errors.T, suffixes(y.shape[1]), strict=True):
            name = f"mean absolute error{suffix.replace('_', ' of output ')}"
            describe_new_rows(findings, holdout, column, name, suffix)
    if usual := fitted.usual:
        statistic = _calibration.statistic_name(fitted.level)
        compare(findings, evidence, usual, f"always predicting the {statistic}")
    else:
        findings.worries.append(
            f"The {fitted.scaled.name}, which the model was fitted for, is not finite "
            "on these rows. Some targets may lie outside the range that it allows."
        )
    _intervals.examine(findings, subject, evidence, transformed)
    _judge_predictions(findings, subject, evidence, prediction, fitted.level)
    if y.shape[1] == 1:
        _chart_errors(findings, evidence, errors[:, 0], rivals[:, 0])
    _sensitivity.examine(findings, subject, evidence)
    noise = (target - outputs).square().mean(dim=0).sqrt().numpy()
    add_lederer_terms(
        findings,
        subject,
        evidence.t,
        noise if holdout.is_fresh else None,
        moments,
        holdout.training_has_copies,
    )
    # A robust loss is hard to read, and agrees with the capped error on what is bad.
    if usual and (y.shape[1] > 1 or not model.loss.is_robust):
        return usual
    capped = (np.fmin(each, cap).mean(axis=1) for each in (errors, rivals))
    return RowLosses("capped absolute error", *capped)


def _error_cap(subject: Subject, given: Any) -> NDArray:
    """Return where each output's errors are capped, in the units of the user's y."""
    model, targets = subject.model, subject.model.targets
    if given is not None:
        return np.broadcast_to(given, targets.n_outputs)
    cap = _CAP_IN_SPREADS * targets.spread
    if not subject.wrapping.transformers:
        return cap
    middle = targets.predictions(to_tensor(model.summary.moments.constant))
    low, high = subject.untransformed(np.array([middle - cap / 2, middle + cap / 2]))
    if not (np.isfinite(high - low) & (high != low)).all():
        raise ValueError(
            "The target's transformer gives no range of y around the typical training "
            "target, from which to take a cap on the errors. Set error_cap."
        )
    return np.abs(high - low)


def _certify_errors(
    findings: Findings,
    evidence: Evidence,
    errors: NDArray,
    rivals: NDArray,
    cap: NDArray,
) -> None:
    """Certify the absolute error in y's units. The outputs' bounds share `t`."""
    holdout, mean_of, t = evidence.holdout, evidence.weights.mean, evidence.t / len(cap)
    terms = findings.section("certificate")
    for index, suffix in enumerate(suffixes(len(cap))):
        limit = float(cap[index])
        capped = np.fmin(errors[:, index], limit)
        mean = min(mean_of(capped), limit)
        rival = mean_of(np.fmin(rivals[:, index], limit))
        terms.setting(
            f"error_cap{suffix}", limit, "where errors are capped, in y's units"
        )
        terms.measured(
            f"holdout_absolute_error{suffix}", mean, "mean capped absolute error"
        )
        terms.measured(
            f"constant_absolute_error{suffix}", rival, "the same for a constant"
        )
        if not holdout.certifies:
            continue
        bound = limit * holdout.bound(kl_bound_of_sum, capped / limit, t)
        judged = holdout.vacuity(mean, bound, rival, t, limit)
        meaning = "mean capped absolute error on future rows"
        terms.bound(f"absolute_error_bound{suffix}", bound, meaning, **judged)
        findings.certified.append(
            f"{of_output(suffix)}The mean absolute error, with each error "
            f"capped at {rounded_down(limit)}, is at most {rounded_up(bound)}. It was "
            f"{rounded(mean)} on these rows, {mean_of(errors[:, index] > limit):.1%} "
            f"of which passed the cap. {_against(rival, judged)}"
        )


def _certify_loss(
    findings: Findings,
    subject: Subject,
    evidence: Evidence,
    fitted: FittedLoss,
    cap: NDArray,
) -> None:
    model, holdout, t = subject.model, evidence.holdout, evidence.t
    name, losses, rival = fitted.scaled
    maximum, clipped = model.largest_loss(), ""
    if maximum == np.inf:
        if subject.wrapping.transformers:
            cap = _CAP_IN_SPREADS * model.targets.spread
        maximum, clipped = (
            largest_loss(model, cap / model.targets.scale),
            ", clipped at M",
        )
    if not (0 < maximum < np.inf and losses.min() >= -1e-12):
        findings.absent["holdout_bound"] = (
            "It needs a loss that is finite and never negative."
        )
        return
    mean, rival_mean = (
        min(evidence.weights.mean(v.clip(0, maximum)), maximum) for v in (losses, rival)
    )
    findings.section("ingredient").setting("M", maximum, "the largest loss of a row")
    terms = findings.section("theorem")
    terms.measured("holdout_risk", mean, f"hold-out loss{clipped}")
    if not holdout.certifies:
        return
    bound = maximum * holdout.bound(kl_bound_of_sum, (losses / maximum).clip(0, 1), t)
    judged, unit = holdout.vacuity(mean, bound, rival_mean, t, maximum), fitted.unit
    terms.bound("holdout_bound", bound, f"risk{clipped}", **judged)
    # The absolute error speaks for a robust loss, and would misjudge any other.
    if not model.loss.is_robust:
        findings.certified.append(
            f"The {name}, capped at {rounded_down(unit * maximum)} for each row, is "
            f"at most {rounded_up(unit * bound)}. It was {rounded(unit * mean)} on "
            f"these rows, {evidence.weights.mean(losses > maximum):.1%} of which "
            f"passed the cap. {_against(unit * rival_mean, judged)}"
        )


def _against(rival: float, judged: Mapping[str, Any]) -> str:
    verdict = ", so this bound is vacuous" if judged["vacuous"] else ""
    return f"A constant gets {rounded(rival)}{verdict}."


def _judge_predictions(
    findings: Findings,
    subject: Subject,
    evidence: Evidence,
    prediction: NDArray,
    level: float | None,
) -> None:
    # The mean of a transformed target is, in y's units, only a typical value.
    if level is None and subject.wrapping.transformers:
        level = 0.5
    for index, suffix in enumerate(suffixes(prediction.shape[1])):
        unit = subject.model.targets.scale[index]
        findings.section("ingredient").setting(
            f"y_scale{suffix}", unit, "y's units for one scaled unit"
        )
        pair = prediction[:, index], evidence.y[:, index]
        _calibration.of_total(findings, evidence, *pair, level, suffix)
        if index < _OUTPUTS_WITH_CHARTS:
            _calibration.of_predictions(findings, evidence, *pair, level, suffix)


def _chart_errors(
    findings: Findings, evidence: Evidence, errors: NDArray, rivals: NDArray
) -> None:
    shares, weight = _SHARES_IN_A_CHART, evidence.weights.values
    findings.charts.append(
        chart(
            "performance",
            "How many rows are predicted to within a given error.",
            ("Absolute error", "Share of rows within it"),
            curve("model", quantiles(errors, weight, shares), shares),
            curve("a constant", quantiles(rivals, weight, shares), shares),
        )
    )
