"""What a model remembers of its training."""

from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from skrobust._model.uncertainty.intervals import Intervals
from skrobust._model.uncertainty.label_noise import LabelNoise
from skrobust._model.uncertainty.noise import NoiseProfile
from skrobust._model.uncertainty.outcomes import Outcomes
from skrobust._table.histograms import Histograms
from skrobust._table.related.groups import TrainingGroups
from skrobust._table.related.sketch import RowSketch
from skrobust._table.sample import Matrix, Sample


@dataclass(frozen=True)
class Coverage:
    """`columns` has an entry for each feature of a row, or each channel of an image.

    "low" and "high" are the range, which is NaN without a value, and "blank" marks
    those that held a blank, and "blank_rows" counts them unless 0.2.0 began the fit.
    "rows" counts the rows of all calls, and "encoded_rows" those of the first, which
    fixed the encoder's levels and dates.
    """

    #: None if training had no weights.
    largest_weight: float | None = None
    columns: dict[str, Any] = field(default_factory=dict)
    groups: TrainingGroups | None = None

    @classmethod
    def of(
        cls, sample: Sample, groups: TrainingGroups | None, earlier: Self | None
    ) -> Self:
        """`sample` holds features. `earlier` covers the calls before this one."""
        weights = [earlier.largest_weight if earlier else None]
        weights.append(None if sample.weight is None else float(sample.weight.max()))
        low, high, blank = _extremes(sample.X)
        blank_rows: Any = count_blanks(sample.X) if blank.any() else 0
        low, high = -_rounded_up(-low), _rounded_up(high)
        rows = encoded_rows = len(sample.y)
        if earlier and (before := earlier.columns):
            low, high = np.fmin(low, before["low"]), np.fmax(high, before["high"])
            blank |= before["blank"]
            rows, encoded_rows = rows + before["rows"], before["encoded_rows"]
            blank_rows = (
                blank_rows + before["blank_rows"] if "blank_rows" in before else None
            )
        if earlier and earlier.groups:
            groups = earlier.groups.joined(groups) if groups else earlier.groups
        columns: dict[str, Any] = {"low": low, "high": high, "blank": blank}
        columns |= {} if blank_rows is None else {"blank_rows": blank_rows}
        counts = {"rows": rows, "encoded_rows": encoded_rows}
        return cls(max(filter(None, weights), default=None), columns | counts, groups)

    def excursions(self, features: Matrix) -> NDArray:
        """Count the rows that are below the range, above it, and newly blank.

        The result has shape (3, n_features).
        """
        low, high, blank = (self.columns[name] for name in ("low", "high", "blank"))
        if isinstance(features, np.ndarray):
            values = features.reshape(*features.shape[:2], -1)
            marks = values < low[:, None], values > high[:, None], np.isnan(values)
            counts = np.array([mark.any(axis=2).sum(axis=0) for mark in marks])
        else:
            values, where, width = features.data, features.indices, features.shape[1]
            marks = values < low[where], values > high[where], np.isnan(values)
            counts = np.array([np.bincount(where[m], minlength=width) for m in marks])
            zeros = features.shape[0] - np.bincount(where, minlength=width)
            counts[:2] += zeros * np.array([low > 0, high < 0])
        counts[2, blank] = 0
        return counts


def count_blanks(features: Matrix) -> NDArray:
    """Count the rows in which each feature is blank."""
    if isinstance(features, np.ndarray):
        return (
            np.isnan(features).reshape(*features.shape[:2], -1).any(axis=2).sum(axis=0)
        )
    return np.bincount(
        features.indices[np.isnan(features.data)], minlength=features.shape[1]
    )


def _extremes(features: Matrix) -> tuple[NDArray, NDArray, NDArray]:
    """Return each column's least and greatest value, and whether it has a blank."""
    if isinstance(features, np.ndarray):
        axes = (0, *range(2, features.ndim))
        low, high = (f.reduce(features, axes).astype(float) for f in (np.fmin, np.fmax))
        return low, high, np.isnan(features.min(axes))
    (n_rows, width), where = features.shape, features.indices
    values = features.data.astype(float, copy=False)
    low = np.where(np.bincount(where, minlength=width) < n_rows, 0, np.nan)
    high = low.copy()
    np.fmin.at(low, where, values)
    np.fmax.at(high, where, values)
    return low, high, np.bincount(where[np.isnan(values)], minlength=width) > 0


@np.errstate(over="ignore")
def _rounded_up(values: NDArray) -> NDArray:
    """Round to float32, which halves what a wide model saves of its ranges."""
    near = values.astype(np.float32)
    return np.where(near < values, np.nextafter(near, np.inf), near)


@dataclass(frozen=True)
class Moments:
    """Unweighted means over a regressor's training rows, in the network's units."""

    risk: float
    #: The risk of the outputs `constant`: the targets' median, quantile or mean.
    constant_risk: float
    constant: NDArray
    mean_squared_input: float
    mean_squared_target: NDArray
    weighted: bool
    radius_was_searched: bool
    threshold_was_fitted: bool


@dataclass(frozen=True)
class TrainingSummary:
    """What reports, flags and intervals need. A classifier has no moments."""

    radius: float | None
    n_rows: int
    sketch: RowSketch
    moments: Moments | None = None
    noise: NoiseProfile | None = None
    coverage: Coverage = field(default_factory=Coverage)
    #: One for each output, if rows were held out.
    intervals: tuple[Intervals, ...] = ()
    #: One for each question that a classifier answers: one, or one for each label.
    label_noise: tuple[LabelNoise, ...] = ()
    #: Of the features, over all calls. None for images, and from older releases.
    histograms: Histograms | None = None
    #: None unless the last call held rows out.
    outcomes: Outcomes | None = None


@dataclass(frozen=True)
class Progress:
    """How far training has come, and what it needs to go on."""

    steps: int = 0
    rows_seen: int = 0
    n_iter: int = 0
    losses: list[float] = field(default_factory=list)
    best_loss: float | None = None
    validation_scores: list[float] | None = None
    best_validation_score: float | None = None
    #: skorch's history, and the arrays of the optimizer and the criterion.
    epochs: list[dict[str, Any]] = field(default_factory=list)
    optimizer: dict[str, Any] = field(default_factory=dict)
    criterion: dict[str, Any] = field(default_factory=dict)
    #: The learning rate and the schedulers' states, if callbacks set the rate.
    rate: dict[str, Any] = field(default_factory=dict)

    def after(self, earlier: Self) -> Self:
        """Put earlier curves ahead of this call's. That uses `earlier` up."""
        best, scores = self.best_loss, earlier.validation_scores
        if best is not None and earlier.best_loss is not None:
            best = min(best, earlier.best_loss)
        best_score = earlier.best_validation_score
        if self.validation_scores is not None:
            scores = (scores or []) + self.validation_scores
            best_score = max(self.validation_scores)
        # In place, so that a long stream takes linear time.
        earlier.losses.extend(self.losses)
        joined = replace(self, losses=earlier.losses, best_loss=best)
        return replace(
            joined, validation_scores=scores, best_validation_score=best_score
        )
