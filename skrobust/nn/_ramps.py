"""A piecewise-linear encoding of numerical inputs."""

import torch
from torch import Tensor, nn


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
    """

    columns: Tensor
    starts: Tensor
    ends: Tensor
    slopes: Tensor

    def __init__(
        self, columns: Tensor, starts: Tensor, ends: Tensor, slopes: Tensor
    ) -> None:
        super().__init__()
        self.register_buffer("columns", columns)
        self.register_buffer("starts", starts)
        self.register_buffer("ends", ends)
        self.register_buffer("slopes", slopes)

    def forward(self, inputs: Tensor) -> Tensor:
        """Map (n_rows, n_inputs) to (n_rows, n_inputs + n_ramps)."""
        starts, ends, slopes = (
            v.to(inputs.dtype) for v in (self.starts, self.ends, self.slopes)
        )
        at_zero = torch.zeros_like(starts).clamp(starts, ends)
        cells = inputs.gather(1, self.columns.expand(inputs.shape[0], -1))
        return torch.cat(
            [inputs, (cells.clamp(starts, ends) - at_zero) * slopes], dim=1
        )

    def extra_repr(self) -> str:
        return f"n_ramps={len(self.columns)}"
