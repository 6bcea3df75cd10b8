"""The built-in losses with their first two derivatives, one number at a time."""

import math
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from skrobust._arrays import to_array
from skrobust._fit.backends.kernel.algebra import expm1
from skrobust._fit.backends.kernel.compiling import compiled
from skrobust._fit.backends.kernel.vectors import lanes, load, store
from skrobust._fit.perturbation import Perturbation
from skrobust._loss import regression
from skrobust._loss.base import Loss
from skrobust._loss.classification import CrossEntropyLoss

SQUARED, ABSOLUTE, QUANTILE, HUBER, CAUCHY, TUKEY, TWEEDIE, BINARY, SOFTMAX = range(9)
#: Each loss's kind, and the field that holds its parameter.
KINDS: dict[type, tuple[int, str]] = {
    regression.SquaredLoss: (SQUARED, ""),
    regression.AbsoluteLoss: (ABSOLUTE, ""),
    regression.QuantileLoss: (QUANTILE, "quantile"),
    regression.HuberLoss: (HUBER, "scale"),
    regression.CauchyLoss: (CAUCHY, "scale"),
    regression.TukeyLoss: (TUKEY, "scale"),
    regression.PoissonLoss: (TWEEDIE, ""),
    regression.TweedieLoss: (TWEEDIE, "power"),
    CrossEntropyLoss: (BINARY, "q"),
}


class Criterion(NamedTuple):
    kind: int
    #: One for each output.
    parameters: NDArray
    #: A target becomes `offset` plus `kept` times itself.
    kept: float
    offset: float

    @classmethod
    def of(cls, loss: Loss, n_outputs: int, perturbation: Perturbation) -> Self:
        kind, name = KINDS[type(loss)]
        given: Any = loss
        if kind == BINARY and n_outputs > 1 and not given.multilabel:
            kind = SOFTMAX
        parameters = np.full(n_outputs, to_array(getattr(loss, name, 1)), np.float64)
        share = perturbation.label_smoothing
        return cls(kind, parameters, 1.0 - share, share / perturbation.n_answers)


@compiled
def evaluate(
    criterion: Criterion,
    outputs: NDArray,
    y: NDArray,
    n_rows: int,
    gradients: NDArray,
    losses: NDArray,
) -> None:
    """Store each row's loss and its gradient. `y` is left ready for `add_curvature`.

    That takes the targets and, after them, the second derivatives or the probabilities.
    """
    kind, parameters, kept, offset = criterion
    n_outputs = y.shape[1]
    for row in range(n_rows):
        for output in range(n_outputs):
            y[row, output] = offset + kept * y[row, output]
    if kind == SOFTMAX:
        _softmax(outputs, y, n_rows, parameters[0], gradients, losses)
        return
    for row in range(n_rows):
        loss = 0.0
        for output in range(n_outputs):
            own, target = np.float64(outputs[row, output]), np.float64(y[row, output])
            value, slope, bend = _entry(kind, own, target, parameters[output])
            loss += value
            gradients[row, output], y[n_rows + row, output] = slope, bend
        losses[row] = loss


@compiled
def add_curvature(
    criterion: Criterion, y: NDArray, n_rows: int, directions: NDArray, out: NDArray
) -> None:
    """Add the derivative of each row's gradient along its direction."""
    n_outputs, q = y.shape[1], criterion.parameters[0]
    for row in range(n_rows):
        own = n_rows + row
        if criterion.kind != SOFTMAX:
            for output in range(n_outputs):
                out[row, output] += y[own, output] * directions[row, output]
            continue
        # Here the targets have become their pulls.
        mean = pull = change = 0.0
        for output in range(n_outputs):
            mean += y[own, output] * directions[row, output]
            pull += y[row, output]
            change += y[row, output] * directions[row, output]
        change = q * (change - pull * mean)
        for output in range(n_outputs):
            step = directions[row, output] - mean
            bend = y[own, output] * (change + pull * step) - q * y[row, output] * step
            out[row, output] += bend


@compiled
def _softmax(
    logits: NDArray,
    y: NDArray,
    n_rows: int,
    q: float,
    gradients: NDArray,
    losses: NDArray,
) -> None:
    n_classes, width = np.uint64(y.shape[1]), logits.shape[1]
    for row in range(n_rows):
        top = logits[row, 0]
        for label in range(n_classes):
            top = max(top, logits[row, label])
        losses[row] = top
        for at in range(row * width, (row + 1) * width, lanes(logits)):
            store(gradients, at, 1 + expm1(load(logits, at) - top))
    for row in range(n_rows):
        mass = loss = pull = 0.0
        for label in range(n_classes):
            mass += gradients[row, label]
        shift = losses[row] + math.log(mass)
        for label in range(n_classes):
            target = y[row, label]
            if target != 0:
                value, fading = _of_log(logits[row, label] - shift, q)
                loss, pull = loss + target * value, pull + target * fading
                y[row, label] = target * fading
        for label in range(n_classes):
            chance = y[n_rows + row, label] = gradients[row, label] * (1 / mass)
            gradients[row, label] = pull * chance - y[row, label]
        for label in range(n_classes, np.uint64(width)):
            gradients[row, label] = 0
        losses[row] = loss


@compiled
def _of_log(log_probability: float, q: float) -> tuple[float, float]:
    """Return a label's loss, and the q-th power of its probability."""
    if q == 0:
        return -log_probability, 1.0
    change = math.expm1(q * log_probability)
    return -change / q, 1 + change


@compiled
def _entry(kind: int, output: float, y: float, k: float) -> tuple[float, float, float]:
    error = output - y
    if kind == CAUCHY:
        ratio = min(abs(error / k), 1e150)
        fading = 1 / (1 + ratio * ratio)
        value = math.log1p(ratio * ratio) * k * k / 2
        return value, error * fading, fading * (2 * fading - 1)
    if kind == BINARY:
        odds = math.exp(-abs(output))
        rest, likelier = math.log1p(odds), 1 / (1 + odds)
        p, not_p = likelier, odds * likelier
        if output < 0:
            p, not_p = not_p, p
        if_yes, yes = _of_log(min(output, 0.0) - rest, k)
        if_no, no = _of_log(min(-output, 0.0) - rest, k)
        yes, no = y * yes, (1 - y) * no
        bend = (yes + no) * p * not_p - k * (no * p * p + yes * not_p * not_p)
        return y * if_yes + (1 - y) * if_no, no * p - yes * not_p, bend
    if kind in (ABSOLUTE, QUANTILE):
        slope = 1.0 * (error > 0) - 1.0 * (error < 0)
        slope = slope if kind == ABSOLUTE else slope / 2 + 0.5 - k
        return slope * error, slope, 0.0
    if kind == HUBER:
        slope = min(max(error, -k), k)
        return slope * (error - slope / 2), slope, 1.0 * (abs(error) < k)
    if kind == TUKEY:
        v = min(error * error / (k * k), 1.0)
        value = v * (3 + v * (v - 3)) * k * k / 6
        return value, error * (1 - v) * (1 - v), (1 - v) * (1 - 5 * v)
    if kind == SQUARED:
        return error * error / 2, error, 1.0
    # Tweedie's deviance, as `TweedieLoss` writes it.
    excess, rest = output - math.log(y), 2 - k
    of_mean, of_target = math.exp(rest * output), y * math.exp((1 - k) * output)
    value = of_mean * _of_log(-excess, rest)[0]
    if y > 0:
        value -= y**rest * _of_log(-excess, k - 1)[0]
    return value, of_mean - of_target, rest * of_mean + (k - 1) * of_target
