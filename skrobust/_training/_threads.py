"""One BLAS thread for small networks."""

import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache

from threadpoolctl import ThreadpoolController

# Below this many multiplications a step, more threads gain little. They also round
# differently, so that a seed would give another model in a worker process.
_WORTH_THREADS = 2**24

_controller = cache(ThreadpoolController)
_lock = threading.Lock()
_limit = ExitStack()
_holders = 0


@contextmanager
def suitable_threads(multiplications_per_step: int) -> Iterator[None]:
    """The limit is global, so concurrent fits share it and the last one lifts it."""
    global _holders
    if multiplications_per_step >= _WORTH_THREADS:
        yield
        return
    with _lock:
        if not _holders:
            _limit.enter_context(_controller().limit(limits=1, user_api="blas"))
        _holders += 1
    try:
        yield
    finally:
        with _lock:
            _holders -= 1
            if not _holders:
                _limit.close()
