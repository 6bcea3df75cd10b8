"""Which of a report's rows are copies, of training rows or of each other."""

from collections.abc import Sequence
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.stats import binom, fisher_exact, poisson

from skrobust._render.text import as_name
from skrobust._report import say
from skrobust._report.rows.holdout import Holdout, Weights
from skrobust._report.rows.scope import Scope
from skrobust._report.subject import View
from skrobust._table.related.copies import (
    FALSE_ALARM_RATE,
    SLACK,
    copied,
    is_short_list,
    unexplained_rows,
)
from skrobust._table.related.groups import numbered
from skrobust._table.related.row_frequency import RowFrequencyModel
from skrobust._table.related.sketch import RowSketch
from skrobust._table.related.splits import united
from skrobust._table.sample import Matrix

#: Up to this share of copies, a table is taken to have some natural duplicates.
_FEW_COPIES = 0.25
Refusal = Literal["trained on all", "leak", "oversampled", "repeated", "seen groups"]


class Overlap:
    """A report's rows beside the training rows. Masks have one entry a distinct row.

    `groups` numbers each row's class, and `n_rows` counts the last fit's rows.
    """

    def __init__(
        self, sketch: RowSketch, n_rows: int, rows: RowFrequencyModel, groups: NDArray
    ) -> None:
        self.rows = rows
        self._sketch, self._groups = sketch, groups[rows.first]
        #: About how many rows training had, and how many of them differed.
        self.draws = sketch.counts.sum() / sketch.coverage
        self.distinct = len(sketch.hashes) / sketch.coverage
        # Repeats between the chunks of a stream are not counted.
        self._knows_repeats = self.draws < 1.5 * n_rows
        self.checked = rows.hashes <= sketch.reach
        # NumPy 2.0's other kind overflows on large unsigned integers.
        self.found = np.isin(rows.hashes, sketch.hashes, kind="sort")
        self.n_checked, self.n_found = self.count(self.checked), self.count(self.found)
        totals = np.zeros(len(sketch.hashes), dtype=np.int64)
        is_met = np.isin(sketch.hashes, rows.hashes, kind="sort")
        totals[is_met] = rows.counts[self.found]
        is_listed = totals.sum() > 0.9 * len(groups)
        self._is_short_list = is_listed and is_short_list(totals + sketch.counts, rows)

    def count(self, mask: NDArray) -> int:
        return int(self.rows.counts[mask].sum())

    @cached_property
    def suspect(self) -> NDArray:
        """The rows found in training that the columns' variety does not explain."""
        if self._is_short_list:
            return np.zeros_like(self.found)
        scopes = np.zeros_like(self._groups), self._groups
        return unexplained_rows(self.rows, self.found, self.checked, self.draws, scopes)

    @cached_property
    def copied(self) -> NDArray:
        """The same for the rows that recur among the report's own."""
        return np.zeros_like(self.found) if self._is_short_list else copied(self.rows)

    def is_leak(self) -> bool:
        """Tell whether too many rows were found for draws from one table."""
        sketch, rows = self._sketch, self.rows
        if int((rows.hashes * rows.counts.astype(np.uint64)).sum()) == sketch.total:
            return True
        found, checked = self.n_found, self.n_checked
        if not found:
            return False
        # Draws that land among k rows must also land on each other, or else these
        # were picked from those.
        k = len(sketch.hashes)
        collisions = found - k * (1 - (1 - 1 / k) ** found)
        recurring = found - self.found.sum()
        if poisson.cdf(recurring, collisions) < FALSE_ALARM_RATE:
            return True
        if recurring and not (self._knows_repeats or self.suspect.any()):
            return False
        # A fresh row equals a training row about as often as those equal each other.
        alone = int((sketch.counts == 1).sum())
        table = [[found, checked - found], [int(sketch.counts.sum()) - alone, alone]]
        return bool(
            (found == checked and alone > 0.9 * k)
            or fisher_exact(table, alternative="greater").pvalue < FALSE_ALARM_RATE
        )

    def has_many_copies(self) -> bool:
        return self.suspect.sum() > max(_FEW_COPIES * self.checked.sum(), 1)

    def oversampled_group(self) -> int | None:
        """Return a group that has far more than its share of the suspect rows."""
        copies, sizes = (
            np.bincount(self._groups, mask) for mask in (self.suspect, self.checked)
        )
        elsewhere = (copies.sum() - copies) / np.maximum(sizes.sum() - sizes, 1)
        chances = binom.sf(copies - 1, sizes, np.clip(5 * elsewhere, 0.02, 0.5))
        is_alone = sizes == sizes.sum()
        worst = int(np.where(is_alone, 1, chances).argmin())
        is_clear = not is_alone[worst] and chances[worst] * len(sizes) < 0.01
        return worst if is_clear else None

    def training_has_copies(self) -> bool:
        """Tell whether many training rows repeat, and the variety does not say why."""
        counts = self._sketch.counts
        repeated = counts[counts > 1].sum() / counts.sum()
        if self._is_short_list or repeated <= _FEW_COPIES:
            return False
        chances = self.rows.chance(self.rows.some_rows(), self.draws)
        return bool(repeated > 2 * SLACK * chances.mean())


