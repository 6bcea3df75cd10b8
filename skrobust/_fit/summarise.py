"""What a model keeps of its training rows, for reports, flags and intervals."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from skrobust._arrays import to_array, to_tensor
from skrobust._fit.plan import Data, Plan
from skrobust._fit.search import Result
from skrobust._model.fitted import FittedModel
from skrobust._model.losses import is_listed
from skrobust._model.summary import Coverage, Moments, TrainingSummary
from skrobust._model.targets import ClassTargets, NumericTargets
from skrobust._model.uncertainty.intervals import Intervals
from skrobust._model.uncertainty.judging import assumed_noise
from skrobust._model.uncertainty.label_noise import LabelNoise, questions
from skrobust._model.uncertainty.noise import ROWS_PER_BIN, NoiseProfile, Residuals
from skrobust._table.sample import Sample
from skrobust._table.statistics import capped

Regressor = FittedModel[NumericTargets]


def summarise(
    plan: Plan, model: FittedModel, data: Data, result: Result
) -> TrainingSummary:
    """`model` has its new weights, and the summary that it had before, if any."""
    sample, distinct, sketch = data.given, data.distinct, data.sketch
    if model.summary is not None:
        sketch = model.summary.sketch.joined(sketch)
    earlier = model.summary and model.summary.coverage
    coverage = Coverage.of(model.feature_map, sample, earlier)
    summary = TrainingSummary(result.radius, len(sample.y), sketch, coverage=coverage)
    if model.targets.is_classifier:
        return replace(summary, label_noise=_label_noise(model, sample.y, result))
    outputs = model.outputs(sample.X)
    moments = _moments(plan, model, sample, outputs)
    if distinct is not sample:
        outputs = model.outputs(distinct.X)
    prediction = model.targets.predictions(outputs)
    fitted = Residuals(prediction, distinct.y, distinct.weight, distinct.X)
    unseen = _held_out(model, data, result)
    if unseen and result.is_out_of_fold:
        noise = NoiseProfile.fit(unseen, model.targets.spread)
    else:
        noise = _noise(plan, model, fitted, unseen)
    intervals = () if unseen is None else _intervals(model, fitted, unseen)
    return replace(summary, moments=moments, noise=noise, intervals=intervals)


@np.errstate(over="ignore")
def _moments(plan: Plan, model: Regressor, sample: Sample, outputs: NDArray) -> Moments:
    loss, target = model.loss, model.targets.scaled(sample.y)
    last = model.summary and model.summary.moments
    constant = to_array(
        loss.best_constant(target if is_listed(loss) else to_tensor(target))
    )
    squares = map(model.network.squared_norms, model.inputs(sample.X))
    return Moments(
        risk=model.row_losses(outputs, target).mean().item(),
        constant_risk=model.row_losses(np.broadcast_to(constant, target.shape), target)
        .mean()
        .item(),
        constant=constant,
        mean_squared_input=sum(part.sum().item() for part in squares) / len(target),
        mean_squared_target=np.square(target).mean(axis=0),
        weighted=sample.weight is not None and bool(np.ptp(sample.weight)),
        radius_was_searched=plan.b_M == "auto"
        or bool(last and last.radius_was_searched),
        threshold_was_fitted=plan.follows_noise
        or bool(last and last.threshold_was_fitted),
    )


def _held_out(model: Regressor, data: Data, result: Result) -> Residuals | None:
    """Where the held-out rows are the trained ones, their features are known too."""
    if (held_out := result.held_out) is None:
        return None
    targets, trained = model.targets, data.trained
    output, y = (part.astype(np.float64) for part in held_out[:2])
    prediction, weight = targets.predictions(output), capped(held_out.weight)
    if result.is_out_of_fold and len(y) == len(trained.y):
        return Residuals(prediction, trained.y, weight, trained.X)
    return Residuals(prediction, targets.center + targets.scale * y, weight)


def _noise(
    plan: Plan, model: Regressor, fitted: Residuals, unseen: Residuals | None
) -> NoiseProfile:
    """For a model that has no held-out residual for each row."""
    spread = model.targets.spread
    if plan.incremental and model.summary and len(fitted.y) < ROWS_PER_BIN:
        return model.summary.noise.nudged_to(fitted)
    # Trees would cost more than the epoch that a stream gives each chunk.
    noise = NoiseProfile.fit(
        fitted._replace(features=None) if plan.incremental else fitted,
        spread,
    )
    return noise if unseen is None else noise.widened_to(unseen, fitted, spread)


def _intervals(
    model: Regressor, fitted: Residuals, unseen: Residuals
) -> tuple[Intervals, ...]:
    outputs = zip(fitted.outputs(), unseen.outputs(), model.targets.spread, strict=True)
    return tuple(
        Intervals.fit(held_out, spread, trained.y).covering(trained)
        for trained, held_out, spread in outputs
    )


def _label_noise(
    model: FittedModel[ClassTargets], labels: NDArray, result: Result
) -> tuple[LabelNoise, ...]:
    targets = model.targets
    if (held_out := result.held_out) is None:
        return assumed_noise(targets, labels)
    logs = targets.log_probabilities(held_out.output.astype(np.float64))
    given = targets.likeliest(held_out.y)
    return tuple(LabelNoise.fit(*question) for question in questions(logs, given))
