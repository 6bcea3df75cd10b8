"""The epoch loop around a skorch net, without the stock loop's costs.

Batches are slices, losses are read back once an epoch, the history keeps no past
batches, and Ctrl-C reaches the caller.
"""

import copy
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from itertools import islice
from typing import Any

import numpy as np
import torch
from skorch.history import History
from skorch.utils import TeeGenerator
from torch import Tensor

from skrobust._arrays import cast_like, is_tensor, sent, to_array
from skrobust._fit.backends.torch import callbacks
from skrobust._fit.backends.torch.devices import (
    Resident,
    explained_out_of_memory,
    has_room,
)
from skrobust._fit.backends.torch.net import Criterion, RowsDataset, net_class
from skrobust._fit.backends.torch.optimizers import optimizer_for
from skrobust._fit.backends.torch.step import (
    Autograd,
    Dropout,
    TorchOptimizer,
    flatten,
)
from skrobust._fit.rows import Batch, Outputs, Rows
from skrobust._fit.stages import Stage, Trained
from skrobust._fit.threads import WORTH_THREADS, one_blas_thread, one_torch_thread
from skrobust._model.fitted import FittedModel, Network
from skrobust._model.module import checked_outputs
from skrobust._model.perceptron import Perceptron
from skrobust.nn._converting import module_of, perceptron_of

# The outputs of all rows would take rows times classes of memory.
_BATCHES_PER_LOSS = 32


class TorchBackend:
    """`last` holds the callbacks of the call that this one continues, if any."""

    def __init__(
        self,
        model: FittedModel,
        device: torch.device,
        dtype: np.dtype,
        work: int,
        noise_seed: int,
        last: callbacks.Copies | None,
    ) -> None:
        self.model, self.device, self.last, self._dtype = model, device, last, dtype
        self.generator = torch.Generator(device).manual_seed(noise_seed)
        self._resident: dict[int, Resident] = {}
        self._is_small = model.network.is_built_in and work < WORTH_THREADS

    @contextmanager
    def threads(self) -> Iterator[None]:
        with ExitStack() as stack:
            if self._is_small:
                stack.enter_context(one_blas_thread())
                stack.enter_context(one_torch_thread())
            yield

    @explained_out_of_memory()
    def prepare(self, network: Network) -> Network:
        if isinstance(network, Perceptron):
            return network.astype(self._dtype)
        if not any(p.requires_grad for p in network.module.parameters()):
            raise ValueError("The module has no parameters to train.")
        module = copy.deepcopy(network.module).to(self.device)
        return replace(network, module=module)

    @explained_out_of_memory()
    def train(self, network: Network, rows: Rows, stage: Stage) -> Trained:
        return Run(self, network, stage).train(rows)

    def outputs(self, network: Network, rows: Rows) -> Outputs:
        pieces = [network.outputs(batch.X) for batch in rows.batches()]
        return rows.with_outputs(np.concatenate(pieces))

    def out_of_fold_outputs(self, network: Network, rows: Rows) -> Outputs:
        assert isinstance(network, Perceptron)
        held_out, member = rows.held_out()
        outputs = np.empty((len(member), network.n_outputs), self._dtype)
        for own in np.unique(member):
            its_rows = held_out.take(member == own)
            outputs[member == own] = self.outputs(network.member(own), its_rows).output
        return held_out.with_outputs(outputs)

    def on_device(self, rows: Rows) -> Rows:
        """Send dense inputs once for all stages or, if too large, block by block."""
        inputs = rows.inputs
        if id(inputs) not in self._resident:
            is_dense = isinstance(inputs, np.ndarray) and self.device.type != "cpu"
            if not (is_dense and has_room(self.device, inputs.nbytes)):
                return rows
            self._resident[id(inputs)] = Resident(sent(inputs, self.device))
        return replace(rows, inputs=self._resident[id(inputs)])


