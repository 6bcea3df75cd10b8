"""All that decides a wrapped model's answers, as plain records.

Searches, frozen estimators and empty pipelines change no answer, and leave no trace.
"""

import copy
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit, logit
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import TransformedTargetRegressor
from sklearn.dummy import DummyClassifier
from sklearn.model_selection import FixedThresholdClassifier, TunedThresholdClassifierCV
from sklearn.utils.validation import check_is_fitted

from skrobust._estimators.base import BaseMLP, fitted_model
from skrobust._estimators.wrappers import unwrap
from skrobust._model.fitted import FittedModel


class UnknownWrapper(TypeError):
    """Its argument is the estimator that cannot be seen through."""


@dataclass(frozen=True)
class Threshold:
    """The class at the position `positive` is predicted from a score of `level` on."""

    level: float
    positive: int = 1
    #: Whether that score is the class's log odds, and not its probability.
    is_logit: bool = False

    @property
    def logit_cut(self) -> float:
        """The second class's log odds at which the answer changes."""
        cut = float(self.level if self.is_logit else logit(self.level))
        return cut if self.positive else -cut

    def probability_of(self, position: int) -> float:
        """Return that class's probability where the answer changes."""
        level = float(expit(self.level)) if self.is_logit else self.level
        return level if position == self.positive else 1 - level


@dataclass(frozen=True)
class CalibratedFold:
    """A classifier, and the curves from its scores to probabilities.

    A "sigmoid" curve is its slope and intercept, an "isotonic" one its knots and their
    heights, and a "temperature" the one factor of all logits.
    """

    predictor: "Predictor"
    method: str
    curves: tuple[tuple[NDArray, ...], ...]


@dataclass(frozen=True)
class Calibration:
    """The mean of the folds' probabilities."""

    classes: NDArray
    folds: tuple[CalibratedFold, ...]


@dataclass(frozen=True)
class Predictor:
    core: FittedModel | Calibration
    #: The names and the transformers of the pipelines' steps that X passes first.
    steps: tuple[tuple[str, Any], ...] = ()
    threshold: Threshold | None = None
    #: Those that a regressor's y has passed, and that its predictions pass back.
    target_transformers: tuple[Any, ...] = ()

    @property
    def classes(self) -> NDArray:
        core = self.core
        return core.classes if isinstance(core, Calibration) else core.targets.classes

    def nested(self) -> list["Predictor"]:
        """Return this one, and those of all calibrated folds within it."""
        folds = self.core.folds if isinstance(self.core, Calibration) else ()
        return [self, *(each for fold in folds for each in fold.predictor.nested())]


def predictor_of(wrapped: Any) -> Predictor:
    unwrapped = unwrap(wrapped)
    inner = unwrapped.estimator
    if isinstance(inner, FixedThresholdClassifier):
        # Around a fitted classifier it needs no fit of its own.
        found = predictor_of(getattr(inner, "estimator_", inner.estimator))
        found = replace(found, threshold=_fixed_threshold(inner, found.classes))
    elif isinstance(inner, TunedThresholdClassifierCV):
        check_is_fitted(inner, "best_threshold_")
        found = predictor_of(inner.estimator_)
        found = replace(found, threshold=_tuned_threshold(inner, found.classes))
    elif isinstance(inner, CalibratedClassifierCV):
        check_is_fitted(inner)
        folds = tuple(map(_calibrated_fold, inner.calibrated_classifiers_))
        found = Predictor(Calibration(inner.classes_, folds))
    elif isinstance(inner, TransformedTargetRegressor):
        check_is_fitted(inner)
        found = predictor_of(inner.regressor_)
        transformers = inner.transformer_, *found.target_transformers
        found = replace(found, target_transformers=transformers)
    elif isinstance(inner, BaseMLP):
        found = Predictor(fitted_model(inner))
    else:
        check_is_fitted(inner)
        raise UnknownWrapper(inner)
    steps = [step for pipeline in unwrapped.preprocessing for step in pipeline.steps]
    return replace(found, steps=(*steps, *found.steps))


def _fixed_threshold(wrapper: FixedThresholdClassifier, classes: NDArray) -> Threshold:
    if len(classes) != 2:
        raise ValueError(
            f"A threshold needs two classes, and the model has {len(classes)}."
        )
    is_logit = wrapper.response_method == "decision_function"
    level = wrapper.threshold
    if isinstance(level, str):
        level = 0.0 if is_logit else 0.5
    label = classes[1] if wrapper.pos_label is None else wrapper.pos_label
    return Threshold(float(level), position_of(label, classes), is_logit)


def _tuned_threshold(
    wrapper: TunedThresholdClassifierCV, classes: NDArray
) -> Threshold:
    # Which class it is for is private. At the lowest threshold, that is its answer.
    eager, rows = copy.copy(wrapper), np.zeros((2, 1))
    eager.estimator_ = DummyClassifier().fit(rows, classes)
    eager.best_threshold_, eager.response_method = -np.inf, "predict_proba"
    return Threshold(
        float(wrapper.best_threshold_),
        position_of(eager.predict(rows)[0], classes),
        is_logit=wrapper.response_method == "decision_function",
    )


def position_of(pos_label: object, classes: NDArray) -> int:
    if pos_label not in (labels := classes.tolist()):
        raise ValueError(f"pos_label={pos_label!r} is not among the classes {labels}.")
    return labels.index(pos_label)


def _calibrated_fold(fold: Any) -> CalibratedFold:
    attributes = {
        "sigmoid": ("a_", "b_"),
        "isotonic": ("X_thresholds_", "y_thresholds_"),
        "temperature": ("beta_",),
    }[fold.method]
    curves = tuple(
        tuple(np.asarray(getattr(curve, name), dtype=float) for name in attributes)
        for curve in fold.calibrators
    )
    # A calibrator reads scores, so a threshold inside it decides nothing.
    predictor = replace(predictor_of(fold.estimator), threshold=None)
    return CalibratedFold(predictor, fold.method, curves)
