"""Which rows are held out, and from whom."""

import math
from numbers import Integral
from typing import Any

import numpy as np

from skrobust._fit.plan import FEWEST_ROWS_TO_SPLIT
from skrobust._fit.rows import Rows
from skrobust._fit.solver import Solver
from skrobust._table.related.splits import HELD_OUT, TRAINED, is_partition

_SEARCH_FRACTION = 0.2
_MAX_SEARCH_ROWS = 10_000


def are_few(rows: Rows) -> bool:
    return rows.count_distinct() < FEWEST_ROWS_TO_SPLIT


def for_validation(solver: Solver, rows: Rows) -> tuple[Rows, Rows]:
    fraction = solver.plan.validation_fraction
    n_held_out = min(math.ceil(fraction * len(rows)), len(rows) - 1)
    if n_held_out < 2:
        raise ValueError(
            f"The validation set is too small: validation_fraction={fraction} of "
            f"n_samples={len(rows)} is under 2 rows. Raise it, or pass X_val and y_val."
        )
    n_groups = min(math.ceil(fraction * (n := rows.count_distinct("groups"))), n - 1)
    if n_groups < 2:
        return rows.split(n_held_out, solver.rng, by_groups=False)
    return rows.split(n_groups, solver.rng)


def for_search(solver: Solver, rows: Rows) -> tuple[Rows, Rows]:
    """Take the last split of the user's, which in a time series is the latest."""
    if (roles := rows.described("roles")) is not None:
        last = _checked(roles[:, -1:])[:, 0]
        kept, held_out = (np.flatnonzero(last == r) for r in (TRAINED, HELD_OUT))
        return rows.take(kept), rows.take(held_out)
    cv, n_groups = solver.plan.cv, rows.count_distinct("groups")
    share = 1 / int(cv) if isinstance(cv, Integral) else _SEARCH_FRACTION
    n_held_out = min(round(share * n_groups), _MAX_SEARCH_ROWS * n_groups // len(rows))
    return rows.split(max(n_held_out, 1), solver.rng)


def for_members(solver: Solver, rows: Rows) -> tuple[Rows, Rows | None]:
    """Return the rows in the members' folds, and in the user's splits if those differ.

    Splits that are no partition would leave some rows unlearnt, so they only judge.
    """
    n_members, cv, rehearsal = solver.n_members, solver.plan.cv, None
    if (roles := rows.described("roles")) is not None:
        # The last splits, in turn if there are more members.
        roles = _checked(roles[:, -n_members:])
        rehearsal = rows.with_roles(roles[:, np.arange(n_members) % roles.shape[1]])
        if is_partition(roles):
            return rehearsal, None
    n_folds = min(
        int(cv) if isinstance(cv, Integral) else n_members, n_members, len(rows)
    )
    if n_folds == 1:
        return rows, None
    folds = rows.folds(n_folds, solver.rng)
    return rows.with_roles(folds[:, np.arange(n_members) % n_folds]), rehearsal


def _checked(roles: Any) -> Any:
    if not all((roles == role).any(axis=0).all() for role in (TRAINED, HELD_OUT)):
        raise ValueError(
            "Each split of cv needs rows of positive weight to train on, and others to "
            "hold out."
        )
    return roles
