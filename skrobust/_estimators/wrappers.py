"""The one walk through the meta-estimators around a model."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import TransformedTargetRegressor
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import FixedThresholdClassifier, TunedThresholdClassifierCV
from sklearn.pipeline import Pipeline
from sklearn.utils.metadata_routing import get_routing_for_object
from sklearn.utils.validation import check_is_fitted

_THRESHOLDS = FixedThresholdClassifier, TunedThresholdClassifierCV
_NO_STEP = None, "passthrough"
#: Where a wrapper keeps its estimator: the fitted one if it has one.
_HOLDERS = "best_estimator_", "regressor_", "estimator_", "regressor", "estimator"


class Unwrapped(NamedTuple):
    """An estimator, and the wrappers around it from the outside in."""

    estimator: Any
    wrappers: tuple[Any, ...]

    @property
    def preprocessing(self) -> list[Pipeline]:
        """The pipelines' steps that lead up to the estimator."""
        return [
            pipeline[:-1]
            for pipeline in self._wrappers(Pipeline)
            if any(step not in _NO_STEP for _, step in pipeline.steps[:-1])
        ]

    @property
    def steps(self) -> list[Any]:
        """The transformers of `preprocessing`, one by one."""
        steps = (step for each in self.preprocessing for _, step in each.steps)
        return [step for step in steps if step not in _NO_STEP]

    @property
    def first_step(self) -> Any:
        """The estimator that is given X itself."""
        return [*self.steps, self.estimator][0]

    @property
    def searches(self) -> list[Any]:
        return [wrapper for wrapper in self.wrappers if _is_search(wrapper)]

    @property
    def transformers(self) -> list[Any]:
        """What is applied to a regressor's y, in order, before it sees it."""
        return [
            each.transformer_ for each in self._wrappers(TransformedTargetRegressor)
        ]

    @property
    def calibrator(self) -> CalibratedClassifierCV | None:
        return next(self._wrappers(CalibratedClassifierCV), None)

    @property
    def threshold(self) -> FixedThresholdClassifier | TunedThresholdClassifierCV | None:
        """The threshold that decides. A calibrator ignores one inside it."""
        first = next(self._wrappers(CalibratedClassifierCV, *_THRESHOLDS), None)
        return first if isinstance(first, _THRESHOLDS) else None

    def inputs(self, X: Any) -> Any:
        """Return what the estimator receives for X."""
        for steps in self.preprocessing:
            X = steps.transform(X)
        return X

    def _wrappers(self, *kinds: type) -> Iterator[Any]:
        return (wrapper for wrapper in self.wrappers if isinstance(wrapper, kinds))


def unwrap(estimator: Any) -> Unwrapped:
    """Look through pipelines, frozen estimators and refitted searches."""
    return next(_walk(estimator, _keeps_answers))


def unwrap_all(estimator: Any) -> list[Unwrapped]:
    """Also look through what changes the answers. A calibrator has one model a fold."""

    def is_known(wrapper: Any) -> bool:
        if isinstance(wrapper, CalibratedClassifierCV | TransformedTargetRegressor):
            check_is_fitted(wrapper)
            return True
        return isinstance(wrapper, _THRESHOLDS) or _keeps_answers(wrapper)

    return list(_walk(estimator, is_known))


def weight_parameter(unfitted: Any) -> str:
    """Return the name by which, without metadata routing, weights reach the model."""
    trained = _walk(unfitted, lambda each: not isinstance(each, FrozenEstimator))
    wrappers = next(trained).wrappers
    for each in wrappers:
        if isinstance(each, _THRESHOLDS):
            raise ValueError(
                f"{type(each).__name__} passes sample_weight on only with metadata "
                "routing. Call sklearn.set_config(enable_metadata_routing=True), and "
                "set_fit_request(sample_weight=True) on the classifier inside it. A "
                "scorer that tunes it needs set_score_request too. Or give "
                "bound_report a fitted model, and the held-out rows' weights."
            )
    steps = [each.steps[-1][0] for each in wrappers if isinstance(each, Pipeline)]
    return "__".join([*steps, "sample_weight"])


def group_parameters(unfitted: Any) -> list[str]:
    """Return the names by which, without routing, groups reach splitters and model."""
    trained = _walk(unfitted, lambda each: not isinstance(each, FrozenEstimator))
    names: list[str] = []
    steps, taken = [], set()
    for each in next(trained).wrappers:
        if isinstance(each, _THRESHOLDS):
            return names
        if isinstance(each, Pipeline):
            steps.append(each.steps[-1][0])
        elif hasattr(each, "refit"):  # A search keeps those of its own name.
            taken.add(name := "__".join([*steps, "groups"]))
            if get_routing_for_object(each.cv).consumes("split", ["groups"]):
                names.append(name)
    name = "__".join([*steps, "groups"])
    return names if name in taken else [*names, name]


def _walk(
    estimator: Any, enters: Callable[[Any], bool], wrappers: tuple[Any, ...] = ()
) -> Iterator[Unwrapped]:
    """Go inwards as far as `enters` allows."""
    if not enters(estimator):
        inside = []
    elif isinstance(estimator, FrozenEstimator):
        inside = [estimator.estimator]
    elif isinstance(estimator, Pipeline):
        inside = [estimator[-1]]
    elif isinstance(estimator, CalibratedClassifierCV):
        folds = getattr(estimator, "calibrated_classifiers_", [])
        inside = [fold.estimator for fold in folds]
    else:
        inside = [getattr(estimator, n) for n in _HOLDERS if hasattr(estimator, n)][:1]
    if not inside:
        yield Unwrapped(estimator, wrappers)
    for inner in inside:
        yield from _walk(inner, enters, (*wrappers, estimator))


def _keeps_answers(wrapper: Any) -> bool:
    return isinstance(wrapper, FrozenEstimator | Pipeline) or _is_search(wrapper)


def _is_search(wrapper: Any) -> bool:
    # A frozen estimator passes on the attributes of the one inside it.
    is_frozen = isinstance(wrapper, FrozenEstimator)
    return not is_frozen and hasattr(wrapper, "best_estimator_")
