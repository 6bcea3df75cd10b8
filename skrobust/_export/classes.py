"""From logits to probabilities and labels, as scikit-learn's wrappers go.

Isotonic curves give many rows the very same probability, which often ties with a
threshold or with another class's. So sums are taken in scikit-learn's order.
"""

from collections.abc import Callable
from functools import reduce
from operator import add

import numpy as np
from numpy.typing import NDArray

from skrobust._estimators.predictor import CalibratedFold, Calibration, Predictor
from skrobust._export.columns import ROWS
from skrobust._export.graph import STRING, Value, concatenate
from skrobust._model.fitted import FittedModel

# How far a logit may lie from `predict`'s, which scores free text in float32.
_ROUNDING, _ROUNDING_WITH_TEXT = 1e-11, 1e-6
# What scikit-learn's temperature scaling adds to a probability before its logarithm.
_LEAST_PROBABILITY = 1e-12

Logits = Callable[[FittedModel], Value]


def add_classes(predictor: Predictor, logits_of: Logits) -> None:
    """Add the outputs "label" and "probabilities"."""
    core, classes = predictor.core, predictor.classes
    shape: list[int | str] = [ROWS, len(classes)]
    if isinstance(core, Calibration):
        scores = probabilities = _calibrated(core, logits_of)
    elif core.targets.multilabel:
        logits = logits_of(core)
        logits.graph.output("label", (logits > 0).astype(np.int64), shape)
        logits.graph.output("probabilities", logits.logistic(), shape)
        return
    else:
        scores = logits_of(core)
        if core.targets.n_outputs == 1:
            # The first class's logit is 0, but must be NaN in a row that is refused.
            scores = concatenate([scores * 0, scores], 1).columns(0, len(classes))
        probabilities = scores.op("Softmax", axis=1)

    if (threshold := predictor.threshold) is None:
        chosen = scores.op("ArgMax", dtype=np.int64, axis=1, keepdims=False)
    else:
        # A threshold is often one row's own score, and that row must still reach it.
        level, positive, slack = threshold.level, threshold.positive, 0.0
        if not _has_plateaus(predictor):
            slack = _rounding(predictor)
        if threshold.is_logit:
            score = scores.take(positive, axis=1) - scores.take(1 - positive, axis=1)
        else:
            score = probabilities.take(positive, axis=1)
            slack *= level * (1 - level) if 0 < level < 1 else 0
        reaches = (score >= level - slack).astype(np.int64)
        chosen = reaches.like([1 - positive, positive]).take(reaches)

    graph = scores.graph
    if classes.dtype.kind == "O":
        classes = np.array(classes.tolist())
    if classes.dtype.kind not in "biuf":
        classes = classes.astype(str).astype(STRING)
    graph.output("label", graph.constant(classes).take(chosen), [ROWS])
    graph.output("probabilities", probabilities, shape)


def _calibrated(calibration: Calibration, logits_of: Logits) -> Value:
    folds = calibration.folds
    each = (_of_fold(fold, calibration.classes, logits_of) for fold in folds)
    return reduce(add, each) / len(folds)


def _of_fold(fold: CalibratedFold, classes: NDArray, logits_of: Logits) -> Value:
    """Return one fold's probabilities, with a column for each of the `classes`."""
    core = fold.predictor.core
    if isinstance(core, Calibration):  # It has no logits, so its probabilities serve.
        scores = _calibrated(core, logits_of)
        if fold.method == "temperature":
            scores = (scores + _LEAST_PROBABILITY).op("Log")
        elif len(core.classes) == 2:
            scores = scores.columns(1)
    else:
        scores = logits_of(core)
        if fold.method == "temperature" and core.targets.n_outputs == 1:
            scores = concatenate([scores.op("Neg"), scores], 1)
    if fold.method == "temperature":
        return (scores * fold.curves[0][0]).op("Softmax", axis=1)

    # A fold may lack a rare class, whose probability is then 0.
    places = np.searchsorted(classes, fold.predictor.classes).tolist()
    columns, rounding = {}, _rounding(fold.predictor)
    for index, (place, curve) in enumerate(zip(places, fold.curves, strict=False)):
        score = scores.columns(index, index + 1)
        if fold.method == "sigmoid":
            columns[place] = (score * curve[0] + curve[1]).op("Neg").logistic()
        else:
            columns[place] = _interpolated(score, curve[0], curve[1], rounding)
    first = next(iter(columns.values()))
    if len(classes) == 2:
        return concatenate([first.like(1) - first, first], 1)
    zeros, total = first * 0, reduce(add, columns.values())
    shares = concatenate([columns.get(c, zeros) for c in range(len(classes))], 1)
    return (shares / total).replace(total.equals(0), 1 / len(classes))


def _interpolated(x: Value, knots: NDArray, heights: NDArray, rounding: float) -> Value:
    """Do `np.interp` for one column.

    The knots are scores of the calibrator's rows. When such a row comes again, rounding
    must not push it off the end of its plateau.
    """

    def count_reached(limits: NDArray) -> Value:
        return (x >= np.r_[limits, np.inf]).astype(np.int64).sum(1, keepdims=True)

    x = x.replace(x < knots[0], knots[0])
    x = x.replace(x > knots[-1], knots[-1])
    nearest = x.like(knots).take(count_reached((knots[:-1] + knots[1:]) / 2))
    x = x.replace((x - nearest).op("Abs") <= rounding, nearest)
    slopes = np.r_[np.diff(heights) / np.diff(knots), 0]
    piece = count_reached(knots[1:])
    start, height, slope = (x.like(v).take(piece) for v in (knots, heights, slopes))
    return (x - start) * slope + height


def _rounding(predictor: Predictor) -> float:
    cores = (each.core for each in predictor.nested())
    kinds = (c.feature_map.reader.kinds for c in cores if isinstance(c, FittedModel))
    return _ROUNDING_WITH_TEXT if any("text" in each for each in kinds) else _ROUNDING


def _has_plateaus(predictor: Predictor) -> bool:
    """These are exact, and one may lie a single bit below a threshold."""
    cores = (each.core for each in predictor.nested())
    return any(
        isinstance(core, Calibration) and core.folds[0].method == "isotonic"
        for core in cores
    )
