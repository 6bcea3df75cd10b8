"""Predictions against what happened, in groups of rows with like predictions."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtri

from skrobust._render.numbers import percent, rounded_apart
from skrobust._report import say
from skrobust._report.regression.predictions import Predictions
from skrobust._report.rows.holdout import Holdout, Weights
from skrobust._report.subject import Subject
from skrobust._table.statistics import quantiles

_MOST_GROUPS = 10
_FEWEST_ROWS = 20
#: The bars in a chart reach this many standard errors.
_BAR = 2
#: With many rows any gap is beyond chance. A smaller one than this is no worry.
_PROBABILITY_GAP = 0.05
_TOTAL_GAP = 0.01
_OUTPUTS_WITH_CHARTS = 3
# A sample may lack three rows beyond its largest. Under the heaviest tail that has a
# variance, those are twice as large on average.
_MISSED_ROWS = 3 * 2


class Group(NamedTuple):
    """Rows with like predictions. `low` and `high` are the ends of the actual's bar."""

    rows: int
    predicted: float
    actual: float
    low: float
    high: float


class ProbabilityCalibration(NamedTuple):
    event: str
    groups: list[Group]
    #: The mean gap, and the group with the largest that is beyond chance and a worry.
    error: float
    worst: Group | None

    def describe(self) -> say.Pieces:
        event, groups, error, worst = self
        meaning = "mean gap between probability and share, by group"
        yield say.measured("performance", "calibration_error", error, meaning)
        yield say.performance(
            f"The probability of {event} is {100 * error:.1f} points from the actual "
            "share, on average over groups of rows with like probabilities."
        )
        if worst:
            yield say.worry(
                f"The probabilities are off: where they give {event} "
                f"{percent(worst.predicted)}, the actual share is "
                f"{percent(worst.actual)} of {worst.rows:,} rows."
            )
        title = f"The probability of {event}, and its share in groups of like rows"
        yield from _describe_groups(title, groups, "probability", "share")


class PredictionCalibration(NamedTuple):
    """One output of a regressor, which aims at the mean or at the quantile `level`."""

    suffix: str
    level: float | None
    y_scale: float
    #: The mean prediction and target, and how far chance may set them apart.
    predicted: float
    actual: float
    noise: float
    has_negative_targets: bool
    groups: list[Group]

    def describe(self) -> say.Pieces:
        suffix, level, y_scale, predicted, actual, noise, has_negatives, groups = self
        meaning = "y's units for one scaled unit"
        yield say.setting("ingredient", f"y_scale{suffix}", y_scale, meaning)
        if actual:
            ratio, meaning = predicted / actual, "predicted over actual total"
            yield say.measured("certificate", f"total_ratio{suffix}", ratio, meaning)
        start, (ours, theirs) = say.of_output(suffix), rounded_apart(predicted, actual)
        means = f"{start}The mean prediction is {ours}, and the mean target {theirs}"
        # A total of gains and losses can be near zero, and a share of it says nothing.
        if actual <= 0 or has_negatives:
            yield say.performance(f"{means}.")
        else:
            gap, verdict = predicted / actual - 1, "right to within 0.1%"
            if abs(gap) >= 0.001:
                verdict = f"{percent(abs(gap))} too {'high' if gap > 0 else 'low'}"
            yield say.performance(f"{means}, so the predicted total is {verdict}.")
            # Nobody expects the quantiles of a tail to add up.
            if level in (None, 0.5) and abs(gap) > max(noise / actual, _TOTAL_GAP):
                why = "" if level is None else " This model is not fitted for the mean."
                yield say.worry(f"{start}Added up, the predictions are {verdict}.{why}")
        if groups:
            name = statistic_name(level)
            title = f"{start}{name.capitalize()}s in groups of like predictions"
            yield from _describe_groups(title, groups, name, name)


def of_probabilities(
    chance: NDArray, hit: NDArray, holdout: Holdout, event: str
) -> ProbabilityCalibration:
    """`chance` is each row's probability of the `event`, and `hit` whether it came."""
    weights, groups, shares, clear = holdout.weights, [], [], []
    members = list(_like_rows(chance, weights))
    limit = -ndtri(holdout.t / (2 * len(members)))
    for rows in members:
        predicted, actual = (weights.mean(v[rows], rows) for v in (chance, hit))
        size = weights.effective_rows(rows)
        groups.append(Group(len(rows), predicted, actual, *_wilson(actual, size, _BAR)))
        shares.append(weights.values[rows].sum() / len(chance))
        low, high = _wilson(actual, size, limit)
        # Under uneven weights that interval is too narrow, where Chernoff's is not.
        by_chance = _chance_of_gap(chance[rows], hit[rows], weights.values[rows])
        is_rare = not weights.differ or by_chance < holdout.t / len(members)
        clear.append(is_rare and not low <= predicted <= high)
    gaps = np.array([abs(group.predicted - group.actual) for group in groups])
    worst = None
    if (gaps * clear).max() > _PROBABILITY_GAP:
        worst = groups[(gaps * clear).argmax()]
    return ProbabilityCalibration(event, groups, float(gaps @ shares), worst)


