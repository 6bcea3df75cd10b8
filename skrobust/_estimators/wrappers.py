"""Looking through the meta-estimators that leave a model's outputs as they are."""

from typing import Any, NamedTuple

from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline


class Unwrapped(NamedTuple):
    """A fitted estimator, and the pipelines that lead up to it."""

    estimator: Any
    preprocessing: tuple[Pipeline, ...] = ()

    def inputs(self, X: Any) -> Any:
        """Return what the estimator receives for X."""
        for steps in self.preprocessing:
            X = steps.transform(X)
        return X


def unwrap(estimator: Any) -> Unwrapped:
    """Look through pipelines, frozen estimators and refitted searches."""
    if isinstance(estimator, FrozenEstimator):
        return unwrap(estimator.estimator)
    if isinstance(estimator, Pipeline):
        last, later = unwrap(estimator[-1])
        transforms = any(
            s not in (None, "passthrough") for _, s in estimator.steps[:-1]
        )
        return Unwrapped(last, (estimator[:-1], *later) if transforms else later)
    if hasattr(estimator, "best_estimator_"):
        return unwrap(estimator.best_estimator_)
    return Unwrapped(estimator)
