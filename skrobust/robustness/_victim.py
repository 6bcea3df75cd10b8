"""A fitted model and some rows, ready to be differentiated."""

import copy
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from scipy import sparse
from sklearn.utils import check_consistent_length, gen_batches
from torch import Tensor, nn

from skrobust import _labels
from skrobust._base import BaseMLP
from skrobust._classifier import WDROClassifier
from skrobust._training._rows import rows_per_block
from skrobust._validation import check_numeric_target, check_same_shape
from skrobust._wrappers import unwrap
from skrobust.nn import CrossEntropyLoss
from skrobust.robustness._cells import Cells


class Victim:
    """The last step of an estimator, its inputs, and the unit that each moves in.

    A torch module counts as a classifier that maps rows to one logit a class.
    """

    def __init__(
        self, estimator: Any, X: Any, y: Any, scale: Any, columns: Any, reference: Any
    ) -> None:
        unwrapped = unwrap(estimator)
        self.model, self.behind_preprocessing = (
            unwrapped.model,
            bool(unwrapped.preprocessing),
        )
        if not isinstance(self.model, (BaseMLP, nn.Module)):
            raise TypeError(
                f"{type(self.model).__name__} has no gradients to follow. This takes "
                "skrobust's estimators and torch modules; corruptions take any model."
            )
        X = _dense(unwrapped.inputs(X))
        check_consistent_length(X, y)
        if isinstance(self.model, BaseMLP):
            self.module = self.model.to_torch(*self.model._prediction_placement())
            self.features = self.model._check_features(X, reset=False)
        else:
            self.module = copy.deepcopy(self.model).eval()
            self.features = Cells(X, range(np.shape(X)[1])).values
        self.module.requires_grad_(False)
        self._like = next(self.module.parameters())
        self.cells = Cells(X, columns, scale)
        if isinstance(scale, str) and scale == "std":
            reference = (
                None if reference is None else _dense(unwrapped.inputs(reference))
            )
            unit = self.cells.statistic(np.nanstd, reference)
        else:
            unit = self.cells.per_column(scale, "scale")
        self.unit = self._like.new_zeros(self.features.shape[1], *unit.shape[1:])
        self.unit[self.cells.positions] = torch.tensor(unit).to(self._like)
        self.multilabel = getattr(self.model, "_multilabel", False)
        self.is_classifier = isinstance(self.model, (WDROClassifier, nn.Module))
        self._target = self._encode(y)

    def _encode(self, y: Any) -> NDArray:
        """Return targets in the shape of the module's outputs."""
        output = self.module(self._tensor(self.features[:1]))
        if not self.is_classifier:
            target = check_numeric_target(y)
            check_same_shape(np.empty((len(target), output.shape[1])), target)
            return target
        if output.ndim != 2 or output.shape[1] < 2:
            raise ValueError(
                "The model must give one logit for each of two or more classes, but a "
                f"row gets shape {tuple(output.shape[1:])}."
            )
        classes = getattr(self.model, "classes_", np.arange(output.shape[1]))
        target = _labels.encode(_labels.check_labels(y), classes, self.multilabel)
        return np.column_stack([~target, target]) if target.shape[1] == 1 else target

    def blocks(self) -> Iterator[tuple[Tensor, Tensor]]:
        """Yield the rows and their targets, in pieces that fit in memory."""
        size = rows_per_block(self.features.shape[1:])
        for rows in gen_batches(len(self._target), size):
            yield self._tensor(self.features[rows]), self._tensor(self._target[rows])

    def log_loss(self, X: Tensor, target: Tensor) -> Tensor:
        return CrossEntropyLoss(multilabel=self.multilabel)(self.module(X), target)

    def damage(self, X: Tensor, target: Tensor) -> Tensor:
        """Return what an attack raises: minus the margin, or a regressor's error.

        Unlike the log loss, the margin keeps its gradient on confident rows.
        """
        output = self.module(X)
        if not self.is_classifier:
            return (output - target).abs().sum(dim=1)
        if self.multilabel:
            return (output * (1 - 2 * target)).amax(dim=1)
        rival = output.masked_fill(target.bool(), -torch.inf).amax(dim=1)
        return rival - (output * target).sum(dim=1)

    def _tensor(self, values: Any) -> Tensor:
        return torch.from_numpy(np.array(values, order="C")).to(self._like)


def _dense(X: Any) -> Any:
    if sparse.issparse(X):
        raise TypeError(
            "The model's inputs are sparse, and a perturbation would fill every cell. "
            "Pass dense rows; in a Pipeline, have the encoder give dense output."
        )
    return X
