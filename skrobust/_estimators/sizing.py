"""What `hidden_layer_sizes="auto"` and `n_members="auto"` come to."""

import math
from itertools import pairwise
from numbers import Integral
from typing import Any

import numpy as np
import psutil

from skrobust._fit.plan import FEWEST_ROWS_TO_SPLIT, Parameters, Plan
from skrobust._table.related.splits import is_partition
from skrobust._table.sample import Sample, count_numbers

_MEMBERS = 5
_LONE_WIDTHS = (128, 128)
# Five narrow members beat one wide network at about its cost.
_MEMBER_WIDTHS = (64, 64)
# Where ramps do the bending these do as well, in two thirds of the time.
_SLIM_WIDTHS, _MOST_TARGETS_FOR_SLIM = (48, 32), 20_000
# In float32: the weight, its gradient, two moments, a best copy, and coefs_ in float64.
_BYTES_PER_WEIGHT = 28
_BYTES_PER_ACTIVATION = 12


def count_for(plan: Plan, sample: Sample) -> int:
    """Return the number of members of a new model."""
    if plan.n_members != "auto":
        if plan.n_members > 1 and (plan.module is not None or plan.solver == "lbfgs"):
            raise ValueError(
                f"n_members={plan.n_members} needs the built-in MLP, and "
                "solver='adam' or 'sgd'. With a module or L-BFGS, set it to 1."
            )
        return int(plan.n_members)
    few_rows = count_numbers(sample.copies) < FEWEST_ROWS_TO_SPLIT
    if few_rows or plan.incremental or is_one_network(plan):
        return 1
    if isinstance(plan.cv, Integral):
        return int(plan.cv)
    if sample.roles is not None:
        return sample.roles.shape[1] if is_partition(sample.roles) else _MEMBERS
    n_groups = count_numbers(sample.groups)
    return n_groups if 1 < n_groups < _MEMBERS else _MEMBERS


def is_one_network(estimator: Parameters) -> bool:
    """Tell whether its parameters make `n_members="auto"` one, on any rows."""
    return bool(
        not isinstance(estimator.hidden_layer_sizes, str)
        or estimator.module is not None
        or estimator.solver == "lbfgs"
        or estimator.callbacks
        or estimator.early_stopping
    )


def is_blend(plan: Plan) -> bool:
    """Stated sizes, radius or budget each leave one kind of member."""
    is_free = (
        plan.n_members == "auto" and plan.b_M == "auto" and plan.has_default_budget
    )
    return is_free and not is_one_network(plan)


def widths_for(
    stated: Any,
    n_members: int,
    shape: tuple[int, ...] = (1, 1),
    n_targets: float = math.inf,
) -> tuple[int, ...]:
    """Return the joined widths, rounded up so that the members are alike.

    Members are slim where they have few targets to learn.
    """
    if isinstance(stated, str):
        is_lone = n_members == 1 or shape[1] > shape[0]
        each = _SLIM_WIDTHS if n_targets <= _MOST_TARGETS_FOR_SLIM else _MEMBER_WIDTHS
        stated = _LONE_WIDTHS if is_lone else np.multiply(each, n_members)
    return tuple(-(-int(width) // n_members) * n_members for width in np.ravel(stated))


def check_size(plan: Plan, shape: tuple[int, ...], n_outputs: int) -> None:
    """Refuse an MLP for X of this shape, before anything is allocated for it."""
    if len(shape) > 2:
        raise ValueError(
            f"X has shape {shape}, and the MLP takes a table. Flatten the rows, "
            "or pass a module such as WideResNet()."
        )
    n_rows, n_columns = shape
    bins = plan.standardize and plan.encoding_bins
    n_ramps = 0 if isinstance(bins, str) else n_columns * int(bins or 0)
    sizes = n_columns + n_ramps, *widths_for(plan.hidden_layer_sizes, 1), n_outputs
    n_weights = sum(fan_in * fan_out for fan_in, fan_out in pairwise(sizes))
    n_activations = plan.batch_size_for(n_rows) * sum(sizes)
    if n_ramps:  # The tuned step finds the ramps by a product with one more matrix.
        n_activations += n_columns * sizes[0]
    needed = _BYTES_PER_WEIGHT * n_weights + _BYTES_PER_ACTIVATION * n_activations
    if needed > (memory := psutil.virtual_memory().total):
        raise MemoryError(
            f"A network with layers {sizes} has {n_weights:,} weights and needs about "
            f"{needed / 1e9:,.0f} GB to train, but this machine has "
            f"{memory / 1e9:.0f} GB. Lower hidden_layer_sizes, encoding_bins or "
            "batch_size."
        )
