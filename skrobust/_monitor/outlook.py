"""What a model answers on a batch, and how wrong it is likely to be."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from skrobust._estimators.wrappers import Unwrapped
from skrobust._model.fitted import FittedModel
from skrobust._model.uncertainty.outcomes import expected, scores_of
from skrobust._render.numbers import percent, rounded, rounded_apart
from skrobust._render.text import as_name

_LIKE_HELD_OUT = (
    "That is the error of the rows that training held out and that had like "
    "predictions. It assumes that the batch's cells are right, and that they mean for "
    "y what they did."
)


class Outlook(NamedTuple):
    #: An error rate, or each output's mean absolute error.
    error: float | NDArray
    sentences: list[str]


def of_classifier(model: FittedModel, outputs: NDArray, decided: NDArray) -> Outlook:
    """`decided` has the position of each row's answer, or each label's answer."""
    targets, outcomes = model.targets, model.summary.outcomes
    chances, sentences = expected(targets, outputs), []
    basis = (
        "The model kept no held-out rows, so this takes its probabilities at their "
        "word, and is likely too low."
    )
    if outcomes:
        basis, usual, now = _LIKE_HELD_OUT, outcomes.usual[0], chances.mean(axis=0)
        # Of two classes, the rarer. Otherwise the one that has moved most.
        shown = usual.argmin() if targets.n_outputs == 1 else abs(now - usual).argmax()
        name = (
            f"label {shown}"
            if targets.multilabel
            else f"class {as_name(targets.classes[shown])}"
        )
        is_answered = decided[:, shown] if targets.multilabel else decided == shown
        sentences.append(
            f"The mean probability of {name} is {percent(now[shown])}, and was "
            f"{percent(usual[shown])} in training. It is the answer for "
            f"{percent(is_answered.mean())} of these rows."
        )
        chances = outcomes.of(scores_of(targets, outputs), weighted=False)
    if targets.has_independent_logits:
        yes = chances if targets.multilabel else chances[:, -1:]
        errors = 1 - np.where(decided.reshape(yes.shape), yes, 1 - yes).prod(axis=1)
    else:
        errors = chances[:, 0] if outcomes else 1 - chances.max(axis=1)
    sentences.append(
        f"Expect {percent(errors.mean())} of the answers to be wrong. {basis}"
    )
    return Outlook(float(errors.mean()), sentences)


def of_regressor(model: FittedModel, fold: Unwrapped, outputs: NDArray) -> Outlook:
    def in_units_of_y(values: Any) -> NDArray:
        for transformer in reversed(fold.transformers):
            values = transformer.inverse_transform(values)
        return np.reshape(values, (-1, outputs.shape[1]))

    if not (outcomes := model.summary.outcomes):
        return Outlook(
            np.nan if outputs.shape[1] == 1 else np.full(outputs.shape[1], np.nan),
            [
                "No error can be estimated, as the model kept no held-out rows. Fit it "
                "again with the default sizes, or with X_val and y_val."
            ],
        )
    predicted, sizes = model.targets.predictions(outputs), outcomes.of(outputs, False)
    # A transformed target's error has to be carried back from both sides.
    ends = [in_units_of_y(predicted + side * sizes) for side in (-1, 1)]
    errors = np.nanmean(abs(ends[1] - ends[0]), axis=0) / 2
    both = in_units_of_y(np.array([predicted.mean(axis=0), outcomes.usual[0]]))
    now, usual = zip(*map(rounded_apart, *both), strict=True)
    sentences = [
        f"The average prediction is {', '.join(now)}, and was {', '.join(usual)} in "
        "training.",
        f"Expect a mean absolute error of {', '.join(map(rounded, errors))}. "
        f"{_LIKE_HELD_OUT}",
    ]
    return Outlook(float(errors[0]) if len(errors) == 1 else errors, sentences)
