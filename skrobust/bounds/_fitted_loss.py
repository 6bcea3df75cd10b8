"""The loss that a regressor was fitted for, on a report's rows."""

from typing import NamedTuple, Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from skrobust import nn
from skrobust._model.fitted import FittedModel
from skrobust._table.sample import to_tensor
from skrobust.bounds._evidence import RowLosses
from skrobust.bounds._subject import Subject
from skrobust.bounds._weights import Weights

#: A loss's usual name, the factor to its usual value, and the power of y's unit in it.
#: Without a power it stays in the network's units, as the theorem's terms do.
_USUAL: dict[type, tuple[str, float, float | None]] = {
    nn.SquaredLoss: ("mean squared error", 2, 2),
    nn.PoissonLoss: ("Poisson deviance", 2, 1),
    nn.AbsoluteLoss: ("mean absolute error", 1, 1),
    nn.QuantileLoss: ("pinball loss", 1, 1),
    nn.HuberLoss: ("Huber loss", 1, None),
    nn.CauchyLoss: ("Cauchy loss", 1, None),
    nn.TukeyLoss: ("Tukey loss", 1, None),
}


class FittedLoss(NamedTuple):
    """Each row's loss in the network's units, and the `unit` that leads back to y's.

    The constant is the rows' own mean or, if `level` is a number, that quantile.
    """

    scaled: RowLosses
    unit: float
    level: float | None
    #: Shape (1, n_outputs), as the network would have to output it.
    constant: Tensor

    @classmethod
    def of(
        cls, subject: Subject, outputs: Tensor, target: Tensor, weights: Weights
    ) -> Self:
        model, loss = subject.model, subject.model.loss
        levels: list[float | None] = [0.5]
        if isinstance(loss, nn.QuantileLoss):
            levels = [loss.quantile]
        elif not loss.is_robust:
            # A user's function does not say what it aims at, so the better one serves.
            levels = [None, 0.5]
        constants = [_constant(model, target, weights, level) for level in levels]
        losses, *rivals = (
            model.row_losses(each.expand_as(target), target).numpy()
            for each in (outputs, *constants)
        )
        means = np.nan_to_num([weights.mean(rival) for rival in rivals], nan=np.inf)
        best = int(means.argmin())
        name, unit = _name_and_unit(model)
        if subject.wrapping.transformers:
            name += " of the transformed target"
        return cls(
            RowLosses(name, losses, rivals[best]), unit, levels[best], constants[best]
        )

    @property
    def usual(self) -> RowLosses | None:
        """The losses as scikit-learn's metrics give them, or None unless finite."""
        name, losses, rival = self.scaled
        if not np.isfinite([losses, rival]).all():
            return None
        return RowLosses(name, self.unit * losses, self.unit * rival)


def largest_loss(model: FittedModel, cap: NDArray) -> float:
    """Return the loss of a target that lies `cap` from what an output of 0 predicts."""
    low, high = model.loss.target_range
    errors = to_tensor([cap] if low > -np.inf else [cap, -cap]).double()
    zeros = torch.zeros_like(errors)
    farthest = (model.loss.link.inverse(zeros) + errors).clamp(max=high)
    return model.row_losses(zeros, farthest).max().item()


def _constant(
    model: FittedModel, target: Tensor, weights: Weights, level: float | None
) -> Tensor:
    values = [
        weights.mean(column) if level is None else weights.quantile(column, level)
        for column in target.numpy().T
    ]
    return model.loss.link(to_tensor([values]))


def _name_and_unit(model: FittedModel) -> tuple[str, float]:
    name, factor, power = _USUAL.get(type(model.loss), ("loss", 1, None))
    if isinstance(model.loss, nn.TweedieLoss):
        name = f"Tweedie deviance of power {model.loss.power:g}"
        factor, power = 2, 2 - model.loss.power
    if power is None or model.targets.n_outputs > 1:
        return f"scaled {name}", factor
    return name, factor * float(model.targets.scale[0]) ** power
