"""Scaled sparse inputs, made dense a few rows at a time."""

from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from scipy import sparse
from torch import Tensor


@dataclass(frozen=True)
class FilledSparse:
    """A matrix whose absent cells hold their column's `fill` in place of zero.

    Centring moves a sparse matrix's zeros to one value a column. This keeps the
    centred matrix as small as the original.
    """

    stored: sparse.csr_array
    fill: NDArray

    @property
    def shape(self) -> tuple[int, ...]:
        return self.stored.shape

    def __getitem__(self, rows: Tensor) -> Tensor:
        cells = self.stored[rows.cpu().numpy()].tocoo()
        dense = np.tile(self.fill, (len(rows), 1))
        dense[cells.row, cells.col] = cells.data
        return torch.from_numpy(dense).to(rows.device)
