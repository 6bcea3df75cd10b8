"""What a report has found, before it is laid out."""

from dataclasses import dataclass, field
from decimal import ROUND_CEILING, Context, Decimal
from typing import Any, Literal, NamedTuple

Kind = Literal[
    "bound", "plug-in bound", "idealised", "approximation", "measurement", "setting"
]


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

    def section(self, name: Literal["certificate", "theorem", "ingredient"]) -> Section:
        return Section(self.terms, name)

    def values(self) -> dict[str, float]:
        return {name: term["value"] for name, term in self.terms.items()}


def rounded(value: float) -> str:
    """Show three digits, and prices or counts without an exponent."""
    value = float(f"{value:.3g}")
    return f"{value:,.0f}" if 1e3 <= abs(value) < 1e9 else f"{value:g}"


def rounded_up(value: float, percent: bool = False) -> str:
    """Show a bound to three digits, and never as less than it is."""
    shown = Context(prec=3, rounding=ROUND_CEILING).create_decimal(repr(float(value)))
    if percent:
        return f"{float(100 * shown):g}%"
    return rounded(float(shown))


def confidence_of(t: float) -> str:
    """Show 1 - t in per cent, never as more than it is."""
    failing = Context(prec=3, rounding=ROUND_CEILING).create_decimal(repr(t))
    return f"{(100 * (Decimal(1) - failing)).normalize():f}%"


def rounded_down(value: float) -> str:
    """Show a lower bound, or a certified distance, never as more than it is."""
    return rounded_up(-value).removeprefix("-")
