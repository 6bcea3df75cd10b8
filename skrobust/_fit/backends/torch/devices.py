"""Where to train."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from numpy.typing import NDArray

from skrobust._arrays import sent

# Multiplications a step from which a GPU should repay its launch costs. Not measured.
_GPU_WORTH_IT = 10**8


def choose_device(device: Any, multiplications_per_step: int) -> torch.device:
    if device == "auto":
        large = multiplications_per_step >= _GPU_WORTH_IT
        return torch.device("cuda" if large and _cuda_works() else "cpu")
    try:
        return torch.empty(1, device=device).device
    # torch's error depends on the backend and on how it was built.
    except (AssertionError, ImportError, RuntimeError, TypeError) as error:
        reason = str(error).splitlines()[0]
        raise ValueError(
            f"device={device!r} is not available ({reason}). Use 'cpu' or 'auto'."
        ) from error


def _cuda_works() -> bool:
    """A card counts as available even if this build of torch has no kernels for it."""
    try:
        return torch.cuda.is_available() and torch.ones(1, device="cuda").item() == 1
    except (AssertionError, RuntimeError):
        return False


class Resident:
    """Inputs that stay on a device, and are gathered there."""

    def __init__(self, values: torch.Tensor) -> None:
        self._values, self.shape = values, values.shape

    def __getitem__(self, rows: NDArray) -> torch.Tensor:
        return self._values.index_select(0, sent(rows, self._values.device))


def has_room(device: torch.device, n_bytes: int) -> bool:
    """Tell whether data can stay on a device and leave half of its free memory."""
    return device.type != "cuda" or n_bytes <= torch.cuda.mem_get_info(device)[0] // 2


@contextmanager
def explained_out_of_memory() -> Iterator[None]:
    try:
        yield
    except torch.OutOfMemoryError as error:
        raise MemoryError(
            "The device ran out of memory. Lower batch_size, use a smaller network, "
            "turn off the gradient penalty, which about doubles the need, or set "
            "device='cpu'."
        ) from error
