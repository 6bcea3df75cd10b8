"""Lederer's bounds against the radius or the number of rows."""

from dataclasses import dataclass
from itertools import count, takewhile
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.utils.validation import check_is_fitted

from skrobust._checks import one_of
from skrobust._report.estimator import BoundReport
from skrobust._report.regression.lederer import IDEALISED, MEANINGS, Ingredients
from skrobust.plot._display import Display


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
        ax: Any = None,
    ) -> Self:
        """Compute the bounds from a fitted report's terms, and draw them."""
        check_is_fitted(report)
        one_of(["n", "b_M"])("against", against)
        terms = report.terms_
        if "uniform_bound" not in terms:
            raise ValueError(
                "This report has none of Lederer's bounds. Print it to see why."
            )
        if values is None:
            values = np.geomspace(
                *((max(terms["n"], 2), 1e22) if against == "n" else (0.1, 30))
            )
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

    def _draw(self, ax: Any) -> None:
        for name, bound in self.bounds.items():
            style = "-" if self.are_bounds and name not in IDEALISED else "--"
            ax.loglog(self.values, bound, style, label=name)
        ax.axhline(
            self.constant_risk, color="black", linestyle=":", label="a constant's risk"
        )
        xlabel = "Training rows" if self.against == "n" else "b_M"
        title = "Dashed curves assume an exact minimiser"
        ax.set(
            xlabel=xlabel,
            ylabel="Formula's value, on the scaled data",
            title=title
            if self.are_bounds
            else "No curve is a bound: the report says why",
        )
