"""Random damage to features and labels. Each function returns a copy."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.utils import check_random_state

from skrobust._checks import number
from skrobust._table.validation import check_labels
from skrobust.robustness._columns import NumberColumns


def gaussian_noise(
    X: Any,
    strength: Any,
    *,
    columns: Any = None,
    reference: Any = None,
    random_state: Any = None,
) -> Any:
    """Add normal noise to every cell of the chosen columns.

    Parameters
    ----------
    X : array-like or DataFrame of shape (n_samples, n_features, ...)
        Dense data. An image's columns are its channels. Blanks stay blank.
    strength : float, sequence or mapping
        The noise's standard deviation. One number counts in each column's standard
        deviations. One for each chosen column, or a mapping from columns to numbers,
        counts in the columns' own units.
    columns : sequence of names or positions, default=None
        The columns to corrupt. None takes those that `strength` names, or else all
        numeric ones.
    reference : array-like or DataFrame, default=None
        The rows that tell the standard deviations, such as the training rows. None
        takes X.
    random_state : int, RandomState instance or None, default=None
        Seeds the noise.

    Returns
    -------
    X_corrupted : ndarray or DataFrame
        A data frame if X is one.

    Examples
    --------
    >>> from skrobust.robustness import gaussian_noise
    >>> gaussian_noise([[20.0, 1.0], [30.0, 0.0]], {0: 0.5}, random_state=0).round(1)
    array([[20.9,  1. ],
           [30.2,  0. ]])
    """
    numbers = NumberColumns(X, columns, strength)
    deviation = numbers.per_column(strength, "strength")
    if np.isscalar(strength):
        deviation = deviation * numbers.statistic(np.nanstd, reference)
    noise = check_random_state(random_state).standard_normal(numbers.values.shape)
    return numbers.replaced_by(numbers.values + deviation * noise)


def impulse_noise(
    X: Any,
    strength: Any,
    *,
    columns: Any = None,
    reference: Any = None,
    random_state: Any = None,
) -> Any:
    """Set random cells to their column's minimum or maximum, as a stuck sensor does.

    Parameters
    ----------
    X, columns, random_state
        As in :func:`gaussian_noise`.
    strength : float, sequence or mapping
        The chance that a cell is hit, for all chosen columns or for each.
    reference : array-like or DataFrame, default=None
        The rows that tell the minima and maxima. None takes X.

    Returns
    -------
    X_corrupted : ndarray or DataFrame
        A data frame if X is one.
    """
    numbers = NumberColumns(X, columns, strength)
    low, high = (numbers.statistic(f, reference) for f in (np.nanmin, np.nanmax))
    return _overwrite(numbers, strength, low, high, random_state)


def salt_and_pepper(
    X: Any,
    strength: Any,
    *,
    low: float | None = None,
    high: float | None = None,
    columns: Any = None,
    reference: Any = None,
    random_state: Any = None,
) -> Any:
    """Set random pixel values, each channel on its own, to black or white.

    Parameters
    ----------
    X : array-like or DataFrame of shape (n_samples, n_features, ...)
        Dense data whose columns share one range, such as images.
    strength : float, sequence or mapping
        The chance that a value is hit, for all chosen columns or for each.
    low, high : float, default=None
        Black and white. None takes the least or greatest value of all chosen columns.
    reference : array-like or DataFrame, default=None
        The rows that tell black and white. None takes X.
    columns, random_state
        As in :func:`gaussian_noise`.

    Returns
    -------
    X_corrupted : ndarray or DataFrame
        A data frame if X is one.
    """
    numbers = NumberColumns(X, columns, strength)
    black = numbers.statistic(np.nanmin, reference).min() if low is None else low
    white = numbers.statistic(np.nanmax, reference).max() if high is None else high
    return _overwrite(numbers, strength, black, white, random_state)


def missing_cells(
    X: Any, strength: Any, *, columns: Any = None, random_state: Any = None
) -> Any:
    """Set random cells to NaN.

    Parameters
    ----------
    X, columns, random_state
        As in :func:`gaussian_noise`.
    strength : float, sequence or mapping
        The chance that a cell is hit, for all chosen columns or for each.

    Returns
    -------
    X_corrupted : ndarray or DataFrame
        A data frame if X is one.
    """
    numbers = NumberColumns(X, columns, strength)
    return _overwrite(numbers, strength, np.nan, np.nan, random_state)


def wrong_labels(y: ArrayLike, strength: float, *, random_state: Any = None) -> NDArray:
    """Give random rows another of the classes in y, each equally likely.

    Parameters
    ----------
    y : array-like of shape (n_samples,) or (n_samples, n_labels)
        Labels. With several a row, each is flipped on its own.
    strength : float
        The chance that a label becomes wrong.
    random_state : int, RandomState instance or None, default=None
        Seeds the choice of rows and classes.

    Returns
    -------
    y_corrupted : ndarray
        The labels.
    """
    number(0, 1, "both")("strength", strength)
    labels, rng = check_labels(y), check_random_state(random_state)
    classes = np.unique(labels) if labels.ndim == 1 else np.array([0, 1], labels.dtype)
    if len(classes) < 2:
        raise ValueError("y has one class, so no label can be wrong.")
    hit = rng.random_sample(labels.shape) < strength
    shift = hit * rng.randint(1, len(classes), labels.shape)
    return classes[(np.searchsorted(classes, labels) + shift) % len(classes)]


def _overwrite(
    numbers: NumberColumns, strength: Any, low: Any, high: Any, random_state: Any
) -> Any:
    chance = numbers.per_column(strength, "strength")
    if chance.max() > 1:
        raise ValueError(f"strength is a chance, at most 1, got {strength!r}.")
    # With one seed, a greater strength hits the same cells alike, and more.
    draw = check_random_state(random_state).uniform(-1, 1, numbers.values.shape)
    hit = (np.abs(draw) < chance) & ~np.isnan(numbers.values)
    extremes = np.where(draw < 0, low, high)
    return numbers.replaced_by(np.where(hit, extremes, numbers.values))


CORRUPTIONS: dict[str, Callable[..., Any]] = {
    "gaussian": gaussian_noise,
    "impulse": impulse_noise,
    "salt_and_pepper": salt_and_pepper,
    "missing": missing_cells,
}
