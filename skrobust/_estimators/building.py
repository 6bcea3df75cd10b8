"""The parts of a new model, as an estimator's parameters describe them."""

import warnings
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.base import clone
from sklearn.utils.validation import check_consistent_length
from torch import nn

from skrobust._estimators.monotonic import input_directions
from skrobust._estimators.sizing import widths_for
from skrobust._fit.plan import Plan
from skrobust._model.ensemble import Ensemble
from skrobust._model.fitted import FittedModel
from skrobust._model.network import Network, Perceptron, check_fits_in_memory
from skrobust._model.targets import TargetMap
from skrobust._table.feature_map import FeatureMap
from skrobust._table.ramps import choose_ramps
from skrobust._table.reading import FeatureReader
from skrobust._table.sample import Matrix, Sample
from skrobust._table.statistics import ColumnRule
from skrobust._table.validation import check_weights
from skrobust.nn import Loss, count_members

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
        numbers_only=isinstance(estimator.module, nn.Module),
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
    indicators = not isinstance(estimator.module, nn.Module)
    clip = None if estimator.clip_inputs is None else float(estimator.clip_inputs)
    return FeatureMap.fit(
        reader, sample, rule if estimator.standardize else None, clip, indicators
    )


def new_network(
    estimator: Any,
    feature_map: FeatureMap,
    cells: Matrix,
    weight: Any,
    targets: TargetMap,
    loss: Loss,
    n_members: int,
) -> Network:
    input_shape = feature_map.scaling.input_shape
    sizes: Any = {"input_shape": input_shape, "n_outputs": targets.n_outputs}
    directions = input_directions(estimator, feature_map, targets)
    if estimator.module is not None:
        recipe = clone(estimator.module, safe=False)
        recipe = recipe.cpu() if isinstance(recipe, nn.Module) else recipe
        return Network(recipe=recipe, **sizes)
    ramps = None
    if estimator.standardize and estimator.encoding_bins:
        ramps = choose_ramps(cells, weight, feature_map, estimator.encoding_bins)
    is_one_number = targets.n_outputs == 1 and not targets.is_classifier
    # On insurance claims, slim members lost half a percent of the deviance.
    may_be_slim = is_one_number and ramps is not None and not loss.keeps_totals
    shape = _mlp_parameters(estimator, n_members, cells.shape, may_be_slim)
    shape |= {"ramps": ramps, "directions": directions}
    if n_members > 1:
        return Ensemble(n_members=n_members, **sizes, **shape)
    return Perceptron(**sizes, **shape)


def _mlp_parameters(estimator: Any, *sizing: Any) -> dict[str, Any]:
    return {
        "hidden_layer_sizes": widths_for(estimator.hidden_layer_sizes, *sizing),
        "activation": str(estimator.activation),
        "fit_intercept": bool(estimator.fit_intercept),
    }


def check_can_continue(estimator: Any, model: FittedModel, loss: Loss) -> None:
    """Refuse to train on, if the parameters now describe another model."""
    n_members = count_members(model.network.module)
    shape = _mlp_parameters(estimator, n_members)
    if isinstance(estimator.hidden_layer_sizes, str):
        del shape["hidden_layer_sizes"]
    has_changed = {n: v != getattr(model.network, n, v) for n, v in shape.items()}
    has_changed["n_members"] = estimator.n_members not in ("auto", n_members)
    has_changed["module"] = type(estimator.module) is not type(model.network.recipe)
    has_changed["standardize"] = (
        estimator.standardize != model.feature_map.reader.allows_blanks
    )
    has_changed["the link of loss"] = loss.link != model.loss.link
    stated: Any = input_directions(estimator, model.feature_map, model.targets)
    trained: Any = getattr(model.network, "directions", None)
    has_changed["monotonic_cst"] = not np.array_equal(stated, trained)
    if changed := [name for name in has_changed if has_changed[name]]:
        raise ValueError(
            f"Training cannot continue, because {' and '.join(changed)} changed "
            "since the first fit. Call fit with warm_start=False."
        )
