"""Steps on a CUDA device, recorded once as a graph and then replayed.

A step is scores of small kernels, and launching each takes longer than running it.
"""

import threading
from collections import Counter
from dataclasses import dataclass
from functools import cache
from typing import Any

import torch
from torch import Tensor

from skrobust._training.objective import Objective
from skrobust._training.rows import Batch
from skrobust._training.step.gradients import Gradients
from skrobust._training.step.optimizers import ProjectedOptimizer, Rates

# cuBLAS and cuDNN choose their kernels and workspaces in these.
_STEPS_BEFORE_RECORDING = 2
# torch allows one recording at a time in a process.
_recording = threading.Lock()


@dataclass
class _Recording:
    """A graph, the tensors that it reads, and those that it writes."""

    graph: torch.cuda.CUDAGraph
    batch: Batch
    loss: Any
    output: Tensor
    penalty: Tensor | float


class Replay:
    """Compute the gradients and update the weights, as one launch.

    Python no longer runs in a replayed step, so the module and the loss must be ours,
    and no callback may change the optimizer's options.
    """

    def __init__(
        self, gradients: Gradients, optimizer: ProjectedOptimizer, objective: Objective
    ) -> None:
        self._gradients, self._optimizer = gradients, optimizer
        self._objective = objective
        values = optimizer.flat.values
        self._device = values.device
        self._rates = Rates(*values.new_zeros(len(Rates._fields)))
        self._last_rates: tuple[Any, ...] = (None,) * len(Rates._fields)
        self._recordings: dict[Any, _Recording] = {}
        self._counts: Counter[Any] = Counter()
        self._pool = torch.cuda.graph_pool_handle()

    def __call__(self, batch: Batch, times: int) -> tuple[Tensor, Tensor | float]:
        rates, loss = self._optimizer.advance(), self._objective.in_force
        for tensor, rate, last in zip(
            self._rates, rates, self._last_rates, strict=True
        ):
            if rate != last:
                tensor.fill_(rate)
        self._last_rates = rates
        fixed = (value for value in vars(loss).values() if not torch.is_tensor(value))
        kind = len(batch.X), times, type(loss), *fixed
        if (recording := self._recordings.get(kind)) is None:
            self._counts[kind] += 1
            if self._counts[kind] <= _STEPS_BEFORE_RECORDING:
                return self._aside(lambda: self._step(batch, times))
            recording = self._aside(lambda: self._record(batch, times))
            self._recordings[kind] = recording
        for recorded, tensor in zip(recording.batch, batch, strict=True):
            if tensor is not None:
                recorded.copy_(tensor)
        if loss is not recording.loss:
            self._follow(recording, loss)
        recording.graph.replay()
        return recording.output.clone(), recording.penalty

    def close(self) -> None:
        """Hand the graphs' memory back, which torch would keep for them alone."""
        with _recording:
            if self._recordings:
                self._recordings.clear()
                torch.cuda.empty_cache()

    def _step(self, batch: Batch, times: int) -> tuple[Tensor, Tensor | float]:
        results = self._gradients(batch, times)
        self._optimizer.apply(self._rates)
        return results

    def _record(self, batch: Batch, times: int) -> _Recording:
        graph = torch.cuda.CUDAGraph()
        parts: Any = (None if part is None else part.clone() for part in batch)
        batch = Batch(*parts)
        graph.capture_begin(self._pool, capture_error_mode="thread_local")
        try:
            results = self._step(batch, times)
        finally:
            graph.capture_end()
        return _Recording(graph, batch, self._objective.in_force, *results)

    @staticmethod
    def _follow(recording: _Recording, loss: Any) -> None:
        """Give the graph a threshold that has moved since it was recorded."""
        for name, value in vars(loss).items():
            if torch.is_tensor(value):
                getattr(recording.loss, name).copy_(value)

    def _aside(self, work: Any) -> Any:
        """Run on another stream than the default one, which cannot be recorded."""
        main = torch.cuda.current_stream(self._device)
        side = _side_stream(self._device, threading.get_ident())
        with _recording, torch.cuda.stream(side):
            side.wait_stream(main)
            result = work()
            main.wait_stream(side)
        return result


@cache
def _side_stream(device: torch.device, thread: int) -> torch.cuda.Stream:
    """One for each thread, since cuBLAS keeps a workspace for every stream."""
    return torch.cuda.Stream(device)
