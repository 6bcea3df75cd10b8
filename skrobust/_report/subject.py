"""The model that a report is about, found inside its wrappers."""

import warnings
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray
from sklearn.utils import gen_batches

from skrobust._estimators.base import fitted_model, models_inside
from skrobust._estimators.predictor import Threshold, position_of, predictor_of
from skrobust._table.parse.table import Table
from skrobust._table.reading import FeatureReader
from skrobust._table.sample import Matrix, dense_blocks, rows_per_block
from skrobust._table.settle.stated import Stated
from skrobust._table.settle.targets import as_classes
from skrobust._table.validation import check_labels

_MOST_FEATURES_TO_HOLD = 2**24

#: A table whose features would take too much memory is encoded piece by piece.
Features: TypeAlias = Matrix | Table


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
    by_name = {name.rpartition("__")[2]: value for name, value in parameters}
    stated = Stated(
        by_name.get("categorical_features", "from_dtype"), by_name.get("column_kinds")
    )
    try:
        # The model's own reading gives the same warnings, if they apply.
        with warnings.catch_warnings(action="ignore"):
            return Read(*FeatureReader.fit(X, "BoundReport", True, stated))
    except (TypeError, ValueError):
        return None


class Subject:
    """A fitted estimator's model, and the way from its X to that model's features.

    Distances count each column in `unit`s: its scale times how far it may move. A
    calibrator holds a model for each `fold`.
    """

    def __init__(self, estimator: Any, fold: int = 0) -> None:
        self.estimator, self._folds = estimator, models_inside(estimator, "The report")
        self.unwrapped = self._folds[fold]
        self.model = model = fitted_model(self.unwrapped.estimator)
        self.targets = model.targets
        if calibrator := self.unwrapped.calibrator:
            self.targets = replace(model.targets, classes=calibrator.classes_)
        scaling = model.feature_map.scaling
        self.column_units = scaling.scale * model.column_moves()
        self.unit = scaling.along_columns(self.column_units)

    def read(self, X: Any) -> Matrix | Table:
        return self.model.feature_map.reader.read(self.unwrapped.inputs(X))

    def views(self, X: Any) -> list[View]:
        folds = range(1, len(self._folds))
        subjects = [self, *(Subject(self.estimator, fold) for fold in folds)]
        return [View(subject, subject.read(X)) for subject in subjects]

    def largest_weight(self) -> float | None:
        """Return the largest training weight, if any is remembered."""
        models = (fitted_model(each.estimator) for each in self._folds)
        weights = (model.summary.coverage.largest_weight for model in models)
        return max(filter(None, weights), default=None)

    def encode(self, rows: Matrix | Table) -> Features:
        is_small = rows.shape[0] * len(self.column_units) <= _MOST_FEATURES_TO_HOLD
        return self.model.feature_map.encode(rows) if is_small else rows

    def blocks(
        self, features: Features, *others: NDArray
    ) -> Iterator[tuple[NDArray, ...]]:
        """Yield `dense_blocks` whose outputs take bounded memory too."""
        for rows, piece in self.pieces(features):
            yield from dense_blocks(piece, *(other[rows] for other in others))

    def outputs(self, features: Features) -> Iterator[NDArray]:
        return (self.model.outputs(piece) for _, piece in self.pieces(features))

    def predictions(self, outputs: NDArray) -> NDArray:
        """Return what a regressor's outputs stand for, in the units of the user's y."""
        return self.untransformed(self.model.targets.predictions(outputs))

    def untransformed(self, y: NDArray) -> NDArray:
        for transformer in reversed(self.unwrapped.transformers):
            y = np.asarray(transformer.inverse_transform(y)).reshape(len(y), -1)
        return y

    def transformed(self, y: NDArray) -> NDArray:
        """Return a regressor's targets as our estimator was given its own."""
        for transformer in self.unwrapped.transformers:
            with np.errstate(all="ignore"):
                y = np.asarray(transformer.transform(y)).reshape(len(y), -1)
        if n_lost := np.sum(~np.isfinite(y).all(axis=1)):
            raise ValueError(
                f"The target's transformer gives no finite value for {n_lost:,} rows "
                "of y. Drop them, or fit with a transformer that covers them."
            )
        return y

    def pieces(self, features: Features) -> Iterator[tuple[slice, Matrix]]:
        size = rows_per_block([self.model.targets.n_outputs])
        for rows in gen_batches(features.shape[0], size):
            yield rows, self.model.feature_map.encode(features[rows])

    def labels(self, y: Any) -> NDArray:
        if not self.model.targets.is_classifier:
            name = type(self.unwrapped.estimator).__name__
            raise TypeError(f"This needs a classifier, not a {name}.")
        return as_classes(check_labels(y), self.model.targets.classes)

    def threshold(self, stated: float | None, pos_label: Any) -> Threshold | None:
        """Return the threshold that decides: the user's, or else a wrapper's."""
        targets = self.targets
        if pos_label is not None and targets.multilabel:
            raise ValueError("pos_label needs one label a row.")
        positive = 1 if pos_label is None else position_of(pos_label, targets.classes)
        if stated is None:
            return predictor_of(self.estimator).threshold
        if not targets.has_independent_logits:
            raise ValueError(
                "threshold needs two classes, and the model has "
                f"{len(targets.classes)}."
            )
        return Threshold(float(stated), positive)
