"""What a report has found, before it is laid out."""

from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

Kind = Literal[
    "bound", "plug-in bound", "idealised", "approximation", "measurement", "setting"
]
Part = Literal["certificate", "performance", "theorem", "ingredient"]


class Section(NamedTuple):
    """Adds terms to one part of a report."""

    terms: dict[str, dict[str, Any]]
    name: str

    def add(self, kind: Kind, name: str, value: Any, meaning: str, **more: Any) -> None:
        described = {"value": float(value), "kind": kind, "meaning": meaning}
        self.terms[name] = described | {"section": self.name} | more

    def bound(self, name: str, value: Any, meaning: str, **more: Any) -> None:
        self.add("bound", name, value, meaning, **more)

    def measured(self, name: str, value: Any, meaning: str) -> None:
        self.add("measurement", name, value, meaning)

    def setting(self, name: str, value: Any, meaning: str) -> None:
        self.add("setting", name, value, meaning)


@dataclass
class Findings:
    """Plain data, so that it can be saved as it is."""

    title: str = ""
    #: Whole sentences on what can be relied on, or on why nothing can.
    certified: list[str] = field(default_factory=list)
    classes: list[dict[str, Any]] = field(default_factory=list)
    #: Whole sentences too, one list for each part of the report.
    comparison: list[str] = field(default_factory=list)
    worries: list[str] = field(default_factory=list)
    performance: list[str] = field(default_factory=list)
    robustness: list[str] = field(default_factory=list)
    drift: list[dict[str, Any]] = field(default_factory=list)
    calibration: list[dict[str, Any]] = field(default_factory=list)
    #: How the `slices` were found.
    search: str = ""
    slices: list[dict[str, Any]] = field(default_factory=list)
    charts: list[dict[str, Any]] = field(default_factory=list)
    theorem: str = ""
    terms: dict[str, dict[str, Any]] = field(default_factory=dict)
    #: Why terms are missing, by what is missing.
    absent: dict[str, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    #: Further assumptions, for the page that is signed off.
    fine_print: list[str] = field(default_factory=list)
    radius_by_column: list[dict[str, Any]] = field(default_factory=list)
    fixed_columns: list[str] = field(default_factory=list)
    context: dict[str, Any] = field(default_factory=dict)

    def section(self, name: Part) -> Section:
        return Section(self.terms, name)

    def values(self) -> dict[str, float]:
        return {name: term["value"] for name, term in self.terms.items()}


def chart(
    part: str, caption: str, axes: tuple[str, str], *curves: dict[str, Any]
) -> dict[str, Any]:
    """The first curve is the model's. Only the caption may hold a user's text."""
    return {
        "part": part,
        "caption": caption,
        "axes": list(axes),
        "curves": list(curves),
    }


def curve(label: str, x: ArrayLike, y: ArrayLike) -> dict[str, Any]:
    return {"label": label, "x": np.asarray(x).tolist(), "y": np.asarray(y).tolist()}


def suffixes(n_outputs: int) -> list[str]:
    """Return what each output adds to the names of its terms."""
    return [f"_{index}" for index in range(n_outputs)] if n_outputs > 1 else [""]


def of_output(suffix: str) -> str:
    return f"Output {suffix[1:]}: " if suffix else ""
