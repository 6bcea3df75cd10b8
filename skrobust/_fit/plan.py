"""The settings of one call to `fit` or `partial_fit`."""

import math
from dataclasses import dataclass, field
from numbers import Integral
from typing import Any, Literal

from numpy.typing import NDArray

from skrobust._fit import callbacks
from skrobust._fit.perturbation import Perturbation
from skrobust._table.related.splits import roles_in_cv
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
    #: Whether only the inputs with the largest weights learn at the full rate.
    focused: bool = False
    #: The penalty is taken at every so many steps, that many times as strongly.
    steps_per_penalty: int = 1
    #: The net of the call that this one continues.
    last_net: Any = None
    perturbation: Perturbation = field(default_factory=Perturbation)

    def batch_size_for(self, n_rows: int) -> int:
        if self.batch_size != "auto":
            return min(int(self.batch_size), n_rows)
        # Large data gets larger batches, which cost less a row. All are nearly equal.
        largest = min(max(_BATCH, n_rows // 256), 1024)
        return math.ceil(n_rows / math.ceil(n_rows / largest))

    def fits_one_batch(self, n_rows: int) -> bool:
        return self.batch_size_for(n_rows) == n_rows

    def multiplications_per_step(self, module: Any, n_rows: int) -> int:
        """Estimate the work of one forward pass."""
        batch = n_rows if self.solver == "lbfgs" else self.batch_size_for(n_rows)
        return batch * sum(parameter.numel() for parameter in module.parameters())

    @property
    def wants_validation(self) -> bool:
        return self.early_stopping or callbacks.need_validation_rows(self.callbacks)

    def splits_of(self, X: Any, y: NDArray, groups: Any) -> dict[str, Any]:
        """Return what a `Sample` keeps of the user's groups and `cv`."""
        numbered = check_groups(groups, y)
        if self.incremental or self.cv is None or isinstance(self.cv, Integral):
            return {"groups": numbered}
        return {"groups": numbered, "roles": roles_in_cv(self.cv, X, y, groups)}
