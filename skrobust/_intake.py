"""The estimators' first half: checking a user's data, and sizing a model to it."""

import warnings
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any, ClassVar, Literal

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, clone
from sklearn.utils.validation import validate_data
from torch import nn

from skrobust._architecture import Architecture, check_fits_in_memory
from skrobust._encoding import choose_ramps
from skrobust._parameters import Rule, check_parameters
from skrobust._sample import Matrix, Sample
from skrobust._scaling import InputScaling
from skrobust._sketch import RowSketch
from skrobust._statistics import ColumnRule
from skrobust._training import _fit
from skrobust._training._settings import TrainingSettings
from skrobust._training._stochastic import batch_size_for
from skrobust._validation import check_features, weighted_sample


@dataclass(repr=False, eq=False)
class Intake(TrainingSettings, BaseEstimator, ABC):
    """Holds the parameters, and sets the scaling, the architecture and the sketch."""

    loss: Any
    hidden_layer_sizes: int | Sequence[int] = (128, 128)
    activation: str = "relu"
    _: KW_ONLY
    clip_inputs: float | None = 3.0
    encoding_bins: int | Literal["auto"] | None = "auto"
    fit_intercept: bool = True
    module: Any = None

    _rules: ClassVar[dict[str, Rule]]
    _column_rule: ClassVar[ColumnRule]

    @abstractmethod
    def _check_target(self, y: Any, reset: bool, incremental: bool) -> NDArray:
        """Return y with shape (n_rows, n_outputs)."""

    @abstractmethod
    def _prepare_target(self, sample: Sample, reset: bool, incremental: bool) -> None:
        """Learn from the first targets what `_network_target` needs."""

    def _check_parameters(self) -> None:
        check_parameters(self, self._rules)
        self._check_combinations()
        for hint in self._hints():
            warnings.warn(hint, stacklevel=4)

    def _check_combinations(self) -> None:
        """Refuse parameters that are each allowed, but not together."""

    def _hints(self) -> Iterator[str]:
        """Yield a message for each parameter that looks like another library's."""
        if self.epsilon >= 1:
            yield (
                f"epsilon={self.epsilon} is Adam's guard against division by zero, and "
                "this large it stalls training. For the threshold of a robust loss, "
                "set loss_scale, in the units of y."
            )

    def _check_features(self, X: Any, reset: bool) -> Matrix:
        blanks = self.standardize if reset else self._input_scaling.fills_blanks
        if not reset and hasattr(X, "columns"):
            # Wrong columns explain wrong contents, so they are reported first.
            validate_data(self, X, reset=False, skip_check_array=True)
            features = check_features(X, blanks)
        else:
            features = check_features(X, blanks)
            named = X if hasattr(X, "columns") else features
            validate_data(self, named, reset=reset, skip_check_array=True)
        if reset and features.ndim > 2 and self.module is None:
            raise ValueError(
                f"X has shape {features.shape}, and the MLP takes a table. Flatten the "
                "rows, or pass a module such as WideResNet()."
            )
        if not reset and features.shape[1:] != self._input_scaling.row_shape:
            raise ValueError(
                f"The rows of X have shape {features.shape[1:]}, but the model was "
                f"fitted on {self._input_scaling.row_shape}."
            )
        return features

    def _check_sample(
        self, X: Any, y: Any, weight: Any, reset: bool, incremental: bool = False
    ) -> Sample:
        if y is None:
            raise ValueError(
                f"{type(self).__name__} requires y to be passed, but the target y is "
                "None."
            )
        features = self._check_features(X, reset)
        return weighted_sample(
            features, self._check_target(y, reset, incremental), weight
        )

    def _check_validation(self, X: Any, y: Any, weight: Any) -> Sample | None:
        if X is None and y is None and weight is None:
            return None
        if X is None or y is None:
            raise ValueError("Validation rows need both X_val and y_val.")
        sample = self._check_sample(X, y, weight, reset=False)
        self._sketch: RowSketch = self._sketch.joined(RowSketch.of(sample.X))
        return sample

    def _accept(
        self,
        X: Any,
        y: Any,
        weight: Any,
        resume: bool,
        incremental: bool,
        may_split: bool,
    ) -> tuple[Sample, Sample]:
        """Check the data and, for a new model, size and scale to it.

        Return the rows as they were given, and as they are trained on.
        """
        self._check_parameters()
        sample = self._check_sample(X, y, weight, not resume, incremental)
        if self.module is None and not resume:
            hidden = self._mlp_parameters()["hidden_layer_sizes"]
            batch = batch_size_for(len(sample.y), self)
            check_fits_in_memory((sample.X.shape[1], *hidden, sample.y.shape[1]), batch)
        given, sample = sample, self._merged(sample, may_split)
        sketch = RowSketch.of(given.X)
        self._sketch = self._sketch.joined(sketch) if resume else sketch
        self._n_training_rows = len(given.y)
        self._prepare_target(sample, not resume, incremental)
        if resume:
            self._check_same_model()
            return given, sample
        if self.standardize:
            # A ready-made module has no inputs to spare for indicators.
            indicators = not isinstance(self.module, nn.Module)
            clip = None if self.clip_inputs is None else float(self.clip_inputs)
            scaling = InputScaling.fit(
                sample.X, sample.weight, clip, indicators, type(self)._column_rule
            )
        else:
            scaling = InputScaling.identity(sample.X)
        self._input_scaling = scaling
        ramps = None
        if self.standardize and self.encoding_bins and self.module is None:
            ramps = choose_ramps(sample.X, sample.weight, scaling, self.encoding_bins)
        self._architecture = Architecture(
            scaling.input_shape,
            sample.y.shape[1],
            module=clone(self.module, safe=False),
            ramps=ramps,
            **self._mlp_parameters(),
        )
        return given, sample

    def _merged(self, sample: Sample, may_split: bool) -> Sample:
        # A split of merged rows could hold out every copy of a row.
        will_split = may_split and _fit.wants_validation(self)
        if self._fits_one_batch(sample) and not will_split:
            return sample.without_repeats()
        return sample

    def _fits_one_batch(self, sample: Sample) -> bool:
        return batch_size_for(len(sample.y), self) == len(sample.y)

    def _mlp_parameters(self) -> dict[str, Any]:
        return {
            "hidden_layer_sizes": tuple(map(int, np.ravel(self.hidden_layer_sizes))),
            "activation": str(self.activation),
            "fit_intercept": bool(self.fit_intercept),
        }

    def _check_same_model(self) -> None:
        old, new = self._architecture, self._mlp_parameters()
        changed = [name for name in new if getattr(old, name) != new[name]]
        if type(self.module) is not type(old.module):
            changed.append("module")
        if self.standardize != self._input_scaling.fills_blanks:
            changed.append("standardize")
        if changed:
            raise ValueError(
                f"Training cannot continue, because {' and '.join(changed)} changed "
                "since the first fit. Call fit with warm_start=False."
            )
