"""The constructor parameters that steer training."""

from dataclasses import dataclass
from typing import Any, Literal


@dataclass(kw_only=True, repr=False, eq=False)
class TrainingSettings:
    """The estimators inherit these fields, and document them."""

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
