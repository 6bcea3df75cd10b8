"""What a report says of a regressor and of each of its rows."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from skrobust._data.sample import Matrix, tensor_blocks
from skrobust._data.validation import check_numeric_target, check_same_shape
from skrobust._model.fitted import FittedModel
from skrobust.bounds._certificates import kl_bound, vacuity
from skrobust.bounds._findings import Findings, rounded, rounded_up
from skrobust.bounds._lederer import add_lederer_terms, log_class_size
from skrobust.bounds._subject import Subject

# Errors are capped at this many robust deviations of the training targets by default.
_CAP_IN_SPREADS = 2


def row_columns(model: FittedModel) -> list[str]:
    predictions = [f"prediction{s}" for s in _suffixes(model.targets.n_outputs)]
    envelope = [] if model.network.why_no_envelope else ["envelope"]
    return [*predictions, "norm", *envelope, "gradient_norm"]


@torch.enable_grad()
def row_values(subject: Subject, cells: Matrix) -> NDArray:
    model, network, sizes = subject.model, subject.model.network, []
    if not network.why_no_envelope:
        sizes = [torch.tensor(log_class_size(model), dtype=torch.float64).exp()]
    blocks = []
    for (X,) in tensor_blocks(cells):
        squared_norm = network.squared_norms(model.scaled(X)).cpu().double()
        norm = (squared_norm + network.has_constant_unit).sqrt()
        outputs, squares = model.forward(X.requires_grad_()), torch.zeros_like(norm)
        for output in outputs.T:
            (gradient,) = torch.autograd.grad(output.sum(), X, retain_graph=True)
            squares += (gradient * subject.unit).flatten(1).square().sum(dim=1)
        columns = [norm, *(size * norm for size in sizes), squares.sqrt()]
        predictions = model.targets.predictions(outputs.detach())
        blocks.append(np.column_stack([predictions, *columns]))
    return np.concatenate(blocks)


def examine(
    findings: Findings,
    subject: Subject,
    cells: Matrix,
    y: Any,
    *,
    t: float,
    held_out: bool,
    error_cap: Any,
    moments: Mapping[str, Any],
) -> None:
    model, targets, y = subject.model, subject.model.targets, check_numeric_target(y)
    prediction = targets.predictions(outputs := model.outputs(cells))
    check_same_shape(prediction, y)
    target, noise = targets.scaled(y), None
    if held_out:
        cap = _CAP_IN_SPREADS * targets.spread if error_cap is None else error_cap
        cap = np.broadcast_to(cap, targets.n_outputs)
        _certify_error(findings, model, prediction, y, cap, t / targets.n_outputs)
        _certify_loss(findings, model, outputs, target, cap / targets.scale, t)
        noise = (target - outputs).square().mean(dim=0).sqrt().numpy()
    certificate = findings.section("certificate")
    ingredients = findings.section("ingredient")
    for index, suffix in enumerate(_suffixes(targets.n_outputs)):
        unit = targets.scale[index]
        ingredients.setting(f"y_scale{suffix}", unit, "y's units for one scaled unit")
        if actual := y[:, index].sum():
            ratio = prediction[:, index].sum() / actual
            meaning = "predicted over actual total"
            certificate.measured(f"total_ratio{suffix}", ratio, meaning)
            findings.notes.append(
                f"{_of_output(suffix)}The predicted total is {ratio:.3g} times the "
                "actual one on these rows."
            )
    add_lederer_terms(findings, model, t, noise, moments)


def _certify_error(
    findings: Findings,
    model: FittedModel,
    prediction: NDArray,
    y: NDArray,
    cap: NDArray,
    t: float,
) -> None:
    """Certify the absolute error in y's units. Each output's bound has its own `t`."""
    constant = model.targets.predictions(torch.tensor(model.summary.moments.constant))
    terms = findings.section("certificate")
    for index, suffix in enumerate(_suffixes(y.shape[1])):
        limit, errors = float(cap[index]), np.abs(prediction - y)[:, index]
        mean = min(float(np.minimum(errors, limit).mean()), limit)
        rival = float(np.minimum(np.abs(constant - y)[:, index], limit).mean())
        bound = kl_bound(mean, m=len(y), t=t, maximum=limit)
        judged = vacuity(mean, bound, rival, t, limit)
        terms.setting(
            f"error_cap{suffix}", limit, "where errors are capped, in y's units"
        )
        terms.measured(
            f"holdout_absolute_error{suffix}", mean, "mean capped absolute error"
        )
        terms.bound(
            f"absolute_error_bound{suffix}", bound, "the same on future rows", **judged
        )
        verdict = ", so this bound is vacuous" if judged["vacuous"] else ""
        findings.certified.append(
            f"{_of_output(suffix)}The mean absolute error, with each error "
            f"capped at {rounded(limit)}, is at most {rounded_up(bound)}. It was "
            f"{rounded(mean)} on these rows, {np.mean(errors > limit):.1%} of which "
            f"passed the cap. A constant gets {rounded(rival)}{verdict}."
        )


def _certify_loss(
    findings: Findings,
    model: FittedModel,
    outputs: torch.Tensor,
    target: torch.Tensor,
    cap: NDArray,
    t: float,
) -> None:
    constant = torch.tensor(model.summary.moments.constant).expand_as(target)
    losses, rival = (model.row_losses(f, target) for f in (outputs, constant))
    maximum, clipped = model.largest_loss(), ""
    if maximum == np.inf:
        # The loss of a target that lies `cap` from what an output of zero predicts.
        low, high = model.loss.target_range
        errors = torch.tensor(np.array([cap] if low > -np.inf else [cap, -cap]))
        zeros, clipped = torch.zeros_like(errors), ", clipped at M"
        farthest = (model.loss.link.inverse(zeros) + errors).clamp(max=high)
        maximum = model.row_losses(zeros, farthest).max().item()
    if not (0 < maximum < np.inf and losses.min() >= -1e-12):
        findings.absent["holdout_bound"] = (
            "It needs a loss that is finite and never negative."
        )
        return
    mean, rival_mean = (
        min(v.clamp(0, maximum).mean().item(), maximum) for v in (losses, rival)
    )
    bound = kl_bound(mean, m=len(losses), t=t, maximum=maximum)
    findings.section("ingredient").setting("M", maximum, "the largest loss of a row")
    terms, judged = (
        findings.section("theorem"),
        vacuity(mean, bound, rival_mean, t, maximum),
    )
    terms.measured("holdout_risk", mean, f"hold-out loss{clipped}")
    terms.bound("holdout_bound", bound, f"risk{clipped}", **judged)


def _suffixes(n_outputs: int) -> list[str]:
    return [f"_{index}" for index in range(n_outputs)] if n_outputs > 1 else [""]


def _of_output(suffix: str) -> str:
    return f"Output {suffix[1:]}: " if suffix else ""
