"""The slices of the rows where the model does worst, and whether that is chance."""

import math
from collections.abc import Callable, Iterator
from itertools import combinations
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtr

from skrobust._render.numbers import as_date, as_loss
from skrobust._render.text import as_name
from skrobust._report import say
from skrobust._report.rows.holdout import Holdout
from skrobust._report.sections.comparison import RowLosses
from skrobust._report.subject import Read
from skrobust._table.parse.dates import DateFormat
from skrobust._table.parse.durations import DAY
from skrobust._table.parse.labels import Labels
from skrobust._table.parse.numbers import first_numbers
from skrobust._table.parse.table import Table
from skrobust._table.related.groups import design_effect
from skrobust._table.sample import dense

_CUTS = (0.05, 0.2, 0.4, 0.6, 0.8, 0.95)
_ROWS_TO_CUT_BY = 4096
_FEWEST_ROWS = 20
_LARGEST_SHARE = 2 / 3
_MOST_COLUMNS = 200
_MOST_LEVELS = 100
_SLICES_SHOWN = 5
#: With many rows any excess is beyond chance. Below this ratio it is no worry.
_WORRYING = 1.5
#: Chernoff's bound holds at any exponent. These are in deviations of a row's loss.
_EXPONENTS = np.geomspace(1e-3, 30, 32)


class Slice(NamedTuple):
    column: str
    slice: str
    rows: int
    #: The loss's name, and its mean in the slice, outside it, and for a constant in it.
    measure: str
    loss: float
    loss_elsewhere: float
    constant_loss: float
    p_value: float
    beyond_chance: bool


class Slices(NamedTuple):
    worst: list[Slice]
    n_searched: int
    n_columns: int
    loss_name: str

    def describe(self) -> say.Pieces:
        worst, n_searched, n_columns, name = self
        if not n_searched:
            search = f"No column sets a slice of {_FEWEST_ROWS} rows apart."
            yield say.Content(search=search)
            return
        yield say.setting("ingredient", "slices", n_searched, "slices searched")
        among = f" in {_MOST_COLUMNS} of the columns" * (n_columns > _MOST_COLUMNS)
        clear = next((found for found in worst if found.beyond_chance), None)
        verdict = (
            "The verdicts allow for that" if clear else "None is worse beyond chance"
        )
        search = f"{n_searched:,} slices were searched{among}, by {name}. {verdict}."
        yield say.Content(search=search, slices=[found._asdict() for found in worst])
        if clear and clear.loss >= _WORRYING * clear.loss_elsewhere:
            yield say.worry(
                f"Where {clear.slice} ({clear.rows:,} rows), the {name} is "
                f"{as_loss(name, clear.loss)}, against "
                f"{as_loss(name, clear.loss_elsewhere)} elsewhere."
            )


class Binning(NamedTuple):
    """Each row's bin, and for each slice its first bin and the one after its last."""

    name: str
    bins: NDArray
    runs: list[tuple[int, int]]
    condition: Callable[[int, int], str]
    #: Whether the slices overlap, so that one of them speaks for all.
    overlaps: bool

    def sums(self, values: NDArray) -> NDArray:
        """Map values of shape (k, n_rows) to sums of shape (k, n_slices)."""
        first, after = np.transpose(self.runs)
        by_bin = [np.bincount(self.bins + 1, v, after.max() + 1) for v in values]
        totals = np.cumsum(by_bin, axis=1)
        return totals[:, after] - totals[:, first]


class Excess:
    """Tests whether a slice's mean loss is above that of the other rows."""

    def __init__(self, losses: NDArray, weight: NDArray) -> None:
        weight = weight / weight.mean()
        pulls = weight * (losses - np.average(losses, weights=weight))
        pulls /= np.abs(pulls).max() or 1
        pulls /= pulls.std() or 1
        #: What `chances` needs summed over each slice.
        self.values = np.array(
            [np.ones(len(pulls)), weight, pulls, pulls**2, pulls * weight, weight**2]
        )
        distinct, counts = np.unique(pulls, return_counts=True)
        self._cumulants = [
            np.array([_log_mean_exp(e * side, counts) for e in _EXPONENTS])[:, None]
            for side in (distinct, -distinct)
        ]

    def chances(self, sums: NDArray) -> NDArray:
        """Return the larger of two p-values for each slice.

        The first is exact if the slice is a random subset. The second allows it a
        spread of its own, as it has where its weights are larger.
        """
        others = self.values.sum(axis=1)[:, None] - sums
        rates = [
            (_EXPONENTS[:, None] * sums[2] - part[0] * cumulant).max(axis=0)
            for part, cumulant in zip((sums, others), self._cumulants, strict=True)
        ]
        (inside, spread), (outside, spread_outside) = map(_mean_pull, (sums, others))
        error = np.sqrt(spread + spread_outside).clip(min=1e-12)
        as_random = np.exp(-np.maximum(*rates).clip(0, 700))
        return np.maximum(as_random, ndtr((outside - inside) / error))


