"""Displays of how a model copes with outliers and with damaged rows."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any, Literal, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from skrobust._checks import one_of, positive
from skrobust._model.losses import REGRESSION_LOSSES
from skrobust._model.module import with_pullback
from skrobust._table.validation import check_numeric_target
from skrobust.metrics import outlier_scores
from skrobust.nn import AbsoluteLoss, SquaredLoss
from skrobust.plot._display import Display
from skrobust.robustness import (
    GradientDiagnostics,
    RobustnessCurve,
    gradient_diagnostics,
    robustness_curve,
)

if TYPE_CHECKING:
    from matplotlib.axes import Axes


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
        ax: "Axes | None" = None,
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
        if residuals is None:
            residuals = np.linspace(-8, 8, 400)
        points = np.array(residuals, float)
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

    def _draw(self, ax: "Axes") -> None:
        for name, values in self.curves.items():
            ax.plot(self.residuals, values, label=name)
        ax.set(xlabel="Residual", ylabel=self.kind.capitalize())
        # The squared loss would flatten all others.
        *_, second, _ = 0, *sorted(np.abs(v).max() for v in self.curves.values())
        if second:
            ax.set_ylim(*np.clip(ax.get_ylim(), -1.5 * second, 1.5 * second))


def _of_residuals(loss: Any, target: Any) -> Any:
    return loss(target.new_zeros(target.shape), target)


@dataclass(eq=False)
class ResidualDisplay(Display):
    """Residuals against predictions.

    Parameters
    ----------
    predictions, residuals : ndarray of shape (n_samples,)
        The predictions, and the targets minus them.
    flagged : ndarray of bool of shape (n_samples,)
        The suspect rows.
    """

    predictions: NDArray
    residuals: NDArray
    flagged: NDArray

    @classmethod
    def from_estimator(
        cls,
        estimator: Any,
        X: Any,
        y: ArrayLike,
        *,
        threshold: float = 4.0,
        output: int = 0,
        ax: "Axes | None" = None,
    ) -> Self:
        """Flag one output's rows by their `outlier_scores`, and draw them."""
        positive()("threshold", threshold)
        if hasattr(estimator, "classes_"):
            raise ValueError(
                "A classifier has no residuals. For its labels, use audit."
            )
        target = check_numeric_target(y)
        scores = outlier_scores(estimator, X, y).reshape(target.shape)[:, output]
        predictions = np.reshape(estimator.predict(X), target.shape)[:, output]
        residuals = target[:, output] - predictions
        return cls(predictions, residuals, np.abs(scores) > threshold).plot(ax)

    def _draw(self, ax: "Axes") -> None:
        for rows, name, style in [
            (~self.flagged, "believed", "C0."),
            (self.flagged, "flagged", "C3x"),
        ]:
            label = f"{name} ({rows.sum()})"
            x, y = self.predictions[rows], self.residuals[rows]
            ax.plot(x, y, style, alpha=0.6, label=label)
        ax.axhline(0, color="black", linewidth=0.8)
        believed = np.abs(self.residuals[~self.flagged]).max(initial=0)
        if 0 < 10 * believed < np.abs(self.residuals).max():
            ax.set_yscale("symlog", linthresh=10 ** np.ceil(np.log10(believed)))
        ax.set(xlabel="Prediction", ylabel="Target minus prediction")


@dataclass(eq=False)
class GradientDiagnosticsDisplay(Display):
    """Histograms of input-gradient norms, by what a corruption does to the row.

    Parameters
    ----------
    diagnostics : GradientDiagnostics
        The norms and the rows' fates.
    """

    diagnostics: GradientDiagnostics

    @classmethod
    def from_estimator(
        cls, estimator: Any, *args: Any, ax: "Axes | None" = None, **options: Any
    ) -> Self:
        """Pass the arguments to `gradient_diagnostics`, and draw its result."""
        return cls(gradient_diagnostics(estimator, *args, **options)).plot(ax)

    def _draw(self, ax: "Axes") -> None:
        rows = self.diagnostics
        # Confident rows have norms near zero, which the first bin collects.
        top = rows.norms.max() or 1.0
        norms = np.maximum(rows.norms, top * 1e-12)
        bins = np.geomspace(norms.min() / 1.1, top * 1.1, 31).tolist()
        groups = {
            "survive the corruption": rows.survived,
            "broken by it": rows.broken,
            "wrong already": ~(rows.survived | rows.broken),
        }
        ax.hist(
            [norms[mask] for mask in groups.values()],
            bins,
            stacked=True,
            color=["C0", "C3", "grey"],
            label=[f"{name} ({mask.sum()})" for name, mask in groups.items()],
        )
        ax.set(
            xscale="log",
            xlabel="Norm of the loss's gradient in the input",
            ylabel="Rows",
        )


@dataclass(eq=False)
class RobustnessCurveDisplay(Display):
    """A robustness curve, with the range of its draws.

    Parameters
    ----------
    curve : RobustnessCurve
        The scores.
    name : str or None, default=None
        The curve's label.
    """

    curve: RobustnessCurve
    name: str | None = None

    @classmethod
    def from_estimator(
        cls,
        estimator: Any,
        *args: Any,
        name: str | None = None,
        ax: "Axes | None" = None,
        **options: Any,
    ) -> Self:
        """Pass the arguments to `robustness_curve`, and draw its result."""
        curve = robustness_curve(estimator, *args, **options)
        return cls(curve, name or type(estimator).__name__).plot(ax)

    def _draw(self, ax: "Axes") -> None:
        curve = self.curve
        (line,) = ax.plot(
            curve.strengths, curve.mean_scores, marker="o", label=self.name
        )
        low, high = curve.scores.min(axis=1), curve.scores.max(axis=1)
        ax.fill_between(curve.strengths, low, high, color=line.get_color(), alpha=0.2)
        ax.set(
            xlabel=f"Strength of {curve.perturbation} on {curve.space}", ylabel="Score"
        )
