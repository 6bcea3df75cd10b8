"""A regressor's errors as everyone knows them: without a cap, and in y's units."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from skrobust._render.numbers import rounded
from skrobust._report import say
from skrobust._report.regression.predictions import Predictions
from skrobust._report.rows.holdout import Weights


class PlainErrors(NamedTuple):
    suffix: str
    absolute: float
    #: Of the rows' own median.
    constant: float
    rmse: float
    #: None if y is constant.
    r2: float | None

    def describe(self) -> say.Pieces:
        suffix, absolute, constant, rmse, r2 = self
        meaning = "mean absolute error, without a cap"
        yield say.measured("performance", f"mae{suffix}", absolute, meaning)
        yield say.measured(
            "performance", f"rmse{suffix}", rmse, "root mean squared error"
        )
        sentence = (
            f"{say.of_output(suffix)}Without a cap, the mean absolute error is "
            f"{rounded(absolute)} on these rows, and {rounded(constant)} for always "
            f"predicting the median. The RMSE is {rounded(rmse)}"
        )
        if r2 is not None:
            yield say.measured(
                "performance", f"r2{suffix}", r2, "R², as in scikit-learn"
            )
            sentence += f", and R² is {rounded(r2)}"
        yield say.Content(comparison=[f"{sentence}."])


def plain_errors(fit: Predictions, y: NDArray, weights: Weights) -> list[PlainErrors]:
    def root_mean_square(values: NDArray) -> float:
        return float(np.hypot.reduce(values * np.sqrt(weights.values / len(values))))

    found = []
    for suffix, own, predicted in zip(
        say.suffixes(y.shape[1]), y.T, fit.predictions.T, strict=True
    ):
        rmse = abs(root_mean_square(own - predicted))
        deviation = root_mean_square(own - weights.mean(own))
        found.append(
            PlainErrors(
                suffix,
                weights.mean(np.abs(own - predicted)),
                weights.mean(np.abs(own - weights.center(own, 0.5))),
                rmse,
                1 - (rmse / deviation) * (rmse / deviation) if np.ptp(own) else None,
            )
        )
    return found
