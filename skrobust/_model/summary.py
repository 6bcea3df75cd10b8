"""What a model remembers of its training."""

from dataclasses import dataclass, field, replace
from typing import Any, Self

from numpy.typing import NDArray

from skrobust._model.coverage import Coverage
from skrobust._model.intervals import Intervals
from skrobust._model.label_noise import LabelNoise
from skrobust._model.noise import NoiseProfile
from skrobust._table.related.sketch import RowSketch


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
    coverage: Coverage | None = None
    #: One for each output, if rows were held out.
    intervals: tuple[Intervals, ...] = ()
    #: One for each question that a classifier answers: one, or one for each label.
    label_noise: tuple[LabelNoise, ...] = ()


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
