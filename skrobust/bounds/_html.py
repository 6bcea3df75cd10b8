"""A report's findings as HTML. All text passes through `html_tag`, which escapes it."""

from collections.abc import Iterable

from skrobust._estimators.text import html_table, html_tag
from skrobust.bounds import _tables
from skrobust.bounds._charts import as_figures
from skrobust.bounds._findings import Findings
from skrobust.bounds._numbers import percent, rounded_down
from skrobust.bounds._tables import Grid

_DRIFTS_SHOWN = 50
# Text and background are the notebook's own, and the greys are translucent, so that
# one style serves light and dark.
_STYLE = """
.skrobust-report { font-family: system-ui, sans-serif; line-height: 1.45;
  max-width: 58em; overflow-wrap: break-word }
.skrobust-report h3 { margin: 0 0 0.4em; break-after: avoid }
.skrobust-report p { margin: 0.5em 0 }
.skrobust-report section { margin: 1.3em 0; overflow-x: auto }
.skrobust-report .certified, .skrobust-report .worries {
  border-left: 4px solid #3b8bd4; padding-left: 1em }
.skrobust-report .worries { border-color: #d9822b }
.skrobust-report table { border-collapse: collapse; margin: 0.8em 0; font-size: 0.92em;
  font-variant-numeric: tabular-nums; color: inherit }
.skrobust-report th, .skrobust-report td { border-bottom: 1px solid #8886;
  padding: 0.2em 1.1em 0.2em 0; text-align: left }
.skrobust-report summary { cursor: pointer; margin: 0.5em 0 }
.skrobust-report .charts { display: flex; flex-wrap: wrap; gap: 0 1em }
.skrobust-report figure { margin: 0.6em 0; flex: 1 1 13em; max-width: 24em }
.skrobust-report figure svg { width: 100%; height: auto }
.skrobust-report figcaption { font-size: 0.85em; opacity: 0.8 }
.skrobust-report .signature { margin-top: 3em }
@media print {
  .skrobust-report { font-size: 10pt }
  .skrobust-report section { overflow-x: visible }
  .skrobust-report :is(figure, table, tr) { break-inside: avoid }
  .skrobust-report summary { break-after: avoid }
  .skrobust-report details::details-content { content-visibility: visible }
}
"""
_PAGE_STYLE = """
:root { color-scheme: light dark }
body { max-width: 58em; margin: 2em auto; padding: 0 1em }
@media print { :root { color-scheme: light } body { margin: 0 } }
"""


def as_html(findings: Findings, whole_page: bool) -> str:
    parts = [html_tag("h2", findings.title), *_summary(findings), *_details(findings)]
    if whole_page:
        parts += _circumstances(findings)
    parts.append(_theorem(findings))
    if whole_page:
        line = html_tag(
            "p", "Approved by: ______________________   Date: ______________"
        )
        parts.append(f'<div class="signature">{line}</div>')
    body = f'<style>{_STYLE}</style><div class="skrobust-report">{"".join(parts)}</div>'
    if not whole_page:
        return body
    head = (
        '<meta charset="utf-8"><meta name="viewport" content="width=device-width">'
        f"{html_tag('title', findings.title)}<style>{_PAGE_STYLE}</style>"
    )
    page = f'<html lang="en"><head>{head}</head><body>{body}</body></html>'
    return f"<!DOCTYPE html>\n{page}\n"


def _summary(findings: Findings) -> list[str]:
    drift = [
        (
            each["column"],
            each["detail"].rstrip(","),
            f"{each['rows']:,}",
            percent(each["share"]),
        )
        for each in findings.drift[:_DRIFTS_SHOWN]
    ]
    return [
        _section(
            _tables.certificate_heading(findings),
            _paragraphs(findings.certified),
            html_table(*_tables.classes(findings.classes)),
            style="certified",
        ),
        _section(_tables.COMPARISON, _paragraphs(findings.comparison)),
        _section(
            _tables.WORRIES,
            _paragraphs(findings.worries),
            html_table(("column with drift", "finding", "rows", "share"), drift),
            style="worries",
        ),
    ]


def _details(findings: Findings) -> list[str]:
    groups = (
        html_tag("p", f"{table['title']}:")
        + html_table(*_tables.groups(table["groups"]))
        for table in findings.calibration
    )
    radii = [
        (c["column"], rounded_down(c["radius"])) for c in findings.radius_by_column
    ]
    return [
        _section(
            _tables.PERFORMANCE,
            _paragraphs(findings.performance),
            _charts(findings, "performance"),
            *groups,
        ),
        _section(
            _tables.SLICES,
            _paragraphs(filter(None, [findings.search])),
            html_table(*_tables.slices(findings)),
        ),
        _section(
            _tables.ROBUSTNESS,
            _paragraphs(findings.robustness),
            _charts(findings, "robustness"),
            _folded(
                "The radius in each column",
                html_table(("column", "the radius in its own units"), radii),
            ),
        ),
    ]


def _circumstances(findings: Findings) -> list[str]:
    fixed = [[name] for name in findings.fixed_columns]
    return [
        _section("Assumptions", _paragraphs(findings.fine_print)),
        _section(
            "What was examined",
            html_table((), list(findings.context.items())),
            _folded("Columns that stay fixed", html_table((), fixed)),
        ),
    ]


def _theorem(findings: Findings) -> str:
    header, rows = _tables.terms(findings, "theorem")
    vacuous = Grid(header, [row for row in rows if row[-1]])
    others = _tables.terms(findings, "certificate", "performance", "ingredient")
    return _section(
        findings.theorem,
        html_table(header, [row for row in rows if not row[-1]]),
        _folded(
            "Vacuous terms, which promise no more than a constant achieves",
            html_table(*vacuous),
        ),
        _paragraphs([*_tables.absences(findings), *findings.notes]),
        _folded("All other terms", html_table(*others)),
    )


def _section(title: str, *parts: str, style: str = "plain") -> str:
    body = "".join(parts)
    return body and f'<section class="{style}">{html_tag("h3", title)}{body}</section>'


def _folded(summary: str, body: str) -> str:
    return body and f"<details>{html_tag('summary', summary)}{body}</details>"


def _paragraphs(sentences: Iterable[str]) -> str:
    return "".join(html_tag("p", sentence) for sentence in sentences)


def _charts(findings: Findings, part: str) -> str:
    figures = as_figures([chart for chart in findings.charts if chart["part"] == part])
    return figures and f'<div class="charts">{figures}</div>'
