"""The skorch net."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field, replace
from itertools import islice
from typing import Any

import numpy as np
import torch
from sklearn.metrics import r2_score
from sklearn.utils import Tags
from skorch import NeuralNet
from skorch.history import History
from skorch.utils import TeeGenerator
from torch import Tensor, nn

from skrobust._fit import callbacks
from skrobust._fit.objective import Objective
from skrobust._fit.rows import Batch, Batches, Outputs, Rows, concatenate
from skrobust._fit.schedules import Schedule
from skrobust._fit.step.backprop import Backprop
from skrobust._fit.step.gradients import gradients_for, outputs_like
from skrobust._fit.threads import one_torch_thread
from skrobust._model.summary import Progress

_BATCHES_PER_LOSS = 32


@dataclass
class Tally:
    """What changes at every step. Setting an attribute of a skorch net is slow."""

    steps: int = 0
    #: The input-gradient penalty, summed over this epoch's rows.
    penalty: Tensor | float = 0.0
    #: The rate that the schedule last set. Any other was set by a callback.
    rate: float = 0.0
    asked_to_stop: bool = False
    ctrl_c_presses: list[int] = field(default_factory=list)


class Net(NeuralNet):
    """A skorch net on the scaled problem, without the stock loop's costs.

    Batches are slices, losses are computed once an epoch, the history keeps no past
    batches, and Ctrl-C reaches the caller.

    Parameters
    ----------
    module : torch.nn.Module
        Trained in place.
    criterion : Objective
    optimizer : callable or None
        Builds a `ProjectedOptimizer` from the module. None gives a net that only
        predicts.
    alpha : float
        The L2 penalty, which each batch divides by its weight.
    schedule : Schedule or None
        None leaves the learning rate to the callbacks.
    rng : numpy.random.Generator or None
        Shuffles the rows.
    steps_per_penalty : int
        As in `Plan`.
    """

    estimator_type = "regressor"

    def __init__(
        self,
        module: nn.Module,
        criterion: Objective,
        optimizer: Callable[[nn.Module], Any] | None = None,
        alpha: float = 0.0,
        schedule: Schedule | None = None,
        rng: np.random.Generator | None = None,
        steps_per_penalty: int = 1,
        **kwargs: Any,
    ) -> None:
        device = next(module.parameters()).device
        options = {"device": device, "train_split": None, "predict_nonlinearity": None}
        super().__init__(module, criterion, optimizer, **options | kwargs)
        self.alpha, self.schedule, self.rng = alpha, schedule, rng
        self.steps_per_penalty = steps_per_penalty
        self.users_callbacks_: list[Any] | None = None
        self.earlier_rate_: dict[str, Any] = {}
        self.tally_ = Tally(rate=self.lr)

    def get_default_callbacks(self) -> list[Any]:
        return []

    def initialize_optimizer(self) -> "Net":
        if self.optimizer is None:
            return self
        self.optimizer_ = self.optimizer(self.module_)
        self.gradients_ = gradients_for(
            self.module_, self.optimizer_.flat, self.criterion_
        )
        self.watched_ = False
        self.best_losses_: dict[str, float] = {}
        return self

    def adopt_callbacks(self, given: list[Any], last: Any, earlier: Progress) -> None:
        """Take copies of a user's callbacks, and go on where the last call ended."""
        known = getattr(last, "users_callbacks_", None)
        self.users_callbacks_ = list(given)
        if callbacks.are_the_same(given, known):
            self.callbacks = self.callbacks_ = callbacks.copied(last.callbacks_)
        else:
            self.callbacks = callbacks.copied(given)
            self.initialize_callbacks()
        # A loaded model has no callbacks to compare, and is taken to have kept them.
        if known is None or callbacks.are_the_same(given, known):
            self.earlier_rate_ = earlier.rate
        if self.earlier_rate_ or callbacks.schedulers(given):
            self.schedule = None
        self.watched_ = callbacks.watch_batches(given)
        self.history = History(earlier.epochs)
        for name in ("train_loss", "valid_loss"):
            losses = (epoch.get(name, np.inf) for epoch in earlier.epochs)
            self.best_losses_[name] = min(losses, default=np.inf)

    def rate_state(self) -> dict[str, Any]:
        """Return what the next call needs to go on with a rate that callbacks set."""
        options = self.optimizer_.param_groups[0]
        if not self.callbacks_ or self._follows_schedule(options):
            return {}
        return callbacks.rate_state(self.callbacks_, options)

    def _follows_schedule(self, options: dict[str, Any]) -> bool:
        if self.schedule is not None and options["lr"] != self.tally_.rate:
            self.schedule = None
        return self.schedule is not None

    def set_params(self, **kwargs: Any) -> "Net":
        if {"lr", "optimizer__lr"} & kwargs.keys():
            self.schedule = None
        return super().set_params(**kwargs)

    def load_params(self, *args: Any, **kwargs: Any) -> None:
        super().load_params(*args, **kwargs)
        if self.optimizer is not None:
            self.tally_.rate = self.optimizer_.param_groups[0]["lr"]

    def notify(self, method_name: str, **cb_kwargs: Any) -> None:
        """A callback's KeyboardInterrupt asks to stop, as in skorch."""
        getattr(self, method_name)(self, **cb_kwargs)
        for _, callback in self.callbacks_:
            try:
                getattr(callback, method_name)(self, **cb_kwargs)
            except KeyboardInterrupt:
                if self.tally_.ctrl_c_presses:
                    raise
                self.tally_.asked_to_stop = True

    def __getstate__(self) -> dict[str, Any]:
        """A pickled net predicts, and has its history and its optimizer's state."""
        return super().__getstate__() | {"gradients_": None, "users_callbacks_": None}

    def score(self, X: Any, y: Any) -> float:
        return r2_score(y, self.predict(X))

    def infer(self, x: Any, **fit_params: Any) -> Tensor:
        like = next(self.module_.parameters())
        output = self.module_(torch.as_tensor(x, dtype=like.dtype, device=like.device))
        # skorch hands outputs on to NumPy, which has no bfloat16.
        dtype = torch.promote_types(output.dtype, torch.float32)
        return output.reshape(len(output), -1).to(dtype)

    def labels(self, target: Tensor) -> Tensor:
        """Return a batch's targets in the form that scikit-learn's scorers take."""
        return target

    def __sklearn_tags__(self) -> Tags:
        return replace(super().__sklearn_tags__(), estimator_type=self.estimator_type)

    def train_epochs(
        self,
        rows: Rows,
        validation: Rows | None,
        perturb: Callable[[Batch], Batch],
        after_epoch: Callable[["Net"], bool],
        moves_rows: bool,
    ) -> bool:
        """Train until `after_epoch` or a callback stops it, and tell if one did."""
        reads_sparse = getattr(self.gradients_, "reads_sparse", False)
        stays_sparse = reads_sparse and not (moves_rows or self.watched_)
        batches = Batches(rows, self.batch_size, self.rng, stays_sparse)
        datasets = {"dataset_train": rows, "dataset_valid": validation}
        tally, stopped = self.tally_, False
        with (
            callbacks.noting_ctrl_c(tally.ctrl_c_presses)
            if self.callbacks_
            else nullcontext()
        ):
            self._begin(rows)
            for _ in range(self.max_epochs):
                self.notify("on_epoch_begin", **datasets)
                if tally.asked_to_stop and tally.steps:
                    self.history.pop()
                    break
                self._train_epoch(batches, perturb)
                if validation is not None:
                    self._validate(validation)
                stopped = after_epoch(self)
                # Checkpoint reads an epoch's last batch. The others are not kept.
                records = self.history[-1]["batches"]
                records += [] if records else [{}]
                self.notify("on_epoch_end", **datasets)
                del records[:-1]
                if stopped or tally.asked_to_stop:
                    break
            self.notify("on_train_end", X=rows, y=None)
        return stopped or tally.asked_to_stop

    def _begin(self, rows: Rows) -> None:
        if self.history:
            callbacks.ignore_history(self.callbacks_)
        self.notify("on_train_begin", X=rows, y=None)
        options = self.optimizer_.param_groups[0]
        callbacks.restore_rate(self.callbacks_, options, self.earlier_rate_)

    def fit_loop(self, *args: Any, **kwargs: Any) -> None:
        raise TypeError(
            "This net works on its estimator's scaled data. To train on, call the "
            "estimator's partial_fit, or its fit with warm_start=True."
        )

    def update(self, batch: Batch, l2: float) -> Tensor:
        """Take one step and return the batch's outputs. Reads nothing back."""
        options = self.optimizer_.param_groups[0]
        options["l2"] = l2
        if self.schedule and self._follows_schedule(options):
            options["lr"] = self.tally_.rate = self.schedule.rate_at(self.tally_.steps)
        self.tally_.steps += 1
        is_due = (self.tally_.steps - 1) % self.steps_per_penalty == 0
        times = is_due * self.steps_per_penalty
        output, penalty = self._step(batch, times)
        self.tally_.penalty += penalty * output.shape[0]
        return output

    def _step(self, batch: Batch, times: int) -> tuple[Tensor, Tensor | float]:
        results = self.gradients_(batch, times)
        if self.watched_:
            self.notify(
                "on_grad_computed",
                named_parameters=TeeGenerator(self.module_.named_parameters()),
                batch=(batch.X, self.labels(batch.y)),
                training=True,
            )
        # torch's schedulers check that `step` itself was called.
        (self.optimizer_.step if self.callbacks_ else self.optimizer_.update)()
        return results

    def stepping_threads(self) -> AbstractContextManager[None]:
        """Give the cores to NumPy or to torch, whose idle threads spin on them."""
        is_numpy = isinstance(self.gradients_, Backprop)
        return one_torch_thread() if is_numpy else nullcontext()

    def _train_epoch(self, batches: Batches, perturb: Callable[[Batch], Batch]) -> None:
        if self.callbacks_:
            self.optimizer_.flat.check_still_trainable()
        self.module_.train()
        self.tally_.penalty, first_step = 0.0, self.tally_.steps
        l2, criterion = self.alpha / batches.rows.mean_weight, self.criterion_
        steps = self._run(
            map(perturb, batches),
            lambda batch: self.update(batch, l2 / batch.y.shape[0]),
            "train",
        )
        losses, kept = [], []
        # Overflow is reported once, as divergence.
        with (
            np.errstate(all="ignore"),
            self.stepping_threads(),
            self.optimizer_.live_weights(),
        ):
            # The outputs of all rows would take rows times classes of memory.
            while pieces := list(islice(steps, _BATCHES_PER_LOSS)):
                fitted = concatenate(pieces)
                row_losses = criterion(fitted.output, fitted.y)
                losses.append(Outputs(row_losses, row_losses, fitted.weight))
                kept += [fitted] if criterion.adapts else []
            penalty = self.optimizer_.flat.l2_penalty(l2)
        self.module_.eval()
        rows, n_steps = concatenate(losses), self.tally_.steps - first_step
        penalties = self.tally_.penalty + penalty * n_steps
        self._record("train_loss", rows.mean(rows.output) + penalties / len(rows.y))
        self.history.record("train_batch_count", n_steps)
        if kept:
            criterion.observe(concatenate(kept))

    @torch.no_grad()
    def _validate(self, rows: Rows) -> None:
        steps = self._run(
            rows.blocks(), lambda b: outputs_like(self.module_(b.X), b.y), "valid"
        )
        fitted = concatenate(list(steps))
        (losses,) = self.criterion_.validation_losses([fitted])
        self._record("valid_loss", fitted.mean(losses))

    def _run(
        self, batches: Iterable[Batch], step: Callable[[Batch], Tensor], prefix: str
    ) -> Iterator[Outputs]:
        for batch in batches:
            if not self.watched_:
                yield Outputs(step(batch), batch.y, batch.weight)
                continue
            training = prefix == "train"
            event = {"batch": (batch.X, self.labels(batch.y)), "training": training}
            self.notify("on_batch_begin", **event)
            fitted = Outputs(step(batch), batch.y, batch.weight)
            loss = fitted.mean(self.criterion_(fitted.output, batch.y))
            self.history.record_batch(f"{prefix}_loss", loss.item())
            self.history.record_batch(f"{prefix}_batch_size", len(batch.y))
            self.notify("on_batch_end", loss=loss, y_pred=fitted.output, **event)
            yield fitted
            if training and self.tally_.asked_to_stop:
                return

    def _record(self, name: str, value: Tensor) -> None:
        loss, best = value.item(), self.best_losses_.get(name, np.inf)
        self.best_losses_[name] = min(best, loss)
        self.history.record(name, loss)
        self.history.record(f"{name}_best", loss < best)
