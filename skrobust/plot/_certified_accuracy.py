"""The share of rows that no move within a radius can turn wrong."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.utils.validation import check_is_fitted

from skrobust._report.estimator import BoundReport, safe_radii
from skrobust.plot._display import Display


@dataclass(eq=False)
class CertifiedAccuracyDisplay(Display):
    """A classifier's certified accuracy on some rows, against the radius.

    Parameters
    ----------
    radii : ndarray of shape (n_radii,)
        Ascending radii, in the units of the report's `radius`. Each row moves at most
        that far.
    accuracy : ndarray of shape (n_radii,)
        The share of rows that are right, and whose certified radius is larger.
    name : str or None, default=None
        The curve's label.
    """

    radii: NDArray
    accuracy: NDArray
    name: str | None = None

    @classmethod
    def from_report(
        cls,
        report: BoundReport,
        X: Any,
        y: ArrayLike,
        *,
        name: str | None = None,
        ax: Any = None,
    ) -> Self:
        """Compute the curve at a fitted report's threshold, and draw it."""
        check_is_fitted(report)
        if "certified_accuracy" not in report.terms_:
            raise ValueError(
                "Certified radii need a WDROClassifier with the built-in MLP, and a "
                "column of numbers that may move."
            )
        safe = safe_radii(report, X, y)
        radii = np.unique(np.r_[0, safe[np.isfinite(safe)]])
        accuracy = 1 - np.searchsorted(np.sort(safe), radii, side="right") / len(safe)
        return cls(radii, accuracy, name).plot(ax)

    def _draw(self, ax: Any) -> None:
        ax.step(self.radii, self.accuracy, where="post", label=self.name)
        ax.set(
            xlabel="Longest move of each row, in scaled units times perturbation_scale",
            ylabel="Certified accuracy",
            ylim=(0, 1.02),
        )
