"""The model that a report is about, found inside its wrappers."""

from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.special import logit
from sklearn.model_selection import FixedThresholdClassifier, TunedThresholdClassifierCV

from skrobust._data.labels import check_labels
from skrobust._data.sample import Matrix
from skrobust._estimators.base import BaseMLP, fitted_model
from skrobust._estimators.wrappers import Unwrapped, unwrap

_THRESHOLDED = (FixedThresholdClassifier, TunedThresholdClassifierCV)


def look_inside(estimator: Any) -> tuple[Unwrapped, Any]:
    """Return our estimator with its preprocessing, and any threshold wrapper."""
    found, wrapper = unwrap(estimator), None
    if isinstance(found.estimator, _THRESHOLDED):
        wrapper = found.estimator
        inner = unwrap(getattr(wrapper, "estimator_", wrapper.estimator))
        found = Unwrapped(inner.estimator, found.preprocessing + inner.preprocessing)
    if not isinstance(found.estimator, BaseMLP):
        raise TypeError(
            f"The report cannot see through {type(found.estimator).__name__}. It takes "
            "RobustMLPRegressor and WDROClassifier, alone or at the end of a "
            "Pipeline, a refitted search, a FrozenEstimator or a fixed or tuned "
            "threshold."
        )
    return found, wrapper


class Subject:
    """A fitted estimator's model, and the way from its X to that model's cells.

    Distances count each column in `unit`s: its scale times how far it may move.
    """

    def __init__(self, estimator: Any) -> None:
        self.estimator = estimator
        self.unwrapped, self._wrapper = look_inside(estimator)
        self.model = model = fitted_model(self.unwrapped.estimator)
        scaling = model.features.scaling
        self.column_units = scaling.scale * model.column_moves()
        self.unit = torch.from_numpy(scaling.along_columns(self.column_units))

    @property
    def space(self) -> str:
        """Say in which space norms and radii are measured."""
        last_step = "the inputs of the Pipeline's last step"
        inputs = last_step if self.unwrapped.preprocessing else "X"
        scaled = self.model.features.reader.allows_blanks
        return f"{inputs}, {'after the model scales it' if scaled else 'unscaled'}"

    def cells(self, X: Any) -> Matrix:
        return self.model.features.read(self.unwrapped.inputs(X))

    def labels(self, y: Any) -> NDArray:
        if not self.model.targets.is_classifier:
            name = type(self.unwrapped.estimator).__name__
            raise TypeError(f"This needs a classifier, not a {name}.")
        return check_labels(y)

    def logit_cut(self, threshold: float | None, X: Any) -> float:
        """Return the logit above which the second class, or a label, is predicted."""
        targets = self.model.targets
        if threshold is not None:
            if not targets.has_independent_logits:
                raise ValueError(
                    "threshold needs two classes, and the model has "
                    f"{len(targets.classes)}."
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
            return -cut if wrapper.pos_label == targets.classes[0] else cut
        # Which class a tuned threshold is for is private, so its answers must tell.
        logits = self.model.outputs(self.cells(X)).numpy()[:, 0]
        second = self.estimator.predict(X) == targets.classes[1]
        return min(cut, -cut, key=lambda c: np.sum((logits >= c) != second))

    def column_names(self) -> list[str]:
        keys = self.model.features.column_keys
        return [key if isinstance(key, str) else f"x{key}" for key in keys]
