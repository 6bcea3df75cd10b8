"""The chance that each target or label is wrong, and what went wrong with it."""

import re
from collections import Counter
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from scipy import stats
from scipy.special import logsumexp

from skrobust._audit.held_out import HeldOut
from skrobust._model.uncertainty.label_noise import WORTH_A_LOOK, LabelNoise
from skrobust._model.uncertainty.noise import COMMON_SHARE, NoiseProfile, Residuals
from skrobust._render.text import as_name
from skrobust._table.statistics import center_and_deviation

_COPIES_DISAGREE = "its copies disagree"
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
# A pair of classes stands out with so many flags, and so many times the usual number.
_FEWEST_CONFUSIONS, _TIMES_THE_USUAL = 5, 2
_RESPELLED = "another spelling of a class"


class Verdicts(NamedTuple):
    """Each row's chance of being wrong, what it should say, and a cause or ""."""

    chances: NDArray
    suggested: NDArray
    causes: NDArray
    #: What the rows that have no y should say.
    for_blanks: NDArray


def _are_disputed(copies: NDArray, y: NDArray) -> NDArray:
    """Mark the rows that have a copy with another y."""
    first = np.unique(copies, return_index=True)[1]
    return np.isin(copies, copies[y != y[first[copies]]])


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
    # 0, -1 or a row of nines is a placeholder if most rows with that value are flagged.
    doubted = levels[np.bincount(level, flagged) > counts / 2]
    placeholders = [v for v in doubted if _PLACEHOLDER.fullmatch(f"{v:.15g}")]
    open_rows = flagged & ~np.isin(y, placeholders)
    causes[flagged & ~open_rows] = "a placeholder"
    for (cause, _), chance, factor in zip(_SLIPS, kinds[3:], factors, strict=True):
        rows = open_rows & (chance > chances / 2)
        # Dividing by 0.1 would leave rounding in the last digit.
        undone = [float(f"{value:.15g}") for value in (y / factor)[rows]]
        causes[rows], suggested[rows] = cause, undone
    disputed = open_rows & (causes == "") & _are_disputed(held_out.copies, y)
    causes[disputed] = _COPIES_DISAGREE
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


def judge_labels(held_out: HeldOut, y: NDArray) -> Verdicts:
    classes, labels = np.unique(y, return_inverse=True)
    noise = LabelNoise.fit(held_out.outputs, labels, at_least_assumed=False)
    true_chances = noise.true_chances(held_out.outputs)
    disputed = _are_disputed(held_out.copies, labels)
    true_chances[disputed] = _with_copies(
        noise, true_chances[disputed], labels[disputed], held_out.copies[disputed]
    )
    chances = noise.chances_of_error(true_chances, labels)
    flagged = np.flatnonzero(chances > WORTH_A_LOOK)
    # A flagged row is offered the best of the other classes.
    true_chances[flagged] *= noise.likelihoods(labels[flagged])
    true_chances[flagged, labels[flagged]] = -1
    likeliest = true_chances.argmax(axis=1)
    causes = np.full(len(y), "", dtype=object)
    causes[flagged] = _causes(classes, labels, flagged, likeliest[flagged])
    causes[flagged[disputed[flagged]]] = _COPIES_DISAGREE
    for_blanks = noise.true_chances(held_out.for_blanks).argmax(axis=1)
    return Verdicts(chances, classes[likeliest], causes, classes[for_blanks])


def _with_copies(
    noise: LabelNoise, true_chances: NDArray, labels: NDArray, copies: NDArray
) -> NDArray:
    """Let the labels of a row's copies vote on its true class.

    A join repeats a mistake too, so the commonest label counts as one witness.
    """
    group = np.unique(copies, return_inverse=True)[1]
    votes = np.zeros((group.max(initial=-1) + 1, true_chances.shape[1]))
    np.add.at(votes, (group, labels), 1)
    votes = (votes / votes.max(axis=1, keepdims=True))[group]
    votes[np.arange(len(labels)), labels] -= 1  # The row's own is weighed later.
    named = np.unique(labels)
    evidence = votes[:, named] @ np.log(noise.likelihoods(named))
    weighed = true_chances * np.exp(evidence - evidence.max(axis=1, keepdims=True))
    return weighed / weighed.sum(axis=1, keepdims=True)


def with_spellings(verdicts: Verdicts, labels: NDArray, marks: NDArray) -> Verdicts:
    """Flag the marked rows, which spell their class in a rare way, if nothing has."""
    marks = marks & (verdicts.chances <= WORTH_A_LOOK)
    return verdicts._replace(
        chances=np.where(marks, 1.0, verdicts.chances),
        suggested=np.where(marks, labels, verdicts.suggested),
        causes=np.where(marks, _RESPELLED, verdicts.causes),
    )


def _causes(
    classes: NDArray, labels: NDArray, flagged: NDArray, likeliest: NDArray
) -> list[str]:
    sizes = np.bincount(labels)
    pairs = list(zip(labels[flagged].tolist(), likeliest.tolist(), strict=True))
    counts = Counter(map(frozenset, pairs))
    spellings = ["".join(str(name).casefold().split()) for name in classes]

    def cause(given: int, suggested: int) -> str:
        if spellings[given] == spellings[suggested]:
            return _RESPELLED
        if sizes[given] == 1:
            return "the only row of its class"
        # If wrong labels fell evenly on the other classes.
        usual = len(pairs) * sizes[[given, suggested]].sum() / len(labels)
        usual /= len(classes) - 1
        count = counts[frozenset([given, suggested])]
        if count < max(_FEWEST_CONFUSIONS, _TIMES_THE_USUAL * usual):
            return ""
        first, second = map(as_name, classes[sorted([given, suggested])])
        return f"{first} and {second} are often confused"

    causes = {pair: cause(*pair) for pair in set(pairs)}
    return [causes[pair] for pair in pairs]
