"""From a model in its wrappers, and a user's table, to each column's shares."""

import warnings
from typing import Any

import narwhals.stable.v1 as nw
import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from sklearn.utils import resample

from skrobust._checks import brief
from skrobust._estimators.base import fitted_model, models_inside
from skrobust._estimators.origins import Origins, trace
from skrobust._estimators.wrappers import Unwrapped
from skrobust._explain.result import Explanation
from skrobust._loss.base import Link, LogLink
from skrobust._model import attribution
from skrobust._model.targets import ClassTargets
from skrobust._table.as_given import Library, cells_of
from skrobust._table.reading import as_table, column_keys, is_frame
from skrobust._table.sample import dense

_MOST_BACKGROUND_ROWS = 1000
# 8 GiB, in float64.
_MOST_VALUES = 2**30


def explain(model: Any, X: Any, *, background: Any = None) -> Explanation:
    """Give each column of X its share of each prediction.

    The shares approximate Shapley values, by the method of Deep SHAP (Lundberg and Lee,
    2017). For a module of your own, or behind steps that mix columns, they come from
    random orders of the columns, which takes longer. A row's shares never depend on
    the rows beside it.

    Parameters
    ----------
    model : estimator
        A fitted :class:`RobustMLPRegressor` or :class:`WDROClassifier`, alone or inside
        a pipeline, a search, a threshold, a calibration or a transformation of y.
    X : {DataFrame, array-like, sparse matrix} of shape (n_samples, n_features)
        The rows to explain.
    background : table like X, default=None
        The rows to compare with, of which a sample of 1,000 is used. None makes rows
        up, in which each column is spread as it was in training. It is needed for a
        model that an older release saved, and behind steps that mix columns.

    Returns
    -------
    explanation : Explanation

    Examples
    --------
    >>> import numpy as np
    >>> from skrobust import RobustMLPRegressor, explain
    >>> X = np.random.default_rng(0).normal(size=(200, 3))
    >>> model = RobustMLPRegressor(b_M=3, random_state=0).fit(X, 10 * X[:, 1])
    >>> found = explain(model, X[:5])
    >>> np.allclose(found.base_values + found.values.sum(axis=1), model.predict(X[:5]))
    True
    """
    folds = models_inside(model, "explain")
    if background is not None and (n_rows := as_table(background).shape[0]):
        size = min(n_rows, _MOST_BACKGROUND_ROWS)
        if size < n_rows:
            background = resample(
                as_table(background), replace=False, n_samples=size, random_state=0
            )

    origins = trace(folds[0], X)
    parts = [_explain_fold(folds[0], X, origins, background)]
    for fold in folds[1:]:
        parts.append(_explain_fold(fold, X, trace(fold, X), background))
    if len({values.shape for values, _ in parts}) > 1:
        raise ValueError(
            "The calibrator's folds have different classes or columns, so they have no "
            "common explanation. Calibrate with ensemble=False."
        )
    values, base = (np.mean(own, axis=0) for own in zip(*parts, strict=True))

    fitted = fitted_model(folds[0].estimator)
    targets, classes = fitted.targets, None
    if isinstance(targets, ClassTargets):
        classes = getattr(model, "classes_", targets.classes)
        quantity = "log odds" if targets.has_independent_logits else "score"
        n_outputs, units = targets.n_outputs, np.ones(targets.n_outputs)
        outputs = list(range(n_outputs)) if targets.multilabel else classes.tolist()
        outputs = outputs[-n_outputs:]
    else:
        outputs, units = list(range(targets.n_outputs)), targets.spread
        quantity = "log prediction" if type(targets.link) is LogLink else "prediction"
        if type(targets.link) not in (Link, LogLink):
            quantity = "prediction before its link"
        if type(targets.link) is not Link:
            units = np.ones_like(units)
        if folds[0].transformers:
            quantity = f"transformed {quantity}"
    columns, cells = origins.columns, X
    if not columns:
        columns, cells = origins.names, origins.inputs
    elif not (is_frame(X) or folds[0].steps):
        columns = fitted.feature_map.column_keys
    is_single = len(outputs) == 1
    return Explanation(
        values=values[..., 0] if is_single else values,
        base_values=np.tile(base, (len(values), 1))[:, 0 if is_single else slice(None)],
        feature_names=columns,
        output_names=outputs,
        cells=cells_of(cells),
        quantity=quantity,
        units=units,
        task="regression"
        if classes is None
        else ("labels" if targets.multilabel else "classes"),
        library=Library.of(X),
    )


