"""A report's sections, in order. All are computed before any is put into words."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.utils import check_consistent_length

from skrobust._estimators.predictor import Threshold
from skrobust._report import say
from skrobust._report.classification import error_rate
from skrobust._report.classification.answers import answer
from skrobust._report.classification.focus import focus_on
from skrobust._report.classification.ranking import rank_rows
from skrobust._report.classification.worst_case import bracket_worst_case
from skrobust._report.regression import certificates, predictions
from skrobust._report.regression.errors import plain_errors
from skrobust._report.regression.lederer import lederer_bounds
from skrobust._report.regression.sensitivity import measure_sensitivity
from skrobust._report.rows.holdout import Holdout, RowsNeeded, weigh
from skrobust._report.rows.overlap import check_overlap
from skrobust._report.rows.scope import find_scope
from skrobust._report.rows.splitting import Given
from skrobust._report.sections import calibration
from skrobust._report.sections.circumstances import note_circumstances
from skrobust._report.sections.comparison import (
    InfiniteLoss,
    RowLosses,
    compare_with_constant,
)
from skrobust._report.sections.drift import find_drift
from skrobust._report.sections.drivers import find_drivers
from skrobust._report.sections.slices import find_slices
from skrobust._report.subject import Read, Subject, View, read_afresh
from skrobust._table.validation import check_numeric_target


class Settings(NamedTuple):
    """A report's parameters, and what `fit` made of them."""

    #: The chance with which a bound may fail.
    t: float
    radius: float | None
    #: The user's, or a wrapper's.
    threshold: Threshold | None
    pos_label: Any
    error_cap: ArrayLike | None
    moments: Mapping[str, float]
    weight_cap: float | None
    trained_on_all: bool


def build_sections(
    subject: Subject, given: Given, settings: Settings
) -> list[say.Section]:
    views = subject.views(given.X)
    read = Read(subject.model.feature_map.reader, views[0].rows)
    check_consistent_length(read.rows, given.y)
    if subject.targets.is_classifier:
        y, judge = subject.labels(given.y), _judge_classifier
    else:
        y, judge = check_numeric_target(given.y), _judge_regressor
    # The user's own columns say more than those that a Pipeline makes of them.
    source = None
    if subject.unwrapped.preprocessing:
        source = read_afresh(subject.estimator, given.X)

    scope = find_scope(views, source or read, given)
    weights = weigh(given.weight, len(y), settings.weight_cap, subject.largest_weight())
    if scope.grouping:  # It has its own cap.
        weights = weights._replace(of_cap=None, cap=None)
    source_rows = source and source.reader.likeness.of(source.rows)
    t, trained_on_all = settings.t, settings.trained_on_all
    overlap = check_overlap(views, source_rows, y, weights, t, trained_on_all, scope)
    holdout = overlap.holdout
    sections, losses = judge(views[0], given.X, y, holdout, settings)
    return [
        holdout,
        overlap,
        find_drift(views, holdout),
        *sections,
        find_drivers(views[0], given.X, y, holdout),
        find_slices(source or read, holdout, losses),
        note_circumstances(subject, holdout, settings.threshold),
    ]


def _judge_classifier(
    view: View, X: Any, y: NDArray, holdout: Holdout, settings: Settings
) -> tuple[list[say.Section], RowLosses]:
    """Also return the losses by which the slices are judged."""
    subject, features = view.subject, view.subject.encode(view.rows)
    threshold, weights = settings.threshold, holdout.weights
    cut = threshold.logit_cut if threshold else 0.0
    answers = answer(subject, X, features, y, cut, threshold)
    errors = error_rate.row_errors(answers.predicted, y, weights)
    rates = error_rate.certify(
        subject, answers, y, errors, holdout, threshold, settings.pos_label
    )
    known = answers.is_known
    focus = focus_on(subject.targets, answers, y, weights, settings.pos_label)
    log_losses = error_rate.row_log_losses(answers, y, weights)
    constant = "always giving the classes' shares"
    sections: list[say.Section] = [
        rates,
        *holdout.on_new_rows(errors.model, "error rate", suffix=""),
        compare_with_constant(log_losses, constant, holdout, known),
        focus,
        rank_rows(focus.probabilities, focus.truths, weights, focus.event),
        calibration.of_probabilities(focus.chance, focus.hit, holdout, focus.event),
        *bracket_worst_case(subject, features, y, answers, weights, settings.radius),
        RowsNeeded([rates.overall] if rates.overall else []),
    ]
    return sections, errors


def _judge_regressor(
    view: View, X: Any, y: NDArray, holdout: Holdout, settings: Settings
) -> tuple[list[say.Section], RowLosses]:
    """Also return the losses by which the slices are judged."""
    subject, features = view.subject, view.subject.encode(view.rows)
    fit = predictions.predict(subject, features, y, holdout.weights)
    caps = certificates.error_caps(subject, settings.error_cap)
    errors, rivals = np.abs(fit.predictions - y), np.abs(fit.constant - y)
    losses = RowLosses(fit.loss_name, fit.unit * fit.losses, fit.unit * fit.rivals)
    constant = f"always predicting the {calibration.statistic_name(fit.level)}"

    sections: list[say.Section] = []
    absolute = []
    if holdout.is_fresh:
        absolute = certificates.certify_errors(errors, rivals, caps, holdout)
        sections += [certificates.certify_loss(subject, fit, caps, holdout), *absolute]
    for own, suffix in zip(errors.T, say.suffixes(y.shape[1]), strict=True):
        name = f"mean absolute error{suffix.replace('_', ' of output ')}"
        sections += holdout.on_new_rows(own, name, suffix)
    sections += plain_errors(fit, y, holdout.weights)
    if losses.are_finite:
        sections.append(compare_with_constant(losses, constant, holdout))
    else:
        sections.append(InfiniteLoss(losses.name))
    sections += [
        certificates.certify_intervals(subject, X, fit.transformed_y, holdout),
        *calibration.of_predictions(subject, fit, y, holdout),
    ]
    if y.shape[1] == 1:
        sections.append(certificates.error_curves(errors, rivals, holdout.weights))
    sections += [
        *measure_sensitivity(subject, features, y, holdout.weights),
        lederer_bounds(subject, fit.residual_rms, holdout, settings.moments),
        RowsNeeded([each.certificate for each in absolute]),
    ]
    # A robust loss is hard to read, and agrees with the capped error on what is bad.
    if not losses.are_finite or (y.shape[1] == 1 and subject.model.loss.is_robust):
        capped = (np.fmin(each, caps).mean(axis=1) for each in (errors, rivals))
        losses = RowLosses("capped absolute error", *capped)
    return sections, losses
