"""What a report says of a regressor and of each of its rows."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from skrobust._data.sample import to_tensor
from skrobust._data.validation import check_same_shape
from skrobust._model.fitted import FittedModel
from skrobust.bounds._certificates import kl_bound_of_sum, vacuity
from skrobust.bounds._findings import Findings, rounded, rounded_down, rounded_up
from skrobust.bounds._holdout import Holdout, describe_new_rows
from skrobust.bounds._lederer import add_lederer_terms, log_class_size
from skrobust.bounds._subject import Cells, Subject
from skrobust.nn import Link, LogLink

# Errors are capped at this many robust deviations of the training targets by default.
_CAP_IN_SPREADS = 2


def row_columns(model: FittedModel) -> list[str]:
    predictions = [f"prediction{s}" for s in _suffixes(model.targets.n_outputs)]
    # The envelope is the network's, which under a link is not the prediction's.
    prefix = {Link: "", LogLink: "log_"}.get(type(model.targets.link), "link_")
    envelope = [] if model.network.why_no_envelope else [f"{prefix}envelope"]
    return [*predictions, "norm", *envelope, "gradient_norm"]


@torch.enable_grad()
def row_values(subject: Subject, cells: Cells) -> NDArray:
    model, network, sizes = subject.model, subject.model.network, []
    if not network.why_no_envelope:
        sizes = [to_tensor(log_class_size(model)).exp()]
    blocks = []
    for (X,) in subject.blocks(cells):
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


def groups(y: NDArray) -> tuple[NDArray, list[str]]:
    """Number the rows by the tails of the first target, which get oversampled."""
    low, high = np.quantile(y[:, 0], [0.15, 0.85])
    names = ["low targets", "middling targets", "high targets"]
    return 1 + (y[:, 0] > high) - (y[:, 0] < low), names


def examine(
    findings: Findings,
    subject: Subject,
    cells: Cells,
    y: NDArray,
    holdout: Holdout,
    *,
    t: float,
    error_cap: Any,
    moments: Mapping[str, Any],
) -> None:
    model, targets = subject.model, subject.model.targets
    outputs = torch.cat(list(subject.outputs(cells)))
    prediction = targets.predictions(outputs)
    check_same_shape(prediction, y)
    target, noise = targets.scaled(y), None
    if holdout.certifies:
        cap = _CAP_IN_SPREADS * targets.spread if error_cap is None else error_cap
        cap = np.broadcast_to(cap, targets.n_outputs)
        _certify_error(findings, model, holdout, prediction, y, cap, t / len(cap))
        _certify_loss(findings, model, holdout, outputs, target, cap / targets.scale, t)
        noise = (target - outputs).square().mean(dim=0).sqrt().numpy()
    else:
        for errors, suffix in zip(
            np.abs(prediction - y).T, _suffixes(y.shape[1]), strict=True
        ):
            name = f"mean absolute error{suffix.replace('_', ' of output ')}"
            describe_new_rows(findings, holdout, errors, name, suffix)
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
    add_lederer_terms(findings, subject, t, noise, moments, holdout.training_has_copies)


def _certify_error(
    findings: Findings,
    model: FittedModel,
    holdout: Holdout,
    prediction: NDArray,
    y: NDArray,
    cap: NDArray,
    t: float,
) -> None:
    """Certify the absolute error in y's units. Each output's bound has its own `t`."""
    constant = model.targets.predictions(to_tensor(model.summary.moments.constant))
    terms = findings.section("certificate")
    for index, suffix in enumerate(_suffixes(y.shape[1])):
        limit, errors = float(cap[index]), np.abs(prediction - y)[:, index]
        mean = min(float(np.minimum(errors, limit).mean()), limit)
        rival = float(np.minimum(np.abs(constant - y)[:, index], limit).mean())
        bound = limit * holdout.bound(kl_bound_of_sum, np.fmin(errors / limit, 1), t)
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
        findings.certified.insert(
            index,
            f"{_of_output(suffix)}The mean absolute error, with each error "
            f"capped at {rounded_down(limit)}, is at most {rounded_up(bound)}. It was "
            f"{rounded(mean)} on these rows, {np.mean(errors > limit):.1%} of which "
            f"passed the cap. A constant gets {rounded(rival)}{verdict}.",
        )


def _certify_loss(
    findings: Findings,
    model: FittedModel,
    holdout: Holdout,
    outputs: torch.Tensor,
    target: torch.Tensor,
    cap: NDArray,
    t: float,
) -> None:
    constant = to_tensor(model.summary.moments.constant).expand_as(target)
    losses, rival = (model.row_losses(f, target) for f in (outputs, constant))
    maximum, clipped = model.largest_loss(), ""
    if maximum == np.inf:
        # The loss of a target that lies `cap` from what an output of zero predicts.
        low, high = model.loss.target_range
        errors = to_tensor([cap] if low > -np.inf else [cap, -cap]).double()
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
    shares = (losses / maximum).clamp(0, 1).numpy()
    bound = maximum * holdout.bound(kl_bound_of_sum, shares, t)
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
