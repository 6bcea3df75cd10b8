"""Settings that users give column by column."""

from collections.abc import Sequence
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import NDArray

from skrobust._checks import brief

_SIGNS = (-1, 0, 1)


def column_positions(keys: Any, names: Sequence[Any], parameter: str) -> list[int]:
    """Return where columns stand. A key is a name or, failing that, a position."""
    position: dict[Any, int] = {index: index for index in range(len(names))}
    position |= {name: index for index, name in enumerate(names)}
    keys = [keys] if np.isscalar(keys) else list(keys)
    if any(isinstance(key, (bool, np.bool_)) for key in keys):
        raise ValueError(f"{parameter} takes names or positions, not a boolean mask.")
    if unknown := [key for key in keys if key not in position]:
        raise ValueError(
            f"{parameter} names {brief(unknown)}, which X has no column for."
        )
    return [position[key] for key in keys]


def per_column(
    setting: Any, names: Sequence[Any], default: Any, parameter: str
) -> NDArray:
    """Return one non-negative number a column, from a number, a sequence or a mapping.

    The columns that a mapping leaves out get `default`.
    """
    values = np.array(np.broadcast_to(default, len(names)), dtype=float)
    positions, given = _positions_and_values(setting, names, parameter)
    try:
        values[positions] = given
    except (TypeError, ValueError) as error:
        raise ValueError(
            f"{parameter} must be a number, one for each of the {len(names)} columns, "
            f"or a mapping from columns to numbers, got {brief(setting)}."
        ) from error
    if not (np.isfinite(values) & (values >= 0)).all():
        raise ValueError(
            f"{parameter} must be finite and not negative, got {brief(setting)}."
        )
    return values


def directions_per_column(
    setting: Any, names: Sequence[Any], parameter: str
) -> NDArray:
    """Return -1, 0 or 1 for each column, from a sequence or a mapping."""
    positions, given = _positions_and_values(setting, names, parameter)
    # False could mean either "free" or "falling".
    if wrong := [
        value
        for value in given
        if isinstance(value, bool) or not isinstance(value, Real) or value not in _SIGNS
    ]:
        raise ValueError(
            f"{parameter} takes 1 (rising), -1 (falling) or 0 (free) for a column, got "
            f"{brief(wrong)}."
        )
    if len(given) != len(positions):
        raise ValueError(
            f"{parameter} has {len(given)} values, but X has {len(names)} columns. "
            "Give one for each column, or a dict by name."
        )
    if len(set(positions)) < len(positions):
        raise ValueError(f"{parameter} names a column twice, in {brief(setting)}.")
    directions = np.zeros(len(names), dtype=np.int8)
    directions[positions] = list(given)
    return directions


def _positions_and_values(
    setting: Any, names: Sequence[Any], parameter: str
) -> tuple[list[int], Any]:
    if not hasattr(setting, "keys"):
        return list(range(len(names))), setting
    given = [setting[key] for key in setting.keys()]  # noqa: SIM118 (a Series iterates over values)
    return column_positions(setting.keys(), names, parameter), given
