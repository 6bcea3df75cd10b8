"""A fitted model and some rows, ready to be differentiated."""

import copy
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from sklearn.utils import check_consistent_length, gen_batches

from skrobust._estimators.base import BaseMLP, fitted_model
from skrobust._estimators.wrappers import unwrap
from skrobust._loss.classification import CrossEntropyLoss
from skrobust._model.module import is_module, with_pullback
from skrobust._model.targets import ClassTargets, TargetMap
from skrobust._table.sample import dense_blocks, rows_per_block
from skrobust.robustness._columns import ModelInput, NumberColumns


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
        if not (isinstance(last, BaseMLP) or is_module(last)):
            raise TypeError(
                f"{type(last).__name__} has no gradients to follow. This takes "
                "skrobust's estimators and torch modules; corruptions take any model."
            )
        X = _dense(unwrapped.inputs(X))
        check_consistent_length(X, y)
        self.targets: TargetMap
        if isinstance(last, BaseMLP):
            model = fitted_model(last)
            feature_map, self.targets = model.feature_map, model.targets
            self._rows, self._encode = feature_map.reader.read(X), feature_map.encode
            sources = np.where(feature_map.is_number, feature_map.sources, -1)
            X = ModelInput(X, feature_map.reader)
            self._forward = model.outputs_and_pullback
            shape = getattr(self.targets, "classes", np.empty(0)).shape
        else:
            module = copy.deepcopy(last).eval()
            like = next(module.parameters())
            self._rows = NumberColumns(X, range(np.shape(X)[1])).values
            self._encode, sources = lambda rows: rows, np.arange(self._rows.shape[1])
            self._forward = partial(with_pullback, lambda rows: module(rows.to(like)))
            shape = self._forward(self._rows[:1])[0].shape[1:]
            classes = np.arange(np.prod(shape, dtype=int))
            self.targets = ClassTargets(classes, False, np.ones(len(classes)))
        if self.targets.is_classifier and (len(shape) != 1 or shape[0] < 2):
            raise ValueError(
                "The model must give one logit for each of two or more classes, but a "
                f"row gets shape {shape}."
            )
        self._labels = self.targets.read(y)

        self.columns = NumberColumns(X, columns, scale)
        place_of_column = {
            column: place for place, column in enumerate(sources.tolist())
        }
        #: Where the chosen columns stand among the features that the model reads.
        self.places = [place_of_column[column] for column in self.columns.positions]
        if isinstance(scale, str) and scale == "std":
            if reference is not None:
                reference = _dense(unwrapped.inputs(reference))
            unit = self.columns.statistic(np.nanstd, reference)
        else:
            unit = self.columns.per_column(scale, "scale")
        self.unit = np.zeros((len(sources), *unit.shape[1:]))
        self.unit[self.places] = unit

    def blocks(self) -> Iterator[tuple[NDArray, ...]]:
        """Yield the rows' features and their labels, in bounded pieces."""
        size = rows_per_block([self.targets.n_outputs])
        for rows in gen_batches(len(self._labels), size):
            yield from dense_blocks(self._encode(self._rows[rows]), self._labels[rows])

    def log_loss_gradient(self, X: NDArray, labels: NDArray) -> NDArray:
        logits, pullback = self._forward(X)
        loss = CrossEntropyLoss(multilabel=labels.ndim == 2)
        return pullback(loss.gradient(logits, _truths(labels, logits))) * self.unit

    def damage(self, X: NDArray, labels: NDArray) -> tuple[NDArray, NDArray]:
        """Return what an attack raises, and its gradient for each `unit`.

        That is a regressor's error, or minus a classifier's margin. Unlike the log
        loss, the margin keeps its gradient on confident rows.
        """
        outputs, pullback = self._forward(X)
        if not isinstance(self.targets, ClassTargets):
            errors = self.targets.predictions(outputs) - labels
            slopes = np.sign(errors) * self.targets.prediction_slopes(outputs)
            return np.abs(errors).sum(axis=1), pullback(slopes) * self.unit
        truths, positions = _truths(labels, outputs), np.arange(outputs.shape[1])
        if labels.ndim == 2 or len(positions) == 1:
            signs = 1 - 2 * truths
            slopes = signs * (positions == (signs * outputs).argmax(axis=1)[:, None])
        else:
            rival = np.where(truths, -np.inf, outputs).argmax(axis=1)
            slopes = (positions == rival[:, None]) - truths
        return (slopes * outputs).sum(axis=1), pullback(slopes) * self.unit


def _truths(labels: NDArray, logits: NDArray) -> NDArray:
    """Return 0 or 1 for each logit. A lone one is the second class's."""
    if labels.ndim == 2 or logits.shape[1] == 1:
        return labels.reshape(logits.shape).astype(float)
    return (labels[:, None] == np.arange(logits.shape[1])).astype(float)


def _dense(X: Any) -> Any:
    if sparse.issparse(X):
        raise TypeError(
            "The model's inputs are sparse, and a perturbation would fill every cell. "
            "Pass dense rows; in a Pipeline, have the encoder give dense output."
        )
    return X
