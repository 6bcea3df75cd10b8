"""How likely a number is in its column, before the rest of its row is seen."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtri

from skrobust._table.statistics import quantiles

# Beyond these shares of the rows the density is a Pareto tail of this index, which a
# few wild cells cannot bend.
_TAIL, _TAIL_INDEX = 0.02, 3
_MOST_PIECES = 30
# The commonest value counts as at most this share of all the others.
_LARGEST_TIE = 0.05
#: Numbers are compared to so many digits.
DIGITS = 14
_LONG = 7
_PLACES = np.arange(-130, 130)


def magnitudes(numbers: NDArray) -> NDArray:
    """Return the power of ten of each number's first digit."""
    sizes = np.where(abs(numbers) > 1e-100, abs(numbers), 1)
    return np.floor(np.log10(sizes * (1 + 1e-14))).astype(int)


def rounded_to(numbers: NDArray, places: NDArray | int) -> NDArray:
    """Round at those powers of ten. Only the positive ones are exact as floats."""
    up, down = 10.0 ** np.maximum(-places, 0), 10.0 ** np.maximum(places, 0)
    return np.round(numbers * up / down) * down / up + 0.0


def tidied(numbers: NDArray) -> NDArray:
    """Make one value of 0.1 * 3 and 0.3."""
    return rounded_to(numbers, magnitudes(numbers) + 1 - DIGITS)


def last_places(numbers: NDArray) -> NDArray:
    """Return the power of ten of each number's last digit that is not zero."""
    least = magnitudes(numbers) + 1 - DIGITS
    digits = np.round(abs(numbers) / 10.0**least).astype(np.int64)
    for n_zeros in (8, 4, 2, 1):
        shorter = digits // 10**n_zeros
        ends_so = shorter * 10**n_zeros == digits
        digits, least = np.where(ends_so, shorter, digits), least + n_zeros * ends_so
    return least


@dataclass(frozen=True)
class _Digits:
    """Where a column's numbers end: after so many decimals, or so many digits.

    A long fraction, such as a third, ends only where some program cut it.
    """

    is_relative: bool
    chances: NDArray
    share_long: float
    #: How many times further apart the values lie than their digits require.
    spacing: float = 1.0

    @classmethod
    def fit(cls, values: NDArray, weight: NDArray) -> Self:
        weight, fits = weight * (values != 0), []
        is_long = _are_long(values, last_places(values))
        share_long = (weight @ is_long + 0.1) / (weight.sum() + 0.2)
        for is_relative in (False, True):
            places = last_places(values) - is_relative * magnitudes(values)
            counts = np.bincount(places - _PLACES[0], weight * ~is_long, len(_PLACES))
            chances = counts + 0.2 * 0.5 ** abs(_PLACES - _PLACES[counts.argmax()])
            chances = np.maximum(chances / chances.sum(), 1e-9)
            fit = cls(is_relative, chances, share_long)
            fits.append((counts @ np.log(chances), fit))
        best = max(fits, key=lambda fit: fit[0])[1]
        if len(values := values[(weight > 1e-6) & ~is_long]) < _MOST_PIECES:
            return best
        # As with multiples of a price, which repeat and divide each other by chance.
        gaps = np.diff(values) / 10.0 ** best.usual(values[1:])
        return replace(best, spacing=max(float(np.quantile(gaps, 0.1)), 1))

    def widths(self, numbers: NDArray) -> NDArray:
        """Return what turns a density at each number into its chance."""
        places = np.where(numbers == 0, self.usual(numbers), last_places(numbers))
        sizes = magnitudes(numbers)
        index = (places - self.is_relative * sizes - _PLACES[0]).clip(
            0, len(_PLACES) - 1
        )
        return self.spacing * np.where(
            _are_long(numbers, places),
            self.share_long * 10.0 ** (sizes - _LONG),
            (1 - self.share_long) * self.chances[index] * 10.0**places,
        )

    def usual(self, numbers: NDArray) -> NDArray:
        """Return the finest place at which many short numbers of that size end."""
        finest = _PLACES[np.argmax(self.chances > self.chances.max() / 10)]
        return finest + self.is_relative * magnitudes(numbers)


def _are_long(numbers: NDArray, places: NDArray) -> NDArray:
    return (places < -2) & (magnitudes(numbers) - places >= _LONG)


