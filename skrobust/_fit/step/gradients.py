"""Gradients of a batch's loss, written into the parameters' flat buffer."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor

from skrobust._fit.objective import Objective
from skrobust._fit.rows import Batch
from skrobust._fit.step.backprop import Backprop
from skrobust._fit.step.flat import FlatParameters
from skrobust.nn import count_members, input_gradients

#: Stores the gradient of the batch's mean weighted loss plus its input-gradient
#: penalty, taken so many times, and returns the outputs and that penalty.
Gradients = Callable[..., tuple[Tensor, Tensor | float]]


def gradients_for(module: Any, flat: FlatParameters, objective: Objective) -> Gradients:
    """Return the tuned computation where it applies, and autograd elsewhere."""
    if Backprop.covers(module, objective):
        return Backprop(module, objective)
    return Autograd(module, flat, objective)


class Autograd:
    """The general computation, and the reference for the tuned one."""

    def __init__(self, module: Any, flat: FlatParameters, objective: Objective) -> None:
        self.module, self.flat, self.objective = module, flat, objective

    @torch.enable_grad()
    def __call__(self, batch: Batch, times: int = 1) -> tuple[Tensor, Tensor | float]:
        penalty, scale = (
            self.objective.penalty if times else None,
            self.objective.perturbation_scale,
        )
        inputs, is_batched = batch.X, count_members(self.module) > 1
        if penalty is not None:
            # Each member has its own gradient in a row.
            inputs = (
                inputs.expand(self.module.n_members, -1, -1) if is_batched else inputs
            )
            inputs = inputs.detach().requires_grad_()
        output = (
            self.module.each(inputs).flatten(0, 1)
            if is_batched
            else self.module(inputs)
        )
        output = outputs_like(output, batch.y)
        losses = self.objective(output, batch.y)
        total = (losses if batch.weight is None else losses * batch.weight).mean()
        self.flat.gradient.zero_()
        if penalty is None:
            total.backward()
            return output.detach(), 0.0
        with _explained_missing_derivative():
            gradients = input_gradients(losses, inputs, create_graph=True)
            gradients = gradients.flatten(0, 1) if is_batched else gradients
            term = times * penalty(
                gradients if scale is None else gradients * scale, batch.weight
            )
            (total + term).backward()
        return output.detach(), term.detach()


@contextmanager
def _explained_missing_derivative() -> Iterator[None]:
    try:
        yield
    except torch.OutOfMemoryError:
        raise
    except RuntimeError as error:
        raise ValueError(
            "The penalty on input gradients differentiates the module and the loss "
            f"twice, and torch could not: {error} Set lambda_grad=0 and no "
            "wasserstein_radius, or replace that operation."
        ) from error


def outputs_like(output: Tensor, target: Tensor) -> Tensor:
    """Give a module's outputs the target's shape, so that nothing broadcasts."""
    if isinstance(output, Tensor) and output.ndim == 1:
        output = output[:, None]
    if not isinstance(output, Tensor) or output.shape != target.shape:
        got = tuple(output.shape) if isinstance(output, Tensor) else type(output)
        raise ValueError(
            f"module must return a tensor of shape {tuple(target.shape)} for these "
            f"{len(target)} rows, got {got}."
        )
    return output
