"""The built-in network and its scaling, as torch modules."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from skrobust._loss.base import Link, LogLink
from skrobust._model.perceptron import LEAKY_SLOPE
from skrobust._table.scaling import scale_features

_ACTIVATIONS: dict[str, Callable[[Tensor], Tensor]] = {
    "identity": torch.positive,
    "logistic": torch.sigmoid,
    "tanh": torch.tanh,
    "relu": torch.relu,
    "leaky_relu": partial(F.leaky_relu, negative_slope=LEAKY_SLOPE),
}


class Ramps(nn.Module):
    """Append ramps to the inputs: fixed features that each rise over one interval.

    A ramp is flat below and above its interval, and zero where its input is zero. With
    them a small ball holds functions that bend sharply in one column, as trees' do.
    After Gorishniy, Rubachev and Babenko, "On Embeddings for Numerical Features in
    Tabular Deep Learning".

    Parameters
    ----------
    columns : integer Tensor of shape (n_ramps,)
        The input that each ramp reads.
    starts, ends : Tensor of shape (n_ramps,)
        Its interval, which may be unbounded.
    slopes : Tensor of shape (n_ramps,)
        Its slope there.
    tails : Tensor of shape (3, n_ramps) or None, default=None
        For each ramp a low point, a high point, and a slope that it gains below the one
        and above the other. They let a trend that the ramps carry go on past the data.
    """

    columns: Tensor
    starts: Tensor
    ends: Tensor
    slopes: Tensor
    tails: Tensor | None

    def __init__(
        self,
        columns: Tensor,
        starts: Tensor,
        ends: Tensor,
        slopes: Tensor,
        tails: Tensor | None = None,
    ) -> None:
        super().__init__()
        self.register_buffer("columns", columns)
        self.register_buffer("starts", starts)
        self.register_buffer("ends", ends)
        self.register_buffer("slopes", slopes)
        self.register_buffer("tails", tails)

    def forward(self, inputs: Tensor) -> Tensor:
        """Map (..., n_inputs) to (..., n_inputs + n_ramps)."""
        dtype = inputs.dtype
        starts, ends = self.starts.to(dtype), self.ends.to(dtype)
        values = inputs.gather(-1, self.columns.expand(*inputs.shape[:-1], -1))
        at_zero = starts.relu().minimum(ends)
        ramps = (_clamped(values, starts, ends) - at_zero) * self.slopes.to(dtype)
        if self.tails is not None:
            low, high, slope = self.tails.to(dtype).unbind()
            ramps = ramps.addcmul(values - _clamped(values, low, high), slope)
        return torch.cat([inputs, ramps], dim=-1)

    def __setstate__(self, state: dict[str, Any]) -> None:
        """Migrate a module from 0.1.0's `to_torch`, whose ramps had no tails."""
        state["_buffers"].setdefault("tails", None)
        super().__setstate__(state)

    def extra_repr(self) -> str:
        return f"n_ramps={len(self.columns)}"


def _clamped(values: Tensor, low: Tensor, high: Tensor) -> Tensor:
    """Clamp, with slope 1 at both ends. That of torch's own depends on its version."""
    return torch.where(values < low, low, torch.where(values > high, high, values))


