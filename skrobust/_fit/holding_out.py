"""Which rows are held out, from whom, and what a network makes of them."""

import math
from numbers import Integral

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from skrobust._fit.plan import Plan
from skrobust._fit.rows import Rows
from skrobust._table.related.splits import (
    HELD_OUT,
    TRAINED,
    deal_folds,
    held_out_rows,
    is_partition,
)

_SEARCH_FRACTION = 0.2
_MAX_SEARCH_ROWS = 10_000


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
