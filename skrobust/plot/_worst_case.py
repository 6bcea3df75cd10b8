"""The bracket around a classifier's worst-case risk."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from skrobust._report.classification.worst_case import WorstCase
from skrobust._report.subject import Subject
from skrobust.plot._display import Display


@dataclass(eq=False)
class WorstCaseRiskDisplay(Display):
    """The worst mean log loss within a Wasserstein radius of some rows.

    Parameters
    ----------
    radii : ndarray of shape (n_radii,)
        The radii, in scaled units times `perturbation_scale`.
    lower, surrogate : ndarray of shape (n_radii,)
        The worst loss found, and Theorem 4's approximation.
    upper : ndarray of shape (n_radii,) or None
        The upper bound, if the model has one.
    """

    radii: NDArray
    lower: NDArray
    surrogate: NDArray
    upper: NDArray | None

    @classmethod
    def from_estimator(
        cls,
        estimator: Any,
        X: Any,
        y: ArrayLike,
        *,
        radii: ArrayLike | None = None,
        ax: Any = None,
    ) -> Self:
        """Draw a fitted classifier's bracket, by default for radii up to 0.2."""
        subject = Subject(estimator)
        features, labels = subject.encode(subject.read(X)), subject.labels(y)
        worst_case = WorstCase(subject, features, labels, np.ones(len(labels)))
        radii = (
            np.linspace(0, 0.2, 11) if radii is None else np.asarray(radii, dtype=float)
        )
        lower, surrogate, upper = zip(*map(worst_case.bracket, radii), strict=True)
        known = None if upper[0] is None else np.array(upper)
        return cls(radii, np.array(lower), np.array(surrogate), known).plot(ax)

    def _draw(self, ax: Any) -> None:
        if self.upper is not None:
            ax.plot(self.radii, self.upper, color="C3", label="upper bound")
            ax.fill_between(
                self.radii, self.lower, self.upper, color="grey", alpha=0.15
            )
        ax.plot(self.radii, self.lower, color="C0", label="lower bound (worst found)")
        ax.plot(self.radii, self.surrogate, "k--", label="Theorem 4's surrogate")
        ax.set(
            xlabel="Wasserstein radius, in scaled units times perturbation_scale",
            ylabel="Worst mean log loss",
            yscale="log",
        )
