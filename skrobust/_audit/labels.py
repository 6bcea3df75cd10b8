"""The chance that each label is wrong, and what went wrong with it."""

from collections import Counter
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from sklearn.neighbors import NearestNeighbors
from sklearn.preprocessing import StandardScaler

from skrobust._audit.held_out import HeldOut
from skrobust._audit.verdicts import COPIES_DISAGREE, Verdicts, are_disputed
from skrobust._model.uncertainty.floors import Floors
from skrobust._model.uncertainty.label_noise import WORTH_A_LOOK, LabelNoise
from skrobust._render.text import as_name

# A pair of classes stands out with so many flags, and so many times the usual number.
_FEWEST_CONFUSIONS, _TIMES_THE_USUAL = 5, 2
_RESPELLED = "another spelling of a class"
_MOST_ROWS, _N_NEIGHBOURS, _ROWS_PER_CLASS = 3000, 10, 5
# In log likelihood: what it takes for a class to be no accident.
_CLEAR_LEAD = 10


def are_class_numbers(held_out: HeldOut, y: NDArray) -> bool:
    """Tell numbered classes from amounts, such as ages, by the held-out likelihood.

    A row's neighbours speak for their own class, but also for an age close to theirs.
    """
    rows = np.unique(held_out.groups, return_index=True)[1]
    rows = np.random.default_rng(0).permutation(rows)[:_MOST_ROWS]
    _, ranks, counts = np.unique(y[rows], return_inverse=True, return_counts=True)
    if len(rows) < max(_ROWS_PER_CLASS * len(counts), 2 * _N_NEIGHBOURS):
        return False
    X: Any = held_out.features[rows]
    if sparse.issparse(X):
        X.data = np.nan_to_num(X.data)
    else:
        X = np.nan_to_num(StandardScaler().fit_transform(X.reshape(len(X), -1)))
    nearest = NearestNeighbors(n_neighbors=_N_NEIGHBOURS).fit(X).kneighbors()[1]
    places, shares = np.arange(len(counts)), counts / len(rows)
    likelihoods = []
    for width in (0.01, 1, 2, 4, 8, 16):
        kernel = np.exp(-abs(places[:, None] - places) / width)
        lifts = (kernel / (shares @ kernel))[ranks[:, None], ranks[nearest]].mean(
            axis=1
        )
        mixed = (np.log(1 - belief + belief * lifts) for belief in (0.1, 0.5, 0.9))
        likelihoods.append(max(map(np.sum, mixed)))
    return bool(likelihoods[0] > max(0, *likelihoods[1:]) + _CLEAR_LEAD)


def judge_labels(held_out: HeldOut, y: NDArray) -> Verdicts:
    classes, labels = np.unique(y, return_inverse=True)
    noise = LabelNoise.fit(held_out.outputs, labels, at_least_assumed=False)
    true_chances = noise.true_chances(held_out.outputs)
    disputed = are_disputed(held_out.copies, labels)
    true_chances[disputed] = _with_copies(
        noise, true_chances[disputed], labels[disputed], held_out.copies[disputed]
    )
    chances = noise.chances_of_error(true_chances, labels)
    flagged = np.flatnonzero(chances > WORTH_A_LOOK)
    # A flagged row is offered the best of the other classes.
    true_chances[flagged] *= noise.likelihoods(labels[flagged])
    true_chances[flagged, labels[flagged]] = -1
    likeliest = true_chances.argmax(axis=1)
    causes = np.full(len(y), "", dtype=object)
    causes[flagged] = _causes(classes, labels, flagged, likeliest[flagged])
    causes[flagged[disputed[flagged]]] = COPIES_DISAGREE
    for_blanks = noise.true_chances(held_out.for_blanks).argmax(axis=1)
    most = Floors.fit(held_out.outputs, labels).most_wrong
    return Verdicts(chances, classes[likeliest], causes, classes[for_blanks], most)


def _with_copies(
    noise: LabelNoise, true_chances: NDArray, labels: NDArray, copies: NDArray
) -> NDArray:
    """Let the labels of a row's copies vote on its true class.

    A join repeats a mistake too, so the commonest label counts as one witness.
    """
    group = np.unique(copies, return_inverse=True)[1]
    votes = np.zeros((group.max(initial=-1) + 1, true_chances.shape[1]))
    np.add.at(votes, (group, labels), 1)
    votes = (votes / votes.max(axis=1, keepdims=True))[group]
    votes[np.arange(len(labels)), labels] -= 1  # The row's own is weighed later.
    named = np.unique(labels)
    evidence = votes[:, named] @ np.log(noise.likelihoods(named))
    weighed = true_chances * np.exp(evidence - evidence.max(axis=1, keepdims=True))
    return weighed / weighed.sum(axis=1, keepdims=True)


def with_spellings(verdicts: Verdicts, labels: NDArray, marks: NDArray) -> Verdicts:
    """Flag the marked rows, which spell their class in a rare way, if nothing has."""
    marks = marks & (verdicts.chances <= WORTH_A_LOOK)
    return verdicts._replace(
        chances=np.where(marks, 1.0, verdicts.chances),
        suggested=np.where(marks, labels, verdicts.suggested),
        causes=np.where(marks, _RESPELLED, verdicts.causes),
    )


def _causes(
    classes: NDArray, labels: NDArray, flagged: NDArray, likeliest: NDArray
) -> list[str]:
    sizes = np.bincount(labels)
    pairs = list(zip(labels[flagged].tolist(), likeliest.tolist(), strict=True))
    counts = Counter(map(frozenset, pairs))
    spellings = ["".join(str(name).casefold().split()) for name in classes]

    def cause(given: int, suggested: int) -> str:
        if spellings[given] == spellings[suggested]:
            return _RESPELLED
        if sizes[given] == 1:
            return "the only row of its class"
        # If wrong labels fell evenly on the other classes.
        usual = len(pairs) * sizes[[given, suggested]].sum() / len(labels)
        usual /= len(classes) - 1
        count = counts[frozenset([given, suggested])]
        if count < max(_FEWEST_CONFUSIONS, _TIMES_THE_USUAL * usual):
            return ""
        first, second = map(as_name, classes[sorted([given, suggested])])
        return f"{first} and {second} are often confused"

    causes = {pair: cause(*pair) for pair in set(pairs)}
    return [causes[pair] for pair in pairs]