def find_slices(read: Read, holdout: Holdout, losses: RowLosses) -> Slices:
    kept = holdout.kept
    rows = read.rows if kept.all() else read.rows[np.flatnonzero(kept)]
    weight, loss = holdout.weights.values[kept], losses.model[kept]
    excess, candidates, n_searched = Excess(loss, weight), [], 0
    # Errors that go together in a group or a period are that much less evidence.
    units = holdout.weights.units
    discount = design_effect(excess.values[2], None if units is None else units[kept])
    for column in _binnings(Read(read.reader, rows)):
        sums = column.sums(excess.values)
        most = min(_LARGEST_SHARE * len(loss), len(loss) - _FEWEST_ROWS)
        searched = np.flatnonzero((sums[0] >= _FEWEST_ROWS) & (sums[0] <= most))
        n_searched += len(searched)
        worse = searched[sums[2, searched] > 0]
        chances = excess.chances(sums[:, worse]) ** (1 / discount)
        # Far in the tail the chances tie, and the larger excess decides.
        order = np.lexsort((-sums[2, worse], chances))
        for index in order[: 1 if column.overlaps else _SLICES_SHOWN]:
            place = worse[index]
            mean = sums[2, place] / sums[1, place]
            candidates.append((chances[index], mean, column, column.runs[place]))

    level, worst = holdout.t / max(n_searched, 1), []
    # The clear ones by their loss, and then the others by their evidence.
    candidates.sort(key=lambda found: (max(found[0], level), -found[1]))
    for chance, _, column, (first, after) in candidates[:_SLICES_SHOWN]:
        inside = (first <= column.bins) & (column.bins < after)
        rivals, own = losses.constant[kept][inside], weight[inside]
        found = Slice(
            column=column.name,
            slice=column.condition(first, after),
            rows=int(inside.sum()),
            measure=losses.name,
            loss=float(np.average(loss[inside], weights=own)),
            loss_elsewhere=float(np.average(loss[~inside], weights=weight[~inside])),
            constant_loss=float(np.average(rivals, weights=own)),
            p_value=min(float(chance) * n_searched, 1.0),
            beyond_chance=bool(chance <= level),
        )
        worst.append(found)
    return Slices(worst, n_searched, rows.shape[1], losses.name)


def _log_mean_exp(values: NDArray, counts: NDArray) -> float:
    top = values.max()
    return top + math.log(counts @ np.exp((values - top).clip(-50)) / counts.sum())


def _mean_pull(sums: NDArray) -> tuple[NDArray, NDArray]:
    """Return the weighted mean of a part's centred losses, and that mean's variance."""
    _, weight, pulls, squares, products, squared_weights = sums
    weight = weight.clip(min=1e-12)
    mean = pulls / weight
    spread = squares - 2 * mean * products + mean**2 * squared_weights
    return mean, spread.clip(min=0) / weight**2


def _binnings(read: Read) -> Iterator[Binning]:
    reader, rows = read
    if len(rows.shape) > 2:
        return
    chosen = np.arange(min(rows.shape[1], _MOST_COLUMNS))
    if not isinstance(rows, Table | np.ndarray):
        stored = np.bincount(rows.indices, minlength=rows.shape[1])
        chosen = np.sort(np.argsort(-stored, kind="stable")[:_MOST_COLUMNS])
        rows = rows[:, chosen].tocsc()
    for place, index in enumerate(chosen):
        name = f"x{index}" if reader.names is None else str(reader.names[index])
        if not isinstance(rows, Table):
            yield _by_value(name, dense(rows[:, [place]])[:, 0], is_date=False)
        elif isinstance(values := rows.columns[index], Labels):
            if rows.kinds[index] == "category":
                yield _by_level(name, values.compact())
        elif values is not None and reader.table:
            is_date = isinstance(reader.table.formats[index], DateFormat)
            yield _by_value(name, first_numbers(values), is_date)


def _by_level(name: str, labels: Labels) -> Binning:
    commonest = np.argsort(-np.bincount(labels.codes), kind="stable")[:_MOST_LEVELS]

    def condition(code: int, _: int) -> str:
        return f"{as_name(name)} is {as_name(labels.texts[code] or 'blank')}"

    runs = [(code, code + 1) for code in commonest]
    return Binning(name, labels.codes, runs, condition, overlaps=False)


def _by_value(name: str, values: NDArray, is_date: bool) -> Binning:
    """The slices are the blanks, and every range between two of the cuts."""
    values = values.astype(np.float64)
    blank = np.isnan(values)
    cuts = _round_cuts(values[~blank], is_date)
    n_bins = len(cuts) + 1
    bins = np.where(blank, n_bins, (values > cuts[:, None]).sum(axis=0))
    show: Callable[[float], str] = as_date if is_date else "{:,.12g}".format

    def condition(first: int, after: int) -> str:
        if first == n_bins or (first, after) == (0, n_bins):
            return f"{as_name(name)} is {'blank' if first else 'not blank'}"
        if after == n_bins:
            return f"{as_name(name)} > {show(cuts[first - 1])}"
        above = f"{show(cuts[first - 1])} < " if first else ""
        return f"{above}{as_name(name)} <= {show(cuts[after - 1])}"

    runs = [*combinations(range(n_bins + 1), 2), (n_bins, n_bins + 1)]
    return Binning(name, bins, runs, condition, overlaps=True)


def _round_cuts(values: NDArray, is_date: bool) -> NDArray:
    """Return quantiles that are short enough to be shown exactly."""
    if not len(values):
        return values
    some = values[:: math.ceil(len(values) / _ROWS_TO_CUT_BY)]
    cuts = np.unique(np.quantile(some, _CUTS, method="lower"))
    gaps = np.diff(np.unique(np.r_[cuts, values.max()]))
    if not len(gaps):
        return cuts[:0]
    if is_date:
        step = DAY if gaps.min() >= DAY else 1
        cuts = cuts // step * step
    else:
        digits = 1 - math.floor(math.log10(gaps.min()))
        cuts = np.array([round(cut, digits) + 0.0 for cut in cuts.tolist()])
    return np.unique(cuts[cuts < values.max()])
