"""The regression losses, and the pull of a residual under each."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from skrobust._checks import one_of
from skrobust._model.losses import REGRESSION_LOSSES
from skrobust._model.module import with_pullback
from skrobust.nn import AbsoluteLoss, SquaredLoss
from skrobust.plot._display import Display


@dataclass(eq=False)
class LossDisplay(Display):
    """Losses, or their influence functions, against the residual.

    Parameters
    ----------
    residuals : ndarray of shape (n_points,)
        Target minus prediction.
    curves : dict of str to ndarray of shape (n_points,)
        Each loss's values, or its derivatives.
    kind : {"loss", "influence"}
        Which of the two.
    """

    residuals: NDArray
    curves: dict[str, NDArray]
    kind: str

    @classmethod
    def from_losses(
        cls,
        losses: Mapping[str, Any] | None = None,
        *,
        kind: Literal["loss", "influence"] = "loss",
        residuals: ArrayLike | None = None,
        ax: Any = None,
    ) -> Self:
        """Draw losses by name. None takes the built-in ones, for unit noise."""
        one_of(["loss", "influence"])("kind", kind)
        if losses is None:
            losses = {"squared_error": SquaredLoss(), "absolute_error": AbsoluteLoss()}
            losses |= {
                name: loss(k)
                for name, loss in REGRESSION_LOSSES.items()
                if (k := loss.efficient_scale)
            }
        points = (
            np.linspace(-8, 8, 400) if residuals is None else np.array(residuals, float)
        )
        curves = {}
        for name, loss in losses.items():
            # By autograd, because a user's loss need not know its derivative.
            values, pullback = with_pullback(
                partial(_of_residuals, loss), points[:, None]
            )
            if kind == "influence":
                values = pullback(np.ones_like(values))
            curves[name] = values.ravel()
        return cls(points, curves, kind).plot(ax)

    def _draw(self, ax: Any) -> None:
        for name, values in self.curves.items():
            ax.plot(self.residuals, values, label=name)
        ax.set(xlabel="Residual", ylabel=self.kind.capitalize())
        # The squared loss would flatten all others.
        *_, second, _ = 0, *sorted(np.abs(v).max() for v in self.curves.values())
        if second:
            ax.set_ylim(np.clip(ax.get_ylim(), -1.5 * second, 1.5 * second))


def _of_residuals(loss: Any, target: Any) -> Any:
    return loss(target.new_zeros(target.shape), target)
