"""The maps from a user's y to a network's targets, and from its outputs back."""

import math
from dataclasses import dataclass
from typing import Any, ClassVar, Self, TypeAlias

import numpy as np
from numpy.typing import NDArray
from scipy.special import log_expit, log_softmax

from skrobust._arrays import Array
from skrobust._checks import brief
from skrobust._loss.base import Link, LogLink, Loss
from skrobust._model.losses import on_arrays
from skrobust._model.module import with_pullback
from skrobust._table.sample import Sample
from skrobust._table.settle.targets import as_classes
from skrobust._table.statistics import center_and_deviation
from skrobust._table.validation import check_labels, check_numeric_target


@dataclass(frozen=True)
class NumericTargets:
    """A regressor's targets.

    `spread` is a robust deviation of each in its own units, whether or not they are
    scaled.
    """

    center: NDArray
    scale: NDArray
    spread: NDArray
    link: Link
    #: Whether the loss compares outputs with the targets' logarithms. A loss that has a
    #: link of its own takes the targets themselves.
    is_logged: bool = False

    is_classifier: ClassVar[bool] = False

    @classmethod
    def fit(cls, sample: Sample, loss: Loss, standardize: bool) -> Self:
        """Scale as far as the loss's valid targets stay valid."""
        y, weight = sample.y, sample.weight
        center, spread = np.transpose([center_and_deviation(c, weight) for c in y.T])
        zeros, ones = np.zeros_like(center), np.ones_like(center)
        if standardize and loss.target_range == (-math.inf, math.inf):
            return cls(center, spread, spread, loss.link)
        if standardize and loss.target_range == (0, math.inf):
            # Counts keep their zero, and under the log link 0 predicts their mean.
            mean = np.average(y, axis=0, weights=weight)
            return cls(zeros, np.where(mean > 0, mean, 1.0), spread, loss.link)
        return cls(zeros, ones, spread, loss.link)

    def logged(self) -> Self:
        """Return it under the log link. An output of 0 still predicts the centre."""
        scale = np.where(self.center > 0, self.center, 1.0)
        return type(self)(np.zeros_like(scale), scale, self.spread, LogLink(), True)

    @property
    def n_outputs(self) -> int:
        return len(self.center)

    @property
    def unit(self) -> NDArray:
        """What an output of 1 stands for, on the scale of `additive`."""
        return np.ones_like(self.scale) if self.is_logged else self.scale

    def additive(self, y: NDArray) -> NDArray:
        """Return targets or predictions on the scale on which noise is judged."""
        return self.scaled(y) if self.is_logged else y

    def read(self, y: Any) -> NDArray:
        """Return y in its own units, with shape (n_rows, n_outputs)."""
        y = check_numeric_target(y)
        if y.shape[1] != self.n_outputs:
            raise ValueError(
                f"y has {y.shape[1]} outputs, but the model has {self.n_outputs}."
            )
        return y

    @np.errstate(over="ignore")
    def scaled(self, y: NDArray) -> NDArray:
        scaled = (y - self.center) / self.scale
        return self.link(scaled) if self.is_logged else scaled

    @np.errstate(over="ignore")
    def predictions(self, outputs: NDArray) -> NDArray:
        """Return what outputs stand for, with shape (n_rows, n_outputs)."""
        return self.center + self.scale * on_arrays(self.link).inverse(outputs)

    @np.errstate(over="ignore")
    def prediction_slopes(self, outputs: NDArray) -> NDArray:
        """Return each prediction's derivative in its output."""
        if type(self.link) is Link:
            return self.scale * np.ones_like(outputs)
        if type(self.link) is LogLink:
            return self.scale * np.exp(outputs)
        _, pullback = with_pullback(self.link.inverse, outputs)
        return self.scale * pullback(np.ones_like(outputs))


@dataclass(frozen=True)
class ClassTargets:
    """A classifier's labels. Two classes share one logit, the second's.

    A row's label is kept as its position in `classes` or, if `multilabel`, as a row of
    0 and 1.
    """

    classes: NDArray
    multilabel: bool
    class_weight: NDArray

    is_classifier: ClassVar[bool] = True

    @property
    def n_outputs(self) -> int:
        return len(self.classes) if len(self.classes) > 2 or self.multilabel else 1

    @property
    def has_independent_logits(self) -> bool:
        """Whether each logit answers a yes-or-no question of its own."""
        return self.multilabel or self.n_outputs == 1

    def read(self, y: Any) -> NDArray:
        return self.positions(check_labels(y))

    def positions(self, labels: NDArray) -> NDArray:
        """Return checked labels in the form that they are kept in."""
        classes = self.classes.tolist()
        if labels.shape[1:] != ((len(classes),) if self.multilabel else ()):
            several = f"{len(classes)} columns of labels"
            raise ValueError(
                f"The model takes {several if self.multilabel else 'one label a row'}, "
                f"but y has shape {labels.shape}."
            )
        if self.multilabel:
            return labels.astype(bool)
        positions, unknown = positions_among(self.classes, labels)
        if unknown:
            raise ValueError(
                f"y holds {brief(unknown)}, which are not among the classes "
                f"{brief(classes)}."
            )
        return positions

    def weighted(self, sample: Sample) -> Sample:
        """Return the rows with the weights that they have in the loss."""
        if (self.class_weight == 1).all():
            return sample
        weight = self.class_weight[sample.y]
        if not weight.any():
            raise ValueError("class_weight is zero for every class in y.")
        weight = weight if sample.weight is None else weight * sample.weight
        return sample._replace(weight=weight).without_zero_weights()

    def indicators(self, positions: NDArray) -> NDArray:
        """Return one truth value a logit."""
        if self.multilabel:
            return positions
        return positions[:, None] == np.arange(self.n_outputs) + (self.n_outputs == 1)

    def likeliest(self, chances: Array) -> Array:
        """Undo `indicators`, which may have been softened."""
        if not self.has_independent_logits:
            return chances.argmax(axis=1)
        return 1 * ((chances if self.multilabel else chances[:, 0]) > 0.5)

    @np.errstate(all="ignore")
    def log_probabilities(self, outputs: NDArray) -> NDArray:
        """Return one column a class, or a label."""
        if self.multilabel:
            return log_expit(outputs)
        if self.n_outputs == 1:  # Of two classes, the first one's logit is 0.
            both = np.hstack([np.zeros_like(outputs), outputs])
            outputs = both[:, : len(self.classes)]
        return log_softmax(outputs, axis=1)

    def predictions(self, outputs: NDArray, cut: float = 0.0) -> NDArray:
        """Return the labels. An independent logit says yes above `cut`."""
        if not self.has_independent_logits:
            return self.classes[outputs.argmax(axis=1)]
        # At a threshold of its own, scikit-learn gives a tie to the second class.
        yes = (outputs >= cut if cut else outputs > 0).astype(np.int64)
        return yes if self.multilabel else self.classes.take(yes[:, 0], mode="clip")


TargetMap: TypeAlias = NumericTargets | ClassTargets


def positions_among(classes: NDArray, labels: NDArray) -> tuple[NDArray, list[Any]]:
    """Return each label's position or -1, and the distinct labels that have none."""
    position = {label: index for index, label in enumerate(classes.tolist())}
    present, inverse = np.unique(as_classes(labels, classes), return_inverse=True)
    found = np.array([position.get(label, -1) for label in present.tolist()])
    return found[inverse], present[found < 0].tolist()
