"""The settings and the rows of one call to `fit` or `partial_fit`."""

import math
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, field
from importlib import import_module
from numbers import Integral
from types import ModuleType
from typing import Any, Literal, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from skrobust._fit.kinds import Kind
from skrobust._fit.perturbation import Perturbation
from skrobust._table.feature_map import FeatureMap
from skrobust._table.related.copies import copy_groups, thinned
from skrobust._table.related.groups import TrainingGroups, group_keys, numbered
from skrobust._table.related.likeness import Likeness
from skrobust._table.related.sketch import RowSketch
from skrobust._table.related.splits import groups_behind, roles_in_cv, united
from skrobust._table.sample import Matrix, Sample

_BATCH = 128
#: With fewer distinct rows, a held-out part could not tell one radius from another.
FEWEST_ROWS_TO_SPLIT = 50


@dataclass(repr=False, eq=False)
class Parameters:
    """What both estimators take. Their docstrings describe each."""

    loss: Any
    hidden_layer_sizes: int | Sequence[int] | Literal["auto"] = "auto"
    activation: str = "relu"
    _: KW_ONLY
    solver: Literal["adam", "sgd", "lbfgs"] = "adam"
    alpha: float = 1e-4
    batch_size: int | Literal["auto"] = "auto"
    learning_rate: Literal["cosine", "constant", "invscaling", "adaptive"] = "cosine"
    learning_rate_init: float = 0.01
    power_t: float = 0.5
    max_iter: int | None = None
    shuffle: bool = True
    random_state: Any = None
    tol: float = 1e-4
    verbose: bool | int = False
    warm_start: bool = False
    momentum: float = 0.9
    nesterovs_momentum: bool = True
    early_stopping: bool = False
    validation_fraction: float = 0.1
    beta_1: float = 0.9
    beta_2: float = 0.98
    epsilon: float = 1e-8
    n_iter_no_change: float = 10
    max_fun: int = 15000
    b_M: float | Literal["auto"] | None = "auto"
    weight_decay: float = 0.0
    ema_decay: float | None = None
    callbacks: list[Any] | None = None
    device: Any = "auto"
    standardize: bool = True
    clip_inputs: float | None = 3.0
    encoding_bins: int | Literal["auto", "mixed"] | None = "auto"
    fit_intercept: bool = True
    module: Any = None
    categorical_features: Any = "from_dtype"
    n_members: int | Literal["auto"] = "auto"
    cv: Any = None
    monotonic_cst: Any = None
    column_kinds: Any = None
    n_jobs: int | None = None


@dataclass(eq=False, kw_only=True)
class Plan(Parameters):
    """The parameters as they stood when a call began, and what follows from them."""

    #: Whether this is one epoch of a stream.
    incremental: bool = False
    #: Whether the loss's threshold follows the residuals.
    follows_noise: bool = False
    #: The penalty is taken at every so many steps, that many times as strongly.
    steps_per_penalty: int = 1
    #: The callbacks of the call that this one continues, as in `Trained`.
    last_callbacks: Any = None
    perturbation: Perturbation = field(default_factory=Perturbation)
    #: The kinds of member to blend, and the one that is being trained.
    kinds: Sequence[Kind] = (Kind(),)
    kind: Kind = Kind()  # noqa: RUF009 (it is a tuple)
    #: The user's column that each input comes from, for a group lasso.
    input_groups: NDArray | None = None
    #: Whether a classifier's penalty is our own choice, which some kinds go without.
    is_cautious_unasked: bool = False
    #: By what share a blend's held-out loss may rise, to lower that on moved rows.
    price_of_robustness: float = 0.0
    #: Whether a regressor may take the log link.
    chooses_link: bool = False

    @property
    def has_default_budget(self) -> bool:
        """A stated budget or schedule, or callbacks, have a last stage of their own."""
        is_users = self.max_iter or self.callbacks or self.early_stopping
        return not (is_users or self.incremental) and self.learning_rate == "cosine"

    def batch_size_for(self, n_rows: int) -> int:
        if self.batch_size != "auto":
            return min(int(self.batch_size), n_rows)
        # Large data gets larger batches, which cost less a row. All are nearly equal.
        largest = max(_BATCH, math.isqrt(n_rows))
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
        given = self.callbacks
        return bool(given and _callbacks().need_validation_rows(given))

    @property
    def callbacks_set_the_rate(self) -> bool:
        return bool(self.callbacks and _callbacks().schedulers(self.callbacks))

    def splits_of(self, X: Any, y: NDArray, groups: Any) -> dict[str, Any]:
        """Return what a `Sample` keeps of the user's groups and `cv`."""
        keys = group_keys(groups, len(y))
        if self.incremental or self.cv is None or isinstance(self.cv, Integral):
            return {"groups": keys}
        return {"groups": keys, "roles": roles_in_cv(self.cv, X, y, groups)}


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
    groups: TrainingGroups | None = None

    @classmethod
    def of(
        cls, plan: Plan, given: Sample, likeness: Likeness, has_validation: bool
    ) -> Self:
        """The `groups` of `given` are the keys of the user's, if there are any."""
        alike = likeness.of(given.X)
        sketch, copies = RowSketch.of(alike), copy_groups(alike)
        groups, stated = copies, None
        if given.groups is not None:
            stated = TrainingGroups.of(given.groups, given.weight)
            groups = united(copies, numbered(given.groups))
        elif given.roles is not None:
            behind = groups_behind(given.roles, alike)
            groups = copies if behind is None else united(copies, behind)
        # One group cannot be split, and few rows are not.
        given = given._replace(copies=copies, groups=groups if groups.any() else copies)
        if copies.max() + 1 < FEWEST_ROWS_TO_SPLIT:
            given = given._replace(roles=None)
        if given.roles is not None:
            return cls(given, given, given, None, sketch, stated)
        distinct = trained = given if plan.incremental else thinned(given)
        # Stated epochs pass over the rows as they are. So does a single batch, where
        # repeats must equal weights, in the L2 penalty too.
        if plan.max_iter is not None or plan.fits_one_batch(len(given.y)):
            trained = given
        # A split of merged rows could hold out every honest repeat of a row.
        will_split = plan.wants_validation and not (plan.incremental or has_validation)
        if plan.fits_one_batch(len(trained.y)) and not will_split:
            trained = trained.without_repeats()
        return cls(given, distinct, trained, None, sketch, stated)

    def encoded(
        self, feature_map: FeatureMap, features: Matrix, validation: Sample | None
    ) -> Self:
        """Replace the rows by their features. `features` are `trained`'s."""
        sketch = self.sketch
        if validation is not None:
            validation = validation._replace(copies=np.arange(len(validation.y)))
            sketch = sketch.joined(
                RowSketch.of(feature_map.reader.likeness.of(validation.X))
            )
        done = {id(self.trained): self.trained._replace(X=features)}
        for sample in (self.given, self.distinct, validation):
            if sample is not None and id(sample) not in done:
                done[id(sample)] = sample._replace(X=feature_map.encode(sample.X))
        given, distinct, trained = (done[id(sample)] for sample in self[:3])
        return type(self)(
            given, distinct, trained, done.get(id(validation)), sketch, self.groups
        )
