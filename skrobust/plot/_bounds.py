"""Displays of what a report guarantees."""

from dataclasses import dataclass
from itertools import count, takewhile
from typing import TYPE_CHECKING, Any, Literal, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.utils.validation import check_is_fitted

from skrobust._checks import one_of
from skrobust._report.classification.worst_case import WorstCase
from skrobust._report.estimator import BoundReport, safe_radii
from skrobust._report.regression.lederer import IDEALISED, MEANINGS, Ingredients
from skrobust._report.subject import Subject
from skrobust.plot._display import Display

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@dataclass(eq=False)
class BoundDisplay(Display):
    """A regressor's bounds as `b_M` or n varies and all else stays as it was fitted.

    The curves are formulas. Only at the report's own n and B are they what it says.
    Dashed ones are about an exact minimiser, and not about this fit.

    Parameters
    ----------
    against : {"n", "b_M"}
        What varies. A ball of radius b_M stands for B = b_M^(depth + 1).
    values : ndarray of shape (n_values,)
        Its values.
    bounds : dict of str to ndarray of shape (n_values,)
        Each bound at those values.
    constant_risk : float
        The risk of a constant. A bound above it is vacuous.
    are_bounds : bool, default=True
        False if the report calls every term idealised. All curves are then dashed.
    """

    against: str
    values: NDArray
    bounds: dict[str, NDArray]
    constant_risk: float
    are_bounds: bool = True

    @classmethod
    def from_report(
        cls,
        report: BoundReport,
        *,
        against: Literal["n", "b_M"] = "n",
        values: ArrayLike | None = None,
        ax: "Axes | None" = None,
    ) -> Self:
        """Compute the bounds from a fitted report's terms, and draw them."""
        check_is_fitted(report)
        one_of(["n", "b_M"])("against", against)
        terms = report.terms_
        if "uniform_bound" not in terms:
            raise ValueError(
                "This report has none of Lederer's bounds. Print it to see why."
            )
        if values is None and against == "n":
            values = np.geomspace(max(terms["n"], 2), 1e22)
        elif values is None:
            values = np.geomspace(0.1, 30)
        values, bounds = np.asarray(values, dtype=float), {}

        def per_output(name: str) -> NDArray:
            numbered = takewhile(terms.__contains__, (f"{name}_{i}" for i in count()))
            return np.array([terms[key] for key in numbered] or [terms[name]])

        shared = terms["empirical_risk"], int(terms["depth"]), terms["s_x"]
        parts = Ingredients(*shared, *map(per_output, ["c_h", "s_y", "s_y_given_x"]))
        for name in filter(terms.__contains__, MEANINGS):
            suffix = "_uniform" if name == "uniform_bound" else ""
            radius, t = terms[f"radius_of_B{suffix}"], terms[f"t_adjusted{suffix}"]
            point = {"b_M": radius, "n": terms["n"], "t": t}
            curve = [parts.bound(name, **point | {against: value}) for value in values]
            bounds[name] = np.array(curve)
        are_bounds = report.to_dict()["terms"]["uniform_bound"]["kind"] != "idealised"
        return cls(against, values, bounds, terms["constant_risk"], are_bounds).plot(ax)

    def _draw(self, ax: "Axes") -> None:
        for name, bound in self.bounds.items():
            style = "-" if self.are_bounds and name not in IDEALISED else "--"
            ax.loglog(self.values, bound, style, label=name)
        ax.axhline(
            self.constant_risk, color="black", linestyle=":", label="a constant's risk"
        )
        ax.set_xlabel("Training rows" if self.against == "n" else "b_M")
        ax.set_ylabel("Formula's value, on the scaled data")
        if self.are_bounds:
            ax.set_title("Dashed curves assume an exact minimiser")
        else:
            ax.set_title("No curve is a bound: the report says why")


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
        ax: "Axes | None" = None,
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

    def _draw(self, ax: "Axes") -> None:
        ax.step(self.radii, self.accuracy, where="post", label=self.name)
        ax.set(
            xlabel="Longest move of each row, in scaled units times perturbation_scale",
            ylabel="Certified accuracy",
            ylim=(0, 1.02),
        )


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
        ax: "Axes | None" = None,
    ) -> Self:
        """Draw a fitted classifier's bracket, by default for radii up to 0.2."""
        subject = Subject(estimator)
        features, labels = subject.encode(subject.read(X)), subject.labels(y)
        worst_case = WorstCase(subject, features, labels, np.ones(len(labels)))
        radii = np.linspace(0, 0.2, 11) if radii is None else np.asarray(radii, float)
        lower, surrogate, upper = zip(*map(worst_case.bracket, radii), strict=True)
        known = None if upper[0] is None else np.array(upper)
        return cls(radii, np.array(lower), np.array(surrogate), known).plot(ax)

    def _draw(self, ax: "Axes") -> None:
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
