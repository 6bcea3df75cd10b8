"""How likely one column's cells are, if honest and under each kind of mistake."""

from abc import ABC, abstractmethod
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from skrobust._audit.cells.keys import Key
from skrobust._audit.cells.neighbours import Forest, Nearby, Rows, Splits
from skrobust._audit.cells.predictors import Sources
from skrobust._audit.cells.reading import Cells
from skrobust._audit.mistakes import (
    UNITS,
    Slip,
    likeliest_shares,
)

#: The first kind of mistake is another row's value. Then come a quantity's own.
SWAP = 0
_MISFIT = "does not fit its row"
USUAL_SHARES = [5e-4, 1e-4, 1e-4, 1e-4]
# The shares of mistakes start from so many cells.
ASSUMED_CELLS = 500
_FEWEST_ROWS, _FEWEST_IN_A_UNIT = 20, 5
_LARGEST_RATIO, _ROWS_TO_CALIBRATE = 1e12, 2000
# For each plain mistake a column is taken to have this share of a swap, and at most so
# many times that. More would only be the forest's own misses.
_HIDDEN, _MOST_SWAPS = 0.3, 3
# While a forest is calibrated, this share of the trusted cells may still be wrong.
FLOOR = 0.01


class Evidence(NamedTuple):
    """What speaks against some cells of a column, and what they should be."""

    #: The cell's chance under each kind of mistake, over its chance if it is honest.
    ratios: NDArray
    #: The value that the rest of the row speaks for.
    guesses: NDArray
    #: The position of a column that determines that value, or -1.
    keys: NDArray


