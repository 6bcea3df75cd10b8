"""A model beside the best constant, by the loss that it was fitted for."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtri

from skrobust._render.numbers import percent, rounded_apart
from skrobust._report import say
from skrobust._report.rows.holdout import ALL, Holdout, Rows


class RowLosses(NamedTuple):
    """Each row's loss under the model and under a constant, and that loss's name."""

    name: str
    model: NDArray
    constant: NDArray

    @property
    def are_finite(self) -> bool:
        return bool(np.isfinite([self.model, self.constant]).all())


class Comparison(NamedTuple):
    loss_name: str
    #: What is always answered.
    constant_name: str
    mean: float
    constant: float
    may_be_chance: bool

    def describe(self) -> say.Pieces:
        name, constant_name, mean, rival, may_be_chance = self
        yield say.measured("performance", "mean_loss", mean, name)
        meaning = f"the same for {constant_name}"
        yield say.measured("performance", "constant_loss", rival, meaning)
        ours, theirs = rounded_apart(mean, rival)
        shown = name.replace(
            "log loss", "penalty for wrong probabilities (the log loss)"
        )
        sentence = (
            f"The {shown} is {ours} on these rows, and {theirs} for {constant_name}."
        )
        if rival > 0 and mean >= 0:
            explained, meaning = 1 - mean / rival, "the share of that which is saved"
            yield say.measured("performance", "loss_explained", explained, meaning)
            side = "better" if explained > 0 else "worse"
            sentence += f" The model does {percent(abs(explained))} {side}."
        # A loss in the network's own units means nothing to most readers.
        is_plain = not name.startswith("scaled")
        yield (
            say.Content(comparison=[sentence])
            if is_plain
            else say.performance(sentence)
        )
        if may_be_chance:
            yield say.worry(
                "The model may be no better than a constant: the gap could be chance."
            )
        elif mean > rival:
            yield say.worry(f"The model is worse than a constant by {name}.")


class InfiniteLoss(NamedTuple):
    loss_name: str

    def describe(self) -> say.Pieces:
        yield say.worry(
            f"The {self.loss_name}, which the model was fitted for, is not finite on "
            "these rows. Some targets may lie outside the range that it allows."
        )


def compare_with_constant(
    losses: RowLosses, constant_name: str, holdout: Holdout, rows: Rows = ALL
) -> Comparison:
    """`losses` are those of the `rows`."""
    weights = holdout.weights
    mean, rival = weights.mean(losses.model, rows), weights.mean(losses.constant, rows)
    noise = weights.standard_error(losses.constant - losses.model, rows)
    may_be_chance = bool(abs(rival - mean) <= -ndtri(holdout.t) * noise)
    return Comparison(losses.name, constant_name, mean, rival, may_be_chance)
