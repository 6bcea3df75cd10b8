"""Residuals, with the suspect rows marked."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from skrobust._checks import positive
from skrobust._table.validation import check_numeric_target
from skrobust.metrics import outlier_scores
from skrobust.plot._display import Display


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
        ax: Any = None,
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

    def _draw(self, ax: Any) -> None:
        for rows, name, style in [
            (~self.flagged, "believed", "C0."),
            (self.flagged, "flagged", "C3x"),
        ]:
            label = f"{name} ({rows.sum()})"
            ax.plot(
                self.predictions[rows],
                self.residuals[rows],
                style,
                alpha=0.6,
                label=label,
            )
        ax.axhline(0, color="black", linewidth=0.8)
        believed = np.abs(self.residuals[~self.flagged]).max(initial=0)
        if 0 < 10 * believed < np.abs(self.residuals).max():
            ax.set_yscale("symlog", linthresh=10 ** np.ceil(np.log10(believed)))
        ax.set(xlabel="Prediction", ylabel="Target minus prediction")
