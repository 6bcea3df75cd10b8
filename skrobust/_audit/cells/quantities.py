"""The judge of a column of numbers or dates."""

import numpy as np
from numpy.typing import NDArray

from skrobust._audit.cells.judge import (
    ASSUMED_CELLS,
    FLOOR,
    USUAL_SHARES,
    Evidence,
    Judge,
)
from skrobust._audit.cells.marginal import Marginal, tidied
from skrobust._audit.cells.neighbours import Nearby, Rows
from skrobust._audit.cells.reading import Cells
from skrobust._audit.mistakes import (
    PLACEHOLDER,
    SLIPS,
    UNITS,
    Slip,
    likeliest_shares,
    look_like_placeholders,
)
from skrobust._model.uncertainty.noise import COMMON_SHARE

_FAR = "far from the rest of its column"
# Normal scores fall into so many bins between minus and plus this reach.
_BINS, _REACH = 256, 4
_BANDWIDTHS = np.array([0.02, 0.08, 0.25, 0.8])


class QuantityJudge(Judge):
    """The neighbours' values are smoothed as they are, and moved by the ridge."""

    def __init__(
        self, cells: Cells, values: NDArray, is_trusted: NDArray, first: NDArray
    ) -> None:
        super().__init__(cells, values, is_trusted, first)
        is_amount = cells.kind == "number"
        self.slips = SLIPS + UNITS if is_amount else []
        self.causes += [
            _FAR,
            PLACEHOLDER,
            PLACEHOLDER,
            *(slip.cause for slip in self.slips),
        ]
        shares = USUAL_SHARES + [slip.share for slip in self.slips]
        self.usual_shares = self.shares = np.array(shares)
        # A value that many rows hold is a code of the table's own, and no mistake.
        is_rare = self._counts <= max(COMMON_SHARE * self._counts.sum(), 2)
        self._are_stand_ins = is_amount & is_rare & look_like_placeholders(cells.values)

    def _trust(self, is_trusted: NDArray) -> None:
        super()._trust(is_trusted)
        are_dates = self.cells.kind == "date"
        self.marginal = Marginal.fit(self.cells.values, self._counts, are_dates)

    def distrust_outliers(self, table: Rows) -> None:
        """Stop learning from the cells that their own column speaks against."""
        readable = np.flatnonzero(self.is_trusted)
        codes, values = self.cells.codes[readable], self.values[readable]
        # Wrong cells must not vouch for each other, so the odd ones start outside.
        are_apart = self._stand_apart(table)
        # Among values like them, 99 and 999 are just numbers.
        self._are_stand_ins &= are_apart | ~np.isin(self.cells.values, [99, 999])
        is_odd = are_apart[codes]
        if self.marginal.digits:
            is_rare = self.cells.counts[codes] <= 2 + len(codes) / 1000
            is_odd |= is_rare & (self.marginal.rounded(values) != values)
        for _ in range(3):
            is_trusted = np.zeros(len(self.values), dtype=bool)
            is_trusted[readable] = ~is_odd | (2 * is_odd.sum() > len(is_odd))
            self._trust(is_trusted)
            # Rows with one value and one standing get one verdict.
            _, firsts, inverse = np.unique(
                2 * codes + is_odd, return_index=True, return_inverse=True
            )
            ratios = self.evidence(table.take(readable[firsts])).ratios[:, 1:]
            some = inverse[:: len(inverse) // 20_000 + 1]
            shares = likeliest_shares(
                ratios[some], self.usual_shares[1:], ASSUMED_CELLS
            )
            is_odd, was_odd = (ratios @ shares > 1)[inverse], is_odd
            if (is_odd == was_odd).all():
                break
        is_trusted[readable] = ~is_odd | (2 * is_odd.sum() > len(is_odd))
        self._trust(is_trusted)

    def _stand_apart(self, table: Rows) -> NDArray:
        """Mark the placeholders that lie well apart from the other values."""
        values, marks = self.cells.values, self._are_stand_ins.copy()
        is_far = (
            self.marginal.density(values) < self.marginal.wild_density(values) / 100
        )
        for code in np.flatnonzero(marks):
            gaps = np.sort(abs(values[~self._are_stand_ins] - values[code]))[:4]
            is_only_negative = values[code] < 0 <= values[~marks].min(initial=0)
            has_gap = len(gaps) > 1 and gaps[0] > np.ptp(gaps)
            marks[code] = has_gap or is_only_negative or is_far[code]
            if not values[code]:  # It may be all that a cancelled order costs.
                marks[code] &= not _go_with_a_level(
                    self.cells.codes == code, table.codes
                )
        return marks

    def codes_of(self, values: NDArray) -> NDArray:
        return self.cells.codes_of(values)

    def values_of(self, codes: NDArray) -> NDArray:
        return self.cells.values[codes]

    def undone(self, values: NDArray, slip: Slip) -> NDArray:
        """Return what the values were before the slip."""
        before = values / slip.factor
        return tidied(before) if slip in SLIPS else self.marginal.rounded(before)

    def to_blame(self, rows: Rows, implied: NDArray, tolerance: NDArray) -> Evidence:
        """Weigh the case that a cell is wrong, and should have the implied value."""
        values = self.values[rows.positions]
        nearby = self._nearby(rows)
        swapped = self._marginal(values, self._counts_for[self._first[rows.positions]])
        honest = self._with_keys(swapped * self._lift(values, nearby), rows, values)
        wrong = [swapped, *self._unrelated(values)]
        guesses = self.marginal.rounded(implied)
        for slip in self.slips:
            undone = self.undone(values, slip)
            wrong.append(abs(undone - implied) <= tolerance)
            guesses = np.where(wrong[-1], undone, guesses)
        lead = self.chances(rows, guesses, nearby) / (honest + 1e-300)
        ratios = np.column_stack(wrong) * lead.clip(1e-100, 1e100)[:, None]
        return Evidence(ratios, guesses, np.full(len(rows), -1))

    def _unrelated(self, values: NDArray) -> list[NDArray]:
        """Return the chances as a wild value, as a row of nines, and as a zero."""
        is_stand_in, is_zero = self._are_stand_ins[self.codes_of(values)], values == 0
        wild = self.marginal.wild(values)
        return [wild, (is_stand_in & ~is_zero) / 2, (is_stand_in & is_zero) * 1.0]

    def _mistakes(
        self, rows: Rows, values: NDArray, nearby: Nearby | None, honest: NDArray
    ) -> list[NDArray]:
        chances = np.zeros((len(self.shares) - 1, len(values)))
        chances[:3] = self._unrelated(values)
        codes, inverse = np.unique(self.codes_of(values), return_inverse=True)
        distinct = self.values_of(codes)
        is_odd = self.marginal.chances(distinct)[inverse] > 10 * honest
        for slip, own in zip(self.slips, chances[3:], strict=True):
            if slip in UNITS and not (nearby and is_odd.any()):
                continue
            before = self.undone(distinct, slip)
            factors = 1.0 * (distinct != 0)
            if slip in UNITS:  # Its result was rounded, so other digits may stand here.
                widths = self.marginal.widths(distinct) / self.marginal.widths(before)
                factors *= np.minimum(widths / slip.factor, 1)
                factors *= abs(before * slip.factor - distinct) < abs(distinct) / 50
            own[:] = (factors * self.marginal.chances(before))[inverse]
            if slip in UNITS:
                own *= is_odd
            # Only a case that may matter is worth a look at the neighbours.
            if nearby or self._keys:
                some = np.flatnonzero(own > honest / 3)
                near = nearby and Nearby(*(part[some] for part in nearby))
                each = self.chances(rows.take(some), before[inverse[some]], near)
                own[some] = factors[inverse[some]] * each
        return list(chances)

    def _targets(self, values: NDArray) -> NDArray:
        scores = self.marginal.scores(values)
        self._scores = scores.astype(np.float32)
        return scores[:, None]

    def _calibrate(self, values: NDArray, nearby: Nearby) -> None:
        """Mix the kernels in the shares under which the trusted cells are likeliest."""
        middles = (np.arange(_BINS) + 0.5) * 2 * _REACH / _BINS
        gaps = (middles[:, None] - middles) / _BANDWIDTHS[:, None, None]
        kernels = (1 + gaps**2 / 4) ** -2.5
        # Each neighbour spreads a total chance of one over the column's values.
        shares = np.bincount(_binned(self._scores), minlength=_BINS) + 0.05
        shares /= shares.sum()
        # Over all neighbours, each value must also keep its own chance.
        kernels /= (shares @ kernels)[:, None]
        kernels /= np.maximum(kernels @ shares, 0.05)[..., None]
        kernels /= (shares @ kernels)[:, None]
        kernels = kernels.astype(np.float32)
        own = _BINS * _binned(self.marginal.scores(values))[:, None]
        lifts = np.column_stack(
            [
                kernel.take(own + bins).mean(axis=1)
                for bins in map(_binned, self._scores_of(nearby))
                for kernel in kernels
            ]
        ).astype(np.float64)
        weights = np.full(lifts.shape[1], 1 / lifts.shape[1])
        for _ in range(30):
            weights = weights * ((1 / (lifts @ weights + FLOOR)) @ lifts) + 1
            weights /= weights.sum()
        by_set = weights.reshape(2, -1).astype(np.float32)
        self._kernels = np.tensordot(by_set, kernels, 1)
        self._is_moved = bool(by_set[1].sum() > 1 / 3)

    def _scores_of(self, nearby: Nearby) -> tuple[NDArray, NDArray]:
        """Return the neighbours' normal scores: as they are, and moved."""
        assert self._forest
        residuals = self._scores - self._forest.fitted[:, 0]
        moved = residuals[nearby.neighbours] + nearby.predicted
        return self._scores[nearby.neighbours], moved

    def _marginal(self, values: NDArray, own: NDArray | float) -> NDArray:
        return self.marginal.chances(values, own)

    def _lift(self, values: NDArray, nearby: Nearby | None) -> NDArray:
        if nearby is None:
            return np.ones(len(values))
        own = _BINS * _binned(self.marginal.scores(values))[:, None]
        pairs = zip(self._kernels, map(_binned, self._scores_of(nearby)), strict=True)
        return np.sum(
            [kernel.take(own + bins).mean(axis=1) for kernel, bins in pairs], 0
        )

    def _typical(self, n_rows: int, nearby: Nearby | None) -> NDArray:
        known = self.cells.values[self._counts > 0]
        middles = np.zeros(n_rows)
        if nearby is not None:
            middles = np.median(self._scores_of(nearby)[self._is_moved], axis=1)
        scores = self.marginal.scores(known)
        return known[((scores[1:] + scores[:-1]) / 2).searchsorted(middles)]


def _go_with_a_level(marks: NDArray, codes: NDArray) -> bool:
    """Tell whether the marked rows are about those of some value of another column."""
    n_alike = 0
    for column in codes.T if marks.sum() > 2 else ():
        shared = np.bincount(column[marks] + 1)
        n_level = np.sum(column == shared.argmax() - 1)
        n_alike += 2 * shared.max() > max(n_level, 1.5 * marks.sum())
    return n_alike > 1  # Their own column is one.


def _binned(scores: NDArray) -> NDArray:
    bins = (scores + _REACH) * (_BINS / 2 / _REACH)
    return bins.clip(0, _BINS - 1).astype(np.int32)
