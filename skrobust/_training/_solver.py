"""What the solvers share."""

import copy
from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import nn
from tqdm.auto import tqdm

from skrobust._training._gradients import outputs_like
from skrobust._training._net import Net
from skrobust._training._objective import Objective
from skrobust._training._optimizers import Adam, Momentum
from skrobust._training._rows import Batch, Rows, concatenate
from skrobust._training._settings import TrainingSettings


@dataclass
class Progress:
    """A model's age, and what one call to `fit` or `partial_fit` has recorded."""

    steps: int = 0
    rows_seen: int = 0
    iterations: int = 0
    losses: list[float] = field(default_factory=list)
    validation_scores: list[float] | None = None
    converged: bool = False


@dataclass
class Solver(ABC):
    """Trains one module, in place, through the stages of a fit."""

    module: nn.Module
    objective: Objective
    settings: TrainingSettings
    rng: np.random.Generator
    progress: Progress
    bar: tqdm | None = None

    def __post_init__(self) -> None:
        device = next(self.module.parameters()).device
        seed = int(self.rng.spawn(1)[0].integers(2**63))
        self._generator = torch.Generator(device).manual_seed(seed)

    def perturb(self, batch: Batch) -> Batch:
        return self.objective.perturb(batch, self.rng, self._generator)

    @abstractmethod
    def iterations_for(self, rows: Rows, effort: float) -> int:
        """Return the default budget, where an effort of 1 tries out one radius."""

    @abstractmethod
    def explore(self, rows: Rows, radius: float, iterations: int) -> None:
        """Train for the radius search."""

    @abstractmethod
    def finish(
        self, rows: Rows, validation: Rows | None, radius: float | None, iterations: int
    ) -> Net:
        """Train the final model."""

    @torch.no_grad()
    def outputs(self, rows: Rows) -> Batch:
        """Return the rows with the module's outputs in place of their inputs."""
        self.module.eval()
        return concatenate(
            [b._replace(X=outputs_like(self.module(b.X), b.y)) for b in rows.blocks()]
        )

    def record_iteration(self, loss: float) -> None:
        if not np.isfinite(loss):
            raise diverged("the loss is no longer finite")
        self.progress.iterations += 1
        self.progress.losses.append(loss)
        if self.bar is not None:
            self.bar.set_postfix(loss=loss, refresh=False)
            self.bar.update()


def diverged(symptom: str) -> ValueError:
    return ValueError(
        f"Training diverged: {symptom}. Lower learning_rate_init, let standardize=True "
        "and clip_inputs tame large values, or bound the weights with b_M."
    )


def build_net(
    module: nn.Module,
    objective: Objective,
    settings: TrainingSettings,
    radius: float | None,
    **options: Any,
) -> Net:
    """Return an initialised net on the module's device."""
    optimizer_class = Momentum if settings.solver == "sgd" else Adam
    # The net must not hold the estimator, whose parameters can change.
    own = {name: getattr(settings, name) for name in _OPTIMIZER_SETTINGS}
    optimizer = partial(
        optimizer_class, radius=radius, settings=TrainingSettings(**own)
    )
    net = Net(
        module,
        objective,
        optimizer,
        alpha=float(settings.alpha),
        lr=settings.learning_rate_init,
        verbose=settings.verbose,
        **options,
    )
    return net.initialize()


def weights_of(module: nn.Module) -> dict[str, Any]:
    return copy.deepcopy(module.state_dict())


_OPTIMIZER_SETTINGS = (
    "learning_rate_init",
    "momentum",
    "nesterovs_momentum",
    "beta_1",
    "beta_2",
    "epsilon",
    "weight_decay",
    "ema_decay",
    "standardize",
)
