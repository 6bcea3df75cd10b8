"""From a model in its wrappers, and a batch, to what has changed."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from skrobust._estimators.base import fitted_model, models_inside
from skrobust._estimators.origins import Origins, trace
from skrobust._estimators.predictor import predictor_of
from skrobust._estimators.wrappers import Unwrapped
from skrobust._model.fitted import FittedModel
from skrobust._model.targets import positions_among
from skrobust._monitor import outlook
from skrobust._monitor.changes import Change, find_changes
from skrobust._monitor.odd_cells import UNREADABLE, odd_cells
from skrobust._monitor.result import ChangedColumn, Monitoring
from skrobust._render.numbers import percent
from skrobust._render.text import as_name, one_line
from skrobust._table.as_given import Library, cells_at
from skrobust._table.parse.cells import Column
from skrobust._table.reading import is_frame

# Rows that repeat more often than this are no copies: the table has few possible ones.
_MOST_COPIES = 20


def monitor(model: Any, X: Any) -> Monitoring:
    """Tell how a batch without labels differs from the rows that trained a model.

    A column has drifted if it has changed beyond chance, and enough to move the
    predictions. Fresh rows of the training population raise an alarm about one time in
    fifty at most. Cells that `predict` would refuse are reported, and count as blank.

    Parameters
    ----------
    model : estimator
        A fitted :class:`RobustMLPRegressor` or :class:`WDROClassifier`, alone or inside
        a pipeline, a search, a threshold, a calibration or a transformation of y.
        Behind a pipeline, what its last step receives is compared.
    X : {DataFrame, array-like, sparse matrix} of shape (n_samples, n_features)
        The batch.

    Returns
    -------
    monitoring : Monitoring
        Print it for a summary.

    Examples
    --------
    >>> import numpy as np
    >>> from skrobust import RobustMLPRegressor, monitor
    >>> X = np.random.default_rng(0).uniform(1, 2, size=(400, 3))
    >>> model = RobustMLPRegressor(b_M=3, random_state=0).fit(X[:200], X[:200, 1])
    >>> monitor(model, X[200:]).drift_, monitor(model, X[200:] * [1, 12, 1]).drift_
    ([], ['x1'])
    """
    fold = models_inside(model, "monitor")[0]
    fitted = fitted_model(fold.estimator)
    feature_map, summary = fitted.feature_map, fitted.summary
    if len(feature_map.reader.row_shape) > 1:
        raise ValueError("monitor compares columns, and this model reads images.")
    origins = trace(fold, X)
    rows, columns = feature_map.reader.read_despite_errors(origins.inputs)
    n_rows = rows.shape[0]
    keys = origins.keys if is_frame(X) or fold.steps else feature_map.column_keys
    names = [f"x{key}" if type(key) is int and not is_frame(X) else key for key in keys]

    changes, notes = [], []
    if not summary.coverage.columns:
        notes.append(
            "Drift cannot be checked: this model was saved without the ranges of its "
            "training columns. Fit it again to get them."
        )
    else:
        distinct = len(summary.sketch.hashes) / summary.sketch.coverage
        draws = distinct = max(distinct, summary.n_rows / _MOST_COPIES)
        if summary.coverage.groups:
            draws = min(draws, summary.coverage.groups.count)
        changes = find_changes(fitted, rows, np.arange(n_rows), distinct, draws)
        if reason := fitted.why_no_histograms:
            notes.append(
                "Only ranges and new levels are checked, and neither shifts inside the "
                f"range nor their effect: {reason}."
            )

    odd = [each for each in odd_cells(fitted, rows, columns) if len(each[1])]
    unread = {j: len(own) for j, own, cause in odd if cause == UNREADABLE}
    changed = _by_name(changes, names, unread, columns, n_rows)
    notes += [
        f"predict would refuse this batch for {as_name(names[j])}, which counts as "
        "blank here."
        for j, count in unread.items()
        if 2 * count > n_rows
    ]
    pieces = map(feature_map.encode, feature_map.in_pieces(rows))
    outputs = np.concatenate(list(map(fitted.outputs, pieces)))
    if fitted.targets.is_classifier:
        decided = _decisions(model, fold, fitted, X, outputs, bool(unread))
        ahead = outlook.of_classifier(fitted, outputs, decided)
    else:
        ahead = outlook.of_regressor(fitted, fold, outputs)
    return Monitoring(
        drift_=[column.name for column in changed if column.matters],
        expected_error_=ahead.error,
        n_rows=n_rows,
        was_checked=bool(summary.coverage.columns),
        changed=changed,
        sentences=ahead.sentences + notes,
        cells=_cells(odd, names, X, origins),
        library=Library.of(X),
    )


def _by_name(
    changes: list[Change],
    names: list[Any],
    unread: dict[int, int],
    columns: list[Column],
    n_rows: int,
) -> list[ChangedColumn]:
    """A pipeline may make several columns of one. The most telling speaks for all."""
    changed: dict[Any, ChangedColumn] = {}
    for change in changes:
        found, j = change.findings[0], change.column
        words = f"{found.detail} in {percent(found.rows / n_rows)} of the rows"
        if found.kind in ("blank", "more blanks") and 2 * unread.get(j, 0) > found.rows:
            example = one_line(next(iter(columns[j].odd)), 40)
            share = percent(unread[j] / n_rows)
            words = f'cannot be read in {share} of the rows, as in "{example}"'
        changed.setdefault(
            names[j], ChangedColumn(names[j], words, change.effect, change.matters)
        )
    return list(changed.values())


def _decisions(
    wrapped: Any,
    fold: Unwrapped,
    model: FittedModel,
    X: Any,
    outputs: NDArray,
    has_unread: bool,
) -> NDArray:
    """Return the position of each row's answer, or each label's answer."""
    targets = model.targets
    if fold.calibrator and not has_unread:
        answers = np.asarray(wrapped.predict(X))
    else:
        threshold = None if fold.calibrator else predictor_of(wrapped).threshold
        answers = targets.predictions(outputs, threshold.logit_cut if threshold else 0)
    return (
        answers if targets.multilabel else positions_among(targets.classes, answers)[0]
    )


def _cells(
    odd: list[tuple[int, NDArray, str]], names: list[Any], X: Any, origins: Origins
) -> dict[str, list[Any]]:
    """Return the columns of `to_frame`, with rows by position."""
    lines: dict[tuple[int, Any], tuple[Any, str]] = {}
    for j, rows, cause in odd:
        place = int(origins.places[j])
        cells = (
            cells_at(origins.inputs, rows, j) if place < 0 else cells_at(X, rows, place)
        )
        for row, cell in zip(rows.tolist(), cells, strict=True):
            lines.setdefault((row, names[j]), (cell, cause))
    ordered = sorted(lines, key=lambda place: place[0])
    return {
        "row": [row for row, _ in ordered],
        "column": [name for _, name in ordered],
        "recorded": [lines[place][0] for place in ordered],
        "cause": [lines[place][1] for place in ordered],
    }
