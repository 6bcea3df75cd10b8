"""A report's findings as text and as HTML."""

import re
import textwrap
from collections.abc import Iterable, Sequence
from typing import Any

from skrobust._estimators.text import as_name, html_table, html_tag, one_line
from skrobust.bounds._findings import (
    Findings,
    confidence_of,
    rounded,
    rounded_down,
    rounded_up,
)

_WIDTH = 88
_CLASSES_ON_A_SCREEN = 5
_CLASS_HEADER = ("class", "rows", "errors", "error rate at most")
_STYLE = """
.skrobust-report { font-family: sans-serif; line-height: 1.45; max-width: 52em }
.skrobust-report table { border-collapse: collapse; margin: 0.8em 0 }
.skrobust-report th, .skrobust-report td {
  border-bottom: 1px solid #8886; padding: 0.2em 1em 0.2em 0; text-align: left
}
"""


def as_text(findings: Findings) -> str:
    lines = [
        one_line(findings.title, _WIDTH),
        "",
        _certificate_heading(findings),
        *_wrapped(findings.certified),
    ]
    if findings.classes:
        worst = sorted(findings.classes, key=lambda c: -c["bound"])[
            :_CLASSES_ON_A_SCREEN
        ]
        rows = _class_rows(c for c in findings.classes if c in worst)
        lines += _aligned([_CLASS_HEADER, *((as_name(r[0]), *r[1:]) for r in rows)])
        if others := len(findings.classes) - len(worst):
            lines.append(f"  The other {others} are no worse; to_html() lists all.")
    lines += ["", findings.theorem, *_aligned(_term_rows(findings, "theorem"))]
    lines += ["", *_wrapped([*_absences(findings), *findings.notes])]
    return "\n".join(lines)


def as_html(findings: Findings, whole_page: bool) -> str:
    """Every piece of text passes through `html_tag`, which escapes it."""
    header = ("term", "value", "kind", "meaning", "")
    parts = [
        html_tag("h2", findings.title),
        html_tag("h3", _certificate_heading(findings)),
        *(html_tag("p", sentence) for sentence in findings.certified),
        html_table(_CLASS_HEADER, _class_rows(findings.classes)),
        html_tag("h3", findings.theorem),
        html_table(header, _term_rows(findings, "theorem")),
        *(
            html_tag("p", sentence)
            for sentence in [*_absences(findings), *findings.notes]
        ),
    ]
    if whole_page:
        radii = [
            (c["column"], rounded_down(c["radius"])) for c in findings.radius_by_column
        ]
        parts += [
            html_tag("h3", "Assumptions"),
            *(html_tag("p", sentence) for sentence in findings.fine_print),
            html_tag("h3", "All other terms"),
            html_table(
                header,
                _term_rows(findings, "certificate")
                + _term_rows(findings, "ingredient"),
            ),
            html_table(("column", "the radius in its own units"), radii),
            html_table(
                ["columns that stay fixed"], [[name] for name in findings.fixed_columns]
            ),
            html_tag("h3", "What was examined"),
            html_table((), list(findings.context.items())),
            html_tag("p", "Approved by: ______________________   Date: ______________"),
        ]
    body = f'<style>{_STYLE}</style><div class="skrobust-report">{"".join(parts)}</div>'
    if not whole_page:
        return body
    head = f'<head><meta charset="utf-8">{html_tag("title", findings.title)}</head>'
    return f'<!DOCTYPE html>\n<html lang="en">{head}<body>{body}</body></html>\n'


def _certificate_heading(findings: Findings) -> str:
    if "holdout_size" not in findings.terms:
        return "Nothing is certified"
    terms = findings.values()
    rows = terms["holdout_size"] - terms.get("holdout_copies", 0)
    level = f"{confidence_of(terms['t'])} confidence"
    return f"Certified on {rows:,.0f} held-out rows, each bound with {level}"


def _absences(findings: Findings) -> list[str]:
    return [f"No {name}. {reason}" for name, reason in findings.absent.items()]


def _class_rows(classes: Iterable[dict[str, Any]]) -> list[Sequence[Any]]:
    return [
        (c["class"], c["rows"], c["errors"], rounded_up(c["bound"], percent=True))
        for c in classes
    ]


def _term_rows(findings: Findings, section: str) -> list[Sequence[Any]]:
    return [
        (name, _value(term), term["kind"], term["meaning"], _verdict(term))
        for name, term in findings.terms.items()
        if term["section"] == section
    ]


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


def _wrapped(sentences: Iterable[str]) -> list[str]:
    """A name in quotes is never broken, so that no part of it starts a line."""
    wrapper = textwrap.TextWrapper(_WIDTH, "- ", "  ", break_on_hyphens=False)
    glued = (
        re.sub('"[^"]{,30}"', lambda name: name[0].replace(" ", "\0"), one_line(text))
        for text in sentences
    )
    return [wrapper.fill(text).replace("\0", " ") for text in glued]


def _aligned(rows: Sequence[Sequence[Any]]) -> list[str]:
    cells = [[str(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return [("  " + "  ".join(map(str.ljust, row, widths))).rstrip() for row in cells]
