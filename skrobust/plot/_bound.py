"""Lederer's bounds against the radius or the number of rows."""

from dataclasses import dataclass
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.utils.validation import check_is_fitted

from skrobust._checks import one_of
from skrobust.bounds import IDEALISED, MEANINGS, BoundReport, Ingredients, point_of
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
        values, parts = np.asarray(values, dtype=float), Ingredients.from_terms(terms)
        bounds = {
            name: np.array(
                [
                    parts.bound(name, **point_of(name, terms) | {against: v})
                    for v in values
                ]
            )
            for name in MEANINGS
            if name in terms
        }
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
