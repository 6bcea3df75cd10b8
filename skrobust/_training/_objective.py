"""What training needs to know of a loss."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from torch import Tensor, nn

from skrobust._training._rows import Batch


class Objective(nn.Module, ABC):
    """The criterion of a net. Its buffers are what it has learnt from the data.

    Methods that take a `Batch` called `fitted` find the network's outputs in its X.
    """

    #: Whether `gradient` gives the derivative of `forward`.
    has_gradient: bool

    @abstractmethod
    def forward(self, output: Tensor, target: Tensor) -> Tensor:
        """Return the training loss of each row."""

    @abstractmethod
    def gradient(self, output: Tensor, target: Tensor) -> Tensor:
        """Return the derivative of each row's training loss in its outputs."""

    def validation_losses(self, candidates: Sequence[Batch]) -> list[Tensor]:
        """Return the loss of each row, comparably, for fits to the same rows."""
        return [self(fitted.X, fitted.y) for fitted in candidates]

    def typical_error(self, fitted: Batch) -> float:
        """Return a size of the errors that grows without limit if training diverges."""
        return float(fitted.mean(self(fitted.X, fitted.y)))

    def strata(self, target: Tensor) -> NDArray:
        """Return the groups that a validation split should keep in proportion."""
        return np.zeros(len(target), dtype=int)

    @property
    def adapts(self) -> bool:
        """Whether `observe` changes the loss."""
        return False

    def prepare(self, fitted: Batch) -> None:
        """Look at the errors of the network that is about to be trained."""

    def observe(self, fitted: Batch) -> float:
        """Adapt the loss to a network's errors, and return its relative change."""
        return 0.0

    @property
    def has_convex_start(self) -> bool:
        """Whether a new network should train on a convex stand-in first."""
        return False

    def use_convex_start(self, active: bool) -> None:
        """Switch to the stand-in, or back."""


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
