"""How the kernel is compiled: on first use, for one dtype, and once for an install."""

import hashlib
import threading
from collections.abc import Callable
from functools import cache
from importlib.resources import files
from types import FunctionType
from typing import Any

import llvmlite.binding
import numba
import numpy as np
from numba.extending import register_jitable

# No part allocates, so none needs reference counts, which take long to compile.
_OPTIONS: Any = {"error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}
#: Marks a part of the kernel.
compiled: Callable[[Callable[..., Any]], Any] = register_jitable(**_OPTIONS)
_lock = threading.Lock()


def entry_point(function: Any, dtype: np.dtype) -> Callable[..., Any]:
    """Return the function compiled. It runs without Python's lock."""
    with _lock:
        return _entry_point(function, dtype)


@cache
def _entry_point(function: Any, dtype: np.dtype) -> Callable[..., Any]:
    # Numba's cache is filed under the function's name. It notices no change in another
    # module, and two processes that add different code to one file can swap it. So
    # whatever decides the code is part of the name.
    own = FunctionType(function.__code__, function.__globals__)
    own.__qualname__ = f"{function.__name__}_{dtype.name}_{_digest()}"
    try:
        return numba.njit(own, nogil=True, cache=True, **_OPTIONS)
    except RuntimeError:  # Neither the package's folder nor the user's is writable.
        return numba.njit(own, nogil=True, **_OPTIONS)


def _digest() -> str:
    modules = sorted(files(__package__).iterdir(), key=str)
    sources = [one.read_bytes() for one in modules if one.name.endswith(".py")]
    config: Any = numba.config
    host = (
        llvmlite.binding.get_host_cpu_name(),
        llvmlite.binding.get_host_cpu_features(),
    )
    settings = config.BOUNDSCHECK, config.CPU_NAME, config.CPU_FEATURES
    described = sources, host[0], sorted(host[1].items()), settings, numba.__version__
    return hashlib.blake2b(repr(described).encode(), digest_size=6).hexdigest()
