"""How the report's rows differ from training's, as `monitor` would find it."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from skrobust._monitor.changes import Change, find_changes
from skrobust._monitor.excursions import Excursion
from skrobust._render.numbers import percent
from skrobust._render.text import as_name
from skrobust._report import say
from skrobust._report.rows.holdout import Holdout
from skrobust._report.subject import View
from skrobust._table.related.copies import first_copies

_COLUMNS_IN_THE_WARNING = 3


class Drift(NamedTuple):
    #: Those that matter most come first. None if the model lacks its training ranges.
    changes: list[Change] | None
    n_rows: int
    counts_blanks: bool = True
    has_histograms: bool = True

    def describe(self) -> say.Pieces:
        if self.changes is None:
            yield say.worry(
                "Drift cannot be checked: this model was saved without the ranges of "
                "its training columns. Fit it again to get them."
            )
            return
        if not self.changes:
            blanks = "No column is blank clearly more often than in training."
            if not self.counts_blanks:
                blanks = (
                    "The model lacks the counts to check how often cells are blank."
                )
            shifts = "Nor does a shift inside the range clearly move the predictions."
            if not self.has_histograms:
                shifts = "Shifts inside the range are not checked."
            yield say.fine_print(
                "No number or date leaves its training range, and no category brings "
                f"new levels, more often than in fresh rows. {shifts} {blanks}"
            )
            return
        phrases = []
        for found in (each for change in self.changes for each in change.findings):
            share, detail = found.rows / self.n_rows, found.detail
            record = {"column": found.column, "kind": found.kind, "rows": found.rows}
            yield say.Content(drift=[record | {"share": share, "detail": detail}])
            phrases.append(f"{as_name(found.column)} {detail} in {percent(share)}")
        shown = "; ".join(phrases[:_COLUMNS_IN_THE_WARNING]) + " of these rows"
        if n_more := len(phrases[_COLUMNS_IN_THE_WARNING:]):
            shown += f", and {n_more:,} more such"
        yield say.worry(
            f"Drift: {shown}. They differ from the training rows, so future rows may "
            "differ again."
        )


def find_drift(views: Sequence[View], holdout: Holdout) -> Drift:
    # Rows of one group leave a range together, so one speaks for it.
    judged, is_grouped = holdout.kept, holdout.grouping and not holdout.is_backtest
    if holdout.grouping and is_grouped:
        judged = first_copies(holdout.grouping.of_row)
    n_rows, by_fold = int(judged.sum()), []
    for subject, rows in views:
        summary, draws = subject.model.summary, holdout.training_draws
        if not summary.coverage.columns:
            return Drift(None, n_rows)
        if is_grouped:
            groups = summary.coverage.groups
            draws = min(draws, groups.count if groups else draws * judged.mean())
        changes = find_changes(
            subject.model, rows, np.flatnonzero(judged), holdout.training_draws, draws
        )
        # What a model has never met voids a certificate, however little it moves.
        by_fold.append(
            [
                change
                for change in changes
                if change.matters
                or any(isinstance(each, Excursion) for each in change.findings)
            ]
        )
    # A calibrator's folds each lack some training rows, so all of them must agree.
    common = set.intersection(
        *({(c.column, f.kind) for c in own for f in c.findings} for own in by_fold)
    )
    agreed = (
        c._replace(findings=[f for f in c.findings if (c.column, f.kind) in common])
        for c in by_fold[0]
    )
    return Drift(
        [change for change in agreed if change.findings],
        n_rows,
        "blank_rows" in summary.coverage.columns,
        summary.histograms is not None,
    )