class Run:
    """One stage, on a copy of the network."""

    def __init__(self, backend: TorchBackend, network: Network, stage: Stage) -> None:
        self._backend, self._network, self._stage = backend, network, stage
        plan = stage.plan
        self.module = copy.deepcopy(module_of(network))
        self.flat = flatten(self.module, network.n_members, backend.device)
        if plan.kind.dropout:
            module: Any = self.module
            module.dropout = Dropout(1 - plan.kind.dropout, backend.generator)
        self.optimizer = optimizer_for(self.flat, stage)
        self.net = net_class(backend.model.targets)(
            self.module,
            Criterion(stage.objective),
            lambda: TorchOptimizer(self.optimizer),
            backend.model.targets,
            lr=plan.learning_rate_init,
            max_epochs=stage.iterations,
            verbose=plan.verbose,
        ).initialize()
        self.gradients = Autograd(self.module, self.flat, self.net.criterion_)
        self._callbacks = plan.callbacks if stage.is_users else None
        #: Whether the events of each batch have a listener.
        self._is_watched = False
        self._trainable = [p.requires_grad for p in self.module.parameters()]
        scale = stage.objective.perturbation_scale
        self._scale = None if scale is None else cast_like(scale, self.flat.values)

    def train(self, rows: Rows) -> Trained:
        net, stage, validation = self.net, self._stage, self._stage.validation
        net.batch_size = stage.plan.batch_size_for(len(rows))
        events: dict[str, Any] = {
            "dataset_train": RowsDataset(rows),
            "dataset_valid": validation and RowsDataset(validation),
        }
        stopped, validated = False, None
        with callbacks.noting_ctrl_c(net.ctrl_c_presses_):
            n_earlier = self._begin(events["dataset_train"])
            for _ in range(stage.iterations):
                net.notify("on_epoch_begin", **events)
                if net.asked_to_stop_ and stage.steps:
                    net.history.pop()
                    break
                self._train_epoch(rows)
                if validation is not None:
                    validated = self.outputs(validation)
                epoch = net.history[-1]
                stopped = stage.end_epoch(epoch, len(rows), validated, self.snapshot)
                # Checkpoint reads an epoch's last batch. The others are not kept.
                epoch["batches"] = epoch["batches"] or [{}]
                net.notify("on_epoch_end", **events)
                del epoch["batches"][:-1]
                if stopped or net.asked_to_stop_:
                    break
            net.notify("on_train_end", X=events["dataset_train"], y=None)
        # A checkpoint may have taken the history back to an earlier call.
        epochs = net.history.to_list()
        stage.end(epochs[n_earlier:] or epochs[-1:], stopped or net.asked_to_stop_)
        memory = {
            name: to_array(value) if is_tensor(value) else value
            for name, value in self.optimizer.memory.items()
        }
        if not self._callbacks:
            return Trained(self.snapshot(), epochs, memory, {})
        rate = {}
        if not self._follows_schedule():
            rate = callbacks.rate_state(net.callbacks_, self.optimizer.options)
        copies = callbacks.Copies(list(self._callbacks), net.callbacks_)
        return Trained(self.snapshot(), epochs, memory, rate, copies)

    def snapshot(self) -> Network:
        if isinstance(self._network, Perceptron):
            own = perceptron_of(self.module)
            return replace(self._network, weights=own.weights, biases=own.biases)
        module = copy.deepcopy(self.module).eval()
        module.zero_grad()
        return replace(self._network, module=module)

    def batches(self, rows: Rows, size: int | None = None) -> Iterator[Batch]:
        def to_device(values: Any) -> Any:
            if isinstance(values, np.ndarray):
                return sent(values, self._backend.device, self.flat.values.dtype)
            return values.to(self.flat.values.dtype) if is_tensor(values) else values

        rows = self._backend.on_device(rows)
        return rows.batches(size, lambda b: Batch(*map(to_device, b)))

    @torch.no_grad()
    def outputs(self, rows: Rows) -> Outputs:
        """Return arrays on the host."""

        def forward(batch: Batch) -> Tensor:
            return checked_outputs(self.module(batch.X), batch.y.shape)

        pieces = self._announced(self.batches(rows), forward, "valid")
        return Outputs.joined(list(pieces)).to_arrays()

    def step(self, batch: Batch, l2: float) -> tuple[Tensor, Tensor | float]:
        """Take one step, and return the outputs and the penalty. Reads nothing back."""
        net, options = self.net, self.optimizer.options
        rate, times = self._stage.next_step()
        options["l2"] = l2 / len(batch.y)
        if self._follows_schedule():
            options["lr"] = net.scheduled_rate_[0] = rate
        results = self.gradients(batch, times)
        if self._is_watched:
            net.notify(
                "on_grad_computed",
                named_parameters=TeeGenerator(self.module.named_parameters()),
                batch=(batch.X, net.labels(batch.y)),
                training=True,
            )
        # torch's schedulers check that its own `step` was called.
        (net.optimizer_.step if self._callbacks else self.optimizer.update)()
        return results

    def _begin(self, dataset: RowsDataset) -> int:
        """Take copies of the callbacks, go on where the last call ended, and start.

        Return the number of earlier epochs.
        """
        net, given, last = self.net, self._callbacks, self._backend.last
        if not given:
            return 0
        earlier = self._backend.model.progress
        are_known = last is not None and callbacks.are_the_same(given, last.given)
        if last is not None and are_known:
            net.callbacks = net.callbacks_ = callbacks.copied(last.copies)
        else:
            net.callbacks = callbacks.copied(given)
            net.initialize_callbacks()
        # A loaded model has no callbacks to compare, and is taken to have kept them.
        rate = earlier.rate if are_known or last is None else {}
        net.rate_was_set_ = bool(rate or callbacks.schedulers(given))
        self._is_watched = callbacks.watch_batches(given)
        net.history = History(earlier.epochs)
        for name in ("train_loss", "valid_loss"):
            losses = (epoch.get(name, np.inf) for epoch in earlier.epochs)
            self._stage.least[name] = min(losses, default=np.inf)
        if earlier.epochs:
            callbacks.ignore_history(net.callbacks_)
        net.notify("on_train_begin", X=dataset, y=None)
        callbacks.restore_rate(net.callbacks_, self.optimizer.options, rate)
        return len(earlier.epochs)

    def _follows_schedule(self) -> bool:
        """Any other rate than the schedule's last was set by a callback, and stays."""
        net = self.net
        is_changed = self.optimizer.options["lr"] != net.scheduled_rate_[0]
        if is_changed and not net.rate_was_set_:
            net.rate_was_set_ = True
        return not net.rate_was_set_

    def _train_epoch(self, rows: Rows) -> None:
        if self._trainable != [p.requires_grad for p in self.module.parameters()]:
            raise ValueError(
                "A callback froze or unfroze parameters. Set requires_grad on your "
                "own module before fit instead."
            )
        stage, n_members = self._stage, self._network.n_members
        perturbation, generator = stage.plan.perturbation, self._backend.generator
        l2 = float(stage.plan.alpha) / rows.mean_weight
        penalty: Any = 0.0
        first_step, n_rows = stage.steps, 0

        def perturbed(batch: Batch) -> Batch:
            batch = perturbation.moved(batch, self._scale, stage.rng, generator)
            return perturbation.smoothed(batch).for_members(n_members)

        def step(batch: Batch) -> Tensor:
            nonlocal penalty, n_rows
            output, own_penalty = self.step(batch, l2)
            penalty, n_rows = penalty + own_penalty * len(output), n_rows + len(output)
            return output

        shuffled = stage.shuffled(rows)
        batches = self.batches(shuffled, self.net.batch_size)
        self.module.train()
        with self.optimizer.live_weights():
            steps = self._announced(map(perturbed, batches), step, "train")
            loss = self._train_loss(steps, len(rows))
            penalty = penalty + (stage.steps - first_step) * self.flat.l2_penalty(l2)
        self.module.eval()
        self.net.history.record("train_loss", (loss + penalty / n_rows).item())
        self.net.history.record("train_batch_count", stage.steps - first_step)

    def _train_loss(self, steps: Iterator[Outputs], n_rows: int) -> Tensor:
        """Run through an epoch's steps, adapt to them, and return their mean loss."""
        stage, losses, observed = self._stage, [], []
        observes = stage.objective.adapts and stage.epochs_ahead(n_rows) == 1
        while pieces := list(islice(steps, _BATCHES_PER_LOSS)):
            fitted = Outputs.joined(pieces)
            values = self.net.criterion_(fitted.output, fitted.y)
            losses.append(Outputs(values, values, fitted.weight))
            observed += pieces * observes
        if observed:
            fitted = Outputs.joined(observed[:: stage.observed_every(n_rows)])
            stage.objective.observe(fitted.to_arrays())
        rows = Outputs.joined(losses)
        return rows.mean(rows.output)

    def _announced(
        self, batches: Iterable[Batch], step: Callable[[Batch], Tensor], prefix: str
    ) -> Iterator[Outputs]:
        """Apply `step` to each batch, between the events that callbacks may watch."""
        net, training = self.net, prefix == "train"
        for batch in batches:
            if not self._is_watched:
                yield Outputs(step(batch), batch.y, batch.weight)
                continue
            event = {"batch": (batch.X, net.labels(batch.y)), "training": training}
            net.notify("on_batch_begin", **event)
            fitted = Outputs(step(batch), batch.y, batch.weight)
            loss = fitted.mean(net.criterion_(fitted.output, batch.y))
            net.history.record_batch(f"{prefix}_loss", loss.item())
            net.history.record_batch(f"{prefix}_batch_size", len(batch.y))
            net.notify("on_batch_end", loss=loss, y_pred=fitted.output, **event)
            yield fitted
            if training and net.asked_to_stop_:
                return
