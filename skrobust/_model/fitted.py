"""The fitted model, which estimators, reports, attacks and plots all read."""

import copy
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, Generic, TypeVar

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from skrobust._model.losses import is_listed
from skrobust._model.network import Network
from skrobust._model.summary import Progress
from skrobust._model.targets import TargetMap
from skrobust._table.feature_map import FeatureMap
from skrobust._table.sample import Matrix
from skrobust.nn import GradientPenalty, Loss, WassersteinPenalty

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
        return (
            GradientPenalty(self.lambda_grad, self.norm) if self.lambda_grad else None
        )


@dataclass(frozen=True)
class FittedModel(Generic[Targets]):
    """X is read as cells, scaled to inputs, and mapped to outputs and predictions.

    Training starts from one that has no `summary` yet, and returns another.
    """

    feature_map: FeatureMap
    network: Network
    targets: Targets
    #: With its final threshold, on the CPU.
    loss: Loss
    transport: Transport
    summary: Any = None
    progress: Progress = field(default_factory=Progress)

    def inputs(self, cells: Matrix) -> Iterator[Tensor]:
        """Yield what the network reads, in pieces of bounded memory."""
        stays_sparse = self.network.reads_sparse
        return self.feature_map.scaling.pieces(cells, *self._placement(), stays_sparse)

    def output_pieces(self, cells: Matrix) -> Iterator[Tensor]:
        """Yield shape (n_rows, n_outputs), on the CPU in float64."""
        return map(self.network.outputs, self.inputs(cells))

    def outputs(self, cells: Matrix) -> Tensor:
        return torch.cat(list(self.output_pieces(cells)))

    def forward(self, cells: Tensor) -> Tensor:
        """Do `outputs` differentiably, for dense cells on the CPU in float64."""
        outputs = self.network.module(self.scaled(cells))
        return outputs.reshape(len(cells), -1).cpu().double()

    def scaled(self, cells: Tensor) -> Tensor:
        """Scale in float64 and only then cast, so that large offsets cost no digits."""
        dtype, device = self._placement()
        return self.feature_map.scaling.scaler(cells).to(dtype).to(device)

    def predict(self, X: Any) -> NDArray:
        pieces = map(self.predictions, self.feature_map.read_in_pieces(X))
        return np.concatenate(list(pieces))

    def outputs_for(self, X: Any) -> Tensor:
        return torch.cat(list(map(self.outputs, self.feature_map.read_in_pieces(X))))

    def predictions(self, cells: Matrix) -> NDArray:
        pieces = map(self.targets.predictions, self.output_pieces(cells))
        return np.concatenate(list(pieces))

    @torch.no_grad()
    def row_losses(self, outputs: Tensor, target: Tensor) -> Tensor:
        """Return each row's loss, on the CPU in float64."""
        # A user's loss may hold tensors that only suit the dtype it was trained in.
        like = outputs if is_listed(self.loss) else self.network.first_weights
        return self.loss.like(like)(outputs.to(like), target.to(like)).cpu().double()

    def largest_loss(self) -> float:
        """Return the supremum of a regressor's loss on one row."""
        outputs = range(self.targets.n_outputs)
        return sum(self.loss.of_output(index).supremum for index in outputs)

    def column_moves(self) -> NDArray:
        """Return how far each cell may move, in scaled units."""
        n_columns, scale = len(self.feature_map.scaling.center), self.transport.scale
        return np.ones(n_columns) if scale is None else scale.ravel()[:n_columns]

    def to_torch(self, dtype: torch.dtype, device: Any) -> torch.nn.Module:
        parts = self.feature_map.scaling.scaler, self.network.module
        whole = torch.nn.Sequential(*copy.deepcopy(parts), self.targets.to_module())
        whole.zero_grad()
        vars(whole)["input_names"] = self.feature_map.feature_names
        return whole.cpu().to(device=device, dtype=dtype).eval()

    def _placement(self) -> tuple[torch.dtype, torch.device]:
        device = self.network.first_weights.device
        # In float32 a row's prediction would depend on the rows beside it.
        return self.network.dtype_for(device, exact=True), device
