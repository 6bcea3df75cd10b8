"""The fixed maps between a user's units and a network's."""

import torch
from torch import Tensor, nn

from skrobust.nn._loss import Link, LogLink


def scale_cells(
    cells: Tensor, center: Tensor, scale: Tensor, clip: float | None
) -> Tensor:
    """Centre, scale and smoothly clip each cell. A NaN becomes zero."""
    scaled = (torch.where(cells.isnan(), center, cells) - center) / scale
    if clip is None:
        return scaled
    # The result has reached its limit long before 1e9, and the square stays finite.
    ratio = (scaled / clip).clamp(-1e9, 1e9)
    return clip * ratio / (1 + ratio.square()).sqrt()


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
        scaled = scale_cells(features, self.center, self.scale, self.clip)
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
