"""What the solvers share."""

import copy
from abc import ABC, abstractmethod
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np
import torch
from tqdm.auto import tqdm

from skrobust._fit.classifier_net import net_for
from skrobust._fit.net import Net
from skrobust._fit.objective import Objective
from skrobust._fit.perturbation import Perturbation
from skrobust._fit.plan import Plan
from skrobust._fit.rows import Batch, Outputs, Rows, concatenate
from skrobust._fit.step.gradients import outputs_like
from skrobust._fit.step.optimizers import Adam, Momentum
from skrobust._model.fitted import FittedModel
from skrobust.nn import count_members


@dataclass
class Log:
    """A model's age, and what one call to `fit` or `partial_fit` has recorded."""

    steps: int = 0
    rows_seen: int = 0
    losses: list[float] = field(default_factory=list)
    validation_scores: list[float] | None = None
    converged: bool = False


@dataclass
class Solver(ABC):
    """Trains a model's module, in place, through the stages of a fit."""

    model: FittedModel
    objective: Objective
    plan: Plan
    rng: np.random.Generator
    log: Log
    bar: tqdm | None = None
    #: The step at which the module last got its first weights.
    born_at: int = 0

    def __post_init__(self) -> None:
        self.module = self.model.network.module
        self.n_members = count_members(self.module)
        device = self.model.network.first_weights.device
        seed = int(self.rng.spawn(1)[0].integers(2**63))
        self._generator = torch.Generator(device).manual_seed(seed)

    def perturb(self, batch: Batch) -> Batch:
        scale = self.objective.perturbation_scale
        batch = self.plan.perturbation(batch, scale, self.rng, self._generator)
        return batch.for_members(self.n_members)

    def build_net(self, radius: float | None, **options: Any) -> Net:
        # The net keeps this plan, and is pickled by checkpoints.
        plan = replace(
            self.plan, callbacks=None, last_net=None, perturbation=Perturbation()
        )
        rule = Momentum if plan.solver == "sgd" else Adam
        options["optimizer"] = partial(
            rule, radius=radius and radius / self.model.network.joined_radius, plan=plan
        )
        options["steps_per_penalty"] = plan.steps_per_penalty
        options |= {"lr": plan.learning_rate_init, "verbose": plan.verbose}
        net = net_for(self.model, self.objective, alpha=float(plan.alpha), **options)
        return net.initialize()

    @abstractmethod
    def iterations_for(self, rows: Rows, effort: float) -> int:
        """Return the default budget, where an effort of 1 tries out one radius."""

    @abstractmethod
    def explore(self, rows: Rows, radius: float, iterations: int) -> Net:
        """Train for the radius search."""

    @abstractmethod
    def finish(
        self, rows: Rows, validation: Rows | None, radius: float | None, iterations: int
    ) -> Net:
        """Train the final model."""

    @torch.no_grad()
    def outputs(self, rows: Rows) -> Outputs:
        self.module.eval()
        return concatenate(
            [
                Outputs(outputs_like(self.module(X), y), y, w)
                for X, y, w, _ in rows.blocks_to_judge(self.model.network.reads_sparse)
            ]
        )

    @torch.no_grad()
    def held_out_outputs(self, rows: Rows) -> Outputs:
        """Return each member's outputs for the rows that it holds out, in row order."""
        pieces = []
        for X, y, weight, roles in rows.blocks_to_judge(
            self.model.network.reads_sparse
        ):
            assert roles is not None
            row, member = (roles < 0).nonzero(as_tuple=True)
            place = row
            if len(row) and not X.is_sparse:
                # Each member reads its own rows alone, padded to the longest such list.
                place = ((roles < 0).cumsum(dim=0) - 1)[row, member]
                own = X.new_zeros(self.n_members, int(place.max()) + 1, X.shape[1])
                X = own.index_put_((member, place), X[row])
            output = self.module.each(X)[member, place]
            pieces.append(
                Outputs(output, y[row], None if weight is None else weight[row])
            )
        return concatenate(pieces)

    def weights(self) -> list[dict[str, Any]]:
        """Return a copy of all that has been learnt."""
        return copy.deepcopy([self.module.state_dict(), self.objective.state_dict()])

    def restore(self, weights: list[dict[str, Any]]) -> None:
        self.module.load_state_dict(weights[0])
        self.objective.load_state_dict(weights[1])

    def finish_within_budget(
        self, rows: Rows, validation: Rows | None, radius: Any, effort: int
    ) -> Net:
        """Do `finish` for what is left of `max_iter`, or else for `effort`."""
        done, budget = len(self.log.losses), self.plan.max_iter
        left = (
            self.iterations_for(rows, effort) if budget is None else int(budget) - done
        )
        if self.bar is not None:
            self.bar.total = done + left
        return self.finish(rows, validation, radius, left)

    def record_iteration(self, loss: float) -> None:
        if not np.isfinite(loss):
            raise diverged("the loss is no longer finite")
        self.log.losses.append(loss)
        if self.bar is not None:
            self.bar.set_postfix(loss=loss, refresh=False)
            self.bar.update()


def diverged(symptom: str) -> ValueError:
    return ValueError(
        f"Training diverged: {symptom}. Lower learning_rate_init, let standardize=True "
        "and clip_inputs tame large values, or bound the weights with b_M."
    )
