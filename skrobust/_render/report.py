"""A report as text, and as HTML."""

from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass, field
from typing import Any, Self

import numpy as np

from skrobust._render import numbers
from skrobust._render.charts import Axis, Chart, Series
from skrobust._render.html import render
from skrobust._render.numbers import percent, rounded, rounded_down, rounded_up
from skrobust._render.text import WIDTH, Grid, aligned, as_name, bullets, one_line

_CLASSES_IN_TEXT, _SLICES_IN_TEXT, _DRIFTS_IN_HTML = 5, 3, 50
#: With fewer rows, a class's bound is high whatever the model does.
_FEWEST_ROWS = 20

Record = dict[str, Any]


@dataclass(frozen=True)
class ReportContent:
    """What a report, or a piece of one, says. `to_dict` gives it, and pickles hold it.

    It is plain data, so a saved report reads the same in every later release.
    """

    title: str = ""
    certified: list[str] = field(default_factory=list)
    classes: list[Record] = field(default_factory=list)
    comparison: list[str] = field(default_factory=list)
    worries: list[str] = field(default_factory=list)
    performance: list[str] = field(default_factory=list)
    robustness: list[str] = field(default_factory=list)
    drift: list[Record] = field(default_factory=list)
    drivers: list[Record] = field(default_factory=list)
    calibration: list[Record] = field(default_factory=list)
    #: How the `slices` were found.
    search: str = ""
    slices: list[Record] = field(default_factory=list)
    charts: list[Record] = field(default_factory=list)
    theorem: str = ""
    terms: dict[str, Record] = field(default_factory=dict)
    #: Why terms are missing, by what is missing.
    absent: dict[str, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    fine_print: list[str] = field(default_factory=list)
    radius_by_column: list[Record] = field(default_factory=list)
    fixed_columns: list[str] = field(default_factory=list)
    context: Record = field(default_factory=dict)
    #: Of the model with its threshold, as its ONNX file has it.
    fingerprint: str = ""

    @classmethod
    def joined(cls, pieces: Iterable[Self]) -> Self:
        whole = asdict(cls())
        for piece in pieces:
            for name, value in vars(piece).items():
                if isinstance(value, dict):
                    whole[name] |= value
                else:
                    whole[name] += value
        return cls(**whole)

    def term_values(self) -> dict[str, float]:
        return {name: term["value"] for name, term in self.terms.items()}


def as_text(report: ReportContent) -> str:
    performance = bullets(report.performance)
    for each in report.calibration:
        groups, half = each["groups"], len(each["groups"]) // 2
        lines = aligned(_groups(groups).rows)
        if max(map(len, lines)) > WIDTH:
            lines = aligned(_groups(groups[:half]).rows)
            lines += aligned(_groups(groups[half:]).rows)
        performance += bullets([f"{each['title']}:"]) + lines
    slices = bullets(filter(None, [report.search]))
    if report.slices:
        header, rows = _slices(report.slices[:_SLICES_IN_TEXT])
        slices += aligned([header, *rows])
    parts = {
        _heading(report): bullets(report.certified) + _worst_classes(report.classes),
        "Against a constant": bullets(report.comparison),
        "What to worry about": bullets(report.worries),
        "What drives the predictions": bullets(_drivers(report.drivers)),
        "Predicted against actual": performance,
        "Where it does worst": slices,
        "Robustness": bullets(report.robustness),
        report.theorem: aligned(_terms(report, "theorem")) + bullets(_notes(report)),
    }
    shown = ("\n".join([title, *lines]) for title, lines in parts.items() if lines)
    foot = [f"The model's fingerprint: {report.fingerprint}"] * bool(report.fingerprint)
    text = "\n\n".join([one_line(report.title, WIDTH), *shown])
    return "\n".join([text, *bullets(foot)])


def as_html(report: ReportContent, whole_page: bool) -> str:
    drift = [
        (d["column"], d["detail"].rstrip(","), f"{d['rows']:,}", percent(d["share"]))
        for d in report.drift[:_DRIFTS_IN_HTML]
    ]
    return render(
        "report.html",
        whole_page=whole_page,
        title=report.title,
        report=report,
        heading=_heading(report),
        classes=_classes(report.classes),
        drift=drift,
        groups=[(c["title"], _groups(c["groups"])) for c in report.calibration],
        slices=_slices(report.slices),
        radii=[
            (c["column"], rounded_down(c["radius"])) for c in report.radius_by_column
        ],
        charts=[(chart["part"], _chart(chart)) for chart in report.charts],
        theorem=_terms(report, "theorem"),
        other_terms=_terms(report, "certificate", "performance", "ingredient"),
        notes=_notes(report),
    )


def _heading(report: ReportContent) -> str:
    terms = report.term_values()
    if "holdout_size" not in terms:
        return "Nothing is certified"
    rows = terms["holdout_size"] - terms.get("holdout_copies", 0)
    weighted = ", weighted" if "effective_size" in terms else ""
    level = f"{numbers.confidence_of(terms['t'])} confidence"
    if "holdout_periods" in terms:
        return f"Backtest on {rows:,.0f} later rows{weighted}, each bound with {level}"
    if "holdout_groups" in terms:
        groups = f"{terms['holdout_groups']:,.0f} held-out groups"
        return f"Certified on {groups}{weighted}, each bound with {level}"
    return f"Certified on {rows:,.0f} held-out rows{weighted}, each bound with {level}"


def _drivers(drivers: Sequence[Record]) -> list[str]:
    shown = [
        f"{as_name(d['column'])} {d['share']:.0%}"
        for d in drivers[:_CLASSES_IN_TEXT]
        if round(d["share"], 2)
    ]
    return [f"Each column's share: {', '.join(shown)}."] * bool(shown)


def _notes(report: ReportContent) -> list[str]:
    return [f"No {name}. {why}" for name, why in report.absent.items()] + report.notes


def _classes(classes: Sequence[Record]) -> Grid:
    rows = []
    for each in classes:
        counts = f"{each['rows']:,}", f"{each['errors']:,}"
        rate = percent(each["rate"]) if each["rows"] else ""
        bound = rounded_up(each["bound"], percent=True)
        rows.append((each["class"], *counts, rate, bound))
    return Grid(("class", "rows", "errors", "error rate", "at most"), rows)


def _worst_classes(classes: Sequence[Record]) -> list[str]:
    def concern(each: Record) -> tuple[bool, float]:
        is_large = each["rows"] >= _FEWEST_ROWS
        return is_large, each["bound" if is_large else "errors"]

    if not classes:
        return []
    worst = sorted(classes, key=concern, reverse=True)[:_CLASSES_IN_TEXT]
    header, rows = _classes([each for each in classes if each in worst])
    lines = aligned([header, *((as_name(row[0]), *row[1:]) for row in rows)])
    if sizes := [each["rows"] for each in classes if each not in worst]:
        small = f", or have under {_FEWEST_ROWS} rows" * (min(sizes) < _FEWEST_ROWS)
        total = len(classes)
        lines.append(f"  The others are no worse{small}; to_html() lists all {total}.")
    return lines


def _groups(groups: Sequence[Record]) -> Grid:
    """One column for each group of like predictions."""
    rows = [
        (name, *(rounded(group[name]) for group in groups))
        for name in ("predicted", "actual")
    ]
    return Grid((), [*rows, ("rows", *(f"{group['rows']:,}" for group in groups))])


def _slices(slices: Sequence[Record]) -> Grid:
    rows = []
    for each in slices:
        losses = each["loss"], each["loss_elsewhere"], each["constant_loss"]
        shown = (numbers.as_loss(each["measure"], loss) for loss in losses)
        verdict = "worse" if each["beyond_chance"] else "may be chance"
        rows.append((each["slice"], f"{each['rows']:,}", *shown, verdict))
    return Grid(("slice", "rows", "here", "elsewhere", "a constant", "verdict"), rows)


def _terms(report: ReportContent, *sections: str) -> list[tuple[str, ...]]:
    """The last column is empty unless the term is vacuous."""
    rows: dict[str, list[tuple[str, ...]]] = {section: [] for section in sections}
    for name, term in report.terms.items():
        if term["section"] not in sections:
            continue
        value, kind = term["value"], term["kind"]
        if term.get("is_lower"):
            shown = rounded_down(value)
        elif kind.endswith(("bound", "idealised")):
            shown = rounded_up(value)
        elif value.is_integer() and value < 1e12:
            shown = f"{value:,.0f}"
        else:
            shown = rounded(value)
        verdict = "vacuous" if term.get("vacuous") else ""
        if verdict and "n_needed" in term:
            needed = term["n_needed"]
            verdict += " at any n" if needed is None else f" till n={needed:.2g}"
        rows[term["section"]].append((name, shown, kind, term["meaning"], verdict))
    return [row for section in sections for row in rows[section]]


def _chart(chart: Record) -> Chart:
    model, rival = chart["curves"]
    line, dashes = Series("line", **model), Series("dashes", **rival)
    across = Axis.over(np.r_[line.x, dashes.x], chart["axes"][0], n_steps=4)
    up = Axis.over(np.r_[line.y, line.low, line.high, dashes.y], chart["axes"][1])
    return Chart(across, up, [line, dashes], chart["caption"])
