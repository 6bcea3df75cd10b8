"""The chance that each target is wrong, and what went wrong with it.

A target is honest, or the work of one of a few kinds of mistake. Each kind gives it a
density, and the kinds' shares are those under which the table is likeliest.
"""

import re
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray
from scipy import stats
from scipy.special import logsumexp

from skrobust._audit.held_out import HeldOut
from skrobust._audit.verdicts import COPIES_DISAGREE, Verdicts, are_disputed
from skrobust._model.uncertainty.label_noise import WORTH_A_LOOK
from skrobust._model.uncertainty.noise import COMMON_SHARE, NoiseProfile, Residuals
from skrobust._table.statistics import center_and_deviation

# Honest residuals have heavy tails. This has the median size of a standard normal.
_HONEST = stats.t(df=4, scale=0.91)
SLIP_CAUSES = _DECIMAL, _SIGN = "a slipped decimal point", "a wrong sign"
#: Each kind of slip, and the factors by which it multiplies the true value.
_SLIPS: list[tuple[str, list[float]]] = [
    (_DECIMAL, [10, 0.1]),
    (_DECIMAL, [100, 0.01, 1e3, 1e-3]),
    (_SIGN, [-1]),
]
_PLACEHOLDER = re.compile(r"-?0|-1|-?9{3,}(\.9+)?|-?99")
_WILD_SPREADS = 3
# The shares start from so many honest rows, and so many of each kind of mistake.
_HONEST_ROWS, _WRONG_ROWS = 20, 0.1
_ROUNDS, _N_OTHER_ROWS, _N_POINTS = 100, 200, 400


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
        noise = NoiseProfile.fit(
            Residuals(centers, values, None, held_out.features), spread
        )
        below, above = noise.deviations(centers, held_out.features)[..., 0]
        return cls(unit, centers[:, 0], below, above)

    def honest(self, y: NDArray) -> NDArray:
        values, log_slope = _placed(y, self.unit)
        errors = values - self.centers
        scaled = errors / np.where(errors > 0, self.above, self.below)
        return (
            _HONEST.logpdf(scaled) - np.log((self.below + self.above) / 2) + log_slope
        )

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

    def slipped(self, y: NDArray, factors: list[float]) -> NDArray:
        """Return shape (n_factors, n_rows), whose sum is the density of a slip."""
        each = [self.honest(y / f) - np.log(abs(f) * len(factors)) for f in factors]
        return np.array(each)


def judge_targets(held_out: HeldOut, y: NDArray) -> Verdicts:
    _, level, counts = np.unique(y, return_inverse=True, return_counts=True)
    # A slip neither makes a zero nor piles rows up on one value.
    can_slip = (y != 0) & (counts[level] <= max(COMMON_SHARE * len(y), 2))
    units: list[float | None] = [None]
    if np.median(y) > 0:  # Amounts may err in proportion.
        units.append(float(np.quantile(y[y > 0], 0.02)))
    fits = (_mixture(_Densities.fit(held_out, y, unit), y, can_slip) for unit in units)
    _, kinds, factors = max(fits, key=lambda fit: fit[0])
    chances = kinds[1:].sum(axis=0).clip(max=1)
    flagged = chances > WORTH_A_LOOK
    believed = y[chances <= max(WORTH_A_LOOK, np.median(chances))]
    suggested, for_blanks = (
        outputs.clip(believed.min(), believed.max())
        for outputs in (held_out.outputs, held_out.for_blanks)
    )
    causes = np.full(len(y), "", dtype=object)
    open_rows = flagged & ~_are_placeholders(y, flagged)
    causes[flagged & ~open_rows] = "a placeholder"
    for (cause, _), chance, factor in zip(_SLIPS, kinds[3:], factors, strict=True):
        rows = open_rows & (chance > chances / 2)
        # Dividing by 0.1 would leave rounding in the last digit.
        undone = [float(f"{value:.15g}") for value in (y / factor)[rows]]
        causes[rows], suggested[rows] = cause, undone
    disputed = open_rows & (causes == "") & are_disputed(held_out.copies, y)
    causes[disputed] = COPIES_DISAGREE
    return Verdicts(chances, suggested, causes, for_blanks)


def _placed(y: NDArray, unit: float | None) -> tuple[NDArray, NDArray]:
    """Return y on the axis, and the logarithm of the map's slope."""
    if unit is None:
        return y, np.zeros(len(y))
    return np.arcsinh(y / unit), -np.log(np.hypot(y, unit))


def _mixture(
    densities: _Densities, y: NDArray, can_slip: NDArray
) -> tuple[float, NDArray, list[NDArray]]:
    """Return the log likelihood, each kind's chance, and each slip's likeliest factor.

    The kinds are the honest one, another row's target, a wild one, and the slips.
    """
    kinds = [densities.honest(y), densities.of_other_rows(y), densities.wild(y)]
    likeliest = []
    for _, factors in _SLIPS:
        each = densities.slipped(y, factors)
        kinds.append(np.where(can_slip, logsumexp(each, axis=0), -np.inf))
        likeliest.append(np.take(factors, each.argmax(axis=0)))
    peak = np.max(kinds, axis=0)
    relative = np.exp(kinds - peak)
    shares = assumed = np.r_[_HONEST_ROWS, [_WRONG_ROWS] * (len(kinds) - 1)]
    for _ in range(_ROUNDS):
        counts = shares * (relative @ (1 / (shares @ relative))) + assumed
        shares = counts / counts.sum()
    total = shares @ relative
    # A logarithm's steep slope at zero would win any table that has some zeros.
    likelihood = np.sum(np.log(total) + peak, where=y != 0)
    return float(likelihood), shares[:, None] * relative / total, likeliest


def _are_placeholders(y: NDArray, flagged: NDArray) -> NDArray:
    """Mark 0, -1 and rows of nines, where most rows with that value are flagged."""
    levels, level = np.unique(y, return_inverse=True)
    is_doubted = np.bincount(level, flagged) > np.bincount(level) / 2
    found = [v for v in levels[is_doubted] if _PLACEHOLDER.fullmatch(f"{v:.15g}")]
    return np.isin(y, found)
