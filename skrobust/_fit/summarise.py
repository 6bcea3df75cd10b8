"""What a model keeps of its training rows, for reports, flags and intervals."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from skrobust._arrays import to_array
from skrobust._fit.plan import Data, Plan
from skrobust._fit.search import Result
from skrobust._model.fitted import FittedModel
from skrobust._model.losses import as_argument
from skrobust._model.summary import Coverage, Moments, TrainingSummary
from skrobust._model.targets import ClassTargets, NumericTargets
from skrobust._model.uncertainty.intervals import Intervals
from skrobust._model.uncertainty.label_noise import LabelNoise, questions
from skrobust._model.uncertainty.noise import ROWS_PER_BIN, NoiseProfile, Residuals
from skrobust._model.uncertainty.outcomes import Outcomes
from skrobust._table.histograms import Histograms
from skrobust._table.related.copies import first_copies
from skrobust._table.sample import Sample
from skrobust._table.statistics import capped


class Measured(NamedTuple):
    """The outputs for the given rows, and the sum of their inputs' squared norms."""

    outputs: NDArray
    squares: float


def summarise(
    plan: Plan,
    model: FittedModel,
    data: Data,
    result: Result,
    measured: Measured | None,
) -> TrainingSummary:
    """`model` has its new weights, and the summary that it had before, if any."""
    sample, distinct, sketch = data.given, data.distinct, data.sketch
    if model.summary is not None:
        sketch = model.summary.sketch.joined(sketch)
    earlier = model.summary and model.summary.coverage
    coverage = Coverage.of(sample, data.groups, earlier)
    summary = TrainingSummary(
        result.radius,
        len(sample.y),
        sketch,
        coverage=coverage,
        histograms=_histograms(model, data.trained),
        outcomes=result.held_out and Outcomes.fit(model.targets, *result.held_out),
    )
    if model.targets.is_classifier:
        label_noise = _label_noise(model.targets, sample.y, result)
        return replace(summary, label_noise=label_noise)

    if measured is None:
        squares = map(model.network.squared_norms, model.inputs(sample.X))
        with np.errstate(over="ignore"):
            measured = Measured(
                model.outputs(sample.X), sum(s.sum().item() for s in squares)
            )
    targets, outputs = model.targets, measured.outputs
    moments = _moments(plan, model, sample, measured)
    if distinct is not sample:
        outputs = model.outputs(distinct.X)
    additive, spread = targets.additive, targets.spread * (targets.unit / targets.scale)
    prediction = additive(targets.predictions(outputs))
    fitted = Residuals(
        prediction, additive(distinct.y), distinct.weight, distinct.X, distinct.groups
    )

    unseen, intervals = None, []
    if (held_out := result.held_out) is not None:
        output, y = (part.astype(np.float64) for part in held_out[:2])
        prediction, weight = (
            additive(targets.predictions(output)),
            capped(held_out.weight),
        )
        if result.is_out_of_fold and len(y) == len(data.trained.y):
            # The held-out rows are the trained ones, so their features are known too.
            rows = data.trained
            unseen = Residuals(
                prediction, additive(rows.y), weight, rows.X, rows.groups
            )
        else:
            unseen = Residuals(prediction, targets.center + targets.unit * y, weight)
        by_output = zip(fitted.outputs(), unseen.outputs(), spread, strict=True)
        for trained, held, own_spread in by_output:
            own = Intervals.fit(held, own_spread, trained.y)
            intervals.append(own.covering(trained))

    if unseen and result.is_out_of_fold:
        noise = NoiseProfile.fit(unseen, spread)
    elif plan.incremental and model.summary and len(fitted.y) < ROWS_PER_BIN:
        noise = model.summary.noise.nudged_to(fitted)
    elif plan.incremental:
        # Trees would cost more than the epoch that a stream gives each chunk.
        noise = NoiseProfile.fit(fitted._replace(features=None), spread)
    else:
        noise = NoiseProfile.fit(fitted, spread)
        if unseen is not None:
            noise = noise.widened_to(unseen, fitted, spread)
    if targets.is_logged:
        noise = replace(noise, center=np.full(targets.n_outputs, np.nan))
    return replace(summary, moments=moments, noise=noise, intervals=tuple(intervals))


def _histograms(model: FittedModel, sample: Sample) -> Histograms | None:
    if sample.X.ndim > 2:
        return None
    histograms = model.summary and model.summary.histograms
    if histograms is None:
        scaling, distinct = model.feature_map.scaling, first_copies(sample.copies)
        histograms = Histograms.empty(
            sample.X, np.flatnonzero(distinct), scaling.center, scaling.scale
        )
    return histograms.added(sample.X, sample.weight)


@np.errstate(over="ignore")
def _moments(
    plan: Plan, model: FittedModel[NumericTargets], sample: Sample, measured: Measured
) -> Moments:
    loss, target = model.loss, model.targets.scaled(sample.y)
    was_searched, was_fitted = plan.b_M == "auto", plan.follows_noise
    if last := model.summary and model.summary.moments:
        was_searched = was_searched or last.radius_was_searched
        was_fitted = was_fitted or last.threshold_was_fitted
    constant = to_array(loss.best_constant(as_argument(loss, target)))
    constant_outputs = np.broadcast_to(constant, target.shape)
    return Moments(
        risk=model.row_losses(measured.outputs, target).mean().item(),
        constant_risk=model.row_losses(constant_outputs, target).mean().item(),
        constant=constant,
        mean_squared_input=measured.squares / len(target),
        mean_squared_target=np.square(target).mean(axis=0),
        weighted=sample.weight is not None and bool(np.ptp(sample.weight)),
        radius_was_searched=was_searched,
        threshold_was_fitted=was_fitted,
    )


def _label_noise(
    targets: ClassTargets, labels: NDArray, result: Result
) -> tuple[LabelNoise, ...]:
    if (held_out := result.held_out) is not None:
        logs = targets.log_probabilities(held_out.output.astype(np.float64))
        given = targets.likeliest(held_out.y)
        return tuple(LabelNoise.fit(*question) for question in questions(logs, given))
    if targets.multilabel:
        counts = [np.array([len(labels) - yes, yes]) for yes in labels.sum(axis=0)]
    else:
        counts = [np.bincount(labels, minlength=len(targets.classes))]
    return tuple(map(LabelNoise.assumed, counts))
