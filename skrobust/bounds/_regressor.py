"""What a report says of a regressor and of each of its rows."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from skrobust._sample import Matrix
from skrobust._validation import check_numeric_target, check_same_shape
from skrobust.bounds._certificates import kl_bound, rows_to_certify
from skrobust.bounds._findings import Findings, rounded, rounded_up
from skrobust.bounds._lederer import add_lederer_terms, log_class_size, why_no_envelope
from skrobust.bounds._subject import Subject

# Errors are capped at this many robust deviations of the training targets by default.
_CAP_IN_SPREADS = 2


def row_columns(subject: Subject) -> list[str]:
    outputs = _suffixes(subject.model.n_outputs_)
    envelope = [] if why_no_envelope(subject.model) else ["envelope"]
    return [*(f"prediction{s}" for s in outputs), "norm", *envelope, "gradient_norm"]


@torch.enable_grad()
def row_values(subject: Subject, features: Matrix) -> NDArray:
    model = subject.model
    scaler, network, to_target_units = subject.module
    constant_unit = (
        model._architecture.module is None and model._architecture.fit_intercept
    )
    size = (
        None
        if why_no_envelope(model)
        else torch.tensor(log_class_size(model), dtype=torch.float64).exp()
    )
    blocks = []
    for (X,) in subject.blocks(features):
        inputs = scaler(X.requires_grad_())
        outputs = network(inputs).reshape(len(X), -1)
        squares = torch.zeros_like(outputs[:, 0])
        for output in outputs.T:
            (gradient,) = torch.autograd.grad(output.sum(), X, retain_graph=True)
            squares += (gradient * subject.unit).flatten(1).square().sum(dim=1)
        norm = (model._squared_input_norms(inputs.detach()) + constant_unit).sqrt()
        envelope = [] if size is None else [size * norm]
        columns = [to_target_units(outputs), norm, *envelope, squares.sqrt()]
        blocks.append(torch.column_stack(columns).numpy(force=True))
    return np.concatenate(blocks, dtype=np.float64)


def examine(
    findings: Findings,
    subject: Subject,
    features: Matrix,
    y: Any,
    *,
    t: float,
    held_out: bool,
    error_cap: Any,
    moments: Mapping[str, Any],
) -> None:
    model, y = subject.model, check_numeric_target(y)
    scaling, outputs = model._target_scaling, model._outputs(features)
    prediction = model._in_target_units(outputs)
    check_same_shape(prediction, y)
    target, noise = torch.from_numpy(scaling.transform(y)), None
    if held_out:
        cap = _CAP_IN_SPREADS * scaling.spread if error_cap is None else error_cap
        cap = np.broadcast_to(cap, model.n_outputs_)
        _certify_error(findings, model, prediction, y, cap, t)
        _certify_loss(findings, model, outputs, target, cap / scaling.scale, t)
        noise = (target - outputs).square().mean(dim=0).sqrt().numpy()
    for index, suffix in enumerate(_suffixes(model.n_outputs_)):
        findings.add(
            "ingredient",
            f"y_scale{suffix}",
            scaling.scale[index],
            "setting",
            "y's units for one scaled unit",
        )
        predicted, actual = prediction[:, index].sum(), y[:, index].sum()
        if actual:
            findings.add(
                "certificate",
                f"total_ratio{suffix}",
                predicted / actual,
                "measurement",
                "predicted over actual total",
            )
            findings.notes.append(
                f"{_of_output(index, model)}The predicted total is "
                f"{predicted / actual:.3g} times the actual one on these rows."
            )
    add_lederer_terms(findings, model, t, noise, moments)


def _certify_error(
    findings: Findings,
    model: Any,
    prediction: NDArray,
    y: NDArray,
    cap: NDArray,
    t: float,
) -> None:
    """Certify the absolute error in y's units. All outputs' bounds hold together."""
    constant = model._in_target_units(torch.tensor(model._summary.constant)[None])
    for index, suffix in enumerate(_suffixes(model.n_outputs_)):
        limit = float(cap[index])
        errors = np.abs(prediction - y)[:, index]
        mean = min(float(np.minimum(errors, limit).mean()), limit)
        rival = float(np.minimum(np.abs(constant - y)[:, index], limit).mean())
        bound = kl_bound(mean, m=len(y), t=t / model.n_outputs_, maximum=limit)
        findings.add(
            "certificate",
            f"error_cap{suffix}",
            limit,
            "setting",
            "where errors are capped, in y's units",
        )
        findings.add(
            "certificate",
            f"holdout_absolute_error{suffix}",
            mean,
            "measurement",
            "mean capped absolute error",
        )
        findings.add(
            "certificate",
            f"absolute_error_bound{suffix}",
            bound,
            "bound",
            "the same on future rows",
            **_vacuity(mean, bound, rival, limit, t / model.n_outputs_),
        )
        verdict = "" if bound < rival else ", so this bound is vacuous"
        findings.certified.append(
            f"{_of_output(index, model)}The mean absolute error, with each error "
            f"capped at {rounded(limit)}, is at most {rounded_up(bound)}. It was "
            f"{rounded(mean)} on these rows, {np.mean(errors > limit):.1%} of which "
            f"passed the cap. A constant gets {rounded(rival)}{verdict}."
        )


def _certify_loss(
    findings: Findings,
    model: Any,
    outputs: torch.Tensor,
    target: torch.Tensor,
    cap: NDArray,
    t: float,
) -> None:
    objective = model.net_.criterion_
    constant = torch.tensor(model._summary.constant).expand_as(outputs)
    losses, rival = (objective.final_losses(f, target) for f in (outputs, constant))
    maximum, clipped = objective.largest_loss(), ""
    if maximum == np.inf:
        # An output of 0 predicts 1 under the log link.
        errors = (
            torch.tensor(cap)[None] + 1
            if model._target_scaling.log_link
            else torch.tensor(np.array([cap, -cap]))
        )
        maximum = objective.final_losses(torch.zeros_like(errors), errors).max().item()
        clipped = ", clipped at M"
    if not (0 < maximum < np.inf and losses.min() >= -1e-12):
        findings.absent["holdout_bound"] = (
            "It needs a loss that is finite and never negative."
        )
        return
    mean, rival_mean = (
        min(v.clamp(0, maximum).mean().item(), maximum) for v in (losses, rival)
    )
    bound = kl_bound(mean, m=len(losses), t=t, maximum=maximum)
    findings.add("ingredient", "M", maximum, "setting", "the largest loss of a row")
    findings.add(
        "theorem", "holdout_risk", mean, "measurement", f"hold-out loss{clipped}"
    )
    findings.add(
        "theorem",
        "holdout_bound",
        bound,
        "bound",
        f"risk{clipped}",
        **_vacuity(mean, bound, rival_mean, maximum, t),
    )


def _vacuity(
    mean: float, bound: float, rival: float, maximum: float, t: float
) -> dict[str, Any]:
    if bound < rival:
        return {"vacuous": False, "n_needed": None}
    return {
        "vacuous": True,
        "n_needed": rows_to_certify(mean / maximum, rival / maximum, t),
    }


def _suffixes(n_outputs: int) -> list[str]:
    return [f"_{index}" for index in range(n_outputs)] if n_outputs > 1 else [""]


def _of_output(index: int, model: Any) -> str:
    return f"Output {index}: " if model.n_outputs_ > 1 else ""
