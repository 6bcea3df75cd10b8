from itertools import pairwise

import numpy as np
import pytest
import torch

from skrobust._training._backprop import Backprop
from skrobust._training._flat import FlatParameters
from skrobust._training._gradients import Autograd, gradients_for
from skrobust._training._regression import LOSS_NAMES, RegressionObjective
from skrobust._training._rows import Batch
from skrobust._training._schedules import Cosine
from skrobust._training._settings import TrainingSettings
from skrobust._training._solver import build_net
from skrobust.nn import MLP
from skrobust.nn._mlp import ACTIVATIONS


def problem(sizes, activation="relu", biases=True, weighted=True):
    rng = np.random.default_rng(0)

    def draw(*shape):
        return torch.tensor(rng.normal(scale=0.7, size=shape))

    weights = [draw(fan_out, fan_in) for fan_in, fan_out in pairwise(sizes)]
    module = MLP(
        weights, [draw(len(w)) for w in weights] if biases else None, activation
    )
    weight = draw(9).abs() if weighted else None
    return module, Batch(draw(9, sizes[0]), draw(9, sizes[-1]).abs(), weight)


def regression(loss, n_outputs):
    return RegressionObjective(loss, 0.8, np.full(n_outputs, 0.9), np.ones(n_outputs))


@pytest.mark.parametrize("loss", LOSS_NAMES)
@pytest.mark.parametrize("activation", ACTIVATIONS)
@pytest.mark.parametrize(
    ("sizes", "biases", "weighted"),
    [((4, 6, 5, 2), True, True), ((4, 6, 1), False, False), ((1, 1), True, False)],
)
def test_tuned_gradients_are_autograds(loss, activation, sizes, biases, weighted):
    module, batch = problem(sizes, activation, biases, weighted)
    flat, objective = FlatParameters(module), regression(loss, sizes[-1])
    expected_output = Autograd(module, flat, objective)(batch)
    expected = flat.gradient.clone()
    flat.gradient.fill_(np.nan)
    tuned = gradients_for(module, flat, objective)
    assert isinstance(tuned, Backprop)
    torch.testing.assert_close(tuned(batch), expected_output)
    torch.testing.assert_close(flat.gradient, expected)


@pytest.mark.parametrize("solver", ["adam", "sgd"])
@pytest.mark.parametrize("loss", LOSS_NAMES)
def test_the_update_reads_nothing_from_the_device(solver, loss):
    """Tensors on the meta device have no values, and do not mix with the CPU's."""
    module, batch = problem((4, 6, 2))
    settings = TrainingSettings(solver=solver, weight_decay=0.1, ema_decay=0.9)
    objective = regression(loss, 2).to("meta")
    net = build_net(
        module.to("meta"), objective, settings, 1.0, schedule=Cosine(0.1, 9)
    )
    output = net.update(Batch(*(tensor.to("meta") for tensor in batch)), l2=0.1)
    assert output.is_meta
    assert net.optimizer_.memory["steps"] == 1
