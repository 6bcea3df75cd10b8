"""What must be equal in two rows for them to be the same row."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from skrobust._table.parse.table import Table
from skrobust._table.sample import Matrix, identity

_ROWS_TO_JUDGE_BY = 2000
# The columns with decimals share these, which is enough to tell any rows apart. Past
# the fewest, a cell that a file has rounded would too often land in the next step.
_BITS, _FEWEST_BITS = 40, 10
# So that no round number lies between two steps.
_OFFSET = 1 / np.pi
# Not all, as a few IDs are given twice, and the codes of a few levels collide.
_ALL_DIFFER = 0.99


@dataclass(frozen=True)
class Likeness:
    """Each column of `identity` is rounded to its step.

    A step of 0 keeps the column as it is, and infinity leaves it out. Without steps,
    all are kept.
    """

    steps: NDArray | None = None

    @classmethod
    def fit(cls, rows: Matrix | Table) -> Self:
        if len(rows.shape) != 2 or not isinstance(rows, np.ndarray | Table):
            return cls()
        X = identity(rows)
        assert isinstance(X, np.ndarray)
        kinds = rows.identity_kinds() if isinstance(rows, Table) else "number"
        is_number = kinds == "number"
        sample = np.sort(X[:: len(X) // _ROWS_TO_JUDGE_BY + 1].astype(float), axis=0)
        n_values = 1 + np.sum(np.diff(sample, axis=0) > 0, axis=0)
        has_decimals = np.any(sample % 1 > 0, axis=0)
        steps = np.zeros(X.shape[1])

        # A file keeps six decimals or so, and the rows must be known again after that.
        measures = np.flatnonzero(is_number & has_decimals & (n_values > 20))
        bits = max(_BITS // max(len(measures), 1), _FEWEST_BITS)
        for column in measures if bits < _BITS else ():
            values = np.unique(sample[~np.isnan(sample[:, column]), column])
            spread = values[3 * len(values) // 4] - values[len(values) // 4]
            steps[column] = 2.0 ** (np.round(np.log2(spread)) - bits)

        # A number or a level that each row has to itself hides copies, under whatever
        # name. It is left out if the other columns can tell rows apart without it.
        is_serial = (is_number & ~has_decimals) | (kinds == "category")
        is_serial &= n_values >= _ALL_DIFFER * len(sample)
        if np.log(n_values[~is_serial]).sum() > np.log(100.0 * len(X) ** 2):
            for column in np.flatnonzero(is_serial):
                if len(np.unique(X[:, column])) >= _ALL_DIFFER * len(X):
                    steps[column] = np.inf
        return cls(steps if steps.any() else None)

    @np.errstate(all="ignore")
    def of(self, rows: Matrix | Table) -> Matrix:
        """Return numbers whose rows are equal just where the rows are the same."""
        X = identity(rows)
        if self.steps is None:
            return X
        if isinstance(X, np.ndarray):
            return _rounded(X, self.steps)
        X = X.astype(np.float32)
        X.data = _rounded(X.data, self.steps[X.indices])
        return X


def _rounded(values: NDArray, steps: NDArray) -> NDArray:
    """In float32 first, so that a pipeline's cast changes nothing."""
    rounded = values.astype(np.float32)
    np.divide(rounded, steps, out=rounded, where=steps > 0)
    np.rint(rounded + np.float32(_OFFSET), out=rounded, where=steps > 0)
    return rounded
