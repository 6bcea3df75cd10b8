"""Class labels, and their weights."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from sklearn.utils import assert_all_finite, check_array, column_or_1d
from sklearn.utils.multiclass import check_classification_targets, is_multilabel

from skrobust._checks import brief
from skrobust._table.validation import refuse_blank_targets, with_nan_for_blanks

MAX_CLASSES = 10_000
# Up to here, even a class for each row trains quickly, and may be meant.
_CLASSES_BEYOND_DOUBT = 1000


def check_labels(y: Any, for_new_model: bool = False) -> NDArray:
    """Return a vector of labels or, for several labels a row, a matrix of 0 and 1."""
    # `check_array` would turn nullable integers and booleans into floats.
    y = y.toarray() if sparse.issparse(y) else with_nan_for_blanks(np.asarray(y))
    y = check_array(
        y, ensure_2d=False, dtype=None, ensure_all_finite=False, input_name="y"
    )
    refuse_blank_targets(y != y)
    assert_all_finite(y, input_name="y")
    if y.dtype.kind == "O":
        refuse_blank_targets(np.equal(y, np.array(None)))
        if not any(isinstance(label, str) for label in y.flat):
            y = np.array(y.tolist())
        elif not all(isinstance(label, str) for label in y.flat):
            raise ValueError("y mixes text and numbers. Convert it with astype(str).")
    if y.ndim == 2 and y.shape[1] > 1:
        if not (is_multilabel(y) and np.isin(y, [0, 1]).all()):
            raise ValueError(
                "A y with several columns must hold only 0 and 1, one column a label."
            )
        return y
    y = column_or_1d(y, warn=True)
    if for_new_model and (y.dtype.kind != "f" or not (y % 1).any()):
        check_class_count(len(set(y.tolist())), len(y))
    check_classification_targets(y)
    return y


def check_class_count(n_classes: int, n_rows: int | None = None) -> None:
    """Refuse labels that are more likely IDs or amounts than classes."""
    mostly_alone = n_rows and n_classes > max(n_rows / 2, _CLASSES_BEYOND_DOUBT)
    if mostly_alone or n_classes > MAX_CLASSES:
        rows = f" in {n_rows:,} rows" if n_rows else ""
        raise ValueError(
            f"y has {n_classes:,} classes{rows}, so it may be an ID or a regression "
            f"target, which RobustMLPRegressor takes. The limit is {MAX_CLASSES:,} "
            f"classes and, past {_CLASSES_BEYOND_DOUBT:,}, one for every two rows."
        )


def are_wrong(predicted: NDArray, labels: NDArray) -> NDArray:
    """With several labels, a row is wrong if any of them is."""
    return (predicted != labels).reshape(len(labels), -1).any(axis=1)


def class_weights(
    class_weight: Any, classes: NDArray, index: NDArray, weight: NDArray | None
) -> NDArray:
    """Return one weight a class, from "balanced" or a dict."""
    if class_weight == "balanced":
        totals = np.bincount(index, weight, minlength=len(classes))
        equal_share = totals.sum() / np.count_nonzero(totals)
        return equal_share / np.where(totals > 0, totals, equal_share)
    labels = dict.fromkeys(classes.tolist())
    unknown = [label for label in class_weight if label not in labels]
    # A fold of a cross-validation may lack a class, but then none is left over.
    if unknown and any(label not in class_weight for label in labels):
        raise ValueError(
            f"class_weight names {brief(unknown)}, but the classes are "
            f"{brief(list(labels))}."
        )
    weights = [class_weight.get(label, 1.0) for label in labels]
    return check_array(
        weights,
        ensure_2d=False,
        dtype=float,
        ensure_non_negative=True,
        input_name="class_weight",
    )
