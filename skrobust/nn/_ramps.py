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
        cells = inputs.gather(-1, self.columns.expand(*inputs.shape[:-1], -1))
        at_zero = starts.relu().minimum(ends)
        ramps = (_clamped(cells, starts, ends) - at_zero) * self.slopes.to(dtype)
        # A module that an earlier release pickled has no such buffer.
        if (tails := getattr(self, "tails", None)) is not None:
            low, high, slope = tails.to(dtype).unbind()
            ramps = ramps.addcmul(cells - _clamped(cells, low, high), slope)
        return torch.cat([inputs, ramps], dim=-1)

    def extra_repr(self) -> str:
        return f"n_ramps={len(self.columns)}"


def _clamped(values: Tensor, low: Tensor, high: Tensor) -> Tensor:
    """Clamp, with slope 1 at both ends. That of torch's own depends on its version."""
    return torch.where(values < low, low, torch.where(values > high, high, values))
