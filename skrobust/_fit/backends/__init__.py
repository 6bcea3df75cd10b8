"""The ways to train a network. Each is a `Backend`, and is imported on first use."""

import math

import numpy as np

from skrobust._fit.plan import Plan
from skrobust._fit.stages import Backend
from skrobust._model.fitted import FittedModel
from skrobust._table.sample import Sample


def choose_backend(
    plan: Plan, model: FittedModel, sample: Sample, rng: np.random.Generator
) -> Backend:
    """Take NumPy's step for the built-in network on a CPU, and torch for the rest."""
    from skrobust._fit.backends.numpy import Backprop, NumpyBackend
    from skrobust._fit.backends.torch.devices import choose_device

    n_rows = len(sample.y)
    work = plan.multiplications_per_step(model.network.n_parameters, n_rows)
    # A convolution uses each weight at many pixels, fewer as the image shrinks.
    work *= max(math.prod(sample.X.shape[2:]) // 8, 1)
    # Sparse rows are made dense on the host, and a GPU would wait for each batch. And
    # none has yet been measured to beat the CPU on the built-in network.
    may_pay = isinstance(sample.X, np.ndarray) and not model.network.is_built_in
    device = choose_device(plan.device, work * may_pay)
    is_small = device.type == "cpu" and plan.fits_one_batch(n_rows)
    is_exact = (is_small or plan.solver == "lbfgs") and device.type != "mps"
    dtype = np.dtype(np.float64 if is_exact else np.float32)
    noise_seed = int(rng.spawn(1)[0].integers(2**63))

    needs_torch = device.type != "cpu" or plan.callbacks or plan.solver == "lbfgs"
    covered = Backprop.covers(model.network, model.loss, model.transport.penalty())
    if covered and not needs_torch:
        return NumpyBackend(dtype, noise_seed)

    from skrobust._fit.backends.torch.backend import TorchBackend
    from skrobust._fit.backends.torch.lbfgs import LbfgsBackend

    kind = LbfgsBackend if plan.solver == "lbfgs" else TorchBackend
    return kind(model, device, dtype, noise_seed, plan.last_callbacks)
