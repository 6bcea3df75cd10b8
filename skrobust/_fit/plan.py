"""The settings and the rows of one call to `fit` or `partial_fit`."""

import math
from dataclasses import dataclass, field
from importlib import import_module
from numbers import Integral
from types import ModuleType
from typing import Any, Literal, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from skrobust._fit.perturbation import Perturbation
from skrobust._table.feature_map import FeatureMap
from skrobust._table.related.copies import copy_groups, thinned
from skrobust._table.related.sketch import RowSketch
from skrobust._table.related.splits import roles_in_cv, united
from skrobust._table.sample import Matrix, Sample, identity
from skrobust._table.validation import check_groups

_BATCH = 128
#: With fewer distinct rows, a held-out part could not tell one radius from another.
FEWEST_ROWS_TO_SPLIT = 50


@dataclass(frozen=True, kw_only=True)
class Plan:
    """Most fields are the estimators' parameters, and are documented there."""

    solver: str
    alpha: float
    batch_size: int | Literal["auto"]
    learning_rate: str
    learning_rate_init: float
    power_t: float
    max_iter: int | None
    shuffle: bool
    tol: float
    verbose: bool | int
    momentum: float
    nesterovs_momentum: bool
    early_stopping: bool
    validation_fraction: float
    beta_1: float
    beta_2: float
    epsilon: float
    n_iter_no_change: float
    max_fun: int
    b_M: float | Literal["auto"] | None
    weight_decay: float
    ema_decay: float | None
    callbacks: list[Any] | None
    device: Any
    standardize: bool
    cv: Any
    #: Whether this is one epoch of a stream.
    incremental: bool = False
    #: Whether the loss's threshold follows the residuals.
    follows_noise: bool = False
    #: The penalty is taken at every so many steps, that many times as strongly.
    steps_per_penalty: int = 1
    #: The callbacks of the call that this one continues, as in `Trained`.
    last_callbacks: Any = None
    perturbation: Perturbation = field(default_factory=Perturbation)

    def batch_size_for(self, n_rows: int) -> int:
        if self.batch_size != "auto":
            return min(int(self.batch_size), n_rows)
        # Large data gets larger batches, which cost less a row. All are nearly equal.
        largest = min(max(_BATCH, n_rows // 256), 1024)
        return math.ceil(n_rows / math.ceil(n_rows / largest))

    def fits_one_batch(self, n_rows: int) -> bool:
        return self.batch_size_for(n_rows) == n_rows

    def steps_per_epoch(self, n_rows: int) -> int:
        return math.ceil(n_rows / self.batch_size_for(n_rows))

    def multiplications_per_step(self, n_parameters: int, n_rows: int) -> int:
        """Estimate the work of one forward pass."""
        batch = n_rows if self.solver == "lbfgs" else self.batch_size_for(n_rows)
        return batch * n_parameters

    @property
    def wants_validation(self) -> bool:
        return self.early_stopping or self.callbacks_need_validation

    @property
    def callbacks_need_validation(self) -> bool:
        return bool(
            self.callbacks and _callbacks().need_validation_rows(self.callbacks)
        )

    @property
    def callbacks_set_the_rate(self) -> bool:
        return bool(self.callbacks and _callbacks().schedulers(self.callbacks))

    def splits_of(self, X: Any, y: NDArray, groups: Any) -> dict[str, Any]:
        """Return what a `Sample` keeps of the user's groups and `cv`."""
        numbered = check_groups(groups, y)
        if self.incremental or self.cv is None or isinstance(self.cv, Integral):
            return {"groups": numbered}
        return {"groups": numbered, "roles": roles_in_cv(self.cv, X, y, groups)}


def _callbacks() -> ModuleType:
    """It imports skorch, which a fit without callbacks may do without."""
    return import_module("skrobust._fit.backends.torch.callbacks")


class Data(NamedTuple):
    """The rows as given, without wholesale repeats, and as they are trained on."""

    given: Sample
    distinct: Sample
    trained: Sample
    validation: Sample | None = None
    sketch: Any = None

    @classmethod
    def of(cls, plan: Plan, given: Sample, has_validation: bool) -> Self:
        copies = copy_groups(given.X, given.y)
        groups = copies if given.groups is None else united(copies, given.groups)
        # One group cannot be split, and few rows are not.
        given = given._replace(copies=copies, groups=groups if groups.any() else copies)
        if copies.max() + 1 < FEWEST_ROWS_TO_SPLIT:
            given = given._replace(roles=None)
        if given.roles is not None:
            return cls(given, given, given)
        distinct = trained = given if plan.incremental else thinned(given)
        # Stated epochs pass over the rows as they are. So does a single batch, where
        # repeats must equal weights, in the L2 penalty too.
        if plan.max_iter is not None or plan.fits_one_batch(len(given.y)):
            trained = given
        # A split of merged rows could hold out every honest repeat of a row.
        will_split = plan.wants_validation and not (plan.incremental or has_validation)
        if plan.fits_one_batch(len(trained.y)) and not will_split:
            trained = trained.without_repeats()
        return cls(given, distinct, trained)

    def encoded(
        self, feature_map: FeatureMap, features: Matrix, validation: Sample | None
    ) -> Self:
        """Sketch the rows, and replace them by features. `features` are `trained`'s."""
        sketch = RowSketch.of(identity(self.given.X))
        if validation is not None:
            validation = validation._replace(copies=np.arange(len(validation.y)))
            sketch = sketch.joined(RowSketch.of(identity(validation.X)))
        done = {id(self.trained): self.trained._replace(X=features)}
        for sample in (self.given, self.distinct, validation):
            if sample is not None and id(sample) not in done:
                done[id(sample)] = sample._replace(X=feature_map.encode(sample.X))
        given, distinct, trained = (done[id(sample)] for sample in self[:3])
        return type(self)(given, distinct, trained, done.get(id(validation)), sketch)
