"""The skorch net."""

from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from sklearn.utils import Tags
from skorch import NeuralNet
from skorch.utils import TeeGenerator
from torch import Tensor, nn

from skrobust._data.targets import ClassTargets
from skrobust._model.fitted import FittedModel
from skrobust._training import callbacks
from skrobust._training.objective import Objective
from skrobust._training.rows import Batch, Batches, Outputs, Rows, concatenate
from skrobust._training.schedules import Schedule
from skrobust._training.step.backprop import Backprop
from skrobust._training.step.gradients import gradients_for, outputs_like
from skrobust._training.threads import one_torch_thread


@dataclass
class Tally:
    """What changes at every step. Setting an attribute of a skorch net is slow."""

    steps: int = 0
    #: The input-gradient penalty, summed over this epoch's rows.
    penalty: Tensor | float = 0.0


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
        **kwargs: Any,
    ) -> None:
        device = next(module.parameters()).device
        options = {"device": device, "train_split": None, "predict_nonlinearity": None}
        super().__init__(module, criterion, optimizer, **options | kwargs)
        self.alpha, self.schedule, self.rng = alpha, schedule, rng

    def get_default_callbacks(self) -> list[Any]:
        return []

    def initialize_optimizer(self) -> "Net":
        if self.optimizer is None:
            return self
        self.optimizer_ = self.optimizer(self.module_)
        self.gradients_ = gradients_for(
            self.module_, self.optimizer_.flat, self.criterion_
        )
        self.watched_ = callbacks.watch_batches(self.callbacks)
        self.best_losses_: dict[str, float] = {}
        self.tally_ = Tally()
        return self

    def infer(self, x: Any, **fit_params: Any) -> Tensor:
        output = self.module_(torch.as_tensor(x).to(next(self.module_.parameters())))
        return output.reshape(len(output), -1)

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
    ) -> bool:
        """Train until `after_epoch` or a callback stops it, and tell if one did."""
        batches = Batches(rows, self.batch_size, self.rng)
        datasets = {"dataset_train": rows, "dataset_valid": validation}
        self.notify("on_train_begin", X=rows, y=None)
        stopped = False
        for _ in range(self.max_epochs):
            self.notify("on_epoch_begin", **datasets)
            self._train_epoch(batches, perturb)
            if validation is not None:
                self._validate(validation)
            stopped = after_epoch(self)
            stopped |= self._end_epoch(datasets)
            if stopped:
                break
        self.notify("on_train_end", X=rows, y=None)
        return stopped

    def fit_loop(self, *args: Any, **kwargs: Any) -> None:
        raise TypeError(
            "This net works on its estimator's scaled data. To train on, call the "
            "estimator's partial_fit, or its fit with warm_start=True."
        )

    def update(self, batch: Batch, l2: float) -> Tensor:
        """Take one step and return the batch's outputs. Reads nothing back."""
        options = self.optimizer_.param_groups[0]
        options["l2"] = l2
        if self.schedule is not None:
            options["lr"] = self.schedule.rate_at(self.tally_.steps)
        self.tally_.steps += 1
        output, input_penalty = self.gradients_(batch)
        self.tally_.penalty += input_penalty * output.shape[0]
        if self.watched_:
            self.notify(
                "on_grad_computed",
                named_parameters=TeeGenerator(self.module_.named_parameters()),
                batch=(batch.X, self.labels(batch.y)),
                training=True,
            )
        # torch's schedulers check that `step` itself was called.
        (self.optimizer_.step if self.callbacks_ else self.optimizer_.update)()
        return output

    def stepping_threads(self) -> AbstractContextManager[None]:
        """Give the cores to NumPy or to torch, whose idle threads spin on them."""
        is_numpy = isinstance(self.gradients_, Backprop)
        return one_torch_thread() if is_numpy else nullcontext()

    def _train_epoch(self, batches: Batches, perturb: Callable[[Batch], Batch]) -> None:
        if self.callbacks_:
            self.optimizer_.flat.check_still_trainable()
        self.module_.train()
        self.tally_.penalty = 0.0
        l2 = self.alpha / batches.rows.mean_weight
        # Overflow is reported once, as divergence.
        with (
            np.errstate(all="ignore"),
            self.stepping_threads(),
            self.optimizer_.live_weights(),
        ):
            fitted = self._run(
                map(perturb, batches),
                lambda batch: self.update(batch, l2 / batch.y.shape[0]),
                "train",
            )
            penalty = self.optimizer_.flat.l2_penalty(l2)
        self.module_.eval()
        loss = fitted.mean(self.criterion_(fitted.output, fitted.y))
        penalties = self.tally_.penalty + penalty * len(batches)
        self._record("train_loss", loss + penalties / len(fitted.y))
        self.history.record("train_batch_count", len(batches))
        self.criterion_.observe(fitted)

    @torch.no_grad()
    def _validate(self, rows: Rows) -> None:
        fitted = self._run(
            rows.blocks(), lambda b: outputs_like(self.module_(b.X), b.y), "valid"
        )
        (losses,) = self.criterion_.validation_losses([fitted])
        self._record("valid_loss", fitted.mean(losses))

    def _run(
        self, batches: Iterable[Batch], step: Callable[[Batch], Tensor], prefix: str
    ) -> Outputs:
        """Step through the batches, and return their outputs, targets and weights."""
        if not self.watched_:
            return concatenate([Outputs(step(b), b.y, b.weight) for b in batches])
        fitted = []
        for batch in batches:
            event = {
                "batch": (batch.X, self.labels(batch.y)),
                "training": prefix == "train",
            }
            self.notify("on_batch_begin", **event)
            output = step(batch)
            fitted.append(Outputs(output, batch.y, batch.weight))
            loss = fitted[-1].mean(self.criterion_(output, batch.y))
            self.history.record_batch(f"{prefix}_loss", loss.item())
            self.history.record_batch(f"{prefix}_batch_size", len(output))
            self.notify("on_batch_end", loss=loss, y_pred=output, **event)
        return concatenate(fitted)

    def _record(self, name: str, value: Tensor) -> None:
        loss, best = value.item(), self.best_losses_.get(name, np.inf)
        self.best_losses_[name] = min(best, loss)
        self.history.record(name, loss)
        self.history.record(f"{name}_best", loss < best)

    def _end_epoch(self, datasets: dict[str, Any]) -> bool:
        batch_records = self.history[-1]["batches"]
        if not batch_records:
            batch_records.append({})  # Checkpoint reads an epoch's last batch.
        stopped = False
        for _, callback in self.callbacks_:
            try:
                callback.on_epoch_end(self, **datasets)
            except KeyboardInterrupt:
                if not callbacks.stopped_early(callback):
                    raise
                stopped = True
        del batch_records[:-1]
        return stopped


class ClassifierNet(Net):
    """What skorch's scoring callbacks expect of a classifier. Classes are positions."""

    estimator_type = "classifier"

    def __init__(self, *args: Any, targets: ClassTargets, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.targets, self.classes_ = targets, np.arange(len(targets.classes))

    def labels(self, target: Tensor) -> Tensor:
        return self.targets.likeliest(target)

    def predict_proba(self, X: Any) -> NDArray:
        return self.targets.log_probabilities(self.forward(X)).exp().numpy()

    def predict(self, X: Any) -> NDArray:
        positions = replace(self.targets, classes=self.classes_)
        return positions.predictions(self.forward(X))


def net_for(model: FittedModel, objective: Objective, **options: Any) -> Net:
    module, targets = model.network.module, model.targets
    if targets.is_classifier:
        return ClassifierNet(module, objective, targets=targets, **options)
    return Net(module, objective, **options)