class OverlapCheck(NamedTuple):
    """What the comparison with the training rows found."""

    holdout: Holdout
    refusal: Refusal | None
    oversampled_group: str | None
    #: That of the network which gives the refusal, or else finds the most rows.
    overlap: Overlap
    has_preprocessing: bool
    scope: Scope

    def describe(self) -> say.Pieces:
        if self.refusal:
            yield say.certified(self._reason())
            what = "groups" if self.refusal == "seen groups" else "rows"
            yield say.worry(
                f"The figures below count {what} that the model has seen, so they "
                "flatter it."
            )
            return
        holdout, overlap, n_rows = self.holdout, self.overlap, len(self.holdout.kept)
        if not holdout.certifies:
            yield say.certified(
                "A certificate for weighted rows needs a cap on the weights, and this "
                "model remembers no training weights to take one from. Set weight_cap "
                "to the largest weight that a row can have, chosen without looking at "
                "these rows."
            )
            return
        yield say.measured("ingredient", "holdout_size", n_rows, "held-out rows")
        yield from self.scope.describe()
        grouping = holdout.grouping
        if grouping and not (grouping.is_checked or holdout.is_backtest):
            yield say.worry(
                "The model was fitted without groups, so it cannot tell whether it has "
                "seen other rows of these. If it has, the bounds do not hold."
            )
        if n_copies := n_rows - int(holdout.kept.sum()):
            meaning = "copies of other held-out rows"
            yield say.measured("ingredient", "holdout_copies", n_copies, meaning)
            are = "rows are copies" if n_copies > 1 else "row is a copy"
            yield say.worry(
                f"{n_copies:,} {are} of others here, which would overstate the "
                "evidence. The bounds also hold without those repeats."
            )
        if n_suspects := int(holdout.suspect.sum()):
            meaning = "rows counted at the worst loss"
            yield say.measured("ingredient", "holdout_matches", n_suspects, meaning)
            others = "" if holdout.coverage == 1 else ", as do their unchecked like,"
            yield say.worry(
                f"{n_suspects:,} of {overlap.n_checked:,} checked rows repeat "
                f"training rows. In the bounds they count at the worst loss{others} in "
                "case they are copies."
            )
        outcome = "none was among them"
        if overlap.n_found:
            n_explained = overlap.n_found - overlap.count(overlap.suspect)
            outcome = (
                f"{overlap.n_found:,} of those matched. The columns' variety explains "
                f"{n_explained:,} of the matches, which count in full"
            )
        yield say.fine_print(
            f"{overlap.n_checked:,} of the rows could be checked against the training "
            f"rows, and {outcome}."
        )
        if self.has_preprocessing:
            yield say.fine_print(
                "The check for training rows sees the last step's inputs, so a step "
                "that treats training rows differently, as TargetEncoder does, hides "
                "them from it."
            )

    def _reason(self) -> str:
        if self.refusal == "trained on all":
            return (
                "The model was trained on all of these rows, and a certificate needs "
                "rows that it never saw. Set holdout_fraction."
            )
        if self.refusal == "seen groups":
            assert self.scope.in_seen_group is not None
            return (
                f"The model has seen these groups: at least "
                f"{self.scope.in_seen_group.sum():,} of the rows belong to one that "
                "was in training. A certificate needs groups that it never saw."
            )
        seen = (
            f"The model has seen these rows: {self.overlap.n_found:,} of the "
            f"{self.overlap.n_checked:,} that could be checked were in its training "
            "or validation data."
        )
        if self.refusal == "leak":
            return f"{seen} A certificate needs rows that it never saw."
        cause = "Rows were probably repeated, by oversampling or by a join,"
        if self.refusal == "oversampled":
            cause = f"Rows of {self.oversampled_group} were probably oversampled"
        return (
            f"{seen} The columns vary too much for such an overlap by chance. {cause} "
            "before the split. Split first, and keep all copies of a row on one side."
        )


