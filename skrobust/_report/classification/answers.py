"""What a classifier answers on each row, and how far the row is from another answer."""

from collections.abc import Iterator
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit, softmax
from sklearn.utils import gen_batches

from skrobust._estimators.predictor import Threshold
from skrobust._loss.classification import CrossEntropyLoss
from skrobust._loss.penalties import dual_norms
from skrobust._model.losses import row_losses
from skrobust._model.targets import ClassTargets
from skrobust._report.classification.ranking import (
    MOST_CLASSES_TO_RANK,
    MOST_PROBABILITIES,
)
from skrobust._report.subject import Features, Subject
from skrobust._table.sample import rows_per_block
from skrobust._table.validation import are_wrong


class Answers(NamedTuple):
    """One entry a row, from a single pass through the model."""

    predicted: NDArray
    #: Whether training met the row's class. If not, its `log_loss` means nothing.
    is_known: NDArray
    log_loss: NDArray
    #: The probability of the second of two classes, or else of the likeliest.
    chance: NDArray
    hit: NDArray
    #: One column for each logit, or None if there are too many.
    probabilities: NDArray | None = None
    truths: NDArray | None = None
    #: The certified radius, or zero for a row that is wrong. None if there is none.
    safe_radius: NDArray | None = None


def answer(
    subject: Subject,
    X: Any,
    features: Features,
    labels: NDArray,
    cut: float,
    threshold: Threshold | None = None,
) -> Answers:
    """`cut` is the logit that decides, and `threshold` what it comes from."""
    targets, limits = subject.targets, SlopeLimits.of(subject)
    is_known = np.ones(len(labels), dtype=bool)
    if labels.ndim == 1:
        classes = set(targets.classes.tolist())
        is_known = np.array([label in classes for label in labels.tolist()])
    # A row of an unknown class stands in as the first known one. Without any of those,
    # `positions` names the mistake.
    stand_ins = np.where(is_known, np.arange(len(labels)), is_known.argmax())
    positions = targets.positions(labels[stand_ins] if is_known.any() else labels)

    log_loss, start, pieces = CrossEntropyLoss(multilabel=targets.multilabel), 0, []
    holds_all = targets.n_outputs <= min(
        MOST_CLASSES_TO_RANK, max(MOST_PROBABILITIES // len(labels), 1)
    )
    for logits, chances in _logits_and_chances(subject, X, features):
        rows = slice(start, start := start + len(logits))
        truths = targets.indicators(positions[rows]) & is_known[rows, None]
        likeliest = np.arange(len(chances)), chances.argmax(axis=1)
        piece = {
            "predicted": targets.predictions(logits, cut),
            "log_loss": row_losses(log_loss, logits, truths.astype(float)),
            "chance": chances[likeliest],
            "hit": truths[likeliest],
        }
        if holds_all:
            piece |= {"probabilities": chances, "truths": truths}
        if limits:
            wrong = are_wrong(piece["predicted"], labels[rows])
            piece["safe_radius"] = np.where(wrong, 0, limits.radii(logits, cut))
        pieces.append(piece)
    whole = {name: np.concatenate([p[name] for p in pieces]) for name in pieces[0]}
    # Isotonic probabilities can equal a threshold, and logits would blur the tie.
    if subject.unwrapped.calibrator and threshold is None:
        whole["predicted"] = np.asarray(subject.estimator.predict(X))
    elif subject.unwrapped.calibrator and threshold:
        level, positive = threshold.level, threshold.positive
        reaches = subject.estimator.predict_proba(X)[:, positive] >= level
        whole["predicted"] = targets.classes[np.where(reaches, positive, 1 - positive)]
    return Answers(is_known=is_known, **whole)


class SlopeLimits:
    """How quickly the logits can change, from the network's `slopes`."""

    def __init__(self, targets: ClassTargets, slopes: NDArray) -> None:
        self._targets, self._slopes = targets, slopes
        self._lengths = np.linalg.norm(slopes, axis=0)
        self._centered = slopes - slopes.mean(axis=1, keepdims=True)
        # A little too large, so that cancellation never shrinks a distance.
        margin = 1 + 4 * (len(slopes) + 2) * np.finfo(float).eps
        self._squares = margin * np.square(self._centered).sum(axis=0)

    @classmethod
    def of(cls, subject: Subject) -> Self | None:
        """Return the limits in the transport norm, if any can be had."""
        model, moves = subject.model, subject.model.column_moves()
        if subject.unwrapped.calibrator or not moves.any():
            return None
        if (slopes := model.network.slopes(moves)) is None:
            return None
        is_box = model.transport.norm == "linf"
        return cls(subject.targets, slopes * np.count_nonzero(moves) ** (is_box / 2))

    @np.errstate(divide="ignore", invalid="ignore")
    def radii(self, logits: NDArray, cut: float) -> NDArray:
        """Return the distances within which decisions cannot change."""
        limits = self._lengths
        if not self._targets.has_independent_logits:
            limits = self._gaps(logits.argmax(axis=1))
        radii = _margins(self._targets, logits, cut) / limits
        return np.nan_to_num(radii, posinf=np.inf).min(axis=1)

    def lipschitz(self) -> float:
        """Return a Lipschitz constant of the log loss."""
        size = self._targets.n_outputs
        if self._targets.has_independent_logits:
            return size**0.5 * float(np.linalg.norm(self._slopes, 2))
        blocks = gen_batches(size, rows_per_block([size]))
        return float(max(self._gaps(block).max() for block in blocks))

    def _gaps(self, columns: NDArray | slice) -> NDArray:
        """Return the distances from some columns to all. All pairs would not fit."""
        products = self._centered[:, columns].T @ self._centered
        products *= -2
        products += self._squares[columns, None] + self._squares
        return np.sqrt(products, out=products)


def row_columns(subject: Subject) -> list[str]:
    if subject.unwrapped.calibrator:
        return ["margin"]
    radius = ["certified_radius"] if SlopeLimits.of(subject) else []
    return ["margin", "gradient_norm", *radius]


def row_values(subject: Subject, X: Any, cut: float) -> NDArray:
    targets, features = subject.targets, subject.encode(subject.read(X))
    if subject.unwrapped.calibrator:
        pieces = _logits_and_chances(subject, X, features)
        least = [_margins(targets, logits, cut).min(axis=1) for logits, _ in pieces]
        return np.concatenate(least)[:, None]
    model, limits, start = subject.model, SlopeLimits.of(subject), 0
    values = np.empty((features.shape[0], 2 + bool(limits)))
    for (block,) in subject.blocks(features):
        logits, pullback = model.outputs_and_pullback(block)
        margins, positions = _margins(targets, logits, cut), np.arange(logits.shape[1])
        # The margin's derivative in the logits, up to its sign.
        slopes = 1.0 * (positions == margins.argmin(axis=1)[:, None])
        if not targets.has_independent_logits:
            slopes -= positions == logits.argmax(axis=1)[:, None]
        gradient = pullback(slopes) * subject.unit
        columns = [margins.min(axis=1), dual_norms(gradient, model.transport.norm)]
        if limits:
            columns.append(limits.radii(logits, cut))
        rows = slice(start, start := start + len(block))
        values[rows] = np.column_stack(columns)
    return values


def _logits_and_chances(
    subject: Subject, X: Any, features: Features
) -> Iterator[tuple[NDArray, NDArray]]:
    """A calibrator's chances stay its own, as rounding would break or make ties."""
    if not subject.unwrapped.calibrator:
        is_shared = not subject.targets.has_independent_logits
        for piece in subject.outputs(features):
            yield piece, softmax(piece, axis=1) if is_shared else expit(piece)
        return
    chances = subject.estimator.predict_proba(X)
    # Isotonic regression gives exact zeros. scikit-learn's log loss clips them so too.
    logits = np.log(chances.clip(min=np.finfo(float).eps))
    if chances.shape[1] == 2:
        logits, chances = np.diff(logits), chances[:, 1:]
    for rows in gen_batches(len(logits), rows_per_block(logits.shape[1:])):
        yield logits[rows].astype(float), chances[rows].astype(float)


def _margins(targets: ClassTargets, logits: NDArray, cut: float) -> NDArray:
    """Return how far each logit is from changing the decision."""
    if targets.has_independent_logits:
        # A cut at infinity is never reached, but the columns must stay finite.
        return np.abs(logits - np.clip(cut, -1e30, 1e30))
    margins = logits.max(axis=1, keepdims=True) - logits
    margins[np.arange(len(logits)), logits.argmax(axis=1)] = np.inf
    return margins
