"""Whether the model has seen a report's rows, and which of them are copies."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from skrobust._render.text import as_name
from skrobust._report import say
from skrobust._report.rows.holdout import Holdout, Weights
from skrobust._report.rows.repeats import Overlap
from skrobust._report.rows.row_frequency import RowFrequencyModel
from skrobust._report.subject import View
from skrobust._table.sample import Matrix, identity

Refusal = Literal["trained on all", "leak", "oversampled", "repeated"]


class OverlapCheck(NamedTuple):
    """What the comparison with the training rows found."""

    holdout: Holdout
    refusal: Refusal | None
    oversampled_group: str | None
    #: Rows that could be checked, those found in training, and those unexplained.
    n_checked: int
    n_found: int
    n_unexplained: int
    has_preprocessing: bool

    def describe(self) -> say.Pieces:
        if self.refusal:
            yield say.certified(self._reason())
            yield say.worry(
                "The figures below count rows that the model has seen, so they flatter "
                "it."
            )
            return
        holdout, n_rows = self.holdout, len(self.holdout.kept)
        if not holdout.certifies:
            yield say.certified(
                "A certificate for weighted rows needs a cap on the weights, and this "
                "model remembers no training weights to take one from. Set weight_cap "
                "to the largest weight that a row can have, chosen without looking at "
                "these rows."
            )
            return
        yield say.measured("ingredient", "holdout_size", n_rows, "held-out rows")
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
                f"{n_suspects:,} of {self.n_checked:,} checked rows repeat training "
                f"rows. In the bounds they count at the worst loss{others} in case "
                "they are copies."
            )
        outcome = "none was among them"
        if self.n_found:
            outcome = (
                f"{self.n_found:,} of those matched. The columns' variety explains "
                f"{self.n_found - self.n_unexplained:,} of the matches, which count in "
                "full"
            )
        yield say.fine_print(
            f"{self.n_checked:,} of the rows could be checked against the training "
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
        seen = (
            f"The model has seen these rows: {self.n_found:,} of the "
            f"{self.n_checked:,} that could be checked were in its training or "
            "validation data."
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
) -> OverlapCheck:
    """Compare the rows with those that trained each of the subject's networks.

    `source` is the `identity` of the rows before any preprocessing.
    """
    groups, group_names = _groups(y, views[0].subject.targets.is_classifier)
    overlaps = []
    for subject, rows in views:
        summary = subject.model.summary
        frequencies = RowFrequencyModel(identity(rows), source)
        overlaps.append(Overlap(summary.sketch, summary.n_rows, frequencies, groups))
    largest = quoted = max(overlaps, key=lambda each: each.count(each.found))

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

    kept = ~largest.copied[largest.rows.of_row]
    kept[largest.rows.first] = True
    is_new = [(each.checked & ~each.found)[each.rows.of_row] for each in overlaps]
    suspect = [each.suspect[each.rows.of_row] for each in overlaps]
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
    )
    return OverlapCheck(
        holdout,
        refusal,
        oversampled_group=group,
        n_checked=quoted.count(quoted.checked),
        n_found=quoted.count(quoted.found),
        n_unexplained=quoted.count(quoted.suspect),
        has_preprocessing=any(subject.unwrapped.preprocessing for subject, _ in views),
    )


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
