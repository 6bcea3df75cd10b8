"""A score against the strength of a perturbation."""

from dataclasses import dataclass
from typing import Any, Self

from skrobust.plot._display import Display
from skrobust.robustness import RobustnessCurve, robustness_curve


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
        ax: Any = None,
        **options: Any,
    ) -> Self:
        """Pass the arguments to `robustness_curve`, and draw its result."""
        curve = robustness_curve(estimator, *args, **options)
        return cls(curve, name or type(estimator).__name__).plot(ax)

    def _draw(self, ax: Any) -> None:
        curve = self.curve
        (line,) = ax.plot(
            curve.strengths, curve.mean_scores, marker="o", label=self.name
        )
        low, high = curve.scores.min(axis=1), curve.scores.max(axis=1)
        ax.fill_between(curve.strengths, low, high, color=line.get_color(), alpha=0.2)
        ax.set(
            xlabel=f"Strength of {curve.perturbation} on {curve.space}", ylabel="Score"
        )
