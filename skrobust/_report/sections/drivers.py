"""Which columns drive the predictions, and whether one all but gives y away."""

from collections import Counter
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.stats import rankdata

from skrobust._estimators.origins import trace
from skrobust._model.attribution import contrasts, paired_shares
from skrobust._render.text import as_name
from skrobust._report import say
from skrobust._report.rows.holdout import Holdout
from skrobust._report.subject import View
from skrobust._table.reading import as_names
from skrobust._table.sample import dense, rows_per_block

_ROWS, _PAIRS, _MOST_COLUMNS_WALKED = 2000, 256, 200
_COLUMNS_SHOWN, _COLUMNS_KEPT = 5, 50
# Rows that are neighbours in a column differ in y by under this share of what any two
# rows do. For a straight line that is an R² of 0.96.
_GIVES_AWAY = 0.2
# It takes so many differences between random rows to tell.
_FEWEST_DIFFERENCES = 20


class Drivers(NamedTuple):
    #: Each column's name and its share of all movement, the largest first.
    shares: list[tuple[str, float]]
    giveaways: list[str]

    def describe(self) -> say.Pieces:
        records = [{"column": name, "share": share} for name, share in self.shares]
        yield say.Content(drivers=records[:_COLUMNS_KEPT])
        for name in self.giveaways:
            yield say.worry(
                f"{as_name(name)} alone all but gives y away. If it is known only "
                "afterwards, or was worked out from y, these figures will not hold in "
                "use."
            )


def find_drivers(view: View, X: Any, y: NDArray, holdout: Holdout) -> Drivers:
    """Explain the differences between random pairs of the rows."""
    subject, rows = view
    model, rng = subject.model, np.random.default_rng(0)
    owners = model.feature_map.owners
    is_slow = not model.network.is_built_in and owners.shape[1] > _MOST_COLUMNS_WALKED
    if len(rows.shape) > 2 or owners.shape[1] < 2 or is_slow:
        return Drivers([], [])
    size = min(_ROWS, max(rows_per_block([owners.shape[0]]), 16))
    chosen = rng.permutation(np.flatnonzero(holdout.kept))[:size]
    features = dense(model.feature_map.encode(rows[chosen])).astype(np.float64)
    some, weight = features[:_PAIRS], holdout.weights.values[chosen[:_PAIRS]]
    with np.errstate(all="ignore"):
        shares = paired_shares(model, some, np.roll(some, 1, axis=0), owners)
        sizes = weight @ np.nan_to_num(
            np.abs(contrasts(model, shares)).sum(axis=2), posinf=0
        )
    if not sizes.any():
        return Drivers([], [])

    names = model.feature_map.column_names
    if subject.unwrapped.steps:
        names = as_names(trace(subject.unwrapped, X).keys)
    by_name: Any = Counter()
    for j in np.flatnonzero(sizes):
        by_name[names[j]] += float(sizes[j] / sizes.sum())
    giveaways = [
        names[j]
        for j in np.argsort(-sizes, kind="stable")[:_COLUMNS_SHOWN]
        if _gives_away(
            features[:, model.feature_map.sources == j],
            y[chosen],
            model.targets.is_classifier,
        )
    ]
    return Drivers(by_name.most_common(), list(dict.fromkeys(giveaways)))


def _gives_away(features: NDArray, y: NDArray, are_labels: bool) -> bool:
    """The rows are in random order, and stay so among equal features."""
    if not features.size:
        return False
    y = y.reshape(len(y), -1) if are_labels else rankdata(y, axis=0)

    def differences(values: NDArray) -> NDArray:
        if are_labels:
            return (values[1:] != values[:-1]).any(axis=1)
        return np.abs(np.diff(values, axis=0)).sum(axis=1)

    usual, between_neighbours = (
        differences(y),
        differences(y[np.lexsort(features.T[::-1])]),
    )
    is_told = np.count_nonzero(usual) >= _FEWEST_DIFFERENCES
    return bool(is_told and between_neighbours.sum() < _GIVES_AWAY * usual.sum())
