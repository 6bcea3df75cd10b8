"""The audit, from a user's table to its result."""

from collections.abc import Mapping
from typing import Any

import narwhals.stable.v1 as nw
import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.utils import check_consistent_length, check_random_state

from skrobust._audit.context import Context
from skrobust._audit.held_out import as_rows, held_out, take
from skrobust._audit.recorded import Recorded
from skrobust._audit.result import Audit
from skrobust._audit.verdicts import judge_labels, judge_targets, with_spellings
from skrobust._estimators.classifier import WDROClassifier
from skrobust._estimators.regressor import RobustMLPRegressor
from skrobust._model.uncertainty.label_noise import WORTH_A_LOOK
from skrobust._table.related.groups import group_keys, numbered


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
    y : array-like of shape (n_samples,)
        The targets or labels to check. A blank is not judged, but gets a suggestion.
    estimator : regressor or classifier, default=None
        It is cloned. A classifier needs `predict_proba`. By default floats, and
        integers with over 20 distinct values, get a :class:`RobustMLPRegressor`, and
        anything else a :class:`WDROClassifier`.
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
    recorded, X = Recorded.read(y, estimator), as_rows(X)
    is_given = recorded.is_given
    check_consistent_length(X, is_given)
    keys = group_keys(groups, len(is_given))
    seed = check_random_state(random_state).randint(2**31 - 1)
    if estimator is None:
        default = WDROClassifier if recorded.are_labels else RobustMLPRegressor
        estimator = default(random_state=seed, column_kinds=column_kinds)
    elif column_kinds:
        raise ValueError(
            "column_kinds is for the default estimator. Set it on your own estimator."
        )
    unseen = held_out(
        estimator,
        X if is_given.all() else take(X, np.flatnonzero(is_given)),
        recorded.values,
        None if is_given.all() else take(X, np.flatnonzero(~is_given)),
        None if keys is None else numbered(keys[is_given]),
        np.random.default_rng(seed),
    )
    judge = judge_labels if recorded.are_labels else judge_targets
    verdicts = judge(unseen, recorded.values)
    if (is_respelled := recorded.as_written != recorded.values).any():
        verdicts = with_spellings(verdicts, recorded.values, is_respelled)
    scores = _in_row_order(is_given, verdicts.chances, np.nan)
    flagged = scores > WORTH_A_LOOK
    blank, predictions = np.array(None), None
    if not recorded.are_labels:
        blank = np.array(np.nan)
        predictions = _in_row_order(is_given, unseen.outputs, blank)
    return Audit(
        scores_=scores,
        flagged_=flagged,
        suggested_=_in_row_order(is_given, verdicts.suggested, verdicts.for_blanks),
        causes_=_in_row_order(is_given, verdicts.causes, ""),
        recorded_=_in_row_order(is_given, recorded.as_written, blank),
        wrong_share_=float(verdicts.chances.mean()),
        context=Context.of(
            X,
            y if nw.dependencies.is_into_series(y) else None,
            worst=np.argsort(-scores, kind="stable")[: flagged.sum()],
            method=f"{type(estimator).__name__}, as {recorded.reason}",
            predictions=predictions,
        ),
    )


def _in_row_order(is_given: NDArray, judged: NDArray, blanks: Any) -> NDArray:
    if is_given.all():
        return judged
    values = np.empty(len(is_given), np.result_type(judged, np.asarray(blanks)))
    values[is_given], values[~is_given] = judged, blanks
    return values
