"""What the encodings may know of y."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

# Each costs a matrix column for every text and large category.
_MOST_SUMMARIES = 10
# Each costs one more fit of every encoding.
_MOST_FOLDS = 10


@dataclass(frozen=True)
class Supervision:
    """Summaries of y that outliers cannot move, the rows' weights and their folds.

    `summaries` has shape (n_rows, len(names)). The weights have a mean of 1.
    """

    summaries: NDArray
    names: tuple[str, ...]
    weight: NDArray
    folds: NDArray
    #: Marks all rows but the later copies of one.
    is_original: NDArray
    #: As the encoder of a model from 0.2.0 did, whose rows must be encoded alike.
    keeps_rare_levels: bool = False

    @classmethod
    def fit(
        cls,
        target: NDArray,
        weight: NDArray,
        folds: NDArray,
        is_original: NDArray | None = None,
        keeps_rare_levels: bool = False,
    ) -> Self:
        summarize = _commonest_classes if target.ndim == 1 else _ranks
        summaries, names = summarize(target, weight)
        summaries = summaries - np.average(summaries, axis=0, weights=weight)
        variance = np.average(summaries**2, axis=0, weights=weight).max()
        # In these units an encoding is as large as the share of y that it explains.
        summaries /= np.sqrt(variance) if variance > 1e-20 else 1.0
        folds = np.unique(folds, return_inverse=True)[1] % _MOST_FOLDS
        if is_original is None:
            is_original = np.ones(len(weight), dtype=bool)
        return cls(
            summaries, tuple(names), weight, folds, is_original, keeps_rare_levels
        )

    def distinct_rows(self, codes: NDArray, n_levels: int) -> NDArray:
        """Count each level's rows, whatever their weights and with copies once."""
        return np.bincount(codes[self.is_original], minlength=n_levels)

    @property
    def n_folds(self) -> int:
        return int(self.folds.max()) + 1

    def totals(
        self, codes: NDArray, n_levels: int, without_fold: int | None = None
    ) -> tuple[NDArray, NDArray]:
        """Return each level's weight, and its weighted sums of the centred summaries.

        The centre also leaves the fold out, or it would carry the fold's targets.
        """
        weight = np.where(self.folds == without_fold, 0.0, self.weight)
        rows = np.arange(len(codes))
        levels = sparse.csr_array((weight, (codes, rows)), (n_levels, len(codes)))
        center = weight @ self.summaries / (weight.sum() or 1.0)
        return levels.sum(axis=1), levels @ (self.summaries - center)


def _commonest_classes(classes: NDArray, weight: NDArray) -> tuple[NDArray, list[str]]:
    totals = np.bincount(classes, weight)
    present = np.flatnonzero(totals)
    commonest = np.sort(present[np.argsort(-totals[present])][:_MOST_SUMMARIES])
    kept = commonest[1:] if len(commonest) == 2 else commonest
    return (classes[:, None] == kept).astype(np.float64), [f"class {k}" for k in kept]


def _ranks(target: NDArray, weight: NDArray) -> tuple[NDArray, list[str]]:
    ranks = np.empty(target.shape)
    for output, values in enumerate(target.T):
        codes = np.unique(values, return_inverse=True)[1]
        totals = np.bincount(codes, weight)
        ranks[:, output] = (np.cumsum(totals) - totals / 2)[codes] / weight.sum() - 0.5
    n_outputs = target.shape[1]
    if n_outputs <= _MOST_SUMMARIES:
        return ranks, ["y"] if n_outputs == 1 else [f"y{k}" for k in range(n_outputs)]
    axes = np.linalg.svd(ranks * np.sqrt(weight)[:, None], full_matrices=False)[2]
    axes = axes[:_MOST_SUMMARIES]
    return ranks @ axes.T, [f"y's component {k}" for k in range(len(axes))]
