"""Scaled sparse inputs, which are read a few rows at a time."""

from dataclasses import dataclass, replace
from typing import Literal, Self

import numpy as np
import torch
from numpy.typing import NDArray
from scipy import sparse
from torch import Tensor

#: Past this many columns, a product with sparse rows is the faster.
WIDE = 1024


@dataclass(frozen=True)
class FilledSparse:
    """A matrix whose absent cells hold their column's `fill` in place of zero.

    Centring moves a sparse matrix's zeros to one value a column. This keeps the
    centred matrix as small as the original.
    """

    stored: sparse.csr_array
    fill: NDArray
    dtype: torch.dtype

    @property
    def shape(self) -> tuple[int, ...]:
        return self.stored.shape

    def index_select(self, dim: Literal[0], rows: Tensor) -> Tensor:
        cells = self.stored[rows.numpy()].tocoo()
        dense = np.tile(self.fill, (len(rows), 1))
        dense[cells.row, cells.col] = cells.data
        return torch.from_numpy(dense).to(self.dtype)

    def take(self, rows: Tensor) -> Self:
        return replace(self, stored=self.stored[rows.numpy()])

    def to_sparse_tensor(self) -> Tensor:
        """Write out the fill. It is zero for any column that is mostly absent."""
        cells, filled = self.stored.tocoo(), np.flatnonzero(self.fill)
        n_rows = self.shape[0]
        rows = np.r_[cells.row, np.arange(n_rows).repeat(len(filled))]
        columns = np.r_[cells.col, np.tile(filled, n_rows)]
        values = np.r_[
            cells.data - self.fill[cells.col], np.tile(self.fill[filled], n_rows)
        ]
        indices = torch.from_numpy(np.array([rows, columns]))
        return torch.sparse_coo_tensor(
            indices,
            torch.from_numpy(values).to(self.dtype),
            self.shape,
            device="cpu",
            check_invariants=False,
        ).coalesce()
