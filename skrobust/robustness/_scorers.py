"""Scorers that judge a model on damaged rows, and their curve against the damage."""

import inspect
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.metrics import check_scoring
from sklearn.utils import check_random_state

from skrobust._checks import count, number, one_of
from skrobust._estimators.base import BaseMLP, fitted_model
from skrobust._estimators.wrappers import unwrap
from skrobust.robustness._attacks import fgsm, projected_gradient_attack
from skrobust.robustness._columns import ModelInput
from skrobust.robustness._corruptions import CORRUPTIONS

ATTACKS: dict[str, Callable[..., Any]] = {
    "fgsm": fgsm,
    "pgd": projected_gradient_attack,
}


@dataclass(frozen=True, eq=False)
class CorruptionScorer:
    """What :func:`make_corruption_scorer` returns."""

    corruption: str | Callable[..., Any]
    strength: Any
    scoring: Any
    seed: int
    options: dict[str, Any]

    def __call__(
        self,
        estimator: Any,
        X: Any,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
    ) -> Any:
        X = corrupted(
            estimator, X, self.corruption, self.strength, self.seed, self.options
        )
        return _score(estimator, X, y, self.scoring, sample_weight)


@dataclass(frozen=True, eq=False)
class AttackScorer:
    """What :func:`make_attack_scorer` returns. It attacks a Pipeline's last step."""

    attack: str
    radius: float
    scoring: Any
    options: dict[str, Any]

    def __call__(
        self,
        estimator: Any,
        X: Any,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
    ) -> Any:
        unwrapped, options = unwrap(estimator), dict(self.options)
        if options.get("reference") is not None:
            options["reference"] = unwrapped.inputs(options["reference"])
        last, attack = unwrapped.estimator, ATTACKS[self.attack]
        X = attack(last, unwrapped.inputs(X), y, self.radius, **options)
        return _score(last, X, y, self.scoring, sample_weight)


def make_corruption_scorer(
    corruption: str | Callable[..., Any],
    strength: Any,
    *,
    scoring: Any = None,
    random_state: Any = 0,
    **options: Any,
) -> CorruptionScorer:
    """Return a scorer that corrupts the rows first. It works for any estimator.

    A search scored on clean rows tunes the robustness away. This scorer gives every
    candidate the same corrupted rows. For one of skrobust's estimators, this module's
    corruptions act on the columns that it reads as numbers, whatever their dtypes.

    Parameters
    ----------
    corruption : {"gaussian", "impulse", "salt_and_pepper", "missing"} or callable
        One of this module's corruptions, or a function like them:
        `corruption(X, strength, random_state=..., **options)`.
    strength : float, sequence or mapping
        The corruption's strength.
    scoring : str, callable, list, dict or None, default=None
        Anything that `GridSearchCV` takes. None uses the estimator's `score`.
    random_state : int, RandomState instance or None, default=0
        Drawn from once, here, for all calls of the scorer.
    **options
        Passed to the corruption, such as `columns`.

    Returns
    -------
    scorer : CorruptionScorer
        Called as `scorer(estimator, X, y)`.
    """
    inspect.signature(_corruption_function(corruption)).bind_partial(**options)
    seed = int(check_random_state(random_state).randint(2**31 - 1))
    return CorruptionScorer(corruption, strength, scoring, seed, options)


def make_attack_scorer(
    attack: str, radius: float, *, scoring: Any = None, **options: Any
) -> AttackScorer:
    """Return a scorer that attacks the rows first. It works for skrobust's estimators.

    In a Pipeline the attack acts on the last step's inputs.

    Parameters
    ----------
    attack : {"pgd", "fgsm"}
        :func:`projected_gradient_attack` or :func:`fgsm`.
    radius : float
        The longest move, by default in standard deviations.
    scoring : str, callable, list, dict or None, default=None
        As in :func:`make_corruption_scorer`.
    **options
        Passed to the attack, such as `norm`.

    Returns
    -------
    scorer : AttackScorer
        Called as `scorer(estimator, X, y)`.
    """
    one_of(ATTACKS)("attack", attack)
    number(0)("radius", radius)
    inspect.signature(ATTACKS[attack]).bind_partial(**options)
    return AttackScorer(attack, radius, scoring, options)


def _corruption_function(corruption: str | Callable[..., Any]) -> Callable[..., Any]:
    one_of(CORRUPTIONS, or_callable=True)("corruption", corruption)
    return CORRUPTIONS[corruption] if isinstance(corruption, str) else corruption


def corrupted(
    estimator: Any,
    X: Any,
    corruption: str | Callable[..., Any],
    strength: Any,
    random_state: Any,
    options: dict[str, Any],
) -> Any:
    """Corrupt X. If our estimator reads it, that decides which columns are numbers."""
    corrupt, unwrapped = _corruption_function(corruption), unwrap(estimator)
    last, preprocessing = unwrapped.estimator, unwrapped.preprocessing
    is_ours = corrupt in CORRUPTIONS.values() and isinstance(last, BaseMLP)
    if is_ours and not preprocessing:
        X = ModelInput(X, fitted_model(last).feature_map.reader)
    return corrupt(X, strength, random_state=random_state, **options)


def _score(
    estimator: Any, X: Any, y: ArrayLike, scoring: Any, sample_weight: Any
) -> Any:
    weights = {} if sample_weight is None else {"sample_weight": sample_weight}
    return check_scoring(estimator, scoring)(estimator, X, y, **weights)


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