class MLP(nn.Module):
    """A fully connected network with a linear last layer.

    It computes in the dtype of its input, so weights trained in float32 can predict
    in float64. It draws no random numbers: the caller gives the first weights.

    Parameters
    ----------
    weights : sequence of Tensor of shape (fan_out, fan_in)
        One matrix a layer.
    biases : sequence of Tensor of shape (fan_out,), or None
        One vector a layer, or None for a network without biases.
    activation : {"relu", "leaky_relu", "tanh", "logistic", "identity"}
        The activation of the hidden layers. Leaky ReLU has slope 0.01 below zero.
    ramps : Ramps or None, default=None
        A fixed encoding of the inputs, ahead of the first layer.

    Attributes
    ----------
    directions : tuple of int, or None
        For each input 1 if the outputs must rise with it, -1 if they must fall, or 0.
        The estimators set it from `monotonic_cst`, and their training keeps the weights
        to it. `forward` does not read it.
    dropout : callable or None
        Applied after each activation, in training mode.
    """

    directions: tuple[int, ...] | None = None
    dropout: Callable[[Tensor], Tensor] | None = None

    def __init__(
        self,
        weights: Sequence[Tensor],
        biases: Sequence[Tensor] | None,
        activation: str = "relu",
        ramps: Ramps | None = None,
    ) -> None:
        super().__init__()
        if activation not in _ACTIVATIONS:
            raise ValueError(
                f"activation must be one of {list(_ACTIVATIONS)}, got {activation!r}."
            )
        self.activation = activation
        self.ramps = ramps
        self.layers = nn.ModuleList(
            _Affine(weight, None if biases is None else biases[index])
            for index, weight in enumerate(weights)
        )

    @property
    def n_hidden_layers(self) -> int:
        """The number of layers that an activation follows."""
        return len(self.layers) - 1

    def forward(self, inputs: Tensor) -> Tensor:
        """Map (n_rows, n_inputs) to (n_rows, n_outputs)."""
        if self.ramps is not None:
            inputs = self.ramps(inputs)
        *hidden, last = self.layers
        for layer in hidden:
            inputs = self._activated(layer(inputs))
        return last(inputs)

    def _activated(self, values: Tensor) -> Tensor:
        values = _ACTIVATIONS[self.activation](values)
        return self.dropout(values) if self.dropout and self.training else values

    def extra_repr(self) -> str:
        return f"activation={self.activation!r}"


class Members(MLP):
    """The mean of several MLPs, which is one MLP with block-diagonal hidden layers.

    Only the blocks are stored: each layer's matrix holds the members' one below the
    other, and so does its bias.

    Parameters
    ----------
    weights : sequence of Tensor of shape (n_members, fan_out, fan_in)
        One stack of matrices a layer.
    biases : sequence of Tensor of shape (n_members, fan_out), or None
        One stack of vectors a layer, or None for networks without biases.
    activation, ramps
        As in :class:`MLP`.

    Attributes
    ----------
    shares : tuple of float, or None
        Each member's weight in the mean, or None if all are equal.
    """

    shares: tuple[float, ...] | None = None

    def __init__(
        self,
        weights: Sequence[Tensor],
        biases: Sequence[Tensor] | None,
        activation: str = "relu",
        ramps: Ramps | None = None,
    ) -> None:
        stacked = None if biases is None else [bias.flatten() for bias in biases]
        super().__init__([w.flatten(0, 1) for w in weights], stacked, activation, ramps)
        self.n_members = len(weights[0])

    def forward(self, inputs: Tensor) -> Tensor:
        """Map (n_rows, n_inputs) to (n_rows, n_outputs)."""
        if self.shares is None:
            return self.each(inputs).mean(dim=0)
        # Not a tensor of the shares, which torch 2.6 warns of when it exports.
        pairs = zip(self.shares, self.each(inputs).unbind(), strict=True)
        return torch.stack([share * own for share, own in pairs]).sum(dim=0)

    def each(self, inputs: Tensor) -> Tensor:
        """Return (n_members, n_rows, n_outputs).

        The inputs have shape (n_rows, n_inputs), or (n_members, n_rows, n_inputs) to
        give each member its own.
        """
        if self.ramps is not None:
            inputs = self.ramps(inputs)
        first, *later = self.layers
        if inputs.ndim == 2:
            values = first(inputs).unflatten(1, (self.n_members, -1)).transpose(0, 1)
        else:
            values = self._blockwise(first, inputs)
        for layer in later:
            values = self._blockwise(layer, self._activated(values))
        return values

    def _blockwise(self, layer: Any, values: Tensor) -> Tensor:
        weight = layer.weight.to(values.dtype)
        weight = weight.view(self.n_members, -1, weight.shape[1]).mT
        if (bias := layer.bias) is None:
            return values @ weight
        return bias.to(values.dtype).view(self.n_members, 1, -1).baddbmm(values, weight)

    def extra_repr(self) -> str:
        return f"{super().extra_repr()}, n_members={self.n_members}"


