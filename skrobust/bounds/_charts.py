"""A report's charts, as SVG that takes its text's colour from the page around it."""

import io
import re
from collections.abc import Mapping, Sequence
from typing import Any

from skrobust._estimators.text import html_tag
from skrobust.bounds._numbers import rounded

_BLUE = "#3b8bd4"
#: Stands for the colour of the page's text, which matplotlib has no name for.
_INK = "#010203"
_STYLE = {
    "axes.edgecolor": _INK,
    "axes.grid": True,
    "axes.labelcolor": _INK,
    "axes.spines.right": False,
    "axes.spines.top": False,
    "grid.alpha": 0.15,
    "grid.color": _INK,
    "legend.frameon": False,
    "svg.fonttype": "none",
    "svg.hashsalt": "skrobust",
    "text.color": _INK,
    "xtick.color": _INK,
    "ytick.color": _INK,
}
# Inside HTML, the prologue and the namespaces are needless and the style would leak.
_NOT_FOR_A_PAGE = re.compile(
    r'^.*?(?=<svg)|<(metadata|style).*?</\1>| xmlns(:\w+)?="[^"]*"| id="[\w.]+_\d+"',
    re.DOTALL,
)


def as_figures(charts: Sequence[Mapping[str, Any]]) -> str:
    """Return a figure element for each chart, or nothing without matplotlib."""
    try:
        from matplotlib import style
        from matplotlib.figure import Figure
    except ImportError:
        return ""
    figures = []
    with style.context(["default", _STYLE]):
        for chart in charts:
            figure = Figure(figsize=(3.8, 3.1), layout="constrained")
            _draw(figure.subplots(), chart)
            caption = html_tag("figcaption", chart["caption"])
            figures.append(f"<figure>{_as_svg(figure)}{caption}</figure>")
    return "".join(figures)


def _draw(ax: Any, chart: Mapping[str, Any]) -> None:
    model, rival = chart["curves"]
    x, y = model["x"], model["y"]
    if has_bars := "low" in model:
        ax.vlines(x, model["low"], model["high"], color=_BLUE, alpha=0.5)
    ax.plot(x, y, ".-" if has_bars else "-", color=_BLUE, label=model["label"])
    ax.plot(rival["x"], rival["y"], "--", color=_INK, lw=1, label=rival["label"])
    ax.set(xlabel=chart["axes"][0], ylabel=chart["axes"][1])
    ax.locator_params("x", nbins=4)
    for axis in (ax.xaxis, ax.yaxis):
        axis.set_major_formatter(lambda value, _: rounded(value, digits=6))
    ax.legend()


def _as_svg(figure: Any) -> str:
    file = io.StringIO()
    figure.savefig(file, format="svg", transparent=True)
    svg = _NOT_FOR_A_PAGE.sub("", file.getvalue()).replace(_INK, "currentColor")
    return " ".join(svg.split())
