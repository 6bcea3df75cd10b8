"""For each row, the prediction of a model that saw neither it nor its copies."""

import warnings
from typing import Any, NamedTuple

import narwhals.stable.v1 as nw
import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from sklearn.base import clone, is_classifier
from sklearn.dummy import DummyClassifier

from skrobust._estimators.base import BaseMLP, fit_out_of_fold, fitted_model
from skrobust._estimators.sizing import FEWEST_ROWS_TO_SPLIT, is_one_network
from skrobust._model.uncertainty.label_noise import log_probabilities
from skrobust._table.parse.table import Table
from skrobust._table.reading import FeatureReader, as_table
from skrobust._table.related.copies import copy_groups
from skrobust._table.related.likeness import Likeness
from skrobust._table.related.splits import MOST_SPLITS, deal_folds, united
from skrobust._table.sample import Matrix, identity
from skrobust._table.settle.stated import Stated

_FOLDS = 5


class HeldOut(NamedTuple):
    """`outputs` are predictions, or log probabilities with a column for each class.

    `for_blanks` are those of the rows that have no y. `features` describe the other
    rows, and rows that share a number in `copies` are copies. Those in `groups`
    were held out together.
    """

    outputs: NDArray
    for_blanks: NDArray
    features: Matrix
    copies: NDArray
    groups: NDArray


def as_rows(X: Any) -> Any:
    """Return something that `take` takes."""
    if sparse.issparse(X):
        return X.tocsr()
    return X if nw.dependencies.is_into_series(X) else as_table(X)


def take(X: Any, rows: NDArray) -> Any:
    if isinstance(X, np.ndarray) or sparse.issparse(X):
        return X[rows]
    return nw.from_native(X, eager_only=True, allow_series=True)[rows].to_native()


def held_out(
    estimator: Any,
    X: Any,
    y: NDArray,
    X_blank: Any,
    groups: NDArray | None,
    rng: np.random.Generator,
) -> HeldOut:
    """`X_blank` holds the rows that have no y, or is None."""
    classes, codes = np.unique(y, return_inverse=True)
    targets = codes if is_classifier(estimator) else y[:, None]
    rows = _read(estimator, X, targets)
    copies = copy_groups(Likeness.fit(rows).of(rows))
    groups = copies if groups is None else united(copies, groups)
    if not groups.any():
        raise ValueError(
            "All rows are copies of each other, or in one group, so none can be held "
            "out from a model of the others."
        )
    n_members = _members_of(estimator, copies)
    n_folds = min(n_members or _FOLDS, MOST_SPLITS, groups.max() + 1)
    folds = deal_folds(groups, codes, n_folds, rng)
    splits = [
        (np.flatnonzero(folds != fold), np.flatnonzero(folds == fold))
        for fold in range(n_folds)
    ]
    kept = None
    if n_members:
        fitted = clone(estimator).set_params(cv=splits)
        kept = fit_out_of_fold(fitted, X, y, groups)
    if kept is None or len(kept.outputs) < len(y):  # A row of totals was left out.
        features, pieces = identity(rows), []
        for trained, unseen in splits:
            is_trivial = is_classifier(estimator) and len(set(y[trained])) == 1
            fitted = DummyClassifier() if is_trivial else clone(estimator)
            fitted.fit(take(X, trained), y[trained])
            pieces.append(_outputs(fitted, take(X, unseen), classes))
        order = np.concatenate([unseen for _, unseen in splits])
        outputs = np.concatenate(pieces)[np.argsort(order)]
    elif is_classifier(estimator):
        features = kept.features
        outputs = fitted_model(fitted).targets.log_probabilities(kept.outputs)
    else:
        features = kept.features
        outputs = fitted_model(fitted).targets.predictions(kept.outputs)[:, 0]
    blanks = outputs[:0] if X_blank is None else _outputs(fitted, X_blank, classes)
    return HeldOut(outputs, blanks, features, copies, groups)


def _read(estimator: Any, X: Any, y: NDArray) -> Matrix | Table:
    """Read X as our estimators do, which tells its copies."""
    is_ours = isinstance(estimator, BaseMLP)
    stated = Stated()
    if is_ours:
        stated = Stated(estimator.categorical_features, estimator.column_kinds)
    try:
        # A fit of ours gives the same warnings, and to others they do not apply.
        with warnings.catch_warnings(action="ignore"):
            return FeatureReader.fit(X, type(estimator).__name__, True, stated, y)[1]
    except ValueError:
        if is_ours:
            raise
    # Another estimator may read what ours refuse, such as a list of documents.
    seen: dict[str, int] = {}
    texts = map(repr, np.asarray(X).tolist())
    return np.array([[seen.setdefault(text, len(seen))] for text in texts], dtype=float)


def _members_of(estimator: Any, copies: NDArray) -> int:
    """Return how many members will take the audit's folds, or 0 if none will."""
    if not isinstance(estimator, BaseMLP) or copies.max() + 1 < FEWEST_ROWS_TO_SPLIT:
        return 0
    if estimator.n_members == "auto":
        return 0 if is_one_network(estimator) else _FOLDS
    return estimator.n_members if estimator.n_members > 1 else 0


def _outputs(fitted: Any, X: Any, classes: NDArray) -> NDArray:
    if not is_classifier(fitted):
        return np.asarray(fitted.predict(X), dtype=np.float64).ravel()
    logs = log_probabilities(fitted, X)
    # A fold may hold all rows of a class.
    outputs = np.full((len(logs), len(classes)), -np.inf)
    outputs[:, np.searchsorted(classes, fitted.classes_)] = logs
    return outputs
