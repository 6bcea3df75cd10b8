"""How far small errors in the numbers move a regressor's predictions."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from skrobust._render.numbers import rounded
from skrobust._report import say
from skrobust._report.rows.holdout import Weights
from skrobust._report.subject import Features, Subject

_STEP = 0.1
_MOST_ROWS, _MOST_FEATURES = 2000, 2**23


class Sensitivity(NamedTuple):
    """One output's mean shift, and its mean absolute error without and with noise."""

    suffix: str
    n_rows: int
    shift: float
    error: float
    noisy_error: float

    def describe(self) -> say.Pieces:
        suffix, n_rows, shift, error, noisy_error = self
        meaning = f"mean change under noise of {_STEP} scales"
        yield say.measured("performance", f"noise_shift{suffix}", shift, meaning)
        yield say.robustness(
            f"{say.of_output(suffix)}With every number moved up or down at random by "
            f"{_STEP} of its column's scale, predictions move by {rounded(shift)} on "
            f"average. The mean absolute error of {n_rows:,} rows goes from "
            f"{rounded(error)} to {rounded(noisy_error)}."
        )


def measure_sensitivity(
    subject: Subject, features: Features, y: NDArray, weights: Weights
) -> list[Sensitivity]:
    if not subject.model.column_moves().any():
        return []
    width = math.prod(subject.model.feature_map.scaling.input_shape)
    size = min(len(y), _MOST_ROWS, max(_MOST_FEATURES // width, 1))
    rows = np.arange(size) * len(y) // size
    before, after, rng = [], [], np.random.default_rng(0)
    for (block,) in subject.blocks(features[rows]):
        signs = np.sign(rng.random(block.shape) - 0.5)
        before.append(subject.model.outputs(block))
        after.append(subject.model.outputs(block + _STEP * signs * subject.unit))
    still, moved = (subject.predictions(np.vstack(each)) for each in (before, after))
    gaps = np.abs([moved - still, still - y[rows], moved - y[rows]])
    return [
        Sensitivity(suffix, size, *(weights.mean(gap[:, index], rows) for gap in gaps))
        for index, suffix in enumerate(say.suffixes(y.shape[1]))
    ]
