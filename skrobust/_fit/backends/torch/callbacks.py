"""What training needs to know of a user's skorch callbacks."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

from skorch.callbacks import BatchScoring, Callback, EpochScoring, LRScheduler
from torch.optim.lr_scheduler import ReduceLROnPlateau

_BATCH_HOOKS = ("on_batch_begin", "on_batch_end", "on_grad_computed")
_SCHEDULED_OPTIONS = ("lr", "momentum", "betas")


class Copies(NamedTuple):
    """A user's callbacks, and the copies that took part in training, with names."""

    given: list[Any]
    copies: list[Any]


def copied(callbacks: list[Any]) -> list[Any]:
    """Return copies to train with, so that the user's own stay as they were.

    The copies are shallow, and so reach the same writer or trial as the user's.
    """
    for callback in _unnamed(callbacks):
        if not isinstance(callback, Callback):
            raise TypeError(
                "callbacks must be a list of skorch callbacks or of (name, callback) "
                f"pairs, but it holds {callback!r}."
            )
    # Not `copy.copy`: a callback may leave its writer out of its pickled state.
    twins = {id(one): object.__new__(type(one)) for one in _unnamed(callbacks)}
    for one in _unnamed(callbacks):
        # One may refer to another, as `LoadInitState` does to its checkpoint.
        held = {name: twins.get(id(value), value) for name, value in vars(one).items()}
        vars(twins[id(one)]).update(held)
    copies: list[Any] = []
    for item, one in zip(callbacks, _unnamed(callbacks), strict=True):
        copies.append(twins[id(one)] if item is one else (item[0], twins[id(one)]))
    return copies


def are_the_same(callbacks: list[Any], others: list[Any]) -> bool:
    return list(map(id, _unnamed(callbacks))) == list(map(id, _unnamed(others)))


def schedulers(callbacks: list[Any]) -> list[LRScheduler]:
    return [one for one in _unnamed(callbacks) if isinstance(one, LRScheduler)]


def need_validation_rows(callbacks: list[Any]) -> bool:
    for callback in _unnamed(callbacks):
        if str(getattr(callback, "monitor", "")).startswith("valid_"):
            return True
        if isinstance(callback, (BatchScoring, EpochScoring)) and not callback.on_train:
            return True
    return False


def ignore_history(callbacks: list[Any]) -> None:
    """From a history, skorch would step each scheduler once more at every call."""
    for scheduler in schedulers(callbacks):
        if scheduler.policy_ is not ReduceLROnPlateau:
            scheduler.last_epoch = -1


def rate_state(callbacks: list[Any], options: dict[str, Any]) -> dict[str, Any]:
    """Return the schedulers' states, and the optimizer's options that they set."""
    states = {
        s.policy_.__name__: s.lr_scheduler_.state_dict() for s in schedulers(callbacks)
    }
    kept = {name: options[name] for name in _SCHEDULED_OPTIONS if name in options}
    return {"options": kept, "schedulers": states}


def restore_rate(
    callbacks: list[Any], options: dict[str, Any], state: dict[str, Any]
) -> None:
    """Undo `rate_state`, for schedulers that have begun and an optimizer's options."""
    for scheduler in schedulers(callbacks):
        if own := state.get("schedulers", {}).get(scheduler.policy_.__name__):
            scheduler.lr_scheduler_.load_state_dict(dict(own))
    options.update({k: v for k, v in state.get("options", {}).items() if k in options})


def watch_batches(callbacks: list[Any]) -> bool:
    """Tell whether the per-batch events, which stall a GPU, have a listener."""
    return any(
        getattr(type(callback), hook) is not getattr(Callback, hook)
        and getattr(callback, "step_every", "batch") == "batch"
        for callback in _unnamed(callbacks)
        for hook in _BATCH_HOOKS
    )


@contextmanager
def noting_ctrl_c(presses: list[int]) -> Iterator[None]:
    """skorch's callbacks stop training by a KeyboardInterrupt. Note the real ones."""
    handler = signal.getsignal(signal.SIGINT)
    is_main = threading.current_thread() is threading.main_thread()
    if not is_main or not callable(handler):
        yield
        return

    def note(number: int, frame: Any) -> None:
        presses.append(number)
        handler(number, frame)

    signal.signal(signal.SIGINT, note)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, handler)


def _unnamed(callbacks: list[Any]) -> list[Any]:
    return [item[1] if isinstance(item, (tuple, list)) else item for item in callbacks]
