"""What a model keeps of its training rows, for reports and flags."""

from dataclasses import replace

import numpy as np
from torch import Tensor

from skrobust._data.sample import Sample
from skrobust._data.targets import NumericTargets
from skrobust._model.coverage import Coverage
from skrobust._model.fitted import FittedModel
from skrobust._model.noise import ROWS_PER_BIN, NoiseProfile
from skrobust._model.summary import Moments, TrainingSummary
from skrobust._training.data import Data
from skrobust._training.plan import Plan
from skrobust._training.stages import Result

Regressor = FittedModel[NumericTargets]


def summarise(
    plan: Plan, model: FittedModel, data: Data, result: Result
) -> TrainingSummary:
    """`model` has its new weights, and the summary that it had before, if any."""
    sample, distinct, sketch = data.given, data.distinct, data.sketch
    if model.summary is not None:
        sketch = model.summary.sketch.joined(sketch)
    earlier = model.summary and model.summary.coverage
    coverage = Coverage.of(model.features, sample, earlier)
    summary = TrainingSummary(result.radius, len(sample.y), sketch, coverage=coverage)
    if model.targets.is_classifier:
        return summary
    outputs = model.outputs(sample.X)
    moments = _moments(plan, model, sample, outputs)
    if distinct is not sample:
        outputs = model.outputs(distinct.X)
    noise = _noise(plan, model, distinct, outputs, result)
    return replace(summary, moments=moments, noise=noise)


def _moments(plan: Plan, model: Regressor, sample: Sample, outputs: Tensor) -> Moments:
    target = model.targets.scaled(sample.y)
    last = model.summary and model.summary.moments
    constant = model.loss.best_constant(target)
    squares = map(model.network.squared_norms, model.inputs(sample.X))
    return Moments(
        risk=model.row_losses(outputs, target).mean().item(),
        constant_risk=model.row_losses(constant.expand_as(target), target)
        .mean()
        .item(),
        constant=constant.numpy(),
        mean_squared_input=sum(part.sum().item() for part in squares) / len(target),
        mean_squared_target=target.square().mean(dim=0).numpy(),
        weighted=sample.weight is not None and bool(np.ptp(sample.weight)),
        radius_was_searched=plan.b_M == "auto"
        or bool(last and last.radius_was_searched),
        threshold_was_fitted=plan.follows_noise
        or bool(last and last.threshold_was_fitted),
    )


def _noise(
    plan: Plan,
    model: Regressor,
    sample: Sample,
    outputs: Tensor,
    result: Result,
) -> NoiseProfile:
    targets = model.targets
    fitted = targets.predictions(outputs), sample.y, sample.weight
    if plan.incremental and model.summary is not None and len(outputs) < ROWS_PER_BIN:
        return model.summary.noise.nudged_to(*fitted)
    if (held_out := result.held_out) is None:
        return NoiseProfile.fit(*fitted, targets.spread)
    output, y = (part.cpu().double() for part in held_out[:2])
    actual = targets.center + targets.scale * y.numpy()
    unseen = targets.predictions(output), actual, held_out.weight_array()
    if result.is_complete:
        return NoiseProfile.fit(*unseen, targets.spread)
    return NoiseProfile.fit(*fitted, targets.spread).widened_to(*unseen)
