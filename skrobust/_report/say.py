"""What a section can say. Each function gives a piece of a report's content."""

from collections.abc import Iterator
from functools import partial
from typing import Literal, NamedTuple, Protocol

import numpy as np
from numpy.typing import ArrayLike

from skrobust._render.report import Record, ReportContent

Kind = Literal[
    "bound", "plug-in bound", "idealised", "approximation", "measurement", "setting"
]
#: For a piece that the functions here do not give, name its field.
Content = ReportContent
Pieces = Iterator[ReportContent]


class Section(Protocol):
    def describe(self) -> Pieces: ...


class Absent(NamedTuple):
    """A section that stands in for terms which cannot be given."""

    what: str
    why: str
    #: The heading to say so under, unless another section gives it.
    theorem: str = ""

    def describe(self) -> Pieces:
        yield Content(theorem=self.theorem, absent={self.what: self.why})


def certified(sentence: str) -> Content:
    """Say what can be relied on, or why nothing can."""
    return Content(certified=[sentence])


def worry(sentence: str) -> Content:
    return Content(worries=[sentence])


def performance(sentence: str) -> Content:
    return Content(performance=[sentence])


def robustness(sentence: str) -> Content:
    return Content(robustness=[sentence])


def absent(what: str, why: str) -> Content:
    return Content(absent={what: why})


def note(sentence: str) -> Content:
    """Say how to read the theorem's terms."""
    return Content(notes=[sentence])


def fine_print(*sentences: str) -> Content:
    """State assumptions, which only the page that is signed off shows."""
    return Content(fine_print=list(sentences))


def term(
    kind: Kind,
    section: Literal["certificate", "performance", "theorem", "ingredient"],
    name: str,
    value: float,
    meaning: str,
    **verdict: bool | float | None,
) -> Content:
    """Give a number of `terms_`. A verdict is `is_lower`, `vacuous` or `n_needed`."""
    described = {"value": float(value), "kind": kind, "meaning": meaning}
    return Content(terms={name: described | {"section": section} | verdict})


bound = partial(term, "bound")
measured = partial(term, "measurement")
setting = partial(term, "setting")


def chart(part: str, caption: str, axes: tuple[str, str], *curves: Record) -> Content:
    """The first curve is the model's, and the second what it is compared with."""
    described = {"part": part, "caption": caption, "axes": list(axes)}
    return Content(charts=[described | {"curves": list(curves)}])


def curve(label: str, x: ArrayLike, y: ArrayLike) -> Record:
    return {"label": label, "x": np.asarray(x).tolist(), "y": np.asarray(y).tolist()}


def suffixes(n_outputs: int) -> list[str]:
    """Return what each output adds to the names of its terms."""
    return [f"_{index}" for index in range(n_outputs)] if n_outputs > 1 else [""]


def of_output(suffix: str) -> str:
    return f"Output {suffix[1:]}: " if suffix else ""