class _Affine(nn.Module):
    """Pickled modules name this class by its path, so it must stay here."""

    def __init__(self, weight: Tensor, bias: Tensor | None) -> None:
        super().__init__()
        self.weight = nn.Parameter(weight.contiguous())
        self.bias = None if bias is None else nn.Parameter(bias)

    def forward(self, inputs: Tensor) -> Tensor:
        bias = None if self.bias is None else self.bias.to(inputs.dtype)
        return F.linear(inputs, self.weight.to(inputs.dtype), bias)

    def extra_repr(self) -> str:
        fan_out, fan_in = self.weight.shape
        return f"{fan_in} -> {fan_out}, bias={self.bias is not None}"


class InputScaler(nn.Module):
    """Map raw features to a network's inputs.

    A cell becomes z / sqrt(1 + (z / clip)²), with z = (cell - center) / scale, or
    z = 0 for a NaN.

    Parameters
    ----------
    center, scale : Tensor of shape (n_features,)
        Each column's centre and scale.
    clip : float or None
        Where the result saturates. None leaves z as it is.
    indicated : integer Tensor of shape (n_indicators,)
        The columns that get an indicator, which is 1 for a NaN and 0 otherwise.
        The indicators follow the scaled columns.
    """

    center: Tensor
    scale: Tensor
    indicated: Tensor

    def __init__(
        self, center: Tensor, scale: Tensor, clip: float | None, indicated: Tensor
    ) -> None:
        super().__init__()
        self.clip = clip
        self.register_buffer("center", center)
        self.register_buffer("scale", scale)
        self.register_buffer("indicated", indicated)

    def forward(self, features: Tensor) -> Tensor:
        """Map (n_rows, n_features) to (n_rows, n_features + n_indicators)."""
        scaled = scale_features(features, self.center, self.scale, self.clip)
        if not len(self.indicated):
            return scaled
        # Not a slice: torch 2.6 cannot export one over a dynamic number of rows.
        blank = features.index_select(1, self.indicated).isnan().to(scaled.dtype)
        return torch.cat([scaled, blank], dim=1)


class OutputScaler(nn.Module):
    """Map a network's outputs to the units of the target.

    Parameters
    ----------
    center, scale : Tensor of shape (n_outputs,)
        The result is center + scale * output.
    log_link : bool
        Whether to exponentiate the output first.
    link : Link, default=Link()
        Without `log_link`, the link whose inverse is applied first.
    """

    center: Tensor
    scale: Tensor
    link = Link()

    def __init__(
        self, center: Tensor, scale: Tensor, log_link: bool, link: Link = link
    ) -> None:
        super().__init__()
        self.log_link, self.link = log_link, link
        self.register_buffer("center", center)
        self.register_buffer("scale", scale)

    def forward(self, output: Tensor) -> Tensor:
        """Map (n_rows, n_outputs), or (n_rows,) for one, to (n_rows, n_outputs)."""
        output = output.reshape(-1, self.center.shape[0])
        link = LogLink() if self.log_link else self.link
        return self.center + self.scale * link.inverse(output)


class ClassLogits(nn.Module):
    """Give each class a logit. A binary network has one, and the first class's is 0.

    Parameters
    ----------
    n_classes : int
        The number of classes, or of labels.
    """

    def __init__(self, n_classes: int) -> None:
        super().__init__()
        self.n_classes = n_classes

    def forward(self, output: Tensor) -> Tensor:
        """Map a network's outputs to (n_rows, n_classes)."""
        if self.n_classes > 2 or output.shape[1:] == (2,):
            return output
        padded = nn.functional.pad(output.reshape(-1, 1), (1, 0))
        return padded.narrow(1, 0, self.n_classes)  # Not a slice, for torch.export.
