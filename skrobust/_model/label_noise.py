"""How often labels are wrong, and so how likely it is that a given one is."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize
from scipy.special import expit, softmax

#: A look costs less than an error, so a label is flagged before it is probably wrong.
WORTH_A_LOOK = 0.25
# However clean the training rows were, new labels are taken to be wrong this often.
_LEAST_SHARE = 0.01
# A weak model cannot tell wrong labels from hard rows. In doubt, they are hard rows.
_HONEST_ROWS, _HONEST_ROWS_OF_CLASS = 20, 3
_LEAST_LOG = -30.0
_LEAST_CHANCE = 1e-4
_MOST_CELLS, _FEWEST_ROWS = 2**16, 500


@dataclass(frozen=True)
class LabelNoise:
    """A row's label is its true class, unless it is overwritten, whatever the row.

    A model that learnt from such labels hedges. The true class's chances are the
    softmax of `sharpness` times its log probabilities, plus `shifts`.
    """

    sharpness: float
    shifts: NDArray
    #: For each class, the chance that a row's label is overwritten with it.
    overwrites: NDArray

    @classmethod
    def assumed(cls, counts: NDArray) -> Self:
        """For a model that no held-out rows have judged. `counts` are by class."""
        shares = (counts + 1) / (counts + 1).sum()
        return cls(1.0, np.zeros(len(counts)), _LEAST_SHARE * shares)

    @classmethod
    def fit(cls, logs: NDArray, labels: NDArray, at_least_assumed: bool = True) -> Self:
        """Find the likeliest, given held-out log probabilities and classes' indices."""
        n_classes = logs.shape[1]
        counts = np.bincount(labels, minlength=n_classes)
        least = cls.assumed(counts).overwrites
        shares = least / _LEAST_SHARE
        most = max(_MOST_CELLS // n_classes, _FEWEST_ROWS)
        rows = np.random.default_rng(0).permutation(len(labels))[:most]
        start = np.r_[np.zeros(1 + n_classes), np.full(n_classes, -2.0)]
        best = minimize(
            _cost,
            start,
            (logs[rows].clip(_LEAST_LOG), labels[rows], shares),
            method="L-BFGS-B",
            jac=True,
            bounds=[(-3, 3)] + [(-20, 10)] * (2 * n_classes),
            options={"maxiter": 100, "ftol": 1e-7},
        )
        sharpness, shifts, overwrites = _unpacked(best.x, shares)
        if at_least_assumed:
            overwrites = np.maximum(overwrites, least)
        return cls(sharpness, shifts, overwrites)

    def true_chances(self, logs: NDArray) -> NDArray:
        """Return each class's chance of being the true one, before the label is seen."""
        return softmax(self.sharpness * logs.clip(_LEAST_LOG) + self.shifts, axis=1)

    def chances_of_error(self, true_chances: NDArray, labels: NDArray) -> NDArray:
        """Return the chance that each label is not its row's true class."""
        right = true_chances[np.arange(len(labels)), labels]
        overwritten, kept = self.overwrites[labels], max(1 - self.overwrites.sum(), 0)
        return overwritten * (1 - right) / (kept * right + overwritten)


def log_probabilities(classifier: Any, X: Any) -> NDArray:
    """Ask any of scikit-learn's classifiers. Trees say 0 where they mean very few."""
    if not hasattr(classifier, "predict_proba"):
        raise ValueError(
            f"Labels are judged by predict_proba, which {type(classifier).__name__} "
            "lacks. Wrap it in CalibratedClassifierCV."
        )
    chances = classifier.predict_proba(X)
    if isinstance(chances, list):
        raise ValueError(
            f"{type(classifier).__name__} predicts several outputs apart. Judge one at "
            "a time."
        )
    chances = np.asarray(chances, dtype=np.float64)
    return np.log(chances.clip(_LEAST_CHANCE / chances.shape[1]))


def questions(logs: NDArray, labels: NDArray) -> list[tuple[NDArray, NDArray]]:
    """Return the log probabilities and the answers of each question.

    Classes make one question. Each of several labels makes one of two classes.
    """
    if labels.ndim == 1:
        return [(logs, labels)]
    with np.errstate(divide="ignore"):
        both = np.stack([np.log(-np.expm1(logs)).T, logs.T], axis=-1)
    return list(zip(both, labels.T.astype(int), strict=True))


def _unpacked(parameters: NDArray, shares: NDArray) -> tuple[float, NDArray, NDArray]:
    """Each class's overwrites are a part of its share of the labels."""
    shifts, odds = np.split(parameters[1:], 2)
    return float(np.exp(parameters[0])), shifts, shares * expit(odds)


def _cost(
    parameters: NDArray, logs: NDArray, labels: NDArray, shares: NDArray
) -> tuple[float, NDArray]:
    """Return the negative log posterior for each row, and its gradient.

    The prior is some honest rows, a few more in each class, one overwritten row, and
    a standard normal for each shift and for the sharpness's logarithm.
    """
    sharpness, shifts, overwrites = _unpacked(parameters, shares)
    (n_rows, n_classes), kept = logs.shape, 1 - overwrites.sum()
    own, free = (np.arange(n_rows), labels), parameters[:-n_classes]
    chances = softmax(sharpness * logs + shifts, axis=1)
    likelihood = kept * chances[own] + overwrites[labels]
    parts = overwrites / shares
    value = np.log(likelihood).sum() + _HONEST_ROWS * np.log(kept) - free @ free / 2
    value += np.sum(_HONEST_ROWS_OF_CLASS * np.log1p(-parts) + shares * np.log(parts))
    was_kept = kept * chances[own] / likelihood
    in_logits = -was_kept[:, None] * chances
    in_logits[own] += was_kept
    overwritten = np.bincount(labels, 1 - was_kept, n_classes) + shares
    n_kept = was_kept.sum() + _HONEST_ROWS
    in_odds = (1 - parts) * (overwritten - overwrites * n_kept / kept)
    gradient = np.r_[
        np.r_[sharpness * np.vdot(in_logits, logs), in_logits.sum(axis=0)] - free,
        in_odds - _HONEST_ROWS_OF_CLASS * parts,
    ]
    return -value / n_rows, -gradient / n_rows
