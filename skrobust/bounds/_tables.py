"""The headings and tables that the text and the page share."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from skrobust.bounds._findings import Findings
from skrobust.bounds._numbers import (
    as_loss,
    confidence_of,
    percent,
    rounded,
    rounded_down,
    rounded_up,
)

COMPARISON = "Against a constant"
WORRIES = "What to worry about"
PERFORMANCE = "Predicted against actual"
SLICES = "Where it does worst"
ROBUSTNESS = "Robustness"


class Grid(NamedTuple):
    header: Sequence[str]
    rows: list[Sequence[Any]]


def certificate_heading(findings: Findings) -> str:
    if "holdout_size" not in findings.terms:
        return "Nothing is certified"
    terms = findings.values()
    rows = terms["holdout_size"] - terms.get("holdout_copies", 0)
    weighted = ", weighted" if "effective_size" in terms else ""
    level = f"{confidence_of(terms['t'])} confidence"
    return f"Certified on {rows:,.0f} held-out rows{weighted}, each bound with {level}"


def absences(findings: Findings) -> list[str]:
    return [f"No {name}. {reason}" for name, reason in findings.absent.items()]


def classes(listed: Iterable[Mapping[str, Any]]) -> Grid:
    """A report that an earlier release saved has no "rate"."""
    rows: list[Sequence[Any]] = [
        (
            each["class"],
            f"{each['rows']:,}",
            f"{each['errors']:,}",
            percent(each.get("rate", each["errors"] / each["rows"]))
            if each["rows"]
            else "",
            rounded_up(each["bound"], percent=True),
        )
        for each in listed
    ]
    return Grid(("class", "rows", "errors", "error rate", "at most"), rows)


def groups(listed: Sequence[Mapping[str, Any]]) -> Grid:
    """One column for each group of like predictions."""
    rows: list[Sequence[Any]] = [
        (name, *(rounded(group[name]) for group in listed))
        for name in ("predicted", "actual")
    ]
    return Grid((), [*rows, ("rows", *(f"{group['rows']:,}" for group in listed))])


def slices(findings: Findings) -> Grid:
    rows: list[Sequence[Any]] = [
        (
            each["slice"],
            f"{each['rows']:,}",
            *(
                as_loss(each["measure"], each[key])
                for key in ("loss", "loss_elsewhere", "constant_loss")
            ),
            "worse" if each["beyond_chance"] else "may be chance",
        )
        for each in findings.slices
    ]
    return Grid(("slice", "rows", "here", "elsewhere", "a constant", "verdict"), rows)


def terms(findings: Findings, *sections: str) -> Grid:
    """The last column is empty unless the term is vacuous."""
    rows: list[Sequence[Any]] = [
        (name, _value(term), term["kind"], term["meaning"], _verdict(term))
        for section in sections
        for name, term in findings.terms.items()
        if term["section"] == section
    ]
    return Grid(("term", "value", "kind", "meaning", ""), rows)


def _value(term: dict[str, Any]) -> str:
    value = term["value"]
    if term["kind"].endswith(("bound", "idealised")):
        return rounded_down(value) if term.get("is_lower") else rounded_up(value)
    return f"{value:,.0f}" if value.is_integer() and value < 1e12 else rounded(value)


def _verdict(term: dict[str, Any]) -> str:
    if not term.get("vacuous"):
        return ""
    if "n_needed" not in term:
        return "vacuous"
    return (
        "vacuous at any n"
        if term["n_needed"] is None
        else f"vacuous till n={term['n_needed']:.2g}"
    )
