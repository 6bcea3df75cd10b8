"""Which rows are held out, from whom, and what a network makes of them."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from numbers import Integral
from typing import Any

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from skrobust._fit.plan import Plan
from skrobust._fit.rows import Outputs, Rows
from skrobust._fit.stages import Backend
from skrobust._table.related.splits import (
    HELD_OUT,
    TRAINED,
    deal_folds,
    held_out_rows,
    is_partition,
)

_SEARCH_FRACTION = 0.2
_MAX_SEARCH_ROWS = 10_000
# Judging members takes rows times outputs of memory.
_MOST_JUDGED_OUTPUTS = 2**24
# In deviations of a column.
_TEST_NOISE = 0.3


def for_validation(rows: Rows, plan: Plan, rng: Generator) -> tuple[Rows, Rows]:
    fraction = plan.validation_fraction
    n_held_out = min(math.ceil(fraction * len(rows)), len(rows) - 1)
    if n_held_out < 2:
        raise ValueError(
            f"The validation set is too small: validation_fraction={fraction} of "
            f"n_samples={len(rows)} is under 2 rows. Raise it, or pass X_val and y_val."
        )
    n_groups = min(math.ceil(fraction * (n := rows.count_distinct("groups"))), n - 1)
    if n_groups < 2:
        return _split(rows, np.arange(len(rows)), n_held_out, rng)
    return _split(rows, rows.described("groups"), n_groups, rng)


def for_search(rows: Rows, plan: Plan, rng: Generator) -> tuple[Rows, Rows]:
    """Take the last split of the user's, which in a time series is the latest."""
    if (roles := rows.described("roles")) is not None:
        last = _checked(roles[:, -1:])[:, 0]
        return rows.take(last == TRAINED), rows.take(last == HELD_OUT)
    n_groups = rows.count_distinct("groups")
    share = 1 / int(plan.cv) if isinstance(plan.cv, Integral) else _SEARCH_FRACTION
    n_held_out = min(round(share * n_groups), _MAX_SEARCH_ROWS * n_groups // len(rows))
    return _split(rows, rows.described("groups"), max(n_held_out, 1), rng)


def for_members(
    rows: Rows, n_members: int, plan: Plan, rng: Generator
) -> tuple[Rows, Rows | None]:
    """Return the rows in the members' folds, and in the user's splits if those differ.

    Splits that are no partition would leave some rows unlearnt, so they only judge.
    """
    in_cv, members = None, np.arange(n_members)
    if (roles := rows.described("roles")) is not None:
        # The last splits, in turn if there are more members.
        roles = _checked(roles[:, -n_members:])
        in_cv = rows.with_roles(roles[:, members % roles.shape[1]])
        if is_partition(roles):
            return in_cv, None
    wanted = int(plan.cv) if isinstance(plan.cv, Integral) else n_members
    if (n_folds := min(wanted, n_members, len(rows))) == 1:
        return rows, None
    groups = rows.described("groups")
    if rows.count_distinct("groups") < n_folds:
        groups = np.arange(len(rows))
    strata = rows.labels[rows.index].reshape(len(rows), -1)[:, 0]
    folds = deal_folds(groups, strata, n_folds, rng)
    roles = np.where(folds[:, None] == members % n_folds, HELD_OUT, TRAINED)
    return rows.with_roles(roles), in_cv


def judge_of(backend: Backend, rows: Rows) -> Callable[[Any], Outputs]:
    """Rows with roles are judged by members that hold them out, and others by all."""
    if rows.roles is None:
        return partial(backend.outputs, rows=rows)
    n_outputs = rows.expand(rows.labels[:1]).shape[1]
    judged = rows.spaced(_MOST_JUDGED_OUTPUTS // n_outputs)
    return partial(backend.out_of_fold_outputs, rows=judged)


def moved(rows: Rows, scale: NDArray | None, rng: Generator) -> Rows | None:
    """Return some of the rows with normal noise, or None if they are sparse."""
    if not isinstance(rows.inputs, np.ndarray):
        return None
    index = rows.spaced(_MAX_SEARCH_ROWS).index
    noise = rng.standard_normal((len(index), rows.inputs.shape[1]), rows.dtype)
    return replace(
        rows,
        inputs=rows.inputs[index]
        + _TEST_NOISE * noise * (1 if scale is None else scale),
        labels=rows.labels[index],
        index=np.arange(len(index)),
        weight=None if rows.weight is None else rows.weight[index],
        roles=None if rows.roles is None else rows.roles[index],
    )


def _split(
    rows: Rows, groups: NDArray, n_groups: int, rng: Generator
) -> tuple[Rows, Rows]:
    classes = rows.labels[rows.index] if rows.labels.ndim == 1 else None
    is_held_out = held_out_rows(groups, classes, n_groups, rng)
    return rows.take(~is_held_out), rows.take(is_held_out)


def _checked(roles: NDArray) -> NDArray:
    if not all((roles == role).any(axis=0).all() for role in (TRAINED, HELD_OUT)):
        raise ValueError(
            "Each split of cv needs rows of positive weight to train on, and others to "
            "hold out."
        )
    return roles
