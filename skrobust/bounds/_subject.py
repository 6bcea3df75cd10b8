"""The model that a report is about, found inside its wrappers."""

import copy
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.special import logit
from sklearn.model_selection import FixedThresholdClassifier, TunedThresholdClassifierCV
from sklearn.utils import gen_batches

from skrobust._data.labels import check_labels
from skrobust._data.sample import Matrix, rows_per_block, tensor_blocks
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
        space = f"{inputs}, {'after the model scales it' if scaled else 'unscaled'}"
        if (self.model.column_moves() == 1).all():
            return space
        return f"{space}, in steps of each column's perturbation_scale"

    def cells(self, X: Any) -> Matrix:
        return self.model.features.read(self.unwrapped.inputs(X))

    def blocks(
        self, cells: Matrix, *others: NDArray
    ) -> Iterator[tuple[torch.Tensor, ...]]:
        """Yield `tensor_blocks` whose outputs take bounded memory too."""
        for rows in self._batches(cells):
            yield from tensor_blocks(cells[rows], *(other[rows] for other in others))

    def decisions(self, cells: Matrix, cut: float) -> NDArray:
        """Return a classifier's labels, without holding all of its logits."""
        outputs = (self.model.outputs(cells[rows]) for rows in self._batches(cells))
        return np.concatenate([self.model.targets.predictions(o, cut) for o in outputs])

    def _batches(self, cells: Matrix) -> Iterator[slice]:
        size = rows_per_block([self.model.targets.n_outputs])
        return gen_batches(cells.shape[0], size)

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
        positive = wrapper.pos_label if fixed else self._tuned_class(X)
        return -cut if positive == targets.classes[0] else cut

    def _tuned_class(self, X: Any) -> Any:
        """Which class a tuned threshold is for is private, so its answers must tell."""
        eager = copy.copy(self._wrapper)
        eager.best_threshold_ = -np.inf
        return eager.predict(unwrap(self.estimator).inputs(X))[0]

    def column_names(self) -> list[str]:
        keys = self.model.features.column_keys
        return [key if isinstance(key, str) else f"x{key}" for key in keys]
