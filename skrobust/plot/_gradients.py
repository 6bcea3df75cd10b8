"""The distribution of input-gradient norms."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from skrobust.plot._display import Display
from skrobust.robustness import GradientDiagnostics, gradient_diagnostics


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
        cls, estimator: Any, *args: Any, ax: Any = None, **options: Any
    ) -> Self:
        """Pass the arguments to `gradient_diagnostics`, and draw its result."""
        return cls(gradient_diagnostics(estimator, *args, **options)).plot(ax)

    def _draw(self, ax: Any) -> None:
        rows = self.diagnostics
        # Confident rows have norms near zero, which the first bin collects.
        top = rows.norms.max() or 1.0
        norms = np.maximum(rows.norms, top * 1e-12)
        bins = np.geomspace(norms.min() / 1.1, top * 1.1, 31)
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
