"""The parts of a new model, as an estimator's parameters describe them."""

import math
import warnings
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.base import clone
from sklearn.utils.validation import check_consistent_length

from skrobust._checks import brief
from skrobust._estimators.knots import choose_ramps
from skrobust._estimators.sizing import count_for, widths_for
from skrobust._fit.plan import Plan
from skrobust._loss.base import Loss
from skrobust._model.fitted import FittedModel, Network
from skrobust._model.module import ModuleNetwork, is_module
from skrobust._model.perceptron import Perceptron
from skrobust._model.targets import ClassTargets, TargetMap
from skrobust._table.encode.readings import DurationEncoding, WordEncoding
from skrobust._table.feature_map import FeatureMap
from skrobust._table.parse.cells import split_columns
from skrobust._table.per_column import directions_per_column
from skrobust._table.reading import FeatureReader, is_frame
from skrobust._table.sample import Matrix, Sample
from skrobust._table.settle.mistakes import row_of_totals
from skrobust._table.settle.stated import Stated
from skrobust._table.statistics import ColumnRule
from skrobust._table.validation import check_weights

_MIN_ROWS_TO_FREEZE_SCALING = 30


def new_reader(
    plan: Plan, owner: str, X: Any, y: NDArray, weight: Any
) -> tuple[FeatureReader, Any]:
    check_consistent_length(X, y)
    stated = Stated(
        plan.categorical_features,
        plan.column_kinds,
        plan.monotonic_cst,
        allows_second_readings=bool(plan.standardize),
    )
    # A ready-made module has no inputs to spare for an encoding.
    numbers_only = is_module(plan.module)
    return FeatureReader.fit(
        X, owner, plan.standardize, stated, y, check_weights(weight, y), numbers_only
    )


def without_totals(X: Any, y: NDArray, weight: Any) -> Any:
    """Return the rows' weights, with 0 for a row that sums the others up."""
    is_table = is_frame(X) and X.shape[0] == len(y)
    typed = (column.typed_as("f") for column in (split_columns(X) if is_table else []))
    row = row_of_totals(y, [values for values in typed if values is not None])
    if row is None:
        return weight
    weight = check_weights(1.0 if weight is None else weight, y)
    assert weight is not None
    if weight[row]:
        warnings.warn(
            f"Row {row} (counting from 0) holds the totals of the other rows, so it is "
            "left out.",
            stacklevel=4,
        )
    return weight * (np.arange(len(y)) != row)


def new_feature_map(
    plan: Plan, reader: FeatureReader, sample: Sample, rule: ColumnRule
) -> tuple[FeatureMap, Matrix]:
    n_rows = len(sample.y)
    if plan.standardize and plan.incremental and n_rows < _MIN_ROWS_TO_FREEZE_SCALING:
        warnings.warn(
            f"partial_fit fixes the scaling on its first call, and {n_rows} "
            "distinct rows are too few to estimate it. Start with at least "
            f"{_MIN_ROWS_TO_FREEZE_SCALING}, or scale the data yourself and set "
            "standardize=False.",
            stacklevel=4,
        )
    indicators = not is_module(plan.module)
    clip = None if plan.clip_inputs is None else float(plan.clip_inputs)
    return FeatureMap.fit(
        reader, sample, rule if plan.standardize else None, clip, indicators
    )


