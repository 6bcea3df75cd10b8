"""A loss and a penalty, as training uses them."""

from collections.abc import Sequence
from typing import ClassVar

from torch import Tensor, nn

from skrobust._fit.rows import Outputs
from skrobust._model.fitted import Transport
from skrobust._table.sample import to_tensor
from skrobust.nn import CrossEntropyLoss, Loss


class Objective(nn.Module):
    """The criterion of a net, on the device of `like` and in its dtype.

    This one's loss is fixed, as a classifier's is. A subclass's buffers are what it
    has learnt from the data.
    """

    #: A member's radii to search, for three or more weight matrices. Logits must
    #: reach far larger values than a scaled target does.
    radii: ClassVar[tuple[float, ...]] = (
        1.0,
        1.5,
        2.2,
        3.3,
        5.0,
        8.0,
        13.0,
        22.0,
        40.0,
    )
    #: The radii without a search: for few rows, and for others.
    usual_radii: ClassVar[tuple[float, float]] = (5.0, 10.0)
    #: Whether `observe` changes the loss.
    adapts = False

    def __init__(
        self, loss: Loss, transport: Transport, like: Tensor, multilabel: bool = False
    ) -> None:
        super().__init__()
        self.loss, self.penalty = loss, transport.penalty()
        #: The loss, placed, or its convex stand-in.
        self.in_force = self._placed = loss.like(like)
        self._log_loss, scale = CrossEntropyLoss(multilabel=multilabel), transport.scale
        self.perturbation_scale = None if scale is None else to_tensor(scale).to(like)

    def forward(self, output: Tensor, target: Tensor) -> Tensor:
        return self.in_force(output, target)

    def use_convex_start(self, active: bool) -> None:
        """Switch to the convex stand-in, if there is one, or back."""
        self.in_force = (active and self._placed.convex_stand_in) or self._placed

    def validation_losses(self, candidates: Sequence[Outputs]) -> list[Tensor]:
        """Return the loss of each row, comparably, for fits to the same rows."""
        return [self._placed(fitted.output, fitted.y) for fitted in candidates]

    def typical_error(self, fitted: Outputs) -> float:
        """Return a size of the errors that grows without limit if training diverges."""
        return float(fitted.mean(self._log_loss(fitted.output, fitted.y)))

    def observe(self, fitted: Outputs, only_if_new: bool = False) -> float:
        """Adapt the loss to a network's errors, and return its relative change."""
        return 0.0

    def soften(self, held_out: Outputs) -> bool:
        """Give far rows more pull if they may be real, and tell whether it did."""
        return False
