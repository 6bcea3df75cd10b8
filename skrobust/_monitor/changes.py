"""What has changed in each column, and how far that moves the predictions."""

from collections import defaultdict
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from skrobust._model.attribution import contrasts, typical_rows
from skrobust._model.fitted import FittedModel
from skrobust._monitor.excursions import Excursion, find_excursions
from skrobust._monitor.shifts import Shift, find_shifts
from skrobust._table.histograms import sampled_rows
from skrobust._table.sample import dense, rows_per_block

#: A smaller effect is a trifle, however many rows show the change.
LEAST_EFFECT = 0.02
# Effects are measured on so many rows, and for so many columns.
_ROWS, _MOST_COLUMNS = 500, 100


class Change(NamedTuple):
    #: Its position among the model's columns.
    column: int
    #: The most telling first.
    findings: list[Excursion | Shift]
    #: The mean move of the outputs, over their spread. NaN if that cannot be told.
    effect: float

    @property
    def matters(self) -> bool:
        return not self.effect < LEAST_EFFECT


def find_changes(
    model: FittedModel, rows: Any, independent: NDArray, n_distinct: float, draws: float
) -> list[Change]:
    """Return the changes beyond chance, with the greatest effect first.

    `rows` are read, and those at `independent` are independent draws. The last two
    arguments are as in `find_excursions`.
    """
    n_rows, findings = rows.shape[0], defaultdict[int, list[Excursion | Shift]](list)
    judged = rows if len(independent) == n_rows else rows[independent]
    excursions = find_excursions(model, judged, n_distinct, draws)
    for found in sorted(excursions, key=lambda found: -found.rows):
        findings[found.source].append(found)
    effects = dict.fromkeys(findings, np.nan)

    if not model.why_no_histograms:
        feature_map, rng = model.feature_map, np.random.default_rng(0)
        n_counted = len(sampled_rows(feature_map.encode(rows[:1]), n_rows))
        features = feature_map.encode(
            rows[np.sort(rng.permutation(n_rows)[:n_counted])]
        )
        for shift in find_shifts(
            model, features, min(len(independent), n_counted), draws
        ):
            own = findings[shift.source]
            shift = shift._replace(
                rows=round(shift.rows * len(independent) / n_counted)
            )
            # An excursion says as much as a plain shift does, and less than a cause.
            if shift.kind != "shift" or not own:
                own.insert(0, shift)
        size = min(_ROWS, rows_per_block(features.shape[1:]))
        some = dense(features[rng.permutation(n_counted)[:size]]).astype(np.float64)
        largest = sorted(findings, key=lambda column: -findings[column][0].rows)
        effects = _effects(model, some, largest[:_MOST_COLUMNS], rng)
    changes = [Change(j, own, effects.get(j, np.nan)) for j, own in findings.items()]
    return sorted(
        changes, key=lambda c: (-np.nan_to_num(c.effect), -c.findings[0].rows)
    )


def _effects(
    model: FittedModel, features: NDArray, columns: list[int], rng: np.random.Generator
) -> dict[int, float]:
    """Move each column back to training's distribution, as little as that takes."""
    if not columns:
        return {}
    histograms, ranges = model.summary.histograms, model.summary.coverage.columns
    outputs = contrasts(model, model.outputs(features))
    usual = contrasts(model, model.outputs(typical_rows(model)))
    spread = np.abs(usual - np.median(usual, axis=0)).mean() or 1.0
    owners, blank_shares = (
        model.feature_map.owners,
        histograms.shares(False)[histograms.blanks],
    )
    effects = {}
    for column in columns:
        own, restored = owners[:, [column]].nonzero()[0], features.copy()
        ties = rng.random(len(features))
        for feature in own.tolist():
            levels = _levels(features[:, feature], blank_shares[feature], ties)
            restored[:, feature] = histograms.quantiles(
                np.full(len(levels), feature),
                levels,
                ranges["low"],
                ranges["high"],
                False,
            )
        moves = contrasts(model, model.outputs(restored)) - outputs
        effects[column] = float(np.abs(moves).mean() / spread)
    return effects


def _levels(values: NDArray, blank_share: float, ties: NDArray) -> NDArray:
    """Return each value's rank as a level, of which the highest stand for blanks."""
    is_blank, levels = np.isnan(values), np.empty(len(values))
    order = np.lexsort([ties[~is_blank], values[~is_blank]])
    levels[~is_blank] = (1 - blank_share) * (order.argsort() + 0.5) / max(len(order), 1)
    # Blanks beyond training's share were once any value.
    stays = blank_share / max(is_blank.mean(), blank_share, 1e-12)
    drawn = ties[is_blank] / max(1 - stays, 1e-12)
    levels[is_blank] = np.where(drawn < 1, drawn * (1 - blank_share), 1)
    return levels
