"""Zagoruyko and Komodakis's Wide ResNet."""

from dataclasses import dataclass
from numbers import Integral

import torch
from sklearn.base import BaseEstimator
from sklearn.utils import check_scalar
from torch import Tensor, nn

_STEM_CHANNELS = 16


@dataclass(repr=False, eq=False)
class WideResNet(BaseEstimator):
    """The parameters of a Wide ResNet, to pass as an estimator's `module`.

    The defaults give Kwon et al.'s WRN-28-2, with pre-activation blocks and a leaky
    ReLU of slope 0.1.

    Parameters
    ----------
    depth : int, default=28
        6 n + 4, for n blocks in each of the three stages: 10, 16, 22, 28 and so on.
    width : int, default=2
        The stages have 16, 32 and 64 times this many channels.
    """

    depth: int = 28
    width: int = 2

    def build(self, input_shape: tuple[int, ...], n_outputs: int) -> nn.Module:
        """Return a new network for images of shape (C, H, W)."""
        check_scalar(self.width, "width", Integral, min_val=1)
        check_scalar(self.depth, "depth", Integral, min_val=10)
        if self.depth % 6 != 4:
            raise ValueError(
                f"depth must be 6 n + 4, such as 16 or 28, got {self.depth}."
            )
        if len(input_shape) != 3:
            raise ValueError(
                "WideResNet needs X of shape (n, C, H, W), but a row has shape "
                f"{input_shape}."
            )
        channels = _STEM_CHANNELS
        layers: list[nn.Module] = [_convolution(input_shape[0], channels, 3, 1)]
        for stage in range(3):
            wider = _STEM_CHANNELS * self.width * 2**stage
            for block in range(self.depth // 6):
                layers.append(_Block(channels, wider, 2 if stage and not block else 1))
                channels = wider
        pool = [nn.AdaptiveAvgPool2d(1), nn.Flatten()]
        head = [_activation(channels), *pool, nn.Linear(channels, n_outputs)]
        return nn.Sequential(*layers, *head)


class _Block(nn.Module):
    def __init__(self, channels_in: int, channels: int, stride: int) -> None:
        super().__init__()
        self.activation = _activation(channels_in)
        self.residual = nn.Sequential(
            _convolution(channels_in, channels, 3, stride),
            _activation(channels),
            _convolution(channels, channels, 3, 1),
        )
        self.shortcut = None
        if channels_in != channels:
            self.shortcut = _convolution(channels_in, channels, 1, stride)

    def forward(self, inputs: Tensor) -> Tensor:
        activated = self.activation(inputs)
        skipped = inputs if self.shortcut is None else self.shortcut(activated)
        return skipped + self.residual(activated)


def _activation(channels: int) -> nn.Module:
    return nn.Sequential(nn.BatchNorm2d(channels), nn.LeakyReLU(0.1))


def _convolution(channels_in: int, channels: int, size: int, stride: int) -> nn.Module:
    layer = nn.Conv2d(channels_in, channels, size, stride, size // 2, bias=False)
    nn.init.kaiming_normal_(layer.weight, mode="fan_out")
    # The layout that convolutions are fastest in. Their outputs inherit it.
    layer.weight.data = layer.weight.data.contiguous(memory_format=torch.channels_last)
    return layer