def of_predictions(
    subject: Subject, fit: Predictions, y: NDArray, holdout: Holdout
) -> list[PredictionCalibration]:
    level, scales = fit.level, subject.model.targets.scale
    # The mean of a transformed target is, in y's units, only a typical value.
    if level is None and subject.unwrapped.transformers:
        level = 0.5
    found = []
    for index, suffix in enumerate(say.suffixes(y.shape[1])):
        pair = fit.predictions[:, index], y[:, index]
        has_chart = index < _OUTPUTS_WITH_CHARTS
        found.append(of_output(*pair, holdout, level, suffix, scales[index], has_chart))
    return found


def of_output(
    prediction: NDArray,
    y: NDArray,
    holdout: Holdout,
    level: float | None,
    suffix: str,
    y_scale: float,
    has_chart: bool,
) -> PredictionCalibration:
    """Compare the totals, and each group's mean or its quantile `level`."""
    weights, groups = holdout.weights, []
    for rows in _like_rows(prediction, weights) if has_chart else ():
        if level is None:
            actual = weights.mean(y[rows], rows)
            reach = _BAR * weights.standard_error(y[rows], rows)
            low, high = actual - reach, actual + reach
        else:
            reach = _BAR * math.sqrt(level * (1 - level) / weights.effective_rows(rows))
            levels = np.clip([level, level - reach, level + reach], 0, 1)
            weight = weights.values[rows]
            actual, low, high = quantiles(y[rows], weight, levels).tolist()
        predicted = weights.center(prediction[rows], level, rows)
        groups.append(Group(len(rows), predicted, actual, low, high))
    means = weights.mean(prediction), weights.mean(y)
    noise = -ndtri(holdout.t / 2) * weights.standard_error(prediction - y)
    # A sample that happens to lack the large claims also understates their spread. So
    # allow for a few more like the largest that it has.
    shortfalls = weights.values * (y - prediction) * np.sign(means[0] - means[1])
    noise += _MISSED_ROWS * max(shortfalls.max(), 0) / len(y)
    return PredictionCalibration(
        suffix, level, y_scale, *means, noise, bool(y.min() < 0), groups
    )


def statistic_name(level: float | None) -> str:
    return {None: "mean", 0.5: "median"}.get(level, f"{level} quantile")


def _like_rows(predictions: NDArray, weights: Weights) -> Iterator[NDArray]:
    """Yield the rows of groups of about equal weight. Equal predictions share one."""
    n_groups = int(np.clip(len(predictions) // _FEWEST_ROWS, 1, _MOST_GROUPS))
    weight = weights.values if weights.differ else None
    cuts = quantiles(predictions, weight, np.arange(1, n_groups) / n_groups)
    numbers = np.searchsorted(cuts, predictions)
    for number in np.flatnonzero(np.bincount(numbers)):
        yield np.flatnonzero(numbers == number)


def _chance_of_gap(chance: NDArray, hit: NDArray, weight: NDArray) -> float:
    """Bound the chance of hits so far from their probabilities, if those are right."""
    weight = weight / np.hypot.reduce(weight)
    gap = weight @ (hit - chance)
    exponents = np.sign(gap) * np.geomspace(0.1, 100, 24)[:, None] * weight
    with np.errstate(divide="ignore"):
        logs = np.logaddexp(np.log1p(-chance), np.log(chance) + exponents)
    return float(np.exp(min((logs - exponents * hit).sum(axis=1).min(), 0)))


def _wilson(share: float, n_rows: float, z: float) -> tuple[float, float]:
    """Return Wilson's interval, which stays sound for shares near 0 and 1."""
    pull = z**2 / n_rows
    middle = share + pull / 2
    reach = math.sqrt(pull * max(share * (1 - share), 0) + pull**2 / 4)
    return (middle - reach) / (1 + pull), (middle + reach) / (1 + pull)


def _describe_groups(title: str, groups: list[Group], x: str, y: str) -> say.Pieces:
    records = [group._asdict() for group in groups]
    yield say.Content(calibration=[{"title": title, "groups": records}])
    if len(groups) < 2:
        return
    _, predicted, actual, low, high = map(list, zip(*groups, strict=True))
    ends = predicted[0], predicted[-1]
    yield say.chart(
        "performance",
        f"{title}. The bars reach about two standard errors.",
        (f"Predicted {x}", f"Actual {y}"),
        say.curve("model", predicted, actual) | {"low": low, "high": high},
        say.curve("perfect", ends, ends),
    )
