"""Worst-case perturbations, found by following a model's gradient in its rows."""

import copy
import warnings
from collections.abc import Iterator
from functools import partial
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import sparse
from sklearn.utils import check_consistent_length, gen_batches

from skrobust._checks import count, number, one_of
from skrobust._estimators.base import BaseMLP, fitted_model
from skrobust._estimators.wrappers import unwrap
from skrobust._loss.classification import CrossEntropyLoss
from skrobust._loss.penalties import steepest_ascent
from skrobust._model.module import is_module, with_pullback
from skrobust._model.targets import ClassTargets, TargetMap
from skrobust._table.sample import dense_blocks, rows_per_block
from skrobust.robustness._columns import ModelInput, NumberColumns

Norm = Literal["l2", "linf"]


class Victim:
    """The last step of an estimator, its inputs, and the unit that each moves in.

    A torch module counts as a classifier that maps rows to one logit a class.
    """

    def __init__(
        self, estimator: Any, X: Any, y: Any, scale: Any, columns: Any, reference: Any
    ) -> None:
        unwrapped = unwrap(estimator)
        last = unwrapped.estimator
        self.behind_preprocessing = bool(unwrapped.preprocessing)
        if not (isinstance(last, BaseMLP) or is_module(last)):
            raise TypeError(
                f"{type(last).__name__} has no gradients to follow. This takes "
                "skrobust's estimators and torch modules; corruptions take any model."
            )
        X = _dense(unwrapped.inputs(X))
        check_consistent_length(X, y)
        self.targets: TargetMap
        if isinstance(last, BaseMLP):
            model = fitted_model(last)
            feature_map, self.targets = model.feature_map, model.targets
            self._rows, self._encode = feature_map.reader.read(X), feature_map.encode
            sources = np.where(feature_map.is_number, feature_map.sources, -1)
            X = ModelInput(X, feature_map.reader)
            self._forward = model.outputs_and_pullback
            shape = getattr(self.targets, "classes", np.empty(0)).shape
        else:
            module = copy.deepcopy(last).eval()
            like = next(module.parameters())
            self._rows = NumberColumns(X, range(np.shape(X)[1])).values
            self._encode, sources = lambda rows: rows, np.arange(self._rows.shape[1])
            self._forward = partial(with_pullback, lambda rows: module(rows.to(like)))
            shape = self._forward(self._rows[:1])[0].shape[1:]
            classes = np.arange(np.prod(shape, dtype=int))
            self.targets = ClassTargets(classes, False, np.ones(len(classes)))
        if self.targets.is_classifier and (len(shape) != 1 or shape[0] < 2):
            raise ValueError(
                "The model must give one logit for each of two or more classes, but a "
                f"row gets shape {shape}."
            )
        self._labels = self.targets.read(y)

        self.columns = NumberColumns(X, columns, scale)
        place_of = {column: place for place, column in enumerate(sources.tolist())}
        #: Where the chosen columns stand among the features that the model reads.
        self.places = [place_of[column] for column in self.columns.positions]
        if isinstance(scale, str) and scale == "std":
            if reference is not None:
                reference = _dense(unwrapped.inputs(reference))
            unit = self.columns.statistic(np.nanstd, reference)
        else:
            unit = self.columns.per_column(scale, "scale")
        self.unit = np.zeros((len(sources), *unit.shape[1:]))
        self.unit[self.places] = unit

    def blocks(self) -> Iterator[tuple[NDArray, ...]]:
        """Yield the rows' features and their labels, in bounded pieces."""
        size = rows_per_block([self.targets.n_outputs])
        for rows in gen_batches(len(self._labels), size):
            yield from dense_blocks(self._encode(self._rows[rows]), self._labels[rows])

    def log_loss_gradient(self, X: NDArray, labels: NDArray) -> NDArray:
        logits, pullback = self._forward(X)
        loss = CrossEntropyLoss(multilabel=labels.ndim == 2)
        return pullback(loss.gradient(logits, _truths(labels, logits))) * self.unit

    def damage(self, X: NDArray, labels: NDArray) -> tuple[NDArray, NDArray]:
        """Return what an attack raises, and its gradient for each `unit`.

        That is a regressor's error, or minus a classifier's margin. Unlike the log
        loss, the margin keeps its gradient on confident rows.
        """
        outputs, pullback = self._forward(X)
        if not isinstance(self.targets, ClassTargets):
            errors = self.targets.predictions(outputs) - labels
            slopes = np.sign(errors) * self.targets.prediction_slopes(outputs)
            return np.abs(errors).sum(axis=1), pullback(slopes) * self.unit
        truths, positions = _truths(labels, outputs), np.arange(outputs.shape[1])
        if labels.ndim == 2 or len(positions) == 1:
            signs = 1 - 2 * truths
            slopes = signs * (positions == (signs * outputs).argmax(axis=1)[:, None])
        else:
            rival = np.where(truths, -np.inf, outputs).argmax(axis=1)
            slopes = (positions == rival[:, None]) - truths
        return (slopes * outputs).sum(axis=1), pullback(slopes) * self.unit


