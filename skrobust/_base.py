"""The estimators' second half: training, predicting and saving."""

import copy
import math
import warnings
from abc import abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, ClassVar, Self

import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import Tags, check_random_state
from sklearn.utils.validation import check_is_fitted
from torch import nn

from skrobust import _saving
from skrobust._architecture import Architecture, layer_arrays
from skrobust._intake import Intake
from skrobust._sample import Matrix, Sample
from skrobust._scaling import InputScaling
from skrobust._sketch import RowSketch
from skrobust._training import _fit
from skrobust._training._devices import choose_device, explained_out_of_memory
from skrobust._training._net import Net
from skrobust._training._objective import Objective
from skrobust._training._rows import Batch, Rows
from skrobust._training._solver import Progress

_MIN_ROWS_TO_FREEZE_SCALING = 30


class BaseMLP(Intake):
    """A subclass supplies its targets, its objective and its predictions."""

    _objective_class: ClassVar[type[Objective]]
    #: The attributes that hold private dataclasses, which are saved as dicts.
    _records: ClassVar[dict[str, type]] = {
        "_architecture": Architecture,
        "_input_scaling": InputScaling,
        "_sketch": RowSketch,
    }

    @abstractmethod
    def _network_target(self, y: NDArray) -> NDArray:
        """Return what the network's outputs are compared with."""

    @abstractmethod
    def _describe_objective(self) -> dict[str, Any]:
        """Return the arguments of `_objective_class`, as plain data."""

    @abstractmethod
    def _describe_fit(
        self, sample: Sample, held_out: Batch | None, incremental: bool
    ) -> None:
        """Set the subclass's own fitted attributes."""

    def fit(
        self,
        X: Any,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        *,
        X_val: Any = None,
        y_val: ArrayLike | None = None,
        sample_weight_val: ArrayLike | None = None,
    ) -> Self:
        """Train the network.

        If this raises, or is interrupted, the estimator stays as it was.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            The features. Blanks are allowed unless `standardize=False`.
        y : array-like of shape (n_samples,) or (n_samples, n_outputs)
            The targets.
        sample_weight : array-like of shape (n_samples,), default=None
            Row weights, which also weigh the scaling. A row of weight 0 is dropped.
        X_val, y_val, sample_weight_val : array-like, default=None
            Your own validation rows, for grouped or ordered data. The radius search,
            early stopping and callbacks use them in place of a random split, and they
            are never trained on.

        Returns
        -------
        self : object
            The fitted estimator.
        """
        with self._unchanged_on_error():
            resume = self.warm_start and hasattr(self, "net_")
            given, sample = self._accept(
                X, y, sample_weight, resume, incremental=False, may_split=X_val is None
            )
            validation = self._check_validation(X_val, y_val, sample_weight_val)
            self._train(given, sample, validation, resume, incremental=False)
        return self

    def _partial_fit(
        self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None
    ) -> Self:
        with self._unchanged_on_error():
            resume = hasattr(self, "net_")
            given, sample = self._accept(
                X, y, sample_weight, resume, incremental=True, may_split=False
            )
            few_rows = len(sample.y) < _MIN_ROWS_TO_FREEZE_SCALING
            if self.standardize and few_rows and not resume:
                warnings.warn(
                    f"partial_fit fixes the scaling on its first call, and "
                    f"{len(sample.y)} distinct rows are too few to estimate it. Start "
                    f"with at least {_MIN_ROWS_TO_FREEZE_SCALING}, or scale the data "
                    "yourself and set standardize=False.",
                    stacklevel=3,
                )
            self._train(given, sample, None, resume, incremental=True)
        return self

    def _can_partial_fit(self) -> bool:
        if self.solver == "lbfgs":
            raise AttributeError(
                "partial_fit needs solver='adam' or 'sgd', not 'lbfgs'."
            )
        return True

    @contextmanager
    def _unchanged_on_error(self) -> Iterator[None]:
        """Training replaces attributes and never alters one, so this undoes it all."""
        before = dict(self.__dict__)
        try:
            with explained_out_of_memory():
                yield
        except BaseException:
            self.__dict__ = before
            raise

    def _weighted(self, sample: Sample) -> Sample:
        """Return the rows with the weights that they have in the loss."""
        return sample

    def _train(
        self,
        given: Sample,
        sample: Sample,
        validation: Sample | None,
        resume: bool,
        incremental: bool,
    ) -> None:
        random_state = check_random_state(self.random_state)
        self._objective_arguments = self._describe_objective()
        objective = self._objective_class(**self._objective_arguments)
        radius: _fit.Radius = (
            self.b_M if self.b_M in (None, "auto") else float(self.b_M)
        )
        if resume:
            module = copy.deepcopy(self.net_.module_)
            objective.load_state_dict(self.net_.criterion_.state_dict(), strict=False)
            progress = Progress(self._steps, self.t_)
            if radius == "auto":
                radius = self.b_M_
        else:
            module, progress = self._architecture.build(random_state), Progress()
        device, dtype = self._placement(module, sample)
        module.to(device, dtype)
        objective.to(device, dtype)
        rng = np.random.default_rng([random_state.randint(2**31 - 1), progress.steps])
        solver = _fit.solver_class(self.solver)(module, objective, self, rng, progress)
        rows = self._rows(sample, objective, device, dtype)
        if incremental:
            memory = _saving.as_tensors(self._optimizer_memory) if resume else {}
            outcome = _fit.partial_fit(solver, rows, radius, memory)
        else:
            valid = (
                None
                if validation is None
                else self._rows(validation, objective, device, dtype)
            )
            outcome = _fit.fit(solver, rows, valid, radius)
        self.net_: Net = outcome.net
        self._optimizer_memory: dict[str, Any] = _saving.as_arrays(
            outcome.net.optimizer_.memory
        )
        self.b_M_: float | None = outcome.radius
        self._describe_fit(given, outcome.held_out, incremental and resume)
        if not (incremental or progress.converged or self.max_iter is None):
            warnings.warn(
                f"Training used all of max_iter={self.max_iter} (or of max_fun) while "
                f"the loss was still improving by more than tol={self.tol}. Raise it, "
                "or leave the budget to max_iter=None.",
                ConvergenceWarning,
                stacklevel=3,
            )
        self._describe_network(progress, resume)

    def _placement(
        self, module: nn.Module, sample: Sample
    ) -> tuple[torch.device, torch.dtype]:
        parameters = list(module.parameters())
        if not any(parameter.requires_grad for parameter in parameters):
            raise ValueError("The module has no parameters to train.")
        whole = self.solver == "lbfgs" or self._fits_one_batch(sample)
        work = _fit.multiplications_per_step(module, len(sample.y), self)
        # A convolution uses each weight at many pixels, fewer as the image shrinks.
        work *= max(math.prod(sample.X.shape[2:]) // 8, 1)
        device = choose_device(self.device, work)
        if self._architecture.module is not None:
            return device, parameters[0].dtype
        return (
            device,
            torch.float64 if whole and device.type == "cpu" else torch.float32,
        )

    def _rows(
        self,
        sample: Sample,
        objective: Objective,
        device: torch.device,
        dtype: torch.dtype,
    ) -> Rows:
        sample = self._weighted(sample)
        inputs = self._input_scaling.transform(sample.X, dtype)
        targets = torch.tensor(self._network_target(sample.y), dtype=dtype)
        return Rows(inputs, targets, sample.weight, device, objective.labels)

    def _describe_network(self, progress: Progress, resume: bool) -> None:
        self.coefs_, self.intercepts_ = layer_arrays(self.net_.module_)
        self.n_layers_ = len(self.coefs_) + 1
        self.n_outputs_ = self._architecture.n_outputs
        self.input_center_ = self._input_scaling.center.copy()
        self.input_scale_ = self._input_scaling.scale.copy()
        self.n_iter_ = progress.iterations
        self.t_: int = progress.rows_seen
        self._steps: int = progress.steps
        self.loss_ = progress.losses[-1]
        scores = progress.validation_scores
        if not resume:
            self.best_loss_: float | None = None
            self.loss_curve_: list[float] = []
            self.validation_scores_: list[float] | None = None
            self.best_validation_score_: float | None = None
        if scores is not None:
            self.validation_scores_ = (self.validation_scores_ or []) + scores
            self.best_validation_score_ = max(scores)
        earlier = [] if self.best_loss_ is None else [self.best_loss_]
        stopped_early = self.early_stopping and scores is not None
        self.best_loss_ = None if stopped_early else min(earlier + progress.losses)
        # In place, as the last step, so that a long stream takes linear time.
        self.loss_curve_ += progress.losses

    def _prediction_placement(self) -> tuple[torch.dtype, torch.device]:
        weights = next(self.net_.module_.parameters())
        # In float32 a row's prediction would depend on the rows beside it.
        exact = self._architecture.module is None and weights.device.type == "cpu"
        return torch.float64 if exact else weights.dtype, weights.device

    def _network_inputs(self, X: Matrix) -> Iterator[torch.Tensor]:
        """Yield checked features, scaled, in pieces of bounded memory."""
        dtype, device = self._prediction_placement()
        plain_mlp = (
            self._architecture.module is None and self._architecture.ramps is None
        )
        yield from self._input_scaling.pieces(
            X, dtype, device, may_stay_sparse=plain_mlp
        )

    @torch.no_grad()
    def _outputs(self, X: Matrix) -> torch.Tensor:
        """Return the network's outputs for checked features, on the CPU in float64."""
        outputs = [self.net_.module_(inputs) for inputs in self._network_inputs(X)]
        return torch.cat(outputs).reshape(X.shape[0], -1).cpu().double()

    def _predict_outputs(self, X: Any) -> torch.Tensor:
        check_is_fitted(self)
        return self._outputs(self._check_features(X, reset=False))

    def _to_torch(self, last: nn.Module, dtype: torch.dtype, device: Any) -> nn.Module:
        network = copy.deepcopy(self.net_.module_)
        network.zero_grad()
        whole = nn.Sequential(self._input_scaling.to_module(), network, last)
        return whole.to(device=device, dtype=dtype).eval()

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "net_")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.input_tags.allow_nan = bool(self.standardize)
        return tags

    def __getstate__(self) -> dict[str, Any]:
        state = _saving.to_plain(self.__dict__, self._records)
        if "net_" in state:
            state["net_"] = _saving.net_to_plain(self.net_)
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        # A parameter that the state lacks gets its default from the class.
        self.__dict__.update(_saving.from_plain(state, self._records))
        if "net_" in state:
            objective = self._objective_class(**self._objective_arguments)
            self.net_ = _saving.net_from_plain(
                state["net_"], self._architecture, objective
            )
