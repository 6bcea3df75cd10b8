"""The kinds of mistake that both audits know, and how common each is in a column."""

import re
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

DECIMAL, SIGN = "a slipped decimal point", "a wrong sign"
PLACEHOLDER, RESPELLED = "a placeholder", "another spelling"
_PLACEHOLDER = re.compile(r"-?0|-1|-?9{3,}(\.9+)?|-?99")
_ROUNDS = 50


class Slip(NamedTuple):
    """A mistake that multiplies the true value, and how often, before any is seen."""

    factor: float
    cause: str
    share: float


def _both_ways(factor: float, cause: str, share: float) -> list[Slip]:
    return [Slip(factor, cause, share), Slip(1 / factor, cause, share)]


SLIPS = [
    *_both_ways(10, DECIMAL, 1e-4),
    *_both_ways(100, DECIMAL, 5e-5),
    *_both_ways(1000, DECIMAL, 5e-5),
    Slip(-1, SIGN, 5e-5),
]
#: Any outlier is near one of these, so it takes several cells to make a case.
UNITS = [
    slip
    for factor, example in [
        (1.609344, "miles and kilometres"),
        (2.204623, "pounds and kilograms"),
        (2.54, "inches and centimetres"),
        (3.28084, "feet and metres"),
        (12, "months and years"),
        (60, "minutes and hours"),
    ]
    for slip in _both_ways(factor, f"another unit, as with {example}", 2e-6)
]


def look_like_placeholders(values: NDArray) -> NDArray:
    """Mark 0, -1 and rows of nines."""
    marks = np.isin(values, [0, -1]) | (abs(values) >= 99)
    # The cheap test leaves few for the exact one.
    marks &= (abs(values) <= 1) | (np.floor(abs(values)) % 100 == 99)
    marks[marks] = [bool(_PLACEHOLDER.fullmatch(f"{v:.15g}")) for v in values[marks]]
    return marks


def likeliest_shares(ratios: NDArray, usual: NDArray, n_assumed: float) -> NDArray:
    """Return each kind of mistake's share of the cells, by expectation maximisation.

    `ratios` has each cell's chance under each kind, over its chance if it is honest.
    Beside them, `n_assumed` cells are taken to have the `usual` shares.
    """
    shares = np.maximum(usual, 1e-3)
    for _ in range(_ROUNDS):
        totals = 1 - shares.sum() + ratios @ shares
        counts = shares * ((1 / totals) @ ratios) + n_assumed * usual
        shares = counts / (len(ratios) + n_assumed)
    return shares
