"""Which of a user's columns each column that a pipeline hands on is made of."""

import re
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from sklearn.compose import ColumnTransformer

from skrobust._estimators.wrappers import Unwrapped
from skrobust._table.reading import as_names, as_table, column_keys, is_frame

# scikit-learn's steps put a part's name before a column's, and a level's after it.
_STARTS = re.compile("^|(?<=__)|(?<=missingindicator_)")
_ENDS = re.compile("(?=_)|$")


class Origins(NamedTuple):
    """What the estimator receives for X, and where each column of that comes from."""

    inputs: Any
    #: X's names, or else its positions. Empty if X is a list of texts or of dicts.
    columns: list[Any]
    #: For each column of `inputs`, its place in `columns` or, if that is unknown or it
    #: is made of several, -1. And what the steps call it.
    places: NDArray
    names: list[str]

    @property
    def keys(self) -> list[Any]:
        """What to call each column of `inputs`: as in X, wherever that is possible."""
        pairs = zip(self.places.tolist(), self.names, strict=True)
        return [name if place < 0 else self.columns[place] for place, name in pairs]


def trace(unwrapped: Unwrapped, X: Any) -> Origins:
    """Pass X through the steps, and follow the names that each gives its columns."""
    table = as_table(X)
    columns = column_keys(table) if len(table.shape) > 1 else []
    names, places = as_names(columns), np.arange(len(columns))
    for step in unwrapped.steps:
        X = step.transform(X)
        names = list(getattr(step, "feature_names_in_", names))
        place_of = {name: place for place, name in enumerate(names)}
        try:
            made = list(map(str, step.get_feature_names_out(names or None)))
            found = [_place_in(name, place_of) for name in made]
        except (AttributeError, ValueError):
            made = as_names(column_keys(as_table(X)))
            found = [place_of.get(name, -1) if is_frame(X) else -1 for name in made]
        own = np.array(found) if len(names) != 1 else np.zeros(len(made), int)
        if isinstance(step, ColumnTransformer):
            # Without the remainder, whose columns scikit-learn 1.6 warns about.
            for part, _, chosen in step.transformers_[: len(step.transformers)]:
                # All that a part makes of one column is that column's, by any name.
                key, *others = np.ravel([chosen]).tolist() or [None]
                if not others and type(key) in (str, int):
                    own[step.output_indices_[part]] = place_of.get(key, key) % len(
                        names
                    )
        names, places = made, np.r_[places, np.full(len(names) + 1, -1)][own]
    return Origins(X, columns, places, names)


def _place_in(name: str, place_of: dict[str, int]) -> int:
    """Find the longest column's name that this one is built on."""
    parts = (
        name[start.start() : end.start()]
        for start in _STARTS.finditer(name)
        for end in _ENDS.finditer(name, start.start())
    )
    longest = max((part for part in parts if part in place_of), key=len, default=None)
    return -1 if longest is None else place_of[longest]
