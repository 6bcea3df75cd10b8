"""The saved form of an estimator: plain data, and a format version."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch

from skrobust._architecture import Architecture
from skrobust._training._net import Net
from skrobust._training._objective import Objective

FORMAT_VERSION = 1
_VERSION_KEY = "_format_version"


def to_plain(
    attributes: Mapping[str, Any], records: Mapping[str, type]
) -> dict[str, Any]:
    """Return an instance's attributes, with each dataclass in `records` as a dict."""
    state = {
        name: dict(vars(value)) if name in records else value
        for name, value in attributes.items()
    }
    return state | {_VERSION_KEY: FORMAT_VERSION}


def from_plain(state: Mapping[str, Any], records: Mapping[str, type]) -> dict[str, Any]:
    """Undo `to_plain`."""
    if state[_VERSION_KEY] > FORMAT_VERSION:
        raise ValueError(
            f"This model was saved in format {state[_VERSION_KEY]}, and this version "
            f"of skrobust reads formats up to {FORMAT_VERSION}. Upgrade skrobust."
        )
    return {
        name: records[name](**value) if name in records else value
        for name, value in state.items()
        if name != _VERSION_KEY
    }


def net_to_plain(net: Net) -> dict[str, Any]:
    return {
        "weights": as_arrays(net.module_.state_dict()),
        "criterion": as_arrays(net.criterion_.state_dict()),
        "history": net.history.to_list(),
    }


def net_from_plain(
    saved: Mapping[str, Any], architecture: Architecture, objective: Objective
) -> Net:
    """Rebuild a net on the CPU, in its saved dtypes."""
    module = architecture.build(np.random.RandomState(0)).cpu().eval()
    weights = as_tensors(saved["weights"])
    name, _ = next(module.named_parameters())
    module.to(weights[name].dtype).load_state_dict(weights)
    objective.load_state_dict(as_tensors(saved["criterion"]), assign=True)
    net = Net(module, objective).initialize()
    net.history.extend(saved["history"])
    return net


def as_arrays(tensors: Mapping[str, Any]) -> dict[str, Any]:
    return {
        name: value.numpy(force=True) if torch.is_tensor(value) else value
        for name, value in tensors.items()
    }


def as_tensors(arrays: Mapping[str, Any]) -> dict[str, Any]:
    """Copy each array, which may be a read-only memory map, to a tensor."""
    return {
        name: torch.tensor(np.asarray(value))
        if isinstance(value, np.ndarray)
        else value
        for name, value in arrays.items()
    }
