"""A report's findings as text."""

import re
import textwrap
from collections.abc import Iterable, Sequence
from typing import Any

from skrobust._estimators.text import as_name, one_line
from skrobust.bounds import _tables
from skrobust.bounds._findings import Findings

_WIDTH = 88
_CLASSES_SHOWN = 5
#: With fewer rows, a class's bound is high whatever the model does.
_FEWEST_ROWS = 20
_SLICES_SHOWN = 3


def as_text(findings: Findings) -> str:
    slices = _tables.slices(findings)
    parts = {
        _tables.certificate_heading(findings): [
            *_wrapped(findings.certified),
            *_classes(findings),
        ],
        _tables.COMPARISON: _wrapped(findings.comparison),
        _tables.WORRIES: _wrapped(findings.worries),
        _tables.PERFORMANCE: [*_wrapped(findings.performance), *_groups(findings)],
        _tables.SLICES: [
            *_wrapped(filter(None, [findings.search])),
            *_aligned(slices.rows and [slices.header, *slices.rows[:_SLICES_SHOWN]]),
        ],
        _tables.ROBUSTNESS: _wrapped(findings.robustness),
        findings.theorem: [
            *_aligned(_tables.terms(findings, "theorem").rows),
            *_wrapped([*_tables.absences(findings), *findings.notes]),
        ],
    }
    shown = ("\n".join([title, *lines]) for title, lines in parts.items() if lines)
    return "\n\n".join([one_line(findings.title, _WIDTH), *shown])


def _classes(findings: Findings) -> list[str]:
    if not findings.classes:
        return []
    worst = sorted(findings.classes, key=_concern, reverse=True)[:_CLASSES_SHOWN]
    header, rows = _tables.classes(c for c in findings.classes if c in worst)
    lines = _aligned([header, *((as_name(row[0]), *row[1:]) for row in rows)])
    if others := [each for each in findings.classes if each not in worst]:
        are_small = any(each["rows"] < _FEWEST_ROWS for each in others)
        small = f", or have under {_FEWEST_ROWS} rows" * are_small
        total = len(findings.classes)
        lines.append(f"  The others are no worse{small}; to_html() lists all {total}.")
    return lines


def _concern(each: dict[str, Any]) -> tuple[bool, float]:
    is_large = each["rows"] >= _FEWEST_ROWS
    return is_large, each["bound" if is_large else "errors"]


def _groups(findings: Findings) -> list[str]:
    lines = []
    for table in findings.calibration:
        lines += _wrapped([f"{table['title']}:"])
        groups = table["groups"]
        whole = _aligned(_tables.groups(groups).rows)
        if max(map(len, whole)) > _WIDTH:
            halves = groups[: len(groups) // 2], groups[len(groups) // 2 :]
            whole = [
                line for half in halves for line in _aligned(_tables.groups(half).rows)
            ]
        lines += whole
    return lines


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
