"""What lets one formula run on NumPy arrays and on tensors, without importing torch."""

import sys
from types import ModuleType
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
import scipy.special
from numpy.typing import ArrayLike, NDArray

if TYPE_CHECKING:
    import torch

#: A NumPy array or a torch tensor.
Array: TypeAlias = Any


def is_tensor(values: object) -> bool:
    return isinstance(values, getattr(sys.modules.get("torch"), "Tensor", ()))


def checked_tensor(values: Any, shape: tuple[int, ...], source: str) -> "torch.Tensor":
    """Refuse what a user's `source` has returned, unless it has that shape."""
    if not is_tensor(values) or values.shape != shape:
        got = tuple(values.shape) if is_tensor(values) else type(values)
        raise ValueError(
            f"{source} must return a tensor of shape {tuple(shape)} for these "
            f"{shape[0]} rows, got {got}."
        )
    return values


def namespace(values: Array) -> ModuleType:
    """Return numpy or torch."""
    return sys.modules["torch"] if is_tensor(values) else np


def special(values: Array) -> ModuleType:
    """Return scipy.special or torch.special."""
    return sys.modules["torch"].special if is_tensor(values) else scipy.special


def to_tensor(values: ArrayLike) -> "torch.Tensor":
    """Copy to the CPU, whatever torch's default device is."""
    import torch

    return torch.from_numpy(np.array(values, order="C"))


def to_array(values: Array) -> NDArray:
    if not is_tensor(values):
        return np.asarray(values)
    # NumPy has no bfloat16, but float32 holds each of its values.
    if values.dtype == namespace(values).bfloat16:
        values = values.float()
    return values.numpy(force=True)


def cast_like(values: Array, like: Array) -> Array:
    """Return `values` in the library and the dtype of `like`, and on its device."""
    if not is_tensor(like):
        return to_array(values).astype(like.dtype, copy=False)
    if not is_tensor(values):
        values = to_tensor(values)
    return values.to(like.dtype).to(like.device)


def sent(values: NDArray, device: "torch.device", dtype: Any = None) -> "torch.Tensor":
    """Share with torch or copy to a device, without waiting for CUDA's queued work."""
    import torch

    on_host = torch.from_numpy(values).to(dtype)
    return on_host.to(device, non_blocking=device.type == "cuda")
