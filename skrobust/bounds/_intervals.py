"""A certificate for how often a regressor's intervals hold the target."""

from numpy.typing import NDArray

from skrobust._render.numbers import rounded_down
from skrobust.bounds._certificates import clopper_pearson_bound
from skrobust.bounds._evidence import Evidence
from skrobust.bounds._findings import Findings, of_output, suffixes
from skrobust.bounds._subject import Subject

_COVERAGE = 0.9
#: A shortfall below this is no worry, however many rows show it.
_SHORTFALL = 0.02


def examine(
    findings: Findings, subject: Subject, evidence: Evidence, y: NDArray
) -> None:
    """`y` is as our estimator sees it. A miss is a loss of 1, like a wrong class."""
    estimator, inputs = (
        subject.unwrapped.estimator,
        subject.unwrapped.inputs(evidence.X),
    )
    try:
        ends = estimator.predict_interval(inputs, coverage=_COVERAGE)
    except ValueError:
        findings.performance.append(
            "There are no intervals: training held out too few rows for them."
        )
        return
    ends = ends.reshape(len(y), 2, -1)
    covered = (ends[:, 0] <= y) & (y <= ends[:, 1])
    holdout, t, terms = evidence.holdout, evidence.t, findings.section("certificate")
    for inside, suffix in zip(covered.T, suffixes(y.shape[1]), strict=True):
        share = evidence.weights.mean(inside)
        meaning = f"share of targets in their {_COVERAGE:.0%} intervals"
        terms.measured(f"interval_coverage{suffix}", share, meaning)
        subject_of = f"{of_output(suffix)}The {_COVERAGE:.0%} intervals"
        if not holdout.certifies:
            findings.performance.append(
                f"{subject_of} hold {share:.1%} of the targets."
            )
            continue
        least = 1 - holdout.bound(clopper_pearson_bound, ~inside, t)
        meaning = "the same on future rows, at least"
        terms.bound(f"interval_coverage_bound{suffix}", least, meaning, is_lower=True)
        findings.certified.append(
            f"{subject_of} hold at least {rounded_down(least, percent=True)} of the "
            f"targets. They held {share:.1%} on these rows."
        )
        most = holdout.bound(clopper_pearson_bound, inside, t)
        if most < _COVERAGE and share < _COVERAGE - _SHORTFALL:
            findings.worries.append(f"{subject_of} are too narrow for these rows.")
