"""What the user's parameters say about reading the columns."""

from datetime import UTC, datetime
from typing import Any, NamedTuple, get_args

import numpy as np
from numpy.typing import NDArray

from skrobust._table.parse.cells import Column, Kind, quote
from skrobust._table.per_column import column_positions, directions_per_column


class Wish(NamedTuple):
    """What is asked of one column. `kind` may be a date format, or "" if it is open."""

    kind: str = ""
    is_monotonic: bool = False
    allows_second_reading: bool = True


class Stated(NamedTuple):
    categorical_features: Any = "from_dtype"
    column_kinds: Any = None
    monotonic_cst: Any = None
    allows_second_readings: bool = True

    @property
    def names_columns(self) -> bool:
        listed = self.categorical_features
        is_listed = not isinstance(listed, str | None) and len(listed) > 0
        return is_listed or bool(self.column_kinds)

    def wishes(self, columns: list[Column]) -> list[Wish]:
        names = [column.name for column in columns]
        is_listed = _listed(self.categorical_features, names)
        kinds = ["category" * bool(mark) for mark in is_listed]
        stated = self.column_kinds or {}
        positions = column_positions(stated, names, "column_kinds")
        if len(set(positions)) < len(positions):
            raise ValueError("column_kinds names a column by both name and position.")
        for position, kind in zip(positions, stated.values(), strict=True):
            _check_kind(names[position], kind)
            if is_listed[position] and kind != "category":
                raise ValueError(
                    f"Column {quote(names[position])} is in categorical_features, but "
                    f"column_kinds makes it {kind!r}. Name it in only one of them."
                )
            kinds[position] = kind
        directions = np.zeros(len(names))
        if self.monotonic_cst is not None:
            directions = directions_per_column(
                self.monotonic_cst, names, "monotonic_cst"
            )
        wishes = []
        for column, kind, direction in zip(columns, kinds, directions, strict=True):
            is_free = self.allows_second_readings and not (kind or direction)
            if self.categorical_features is not None and column.has_category_dtype:
                kind = kind or "category"
            wishes.append(Wish(kind, bool(direction), is_free))
        return wishes


def _check_kind(name: Any, kind: Any) -> None:
    if isinstance(kind, str) and "%" in kind:
        try:
            datetime.strptime(datetime(2000, 1, 1, tzinfo=UTC).strftime(kind), kind)
        except ValueError as error:
            raise ValueError(
                f"column_kinds gives column {quote(name)} the date format {kind!r}, "
                f"which strptime refuses: {error}."
            ) from None
    elif not (isinstance(kind, str) and kind in get_args(Kind)):
        raise ValueError(
            f"column_kinds gives column {quote(name)} the kind {quote(kind)}. It must "
            f"be one of {get_args(Kind)}, or a date format such as '%d/%m/%y'."
        )


def _listed(categorical_features: Any, names: list[Any]) -> NDArray:
    """Return a mask of the columns that `categorical_features` lists."""
    mask = np.zeros(len(names), dtype=bool)
    if categorical_features is None or str(categorical_features) == "from_dtype":
        return mask
    if isinstance(categorical_features, str) or not np.iterable(categorical_features):
        raise ValueError(
            "categorical_features must be 'from_dtype', None, or a list of names, of "
            f"positions or of booleans, got {quote(categorical_features)}."
        )
    chosen = list(categorical_features)
    if chosen and all(isinstance(item, bool | np.bool_) for item in chosen):
        if len(chosen) != len(names):
            raise ValueError(
                f"categorical_features is a mask of {len(chosen)} booleans, but X has "
                f"{len(names)} columns."
            )
        return np.array(chosen)
    positions = {name: position for position, name in enumerate(names)}
    for item in chosen:
        if isinstance(item, str) and item in positions:
            mask[positions[item]] = True
        elif isinstance(item, int | np.integer) and 0 <= item < len(names):
            mask[item] = True
        else:
            raise ValueError(
                f"categorical_features holds {quote(item)}, which is neither the name "
                f"of a column of X nor a position from 0 to {len(names) - 1}."
            )
    return mask