def _explain_fold(
    fold: Unwrapped, X: Any, origins: Origins, background: Any
) -> tuple[NDArray, NDArray]:
    """Return shapes (n_rows, n_columns, n_outputs) and (n_outputs,)."""
    model = fitted_model(fold.estimator)
    feature_map, targets = model.feature_map, model.targets
    reason = model.why_no_histograms
    if len(feature_map.reader.row_shape) > 1:
        raise ValueError(f"This model cannot be explained by columns: {reason}.")
    if reason and background is None:
        raise ValueError(
            f"This model needs rows to compare with: {reason}, or pass some training "
            "rows as background."
        )
    places, n_columns = origins.places, len(origins.columns)
    if not n_columns:
        places, n_columns = np.arange(len(places)), len(places)
    n_rows = as_table(origins.inputs).shape[0]
    if n_rows * n_columns * targets.n_outputs > _MOST_VALUES:
        raise ValueError(
            f"Explaining {n_rows:,} rows of {n_columns:,} columns would pass the limit "
            f"of {_MOST_VALUES:,} values. Explain fewer rows at a time."
        )
    if background is not None:
        references = feature_map.read(fold.inputs(background))
    elif places.min() >= 0:
        references = attribution.typical_rows(model)
    else:
        mixed = [origins.names[place] for place in np.flatnonzero(places < 0)]
        raise ValueError(
            f"The pipeline's steps make {brief(mixed)} of several columns of X, or do "
            "not say of which. Pass some training rows as background, or explain the "
            "last step alone: explain(pipeline[-1], pipeline[:-1].transform(X))."
        )

    if places.min() >= 0:
        entries = np.ones(len(places)), (np.arange(len(places)), places)
        pieces: list[NDArray] = []
        for rows in feature_map.read_in_pieces(origins.inputs):
            to_columns = sparse.csr_array(entries, (len(places), n_columns))
            owners = feature_map.owners @ to_columns
            pieces += attribution.shares(model, rows, references, owners)
        values = np.concatenate(pieces)
    else:
        feature_map.reader.read(origins.inputs)  # Warns once of odd cells.
        with warnings.catch_warnings(action="ignore"):
            values = attribution.walked_shares(
                _cell_mixer(fold, X, background), n_rows, references.shape[0], n_columns
            )

    base = model.outputs(references).mean(axis=0)
    if targets.is_classifier:
        return values, base
    if type(targets.link) is Link:
        return values * targets.scale, targets.center + base * targets.scale
    return values, base + np.log(targets.scale) * (type(targets.link) is LogLink)


def _cell_mixer(fold: Unwrapped, X: Any, background: Any) -> attribution.Mixer:
    """Mix the user's own cells, and pass them through the steps."""
    model, X, background = fitted_model(fold.estimator), *map(as_table, (X, background))
    if is_frame(X) != is_frame(background) or column_keys(X) != column_keys(background):
        raise ValueError("background must be a table like X, with the same columns.")
    if is_frame(X):
        frames = [nw.from_native(table, eager_only=True) for table in (X, background)]
        stacked = nw.maybe_reset_index(nw.concat(frames))
    else:
        stacked = np.vstack([dense(X), dense(background)])

    def mixer(row: NDArray, reference: NDArray, marks: NDArray) -> NDArray:
        sources = np.where(marks, row[:, None], X.shape[0] + reference[:, None])
        if isinstance(stacked, np.ndarray):
            mixed = np.take_along_axis(stacked, sources, axis=0)
            mixed = sparse.csr_array(mixed) if sparse.issparse(X) else mixed
        else:
            columns = {
                column.name: nw.maybe_reset_index(column[own])
                for column, own in zip(stacked.iter_columns(), sources.T, strict=True)
            }
            mixed = nw.from_dict(columns, backend=stacked.implementation).to_native()
        return model.outputs_for(fold.inputs(mixed))

    return mixer
