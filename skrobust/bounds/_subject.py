"""The model that a report is about, found inside its wrappers."""

import copy
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.special import logit
from sklearn.model_selection import FixedThresholdClassifier
from sklearn.utils import gen_batches

from skrobust._estimators.base import fitted_model
from skrobust._estimators.wrappers import unwrap
from skrobust._table.labels import check_labels
from skrobust._table.parse.table import Table
from skrobust._table.reading import FeatureReader
from skrobust._table.sample import Matrix, rows_per_block, tensor_blocks
from skrobust.bounds._wrappers import look_inside

_MOST_CELLS_TO_HOLD = 2**24

#: A table whose cells would take too much memory is encoded piece by piece.
Cells: TypeAlias = Matrix | Table


class Read(NamedTuple):
    reader: FeatureReader
    rows: Matrix | Table


class View(NamedTuple):
    """A report's rows as one network reads them."""

    subject: "Subject"
    rows: Matrix | Table


def read_afresh(estimator: Any, X: Any) -> Read | None:
    """Read X without a fitted model. None if only a Pipeline's steps can read it."""
    parameters = estimator.get_params().items()
    stated = (v for name, v in parameters if name.endswith("categorical_features"))
    try:
        return Read(
            *FeatureReader.fit(X, "BoundReport", True, next(stated, "from_dtype"))
        )
    except (TypeError, ValueError):
        return None


class Subject:
    """A fitted estimator's model, and the way from its X to that model's cells.

    Distances count each column in `unit`s: its scale times how far it may move. A
    calibrator holds a model for each `fold`.
    """

    def __init__(self, estimator: Any, fold: int = 0) -> None:
        self.estimator, self.wrapping = estimator, look_inside(estimator)
        self.unwrapped = self.wrapping.inside[fold]
        self.model = model = fitted_model(self.unwrapped.estimator)
        self.targets = model.targets
        if calibrator := self.wrapping.calibrator:
            self.targets = replace(model.targets, classes=calibrator.classes_)
        scaling = model.feature_map.scaling
        self.column_units = scaling.scale * model.column_moves()
        self.unit = torch.from_numpy(scaling.along_columns(self.column_units))

    @property
    def name(self) -> str:
        name = type(self.unwrapped.estimator).__name__
        if self.wrapping.calibrator:
            return f"{name}, calibrated"
        return (
            f"{name}, on a transformed target" if self.wrapping.transformers else name
        )

    @property
    def space(self) -> str:
        """Say in which space norms and radii are measured."""
        last_step = "the inputs of the Pipeline's last step"
        inputs = last_step if self.unwrapped.preprocessing else "X"
        feature_map = self.model.feature_map
        done = "after the model scales it"
        if not feature_map.reader.allows_blanks:
            done = "unscaled"
        space = f"{inputs}, {'encoded, ' if self.fixed_columns() else ''}{done}"
        if (self.model.column_moves()[feature_map.is_number] == 1).all():
            return space
        return f"{space}, in steps of each column's perturbation_scale"

    def read(self, X: Any) -> Matrix | Table:
        return self.model.feature_map.reader.read(self.unwrapped.inputs(X))

    def views(self, X: Any) -> list[View]:
        folds = range(1, len(self.wrapping.inside))
        subjects = [self, *(Subject(self.estimator, fold) for fold in folds)]
        return [View(subject, subject.read(X)) for subject in subjects]

    def largest_weight(self) -> float | None:
        """Return the largest training weight, if any is remembered."""
        models = (fitted_model(each.estimator) for each in self.wrapping.inside)
        coverages = filter(None, (model.summary.coverage for model in models))
        weights = filter(None, (coverage.largest_weight for coverage in coverages))
        return max(weights, default=None)

    def cells(self, X: Any) -> Cells:
        return self.cells_of(self.read(X))

    def cells_of(self, rows: Matrix | Table) -> Cells:
        is_small = rows.shape[0] * len(self.column_units) <= _MOST_CELLS_TO_HOLD
        return self.model.feature_map.encode(rows) if is_small else rows

    def blocks(
        self, cells: Cells, *others: NDArray
    ) -> Iterator[tuple[torch.Tensor, ...]]:
        """Yield `tensor_blocks` whose outputs take bounded memory too."""
        for rows, piece in self.pieces(cells):
            yield from tensor_blocks(piece, *(other[rows] for other in others))

    def outputs(self, cells: Cells) -> Iterator[torch.Tensor]:
        return (self.model.outputs(piece) for _, piece in self.pieces(cells))

    def predictions(self, outputs: torch.Tensor) -> NDArray:
        """Return what a regressor's outputs stand for, in the units of the user's y."""
        return self.untransformed(self.model.targets.predictions(outputs))

    def untransformed(self, y: NDArray) -> NDArray:
        for transformer in reversed(self.wrapping.transformers):
            y = np.asarray(transformer.inverse_transform(y)).reshape(len(y), -1)
        return y

    def transformed(self, y: NDArray) -> NDArray:
        """Return a regressor's targets as our estimator was given its own."""
        for transformer in self.wrapping.transformers:
            with np.errstate(all="ignore"):
                y = np.asarray(transformer.transform(y)).reshape(len(y), -1)
        if n_lost := np.sum(~np.isfinite(y).all(axis=1)):
            raise ValueError(
                f"The target's transformer gives no finite value for {n_lost:,} rows "
                "of y. Drop them, or fit with a transformer that covers them."
            )
        return y

    def pieces(self, cells: Cells) -> Iterator[tuple[slice, Matrix]]:
        size = rows_per_block([self.model.targets.n_outputs])
        for rows in gen_batches(cells.shape[0], size):
            yield rows, self.model.feature_map.encode(cells[rows])

    def labels(self, y: Any) -> NDArray:
        if not self.model.targets.is_classifier:
            name = type(self.unwrapped.estimator).__name__
            raise TypeError(f"This needs a classifier, not a {name}.")
        return check_labels(y)

    def logit_cut(self, threshold: float | None, X: Any) -> float:
        """Return the logit above which the second class, or a label, is predicted."""
        targets = self.targets
        if threshold is not None:
            if not targets.has_independent_logits:
                raise ValueError(
                    "threshold needs two classes, and the model has "
                    f"{len(targets.classes)}."
                )
            return float(logit(threshold))
        wrapper = self.wrapping.threshold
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
        eager = copy.copy(self.wrapping.threshold)
        eager.best_threshold_ = -np.inf
        return eager.predict(unwrap(self.estimator).inputs(X))[0]

    def number_units(self) -> list[tuple[str, float]]:
        """Return the name and the unit of each column of numbers."""
        feature_map = self.model.feature_map
        units = zip(
            feature_map.column_names,
            feature_map.by_column(self.column_units),
            strict=True,
        )
        return [(name, float(unit)) for name, unit in units if not np.isnan(unit)]

    def fixed_columns(self) -> list[str]:
        """Return the names of the categories, texts and dates."""
        feature_map = self.model.feature_map
        kinds = zip(feature_map.column_names, feature_map.reader.kinds, strict=True)
        return [name for name, kind in kinds if kind not in ("number", "ignored")]
