"""The parts of a new model, as an estimator's parameters describe them."""

import warnings
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.base import clone
from sklearn.utils.validation import check_consistent_length

from skrobust._checks import brief
from skrobust._estimators.knots import choose_ramps
from skrobust._estimators.sizing import check_fits_in_memory, widths_for
from skrobust._fit.plan import Plan
from skrobust._loss.base import Loss
from skrobust._model.fitted import FittedModel, Network
from skrobust._model.module import ModuleNetwork, is_module
from skrobust._model.perceptron import Perceptron
from skrobust._model.targets import ClassTargets, TargetMap
from skrobust._table.encode.encoder import DurationEncoding
from skrobust._table.feature_map import FeatureMap
from skrobust._table.per_column import directions_per_column
from skrobust._table.reading import FeatureReader
from skrobust._table.sample import Matrix, Sample
from skrobust._table.statistics import ColumnRule
from skrobust._table.validation import check_weights

_MIN_ROWS_TO_FREEZE_SCALING = 30


def check_size(estimator: Any, plan: Plan, sample: Sample, known: Any) -> None:
    X, bins = sample.X, estimator.standardize and estimator.encoding_bins
    if len(X.shape) > 2:
        raise ValueError(
            f"X has shape {X.shape}, and the MLP takes a table. Flatten the rows, "
            "or pass a module such as WideResNet()."
        )
    n_outputs = sample.y.shape[1] if known is None else known.n_outputs
    widths = X.shape[1], *widths_for(estimator.hidden_layer_sizes, 1), n_outputs
    n_ramps = 0 if isinstance(bins, str) else X.shape[1] * int(bins or 0)
    check_fits_in_memory(widths, n_ramps, plan.batch_size_for(X.shape[0]))


def new_reader(
    estimator: Any, X: Any, y: NDArray, weight: Any
) -> tuple[FeatureReader, Any]:
    if (weight := check_weights(weight, y)) is not None:
        check_consistent_length(X, y)
    return FeatureReader.fit(
        X,
        type(estimator).__name__,
        estimator.standardize,
        estimator.categorical_features,
        weight,
        # A ready-made module has no inputs to spare for an encoding.
        numbers_only=is_module(estimator.module),
    )


def new_feature_map(
    estimator: Any,
    reader: FeatureReader,
    sample: Sample,
    incremental: bool,
    rule: ColumnRule,
) -> tuple[FeatureMap, Matrix]:
    n_rows = len(sample.y)
    if estimator.standardize and incremental and n_rows < _MIN_ROWS_TO_FREEZE_SCALING:
        warnings.warn(
            f"partial_fit fixes the scaling on its first call, and {n_rows} "
            "distinct rows are too few to estimate it. Start with at least "
            f"{_MIN_ROWS_TO_FREEZE_SCALING}, or scale the data yourself and set "
            "standardize=False.",
            stacklevel=4,
        )
    indicators = not is_module(estimator.module)
    clip = None if estimator.clip_inputs is None else float(estimator.clip_inputs)
    return FeatureMap.fit(
        reader, sample, rule if estimator.standardize else None, clip, indicators
    )


def new_network(
    estimator: Any,
    feature_map: FeatureMap,
    sample: Sample,
    targets: TargetMap,
    loss: Loss,
    n_members: int,
    random_state: np.random.RandomState,
) -> Network:
    """`sample` holds the features to train on."""
    input_shape, n_outputs = feature_map.scaling.input_shape, targets.n_outputs
    directions = input_directions(estimator, feature_map, targets)
    if estimator.module is not None:
        recipe = clone(estimator.module, safe=False)
        return ModuleNetwork.built(input_shape, n_outputs, recipe, random_state)
    ramps = None
    if estimator.standardize and (bins := estimator.encoding_bins):
        ramps = choose_ramps(sample.X, sample.weight, feature_map, bins)
    is_one_number = n_outputs == 1 and not targets.is_classifier
    # On insurance claims, slim members lost half a percent of the deviance.
    may_be_slim = is_one_number and ramps is not None and not loss.keeps_totals
    joined = widths_for(
        estimator.hidden_layer_sizes, n_members, sample.X.shape, may_be_slim
    )
    return Perceptron.drawn(
        [input_shape[0], *(width // n_members for width in joined), n_outputs],
        n_members,
        str(estimator.activation),
        bool(estimator.fit_intercept),
        ramps,
        directions,
        random_state,
    )


def check_can_continue(estimator: Any, model: FittedModel, loss: Loss) -> None:
    """Refuse to train on, if the parameters now describe another model."""
    network, sizes, has_changed = model.network, estimator.hidden_layer_sizes, {}
    if isinstance(network, Perceptron):
        if not isinstance(sizes, str):
            widths = widths_for(sizes, network.n_members)
            has_changed["hidden_layer_sizes"] = widths != network.hidden_layer_sizes
        has_changed["activation"] = estimator.activation != network.activation
        has_changed["fit_intercept"] = estimator.fit_intercept != bool(network.biases)
    has_changed["n_members"] = estimator.n_members not in ("auto", network.n_members)
    recipe = None if isinstance(network, Perceptron) else network.recipe
    has_changed["module"] = type(estimator.module) is not type(recipe)
    has_changed["standardize"] = (
        estimator.standardize != model.feature_map.reader.allows_blanks
    )
    has_changed["the link of loss"] = loss.link != model.loss.link
    stated: Any = input_directions(estimator, model.feature_map, model.targets)
    trained: Any = network.directions
    has_changed["monotonic_cst"] = not np.array_equal(stated, trained)
    if changed := [name for name in has_changed if has_changed[name]]:
        raise ValueError(
            f"Training cannot continue, because {' and '.join(changed)} changed "
            "since the first fit. Call fit with warm_start=False."
        )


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
    refused = np.setdiff1d(np.flatnonzero(by_column), feature_map.sources[rises])
    if len(refused):
        names, kinds = feature_map.column_keys, feature_map.reader.kinds
        described = {names[column]: kinds[column] for column in refused}
        raise ValueError(
            "monotonic_cst can only constrain numbers and durations, but it covers "
            f"{brief(described)}. Replace such a column by a number, such as a grade's "
            "rank or the days since a date, that is not in categorical_features."
        )
    # A blank has no place in the order, so its indicator stays free.
    blanks = np.zeros(len(feature_map.scaling.indicated), dtype=by_column.dtype)
    return np.r_[by_column[feature_map.sources] * rises, blanks]


def _rises_with_its_column(feature_map: FeatureMap) -> NDArray:
    """Mark the features that alone carry a column's value. A date also has cycles."""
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
    predictions = targets.predictions(np.linspace(-30, 30, 601)[:, None])
    if not (np.diff(predictions, axis=0) >= 0).all():
        raise ValueError(
            "monotonic_cst needs a loss whose link rises everywhere, and "
            f"{targets.link!r} does not."
        )
