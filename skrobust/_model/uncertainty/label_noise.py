"""How often labels are wrong, and so how likely it is that a given one is."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize
from scipy.special import softmax

from skrobust._model.uncertainty.floors import Floors, class_shares

#: A look costs less than an error, so a label is flagged before it is probably wrong.
WORTH_A_LOOK = 0.25
# However clean the training rows were, new labels are taken to be wrong this often.
_LEAST_SHARE = 0.01
# A weak model cannot tell confused classes from hard rows. In doubt, they are hard.
# So each class is given these rows. They were chosen on eight public tables.
_UNCONFUSED_ROWS = 20
_LEAST_LOG = -30.0
_LEAST_CHANCE = 1e-4
_MOST_VALUES, _FEWEST_ROWS = 2**16, 500
# Pairs of classes take parameters by the square. Two classes need none.
_CLASSES_IN_PAIRS = range(3, 31)


@dataclass(frozen=True)
class LabelNoise:
    """A row's true class may be confused with another, and its label then overwritten.

    A model that learnt from such labels hedges. The true class's chances are the
    softmax of `sharpness` times its log probabilities, plus `shifts`.
    """

    sharpness: float
    shifts: NDArray
    #: For each class, the chance that any row's label is overwritten with it.
    overwrites: NDArray
    #: The chance that a row's class is taken for a column's. None if never for another.
    confusions: NDArray | None = None

    @classmethod
    def assumed(cls, counts: NDArray) -> Self:
        """For a model that no held-out rows have judged. `counts` are by class."""
        return cls(1.0, np.zeros(len(counts)), _LEAST_SHARE * class_shares(counts))

    @classmethod
    def fit(cls, logs: NDArray, labels: NDArray, at_least_assumed: bool = True) -> Self:
        """Find the likeliest, given held-out log probabilities and classes' indices."""
        logs, n_classes = logs.clip(_LEAST_LOG), logs.shape[1]
        floors = Floors.fit(logs, labels)
        overwrites = floors.mean
        n_pairs = n_classes**2 if n_classes in _CLASSES_IN_PAIRS else 0
        most = max(_MOST_VALUES // n_classes, _FEWEST_ROWS)
        rows = np.random.default_rng(0).permutation(len(labels))[:most]
        best = minimize(
            _cost,
            np.zeros(1 + n_classes + n_pairs),
            (logs[rows], labels[rows], overwrites),
            method="L-BFGS-B",
            jac=True,
            bounds=[(-3, 3)] + [(-6, 6)] * n_classes + [(0, 1)] * n_pairs,
            options={"maxiter": 100, "ftol": 1e-7},
        )
        sharpness, shifts, confusions = _unpacked(best.x, n_classes)
        if at_least_assumed:
            overwrites = np.maximum(overwrites, _LEAST_SHARE * floors.shares)
        return cls(sharpness, shifts, overwrites, confusions)

    def true_chances(self, logs: NDArray) -> NDArray:
        """Return each class's chance of being true, before the label is seen."""
        return softmax(self.sharpness * logs.clip(_LEAST_LOG) + self.shifts, axis=1)

    def likelihoods(self, labels: NDArray) -> NDArray:
        """Return the chance of each label under each true class, one column a class."""
        kept = max(1 - self.overwrites.sum(), 0)
        taken = _taken_for(self.confusions, labels, len(self.shifts))
        return kept * taken + self.overwrites[labels, None]

    def chances_of_error(self, true_chances: NDArray, labels: NDArray) -> NDArray:
        """Return the chance that each label is not its row's true class."""
        joint = true_chances * self.likelihoods(labels)
        own = np.arange(len(labels)), labels
        right, joint[own] = joint[own], 0
        wrong = joint.sum(axis=1)
        return wrong / (wrong + right)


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


def _taken_for(confusions: NDArray | None, labels: NDArray, n_classes: int) -> NDArray:
    if confusions is None:
        return labels[:, None] == np.arange(n_classes)
    return confusions.T[labels]


def _unpacked(
    parameters: NDArray, n_classes: int
) -> tuple[float, NDArray, NDArray | None]:
    """A confusion has odds up to even."""
    (shifts, odds), confusions = np.split(parameters[1:], [n_classes]), None
    if len(odds):
        confusions = np.where(np.eye(n_classes), 1, odds.reshape(n_classes, -1))
        confusions /= confusions.sum(axis=1, keepdims=True)
    return float(np.exp(parameters[0])), shifts, confusions


def _cost(
    parameters: NDArray, logs: NDArray, labels: NDArray, overwrites: NDArray
) -> tuple[float, NDArray]:
    """Return the negative log posterior for each row, and its gradient.

    The prior is some unconfused rows in each class, and a standard normal for each
    shift and for the sharpness's logarithm.
    """
    (n_rows, n_classes), kept = logs.shape, 1 - overwrites.sum()
    sharpness, shifts, confusions = _unpacked(parameters, n_classes)
    free = parameters[: 1 + n_classes]
    chances = softmax(sharpness * logs + shifts, axis=1)
    joint = kept * chances * _taken_for(confusions, labels, n_classes)
    likelihood = joint.sum(axis=1) + overwrites[labels]
    value = np.log(likelihood).sum() - free @ free / 2
    # The chance that a row is of each class, and that its label was not overwritten.
    origins = joint / likelihood[:, None]
    in_logits = origins - origins.sum(axis=1, keepdims=True) * chances
    gradient = [
        np.r_[sharpness * np.vdot(in_logits, logs), in_logits.sum(axis=0)] - free
    ]
    if confusions is not None:
        value += _UNCONFUSED_ROWS * np.log(confusions.diagonal()).sum()
        gains = (kept * chances / likelihood[:, None]).T @ np.eye(n_classes)[labels]
        gains -= origins.sum(axis=0)[:, None] + _UNCONFUSED_ROWS
        gains *= confusions.diagonal()[:, None] * (1 - np.eye(n_classes))
        gradient.append(gains.ravel())
    return -value / n_rows, -np.concatenate(gradient) / n_rows
