"""A certificate for how often a regressor's intervals hold the target."""

from typing import Any, NamedTuple

from numpy.typing import NDArray

from skrobust._render.numbers import rounded_down
from skrobust._report import say
from skrobust._report.rows.holdout import Holdout
from skrobust._report.subject import Subject
from skrobust.bounds import clopper_pearson_bound

_COVERAGE = 0.9
#: A shortfall below this is no worry, however many rows show it.
_SHORTFALL = 0.02


class IntervalCoverage(NamedTuple):
    """Each list has one entry an output, or none if there are no intervals."""

    shares: list[float]
    #: The least and the greatest share in future, if the rows certify.
    bounds: list[tuple[float, float]]

    def describe(self) -> say.Pieces:
        if not self.shares:
            yield say.performance(
                "There are no intervals: training held out too few rows for them."
            )
            return
        for index, suffix in enumerate(say.suffixes(len(self.shares))):
            name, share = f"interval_coverage{suffix}", self.shares[index]
            meaning = f"share of targets in their {_COVERAGE:.0%} intervals"
            yield say.measured("certificate", name, share, meaning)
            start = f"{say.of_output(suffix)}The {_COVERAGE:.0%} intervals"
            if not self.bounds:
                yield say.performance(f"{start} hold {share:.1%} of the targets.")
                continue
            name, (least, most) = f"interval_coverage_bound{suffix}", self.bounds[index]
            meaning = "the same on future rows, at least"
            yield say.bound("certificate", name, least, meaning, is_lower=True)
            yield say.certified(
                f"{start} hold at least {rounded_down(least, percent=True)} of the "
                f"targets. They held {share:.1%} on these rows."
            )
            if most < _COVERAGE and share < _COVERAGE - _SHORTFALL:
                yield say.worry(f"{start} are too narrow for these rows.")


def certify_intervals(
    subject: Subject, X: Any, y: NDArray, holdout: Holdout
) -> IntervalCoverage:
    """`y` is as our estimator sees it. A miss is a loss of 1, like a wrong class."""
    estimator, inputs = subject.unwrapped.estimator, subject.unwrapped.inputs(X)
    try:
        ends = estimator.predict_interval(inputs, coverage=_COVERAGE)
    except ValueError:
        return IntervalCoverage([], [])
    ends = ends.reshape(len(y), 2, -1)
    shares, bounds = [], []
    for inside in ((ends[:, 0] <= y) & (y <= ends[:, 1])).T:
        shares.append(holdout.weights.mean(inside))
        if holdout.certifies:
            least = 1 - holdout.bound(clopper_pearson_bound, ~inside, holdout.t)
            most = holdout.bound(clopper_pearson_bound, inside, holdout.t)
            bounds.append((least, most))
    return IntervalCoverage(shares, bounds)
