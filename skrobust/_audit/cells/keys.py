"""Look-ups in a column that determines another, as a postcode does a town."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from skrobust._audit.cells.neighbours import Rows

_STRENGTHS = np.geomspace(0.01, 100, 9)
_RATES_OF_ERROR = (0.001, 0.01, 0.03)


class Votes(NamedTuple):
    """Of the other rows with the same key: how many hold a value, and how many any."""

    n_same: NDArray
    n_all: NDArray


class Key:
    """Counts one column's values by the value of the column at `position`."""

    def __init__(
        self, position: int, keys: NDArray, codes: NDArray, first: NDArray
    ) -> None:
        """`first` has each row's first copy, as only that one votes. -1 is a blank."""
        self.position, self._base = position, len(keys) + 1
        has_vote = (keys >= 0) & (codes >= 0) & (first == np.arange(len(keys)))
        own = np.where(has_vote, keys.astype(np.int64) * self._base + codes, -1)
        self._pairs, self._counts = np.unique(np.r_[own, -1], return_counts=True)
        self._own = own[first]
        # The last place is for a key that is blank.
        self._totals = np.bincount(keys[has_vote], minlength=self._base)
        self._winners = np.full(self._base, -1)
        ascending = self._pairs[1:][np.argsort(self._counts[1:], kind="stable")]
        self._winners[ascending // self._base] = ascending % self._base
        #: How many rows' worth of belief goes to what the key does not say.
        self.strength = 1.0

    def winners(self, rows: Rows) -> NDArray:
        """Return the commonest code under each row's key, or -1."""
        return self._winners[rows.codes[:, self.position]]

    def votes(self, rows: Rows, codes: NDArray) -> Votes:
        keys, own = rows.codes[:, self.position], self._own[rows.positions]
        pairs = keys.astype(np.int64) * self._base + codes
        places = self._pairs.searchsorted(pairs).clip(max=len(self._pairs) - 1)
        is_known = (self._pairs[places] == pairs) & (keys >= 0) & (codes >= 0)
        return Votes(
            np.where(is_known, self._counts[places] - (pairs == own), 0),
            self._totals[keys] - ((own >= 0) & (own // self._base == keys)),
        )

    def updated(self, chances: NDArray, votes: Votes) -> NDArray:
        """Return the posterior of a Dirichlet process whose base is `chances`."""
        return (votes.n_same + self.strength * chances) / (votes.n_all + self.strength)

    def fit_strength(self, chances: NDArray, votes: Votes, wrong: NDArray) -> float:
        """Return the gain in log likelihood. `wrong` is each cell's chance if wrong."""

        def likelihood(honest: NDArray) -> float:
            mixtures = ((1 - rate) * honest + rate * wrong for rate in _RATES_OF_ERROR)
            return max(np.log(mixture).sum() for mixture in mixtures)

        fits = []
        for self.strength in _STRENGTHS:
            fits.append((likelihood(self.updated(chances, votes)), self.strength))
        best, self.strength = max(fits)
        return best - likelihood(chances)
