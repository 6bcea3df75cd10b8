"""What the displays share."""

from abc import ABC, abstractmethod
from typing import TYPE_CHECKING, Self

from skrobust._render.text import one_line

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_LONGEST_LABEL = 80


class Display(ABC):
    """After `plot`, `ax_` and `figure_` hold what was drawn on."""

    def plot(self, ax: "Axes | None" = None) -> Self:
        """Draw on a matplotlib Axes or, given None, on a new figure."""
        if ax is None:
            try:
                from matplotlib import pyplot
            except ImportError as error:
                raise ImportError(
                    'Plots need matplotlib. Install skrobust\'s extra "plot": in its '
                    'folder, run pip install ".[plot]".'
                ) from error
            ax = pyplot.subplots(layout="constrained")[1]
        self._draw(ax)
        labels = [ax.xaxis.label]
        if ax.get_legend_handles_labels()[0]:
            labels += ax.legend().get_texts()
        # Users' names are text, whatever dollar signs or line breaks they hold.
        for label in labels:
            label.set(text=one_line(label.get_text(), _LONGEST_LABEL), parse_math=False)
        self.ax_, self.figure_ = ax, ax.figure
        return self

    @abstractmethod
    def _draw(self, ax: "Axes") -> None: ...
