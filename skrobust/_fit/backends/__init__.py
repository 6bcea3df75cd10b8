"""The ways to train a network. Each is a `Backend`, and is imported on first use."""

import math

import numpy as np

from skrobust._fit.plan import Plan
from skrobust._fit.stages import Backend
from skrobust._model.fitted import FittedModel
from skrobust._table.sample import Sample
from skrobust.nn import CellReplacement, GaussianNoise


def choose_backend(
    plan: Plan, model: FittedModel, sample: Sample, rng: np.random.Generator
) -> Backend:
    """Take the kernel for what is built in, on a CPU, and torch for the rest."""
    n_rows = len(sample.y)
    work = plan.multiplications_per_step(model.network.n_parameters, n_rows)
    # A convolution uses each weight at many pixels, fewer as the image shrinks.
    work *= max(math.prod(sample.X.shape[2:]) // 8, 1)
    seed = int(rng.spawn(1)[0].integers(2**63))
    is_exact = plan.fits_one_batch(n_rows) or plan.solver == "lbfgs"
    # No GPU has yet been measured to beat the kernel.
    if is_for_kernel(plan, model) and str(plan.device).split(":")[0] in ("auto", "cpu"):
        from skrobust._fit.backends.kernel.backend import KernelBackend

        dtype = np.dtype(np.float64 if is_exact else np.float32)
        return KernelBackend(plan, model, dtype, work, seed)

    from skrobust._fit.backends.torch.backend import TorchBackend
    from skrobust._fit.backends.torch.devices import choose_device
    from skrobust._fit.backends.torch.lbfgs import LbfgsBackend

    # Sparse rows are made dense on the host, and a GPU would wait for each batch.
    may_pay = isinstance(sample.X, np.ndarray) and not model.network.is_built_in
    device = choose_device(plan.device, work * may_pay)
    if device.type != "cpu":
        is_exact = plan.solver == "lbfgs" and device.type != "mps"
    dtype = np.dtype(np.float64 if is_exact else np.float32)
    kind = LbfgsBackend if plan.solver == "lbfgs" else TorchBackend
    return kind(model, device, dtype, work, seed, plan.last_callbacks)


def is_for_kernel(plan: Plan, model: FittedModel) -> bool:
    """Tell whether a fit runs none of the user's code, and takes steps."""
    if not model.network.is_built_in or plan.callbacks or plan.solver == "lbfgs":
        return False
    from skrobust._fit.backends.kernel.losses import KINDS

    noises = set(map(type, plan.perturbation.augment))
    return type(model.loss) in KINDS and noises <= {GaussianNoise, CellReplacement}
