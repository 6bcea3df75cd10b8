"""A user's table after parsing."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from skrobust._table.parse.cells import Kind
from skrobust._table.parse.labels import Labels
from skrobust._table.parse.numbers import first_numbers
from skrobust._table.related.hashing import row_hashes

_CODE_BITS = 30
_LEAST_NORMAL_FLOAT32 = 2**23


@dataclass(frozen=True)
class Table:
    """Parsed columns: floats for numbers, seconds for dates, and None if ignored."""

    columns: tuple[NDArray | Labels | None, ...]
    kinds: tuple[Kind, ...]
    n_rows: int

    def __len__(self) -> int:
        return self.n_rows

    @property
    def shape(self) -> tuple[int, int]:
        return self.n_rows, len(self.columns)

    def __getitem__(self, rows: NDArray | slice) -> "Table":
        columns = tuple(None if c is None else c[rows] for c in self.columns)
        n_rows = next(len(column) for column in columns if column is not None)
        return Table(columns, self.kinds, n_rows)

    def numbers(self) -> dict[int, NDArray]:
        """Return the first number of each cell in the number columns, by position."""
        columns: Any = enumerate(self.columns)
        return {
            i: first_numbers(cells) for i, cells in columns if self.kinds[i] == "number"
        }

    def identity(self) -> NDArray:
        """Return a matrix whose rows are equal for copies and, as float32, only then.

        A number gives itself, and any other column that is not ignored gives a code.
        """
        parts: list[NDArray] = []
        for column, kind in zip(self.columns, self.kinds, strict=True):
            if isinstance(column, Labels):
                parts.append(_as_codes(column.row_keys))
            elif column is not None and kind == "date":
                parts.append(_as_codes(row_hashes(column[:, None])))
            elif column is not None:
                parts.append(column)
        return np.column_stack(parts).astype(np.float64, copy=False)

    def identity_kinds(self) -> NDArray:
        """Return the kind of each column of `identity`."""
        kinds = [kind for kind in self.kinds if kind != "ignored"]
        columns = [column for column in self.columns if column is not None]
        widths = [1 if isinstance(c, Labels) else c[:1].size for c in columns]
        return np.repeat(kinds, widths)


def _as_codes(hashes: NDArray) -> NDArray:
    """Return the floats that have the hashes' high bits, which no cast can lose."""
    bits = (hashes.view(np.uint64) >> np.uint64(64 - _CODE_BITS)).astype(np.uint32)
    return (bits + np.uint32(_LEAST_NORMAL_FLOAT32)).view(np.float32)
