"""The update of one member: descend, decay, limit, project, average.

The torch back end's `Optimizer` explains each rule.
"""

import math
from typing import NamedTuple

from numpy.typing import NDArray

from skrobust._fit.backends.kernel.compiling import compiled
from skrobust._fit.backends.kernel.layout import BIASES, FAN_IN, WEIGHTS, WIDTH
from skrobust._fit.backends.kernel.vectors import (
    if_above,
    lanes,
    load,
    store,
    total,
    zeros,
)
from skrobust._fit.input_rates import (
    LEAST_KEPT,
    RATE_LIMITS,
    STEPS_BETWEEN_RATES,
)


class Rule(NamedTuple):
    is_adam: bool
    #: For SGD, the momentum and then that of Nesterov's look ahead, or 0.
    beta_1: float
    beta_2: float
    epsilon: float
    weight_decay: float
    ema_decay: float
    #: Infinity, without a ball.
    radius: float
    has_biases: bool
    #: Each weight's least and greatest value. Empty if all are free.
    lows: NDArray
    highs: NDArray
    rate_power: float
    is_focused: bool
    lasso: float
    #: The group of each row of the first matrix.
    groups: NDArray
    #: Dead units' weights would decay into subnormal floats, which are slow.
    negligible: float


class Member(NamedTuple):
    weights: NDArray
    #: Adam's moments. SGD keeps its velocity in the first.
    mean: NDArray
    square: NDArray
    #: Empty without averaging.
    average: NDArray
    input_rates: NDArray


@compiled
def review_inputs(
    rule: Rule, member: Member, width: int, rate: float, spare: NDArray
) -> None:
    """Set each input's rate by its weights' norm, and take the group lasso's step."""
    weights, rates, groups = member.weights, member.input_rates, rule.groups
    n_rows, mean, largest = len(rates), 0.0, 1e-30
    for row in range(n_rows):
        spare[n_rows + row] = 0
    for row in range(n_rows):
        squares = zeros(weights)
        for at in range(row * width, (row + 1) * width, lanes(weights)):
            squares += load(weights, at) * load(weights, at)
        spare[n_rows + groups[row]] += total(squares)
        norm = spare[row] = math.sqrt(total(squares))
        mean, largest = mean + norm / n_rows, max(largest, norm)
    for row in range(n_rows):
        relative = min(max(spare[row] / (mean + 1e-30), RATE_LIMITS[0]), RATE_LIMITS[1])
        rates[row] = (
            spare[row] / largest if rule.is_focused else relative
        ) ** rule.rate_power
        if rule.lasso:
            norm = math.sqrt(spare[n_rows + groups[row]]) + 1e-30
            kept = max(1 - STEPS_BETWEEN_RATES * rate * rule.lasso / norm, LEAST_KEPT)
            for at in range(row * width, (row + 1) * width, lanes(weights)):
                store(weights, at, kept * load(weights, at))


@compiled
def update(
    rule: Rule,
    member: Member,
    layers: NDArray,
    gradient: NDArray,
    rate: float,
    l2: float,
    n_members: int,
    age: int,
) -> float:
    """Take the step, clear the gradient, and return the matrices' sum of squares."""
    weights, mean, square, average, input_rates = member
    beta_1, beta_2, lows, highs = rule.beta_1, rule.beta_2, rule.lows, rule.highs
    decayed, negligible = 1 - rate * rule.weight_decay, rule.negligible
    if rule.is_adam:
        unbiased = math.sqrt(1 - beta_2 ** float(age)) / (1 - beta_1 ** float(age))
        rate *= unbiased * (1 - beta_1) / math.sqrt(1 - beta_2)
    else:
        rate *= n_members
    epsilon, step = rule.epsilon / math.sqrt(1 - beta_2), lanes(weights)
    faint, all_squares = negligible * negligible, 0.0

    for part in range(len(layers) + rule.has_biases):
        is_matrix = part < len(layers)
        if is_matrix:
            start, n_rows = layers[part, WEIGHTS], layers[part, FAN_IN]
            width = layers[part, WIDTH]
        else:
            start, n_rows = layers[0, BIASES], 1
            width, l2, decayed = len(weights) - start, 0.0, 1.0
        squares = 0.0
        for row in range(n_rows):
            own_rate = rate * input_rates[row] if part == 0 else rate
            sums = zeros(weights)
            for at in range(start + row * width, start + (row + 1) * width, step):
                weight = load(weights, at)
                slope = load(gradient, at) + l2 * weight
                store(gradient, at, 0)
                if rule.is_adam:
                    first = beta_1 * load(mean, at) + slope
                    second = beta_2 * load(square, at) + slope * slope
                    second = if_above(faint, second, faint, second)
                    store(square, at, second)
                    move = own_rate * first / (math.sqrt(second) + epsilon)
                else:
                    first = beta_1 * load(mean, at) + own_rate * slope
                    move = own_rate * slope + beta_2 * first if beta_2 else first
                store(mean, at, if_above(faint, abs(first), 0, first))
                weight = decayed * weight - move
                if is_matrix and len(lows):
                    low, high = load(lows, at), load(highs, at)
                    weight = if_above(low, weight, low, weight)
                    weight = if_above(weight, high, high, weight)
                store(weights, at, if_above(negligible, abs(weight), 0, weight))
                sums += weight * weight
            squares += total(sums)
        if is_matrix and squares > rule.radius * rule.radius:
            factor, squares = (
                rule.radius / math.sqrt(squares),
                rule.radius * rule.radius,
            )
            for at in range(start, start + n_rows * width, step):
                store(weights, at, factor * load(weights, at))
        all_squares += squares if is_matrix else 0.0

    kept = min(rule.ema_decay, age / (age + 9))
    for at in range(0, len(average), step):
        store(average, at, kept * load(average, at) + (1 - kept) * load(weights, at))
    return all_squares
