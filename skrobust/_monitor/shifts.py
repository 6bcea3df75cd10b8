"""Which columns are spread otherwise than in training, also inside their range."""

from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import rel_entr

from skrobust._model.fitted import FittedModel
from skrobust._monitor.excursions import FALSE_ALARM_RATE
from skrobust._render.numbers import percent, rounded
from skrobust._render.quoting import as_shown
from skrobust._render.text import as_name
from skrobust._table.encode.readings import levels_in
from skrobust._table.histograms import Histograms
from skrobust._table.sample import Matrix, dense

# A column fits a distribution if no share of it is further off than this.
_FITS = 0.12
# What y says of a level or a text is held out in training, and so is spread a little
# otherwise. Only its mean counts, if it moves by this many deviations.
_SHIFT_OF_SCORES = 0.5
_STUCK, _MOST_SWAPPED = 0.9, 20


class Shift(NamedTuple):
    """Its first four fields and `detail` are as an `Excursion` has them."""

    source: int
    column: str
    kind: Literal["shift", "unit", "stuck", "swap"]
    rows: int
    detail: str


def find_shifts(
    model: FittedModel, features: Matrix, m: float, n: float
) -> list[Shift]:
    """The rows make `m` independent draws, and training's made `n`."""
    histograms, feature_map = model.summary.histograms, model.feature_map
    n_rows, owner = features.shape[0], histograms.features
    now = histograms.totals(features, [np.full(n_rows, 1 / n_rows)])[0]
    then = histograms.shares(weighted=False)
    # The shares of the filled cells up to each bin. Blanks are an excursion.
    (now, filled_now), (then, filled_then) = (
        _cumulative(histograms, s) for s in (now, then)
    )
    m_each, n_each = (
        (m * filled_now)[owner],
        (min(n, histograms.draws(False)) * filled_then)[owner],
    )
    pooled = (m_each * now + n_each * then) / (m_each + n_each + 1e-300)
    # By Chernoff's bound, chance gives this much evidence about exp(-evidence) often.
    evidence = m_each * _divergence(now, pooled) + n_each * _divergence(then, pooled)
    is_clear = evidence > np.log(2 * len(owner) / FALSE_ALARM_RATE)
    if feature_map.encoder:
        # A column that only names groups, such as patients, is new in every batch.
        for source, levels in enumerate(map(levels_in, feature_map.encoder.encodings)):
            if (
                levels
                and levels.statistics
                and not (levels.text or len(levels.statistics.keys))
            ):
                is_clear &= (feature_map.is_number | (feature_map.sources != source))[
                    owner
                ]
        are_scores = np.array(feature_map.encoder.roles) == "score"
        for feature in np.unique(owner[is_clear & are_scores[owner]]):
            is_clear[owner == feature] &= _score_has_moved(model, features, feature)

    # Each column's clearest bin, in its own number if that has moved.
    bins = np.flatnonzero(is_clear)
    bins = bins[np.lexsort([-evidence[bins], ~feature_map.is_number[owner[bins]]])]
    bins = bins[np.unique(feature_map.sources[owner[bins]], return_index=True)[1]]
    numbers = [f for f in owner[bins].tolist() if feature_map.is_number[f]]
    return [
        _described(model, features, place, now[place], then[place], numbers)
        for place in bins.tolist()
    ]


def training_values(model: FittedModel, feature: int, levels: NDArray) -> NDArray:
    """Return the quantiles of a feature's filled cells."""
    histograms, ranges = model.summary.histograms, model.summary.coverage.columns
    filled = 1 - histograms.shares(False)[histograms.blanks[feature]]
    own = np.full(len(levels), feature)
    return histograms.quantiles(
        own, filled * levels, ranges["low"], ranges["high"], False
    )


def _cumulative(histograms: Histograms, shares: NDArray) -> tuple[NDArray, NDArray]:
    """Also return each feature's share of filled cells."""
    filled, sums = (1 - shares[histograms.blanks]).clip(0), np.cumsum(shares)
    sums -= (sums - shares)[histograms.firsts][histograms.features]
    return (sums / filled.clip(1e-9)[histograms.features]).round(9).clip(0, 1), filled


