"""The last step of a model of totals: its predictions add up to the targets."""

from dataclasses import replace

import numpy as np
import torch
from numpy.typing import NDArray

from skrobust._fit.rows import Outputs
from skrobust._model.fitted import FittedModel
from skrobust._model.targets import NumericTargets
from skrobust._table.sample import Sample, to_tensor
from skrobust.nn import count_members

Regressor = FittedModel[NumericTargets]


def balanced(
    model: Regressor, held_out: Outputs | None, given: Sample
) -> tuple[Regressor, Outputs | None]:
    """Multiply all predictions by one factor an output, the held-out ones too.

    `given` holds the rows as they were read, so that they are encoded as `predict`
    encodes them. The MLP changes in place.
    """
    network, targets = model.network, model.targets
    if network.is_built_in and not network.has_constant_unit:
        return model, held_out
    factor = _actual_over_predicted(model, given)
    if not network.is_built_in:
        # A user's module has no known bias, so the targets' unit takes the factor.
        return (
            replace(model, targets=replace(targets, scale=targets.scale * factor)),
            held_out and held_out._replace(y=held_out.y / _like(factor, held_out.y)),
        )
    bias = network.module.layers[-1].bias
    shift = _like(np.log(factor), bias)
    with torch.no_grad():
        bias += shift.repeat(count_members(network.module))
    return model, held_out and held_out._replace(output=held_out.output + shift)


def _actual_over_predicted(model: Regressor, given: Sample) -> NDArray:
    actual, predicted = (
        np.average(values, axis=0, weights=given.weight)
        for values in (given.y, model.predictions(model.feature_map.encode(given.X)))
    )
    # Under a log link no factor reaches a total of zero.
    is_reachable = (actual > 0) & (predicted > 0) & np.isfinite(predicted)
    return np.divide(actual, predicted, out=np.ones_like(actual), where=is_reachable)


def _like(values: NDArray, tensor: torch.Tensor) -> torch.Tensor:
    return to_tensor(values).to(tensor.dtype).to(tensor.device)
