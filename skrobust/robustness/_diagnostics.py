"""Kwon et al.'s diagnostics: rows with steep losses are the ones that noise breaks."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from skrobust._checks import one_of
from skrobust._table.settle.targets import as_classes
from skrobust._table.validation import are_wrong, check_labels
from skrobust.robustness._attacks import Victim
from skrobust.robustness._scorers import corrupted

_ORDERS = {"l1": 1, "l2": 2, "linf": np.inf}


@dataclass(frozen=True, eq=False)
class GradientDiagnostics:
    """What :func:`gradient_diagnostics` returns.

    Attributes
    ----------
    norms : ndarray of shape (n_samples,)
        The norm of each clean row's input gradient.
    survived : ndarray of bool of shape (n_samples,)
        The rows that are classified rightly both clean and corrupted.
    broken : ndarray of bool of shape (n_samples,)
        The rows that are classified rightly only while clean.
    """

    norms: NDArray
    survived: NDArray
    broken: NDArray


def input_gradient_norms(
    estimator: Any,
    X: Any,
    y: ArrayLike,
    *,
    norm: str = "l2",
    scale: Any = "std",
    reference: Any = None,
) -> NDArray:
    """Return the norm of the gradient of each row's log loss in that row.

    Only number columns count. In a Pipeline they are the last step's inputs.

    Parameters
    ----------
    estimator : fitted WDROClassifier or torch.nn.Module
        Alone, or at the end of a pipeline or a search.
    X, y : array-like
        Dense rows and their labels.
    norm : {"l2", "linf", "l1"}, default="l2"
        The norm of the gradient. Kwon et al. plot "linf".
    scale, reference
        Each column's unit, as in :func:`projected_gradient_attack`.

    Returns
    -------
    norms : ndarray of shape (n_samples,)
        The rise of the loss per unit.
    """
    one_of(_ORDERS)("norm", norm)
    victim = Victim(estimator, X, y, scale, None, reference)
    if not victim.targets.is_classifier:
        raise TypeError("Gradient diagnostics need a classifier.")
    norms = []
    for rows, labels in victim.blocks():
        gradients = victim.log_loss_gradient(rows, labels).reshape(len(rows), -1)
        norms.append(np.linalg.norm(gradients, _ORDERS[norm], axis=1))
    return np.concatenate(norms)


def gradient_diagnostics(
    estimator: Any,
    X: Any,
    y: ArrayLike,
    corruption: str | Callable[..., Any],
    strength: Any,
    *,
    norm: str = "l2",
    scale: Any = "std",
    random_state: Any = 0,
    **options: Any,
) -> GradientDiagnostics:
    """Return the input-gradient norms, and which rows survive a corruption.

    Parameters
    ----------
    estimator : fitted WDROClassifier
        Alone, or at the end of a pipeline or a search.
    X, y : array-like
        Dense rows and their labels.
    corruption, strength, random_state, **options
        The corruption, as in :func:`make_corruption_scorer`.
    norm, scale
        As in :func:`input_gradient_norms`.

    Returns
    -------
    diagnostics : GradientDiagnostics
        Compare `norms[survived]` with `norms[broken]`.
    """
    reference = options.get("reference")
    norms = input_gradient_norms(
        estimator, X, y, norm=norm, scale=scale, reference=reference
    )
    damaged = corrupted(estimator, X, corruption, strength, random_state, options)
    labels = as_classes(check_labels(y), np.asarray(getattr(estimator, "classes_", [])))
    right, still_right = (
        ~are_wrong(estimator.predict(rows), labels) for rows in (X, damaged)
    )
    return GradientDiagnostics(norms, right & still_right, right & ~still_right)