def new_network(
    plan: Plan,
    feature_map: FeatureMap,
    sample: Sample,
    targets: TargetMap,
    loss: Loss,
    random_state: np.random.RandomState,
) -> Network:
    """`sample` holds the features to train on."""
    input_shape, n_outputs = feature_map.scaling.input_shape, targets.n_outputs
    n_members = count_for(plan, sample)
    directions = _input_directions(plan, feature_map, targets)
    if plan.module is not None:
        recipe = clone(plan.module, safe=False)
        return ModuleNetwork.built(input_shape, n_outputs, recipe, random_state)
    ramps, is_blend = None, len(plan.kinds) > 1 and n_members > 1
    if plan.standardize and (bins := plan.encoding_bins):
        ramps = choose_ramps(sample.X, sample.weight, feature_map, bins, is_blend)
    # On insurance claims, slim members lost half a percent of the deviance.
    may_be_slim = ramps is not None and not loss.keeps_totals
    n_targets = sample.X.shape[0] * n_outputs if may_be_slim else math.inf
    joined = widths_for(plan.hidden_layer_sizes, n_members, sample.X.shape, n_targets)
    return Perceptron.drawn(
        [input_shape[0], *(width // n_members for width in joined), n_outputs],
        n_members,
        str(plan.activation),
        bool(plan.fit_intercept),
        ramps,
        directions,
        random_state,
    )


def check_can_continue(plan: Plan, model: FittedModel, loss: Loss) -> None:
    """Refuse to train on, if the parameters now describe another model."""
    network, sizes, has_changed = model.network, plan.hidden_layer_sizes, {}
    if isinstance(network, Perceptron):
        if not isinstance(sizes, str):
            widths = widths_for(sizes, network.n_members)
            has_changed["hidden_layer_sizes"] = widths != network.hidden_layer_sizes
        has_changed["activation"] = plan.activation != network.activation
        has_changed["fit_intercept"] = plan.fit_intercept != bool(network.biases)
    has_changed["n_members"] = plan.n_members not in ("auto", network.n_members)
    recipe = None if isinstance(network, Perceptron) else network.recipe
    has_changed["module"] = type(plan.module) is not type(recipe)
    allowed_blanks = model.feature_map.reader.allows_blanks
    has_changed["standardize"] = plan.standardize != allowed_blanks
    has_changed["the link of loss"] = loss.link != model.loss.link
    stated: Any = _input_directions(plan, model.feature_map, model.targets)
    trained: Any = network.directions
    has_changed["monotonic_cst"] = not np.array_equal(stated, trained)
    if changed := [name for name in has_changed if has_changed[name]]:
        raise ValueError(
            f"Training cannot continue, because {' and '.join(changed)} changed "
            "since the first fit. Call fit with warm_start=False."
        )


def _input_directions(
    plan: Plan, feature_map: FeatureMap, targets: TargetMap
) -> NDArray | None:
    """Return -1, 0 or 1 for each input, or None if nothing is constrained."""
    if plan.monotonic_cst is None:
        return None
    by_column = directions_per_column(
        plan.monotonic_cst, feature_map.column_keys, "monotonic_cst"
    )
    if not by_column.any():
        return None
    if plan.module is not None:
        raise ValueError(
            "monotonic_cst needs the built-in MLP, whose weights it can limit. Set "
            "module or monotonic_cst to None."
        )
    if isinstance(targets, ClassTargets):
        if targets.n_outputs > 1:
            raise ValueError(
                "monotonic_cst needs a regressor or a binary classifier, but y has "
                f"{targets.n_outputs} {'labels' if targets.multilabel else 'classes'}."
            )
    else:
        # A user's own link can only be tried.
        predictions = targets.predictions(np.linspace(-30, 30, 601)[:, None])
        if not (np.diff(predictions, axis=0) >= 0).all():
            raise ValueError(
                "monotonic_cst needs a loss whose link rises everywhere, and "
                f"{targets.link!r} does not."
            )

    # A feature must carry its column's value alone. A date also has cycles.
    encodings = feature_map.encoder.encodings if feature_map.encoder else ()
    measures = [
        column
        for column, encoding in enumerate(encodings)
        if (isinstance(encoding, DurationEncoding) and not encoding.is_time_of_day)
        or (isinstance(encoding, WordEncoding) and encoding.levels is None)
    ]
    rises = feature_map.is_number | np.isin(feature_map.sources, measures)
    refused = np.setdiff1d(np.flatnonzero(by_column), feature_map.sources[rises])
    if len(refused):
        names, kinds = feature_map.column_keys, feature_map.reader.kinds
        described = {names[column]: kinds[column] for column in refused}
        raise ValueError(
            "monotonic_cst can only constrain numbers, durations and ordered "
            f"categories, but it covers {brief(described)}. Give such a column an "
            "ordered dtype, or replace it by a number, such as the days since a date, "
            "that is not in categorical_features."
        )
    # A blank has no place in the order, so its indicator stays free.
    blanks = np.zeros(len(feature_map.scaling.indicated), dtype=by_column.dtype)
    return np.r_[by_column[feature_map.sources] * rises, blanks]