@dataclass(frozen=True)
class Marginal:
    """A value's chance comes from its repeats, and from a smooth density.

    That is on an axis which is linear within `unit` of `origin`, and then logarithmic.
    """

    values: NDArray
    counts: NDArray
    origin: float
    unit: float
    #: On the axis: the ends of pieces of even density, and the two tails' scales.
    knots: NDArray
    densities: NDArray
    tails: NDArray
    #: None for dates, whose digits say nothing.
    digits: _Digits | None

    @classmethod
    def fit(cls, values: NDArray, counts: NDArray, are_dates: bool) -> Self:
        """`values` are distinct and ascending. `counts` are of their honest rows."""
        counts = counts + 1e-9
        weight = np.minimum(
            counts, max(_LARGEST_TIE * (counts.sum() - counts.max()), 1)
        )
        origin = float(quantiles(values, weight, 0.5)) if are_dates else 0.0
        sizes = abs(values - origin)
        unit = 1.0
        if (is_sized := sizes > 0).any():
            share = 0.9 if are_dates else 0.05
            unit = float(quantiles(sizes[is_sized], weight[is_sized], share))
        placed = np.arcsinh((values - origin) / unit)

        tail = min(max(_TAIL, 2 / weight.sum()), 0.1)
        n_pieces = int(np.clip(np.sqrt(weight.sum()) / 2, 1, _MOST_PIECES))
        shares = np.linspace(tail, 1 - tail, n_pieces + 1)
        knots, first = np.unique(quantiles(placed, weight, shares), return_index=True)
        densities = np.diff(np.r_[shares[first[:-1]], shares[-1]]) / np.diff(knots)
        # In an exponential tail, this far back lie e times as many rows.
        inner = quantiles(placed, weight, [np.e * tail, 1 - np.e * tail])
        scales = np.maximum(abs(inner - knots[[0, -1]]), np.ptp(knots) / 20 or 0.1)
        return cls(
            values,
            counts,
            origin,
            unit,
            knots,
            np.r_[tail / scales[0], densities, tail / scales[1]],
            _TAIL_INDEX * scales,
            None if are_dates else _Digits.fit(values, weight),
        )

    def chances(self, numbers: NDArray, own: NDArray | float = 0) -> NDArray:
        """`own` is what each number's own row adds to `counts`."""
        places = self.values.searchsorted(numbers).clip(max=len(self.values) - 1)
        repeats = np.where(self.values[places] == numbers, self.counts[places] - own, 0)
        new = self._chances_if_new(numbers, self.density(numbers))
        return (repeats - 0.5).clip(min=0) / self.counts.sum() + new

    def _chances_if_new(self, numbers: NDArray, density: NDArray) -> NDArray:
        """Where n rows lie thick, a value that none holds is rarer than 1 / n."""
        smooth = density * self.widths(numbers)
        return smooth / (1 + self.counts.sum() * smooth)

    def density(self, numbers: NDArray) -> NDArray:
        placed = self.placed(numbers)
        beyond = np.maximum(
            (self.knots[0] - placed) / self.tails[0],
            (placed - self.knots[-1]) / self.tails[1],
        ).clip(min=0)
        piece = np.where(
            beyond > 0,
            self.knots.searchsorted(placed),
            self.knots.searchsorted(placed).clip(1, len(self.knots) - 1),
        )
        density = self.densities[piece] * (1 + beyond) ** -(_TAIL_INDEX + 1)
        return density / np.hypot(numbers - self.origin, self.unit)

    def wild(self, numbers: NDArray) -> NDArray:
        """Return the chance of each number if it may have any size."""
        return self._chances_if_new(numbers, self.wild_density(numbers))

    def wild_density(self, numbers: NDArray) -> NDArray:
        scale = 3 * (np.ptp(self.knots) + self.tails.sum())
        distance = (self.placed(numbers) - self.knots.mean()) / scale
        density = 1 / (np.pi * scale * (1 + distance**2))
        return density / np.hypot(numbers - self.origin, self.unit)

    def widths(self, numbers: NDArray) -> NDArray:
        if self.digits is None:
            return np.full(len(numbers), np.diff(self.values).min(initial=self.unit))
        return self.digits.widths(numbers)

    def rounded(self, numbers: NDArray) -> NDArray:
        """Keep as many digits as the column does."""
        if self.digits is None or self.digits.share_long > 0.1:
            return tidied(numbers)
        return tidied(rounded_to(numbers, self.digits.usual(numbers)))

    def placed(self, numbers: NDArray) -> NDArray:
        return np.arcsinh((numbers - self.origin) / self.unit)

    def scores(self, numbers: NDArray) -> NDArray:
        """Return about standard normal scores. Ranks alone would hide a gap."""
        ranks = self.counts.cumsum() - self.counts / 2 + 0.5
        scores = ndtri(ranks / (self.counts.sum() + 1))
        placed = self.placed(numbers)
        by_rank = np.interp(placed, self.placed(self.values), scores)
        spread = (np.ptp(self.knots) + self.tails.mean()) / 4
        by_size = (placed - self.knots[[0, -1]].mean()) / spread
        return (by_rank + by_size.clip(-6, 6)) / 2
