"""How many threads training uses."""

import math
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, ExitStack, contextmanager
from functools import cache
from itertools import accumulate

import joblib
from threadpoolctl import ThreadpoolController

# Below this many multiplications a step, more threads gain little and, on a busy
# machine, lose much. They also round differently, so that a seed would give another
# model in a worker process.
WORTH_THREADS = 2**24
_SECONDS_PER_LOOK = 0.05

Work = Callable[[int, int, int, int], None]

_lock = threading.Lock()
_blas_keeper = ExitStack()
_holders = 0


@cache
def _pools(api: str, *imported: str) -> ThreadpoolController:
    """Finding them is slow, so it is done again only after another import."""
    return ThreadpoolController().select(user_api=api)


def n_threads(n_jobs: int | None) -> int:
    """By default the physical cores, within the limits that OpenMP and BLAS were given.

    A search's workers get such limits, and so does a fit beside another in one process.
    """
    if n_jobs is not None:
        return joblib.effective_n_jobs(n_jobs)
    pools = _pools("openmp").info() + _pools("blas").info()
    limits = [pool["num_threads"] for pool in pools if pool["num_threads"]]
    return min([joblib.cpu_count(only_physical_cores=True), *limits])


class Team(AbstractContextManager["Team"]):
    """Threads, the calling one among them, that share sequences of steps evenly."""

    def __init__(self, size: int) -> None:
        self.size, self._pool = size, ThreadPoolExecutor(max(size - 1, 1))
        self._is_dismissed = False

    def __exit__(self, *_: object) -> None:
        self._is_dismissed = True
        self._pool.shutdown()

    def run(self, work: Work, lengths: list[int], per_call: int) -> None:
        """Call `work(thread, sequence, first, end)` for all steps of each, in order.

        By McNaughton's rule: laid end to end, the sequences are cut into equal shares.
        Each thread works through its share from the back, so that it takes the first
        part of a cut sequence long before the next thread needs that.
        """
        ends = list(accumulate(lengths))
        share = max(math.ceil(ends[-1] / self.size), *lengths)
        begun = [threading.Event() for _ in lengths]

        def take_share(thread: int) -> None:
            try:
                for index, length in reversed(list(enumerate(lengths))):
                    start = ends[index] - length
                    low = max(thread * share - start, 0)
                    high = min((thread + 1) * share - start, length)
                    while 0 < low < high and not begun[index].wait(_SECONDS_PER_LOOK):
                        if self._is_dismissed:
                            return
                    for first in range(low, high, per_call):
                        if self._is_dismissed:
                            return
                        work(thread, index, first, min(first + per_call, high))
                    if low < high:
                        begun[index].set()
            except BaseException:
                self._is_dismissed = True
                raise

        others = [self._pool.submit(take_share, own) for own in range(1, self.size)]
        take_share(0)
        for other in others:
            other.result()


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
def one_blas_thread() -> Iterator[None]:
    """Limit BLAS until the last concurrent fit is done."""
    global _holders
    with _lock:
        if not _holders:
            _blas_keeper.enter_context(_blas_limited_by_a_keeper())
        _holders += 1
    try:
        # Again, for a BLAS whose limit belongs to each thread.
        with _pools("blas").limit(limits=1):
            yield
    finally:
        with _lock:
            _holders -= 1
            if not _holders:
                _blas_keeper.close()


@contextmanager
def one_torch_thread() -> Iterator[None]:
    """Only the calling thread is affected."""
    import torch

    # torch sets a thread's own limit on first use, which would undo ours.
    torch.get_num_threads()
    with _pools("openmp", "torch").limit(limits=1):
        yield
