"""Hands the members' steps to the kernel, and keeps the stage's books in between."""

import math
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from skrobust._fit.backends.kernel import settings
from skrobust._fit.backends.kernel.compiling import entry_point
from skrobust._fit.backends.kernel.layout import Layout
from skrobust._fit.backends.kernel.lookup import Inputs, Lookup
from skrobust._fit.backends.kernel.losses import Criterion
from skrobust._fit.backends.kernel.memory import Members
from skrobust._fit.backends.kernel.steps import (
    Problem,
    Results,
    Steps,
    take_steps,
)
from skrobust._fit.plan import Plan
from skrobust._fit.rows import Outputs, Rows
from skrobust._fit.stages import Stage, Trained
from skrobust._fit.threads import WORTH_THREADS, Team, n_threads, one_blas_thread
from skrobust._model.fitted import FittedModel, Network
from skrobust._model.perceptron import Perceptron
from skrobust._table.sample import rows_per_block

_ROWS_PER_PASS = 256
# Python sees Ctrl-C only between calls. This much work takes a tenth of a second.
_WORK_PER_CALL = 2**30
# An update costs as much as this many rows.
_ROWS_PER_UPDATE = 16


class KernelBackend:
    device = "cpu"

    def __init__(
        self, plan: Plan, model: FittedModel, dtype: np.dtype, work: int, seed: int
    ) -> None:
        self._plan, self._model, self._dtype = plan, model, dtype
        self._rng, self._team = np.random.default_rng(seed), Team(1)
        self._is_for_blas = model.network.n_members == 1 and work >= WORTH_THREADS
        self._take_steps = entry_point(take_steps, dtype)
        self._inputs: dict[int, Inputs] = {}
        self._layouts: dict[tuple[int, int], Layout] = {}

    def prepare(self, network: Network) -> Perceptron:
        assert isinstance(network, Perceptron)
        return network.astype(self._dtype)

    @contextmanager
    def threads(self) -> Iterator[None]:
        """Give the cores to the members or, for one large network, to BLAS."""
        with ExitStack() as stack:
            if (n_members := self._model.network.n_members) > 1:
                size = min(n_threads(self._plan.n_jobs), n_members)
                self._team = stack.enter_context(Team(size))
            if not self._is_for_blas:
                stack.enter_context(one_blas_thread())
            yield

    def train(self, network: Network, rows: Rows, stage: Stage) -> Trained:
        assert isinstance(network, Perceptron)
        layout = self._layout(network, rows)
        members = Members(layout, network, stage)
        problem = settings.for_training(layout, network, rows, stage, self._rng)
        batch_size = stage.plan.batch_size_for(len(rows))
        rooms = [layout.room_for(batch_size) for _ in range(self._team.size)]
        roles = _by_member(rows, network.n_members)
        history: list[dict[str, Any]] = []
        stopped = False
        while not stopped and len(history) < stage.iterations:
            n_epochs = stage.epochs_ahead(len(rows))
            steps = _steps(stage, rows, n_epochs, network.n_outputs, members.age)
            n_steps, n_kept = len(steps.rates), len(rows) * stage.objective.adapts
            seeds = self._rng.integers(
                2**63, size=(len(roles), n_steps), dtype=np.uint64
            )
            records = np.zeros((len(roles), n_steps, 4))
            outputs = np.zeros((len(roles), n_kept, network.n_outputs), self._dtype)
            results = list(map(Results, roles, seeds, records, outputs))
            self._run(layout, problem, [steps] * len(roles), members, results, rooms)
            members.age += n_steps

            if stage.objective.adapts:
                stage.objective.observe(_observed(stage, rows, steps, outputs))
            validated = None
            if stage.validation is not None:
                validated = self.outputs(members.network(), stage.validation)
            for record in records.sum(axis=0).reshape(n_epochs, -1, 4):
                epoch = {
                    "batches": [{}],
                    "epoch": len(history) + 1,
                    "train_loss": _train_loss(record, problem, len(rows)),
                    "train_batch_count": len(record),
                }
                history.append(epoch)
                stopped = stage.end_epoch(epoch, len(rows), validated, members.network)
        stage.end(history, stopped)
        return Trained(members.network(), history, members.memory(), {})

    def outputs(self, network: Network, rows: Rows) -> Outputs:
        assert isinstance(network, Perceptron)
        pieces = []
        size = rows_per_block([network.n_members, network.n_outputs])
        for start in range(0, len(rows), size):
            index = rows.index[start : start + size]
            each = self._predict(network, rows, [index] * network.n_members)
            pieces.append(sum(map(np.multiply, network.member_shares.tolist(), each)))
        return rows.with_outputs(np.concatenate(pieces))

    def out_of_fold_outputs(self, network: Network, rows: Rows) -> Outputs:
        assert isinstance(network, Perceptron)
        held_out, member = rows.held_out()
        own = [member == index for index in range(network.n_members)]
        outputs = np.empty((len(member), network.n_outputs), self._dtype)
        indices = [held_out.index[mask] for mask in own]
        for mask, part in zip(own, self._predict(network, rows, indices), strict=True):
            outputs[mask] = part
        return held_out.with_outputs(outputs)

    def _predict(
        self, network: Perceptron, rows: Rows, indices: list[NDArray]
    ) -> list[NDArray]:
        """Return each member's outputs for its own rows."""
        layout, nothing = self._layout(network, rows), np.empty(0)
        problem = settings.for_predicting(layout, network)
        size = min(_ROWS_PER_PASS, rows_per_block([layout.lookup.inputs.n_dense]))
        size = min(size, max(map(len, indices)))
        criterion, no_places = Criterion(0, nothing, 1.0, 0.0), np.empty(0, np.int64)
        steps, results = [], []
        for index in indices:
            bounds = np.r_[0 : len(index) : size, len(index)].astype(np.int64)
            order = index.astype(np.int64)
            steps.append(
                Steps(
                    order, bounds, criterion, nothing, no_places, nothing, no_places, 0
                )
            )
            outputs = np.empty((len(index), network.n_outputs), self._dtype)
            unused = np.empty(0, np.float32), np.empty(0, np.uint64), np.empty((0, 4))
            results.append(Results(*unused, outputs))
        rooms = [layout.room_for(size) for _ in range(self._team.size)]
        self._run(layout, problem, steps, Members(layout, network), results, rooms)
        return [own.outputs for own in results]

    def _run(
        self,
        layout: Layout,
        problem: Problem,
        steps: list[Steps],
        members: Members,
        results: list[Results],
        rooms: list[Any],
    ) -> None:
        def work(thread: int, member: int, first: int, end: int) -> None:
            own = steps[member], first, end, members[member], results[member]
            self._take_steps(problem, *own, *rooms[thread])

        n_rows = len(rooms[0][0].positions) + _ROWS_PER_UPDATE
        per_call = math.ceil(_WORK_PER_CALL / (n_rows * layout.size))
        self._team.run(work, [len(own.bounds) - 1 for own in steps], per_call)

    def _layout(self, network: Perceptron, rows: Rows) -> Layout:
        if (inputs := self._inputs.get(id(rows.inputs))) is None:
            is_dense = settings.dense_inputs(self._plan, self._model, rows)
            inputs = self._inputs[id(rows.inputs)] = Inputs(rows, is_dense)
        # A layout keeps its network, and so the ramps keep their id.
        if (key := (id(inputs), id(network.ramps))) not in self._layouts:
            self._layouts[key] = Layout(network, Lookup(network, inputs))
        return self._layouts[key]


