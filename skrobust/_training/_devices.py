"""Where to train."""

from typing import Any

import torch

# Multiplications a step from which a GPU should repay its launch costs. Not measured.
_GPU_WORTH_IT = 10**8


def choose_device(device: Any, multiplications_per_step: int) -> torch.device:
    if device == "auto":
        large = multiplications_per_step >= _GPU_WORTH_IT
        return torch.device("cuda" if large and torch.cuda.is_available() else "cpu")
    try:
        return torch.empty(1, device=device).device
    # torch's error depends on the backend and on how it was built.
    except (AssertionError, ImportError, RuntimeError, TypeError) as error:
        reason = str(error).splitlines()[0]
        raise ValueError(
            f"device={device!r} is not available ({reason}). Use 'cpu' or 'auto'."
        ) from error
