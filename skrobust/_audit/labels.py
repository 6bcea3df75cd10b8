"""The chance that each label is wrong, and what went wrong with it."""

from collections import Counter

import numpy as np
from numpy.typing import NDArray

from skrobust._audit.held_out import HeldOut
from skrobust._audit.verdicts import COPIES_DISAGREE, Verdicts, are_disputed
from skrobust._model.uncertainty.label_noise import WORTH_A_LOOK, LabelNoise
from skrobust._render.text import as_name

# A pair of classes stands out with so many flags, and so many times the usual number.
_FEWEST_CONFUSIONS, _TIMES_THE_USUAL = 5, 2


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
    return Verdicts(chances, classes[likeliest], causes, classes[for_blanks])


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


def _causes(
    classes: NDArray, labels: NDArray, flagged: NDArray, likeliest: NDArray
) -> list[str]:
    sizes = np.bincount(labels)
    pairs = list(zip(labels[flagged].tolist(), likeliest.tolist(), strict=True))
    counts = Counter(map(frozenset, pairs))
    spellings = ["".join(str(name).casefold().split()) for name in classes]

    def cause(given: int, suggested: int) -> str:
        if spellings[given] == spellings[suggested]:
            return "another spelling of a class"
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
