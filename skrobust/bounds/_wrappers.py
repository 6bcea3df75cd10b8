"""The wrappers between a user's estimator and our networks."""

from typing import Any, NamedTuple

from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import TransformedTargetRegressor
from sklearn.model_selection import FixedThresholdClassifier, TunedThresholdClassifierCV
from sklearn.utils.validation import check_is_fitted

from skrobust._estimators.base import BaseMLP
from skrobust._estimators.wrappers import Unwrapped, unwrap


class Wrapping(NamedTuple):
    """Our estimators with their preprocessing, and what changes their answers.

    Only a calibrator has several estimators, one for each of its folds.
    """

    inside: list[Unwrapped]
    threshold: Any = None
    calibrator: Any = None
    #: What is applied to a regressor's y, in order, before our estimator sees it.
    transformers: tuple[Any, ...] = ()


def look_inside(estimator: Any) -> Wrapping:
    wrapper, steps = unwrap(estimator)
    if isinstance(wrapper, BaseMLP):
        found = Wrapping([Unwrapped(wrapper)])
    elif isinstance(wrapper, FixedThresholdClassifier | TunedThresholdClassifierCV):
        inner = getattr(wrapper, "estimator_", wrapper.estimator)
        found = look_inside(inner)._replace(threshold=wrapper)
    elif isinstance(wrapper, CalibratedClassifierCV):
        check_is_fitted(wrapper)
        folds = [
            look_inside(fold.estimator) for fold in wrapper.calibrated_classifiers_
        ]
        inside = [each for fold in folds for each in fold.inside]
        found = Wrapping(inside, calibrator=wrapper)
    elif isinstance(wrapper, TransformedTargetRegressor):
        check_is_fitted(wrapper)
        found = look_inside(wrapper.regressor_)
        found = found._replace(transformers=(wrapper.transformer_, *found.transformers))
    else:
        raise TypeError(
            f"The report cannot see through {type(wrapper).__name__}. It takes "
            "RobustMLPRegressor and WDROClassifier, alone or inside a Pipeline, a "
            "refitted search, a FrozenEstimator, a TransformedTargetRegressor, a "
            "CalibratedClassifierCV or a fixed or tuned threshold."
        )
    inside = [Unwrapped(last, steps + later) for last, later in found.inside]
    return found._replace(inside=inside)