def _truths(labels: NDArray, logits: NDArray) -> NDArray:
    """Return 0 or 1 for each logit. A lone one is the second class's."""
    if labels.ndim == 2 or logits.shape[1] == 1:
        return labels.reshape(logits.shape).astype(float)
    return (labels[:, None] == np.arange(logits.shape[1])).astype(float)


def _dense(X: Any) -> Any:
    if sparse.issparse(X):
        raise TypeError(
            "The model's inputs are sparse, and a perturbation would fill every cell. "
            "Pass dense rows; in a Pipeline, have the encoder give dense output."
        )
    return X


def projected_gradient_attack(
    estimator: Any,
    X: Any,
    y: ArrayLike,
    radius: float,
    *,
    norm: Norm = "l2",
    n_steps: int = 20,
    scale: Any = "std",
    columns: Any = None,
    reference: Any = None,
    clip: tuple[float, float] | None = None,
) -> Any:
    """Move each row, within a radius, to where the model does worst.

    It lowers a classifier's margin, or raises a regressor's absolute error, by
    projected gradient ascent, and keeps each row's worst point. A stronger attack may
    exist, so the score that is left is an upper bound on the true worst case.

    In a Pipeline the attack acts on the last step's inputs. It then returns those,
    and warns that it does.

    Parameters
    ----------
    estimator : fitted estimator or torch.nn.Module
        One of skrobust's, alone or at the end of a pipeline or a search. A module
        must map rows to one logit a class, and y must hold the classes' positions.
    X : array-like or DataFrame of shape (n_samples, n_features, ...)
        Dense data. Blanks stay blank, and only numbers move. A float32 array stays
        one, with each move rounded towards zero, so give a column with a large offset
        in float64.
    y : array-like of shape (n_samples,) or (n_samples, n_outputs)
        The true targets.
    radius : float
        The longest move, with each column counted in its `scale`.
    norm : {"l2", "linf"}, default="l2"
        The Euclidean or the maximum norm.
    n_steps : int, default=20
        The number of steps. The first goes the whole radius, as :func:`fgsm` does.
    scale : "std", float, sequence or mapping, default="std"
        Each column's unit: its standard deviation, or a size in its own units. An
        image's columns are its channels.
    columns : sequence of names or positions, default=None
        The columns that may move. None takes those that `scale` names, or else all
        that the model reads as numbers, but not those of a boolean dtype.
    reference : array-like or DataFrame, default=None
        The rows that tell the standard deviations. None takes X.
    clip : pair of float, default=None
        Values may not be moved out of this range, such as that of a pixel.

    Returns
    -------
    X_attacked : ndarray or DataFrame
        A data frame if the model's input is one. Numbers that were text come back as
        floats, or as text if some carry a remark, as "2.0 Turbo" does.
    """
    victim = Victim(estimator, X, y, scale, columns, reference)
    return _attack(victim, radius, norm, n_steps, clip)


def fgsm(
    estimator: Any,
    X: Any,
    y: ArrayLike,
    radius: float,
    *,
    norm: Norm = "linf",
    scale: Any = "std",
    columns: Any = None,
    reference: Any = None,
    clip: tuple[float, float] | None = None,
) -> Any:
    """Take one steepest step of the whole radius: the fast gradient sign method.

    It is :func:`projected_gradient_attack` with `n_steps=1`, and takes its parameters,
    but `norm` defaults to "linf". A row stays where it is if the step does no harm.

    Returns
    -------
    X_attacked : ndarray or DataFrame
        A data frame if the model's input is one.
    """
    victim = Victim(estimator, X, y, scale, columns, reference)
    return _attack(victim, radius, norm, 1, clip)


def _attack(
    victim: Victim,
    radius: float,
    norm: Norm,
    n_steps: int,
    clip: tuple[float, float] | None,
) -> Any:
    if victim.behind_preprocessing:
        warnings.warn(
            "In a Pipeline, an attack acts on the last step's inputs. The radius is "
            "measured there, and the result is for that step, not for the Pipeline.",
            stacklevel=3,
        )
    number(0)("radius", radius)
    one_of(["l2", "linf"])("norm", norm)
    count()("n_steps", n_steps)
    moves = []
    for X, labels in victim.blocks():
        # How far each value may fall and rise.
        room = -np.inf, np.inf
        if clip is not None:
            room = np.fmin(clip[0] - X, 0), np.fmax(clip[1] - X, 0)
        move, worst = np.zeros_like(X), np.zeros_like(X)
        most, row_axes = np.full(len(X), -np.inf), tuple(range(1, X.ndim))
        for step in range(n_steps + 1):
            shift = (move * victim.unit).clip(*room)
            damage, gradient = victim.damage(X + shift, labels)
            is_worse = damage > most
            worst[is_worse], most[is_worse] = shift[is_worse], damage[is_worse]
            # Long steps explore the ball and short ones settle.
            length = radius * (1 - step / n_steps) ** 2
            move += length * steepest_ascent(gradient, norm)
            # Project back into the ball.
            if norm == "linf":
                move = move.clip(-radius, radius)
            else:
                lengths = np.linalg.vector_norm(move, axis=row_axes, keepdims=True)
                np.divide(move * radius, lengths, out=move, where=lengths > radius)
        moves.append(worst[:, victim.places])
    return victim.columns.moved_by(np.concatenate(moves))
