"""The kernel's one entry point: some steps of one member."""

from typing import NamedTuple

from numpy.typing import NDArray

from skrobust._fit.backends.kernel.algebra import clear, gather
from skrobust._fit.backends.kernel.batches import Noise, augment, fetch, look_up, mix
from skrobust._fit.backends.kernel.blas import matrix
from skrobust._fit.backends.kernel.layers import LINEAR, Net, backward, collect, forward
from skrobust._fit.backends.kernel.layout import (
    BIASES,
    FAN_IN,
    UNITS,
    WEIGHTS,
    WIDTH,
    Batch,
    Work,
)
from skrobust._fit.backends.kernel.lookup import Data, Knots, Lists
from skrobust._fit.backends.kernel.losses import Criterion, add_curvature, evaluate
from skrobust._fit.backends.kernel.penalty import (
    Penalty,
    input_gradients,
    look_up_tangents,
    to_tangents,
)
from skrobust._fit.backends.kernel.update import Member, Rule, review_inputs, update
from skrobust._fit.input_rates import STEPS_BETWEEN_RATES

#: The columns of `Results.records`. The first three are sums over a step's rows.
LOSS, WEIGHT, PENALTY, SQUARES = range(4)


class Problem(NamedTuple):
    """What stays the same throughout a stage."""

    data: Data
    knots: Knots
    tabulation: Lists
    transposed: Lists
    net: Net
    noise: Noise
    penalty: Penalty
    rule: Rule
    l2: float
    n_members: int


class Steps(NamedTuple):
    """Step i takes the rows of `order` between `bounds[i]` and the next bound."""

    order: NDArray
    bounds: NDArray
    criterion: Criterion
    #: For each step. Without them the steps only predict.
    rates: NDArray
    penalty_times: NDArray
    #: For each place in `order`, or empty without mixup.
    shares: NDArray
    partners: NDArray
    #: The optimizer's earlier steps.
    age: int


class Results(NamedTuple):
    """A member's own part of the steps, and where it writes."""

    #: For each row of the data, or empty if it trains on all.
    roles: NDArray
    seeds: NDArray
    records: NDArray
    #: For the last so many places in `order`.
    outputs: NDArray


def take_steps(
    problem: Problem,
    steps: Steps,
    first: int,
    end: int,
    member: Member,
    results: Results,
    batch: Batch,
    work: Work,
) -> None:
    data, knots, tabulation, transposed, net, noise, penalty, rule, l2, n_members = (
        problem
    )
    roles, seeds, records, kept_outputs = results
    layers, weights, room, spare = (
        net.layers,
        member.weights,
        len(batch.weights),
        work.spare,
    )
    first_width, width = layers[0, WIDTH], layers[-1, WIDTH]
    derived = layers[0, FAN_IN] * first_width
    table_end = layers[1, WEIGHTS] if len(layers) > 1 else layers[0, BIASES]
    last, n_outputs = layers[-1, UNITS] * room, batch.y.shape[1]
    learns, is_mixed = len(steps.rates) > 0, len(steps.shares) > 0
    # Not literals, for which Numba would compile each part once more.
    zero, n_knots = first - first, 2 * len(knots.columns)

    for step in range(first, end):
        low, high = steps.bounds[step], steps.bounds[step + 1]
        n_rows = fetch(
            data, steps.order, low, high, roles, not is_mixed, n_knots, batch
        )
        if learns:
            work.random_state[0] = seeds[step]
            augment(noise, batch.X, batch.weights, n_rows, work.random_state)
        if is_mixed:
            mix(batch, n_rows, steps.shares, steps.partners, noise.scale)
        look_up(knots, batch, n_rows)
        if learns or step == first:
            clear(weights, derived, table_end)
            n_sums = len(tabulation.targets)
            gather(tabulation, zero, n_sums, weights, weights, zero, first_width)
        forward(net, weights, batch, work, zero, n_rows)
        outputs = matrix(work.values, last, n_rows, width)
        for row in range(n_rows):
            place = batch.positions[row] - len(steps.order) + len(kept_outputs)
            for output in range(n_outputs if place >= 0 else 0):
                kept_outputs[place, output] = outputs[row, output]
        if not learns:
            continue

        # Each row's own gradient goes after the rows, and its share of the mean first.
        clear(work.deltas, last, last + 2 * n_rows * width)
        deltas = matrix(work.deltas, last, n_rows, width)
        gradients = matrix(work.deltas, last + n_rows * width, n_rows, width)
        evaluate(steps.criterion, outputs, batch.y, n_rows, gradients, spare)
        loss = mass = paid = 0.0
        for row in range(n_rows):
            weight = batch.weights[row] * batch.roles[row]
            loss, mass = loss + weight * spare[row], mass + weight
            batch.weights[row] = weight / (high - low)
            for output in range(n_outputs):
                share = batch.weights[row] / n_members
                deltas[row, output] = share * gradients[row, output]

        times = steps.penalty_times[step]
        is_penalised = times > 0 and penalty.strength > 0 and n_rows > 0
        n_all = 2 * n_rows if is_penalised else n_rows
        if is_penalised:
            backward(net, weights, work, room, n_rows, n_all, not is_penalised)
            input_gradients(knots, weights, batch, work, n_rows, first_width)
            factor = times / n_members
            paid = to_tangents(
                penalty, batch.X, batch.weights, n_rows, noise.scale, factor, spare
            )
            look_up_tangents(knots, batch, n_rows)
            forward(net, weights, batch, work, n_rows, n_all)
            directions = matrix(work.values, last + n_rows * width, n_rows, width)
            add_curvature(steps.criterion, batch.y, n_rows, directions, deltas)
        is_bent = is_penalised and net.activation != LINEAR
        backward(net, weights, work, room, zero, n_rows, is_bent)
        gradient = work.gradient
        clear(gradient, derived, table_end)
        collect(net, batch, work, n_rows, n_all)
        n_sums = len(transposed.targets)
        gather(transposed, zero, n_sums, gradient, gradient, zero, first_width)

        age, rate = steps.age + step + 1, steps.rates[step]
        if age % STEPS_BETWEEN_RATES == 1:
            review_inputs(rule, member, first_width, rate, spare)
        own_l2 = l2 / (n_members * (high - low))
        squares = update(rule, member, layers, gradient, rate, own_l2, n_members, age)
        records[step, LOSS], records[step, WEIGHT] = loss, mass
        records[step, PENALTY] = paid * n_members * (high - low)
        records[step, SQUARES] = squares
