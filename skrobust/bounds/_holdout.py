"""Whether a report's rows can give a certificate, and how each of them counts in it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.stats import nbinom

from skrobust._render.numbers import rounded
from skrobust._table.sample import Matrix, identity
from skrobust.bounds._certificates import vacuity, weighted_kl_bound
from skrobust.bounds._findings import Findings
from skrobust.bounds._repeats import Overlap
from skrobust.bounds._subject import View
from skrobust.bounds._variety import Variety
from skrobust.bounds._weights import Weights

#: Takes a sum of losses in [0, 1], the number of rows `m`, and `t`.
Formula = Callable[..., float]

_TRAINED_ON_ALL = (
    "The model was trained on all of these rows, and a certificate needs rows that it "
    "never saw. Set holdout_fraction."
)
_HIDDEN_BY_STEPS = (
    "The check for training rows sees the last step's inputs, so a step that treats "
    "training rows differently, as TargetEncoder does, hides them from it."
)
_NO_WEIGHT_CAP = (
    "A certificate for weighted rows needs a cap on the weights, and this model "
    "remembers no training weights to take one from. Set weight_cap to the largest "
    "weight that a row can have, chosen without looking at these rows."
)


@dataclass(frozen=True)
class Holdout:
    """The masks have one entry a row, and `coverage` is the sketch's."""

    #: Whether the rows pass for ones that training never saw.
    is_fresh: bool
    weights: Weights
    #: Rows that are known not to be training rows, without their copies.
    new: NDArray
    #: All rows but the later ones of a set of copies.
    kept: NDArray
    #: Rows that may be copies of training rows.
    suspect: NDArray
    coverage: float = 1.0
    training_has_copies: bool = False
    #: About how many independent rows training had, over all of its calls.
    training_draws: float = np.inf

    @property
    def certifies(self) -> bool:
        weights = self.weights
        return self.is_fresh and not (weights.differ and weights.of_cap is None)

    def bound(
        self, formula: Formula, losses: NDArray, t: float, rows: Any = slice(None)
    ) -> float:
        """Bound a mean loss in [0, 1], whether repeats are honest draws or copies.

        `losses` are those of the `rows`. `formula` serves if the weights are equal.
        """
        of_cap = self.weights.of_cap
        weight = np.ones(len(losses)) if of_cap is None else of_cap[rows]

        def of(losses: NDArray, weight: NDArray, t: float, hidden: float = 0) -> float:
            total, mass = float(weight @ losses + hidden), float(weight.sum())
            bound = formula if of_cap is None else partial(weighted_kl_bound, mass=mass)
            return bound(min(total, mass), m=len(losses), t=t)

        as_drawn = of(losses, weight, t)
        if not self.has_copies:
            return as_drawn
        kept, suspect, hidden = self.kept[rows], self.suspect[rows], 0.0
        if self.coverage < 1 and self.has_suspects:
            t /= 2
            hidden = nbinom.isf(t, (suspect & kept).sum() + 1, self.coverage)
        worst = np.where(suspect, 1, losses)
        return max(as_drawn, of(worst[kept], weight[kept], t, hidden))

    def vacuity(
        self, mean: float, bound: float, rival: float, t: float, maximum: float = 1.0
    ) -> dict[str, Any]:
        of_cap = self.weights.of_cap
        fill = 1.0 if of_cap is None else float(of_cap.mean())
        return vacuity(mean, bound, rival, t, maximum, fill)

    @cached_property
    def has_suspects(self) -> bool:
        return bool(self.suspect.any())

    @cached_property
    def has_copies(self) -> bool:
        return self.has_suspects or not self.kept.all()


def judge(
    findings: Findings,
    views: Sequence[View],
    source: Matrix | None,
    groups: tuple[NDArray, Sequence[str]],
    weights: Weights,
    trained_on_all: bool,
) -> Holdout:
    """Compare the rows with the training rows, and say what follows from that.

    `source` is the `identity` of the rows before any preprocessing. `groups` numbers
    each row's class, and names the numbers.
    """
    overlaps = [
        Overlap(
            summary.sketch, summary.n_rows, Variety(identity(rows), source), groups[0]
        )
        for subject, rows in views
        if (summary := subject.model.summary)
    ]
    refusals = (_refusal(overlap, groups[1]) for overlap in overlaps)
    refusal = _TRAINED_ON_ALL if trained_on_all else next(filter(None, refusals), None)
    overlap = max(overlaps, key=lambda each: each.count(each.found))
    kept = ~overlap.copied[overlap.rows.of_row]
    kept[overlap.rows.first] = True
    is_new = [(each.checked & ~each.found)[each.rows.of_row] for each in overlaps]
    suspect = [each.suspect[each.rows.of_row] for each in overlaps]
    training_has_copies = overlap.training_has_copies()
    holdout = Holdout(
        is_fresh=refusal is None,
        weights=weights,
        new=kept & np.all(is_new, axis=0),
        kept=kept,
        suspect=np.any(suspect, axis=0),
        coverage=min(subject.model.summary.sketch.coverage for subject, _ in views),
        training_has_copies=training_has_copies,
        training_draws=overlap.distinct if training_has_copies else overlap.draws,
    )
    if holdout.certifies:
        _describe(findings, overlap, holdout)
        if any(subject.unwrapped.preprocessing for subject, _ in views):
            findings.fine_print.append(_HIDDEN_BY_STEPS)
    else:
        findings.certified.append(refusal or _NO_WEIGHT_CAP)
    if refusal:
        findings.worries.append(
            "The figures below count rows that the model has seen, so they flatter it."
        )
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
        findings.worries.append(
            f"{n_copies:,} {'rows are copies' if n_copies > 1 else 'row is a copy'} of "
            "others here, which would overstate the evidence. The bounds also hold "
            "without those repeats."
        )
    if n_suspects := int(holdout.suspect.sum()):
        terms.measured("holdout_matches", n_suspects, "rows counted at the worst loss")
        others = "" if holdout.coverage == 1 else ", as do their unchecked like,"
        findings.worries.append(
            f"{n_suspects:,} of {overlap.count(overlap.checked):,} checked rows repeat "
            f"training rows. In the bounds they count at the worst loss{others} in "
            "case they are copies."
        )
    found = overlap.count(overlap.found)
    explained = found - overlap.count(overlap.suspect)
    outcome = (
        f"{found:,} of those matched. The columns' variety explains {explained:,} of "
        "the matches, which count in full"
    )
    findings.fine_print.append(
        f"{overlap.count(overlap.checked):,} of the rows could be checked against the "
        f"training rows, and {outcome if found else 'none was among them'}."
    )


def describe_new_rows(
    findings: Findings, holdout: Holdout, errors: NDArray, name: str, suffix: str
) -> None:
    """Where training saw some rows, give the mean error on those that it lacked."""
    if holdout.new.any():
        mean = holdout.weights.mean(errors[holdout.new], holdout.new)
        findings.section("certificate").measured(
            f"new_rows_error{suffix}", mean, f"{name}, for new rows only"
        )
        findings.certified.append(
            f"For new rows only, the {name} was {rounded(mean)} on "
            f"{holdout.new.sum():,} rows. That is no bound: they need not be typical."
        )
