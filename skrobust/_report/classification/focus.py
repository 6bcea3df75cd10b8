"""The class that a report's measurements are of, and its precision and recall."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from skrobust._estimators.predictor import position_of
from skrobust._model.targets import ClassTargets
from skrobust._render.numbers import percent
from skrobust._render.text import as_name
from skrobust._report import say
from skrobust._report.classification.answers import Answers
from skrobust._report.rows.holdout import Weights


class Focus(NamedTuple):
    """The arrays are as in `Answers`, but of one class if there is one to speak of."""

    #: What `chance` is the chance of.
    event: str
    chance: NDArray
    hit: NDArray
    probabilities: NDArray | None
    truths: NDArray | None
    #: None if no row is given the class, or has it.
    precision: float | None = None
    recall: float | None = None

    def describe(self) -> say.Pieces:
        event, parts = self.event, []
        if (recall := self.recall) is not None:
            meaning = f"share of {event} that is found"
            yield say.measured("performance", "recall", recall, meaning)
            parts.append(f"The model finds {percent(recall)} of {event} (its recall).")
        if (precision := self.precision) is not None:
            meaning = f"share of the answers of {event} that are right"
            yield say.measured("performance", "precision", precision, meaning)
            parts.append(
                f"Where it answers {event}, it is right {percent(precision)} of the "
                "time (its precision)."
            )
        if parts:
            yield say.performance(" ".join(parts))


def focus_on(
    targets: ClassTargets,
    answers: Answers,
    labels: NDArray,
    weights: Weights,
    pos_label: Any,
) -> Focus:
    classes, probabilities = targets.classes, answers.probabilities
    is_binary = not targets.multilabel and len(classes) == 2
    if not is_binary and (pos_label is None or probabilities is None):
        event = "the likeliest label" if targets.multilabel else "the likeliest class"
        if targets.n_outputs == 1:
            event = f"class {as_name(classes.tolist()[-1])}"
        return Focus(event, answers.chance, answers.hit, probabilities, answers.truths)

    if pos_label is None:
        first, second = (weights.mean(labels == each) for each in classes.tolist())
        positive = int(first >= second or not first)
    else:
        positive = position_of(pos_label, classes)
    if is_binary:
        chance = answers.chance if positive else 1 - answers.chance
    else:
        assert probabilities is not None
        chance = probabilities[:, positive]
    label = classes.tolist()[positive]
    hit, is_given = np.asarray(labels == label), np.asarray(answers.predicted == label)
    found = weights.mean(hit & is_given)
    return Focus(
        f"class {as_name(label)}",
        chance,
        hit,
        chance[:, None],
        hit[:, None],
        found / weights.mean(is_given) if is_given.any() else None,
        found / weights.mean(hit) if hit.any() else None,
    )
