"""The maps from a user's y to a network's targets, and from its outputs back."""

import math
from dataclasses import dataclass
from typing import Any, ClassVar, Self, TypeAlias

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from skrobust._checks import brief
from skrobust._table.labels import check_labels
from skrobust._table.sample import Sample, to_tensor
from skrobust._table.statistics import center_and_deviation
from skrobust._table.validation import check_numeric_target
from skrobust.nn import ClassLogits, Link, Loss, OutputScaler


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

    @property
    def n_outputs(self) -> int:
        return len(self.center)

    def read(self, y: Any) -> NDArray:
        """Return y in its own units, with shape (n_rows, n_outputs)."""
        y = check_numeric_target(y)
        if y.shape[1] != self.n_outputs:
            raise ValueError(
                f"y has {y.shape[1]} outputs, but the model has {self.n_outputs}."
            )
        return y

    def scaled(self, y: NDArray) -> Tensor:
        return torch.from_numpy((y - self.center) / self.scale)

    def predictions(self, outputs: Tensor) -> NDArray:
        """Return what outputs stand for, with shape (n_rows, n_outputs)."""
        return self.center + self.scale * self.link.inverse(outputs).numpy()

    def to_module(self) -> OutputScaler:
        center, scale = to_tensor(self.center), to_tensor(self.scale)
        return OutputScaler(center, scale, False, self.link)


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
        present, inverse = np.unique(labels, return_inverse=True)
        position = {label: index for index, label in enumerate(classes)}
        if unknown := [label for label in present.tolist() if label not in position]:
            raise ValueError(
                f"y holds {brief(unknown)}, which are not among the classes "
                f"{brief(classes)}."
            )
        return np.array([position[label] for label in present.tolist()])[inverse]

    def weighted(self, sample: Sample) -> Sample:
        """Return the rows with the weights that they have in the loss."""
        if (self.class_weight == 1).all():
            return sample
        weight = self.class_weight[sample.y]
        if not weight.any():
            raise ValueError("class_weight is zero for every class in y.")
        weight = weight if sample.weight is None else weight * sample.weight
        return sample._replace(weight=weight).without_zero_weights()

    def indicators(self, positions: Tensor) -> Tensor:
        """Return one truth value a logit."""
        if self.multilabel:
            return positions
        logits = torch.arange(self.n_outputs, device=positions.device)
        return positions[:, None] == logits + (self.n_outputs == 1)

    def likeliest(self, chances: Tensor) -> Tensor:
        """Undo `indicators`, which may have been softened."""
        if not self.has_independent_logits:
            return chances.argmax(dim=1)
        return (chances if self.multilabel else chances[:, 0]).gt(0.5).long()

    def log_probabilities(self, logits: Tensor) -> Tensor:
        """Return one column a class, or a label."""
        if self.multilabel:
            return torch.nn.functional.logsigmoid(logits)
        return self.to_module()(logits).log_softmax(dim=1)

    def predictions(self, logits: Tensor, cut: float = 0.0) -> NDArray:
        """Return the labels. An independent logit says yes above `cut`."""
        if not self.has_independent_logits:
            return self.classes[logits.argmax(dim=1).numpy()]
        # At a threshold of its own, scikit-learn gives a tie to the second class.
        yes = (logits >= cut if cut else logits > 0).long().numpy()
        return yes if self.multilabel else self.classes.take(yes[:, 0], mode="clip")

    def to_module(self) -> ClassLogits:
        return ClassLogits(len(self.classes))


TargetMap: TypeAlias = NumericTargets | ClassTargets
