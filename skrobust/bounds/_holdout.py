"""Whether a report's rows can give a certificate, and how each of them counts in it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.stats import nbinom
from sklearn.model_selection import train_test_split

from skrobust._data.columns import Table
from skrobust._data.reading import FeatureReader
from skrobust._data.sample import Matrix, identity
from skrobust.bounds._findings import Findings, rounded
from skrobust.bounds._repeats import Overlap, copied, is_short_list
from skrobust.bounds._subject import Subject
from skrobust.bounds._variety import Variety

#: Takes a sum of losses in [0, 1], the number of rows `m`, and `t`.
Formula = Callable[..., float]


@dataclass(frozen=True)
class Holdout:
    """The masks have one entry a row, and `coverage` is the sketch's."""

    certifies: bool
    #: Rows that are known not to be training rows, without their copies.
    new: NDArray
    #: All rows but the later ones of a set of copies.
    kept: NDArray
    #: Rows that may be copies of training rows.
    suspect: NDArray
    coverage: float = 1.0
    training_has_copies: bool = False

    def bound(
        self, formula: Formula, losses: NDArray, t: float, rows: Any = slice(None)
    ) -> float:
        """Bound a mean loss in [0, 1], whether repeats are honest draws or copies.

        `losses` are those of the `rows`.
        """
        as_drawn = formula(float(losses.sum()), m=len(losses), t=t)
        if not self.has_copies:
            return as_drawn
        kept, suspect, hidden = self.kept[rows], self.suspect[rows], 0.0
        if self.coverage < 1 and self.has_suspects:
            t /= 2
            hidden = nbinom.isf(t, (suspect & kept).sum() + 1, self.coverage)
        total, m = np.where(suspect, 1, losses)[kept].sum() + hidden, int(kept.sum())
        return max(as_drawn, formula(float(min(total, m)), m=m, t=t))

    @cached_property
    def has_suspects(self) -> bool:
        return bool(self.suspect.any())

    @cached_property
    def has_copies(self) -> bool:
        return self.has_suspects or not self.kept.all()


def split(
    estimator: Any, X: Any, n_rows: int, n_held_out: int, random_state: Any
) -> list[NDArray]:
    """Return training and held-out rows, with copies on the side of their first."""
    sides = train_test_split(
        np.arange(n_rows), test_size=n_held_out, random_state=random_state
    )
    if (table := _as_numbers(X, _stated_categories(estimator))) is None:
        return sides
    rows = Variety(table)
    if is_short_list(rows.counts, rows):
        return sides
    leader = np.where(copied(rows)[rows.of_row], rows.first[rows.of_row], range(n_rows))
    order = np.concatenate(sides)
    is_held_out = np.isin(leader[order], sides[1])
    regrouped = [order[~is_held_out], order[is_held_out]]
    return regrouped if all(map(len, regrouped)) else sides


def _stated_categories(estimator: Any) -> Any:
    """Return the `categorical_features` of the estimator, or of one inside it."""
    parameters = estimator.get_params().items()
    stated = (v for name, v in parameters if name.endswith("categorical_features"))
    return next(stated, "from_dtype")


def _as_numbers(X: Any, categories: Any = "from_dtype") -> Matrix | None:
    """Return the rows' `identity`, or None if only a Pipeline's steps can read them."""
    try:
        return identity(FeatureReader.fit(X, "BoundReport", True, categories)[1])
    except (TypeError, ValueError):
        return None


def judge(
    findings: Findings,
    subject: Subject,
    X: Any,
    read: Matrix | Table,
    groups: NDArray,
    group_names: Sequence[str],
    trained_on_all: bool,
) -> Holdout:
    """Compare the rows with the training rows, and say what follows from that."""
    summary = subject.model.summary
    source = _as_numbers(X) if subject.unwrapped.preprocessing else None
    rows = Variety(identity(read), source)
    overlap = Overlap(summary.sketch, summary.n_rows, rows, groups)
    of_row, is_first = rows.of_row, np.zeros(len(groups), dtype=bool)
    is_first[rows.first] = True
    kept = is_first | ~overlap.copied[of_row]
    if trained_on_all:
        refusal: str | None = (
            "The model was trained on all of these rows, and a certificate needs rows "
            "that it never saw. Set holdout_fraction."
        )
    else:
        refusal = _refusal(overlap, group_names)
    holdout = Holdout(
        certifies=refusal is None,
        new=kept & (overlap.checked & ~overlap.found)[of_row],
        kept=kept,
        suspect=overlap.suspect[of_row],
        coverage=summary.sketch.coverage,
        training_has_copies=bool(summary.moments) and overlap.training_has_copies(),
    )
    if refusal:
        findings.certified.append(refusal)
    else:
        _describe(findings, overlap, holdout)
    return holdout


def _refusal(overlap: Overlap, group_names: Sequence[str]) -> str | None:
    seen = (
        f"The model has seen these rows: {overlap.count(overlap.found):,} of the "
        f"{overlap.count(overlap.checked):,} that could be checked were in its "
        "training or validation data."
    )
    if overlap.is_leak():
        return f"{seen} A certificate needs rows that it never saw."
    if (group := overlap.oversampled_group()) is not None:
        cause = f"Rows of {group_names[group]} were probably oversampled"
    elif overlap.has_many_copies():
        cause = "Rows were probably repeated, by oversampling or by a join,"
    else:
        return None
    return (
        f"{seen} The columns vary too much for such an overlap by chance. {cause} "
        "before the split. Split first, and keep all copies of a row on one side."
    )


def _describe(findings: Findings, overlap: Overlap, holdout: Holdout) -> None:
    terms, n_rows = findings.section("ingredient"), len(holdout.kept)
    terms.measured("holdout_size", n_rows, "held-out rows")
    if n_copies := n_rows - int(holdout.kept.sum()):
        terms.measured("holdout_copies", n_copies, "copies of other held-out rows")
        findings.certified.append(
            f"Warning: {n_copies:,} rows are copies of others here, which would "
            "overstate the evidence. The bounds also hold without those repeats."
        )
    if n_suspects := int(holdout.suspect.sum()):
        terms.measured("holdout_matches", n_suspects, "rows counted at the worst loss")
        others = "" if holdout.coverage == 1 else ", as do their unchecked like,"
        findings.certified.append(
            f"Warning: {n_suspects:,} of {overlap.count(overlap.checked):,} checked "
            f"rows repeat training rows. They count at the worst loss{others} in case "
            "they are copies."
        )
    found = overlap.count(overlap.found)
    findings.fine_print.append(
        f"{overlap.count(overlap.checked):,} of the rows could be checked against the "
        f"training rows, and {found:,} were among them. The columns' variety explains "
        f"{found - n_suspects:,} of those, which count in full. The check sees the "
        "last step's inputs, so a step that treats training rows differently, as "
        "TargetEncoder does, hides them from it."
    )


def describe_new_rows(
    findings: Findings, holdout: Holdout, errors: NDArray, name: str, suffix: str
) -> None:
    """Without a certificate, give the mean error on the rows that training lacked."""
    if holdout.new.any():
        mean, meaning = errors[holdout.new].mean(), f"{name}, for new rows only"
        findings.section("certificate").measured(
            f"new_rows_error{suffix}", mean, meaning
        )
        findings.certified.append(
            f"For new rows only, the {name} was {rounded(mean)} on "
            f"{holdout.new.sum():,} rows. That is no bound: they need not be typical."
        )
