"""Class labels, and their weights."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from sklearn.utils import assert_all_finite, check_array, column_or_1d
from sklearn.utils.multiclass import check_classification_targets, is_multilabel

from skrobust._data.validation import refuse_blank_targets, with_nan_for_blanks


def check_labels(y: Any) -> NDArray:
    """Return a vector of labels or, for several labels a row, a matrix of 0 and 1."""
    y = y.toarray() if sparse.issparse(y) else with_nan_for_blanks(y)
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
    check_classification_targets(y)
    return y


def classes_of(labels: NDArray) -> NDArray:
    return np.arange(labels.shape[1]) if labels.ndim == 2 else np.unique(labels)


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
    unknown = [label for label in class_weight if label not in classes.tolist()]
    missing = [label for label in classes.tolist() if label not in class_weight]
    # A fold of a cross-validation may lack a class, but then none is left over.
    if unknown and missing:
        raise ValueError(
            f"class_weight names {unknown}, but the classes are {classes.tolist()}."
        )
    weights = [class_weight.get(label, 1.0) for label in classes.tolist()]
    return check_array(
        weights,
        ensure_2d=False,
        dtype=float,
        ensure_non_negative=True,
        input_name="class_weight",
    )
