"""What the searches around a model chose with its training rows."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from sklearn.compose import TransformedTargetRegressor
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline


class Choices(NamedTuple):
    """`candidates` is the number of candidates that differ in more than the radius."""

    candidates: int = 1
    of_radius: bool = False
    #: Whether the candidates were listed before the rows were seen.
    were_listed: bool = True


def choices_of(estimator: Any) -> Choices:
    count, of_radius, were_listed = Choices()
    for search in _searches(estimator):
        candidates = getattr(search, "cv_results_", {}).get("params", [])
        # Other libraries' searches propose candidates in the light of earlier scores.
        if not (candidates and type(search).__module__.startswith("sklearn.")):
            of_radius, were_listed = True, False
        count *= max(len({_key(each, radius=False) for each in candidates}), 1)
        of_radius |= len({_key(each, radius=True) for each in candidates}) > 1
    return Choices(count, of_radius, were_listed)


def _searches(estimator: Any) -> Iterator[Any]:
    if isinstance(estimator, FrozenEstimator):
        yield from _searches(estimator.estimator)
    elif isinstance(estimator, Pipeline):
        yield from _searches(estimator[-1])
    elif isinstance(estimator, TransformedTargetRegressor):
        yield from _searches(estimator.regressor_)
    elif hasattr(estimator, "best_estimator_"):
        yield estimator
        yield from _searches(estimator.best_estimator_)


def _key(candidate: dict[str, Any], radius: bool) -> frozenset[tuple[str, Any]]:
    """Equal objects may count as different, which errs on the safe side."""
    return frozenset(
        (name, value if isinstance(value, (str, int, float, type(None))) else id(value))
        for name, value in candidate.items()
        if (name.rpartition("__")[2] == "b_M") == radius
    )
