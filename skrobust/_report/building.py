"""A report's sections, in order. All are computed before any is put into words."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.utils import check_consistent_length

from skrobust._report import say
from skrobust._report.classification import error_rate, wasserstein
from skrobust._report.classification.answers import answer, event_name
from skrobust._report.classification.ranking import rank_rows
from skrobust._report.regression import error_bounds, predictions
from skrobust._report.regression.intervals import certify_intervals
from skrobust._report.regression.lederer import lederer_bounds
from skrobust._report.regression.sensitivity import measure_sensitivity
from skrobust._report.rows.holdout import Certificate, Holdout, rows_needed
from skrobust._report.rows.splitting import Given
from skrobust._report.rows.weights import weigh
from skrobust._report.sections import calibration
from skrobust._report.sections.circumstances import note_circumstances
from skrobust._report.sections.comparison import (
    InfiniteLoss,
    RowLosses,
    compare_with_constant,
)
from skrobust._report.sections.drift import find_drift
from skrobust._report.sections.overlap import check_overlap
from skrobust._report.sections.slices import find_slices
from skrobust._report.subject import Features, Read, Subject, read_afresh
from skrobust._table.sample import identity
from skrobust._table.validation import check_numeric_target


class Settings(NamedTuple):
    """A report's parameters, and what `fit` made of them."""

    #: The chance with which a bound may fail.
    t: float
    radius: float | None
    threshold: float | None
    #: A classifier's threshold, or its wrapper's, as a logit.
    logit_cut: float
    error_cap: ArrayLike | None
    moments: Mapping[str, float]
    weight_cap: float | None
    trained_on_all: bool


class Judgement(NamedTuple):
    """The sections on a classifier or a regressor, and what later ones take of them."""

    sections: list[say.Section]
    certificates: list[Certificate]
    #: By these the slices are judged.
    losses: RowLosses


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

    weights = weigh(given.weight, len(y), settings.weight_cap, subject.largest_weight())
    overlap = check_overlap(
        views,
        source and identity(source.rows),
        y,
        weights,
        settings.t,
        settings.trained_on_all,
    )
    holdout = overlap.holdout
    judged = judge(subject, given, subject.encode(read.rows), y, holdout, settings)
    return [
        Confidence(settings.t),
        weights,
        overlap,
        find_drift(views, holdout),
        *judged.sections,
        rows_needed(judged.certificates),
        find_slices(source or read, holdout, judged.losses),
        note_circumstances(subject, holdout),
    ]


class Confidence(NamedTuple):
    t: float

    def describe(self) -> say.Pieces:
        yield say.setting("ingredient", "t", self.t, "the chance that a bound fails")


def _judge_classifier(
    subject: Subject,
    given: Given,
    features: Features,
    y: NDArray,
    holdout: Holdout,
    settings: Settings,
) -> Judgement:
    X, cut, weights = given.X, settings.logit_cut, holdout.weights
    answers = answer(subject, X, features, y, cut, settings.threshold)
    errors = error_rate.row_errors(answers.predicted, y, weights)
    rates = error_rate.certify(subject, answers, y, errors, holdout, cut)
    known, event = answers.is_known, event_name(subject.targets)
    log_losses = error_rate.row_log_losses(answers, y, weights)
    constant = "always giving the classes' shares"
    worst = wasserstein.bracket_worst_case(
        subject, features, y, answers, weights, settings.radius
    )
    sections: list[say.Section] = [
        rates,
        compare_with_constant(log_losses, constant, holdout, known),
        rank_rows(answers.probabilities, answers.truths, weights, event),
        calibration.of_probabilities(answers.chance, answers.hit, holdout, event),
        worst,
    ]
    if answers.safe_radius is not None and isinstance(worst, wasserstein.WorstRisk):
        sections.append(
            wasserstein.certify_accuracy(answers.safe_radius, worst, weights)
        )
    return Judgement(sections, [rates.overall] if rates.overall else [], errors)


def _judge_regressor(
    subject: Subject,
    given: Given,
    features: Features,
    y: NDArray,
    holdout: Holdout,
    settings: Settings,
) -> Judgement:
    fit = predictions.predict(subject, features, y, holdout.weights)
    caps = error_bounds.error_caps(subject, settings.error_cap)
    errors, rivals = np.abs(fit.predictions - y), np.abs(fit.constant - y)
    absolute = error_bounds.certify_errors(errors, rivals, caps, holdout)
    losses = RowLosses(fit.loss_name, fit.unit * fit.losses, fit.unit * fit.rivals)
    constant = f"always predicting the {calibration.statistic_name(fit.level)}"

    sections: list[say.Section] = []
    if holdout.is_fresh:
        sections.append(error_bounds.certify_loss(subject, fit, caps, holdout))
    sections.append(absolute)
    if losses.are_finite:
        sections.append(compare_with_constant(losses, constant, holdout))
    else:
        sections.append(InfiniteLoss(losses.name))
    sections += [
        certify_intervals(subject, given.X, fit.transformed_y, holdout),
        *calibration.of_predictions(subject, fit, y, holdout),
    ]
    if y.shape[1] == 1:
        sections.append(error_bounds.error_curves(errors, rivals, holdout.weights))
    sections += [
        *measure_sensitivity(subject, features, y, holdout.weights),
        lederer_bounds(subject, fit.residual_rms, holdout, settings.moments),
    ]
    # A robust loss is hard to read, and agrees with the capped error on what is bad.
    if not losses.are_finite or (y.shape[1] == 1 and subject.model.loss.is_robust):
        capped = (np.fmin(each, caps).mean(axis=1) for each in (errors, rivals))
        losses = RowLosses("capped absolute error", *capped)
    return Judgement(sections, absolute.certificates, losses)
