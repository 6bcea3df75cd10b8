"""The model that a report is about, found inside its wrappers."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.special import logit
from sklearn.base import is_classifier
from sklearn.model_selection import FixedThresholdClassifier, TunedThresholdClassifierCV
from sklearn.utils import gen_batches
from sklearn.utils.validation import check_is_fitted
from torch import Tensor

from skrobust._base import BaseMLP
from skrobust._labels import check_labels
from skrobust._sample import Matrix
from skrobust._training._rows import rows_per_block
from skrobust._wrappers import Unwrapped, unwrap

_THRESHOLDED = (FixedThresholdClassifier, TunedThresholdClassifierCV)


def look_inside(estimator: Any) -> tuple[Unwrapped, Any]:
    """Return our estimator with its preprocessing, and any threshold wrapper."""
    found, wrapper = unwrap(estimator), None
    if isinstance(found.model, _THRESHOLDED):
        wrapper = found.model
        inner = unwrap(getattr(wrapper, "estimator_", wrapper.estimator))
        found = Unwrapped(inner.model, found.preprocessing + inner.preprocessing)
    if not isinstance(found.model, BaseMLP):
        raise TypeError(
            f"The report cannot see through {type(found.model).__name__}. It takes "
            "RobustMLPRegressor and WDROClassifier, alone or at the end of a "
            "Pipeline, a refitted search, a FrozenEstimator or a fixed or tuned "
            "threshold."
        )
    return found, wrapper


class Subject:
    """A fitted model, differentiable in its own inputs.

    Distances count each input column in `unit`s: its scale times its mobility.
    """

    def __init__(self, estimator: Any) -> None:
        self.estimator = estimator
        self.unwrapped, self._wrapper = look_inside(estimator)
        self.model = model = self.unwrapped.model
        check_is_fitted(model)
        self.module = model.to_torch(*model._prediction_placement()).requires_grad_(
            False
        )
        self._like = next(self.module.parameters())
        mobility = model._objective_arguments["mobility"]
        n_columns = model.n_features_in_
        self.mobility = (
            np.ones(n_columns) if mobility is None else mobility.ravel()[:n_columns]
        )
        self.column_units = model._input_scaling.scale * self.mobility
        self.unit = self.tensor(model._input_scaling.along_columns(self.column_units))

    @property
    def space(self) -> str:
        """Say in which space norms and radii are measured."""
        inputs = (
            "the inputs of the Pipeline's last step"
            if self.unwrapped.preprocessing
            else "X"
        )
        scaled = self.model._input_scaling.fills_blanks
        return f"{inputs}, {'after the model scales it' if scaled else 'unscaled'}"

    def features(self, X: Any) -> Matrix:
        return self.model._check_features(self.unwrapped.inputs(X), reset=False)

    def labels(self, y: Any) -> NDArray:
        if not is_classifier(self.model):
            raise TypeError(
                f"This needs a classifier, not a {type(self.model).__name__}."
            )
        return check_labels(y)

    def blocks(
        self, features: Matrix, *others: NDArray
    ) -> Iterator[tuple[Tensor, ...]]:
        """Yield dense rows, and the same rows of other arrays, in bounded pieces."""
        size = rows_per_block(features.shape[1:])
        for rows in gen_batches(features.shape[0], size):
            X = (
                features[rows]
                if isinstance(features, np.ndarray)
                else features[rows].toarray()
            )
            yield tuple(map(self.tensor, (X, *(other[rows] for other in others))))

    def tensor(self, values: NDArray) -> Tensor:
        return torch.from_numpy(np.array(values, order="C")).to(self._like)

    def logit_cut(self, threshold: float | None, X: Any) -> float:
        """Return the logit above which the second class, or a label, is predicted."""
        if threshold is not None:
            if self.model.n_outputs_ > 1 and not self.model._multilabel:
                raise ValueError(
                    "threshold needs two classes, and the model has "
                    f"{len(self.model.classes_)}."
                )
            return float(logit(threshold))
        wrapper = self._wrapper
        if wrapper is None:
            return 0.0
        fixed = isinstance(wrapper, FixedThresholdClassifier)
        level = wrapper.threshold if fixed else wrapper.best_threshold_
        if isinstance(level, str):
            return 0.0
        cut = float(
            level if wrapper.response_method == "decision_function" else logit(level)
        )
        if fixed:
            return -cut if wrapper.pos_label == self.model.classes_[0] else cut
        # Which class a tuned threshold is for is private, so its answers must tell.
        logits = self.model.decision_function(self.unwrapped.inputs(X))
        second = self.estimator.predict(X) == self.model.classes_[1]
        return min(cut, -cut, key=lambda c: np.sum((logits >= c) != second))

    def column_names(self) -> list[str]:
        names = getattr(self.model, "feature_names_in_", None)
        return (
            [f"x{i}" for i in range(len(self.mobility))]
            if names is None
            else list(names)
        )

    def n_movable_cells(self) -> int:
        row_shape = self.model._input_scaling.row_shape
        return int(np.count_nonzero(self.mobility)) * math.prod(row_shape[1:])
