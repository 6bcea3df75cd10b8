"""A model's score against the strength of a corruption or an attack."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.utils import check_random_state

from skrobust._checks import count, one_of
from skrobust._estimators.wrappers import unwrap
from skrobust.robustness._corruptions import CORRUPTIONS
from skrobust.robustness._scorers import (
    ATTACKS,
    make_attack_scorer,
    make_corruption_scorer,
)


@dataclass(frozen=True, eq=False)
class RobustnessCurve:
    """What :func:`robustness_curve` returns.

    Attributes
    ----------
    perturbation : str
        The name of the corruption or the attack.
    strengths : ndarray of shape (n_strengths,)
        The strengths, or the radii.
    scores : ndarray of shape (n_strengths, n_repeats)
        The score of each draw. An attack has one.
    space : str
        What was perturbed: "X", or "the last step's inputs".
    """

    perturbation: str
    strengths: NDArray
    scores: NDArray
    space: str

    @property
    def mean_scores(self) -> NDArray:
        """The mean score at each strength."""
        return self.scores.mean(axis=1)


def robustness_curve(
    estimator: Any,
    X: Any,
    y: ArrayLike,
    perturbation: str | Callable[..., Any],
    strengths: Sequence[float],
    *,
    scoring: Any = None,
    n_repeats: int = 5,
    random_state: Any = 0,
    **options: Any,
) -> RobustnessCurve:
    """Score a fitted model on rows that are damaged more and more.

    With one `random_state`, every model gets the same corrupted rows.

    Parameters
    ----------
    estimator : fitted estimator
        Any, for a corruption. One of skrobust's, for an attack.
    X, y : array-like
        Rows that the model was not trained on.
    perturbation : str or callable
        What :func:`make_corruption_scorer` or :func:`make_attack_scorer` takes.
    strengths : sequence of float
        The strengths, or the radii.
    scoring : str, callable or None, default=None
        One metric. None uses the estimator's `score`.
    n_repeats : int, default=5
        The draws of a corruption at each strength.
    random_state : int, RandomState instance or None, default=0
        Seeds the draws.
    **options
        Passed to the corruption or the attack.

    Returns
    -------
    curve : RobustnessCurve
        The scores.
    """
    one_of([*CORRUPTIONS, *ATTACKS], or_callable=True)("perturbation", perturbation)
    count()("n_repeats", n_repeats)
    if isinstance(scoring, (list, tuple, set, dict)):
        raise ValueError(f"A curve takes one metric, got scoring={scoring!r}.")
    options["scoring"] = scoring
    is_attack = isinstance(perturbation, str) and perturbation in ATTACKS
    seeds = check_random_state(random_state).randint(2**31 - 1, size=n_repeats)

    def scorers(strength: float) -> list[Callable[..., float]]:
        if is_attack:
            return [make_attack_scorer(str(perturbation), strength, **options)]
        return [
            make_corruption_scorer(perturbation, strength, random_state=seed, **options)
            for seed in seeds
        ]

    scores = [[score(estimator, X, y) for score in scorers(s)] for s in strengths]
    inside = is_attack and unwrap(estimator).preprocessing
    return RobustnessCurve(
        getattr(perturbation, "__name__", str(perturbation)),
        np.asarray(strengths),
        np.array(scores),
        "the last step's inputs" if inside else "X",
    )
