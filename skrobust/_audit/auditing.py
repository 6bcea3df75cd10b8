"""The audit of y, from a user's table to its result."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.utils import check_consistent_length, check_random_state
from tqdm.auto import tqdm

from skrobust._audit.cell_table import CellTable, replaced
from skrobust._audit.derived import find_derived, with_formulas, without_derived
from skrobust._audit.held_out import HeldOut, as_rows, held_out, take
from skrobust._audit.labels import are_class_numbers, judge_labels, with_spellings
from skrobust._audit.recorded import Recorded, are_tags, split_targets
from skrobust._audit.result import TOTALS, Audit, Judged
from skrobust._audit.targets import judge_targets
from skrobust._estimators.classifier import WDROClassifier
from skrobust._estimators.regressor import RobustMLPRegressor
from skrobust._model.uncertainty.label_noise import WORTH_A_LOOK
from skrobust._table.reading import is_frame
from skrobust._table.related.groups import group_keys, numbered
from skrobust._table.settle.mistakes import row_of_totals

# A wider X is no table for a person to look at, or to have worked out a column of.
_MOST_COLUMNS = 1000


def audit(
    X: Any,
    y: ArrayLike,
    *,
    estimator: Any = None,
    groups: ArrayLike | None = None,
    column_kinds: Mapping[Any, str] | None = None,
    random_state: Any = None,
) -> Audit:
    """Find the rows of a table whose target or label is probably wrong.

    Each row is judged by a model that has seen neither it nor its copies. With this
    package's default estimators that takes one fit, as each member is blind to a fold.
    Any other estimator, and a table of under 50 distinct rows, takes five.

    Parameters
    ----------
    X : {DataFrame, array-like, sparse matrix} of shape (n_samples, n_features)
        The other columns, raw as :class:`RobustMLPRegressor` takes them, or whatever
        `estimator` takes.
    y : array-like of shape (n_samples,) or (n_samples, n_columns)
        The targets or labels to check. A blank is not judged, but gets a suggestion.
        Each of up to 200 columns, such as tags, is judged by fits of its own.
    estimator : regressor or classifier, default=None
        It is cloned. A classifier needs `predict_proba`. By default floats, and
        integers with over 20 distinct values, get a :class:`RobustMLPRegressor`, and
        anything else a :class:`WDROClassifier`. So do integers that prove to number
        classes.
    groups : array-like of shape (n_samples,), default=None
        Rows of one group, such as a patient's, do not vouch for each other.
    column_kinds : dict or None, default=None
        How columns of X are read, as in :class:`RobustMLPRegressor`. With an
        `estimator`, set it there instead.
    random_state : int, RandomState instance or None, default=None
        Seeds the folds and the default estimator.

    Returns
    -------
    audit : Audit
        Print it for a summary.

    See Also
    --------
    audit_table : Judges the cells of every column.

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn.linear_model import HuberRegressor
    >>> from skrobust import audit
    >>> area = np.arange(40.0, 140.0)
    >>> price = np.round(30 * area + 50 * np.sin(area))
    >>> price[7] *= 10
    >>> found = audit(area[:, None], price, estimator=HuberRegressor(), random_state=0)
    >>> np.flatnonzero(found.flagged_), found.suggested_[7], found.causes_[7]
    (array([7]), np.float64(1416.0), 'a slipped decimal point')
    """
    columns, X = split_targets(y), as_rows(X)
    tags = are_tags(columns)
    recorded = [Recorded.read(column, estimator, tags) for column in columns]
    check_consistent_length(X, recorded[0].is_given)
    keys = group_keys(groups, len(recorded[0].is_given))
    seed = check_random_state(random_state).randint(2**31 - 1)
    if estimator is not None and column_kinds:
        raise ValueError(
            "column_kinds is for the default estimator. Set it on your own estimator."
        )
    shown = [X] if _is_table(X) else []
    table = CellTable.of(*(replaced(part, {}) for part in (*shown, *columns)))
    table = table.with_last_named("y", len(columns))

    parts, judged, names = [], [], table.names[-len(columns) :]
    pairs = list(zip(recorded, names, strict=True))
    for own, name in tqdm(pairs, desc="Auditing columns", delay=10, leave=False):
        arrays, about = _audit_column(X, own, name, estimator, keys, column_kinds, seed)
        parts.append(arrays)
        judged.append(about)
    scores, suggested, causes, values = map(_side_by_side, zip(*parts, strict=True))
    can_tell = all(about.can_tell for about in judged)
    return Audit(
        scores_=scores,
        flagged_=scores > WORTH_A_LOOK,
        suggested_=suggested,
        causes_=causes,
        recorded_=values,
        wrong_share_=float(np.nanmean(scores)) if can_tell else np.nan,
        table=table,
        judged=tuple(judged),
    )


def _audit_column(
    X: Any,
    recorded: Recorded,
    name: object,
    estimator: Any,
    keys: NDArray | None,
    column_kinds: Mapping[Any, str] | None,
    seed: int,
) -> tuple[tuple[NDArray, ...], Judged]:
    """Return each row's score, suggestion, cause and recorded value."""
    blank = np.array(None if recorded.are_labels else np.nan)
    as_recorded = _in_row_order(recorded.is_given, recorded.as_written, blank)
    total = None if recorded.are_labels else row_of_totals(recorded.values[:, None], [])
    rows = np.flatnonzero(recorded.is_given)
    if total is not None:
        recorded, total = recorded.without(total), int(rows[total])
        rows = np.flatnonzero(recorded.is_given)
    is_given, y = recorded.is_given, recorded.values
    X_given = X if is_given.all() else take(X, rows)
    derived = []
    if _is_table(X) and not recorded.are_labels:
        derived = find_derived(X_given, y, name)
    evidence = without_derived(X, derived)

    def fit(are_labels: bool) -> tuple[Any, HeldOut]:
        default = WDROClassifier if are_labels else RobustMLPRegressor
        model = default(random_state=seed, column_kinds=column_kinds)
        model = model if estimator is None else estimator
        return model, held_out(
            model,
            evidence if is_given.all() else take(evidence, rows),
            y,
            None if is_given.all() else take(evidence, np.flatnonzero(~is_given)),
            None if keys is None else numbered(keys[is_given]),
            np.random.default_rng(seed),
        )

    are_labels, reason = recorded.are_labels, recorded.reason
    model, unseen = fit(are_labels)
    if recorded.may_be_classes and total is None and are_class_numbers(unseen, y):
        are_labels, reason = (
            True,
            "close values of y have no more in common than others",
        )
        y, blank = y.astype(np.int64), np.array(None)
        as_recorded = _in_row_order(is_given, y, blank)
        model, unseen = fit(are_labels)
    if are_labels:
        verdicts = judge_labels(unseen, y)
        if (is_respelled := recorded.as_written != y).any():
            verdicts = with_spellings(verdicts, y, is_respelled)
    else:
        verdicts = with_formulas(judge_targets(unseen, y), X_given, y, derived)

    scores = _in_row_order(is_given, verdicts.chances, np.nan)
    suggested = _in_row_order(is_given, verdicts.suggested, verdicts.for_blanks)
    causes = _in_row_order(is_given, verdicts.causes, "")
    if total is not None:
        scores[total], suggested[total], causes[total] = 1, np.nan, TOTALS
    return (scores, suggested, causes, as_recorded), Judged(
        method=f"{type(model).__name__}, as {reason}",
        predictions=None
        if are_labels
        else _in_row_order(is_given, unseen.outputs, blank),
        wrong_share=float(np.nanmean(scores)),
        most_wrong=verdicts.most_wrong,
        remarks=tuple(
            each._replace(rows=tuple(rows[list(each.rows)].tolist()))
            for each in verdicts.remarks
        ),
    )


def _is_table(X: Any) -> bool:
    is_dense = is_frame(X) or (isinstance(X, np.ndarray) and X.ndim == 2)
    return is_dense and 0 < X.shape[1] <= _MOST_COLUMNS


def _side_by_side(columns: tuple[NDArray, ...]) -> NDArray:
    if len(columns) == 1:
        return columns[0]
    # NumPy would make floats of classes beside amounts.
    is_mixed = len({column.dtype for column in columns}) > 1
    return np.stack(columns, axis=1, dtype=object if is_mixed else None)


def _in_row_order(is_given: NDArray, judged: NDArray, blanks: Any) -> NDArray:
    if is_given.all():
        return judged
    values = np.empty(len(is_given), np.result_type(judged, np.asarray(blanks)))
    values[is_given], values[~is_given] = judged, blanks
    return values
