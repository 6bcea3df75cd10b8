"""Between a fitted model's arrays and torch modules."""

import copy
from typing import Any

import numpy as np
import torch

from skrobust import nn
from skrobust._arrays import to_array, to_tensor
from skrobust._model.fitted import FittedModel, Network
from skrobust._model.perceptron import Perceptron
from skrobust._model.ramps import Ramps


def module_of(network: Network) -> torch.nn.Module:
    """Return a module that shares the network's weights."""
    if not isinstance(network, Perceptron):
        return network.module
    ramps = None
    if (own := network.ramps) is not None:
        arrays = own.columns, own.starts, own.ends, own.slopes, own.tails
        ramps = nn.Ramps(*map(to_tensor, arrays))
    kind, members = (nn.MLP, 0) if network.n_members == 1 else (nn.Members, slice(None))
    weights = [torch.from_numpy(weight[members]) for weight in network.weights]
    biases = [torch.from_numpy(bias[members, :, 0]) for bias in network.biases]
    module = kind(weights, biases or None, network.activation, ramps)
    if network.directions is not None:
        module.directions = tuple(network.directions.tolist())
    if network.shares is not None:
        vars(module)["shares"] = tuple(network.shares.tolist())
    return module.eval()


def perceptron_of(module: Any) -> Perceptron:
    """Return a copy of what an `MLP` or `Members` holds."""
    n_members = getattr(module, "n_members", 1)
    weights, biases = [], []
    for layer in module.layers:
        fan_in = layer.weight.shape[1]
        weights.append(to_array(layer.weight).reshape(n_members, -1, fan_in).copy())
        if layer.bias is not None:
            biases.append(to_array(layer.bias).reshape(n_members, -1, 1).copy())
    ramps = None
    if module.ramps is not None:
        arrays = {name: to_array(v) for name, v in module.ramps.named_buffers()}
        n_ramps = len(arrays["columns"])
        arrays.setdefault("tails", np.zeros((3, n_ramps), weights[0].dtype))
        ramps = Ramps(weights[0].shape[2] - n_ramps, **arrays)
    directions = module.directions and np.array(module.directions, np.int8)
    shares = np.array(given) if (given := getattr(module, "shares", None)) else None
    return Perceptron(
        tuple(weights), tuple(biases), module.activation, ramps, directions, shares
    )


def whole_module(model: FittedModel, dtype: Any, device: Any) -> torch.nn.Module:
    """Return an independent module from features to predictions, or to logits."""
    scaling, targets = model.feature_map.scaling, model.targets
    first = nn.InputScaler(
        to_tensor(scaling.along_columns(scaling.center)),
        to_tensor(scaling.along_columns(scaling.scale)),
        scaling.clip,
        to_tensor(scaling.indicated),
    )
    if targets.is_classifier:
        last: torch.nn.Module = nn.ClassLogits(len(targets.classes))
    else:
        center, scale = to_tensor(targets.center), to_tensor(targets.scale)
        last = nn.OutputScaler(center, scale, False, targets.link)
    whole = copy.deepcopy(torch.nn.Sequential(first, module_of(model.network), last))
    whole.zero_grad()
    vars(whole)["input_names"] = model.feature_map.feature_names
    return whole.cpu().to(device=device, dtype=dtype or torch.float64).eval()
