"""The skorch net that callbacks see, and that an estimator shows as `net_`."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from sklearn.metrics import accuracy_score, r2_score
from sklearn.utils import Tags
from skorch import NeuralNet
from skorch.dataset import Dataset
from torch import Tensor, nn

from skrobust._arrays import to_array, to_tensor
from skrobust._fit.objective import Objective
from skrobust._fit.rows import Rows
from skrobust._model.fitted import FittedModel
from skrobust._model.targets import ClassTargets, TargetMap
from skrobust.nn._converting import module_of


class Criterion(nn.Module):
    """An objective's loss in force. Its state is the objective's, for checkpoints."""

    def __init__(self, objective: Objective) -> None:
        super().__init__()
        self.objective = objective
        self._source: Any = None

    def forward(self, output: Tensor, target: Tensor) -> Tensor:
        # Once for each change, because a copy to a GPU waits for its queue.
        if self._source is not self.objective.in_force:
            self._source = self.objective.in_force
            self._placed = self._source.like(output.detach())
        return self._placed(output, target)

    def state_dict(self, *args: Any, **kwargs: Any) -> Any:
        return {name: to_tensor(v) for name, v in self.objective.state.items()}

    def load_state_dict(
        self, state_dict: Mapping[str, Any], *args: Any, **kwargs: Any
    ) -> Any:
        self.objective.state = {name: to_array(v) for name, v in state_dict.items()}


class Net(NeuralNet):
    """A skorch net on the scaled problem, whose loop is `TorchBackend`'s.

    Parameters
    ----------
    module : torch.nn.Module
        Trained in place.
    criterion : Criterion
    optimizer : callable or None
        Returns the optimizer. None gives a net that only predicts.
    targets : NumericTargets or ClassTargets
    """

    estimator_type = "regressor"

    def __init__(
        self,
        module: nn.Module,
        criterion: Criterion,
        optimizer: Callable[[], Any] | None,
        targets: TargetMap,
        **kwargs: Any,
    ) -> None:
        device = next(module.parameters()).device
        options = {"device": device, "train_split": None, "predict_nonlinearity": None}
        super().__init__(module, criterion, optimizer, **options | kwargs)
        self.targets = targets
        self.asked_to_stop_ = self.rate_was_set_ = False
        self.ctrl_c_presses_: list[int] = []
        #: The schedule's last rate. In a list, since setting a net's attribute is slow.
        self.scheduled_rate_ = [self.lr]

    def get_default_callbacks(self) -> list[Any]:
        return []

    def initialize_optimizer(self) -> "Net":
        if self.optimizer is not None:
            self.optimizer_ = self.optimizer()
        return self

    def set_params(self, **kwargs: Any) -> "Net":
        if {"lr", "optimizer__lr"} & kwargs.keys():
            self.rate_was_set_ = True
        return super().set_params(**kwargs)

    def load_params(self, *args: Any, **kwargs: Any) -> None:
        super().load_params(*args, **kwargs)
        if self.optimizer is not None:
            self.scheduled_rate_[0] = self.optimizer_.param_groups[0]["lr"]

    def notify(self, method_name: str, **cb_kwargs: Any) -> None:
        """A callback's KeyboardInterrupt asks to stop, as in skorch. Ctrl-C raises."""
        getattr(self, method_name)(self, **cb_kwargs)
        for _, callback in self.callbacks_:
            try:
                getattr(callback, method_name)(self, **cb_kwargs)
            except KeyboardInterrupt:
                if self.ctrl_c_presses_:
                    raise
                self.asked_to_stop_ = True

    def fit_loop(self, *args: Any, **kwargs: Any) -> None:
        raise TypeError(
            "This net works on its estimator's scaled data. To train on, call the "
            "estimator's partial_fit, or its fit with warm_start=True."
        )

    def infer(self, x: Any, **fit_params: Any) -> Tensor:
        like = next(self.module_.parameters())
        output = self.module_(torch.as_tensor(x, dtype=like.dtype, device=like.device))
        # skorch hands outputs on to NumPy, which has no bfloat16.
        dtype = torch.promote_types(output.dtype, torch.float32)
        return output.reshape(len(output), -1).to(dtype)

    def labels(self, target: Tensor) -> Tensor:
        """Return a batch's targets in the form that scikit-learn's scorers take."""
        return target

    def score(self, X: Any, y: Any) -> float:
        return r2_score(y, self.predict(X))

    def __getstate__(self) -> dict[str, Any]:
        """A pickled net predicts, and has its history and its optimizer's state."""
        return super().__getstate__() | {"optimizer": None}

    def __sklearn_tags__(self) -> Tags:
        return replace(super().__sklearn_tags__(), estimator_type=self.estimator_type)


class ClassifierNet(Net):
    """A net whose classes are the positions of the estimator's."""

    estimator_type = "classifier"
    targets: ClassTargets

    @property
    def classes_(self) -> NDArray:
        return np.arange(len(self.targets.classes))

    def labels(self, target: Tensor) -> Tensor:
        return self.targets.likeliest(target)

    def predict_proba(self, X: Any) -> NDArray:
        return np.exp(self.targets.log_probabilities(to_array(self.forward(X))))

    def predict(self, X: Any) -> NDArray:
        positions = replace(self.targets, classes=self.classes_)
        return positions.predictions(to_array(self.forward(X)))

    def score(self, X: Any, y: Any) -> float:
        return accuracy_score(y, self.predict(X))


class RowsDataset(Dataset):
    """What skorch's scoring callbacks read."""

    def __init__(self, rows: Rows) -> None:
        self._rows = rows

    def __len__(self) -> int:
        return len(self._rows)

    def __getitem__(self, row: int) -> tuple[Tensor, Tensor]:
        one = RowsDataset(self._rows.take(np.array([row])))
        return one.X[0], one.y[0]

    @property
    def X(self) -> Tensor:
        return torch.from_numpy(self._rows.inputs[self._rows.index])

    @property
    def y(self) -> Tensor:
        return torch.from_numpy(self._rows.labels[self._rows.index])


def net_class(targets: TargetMap) -> type[Net]:
    return ClassifierNet if targets.is_classifier else Net


def fitted_net(model: FittedModel, callbacks: Any) -> Net:
    """Return a net that predicts with the model's own weights, and has its history.

    `callbacks` are as in `Trained`.
    """
    module, criterion = module_of(model.network), Criterion(Objective(model))
    net = net_class(model.targets)(module, criterion, None, model.targets).initialize()
    net.history.extend(model.progress.epochs)
    if callbacks is not None:
        net.callbacks = net.callbacks_ = callbacks.copies
    return net
