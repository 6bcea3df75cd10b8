"""The chance that each target is wrong, and what went wrong with it."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from scipy import stats
from scipy.special import logsumexp

from skrobust._audit.findings import Remark
from skrobust._audit.held_out import HeldOut
from skrobust._audit.mistakes import DECIMAL, PLACEHOLDER, SIGN, look_like_placeholders
from skrobust._audit.verdicts import COPIES_DISAGREE, Verdicts, are_disputed
from skrobust._model.uncertainty.label_noise import WORTH_A_LOOK
from skrobust._model.uncertainty.noise import COMMON_SHARE, NoiseProfile, Residuals
from skrobust._render.numbers import rounded
from skrobust._table.statistics import center_and_deviation

# Honest residuals have heavy tails. This has the median size of a standard normal.
_HONEST = stats.t(df=4, scale=0.91)
#: Each kind of slip, and the factors by which it multiplies the true value.
_SLIPS: list[tuple[str, list[float]]] = [
    (DECIMAL, [10, 0.1]),
    (DECIMAL, [100, 0.01, 1e3, 1e-3]),
    (SIGN, [-1]),
]
# The kinds of target, by position. The slips follow.
_TRUE, _PATTERN, _SWAPPED, _WILD, _STAND_IN, _FIRST_SLIP = range(6)
_WILD_SPREADS = 3
# The shares start from so many honest rows, and so many of each kind of mistake.
_HONEST_ROWS, _WRONG_ROWS = 20, 0.1
_ROUNDS, _N_OTHER_ROWS, _N_POINTS = 100, 200, 400
# A pattern has at least so many rows and this share of all. Beyond the other targets'
# range, where wild values lie, it needs the larger share.
_FEWEST_IN_PATTERN, _SHARE_IN_PATTERN, _SHARE_BEYOND = 15, 0.02, 0.15


class _Mixture(NamedTuple):
    """One row for each kind of target, and one column for each target."""

    #: Log densities, and the chances that follow under the likeliest shares.
    densities: NDArray
    chances: NDArray
    #: Of each target.
    log_likelihoods: NDArray

    @classmethod
    def fit(cls, densities: NDArray) -> Self:
        peak = densities.max(axis=0)
        relative = np.exp(densities - peak)
        shares = assumed = np.r_[_HONEST_ROWS, [_WRONG_ROWS] * (len(densities) - 1)]
        for _ in range(_ROUNDS):
            counts = shares * (relative @ (1 / (shares @ relative))) + assumed
            shares = counts / counts.sum()
        total = shares @ relative
        return cls(densities, shares[:, None] * relative / total, np.log(total) + peak)

    @property
    def wrong(self) -> NDArray:
        return self.chances[_SWAPPED:].sum(axis=0).clip(max=1)

    def most_wrong(self) -> float:
        """Return the share of wrong targets if as many are swapped as may well be."""
        lifts = np.exp(self.densities[_SWAPPED] - self.log_likelihoods)
        more = np.linspace(0, 0.5, 51)
        # A loss of 2 in log likelihood ends an interval of 95%.
        fits = [np.log(1 - share + share * lifts).sum() > -2 for share in more]
        return float(1 - (1 - self.wrong.mean()) * (1 - more[fits].max()))


@dataclass(frozen=True)
class _Densities:
    """Where targets fall on an axis that is linear within `unit`, and then a log."""

    unit: float | None
    #: On that axis, each row's prediction and its noise below and above it.
    centers: NDArray
    below: NDArray
    above: NDArray

    @classmethod
    def fit(cls, held_out: HeldOut, y: NDArray, unit: float | None) -> Self:
        centers, values = (_placed(v, unit)[0][:, None] for v in (held_out.outputs, y))
        spread = np.array([center_and_deviation(values[:, 0], None)[1]])
        residuals = Residuals(centers, values, None, held_out.features)
        noise = NoiseProfile.fit(residuals, spread)
        below, above = noise.deviations(centers, held_out.features)[..., 0]
        return cls(unit, centers[:, 0], below, above)

    def honest(self, y: NDArray) -> NDArray:
        values, log_slope = _placed(y, self.unit)
        errors = values - self.centers
        scaled = errors / np.where(errors > 0, self.above, self.below)
        log_width = np.log((self.below + self.above) / 2)
        return _HONEST.logpdf(scaled) - log_width + log_slope

    def of_other_rows(self, y: NDArray) -> NDArray:
        """The density of a target that belongs to some other row."""
        values, log_slope = _placed(y, self.unit)
        spaced = np.linspace(0, len(y) - 1, _N_OTHER_ROWS).astype(int)
        rows = np.argsort(self.centers)[spaced]
        scales = (self.below + self.above)[rows] / 2
        points = np.unique(np.quantile(values, np.linspace(0, 1, _N_POINTS)))
        each = _HONEST.logpdf((points[:, None] - self.centers[rows]) / scales)
        curve = logsumexp(each - np.log(scales * len(rows)), axis=1)
        return np.interp(values, points, curve) + log_slope

    def wild(self, y: NDArray) -> NDArray:
        values, log_slope = _placed(y, self.unit)
        center, spread = center_and_deviation(values, None)
        return stats.cauchy.logpdf(values, center, _WILD_SPREADS * spread) + log_slope

    def mixture(
        self, y: NDArray, are_stand_ins: NDArray, can_slip: NDArray
    ) -> _Mixture:
        wild, never = self.wild(y), np.full(len(y), -np.inf)
        # A placeholder is one exact value, so a pile on it needs no row to explain it.
        spread = center_and_deviation(y, None)[1]
        piled = np.where(are_stand_ins, -np.log(spread / 100), -np.inf)
        kinds = [self.honest(y), never, self.of_other_rows(y), wild, piled]
        for _, factors in _SLIPS:
            each = logsumexp(self.slipped(y, factors), axis=0)
            kinds.append(np.where(can_slip, each, -np.inf))
        return _Mixture.fit(np.array(kinds))

    def slipped(self, y: NDArray, factors: list[float]) -> NDArray:
        """Return shape (n_factors, n_rows), whose sum is the density of a slip."""
        each = [self.honest(y / f) - np.log(abs(f) * len(factors)) for f in factors]
        return np.array(each)


def judge_targets(held_out: HeldOut, y: NDArray) -> Verdicts:
    """A target is honest, or the work of one of a few kinds of mistake.

    Each kind gives it a density, and the kinds' shares are those under which the table
    is likeliest.
    """
    levels, level, counts = np.unique(y, return_inverse=True, return_counts=True)
    # A slip neither makes a zero nor piles rows up on one value.
    can_slip = (y != 0) & (counts[level] <= max(COMMON_SHARE * len(y), 2))
    is_marked = look_like_placeholders(levels)
    are_stand_ins = (is_marked & _lie_outside(levels, is_marked, counts))[level]
    units: list[float | None] = [None]
    if np.median(y) > 0:  # Amounts may err in proportion.
        units.append(float(np.quantile(y[y > 0], 0.02)))
    axes = [_Densities.fit(held_out, y, unit) for unit in units]
    # A logarithm's steep slope at zero would win any table that has some zeros.
    densities, mixture = max(
        ((axis, axis.mixture(y, are_stand_ins, can_slip)) for axis in axes),
        key=lambda fit: fit[1].log_likelihoods.sum(where=y != 0),
    )
    mixture, remarks = _with_pattern(mixture, held_out.outputs, y, units)
    chances = mixture.wrong
    flagged = chances > WORTH_A_LOOK
    believed = y[chances <= max(WORTH_A_LOOK, np.median(chances))]
    suggested, for_blanks = (
        outputs.clip(believed.min(), believed.max())
        for outputs in (held_out.outputs, held_out.for_blanks)
    )
    causes = np.full(len(y), "", dtype=object)
    # 0, -1 or a row of nines is a placeholder if most rows with that value are flagged.
    is_doubted = np.bincount(level, flagged) > counts / 2
    open_rows = flagged & ~(is_doubted & is_marked)[level]
    causes[flagged & ~open_rows] = PLACEHOLDER
    slips = zip(_SLIPS, mixture.chances[_FIRST_SLIP:], strict=True)
    for (cause, factors), chance in slips:
        rows = open_rows & (chance > chances / 2)
        factor = np.take(factors, densities.slipped(y, factors).argmax(axis=0))
        # Dividing by 0.1 would leave rounding in the last digit.
        undone = [float(f"{value:.15g}") for value in (y / factor)[rows]]
        causes[rows], suggested[rows] = cause, undone
    disputed = open_rows & (causes == "") & are_disputed(held_out.copies, y)
    causes[disputed] = COPIES_DISAGREE
    return Verdicts(
        chances, suggested, causes, for_blanks, mixture.most_wrong(), remarks
    )


def _lie_outside(levels: NDArray, is_marked: NDArray, counts: NDArray) -> NDArray:
    """Mark the values well beyond the unmarked ones. Many zeros are meant."""
    if (
        len(others := np.repeat(levels[~is_marked], counts[~is_marked]))
        < counts.sum() / 2
    ):
        return np.zeros(len(levels), dtype=bool)
    ends = np.quantile(others, [0.005, 0.05, 0.95, 0.995])
    is_below = (levels < 2 * ends[0] - ends[1]) | ((levels < 0) & (ends[0] >= 0))
    is_meant = (levels == 0) & (counts > COMMON_SHARE * counts.sum())
    return (is_below | (levels > 2 * ends[3] - ends[2])) & ~is_meant


def _with_pattern(
    plain: _Mixture, predicted: NDArray, y: NDArray, units: list[float | None]
) -> tuple[_Mixture, tuple[Remark, ...]]:
    """Look for many rows that miss their prediction by one amount, or by one factor.

    Mistakes do not agree like that. Something that the table lacks sets those apart.
    """
    is_odd = plain.chances[[_SWAPPED, _WILD]].sum(axis=0) > WORTH_A_LOOK
    is_odd &= (y > predicted) == (np.sum(is_odd * np.sign(y - predicted)) > 0)
    fewest = max(_FEWEST_IN_PATTERN, _SHARE_IN_PATTERN * len(y))
    # Its place, its width and its share must earn their keep.
    best, found = plain.log_likelihoods.sum() + 1.5 * np.log(len(y)), None
    for unit in units:
        (values, log_slope), rows, mixture = _placed(y, unit), is_odd, plain
        errors = values - _placed(predicted, unit)[0]
        for _ in range(3):
            if rows.sum() < fewest:
                break
            offset, width = center_and_deviation(errors[rows], None)
            densities = plain.densities.copy()
            densities[_PATTERN] = stats.t.logpdf(errors, 8, offset, width) + log_slope
            mixture = _Mixture.fit(densities)
            rows = mixture.chances[_PATTERN] > 1 / 2
        if (
            not fewest <= rows.sum() < len(y) / 2
            or mixture.log_likelihoods.sum() < best
        ):
            continue
        if not (is_usual := mixture.chances[_TRUE] > 1 / 2).any():
            continue
        low, high = np.quantile(y[is_usual], [0.01, 0.99])
        is_within = low < np.median(y[rows]) < high
        # Gross outliers scatter more than the other rows do, and than the column.
        noise = center_and_deviation(errors[is_usual], None)[1]
        scatter = center_and_deviation((y - predicted)[rows], None)[1]
        is_tight = width < 2 * noise or scatter < (high - low) / 3
        is_tight &= width < abs(offset) / 2
        if is_tight and (is_within or rows.mean() > _SHARE_BEYOND):
            best, found = mixture.log_likelihoods.sum(), (mixture, rows, unit)
    if found is None:
        return plain, ()
    mixture, rows, unit = found
    gap = np.median((y - predicted)[rows])
    how = f"lie about {rounded(abs(gap), 2)} {'above' if gap > 0 else 'below'}"
    if unit is not None and (predicted[rows] > 0).all():
        how = f"are about {rounded(np.median(y[rows] / predicted[rows]), 2)} times"
    text = (
        f"One pattern: {rows.sum():,} rows {how} what the other columns predict. They "
        "are not counted as wrong, as what sets them apart may be unrecorded."
    )
    return mixture, (Remark(text, tuple(np.flatnonzero(rows).tolist())),)


def _placed(y: NDArray, unit: float | None) -> tuple[NDArray, NDArray]:
    """Return y on the axis, and the logarithm of the map's slope."""
    if unit is None:
        return y, np.zeros(len(y))
    return np.arcsinh(y / unit), -np.log(np.hypot(y, unit))
