"""The fitted model, which estimators, reports, attacks and plots all read."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Generic, TypeAlias, TypeVar

import numpy as np
from numpy.typing import NDArray

from skrobust._loss.base import Loss
from skrobust._loss.penalties import GradientPenalty, WassersteinPenalty
from skrobust._model import attribution
from skrobust._model.losses import is_listed, row_losses
from skrobust._model.module import ModuleNetwork
from skrobust._model.perceptron import Perceptron, Pullback
from skrobust._model.summary import Progress
from skrobust._model.targets import TargetMap
from skrobust._table.feature_map import FeatureMap
from skrobust._table.sample import Matrix

Network: TypeAlias = Perceptron | ModuleNetwork
Targets = TypeVar("Targets", bound=TargetMap, covariant=True)


@dataclass(frozen=True)
class Transport:
    """How rows may move, and how training is penalised for it.

    `scale` is how far each of the network's inputs may move, or None if all by 1.
    """

    scale: NDArray | None = None
    lambda_grad: float = 0.0
    radius: float = 0.0
    order: float = 2.0
    norm: str = "l2"

    def penalty(self) -> GradientPenalty | WassersteinPenalty | None:
        if self.radius:
            return WassersteinPenalty(self.radius, self.order, self.norm)
        if self.lambda_grad:
            return GradientPenalty(self.lambda_grad, self.norm)
        return None


@dataclass(frozen=True)
class FittedModel(Generic[Targets]):
    """X is read as features, scaled to inputs, and mapped to outputs and predictions.

    Training starts from one that has no `summary` yet, and returns another.
    """

    feature_map: FeatureMap
    network: Network
    targets: Targets
    #: With its final threshold.
    loss: Loss
    transport: Transport
    summary: Any = None
    progress: Progress = field(default_factory=Progress)

    def inputs(self, features: Matrix) -> Iterator[Matrix]:
        """Yield what the network reads, in pieces of bounded memory."""
        return self.feature_map.scaling.pieces(features, self.network.reads_sparse)

    def output_pieces(self, features: Matrix) -> Iterator[NDArray]:
        """Yield shape (n_rows, n_outputs), in float64."""
        return map(self.network.outputs, self.inputs(features))

    def outputs(self, features: Matrix) -> NDArray:
        return np.concatenate(list(self.output_pieces(features)))

    def outputs_for(self, X: Any) -> NDArray:
        pieces = map(self.outputs, self.feature_map.read_in_pieces(X))
        return np.concatenate(list(pieces))

    def predictions(self, features: Matrix) -> NDArray:
        pieces = map(self.targets.predictions, self.output_pieces(features))
        return np.concatenate(list(pieces))

    def predict(self, X: Any) -> NDArray:
        pieces = map(self.predictions, self.feature_map.read_in_pieces(X))
        return np.concatenate(list(pieces))

    def outputs_and_pullback(self, features: NDArray) -> tuple[NDArray, Pullback]:
        """Do `outputs` for one block of dense rows, with its derivative."""
        scaling = self.feature_map.scaling
        outputs, to_inputs = self.network.outputs_and_pullback(scaling.scaled(features))
        slopes = scaling.slopes(features)
        # The indicators of blanks come last, and have no slope.
        return outputs, lambda given: to_inputs(given)[:, : slopes.shape[1]] * slopes

    @cached_property
    def importances(self) -> NDArray:
        """Computed when first asked for, so that no fit pays for them."""
        return attribution.importances(self)

    @property
    def why_no_histograms(self) -> str | None:
        if len(self.feature_map.reader.row_shape) > 1:
            return "it reads images, which have no columns"
        if self.summary.histograms is None:
            return (
                "it was saved by an older release, without the distributions of its "
                "training columns. Fit it again to get them"
            )
        return None

    def row_losses(self, outputs: NDArray, target: NDArray) -> NDArray:
        """Return each row's loss, in float64."""
        if not is_listed(self.loss):
            # It may hold tensors that only suit the dtype of a user's module.
            outputs = outputs.astype(self.network.dtype)
        return row_losses(self.loss, outputs, target).astype(np.float64)

    def largest_loss(self) -> float:
        """Return the supremum of a regressor's loss on one row."""
        outputs = range(self.targets.n_outputs)
        return sum(self.loss.of_output(index).supremum for index in outputs)

    def column_moves(self) -> NDArray:
        """Return how far each feature may move, in scaled units."""
        n_columns, scale = len(self.feature_map.scaling.center), self.transport.scale
        return np.ones(n_columns) if scale is None else scale.ravel()[:n_columns]