def _divergence(share: NDArray, other: NDArray) -> NDArray:
    other = other.clip(1e-12, 1 - 1e-12)
    return rel_entr(share, other) + rel_entr(1 - share, 1 - other)


def _score_has_moved(model: FittedModel, features: Matrix, feature: int) -> bool:
    usual = training_values(model, feature, np.linspace(0.005, 0.995, 100))
    values = _filled(features, feature)
    is_stuck = values.std() < usual.std() / 20 < np.ptp(usual[[10, -10]]) / 20
    return bool(
        is_stuck or abs(values.mean() - usual.mean()) > _SHIFT_OF_SCORES * usual.std()
    )


def _filled(features: Matrix, feature: int) -> NDArray:
    values = dense(features[:, [feature]])[:, 0].astype(np.float64)
    return values[~np.isnan(values)]


def _fits(model: FittedModel, feature: int, values: NDArray) -> bool:
    """Tell whether the values are spread about as that feature's were."""
    levels = np.linspace(_FITS, 1 - _FITS, 20)
    low, high = (
        training_values(model, feature, (levels + side * _FITS).clip(0.002, 0.998))
        for side in (-1, 1)
    )
    own = np.quantile(values, levels)
    slack = 0.02 * np.abs(own)
    return bool(np.all((low - slack <= own) & (own <= high + slack)))


def _described(
    model: FittedModel,
    features: Matrix,
    place: int,
    now: float,
    then: float,
    shifted_numbers: list[int],
) -> Shift:
    """`now` and `then` are the shares up to the bin at `place`."""
    histograms, feature_map = model.summary.histograms, model.feature_map
    feature = int(histograms.features[place])
    source, values = int(feature_map.sources[feature]), _filled(features, feature)
    names, column = feature_map.feature_names, feature_map.column_names[source]
    limit = float(histograms.limits(np.array([place]))[1][0])
    n_rows = round(len(values) * (now if now > then else 1 - now))
    before = f"as it was in {percent(then if now > then else 1 - then)} of training,"

    if not feature_map.is_number[feature]:
        part = names[feature].removeprefix(column)
        if not part.startswith("="):
            detail = f"differs from training in its {part.lstrip(': ').split(',')[0]}"
            return Shift(source, column, "shift", len(values), detail)
        share = np.mean(
            training_values(model, feature, np.linspace(0, 1, 1001)) > 0.999
        )
        detail = (
            f"is {as_name(part[1:])}, as it was in {percent(float(share))} of training,"
        )
        return Shift(source, column, "shift", int(np.sum(values == 1)), detail)

    distinct, counts = np.unique(values, return_counts=True)
    usual = training_values(model, feature, np.linspace(0.005, 0.995, 100))
    commonest = float(distinct[counts.argmax()])
    if counts.max() > _STUCK * len(values) and (
        len(distinct) == 1 or np.isclose(usual, commonest).mean() < 1 / 2
    ):
        detail = f"is stuck at {as_shown(commonest)}"
        return Shift(source, column, "stuck", int(counts.max()), detail)
    if not _fits(model, feature, values):
        for other in shifted_numbers[:_MOST_SWAPPED]:
            if _fits(model, other, values) and _fits(
                model, feature, _filled(features, other)
            ):
                detail = f"looks swapped with {as_name(names[other])}"
                return Shift(source, column, "swap", len(values), detail)
        if values.any() and usual.any():
            factor = np.median(abs(values[values != 0])) / np.median(
                abs(usual[usual != 0])
            )
            if max(factor, 1 / factor) > 1.5 and _fits(model, feature, values / factor):
                size = f"{rounded(max(factor, 1 / factor), 2)} times"
                side = "larger" if factor > 1 else "smaller"
                detail = f"is about {size} {side}, as in another unit,"
                return Shift(source, column, "unit", len(values), detail)
    side = "at most" if now > then else "over"
    return Shift(
        source, column, "shift", n_rows, f"is {side} {rounded(limit, 4)}, {before}"
    )
