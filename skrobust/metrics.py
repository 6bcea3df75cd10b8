"""Measures for data that contains outliers."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.metrics import make_scorer

from skrobust._checks import number, one_of
from skrobust._estimators.base import BaseMLP, fitted_model
from skrobust._estimators.wrappers import unwrap
from skrobust._model.uncertainty import judging
from skrobust._model.uncertainty.label_noise import (
    LabelNoise,
    log_probabilities,
    questions,
)
from skrobust._model.uncertainty.noise import NoiseProfile, Residuals
from skrobust._table.statistics import center_and_deviation
from skrobust._table.validation import (
    check_numeric_target,
    check_same_shape,
    weighted_sample,
)

__all__ = [
    "make_trimmed_scorer",
    "outlier_scores",
    "trimmed_mean_absolute_error",
    "trimmed_root_mean_squared_error",
]

_MIN_ROWS_TO_JUDGE_NOISE = 10


def outlier_scores(estimator: Any, X: Any, y: ArrayLike) -> NDArray:
    """Return how little a fitted model believes each row's target or label.

    For a regressor, a score is the residual in units of the noise: 5 means that the
    target is five standard deviations of honest noise above the prediction. For a
    classifier, it is the estimated chance that the label is wrong.

    An estimator of this package, alone or at the end of a pipeline or a search, brings
    the estimate of the noise that its `flag_outliers` uses. For any other it comes
    from the given rows, which must number ten or more and be mostly honest. A model
    believes its training rows too much; :func:`skrobust.audit` is made for those.

    Parameters
    ----------
    estimator : fitted estimator
        A regressor, or a classifier with `predict_proba`.
    X : array-like of shape (n_samples, n_features)
        What `estimator.predict` takes.
    y : array-like of shape (n_samples,) or (n_samples, n_outputs)
        The targets or labels to judge.

    Returns
    -------
    scores : ndarray of shape (n_samples,) or (n_samples, n_outputs)
        For targets, positive above the prediction. For labels, from 0 to 1, and 1 for
        a label that is not among the classes.

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn.linear_model import HuberRegressor
    >>> from skrobust.metrics import outlier_scores
    >>> X = np.arange(50.0).reshape(-1, 1)
    >>> y = 2 * X[:, 0] + np.sin(X[:, 0])
    >>> y[7] -= 30
    >>> int(outlier_scores(HuberRegressor().fit(X, y), X, y).argmin())
    7
    """
    wrapped = unwrap(estimator)
    if isinstance(wrapped.estimator, BaseMLP):
        model = fitted_model(wrapped.estimator)
        is_classifier = model.targets.is_classifier
        judge = judging.label_scores if is_classifier else judging.target_scores
        scores = judge(model, wrapped.inputs(X), y)
    elif hasattr(estimator, "classes_"):
        logs = log_probabilities(estimator, X)
        labels, is_known = judging.known_labels(estimator.classes_, y, logs)
        _check_enough_rows(estimator, int(is_known.sum()))
        known = questions(logs[is_known], labels[is_known])
        noise = [LabelNoise.fit(*question) for question in known]
        scores = judging.chances_of_error(noise, logs, labels, is_known)
    else:
        target = check_numeric_target(y)
        prediction = np.asarray(estimator.predict(X), dtype=np.float64)
        residuals = Residuals(prediction.reshape(len(prediction), -1), target)
        check_same_shape(residuals.prediction, target)
        _check_enough_rows(estimator, len(target))
        spread = np.array([center_and_deviation(each, None)[1] for each in target.T])
        scores = NoiseProfile.fit(residuals, spread).scores(residuals)
    return scores[:, 0] if scores.shape[1] == 1 else scores


def _check_enough_rows(estimator: Any, n_rows: int) -> None:
    if n_rows < _MIN_ROWS_TO_JUDGE_NOISE:
        raise ValueError(
            f"The noise of a {type(unwrap(estimator).estimator).__name__} is estimated "
            f"from the given rows, which takes at least {_MIN_ROWS_TO_JUDGE_NOISE}; "
            f"got {n_rows}."
        )


def trimmed_mean_absolute_error(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    trim: float = 0.2,
    sample_weight: ArrayLike | None = None,
) -> float:
    """Return the mean absolute error without the largest errors.

    It depends on the predictions alone, so it compares models that were trained with
    different losses. It misleads where the largest errors are real: for a target that
    is mostly zero, it prefers to predict zero.

    Parameters
    ----------
    y_true, y_pred : array-like of shape (n_samples,) or (n_samples, n_outputs)
        The targets and the predictions. Outputs are trimmed apart and averaged.
    trim : float, default=0.2
        The share of the rows' weight to drop, in [0, 1). Set it above the share of
        outliers. The row at the boundary counts in part.
    sample_weight : array-like of shape (n_samples,), default=None
        Row weights.

    Returns
    -------
    error : float
        In the units of y.

    Examples
    --------
    >>> from skrobust.metrics import trimmed_mean_absolute_error
    >>> trimmed_mean_absolute_error([1, 2, 3, 999], [2, 2, 5, 4], trim=0.25)
    1.0
    """
    return _trimmed_power_mean(y_true, y_pred, 1, trim, sample_weight)


def trimmed_root_mean_squared_error(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    trim: float = 0.2,
    sample_weight: ArrayLike | None = None,
) -> float:
    """Return the root mean squared error without the largest errors.

    It takes the parameters of :func:`trimmed_mean_absolute_error`, and suffers more
    from outliers that `trim` leaves in.

    Returns
    -------
    error : float
        In the units of y.
    """
    return _trimmed_power_mean(y_true, y_pred, 2, trim, sample_weight)


def make_trimmed_scorer(trim: float = 0.2, *, error: str = "absolute") -> Any:
    """Return a scorer for searches whose folds contain outliers. Higher is better.

    Parameters
    ----------
    trim : float, default=0.2
        The share of the largest errors to drop.
    error : {"absolute", "squared"}, default="absolute"
        Whether to negate :func:`trimmed_mean_absolute_error` or
        :func:`trimmed_root_mean_squared_error`.

    Returns
    -------
    scorer : callable
        For the `scoring` parameter of scikit-learn's searches.
    """
    metrics = {
        "absolute": trimmed_mean_absolute_error,
        "squared": trimmed_root_mean_squared_error,
    }
    one_of(metrics)("error", error)
    number(0, 1)("trim", trim)
    return make_scorer(metrics[error], greater_is_better=False, trim=trim)


def _trimmed_power_mean(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    power: int,
    trim: float,
    sample_weight: ArrayLike | None,
) -> float:
    number(0, 1)("trim", trim)
    target, prediction = check_numeric_target(y_true), check_numeric_target(y_pred)
    check_same_shape(prediction, target)
    _, errors, weight, *_ = weighted_sample(
        target, np.abs(target - prediction), sample_weight
    )
    weight = np.ones(len(errors)) if weight is None else weight
    order = np.argsort(errors, axis=0)
    cumulative = np.cumsum(weight[order], axis=0)
    within = np.minimum(cumulative, (1 - trim) * cumulative[-1])
    kept = np.diff(within, axis=0, prepend=0)
    # A sliver left by rounding must not let a huge error back in.
    kept[kept < 1e-9 * weight[order]] = 0
    ordered = np.where(kept > 0, np.take_along_axis(errors, order, axis=0), 0)
    by_output = np.average(ordered**power, axis=0, weights=kept) ** (1 / power)
    return float(by_output.mean())
