"""What training needs to know of a loss."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from skrobust._training._rows import Batch
from skrobust.nn import GradientPenalty, WassersteinPenalty


class Objective(nn.Module, ABC):
    """The criterion of a net. Its buffers are what it has learnt from the data.

    Methods that take a `Batch` called `fitted` find the network's outputs in its X.
    """

    estimator_type: ClassVar[str]
    #: The radii to search, for three or more weight matrices.
    radii: ClassVar[tuple[float, ...]]
    #: Whether `gradient` and `curvature` give the derivatives of `forward`.
    has_gradient: bool
    has_curvature = False
    #: Whether a new network should train on a convex stand-in first.
    has_convex_start: bool
    #: Whether a row far off loses its pull, so that nothing brings it back.
    abandons_rows = False
    mobility: Tensor | None

    def __init__(
        self,
        lambda_grad: float = 0.0,
        wasserstein_radius: float = 0.0,
        wasserstein_order: float = 2.0,
        transport_norm: str = "l2",
        mobility: NDArray | None = None,
    ) -> None:
        """`mobility` is how far each input may be perturbed, or None for 1."""
        super().__init__()
        self.penalty: GradientPenalty | WassersteinPenalty | None = None
        if wasserstein_radius:
            self.penalty = WassersteinPenalty(
                wasserstein_radius, wasserstein_order, transport_norm
            )
        elif lambda_grad:
            self.penalty = GradientPenalty(lambda_grad, transport_norm)
        scale = None if mobility is None else torch.tensor(mobility)
        self.register_buffer("mobility", scale, persistent=False)

    @abstractmethod
    def forward(self, output: Tensor, target: Tensor) -> Tensor:
        """Return the training loss of each row."""

    @abstractmethod
    def gradient(self, output: Tensor, target: Tensor) -> Tensor:
        """Return the derivative of each row's training loss in its outputs."""

    def curvature(self, output: Tensor, target: Tensor, direction: Tensor) -> Tensor:
        """Return the derivative of `gradient` along a direction in the outputs."""
        raise NotImplementedError

    @abstractmethod
    def validation_losses(self, candidates: Sequence[Batch]) -> list[Tensor]:
        """Return the loss of each row, comparably, for fits to the same rows."""

    @abstractmethod
    def typical_error(self, fitted: Batch) -> float:
        """Return a size of the errors that grows without limit if training diverges."""

    def perturb(
        self, batch: Batch, rng: np.random.Generator, generator: torch.Generator
    ) -> Batch:
        """Return the rows to train on in a batch's place."""
        return batch

    def labels(self, target: Tensor) -> Tensor:
        """Return targets in the form that scikit-learn's scorers take."""
        return target

    def probabilities(self, output: Tensor) -> Tensor:
        """Return what a classifier's outputs mean. Other outputs stay as they are."""
        return output

    def strata(self, labels: Tensor) -> NDArray:
        """Return the groups that a validation split should keep in proportion."""
        return np.zeros(len(labels), dtype=int)

    @property
    def adapts(self) -> bool:
        """Whether `observe` changes the loss."""
        return False

    def prepare(self, fitted: Batch) -> None:
        """Look at the errors of the network that is about to be trained."""

    def observe(self, fitted: Batch) -> float:
        """Adapt the loss to a network's errors, and return its relative change."""
        return 0.0

    def soften(self, held_out: Batch) -> bool:
        """Give far rows more pull if they may be real, and tell whether it did."""
        return False

    @abstractmethod
    def use_convex_start(self, active: bool) -> None:
        """Switch to the convex stand-in, or back."""


def user_row_losses(loss: Any, output: Tensor, target: Tensor) -> Tensor:
    """Call a user's loss, which may give one value a row or one an entry."""
    values = loss(output, target)
    if not isinstance(values, Tensor) or values.shape not in (
        output.shape,
        output.shape[:1],
    ):
        got = tuple(values.shape) if isinstance(values, Tensor) else type(values)
        raise ValueError(
            f"loss must map a prediction and a target of shape {tuple(output.shape)} "
            f"to a tensor with one value a row, got {got}. A loss from torch.nn needs "
            "reduction='none'."
        )
    return values if values.ndim == 1 else values.sum(dim=1)