def _by_member(rows: Rows, n_members: int) -> NDArray:
    if rows.roles is None:
        return np.empty((n_members, 0), np.float32)
    return np.ascontiguousarray(rows.roles.T)


def _steps(stage: Stage, rows: Rows, n_epochs: int, n_outputs: int, age: int) -> Steps:
    """Draw the order of the rows, and mixup's pairs, as the torch back end does."""
    perturbation, n_rows = stage.plan.perturbation, len(rows)
    starts = np.arange(0, n_rows, stage.plan.batch_size_for(n_rows))
    orders = []
    pairs: list[tuple[NDArray, ...]] = []
    for _ in range(n_epochs):
        orders.append(stage.shuffled(rows).index)
        if perturbation.mixup:
            sizes = np.diff(starts, append=n_rows)
            pairs += [perturbation.pairs(size, stage.rng) for size in sizes]
    shares, partners = map(
        np.concatenate, zip(*pairs or [(np.empty(0),) * 2], strict=True)
    )
    bounds = np.append(
        n_rows * np.arange(n_epochs)[:, None] + starts, n_rows * n_epochs
    )
    rates, times = zip(*(stage.next_step() for _ in bounds[1:]), strict=True)
    return Steps(
        np.concatenate(orders, dtype=np.int64),
        bounds.astype(np.int64),
        Criterion.of(stage.objective.in_force, n_outputs, perturbation),
        np.array(rates, np.float64),
        np.array(times, np.int64),
        shares,
        partners.astype(np.int64),
        age,
    )


def _observed(stage: Stage, rows: Rows, steps: Steps, outputs: NDArray) -> Outputs:
    """Return the members' outputs in those of the last epoch's steps that count."""
    step = np.arange(len(rows)) // stage.plan.batch_size_for(len(rows))
    places = np.flatnonzero(step % stage.observed_every(len(rows)) == 0)
    index = steps.order[-len(rows) :][places]
    _, y, weight, _ = (
        replace(rows, index=index).labelled(None).for_members(len(outputs))
    )
    return Outputs(outputs.take(places, axis=1).reshape(y.shape), y, weight)


def _train_loss(records: NDArray, problem: Problem, n_rows: int) -> float:
    """`records` are an epoch's, summed over the members."""
    loss, weight, penalty, _ = records.sum(axis=0)
    l2_penalty = len(records) * problem.l2 / 2 * records[-1, -1]
    return float(loss / weight + (penalty + l2_penalty) / (n_rows * problem.n_members))
