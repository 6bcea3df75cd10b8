"""Which columns tell about which, and the features through which they do."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from scipy import linalg
from scipy.special import ndtri

from skrobust._audit.cells.reading import Cells, Values

#: So many columns predict each, and so many rows choose them. Time stays linear.
MOST_PREDICTORS, _ROWS_TO_CHOOSE = 16, 3000
#: A column with more levels is also read by the mean target of each.
FEW_LEVELS = 12
_LEVELS_TO_CHOOSE, _FEWEST_ROWS = 4, 3
_KNOTS, _TAIL = 200, 0.002
_PAIRS, _FEWEST_PAIRS = 1000, 10
_MOST_KEYS, _MOST_ENCODED = 2, 3


@dataclass(frozen=True)
class Encoder:
    """Makes features of a column, of which the first is the one for trees."""

    #: Of a quantity: some of its values, and the features at each.
    knots: NDArray
    at_knots: NDArray
    has_blanks: bool
    #: The codes that have an indicator, commonest first.
    levels: NDArray

    @classmethod
    def fit(cls, cells: Cells, codes: NDArray, numbers: NDArray) -> Self:
        counts = np.bincount(codes[codes >= 0])
        levels = np.argsort(-counts, kind="stable")[:FEW_LEVELS]
        levels = levels[counts[levels] >= _FEWEST_ROWS]
        filled = np.sort(numbers[~np.isnan(numbers)])
        if not len(filled):
            return cls(filled, filled, False, levels)
        shares = np.linspace(_TAIL, 1 - _TAIL, _KNOTS)
        knots = np.unique(np.quantile(filled, shares, method="nearest"))
        ranks = filled.searchsorted(knots) + filled.searchsorted(knots, "right")
        scores = ndtri(ranks / (2 * len(filled)))
        # With logarithms a product is linear, and with the third an hour or a month.
        shapes = [scores, knots, abs(scores)]
        if knots[0] >= 0 and knots[-1] > 0:
            shapes.append(np.arcsinh(2 * knots / knots[knots > 0][0]))
        at_knots = np.array(shapes[: len(knots) - 1] or shapes[:1])
        at_knots -= at_knots.mean(axis=1, keepdims=True)
        at_knots /= at_knots.std(axis=1, keepdims=True) + 1e-300
        is_common = counts[levels] > len(filled) / FEW_LEVELS
        levels = levels[is_common & (len(knots) > len(shapes))]
        return cls(knots, at_knots, len(filled) < len(numbers), levels)

    def features(self, codes: NDArray, numbers: NDArray) -> NDArray:
        indicators = codes[:, None] == self.levels
        if not len(self.knots):
            order = indicators @ np.arange(len(self.levels), 0, -1) - (codes < 0)
            return np.c_[order / FEW_LEVELS, indicators].astype(np.float32)
        is_blank = np.isnan(numbers)
        shapes = np.array(
            [np.interp(numbers, self.knots, at) for at in self.at_knots]
        ).T
        shapes[is_blank] = np.median(self.at_knots, axis=1)
        blanks = is_blank[:, None][:, : int(self.has_blanks)]
        return np.c_[shapes, indicators, blanks].astype(np.float32)


class Sources(NamedTuple):
    """The positions of the columns by which one column is judged."""

    predictors: list[int]
    #: Those with many levels, whose rows have like values.
    encoded: list[int]
    #: Those whose rows mostly have the same value, the strongest first.
    keys: list[int]


def choose_sources(
    columns: list[Cells],
    values: Values,
    features: list[NDArray],
    barred: NDArray,
    rows: NDArray,
) -> list[Sources]:
    """`barred[i, j]` keeps column j from judging i.

    `rows` are in random order, and `features` are those of the first of them.
    """
    n_columns, sample = len(columns), rows[:_ROWS_TO_CHOOSE]
    blocks = [
        block[
            : len(sample),
            slice(1) if cells.is_quantity else slice(1, _LEVELS_TO_CHOOSE + 1),
        ]
        for cells, block in zip(columns, features, strict=True)
    ]
    owner = np.repeat(np.arange(n_columns), [block.shape[1] for block in blocks])
    scores = np.hstack(blocks).astype(np.float64)
    scores = (scores - scores.mean(axis=0)) / (scores.std(axis=0) + 1e-9)
    correlation = scores.T @ scores / len(sample)
    # A partial correlation shows a column that only tells beside others.
    ridge = 0.05 + len(owner) / len(sample)
    precision = linalg.inv(correlation + ridge * np.eye(len(owner)))
    partial = precision / np.sqrt(np.outer(np.diag(precision), np.diag(precision)))
    strength = np.zeros((n_columns, n_columns))
    np.add.at(strength, (owner[:, None], owner), correlation**2 / 4 + partial**2)

    # Two rows that share a level: how alike are they in each other column?
    likeness, agreement = np.zeros((2, n_columns, n_columns))
    chance = np.array([cells.chance_of_a_tie for cells in columns])
    for key in range(n_columns):
        known = rows[values.codes[rows, key] >= 0]
        known = known[np.argsort(values.codes[known, key], kind="stable")]
        pairs = np.flatnonzero(np.diff(values.codes[known, key]) == 0)
        if len(pairs) < _FEWEST_PAIRS:
            continue
        pairs = pairs[:: len(pairs) // _PAIRS + 1]
        one, other = values.codes[known[pairs]], values.codes[known[pairs + 1]]
        are_filled = (one >= 0) & (other >= 0)
        n_pairs = are_filled.sum(axis=0) + 3
        agree = ((one == other) & are_filled).sum(axis=0) / n_pairs
        agreement[:, key] = (agree - chance) / (1 - chance + 1e-9)
        if len(columns[key].counts) > FEW_LEVELS:
            # The codes of a quantity are ranks.
            gaps = (abs(one - other) * are_filled).sum(axis=0)
            usual = np.roll(other, len(pairs) // 2, axis=0)
            are_usual = (one >= 0) & (usual >= 0)
            usual = (abs(one - usual) * are_usual).sum(axis=0) / (
                are_usual.sum(axis=0) + 1
            )
            closer = 1 - (gaps + 3 * usual) / n_pairs / (usual + 1e-9)
            is_quantity = [cells.is_quantity for cells in columns]
            likeness[:, key] = np.where(is_quantity, closer, agreement[:, key])
            likeness[:, key] *= len(pairs) > 0 and columns[key].repeats

    def best(merits: NDArray, least: float, most: int) -> list[int]:
        order = np.argsort(-merits, kind="stable")[:most]
        return order[merits[order] > least].tolist()

    allowed = ~barred & ~np.eye(n_columns, dtype=bool)
    return [
        Sources(
            best(strength[i] * allowed[i], 0, MOST_PREDICTORS),
            best(likeness[i] * allowed[i], 0.1, _MOST_ENCODED),
            best(agreement[i] * allowed[i], 0.25, _MOST_KEYS),
        )
        for i in range(n_columns)
    ]
