"""What a classifier answers on each row, and how far the row is from another answer."""

from collections.abc import Iterator
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit, softmax
from sklearn.utils import gen_batches

from skrobust._loss.classification import CrossEntropyLoss
from skrobust._loss.penalties import dual_norms
from skrobust._model.losses import row_losses
from skrobust._model.targets import ClassTargets
from skrobust._render.text import as_name
from skrobust._report.classification.worst_case import slopes_of_logits
from skrobust._report.norms import Gaps
from skrobust._report.subject import Features, Subject
from skrobust._table.sample import rows_per_block
from skrobust._table.validation import are_wrong

#: Beyond these, the probabilities of all classes are not held at once.
MOST_CLASSES_TO_RANK, MOST_PROBABILITIES = 100, 2**25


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
    threshold: float | None = None,
) -> Answers:
    """`cut` is the logit that decides, and `threshold` the user's probability."""
    targets, radii = subject.targets, Radii.of(subject)
    is_known, positions = _positions(targets, labels)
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
        if radii:
            wrong = are_wrong(piece["predicted"], labels[rows])
            piece["safe_radius"] = np.where(wrong, 0, radii.at(logits, cut))
        pieces.append(piece)
    whole = {name: np.concatenate([p[name] for p in pieces]) for name in pieces[0]}
    # Isotonic probabilities can equal a threshold, and logits would blur the tie.
    if subject.unwrapped.calibrator and threshold is None:
        whole["predicted"] = np.asarray(subject.estimator.predict(X))
    elif subject.unwrapped.calibrator:
        says_yes = subject.estimator.predict_proba(X)[:, 1] >= threshold
        whole["predicted"] = targets.classes[says_yes.astype(int)]
    return Answers(is_known=is_known, **whole)


def event_name(targets: ClassTargets) -> str:
    """Say what `Answers.chance` is the chance of."""
    if targets.n_outputs == 1:
        return f"class {as_name(targets.classes.tolist()[-1])}"
    return "the likeliest label" if targets.multilabel else "the likeliest class"


class Radii:
    """The distances within which decisions cannot change."""

    def __init__(self, targets: ClassTargets, slopes: NDArray) -> None:
        self._targets = targets
        self._lengths, self._gaps = np.linalg.norm(slopes, axis=0), Gaps(slopes)

    @classmethod
    def of(cls, subject: Subject) -> Self | None:
        if subject.unwrapped.calibrator:
            return None
        slopes = slopes_of_logits(subject.model)
        return None if slopes is None else cls(subject.targets, slopes)

    @np.errstate(divide="ignore", invalid="ignore")
    def at(self, logits: NDArray, cut: float) -> NDArray:
        limits = self._lengths
        if not self._targets.has_independent_logits:
            limits = self._gaps.of(logits.argmax(axis=1))
        radii = _margins(self._targets, logits, cut) / limits
        return np.nan_to_num(radii, posinf=np.inf).min(axis=1)


def row_columns(subject: Subject) -> list[str]:
    if subject.unwrapped.calibrator:
        return ["margin"]
    radius = ["certified_radius"] if Radii.of(subject) else []
    return ["margin", "gradient_norm", *radius]


def row_values(subject: Subject, X: Any, cut: float) -> NDArray:
    targets, features = subject.targets, subject.encode(subject.read(X))
    if subject.unwrapped.calibrator:
        pieces = _logits_and_chances(subject, X, features)
        least = [_margins(targets, logits, cut).min(axis=1) for logits, _ in pieces]
        return np.concatenate(least)[:, None]
    model, radii, start = subject.model, Radii.of(subject), 0
    values = np.empty((features.shape[0], 2 + bool(radii)))
    for (block,) in subject.blocks(features):
        logits, pullback = model.outputs_and_pullback(block)
        margins, positions = _margins(targets, logits, cut), np.arange(logits.shape[1])
        # The margin's derivative in the logits, up to its sign.
        slopes = 1.0 * (positions == margins.argmin(axis=1)[:, None])
        if not targets.has_independent_logits:
            slopes -= positions == logits.argmax(axis=1)[:, None]
        gradient = pullback(slopes) * subject.unit
        columns = [margins.min(axis=1), dual_norms(gradient, model.transport.norm)]
        if radii:
            columns.append(radii.at(logits, cut))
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


def _positions(targets: ClassTargets, labels: NDArray) -> tuple[NDArray, NDArray]:
    """Mark the rows of known classes, and give the others the first class's place."""
    is_known = np.ones(len(labels), dtype=bool)
    if labels.ndim == 1:
        classes = set(targets.classes.tolist())
        is_known = np.array([label in classes for label in labels.tolist()])
    # Without one known label, `positions` names the mistake.
    if is_known.all() or not is_known.any():
        return is_known, targets.positions(labels)
    positions = np.zeros(len(labels), dtype=np.intp)
    positions[is_known] = targets.positions(labels[is_known])
    return is_known, positions
