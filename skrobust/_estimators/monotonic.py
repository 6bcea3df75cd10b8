"""What `monotonic_cst` comes to for a network's inputs."""

from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from skrobust._checks import brief
from skrobust._model.targets import ClassTargets, TargetMap
from skrobust._table.encode.encoder import DurationEncoding
from skrobust._table.feature_map import FeatureMap
from skrobust._table.per_column import directions_per_column


def input_directions(
    estimator: Any, feature_map: FeatureMap, targets: TargetMap
) -> NDArray | None:
    """Return -1, 0 or 1 for each input, or None if nothing is constrained."""
    if estimator.monotonic_cst is None:
        return None
    by_column = directions_per_column(
        estimator.monotonic_cst, feature_map.column_keys, "monotonic_cst"
    )
    if not by_column.any():
        return None
    if estimator.module is not None:
        raise ValueError(
            "monotonic_cst needs the built-in MLP, whose weights it can limit. Set "
            "module or monotonic_cst to None."
        )
    _check_outputs_have_a_direction(targets)
    rises = _rises_with_its_column(feature_map)
    if len(
        refused := np.setdiff1d(np.flatnonzero(by_column), feature_map.sources[rises])
    ):
        kinds = feature_map.reader.kinds
        described = {
            feature_map.column_keys[column]: kinds[column] for column in refused
        }
        raise ValueError(
            "monotonic_cst can only constrain numbers and durations, but it covers "
            f"{brief(described)}. Replace such a column by a number, such as a grade's "
            "rank or the days since a date, that is not in categorical_features."
        )
    # A blank has no place in the order, so its indicator stays free.
    blanks = np.zeros(len(feature_map.scaling.indicated), dtype=by_column.dtype)
    return np.r_[by_column[feature_map.sources] * rises, blanks]


def _rises_with_its_column(feature_map: FeatureMap) -> NDArray:
    """Mark the cells that alone carry a column's value. A date also has cycles."""
    encodings = feature_map.encoder.encodings if feature_map.encoder else ()
    durations = [
        column
        for column, encoding in enumerate(encodings)
        if isinstance(encoding, DurationEncoding) and not encoding.is_time_of_day
    ]
    return feature_map.is_number | np.isin(feature_map.sources, durations)


def _check_outputs_have_a_direction(targets: TargetMap) -> None:
    if isinstance(targets, ClassTargets):
        if targets.n_outputs > 1:
            raise ValueError(
                "monotonic_cst needs a regressor or a binary classifier, but y has "
                f"{targets.n_outputs} {'labels' if targets.multilabel else 'classes'}."
            )
        return
    # A user's own link can only be tried.
    outputs = torch.linspace(-30, 30, 601, dtype=torch.float64, device="cpu")
    if not (targets.link.inverse(outputs).diff() >= 0).all():
        raise ValueError(
            "monotonic_cst needs a loss whose link rises everywhere, and "
            f"{targets.link!r} does not."
        )