class Judge(ABC):
    """A value is a number for a quantity, and a code for a level."""

    def __init__(
        self, cells: Cells, values: NDArray, is_trusted: NDArray, first: NDArray
    ) -> None:
        """`first` has each row's first copy, as only that one counts."""
        self.cells, self.values, self._first = cells, values, first
        self.slips: list[Slip] = []
        self.causes = [_MISFIT]
        self.usual_shares = self.shares = np.array(USUAL_SHARES[:1])
        self._forest: Forest | None = None
        self._keys: list[Key] = []
        self._trust(is_trusted)

    def _trust(self, is_trusted: NDArray) -> None:
        self.is_trusted = is_trusted
        self._counts_for = is_trusted & (self._first == np.arange(len(is_trusted)))
        codes = self.codes_of(self.values[self._counts_for])
        self._counts = np.bincount(codes, minlength=len(self.cells.counts))

    def learn(
        self,
        sources: Sources,
        sample: Rows,
        table_codes: NDArray,
        splits: Splits,
        rng: np.random.Generator,
    ) -> None:
        """Learn the column from the others. No row of `sample` copies another."""
        rows = sample.take(np.flatnonzero(self.is_trusted[sample.positions]))
        if len(rows) < _FEWEST_ROWS or np.count_nonzero(self._counts) < 2:
            return
        if (sources.predictors or sources.encoded) and Forest.can_grow(rows, splits):
            self._known = self.values[rows.positions]
            self._forest = Forest(
                sources, rows, self._targets(self._known), splits, rng
            )
        rows = rows.take(np.arange(min(len(rows), _ROWS_TO_CALIBRATE)))
        values = self.values[rows.positions]
        nearby = self._nearby(rows)
        if nearby:
            self._calibrate(values, nearby)

        codes = np.full(len(self.values), -1)
        codes[self.is_trusted] = self.codes_of(self.values[self.is_trusted])
        wrong = self._marginal(values, 1)
        chances = wrong * self._lift(values, nearby)
        # The strongest key has the last word.
        for position in reversed(sources.keys):
            key = Key(position, table_codes[:, position], codes, self._first)
            votes = key.votes(rows, codes[rows.positions])
            if key.fit_strength(chances, votes, wrong) > np.log(len(rows)):
                self._keys.append(key)
                chances = key.updated(chances, votes)

    def fit_shares(self, ratios: NDArray, other_mistakes: float) -> None:
        """A column that has plain mistakes is taken to have hidden ones too."""
        usual = self.usual_shares.copy()
        shares = likeliest_shares(ratios, usual, ASSUMED_CELLS)
        usual[SWAP] += (shares[1:].sum() + other_mistakes) * _HIDDEN
        self.shares = likeliest_shares(ratios, usual, ASSUMED_CELLS)
        # A long honest tail fits any small factor, but never much better than chance.
        is_telling = ratios > np.maximum(10 * ratios[:, :2].max(axis=1), 1000)[:, None]
        units = slice(len(usual) - len(UNITS) * bool(self.slips), None)
        is_common = is_telling[:, units].sum(axis=0) >= _FEWEST_IN_A_UNIT
        self.shares[units] = np.where(is_common, self.shares[units], usual[units])
        self.shares[SWAP] = min(self.shares[SWAP], _MOST_SWAPS * usual[SWAP])

    def evidence(self, rows: Rows) -> Evidence:
        """The rows' cells in this column must have values."""
        values = self.values[rows.positions]
        nearby = self._nearby(rows)
        swapped = self._marginal(values, self._counts_for[self._first[rows.positions]])
        honest = self._with_keys(swapped * self._lift(values, nearby), rows, values)
        wrong = np.column_stack(
            [swapped, *self._mistakes(rows, values, nearby, honest)]
        )
        ratios = wrong / np.maximum(honest[:, None], wrong / _LARGEST_RATIO + 1e-300)
        return Evidence(ratios, *self.guesses(rows, nearby))

    def guesses(
        self, rows: Rows, nearby: Nearby | None = None
    ) -> tuple[NDArray, NDArray]:
        """Return each row's likeliest value, and the column that tells it, or -1."""
        nearby = nearby or self._nearby(rows)
        guesses, keys = self._typical(len(rows), nearby), np.full(len(rows), -1)
        for key in self._keys:
            winners = key.winners(rows)
            is_told = key.updated(np.zeros(len(rows)), key.votes(rows, winners)) > 1 / 3
            guesses[is_told] = self.values_of(winners[is_told])
            keys[is_told] = key.position
        return guesses, keys

    def chances(self, rows: Rows, values: NDArray, nearby: Nearby | None) -> NDArray:
        """Return the chance of other values than the rows have."""
        chances = self._marginal(values, 0) * self._lift(values, nearby)
        return self._with_keys(chances, rows, values)

    def _nearby(self, rows: Rows) -> Nearby | None:
        return self._forest.nearby(rows) if self._forest else None

    def _with_keys(self, chances: NDArray, rows: Rows, values: NDArray) -> NDArray:
        for key in self._keys:
            chances = key.updated(chances, key.votes(rows, self.codes_of(values)))
        return chances

    def _mistakes(
        self, rows: Rows, values: NDArray, nearby: Nearby | None, honest: NDArray
    ) -> list[NDArray]:
        """Return the values' chances under the kinds of mistake that follow a swap."""
        return []

    @abstractmethod
    def codes_of(self, values: NDArray) -> NDArray: ...

    @abstractmethod
    def values_of(self, codes: NDArray) -> NDArray: ...

    @abstractmethod
    def _targets(self, values: NDArray) -> NDArray:
        """Return what the forest learns, with one row for each value."""

    @abstractmethod
    def _calibrate(self, values: NDArray, nearby: Nearby) -> None:
        """Choose how far to believe the neighbours."""

    @abstractmethod
    def _marginal(self, values: NDArray, own: NDArray | float) -> NDArray:
        """Return each value's chance in any row. `own` is its row's count."""

    @abstractmethod
    def _lift(self, values: NDArray, nearby: Nearby | None) -> NDArray:
        """Return by what factor the neighbours make each value likelier."""

    @abstractmethod
    def _typical(self, n_rows: int, nearby: Nearby | None) -> NDArray:
        """Return the neighbours' median or commonest value."""
