"""Which columns leave the training range, or bring new levels, beyond chance."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.stats import hypergeom

from skrobust._render.numbers import as_date, percent
from skrobust._render.text import as_name
from skrobust._table.encode.categories import LOG_COUNT_UNIT, LabelEncoding
from skrobust._table.encode.cycles import DateEncoding
from skrobust._table.parse.table import Table
from skrobust.bounds._findings import Findings
from skrobust.bounds._holdout import Holdout
from skrobust.bounds._subject import Subject, View

#: How often, at most, fresh rows of the training population should get a warning.
_FALSE_ALARM_RATE = 0.01
_COLUMNS_IN_THE_WARNING = 3
_LEVELS_SHOWN = 2


class Excursion(NamedTuple):
    """Some rows of one column, and the chance of as many among fresh rows."""

    column: str
    kind: str
    rows: int
    chance: float
    detail: str


def examine(findings: Findings, views: Sequence[View], holdout: Holdout) -> None:
    coverages = [subject.model.summary.coverage for subject, _ in views]
    if not all(coverage and coverage.columns for coverage in coverages):
        findings.worries.append(
            "Drift cannot be checked: this model was saved without the ranges of its "
            "training columns. Fit it again to get them."
        )
        return
    # A calibrator's folds each lack some training rows, so all of them must agree.
    first, *others = (_drifted(*view, holdout) for view in views)
    drifted = [found for key, found in first.items() if all(key in o for o in others)]
    n_rows = int(holdout.kept.sum())
    findings.drift = [
        {"column": column, "kind": kind, "rows": rows, "share": rows / n_rows}
        | {"detail": detail}
        for column, kind, rows, _, detail in sorted(drifted, key=lambda e: -e.rows)
    ]
    if not drifted:
        findings.fine_print.append(
            "No column leaves its training range, or brings new levels or blanks, more "
            "often than fresh rows would. Shifts inside the range are not checked."
        )
        return
    shown = "; ".join(
        f"{as_name(found['column'])} {found['detail']} in {percent(found['share'])}"
        for found in findings.drift[:_COLUMNS_IN_THE_WARNING]
    )
    n_more = len(drifted[_COLUMNS_IN_THE_WARNING:])
    findings.worries.append(
        f"Drift: {shown} of these rows{f', and {n_more:,} more such' * bool(n_more)}. "
        "They differ from the training rows, so future rows may differ again."
    )


def chance_of(excursions: Any, m: int, n: int, rare: int = 0) -> Any:
    """Return the chance of so many among m fresh rows, after n training rows.

    `rare` of the training rows would have been excursions too, had they come later.
    """
    return hypergeom.sf(excursions - 1, m + n, m, excursions + min(rare, n))


def _drifted(
    subject: Subject, rows: Any, holdout: Holdout
) -> dict[tuple[str, str], Excursion]:
    feature_map, seen = (
        subject.model.feature_map,
        subject.model.summary.coverage.columns,
    )
    if not holdout.kept.all():
        rows = rows[np.flatnonzero(holdout.kept)]
    # A stream may bring the same rows again, and a join repeats them.
    n, n_encoded = (
        round(min(seen[name], holdout.training_draws))
        for name in ("rows", "encoded_rows")
    )
    is_quantity = (
        feature_map.encoder.is_scaled if feature_map.encoder else feature_map.is_number
    )
    encoded = list(_of_encodings(subject, rows, n_encoded))
    level = _FALSE_ALARM_RATE / max(3 * is_quantity.sum() + len(encoded), 1)
    found = [*_of_cells(subject, rows, is_quantity, n, level), *encoded]
    return {(each.column, each.kind): each for each in found if each.chance < level}


def _of_cells(
    subject: Subject, rows: Any, is_quantity: NDArray, n: int, level: float
) -> Iterator[Excursion]:
    coverage, names = (
        subject.model.summary.coverage,
        subject.model.feature_map.feature_names,
    )
    pieces = subject.pieces(rows)
    counts = is_quantity * sum(coverage.excursions(cells) for _, cells in pieces)
    distinct, place = np.unique(counts.ravel(), return_inverse=True)
    chances = np.where(distinct, chance_of(distinct, rows.shape[0], n), 1)
    chances = chances[place].reshape(counts.shape)
    for side, cell in np.argwhere(chances < level):
        low, high = (coverage.columns[end][cell] for end in ("low", "high"))
        kind, detail = [
            ("below", f"is below its training minimum of {low:.6g}"),
            ("above", f"is above its training maximum of {high:.6g}"),
            ("blank", "is blank, as it never was in training,"),
        ][side]
        count, chance = int(counts[side, cell]), chances[side, cell]
        yield Excursion(names[cell], kind, count, chance, detail)


def _of_encodings(subject: Subject, table: Table, n: int) -> Iterator[Excursion]:
    """Cells hide new levels and later dates, so these are found in the table."""
    feature_map = subject.model.feature_map
    if feature_map.encoder is None:
        return
    columns: Any = table.columns
    for name, kind, encoding, cells in zip(
        feature_map.column_names,
        table.kinds,
        feature_map.encoder.encodings,
        columns,
        strict=True,
    ):
        if isinstance(encoding, LabelEncoding) and kind == "category":
            yield _new_levels(name, encoding, cells, n)
        elif isinstance(encoding, DateEncoding):
            start, end = as_date(encoding.start), as_date(encoding.end)
            for side, marks, detail in [
                (
                    "below",
                    cells < encoding.start,
                    f"is before its first training date, {start},",
                ),
                (
                    "above",
                    cells > encoding.end,
                    f"is after its last training date, {end},",
                ),
            ]:
                count = int(marks.sum())
                chance = chance_of(count, len(marks), n) if count else 1
                yield Excursion(name, side, count, chance, detail)


def _new_levels(name: str, encoding: LabelEncoding, labels: Any, n: int) -> Excursion:
    """Levels that training met once or twice tell how often new ones are to come."""
    if statistics := encoding.statistics:
        known = statistics.keys
        sizes = np.expm1(LOG_COUNT_UNIT * statistics.values[:-1, -1])
    else:
        known, sizes = encoding.one_hot.keys, n * encoding.one_hot.shares
    rare = round(float(sizes[sizes < 2.5].clip(min=1).sum()))
    counts = np.bincount(labels.codes, minlength=len(labels.keys))
    counts[np.isin(labels.keys, known)] = 0
    commonest = np.argsort(-counts, kind="stable")[:_LEVELS_SHOWN]
    shown = (as_name(labels.texts[i] or "blank") for i in commonest if counts[i])
    n_new, n_levels = int(counts.sum()), np.count_nonzero(counts)
    listed = ", ".join(shown) + ", ..." * int(n_levels > _LEVELS_SHOWN)
    chance = chance_of(n_new, len(labels), n, rare) if n_new else 1
    return Excursion(name, "new levels", n_new, chance, f"has a new level ({listed})")
