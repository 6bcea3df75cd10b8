"""Measures for data that contains outliers."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from skrobust._noise import NoiseProfile
from skrobust._regressor import RobustMLPRegressor
from skrobust._scaling import TargetScaling
from skrobust._validation import check_numeric_target, check_same_shape
from skrobust._wrappers import unwrap

__all__ = ["outlier_scores"]

_MIN_ROWS_TO_JUDGE_NOISE = 10


def outlier_scores(estimator: Any, X: Any, y: ArrayLike) -> NDArray:
    """Return each row's residual in units of the noise around its prediction.

    A score of 5 means that the target is five standard deviations of honest noise
    above the prediction. The noise is estimated robustly, and separately for low
    and high predictions.

    A :class:`~skrobust.RobustMLPRegressor`, alone or at the end of a pipeline or a
    search, brings the estimate that its `flag_outliers` uses. For any other
    regressor it comes from the given rows, which must number ten or more and be
    mostly honest.

    Parameters
    ----------
    estimator : fitted regressor
        Anything with a `predict` method.
    X : array-like of shape (n_samples, n_features)
        What `estimator.predict` takes.
    y : array-like of shape (n_samples,) or (n_samples, n_outputs)
        The targets to judge.

    Returns
    -------
    scores : ndarray of shape (n_samples,) or (n_samples, n_outputs)
        Positive where the target lies above the prediction.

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
    target = check_numeric_target(y)
    prediction = np.asarray(estimator.predict(X), dtype=np.float64)
    prediction = prediction.reshape(len(prediction), -1)
    check_same_shape(prediction, target)
    final = unwrap(estimator).model
    if isinstance(final, RobustMLPRegressor):
        noise = final._noise
    elif len(target) < _MIN_ROWS_TO_JUDGE_NOISE:
        raise ValueError(
            f"The noise of a {type(final).__name__} is estimated from the given rows, "
            f"which takes at least {_MIN_ROWS_TO_JUDGE_NOISE}; got {len(target)}."
        )
    else:
        spread = TargetScaling.fit(target, None, True, log_link=False).spread
        noise = NoiseProfile.fit(prediction, target, None, spread)
    scores = noise.scores(prediction, target)
    return scores[:, 0] if scores.shape[1] == 1 else scores
