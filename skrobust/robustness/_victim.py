"""A fitted model and some rows, ready to be differentiated."""

import copy
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from scipy import sparse
from sklearn.utils import check_consistent_length, gen_batches
from torch import Tensor, nn

from skrobust._estimators.base import BaseMLP, fitted_model
from skrobust._estimators.wrappers import unwrap
from skrobust._model.targets import ClassTargets
from skrobust._table.sample import rows_per_block, tensor_blocks
from skrobust.nn import CrossEntropyLoss
from skrobust.robustness._cells import Cells, ModelInput


class Victim:
    """The last step of an estimator, its inputs, and the unit that each moves in.

    A torch module counts as a classifier that maps rows to one logit a class.
    """

    def __init__(
        self, estimator: Any, X: Any, y: Any, scale: Any, columns: Any, reference: Any
    ) -> None:
        unwrapped = unwrap(estimator)
        self.estimator = last = unwrapped.estimator
        self.behind_preprocessing = bool(unwrapped.preprocessing)
        if not isinstance(last, (BaseMLP, nn.Module)):
            raise TypeError(
                f"{type(last).__name__} has no gradients to follow. This takes "
                "skrobust's estimators and torch modules; corruptions take any model."
            )
        X = _dense(unwrapped.inputs(X))
        check_consistent_length(X, y)
        if isinstance(last, BaseMLP):
            model = fitted_model(last)
            feature_map, self.targets = model.feature_map, model.targets
            self._rows, self._encode = feature_map.reader.read(X), feature_map.encode
            sources = np.where(feature_map.is_number, feature_map.sources, -1)
            X = ModelInput(X, feature_map.reader)
            last_layer = model.targets.to_module()
            self._forward = lambda cells: last_layer(model.forward(cells))
        else:
            module = copy.deepcopy(last).eval()
            like = next(module.parameters())
            self._rows = Cells(X, range(np.shape(X)[1])).values
            self._encode, sources = lambda rows: rows, np.arange(self._rows.shape[1])
            self._forward = lambda cells: module(cells.to(like)).cpu().double()
        self.cells = Cells(X, columns, scale)
        cell_of_column = {column: cell for cell, column in enumerate(sources.tolist())}
        #: Where the chosen columns stand among the cells that the model reads.
        self.places = [cell_of_column[column] for column in self.cells.positions]
        if isinstance(scale, str) and scale == "std":
            reference = (
                None if reference is None else _dense(unwrapped.inputs(reference))
            )
            unit = self.cells.statistic(np.nanstd, reference)
        else:
            unit = self.cells.per_column(scale, "scale")
        self.unit = torch.from_numpy(np.zeros((len(sources), *unit.shape[1:])))
        self.unit[self.places] = torch.from_numpy(unit).double()
        output = self._forward(*next(tensor_blocks(self._encode(self._rows[:1]))))
        if isinstance(last, nn.Module):
            classes = np.arange(output.shape[-1])
            self.targets = ClassTargets(classes, False, np.ones(len(classes)))
        if self.targets.is_classifier and (output.ndim != 2 or output.shape[1] < 2):
            raise ValueError(
                "The model must give one logit for each of two or more classes, but a "
                f"row gets shape {tuple(output.shape[1:])}."
            )
        self._labels = self.targets.read(y)

    def blocks(self) -> Iterator[tuple[Tensor, Tensor]]:
        """Yield the rows, and targets in the outputs' shape, in bounded pieces."""
        size = rows_per_block([self.targets.n_outputs])
        for rows in gen_batches(len(self._labels), size):
            cells = self._encode(self._rows[rows])
            for X, labels in tensor_blocks(cells, self._labels[rows]):
                if labels.ndim == 1:
                    labels = nn.functional.one_hot(labels, len(self.targets.classes))
                yield X, labels.double()

    def log_loss(self, X: Tensor, target: Tensor) -> Tensor:
        return CrossEntropyLoss(multilabel=self.targets.multilabel)(
            self._forward(X), target
        )

    def damage(self, X: Tensor, target: Tensor) -> Tensor:
        """Return what an attack raises: minus the margin, or a regressor's error.

        Unlike the log loss, the margin keeps its gradient on confident rows.
        """
        output = self._forward(X)
        if not self.targets.is_classifier:
            return (output - target).abs().sum(dim=1)
        if self.targets.multilabel:
            return (output * (1 - 2 * target)).amax(dim=1)
        rival = output.masked_fill(target.bool(), -torch.inf).amax(dim=1)
        return rival - (output * target).sum(dim=1)


def _dense(X: Any) -> Any:
    if sparse.issparse(X):
        raise TypeError(
            "The model's inputs are sparse, and a perturbation would fill every cell. "
            "Pass dense rows; in a Pipeline, have the encoder give dense output."
        )
    return X
