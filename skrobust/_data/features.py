"""The map from a user's X to a network's inputs."""

from dataclasses import dataclass
from functools import cache
from typing import Any, Self

from numpy.typing import NDArray
from sklearn.base import BaseEstimator
from sklearn.utils.validation import validate_data

from skrobust._data.sample import Matrix
from skrobust._data.scaling import InputScaling
from skrobust._data.validation import check_features


@dataclass(frozen=True)
class FeatureReader:
    """What X must look like. `owner` is the estimator that messages name."""

    owner: str
    names: NDArray | None
    row_shape: tuple[int, ...]
    allows_blanks: bool

    @classmethod
    def fit(cls, X: Any, owner: str, allows_blanks: bool) -> tuple[Self, Matrix]:
        """Return a reader of rows like these, and what it reads in them."""
        cells, checker = check_features(X, allows_blanks), _checker_class(owner)()
        named = X if hasattr(X, "columns") else cells
        validate_data(checker, named, skip_check_array=True)
        names = getattr(checker, "feature_names_in_", None)
        return cls(owner, names, cells.shape[1:], allows_blanks), cells

    def read(self, X: Any) -> Matrix:
        """Return X as numbers in its own units, with NaN for each blank."""
        if hasattr(X, "columns"):
            # Wrong columns explain wrong contents, so they are reported first.
            self._check_columns(X)
        cells = check_features(X, self.allows_blanks)
        if not hasattr(X, "columns"):
            self._check_columns(cells)
        if cells.shape[1:] != self.row_shape:
            raise ValueError(
                f"The rows of X have shape {cells.shape[1:]}, but the model was "
                f"fitted on {self.row_shape}."
            )
        return cells

    def attributes(self) -> dict[str, Any]:
        """Return what scikit-learn expects a fitted estimator to say of X."""
        named = {} if self.names is None else {"feature_names_in_": self.names}
        return {"n_features_in_": self.row_shape[0]} | named

    def _check_columns(self, X: Any) -> None:
        checker = _checker_class(self.owner)()
        vars(checker).update(self.attributes())
        validate_data(checker, X, reset=False, skip_check_array=True)


@dataclass(frozen=True)
class FeatureMap:
    """X is read as cells, in the user's units, which are then scaled to inputs."""

    reader: FeatureReader
    scaling: InputScaling

    def read(self, X: Any) -> Matrix:
        return self.reader.read(X)

    @property
    def column_keys(self) -> list[Any]:
        """The names of X's columns or, without names, their positions."""
        names = self.reader.names
        return list(range(self.reader.row_shape[0]) if names is None else names)


@cache
def _checker_class(owner: str) -> type:
    """scikit-learn checks columns against an estimator, and names its class."""
    return type(owner, (BaseEstimator,), {})
