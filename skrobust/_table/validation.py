"""Checks of the data that users pass."""

import sys
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import sparse
from sklearn.utils import (
    assert_all_finite,
    check_array,
    check_consistent_length,
    column_or_1d,
)
from sklearn.utils.multiclass import check_classification_targets, is_multilabel

from skrobust._checks import brief
from skrobust._table.parse.cells import Column, explained_overflow
from skrobust._table.sample import Matrix, Sample
from skrobust._table.settle.targets import read_amounts, read_labels, tidy_label

MAX_COLUMNS = 2**22
MAX_CLASSES = 10_000
# Up to here, even a class for each row trains quickly, and may be meant.
_CLASSES_BEYOND_DOUBT = 1000


@explained_overflow("X")
def check_features(X: Any, allow_blanks: bool) -> Matrix:
    """Return X as an array or CSR matrix, with NaN for each blank."""
    features = check_array(
        with_nan_for_blanks(X),
        accept_sparse="csr",
        dtype=(np.float64, np.float32, np.uint8),
        allow_nd=True,
        ensure_all_finite="allow-nan",
        input_name="X",
    )
    if features.shape[1] > MAX_COLUMNS:
        raise ValueError(
            f"X has {features.shape[1]:,} columns, and the limit is {MAX_COLUMNS:,}. "
            "Hash to fewer, or reduce them, as TruncatedSVD does."
        )
    if sparse.issparse(features):
        # Scaling is not additive, so a cell stored in parts must be summed first.
        features = sparse.csr_array(features, copy=not features.has_canonical_format)
        features.sum_duplicates()
    if not allow_blanks:
        refuse_blank_features(features)
    return features


def refuse_blank_features(features: Matrix) -> None:
    if np.isnan(features.min()):
        raise ValueError(
            "X contains NaN, which standardize=False would feed to the network. "
            "Impute the blanks first, or fit with standardize=True."
        )


@explained_overflow("y")
def check_numeric_target(y: Any) -> NDArray:
    """Return y as a finite float64 array of shape (n_rows, n_outputs)."""
    given = y if sparse.issparse(y) else np.asarray(y)
    # As a number, a blank date or duration would be the least integer.
    if given.dtype.kind in "mM":
        refuse_blank_targets(np.isnat(given))
    elif given.dtype.kind in "OU" and any(isinstance(c, str) for c in given.flat):
        cells = np.atleast_1d(given)
        columns = cells.reshape(len(cells), -1).T
        y = np.column_stack([read_amounts(Column("y", column)) for column in columns])
    y = check_array(
        with_nan_for_blanks(y),
        ensure_2d=False,
        dtype=np.float64,
        ensure_all_finite=False,
        input_name="y",
    )
    refuse_blank_targets(np.isnan(y))
    assert_all_finite(y, input_name="y")
    return y.reshape(len(y), -1)


def refuse_blank_targets(blank: NDArray) -> None:
    if blank.any():
        rows = np.unique(np.nonzero(blank)[0])
        raise ValueError(
            f"Input y contains NaN, NaT, None or a blank in {len(rows):,} of "
            f"{len(blank):,} rows, first at position {rows[0]}. Drop the rows without "
            "a target."
        )


def check_same_shape(prediction: NDArray, y: NDArray) -> None:
    """Refuse targets that would broadcast against their predictions."""
    if prediction.shape != y.shape:
        raise ValueError(
            f"y has {y.shape[0]} rows and {y.shape[1]} outputs, but the predictions "
            f"for X have {prediction.shape[0]} and {prediction.shape[1]}."
        )


def weighted_sample(X: Any, y: NDArray, sample_weight: Any, **splits: Any) -> Sample:
    """Check the weights and drop the rows of weight zero, which then touch nothing."""
    check_consistent_length(X, y)
    weight = check_weights(sample_weight, y)
    return Sample(X, y, weight, **splits).without_zero_weights()


def check_weights(sample_weight: ArrayLike | None, y: NDArray) -> NDArray | None:
    if sample_weight is None:
        return None
    weight = check_array(
        np.full(len(y), sample_weight) if np.isscalar(sample_weight) else sample_weight,
        ensure_2d=False,
        dtype=np.float64,
        ensure_non_negative=True,
        input_name="sample_weight",
    )
    if weight.shape != (len(y),):
        raise ValueError(
            f"sample_weight must have shape {(len(y),)}, got {weight.shape}."
        )
    if not weight.any():
        raise ValueError("sample_weight is zero for every row.")
    return weight


def with_nan_for_blanks(table: Any) -> Any:
    """Replace `pandas.NA` among Python objects, where `check_array` stops at it."""
    pandas = sys.modules.get("pandas")
    if pandas and isinstance(table, (np.ndarray, pandas.Series, pandas.DataFrame)):
        dtypes = table.dtypes if isinstance(table, pandas.DataFrame) else [table.dtype]
        if any(dtype.kind == "O" for dtype in dtypes):
            cells = np.asarray(table, dtype=object)
            return np.where(pandas.isna(cells), np.nan, cells)
    return table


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
    if y.dtype.kind in "OU":
        blanks = [label for label in set(y.tolist()) if not tidy_label(label)]
        refuse_blank_targets(np.isin(y, blanks))
        y = read_labels(y) if for_new_model else y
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