def check_overlap(
    views: Sequence[View],
    source: Matrix | None,
    y: NDArray,
    weights: Weights,
    t: float,
    trained_on_all: bool,
    scope: Scope,
) -> OverlapCheck:
    """Compare the rows with those that trained each of the subject's networks.

    `source` is the `Likeness` of the rows before any preprocessing.
    """
    groups, group_names = _groups(y, views[0].subject.targets.is_classifier)
    overlaps = []
    for subject, rows in views:
        summary = subject.model.summary
        frequencies = RowFrequencyModel(
            subject.model.feature_map.reader.likeness.of(rows), source
        )
        overlaps.append(Overlap(summary.sketch, summary.n_rows, frequencies, groups))
    largest = quoted = max(overlaps, key=lambda each: each.n_found)

    refusal: Refusal | None = "trained on all" if trained_on_all else None
    group = None
    for overlap in overlaps:
        if refusal:
            break
        if overlap.is_leak():
            refusal, quoted = "leak", overlap
        elif (index := overlap.oversampled_group()) is not None:
            refusal, quoted, group = "oversampled", overlap, group_names[index]
        elif overlap.has_many_copies():
            refusal, quoted = "repeated", overlap

    if not refusal and scope.in_seen_group is not None and scope.in_seen_group.any():
        refusal = "seen groups"

    kept = ~largest.copied[largest.rows.of_row]
    kept[largest.rows.first] = True
    is_new = [(each.checked & ~each.found)[each.rows.of_row] for each in overlaps]
    suspect = [each.suspect[each.rows.of_row] for each in overlaps]
    is_new += [] if scope.in_new_group is None else [scope.in_new_group]
    grouping = scope.grouping
    if grouping:
        # Groups that share a copy are one draw.
        of_row = largest.rows.of_row
        copies = np.where(kept, np.arange(len(kept)), largest.rows.first[of_row])
        grouping = grouping._replace(of_row=united(grouping.of_row, numbered(copies)))
        weights = weights._replace(units=grouping.of_row)
        scope = scope._replace(grouping=grouping)
    training_has_copies = largest.training_has_copies()
    holdout = Holdout(
        is_fresh=refusal is None,
        weights=weights,
        new=kept & np.all(is_new, axis=0),
        kept=kept,
        suspect=np.any(suspect, axis=0),
        t=t,
        coverage=min(subject.model.summary.sketch.coverage for subject, _ in views),
        training_has_copies=training_has_copies,
        training_draws=largest.distinct if training_has_copies else largest.draws,
        grouping=grouping,
        is_backtest=bool(scope.periods),
        scope=scope.phrase,
    )
    has_preprocessing = any(subject.unwrapped.preprocessing for subject, _ in views)
    return OverlapCheck(holdout, refusal, group, quoted, has_preprocessing, scope)


def _groups(y: NDArray, are_labels: bool) -> tuple[NDArray, list[str]]:
    """Number the rows by what gets oversampled, and name the numbers.

    That is their class, their rarest label, or the tails of the first target.
    """
    if not are_labels:
        low, high = np.quantile(y[:, 0], [0.15, 0.85])
        names = ["low targets", "middling targets", "high targets"]
        return 1 + (y[:, 0] > high) - (y[:, 0] < low), names
    if y.ndim == 1:
        present, numbers = np.unique(y, return_inverse=True)
        return numbers, [f"class {as_name(label)}" for label in present.tolist()]
    order = np.argsort(y.sum(axis=0))
    numbers = np.where(y.any(axis=1), y[:, order].argmax(axis=1), len(order))
    return numbers, [*(f"label {index}" for index in order), "no label"]
