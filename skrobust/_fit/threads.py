"""How many threads training uses."""

import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache

from threadpoolctl import ThreadpoolController

# Below this many multiplications a step, more threads gain little and, on a busy
# machine, lose much. They also round differently, so that a seed would give another
# model in a worker process.
WORTH_THREADS = 2**24

_lock = threading.Lock()
_blas_keeper = ExitStack()
_holders = 0


@cache
def _pools(api: str) -> ThreadpoolController:
    return ThreadpoolController().select(user_api=api)


@contextmanager
def one_torch_thread() -> Iterator[None]:
    """Leave the other cores to NumPy. Only the calling thread is affected."""
    import torch

    # torch sets a thread's own limit on first use, which would undo ours.
    torch.get_num_threads()
    # Dead units' weights decay into subnormal floats, which many CPUs are slow on. The
    # setting belongs to the thread, and so reaches NumPy too.
    was_flushing = sys.float_info.min / 2 == 0
    torch.set_flush_denormal(True)
    try:
        with _pools("openmp").limit(limits=1):
            yield
    finally:
        torch.set_flush_denormal(was_flushing)


@contextmanager
def _blas_limited_by_a_keeper() -> Iterator[None]:
    """A shared pool's limit can only be lifted by the thread that set it.

    That thread must outlast all concurrent fits, so it is none of theirs.
    """
    limited, done = threading.Event(), threading.Event()

    def keep(pools: ThreadpoolController) -> None:
        with pools.limit(limits=1):
            limited.set()
            done.wait()

    keeper = threading.Thread(target=keep, args=[_pools("blas")], daemon=True)
    keeper.start()
    try:
        limited.wait()
        yield
    finally:
        done.set()
        keeper.join()


@contextmanager
def one_thread() -> Iterator[None]:
    """Limit torch for this thread, and BLAS until the last concurrent fit is done."""
    global _holders
    with _lock:
        if not _holders:
            _blas_keeper.enter_context(_blas_limited_by_a_keeper())
        _holders += 1
    try:
        # Again, for a BLAS whose limit belongs to each thread.
        with _pools("blas").limit(limits=1), one_torch_thread():
            yield
    finally:
        with _lock:
            _holders -= 1
            if not _holders:
                _blas_keeper.close()
