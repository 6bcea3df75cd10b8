"""What a fitted model says of rows beyond its prediction: flags and intervals."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.utils import check_consistent_length

from skrobust._checks import brief
from skrobust._model.fitted import FittedModel
from skrobust._model.targets import ClassTargets, positions_among
from skrobust._model.uncertainty.label_noise import LabelNoise, questions
from skrobust._table.parse.durations import DAY
from skrobust._table.validation import (
    check_labels,
    check_numeric_target,
    check_same_shape,
)

_SIDES = np.array([[-1], [1]])


def target_scores(model: FittedModel, X: Any, y: Any) -> NDArray:
    """Return residuals in units of the noise, with shape (n_rows, n_outputs)."""
    target, noise = check_numeric_target(y), model.summary.noise
    pieces = []
    for features in model.feature_map.read_in_pieces(X):
        own = model.targets.additive(model.predictions(features))
        pieces.append((own, *noise.deviations(own, features)))
    prediction, below, above = map(np.concatenate, zip(*pieces, strict=True))
    check_same_shape(prediction, target)
    target = model.targets.additive(target)
    return (target - prediction) / np.where(target > prediction, above, below)


def intervals(model: FittedModel, X: Any, coverage: float) -> NDArray:
    """Return shape (n_rows, 2, n_outputs)."""
    if not (outputs := model.summary.intervals):
        raise ValueError(
            "Intervals come from rows that training held out, and this model kept "
            "none: it was saved by an older release, trained on with partial_fit or "
            "warm_start, or fitted as one network with a fixed b_M or on under 50 "
            "distinct rows. Call fit with the default hidden_layer_sizes, n_members "
            "and b_M, or give it X_val and y_val."
        )
    if coverage > (highest := outputs[0].highest_coverage) + 1e-12:
        raise ValueError(
            f"The {outputs[0].n_rows:,} rows that training held out tell a coverage of "
            f"at most {max(highest, 0):.4g}, got {coverage}. Ask for less, or fit on "
            "more rows."
        )
    pieces, targets, feature_map = [], model.targets, model.feature_map
    for rows in feature_map.pieces(X):
        features = feature_map.encode(rows)
        pairs = zip(
            outputs, targets.additive(model.predictions(features)).T, strict=True
        )
        ends = [output.around(own, features, coverage) for output, own in pairs]
        doubt = _doubt_of_trends(model, rows, features)
        pieces.append(np.stack(ends, axis=-1) + doubt[:, None] * _SIDES)
    both = np.concatenate(pieces).clip(*np.transpose([one.limits for one in outputs]))
    # Rounding must not move an end past the value that targets pile up at.
    return targets.predictions(both + 1e-12 * _SIDES) if targets.is_logged else both


def _doubt_of_trends(model: FittedModel, rows: Any, features: Any) -> NDArray:
    """Past the last date a trend may stop, or go on. Return how far that takes it.

    Its pace is that of the row's own prediction, from the first date to the last.
    """
    doubt, encoder = (
        np.zeros((rows.shape[0], model.targets.n_outputs)),
        model.feature_map.encoder,
    )
    for column, feature, date in encoder.trends if encoder else ():
        spans = (rows.columns[column] - date.end) / (date.end - date.start)
        if len(later := np.flatnonzero(spans > 0)):
            at_ends, moved = [], features[later]
            for days in (0, (date.end - date.start) / DAY):
                moved[:, feature] = days
                at_ends.append(model.targets.additive(model.predictions(moved)))
            doubt[later] += np.abs(at_ends[1] - at_ends[0]) * spans[later, None]
    return doubt


def label_scores(model: FittedModel[ClassTargets], X: Any, y: Any) -> NDArray:
    """Return the chance that each label is wrong, with shape (n_rows, n_questions)."""
    targets = model.targets
    logs = targets.log_probabilities(model.outputs_for(X))
    labels, is_known = known_labels(targets.classes, y, logs)
    if (labels.ndim == 2) != targets.multilabel:
        targets.positions(labels)  # Raises, and names the shape that it takes.
    return chances_of_error(model.summary.label_noise, logs, labels, is_known)


def known_labels(classes: NDArray, y: Any, logs: NDArray) -> tuple[NDArray, NDArray]:
    """Return y as positions in `classes`, or as 0 and 1, and mark the rows that are."""
    labels = check_labels(y)
    check_consistent_length(logs, labels)
    if labels.ndim == 2:
        check_same_shape(logs, labels)
        return labels, np.ones(len(labels), dtype=bool)
    found, unknown = positions_among(classes, labels)
    # One unknown label is a typo. Several, and no known one, are another encoding.
    if found.max() < 0 and len(unknown) > 1:
        raise ValueError(
            f"y holds {brief(unknown)}, and none is among the classes "
            f"{brief(classes.tolist())}."
        )
    return found.clip(0), found >= 0


def chances_of_error(
    noise: Sequence[LabelNoise], logs: NDArray, labels: NDArray, is_known: NDArray
) -> NDArray:
    pairs = zip(noise, questions(logs, labels), strict=True)
    chances = [
        own.chances_of_error(own.true_chances(asked), answers)
        for own, (asked, answers) in pairs
    ]
    return np.where(is_known[:, None], np.column_stack(chances), 1.0)
