"""What the displays share."""

from abc import ABC, abstractmethod
from typing import Any, Self


class Display(ABC):
    """After `plot`, `ax_` and `figure_` hold what was drawn on."""

    def plot(self, ax: Any = None) -> Self:
        """Draw on a matplotlib Axes or, given None, on a new figure."""
        if ax is None:
            ax = _pyplot().subplots(layout="constrained")[1]
        self._draw(ax)
        if ax.get_legend_handles_labels()[0]:
            # Users' names are text, whatever dollar signs they hold.
            for label in ax.legend().get_texts():
                label.set_parse_math(False)
        self.ax_, self.figure_ = ax, ax.figure
        return self

    @abstractmethod
    def _draw(self, ax: Any) -> None: ...


def _pyplot() -> Any:
    try:
        from matplotlib import pyplot
    except ImportError as error:
        raise ImportError(
            'Plots need matplotlib. Install skrobust\'s extra "plot": in its folder, '
            'run pip install ".[plot]".'
        ) from error
    return pyplot
