"""Worst-case perturbations, found by following the gradient."""

import warnings
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray

from skrobust._checks import count, number, one_of
from skrobust._loss.penalties import steepest_ascent
from skrobust.robustness._victim import Victim

Norm = Literal["l2", "linf"]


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
    _say_which_space(victim)
    return attack(victim, radius, norm, n_steps, clip)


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
    _say_which_space(victim)
    return attack(victim, radius, norm, 1, clip)


def attack(
    victim: Victim,
    radius: float,
    norm: Norm,
    n_steps: int,
    clip: tuple[float, float] | None,
) -> Any:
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
        most = np.full(len(X), -np.inf)
        for step in range(n_steps + 1):
            shift = (move * victim.unit).clip(*room)
            damage, gradient = victim.damage(X + shift, labels)
            is_worse = damage > most
            worst[is_worse], most[is_worse] = shift[is_worse], damage[is_worse]
            # Long steps explore the ball and short ones settle.
            length = radius * (1 - step / n_steps) ** 2
            move = _into_ball(
                move + length * steepest_ascent(gradient, norm), radius, norm
            )
        moves.append(worst[:, victim.places])
    return victim.columns.moved_by(np.concatenate(moves))


def _into_ball(move: NDArray, radius: float, norm: Norm) -> NDArray:
    if norm == "linf":
        return move.clip(-radius, radius)
    lengths = np.linalg.vector_norm(
        move, axis=tuple(range(1, move.ndim)), keepdims=True
    )
    return np.divide(move * radius, lengths, out=move, where=lengths > radius)


def _say_which_space(victim: Victim) -> None:
    if victim.behind_preprocessing:
        warnings.warn(
            "In a Pipeline, an attack acts on the last step's inputs. The radius is "
            "measured there, and the result is for that step, not for the Pipeline.",
            stacklevel=3,
        )
