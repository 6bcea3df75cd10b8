"""What training needs to know of a user's skorch callbacks."""

import copy
from typing import Any

from skorch.callbacks import (
    BatchScoring,
    Callback,
    EarlyStopping,
    EpochScoring,
    LRScheduler,
)

_BATCH_HOOKS = ("on_batch_begin", "on_batch_end", "on_grad_computed")


def copied(callbacks: list[Any] | None) -> list[Any]:
    """Return copies to train with, so that the user's own stay as they were."""
    for callback in _unnamed(callbacks):
        if not isinstance(callback, Callback):
            raise TypeError(
                "callbacks must be a list of skorch callbacks or of (name, callback) "
                f"pairs, but it holds {callback!r}."
            )
    return copy.deepcopy(list(callbacks or []))


def need_validation_rows(callbacks: list[Any] | None) -> bool:
    return any(
        str(getattr(callback, "monitor", "")).startswith("valid_")
        or (
            isinstance(callback, (BatchScoring, EpochScoring)) and not callback.on_train
        )
        for callback in _unnamed(callbacks)
    )


def set_the_rate(callbacks: list[Any] | None) -> bool:
    return any(isinstance(callback, LRScheduler) for callback in _unnamed(callbacks))


def watch_batches(callbacks: list[Any] | None) -> bool:
    """Tell whether the per-batch events, which stall a GPU, have a listener."""
    return any(
        getattr(type(callback), hook) is not getattr(Callback, hook)
        and getattr(callback, "step_every", "batch") == "batch"
        for callback in _unnamed(callbacks)
        for hook in _BATCH_HOOKS
    )


def stopped_early(callback: Any) -> bool:
    """Tell skorch's way to stop, a KeyboardInterrupt, from a real Ctrl-C."""
    return isinstance(callback, EarlyStopping) and callback.misses_ == callback.patience


def _unnamed(callbacks: list[Any] | None) -> list[Any]:
    return [
        item[1] if isinstance(item, (tuple, list)) else item for item in callbacks or []
    ]
