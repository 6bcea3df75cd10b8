"""The model that a report is about, found inside its wrappers."""

import copy
from collections.abc import Iterator
from typing import Any, TypeAlias

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.special import logit
from sklearn.model_selection import FixedThresholdClassifier, TunedThresholdClassifierCV
from sklearn.utils import gen_batches

from skrobust._data.columns import Table
from skrobust._data.labels import check_labels
from skrobust._data.sample import Matrix, rows_per_block, tensor_blocks
from skrobust._estimators.base import BaseMLP, fitted_model
from skrobust._estimators.wrappers import Unwrapped, unwrap

_THRESHOLDED = (FixedThresholdClassifier, TunedThresholdClassifierCV)
_MOST_CELLS_TO_HOLD = 2**24

#: A table whose cells would take too much memory is encoded piece by piece.
Cells: TypeAlias = Matrix | Table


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
        features = self.model.features
        done = "after the model scales it"
        if not features.reader.allows_blanks:
            done = "unscaled"
        space = f"{inputs}, {'encoded, ' if self.fixed_columns() else ''}{done}"
        if (self.model.column_moves()[features.is_number] == 1).all():
            return space
        return f"{space}, in steps of each column's perturbation_scale"

    def read(self, X: Any) -> Matrix | Table:
        return self.model.features.reader.read(self.unwrapped.inputs(X))

    def cells(self, X: Any) -> Cells:
        return self.cells_of(self.read(X))

    def cells_of(self, rows: Matrix | Table) -> Cells:
        is_small = rows.shape[0] * len(self.column_units) <= _MOST_CELLS_TO_HOLD
        return self.model.features.encode(rows) if is_small else rows

    def blocks(
        self, cells: Cells, *others: NDArray
    ) -> Iterator[tuple[torch.Tensor, ...]]:
        """Yield `tensor_blocks` whose outputs take bounded memory too."""
        for rows, piece in self._pieces(cells):
            yield from tensor_blocks(piece, *(other[rows] for other in others))

    def outputs(self, cells: Cells) -> Iterator[torch.Tensor]:
        return (self.model.outputs(piece) for _, piece in self._pieces(cells))

    def decisions(self, cells: Cells, cut: float) -> NDArray:
        """Return a classifier's labels, without holding all of its logits."""
        predictions = self.model.targets.predictions
        return np.concatenate([predictions(o, cut) for o in self.outputs(cells)])

    def _pieces(self, cells: Cells) -> Iterator[tuple[slice, Matrix]]:
        size = rows_per_block([self.model.targets.n_outputs])
        for rows in gen_batches(cells.shape[0], size):
            yield rows, self.model.features.encode(cells[rows])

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

    def number_units(self) -> list[tuple[str, float]]:
        """Return the name and the unit of each column of numbers."""
        features = self.model.features
        units = zip(
            features.column_names, features.by_column(self.column_units), strict=True
        )
        return [(name, float(unit)) for name, unit in units if not np.isnan(unit)]

    def fixed_columns(self) -> list[str]:
        """Return the names of the categories, texts and dates."""
        features = self.model.features
        kinds = zip(features.column_names, features.reader.kinds, strict=True)
        return [name for name, kind in kinds if kind not in ("number", "ignored")]
