"""Local perturbations for `augment`: from a batch and a generator to a batch."""

from dataclasses import dataclass
from numbers import Integral, Real
from typing import TYPE_CHECKING

from sklearn.base import BaseEstimator
from sklearn.utils import check_scalar

# An estimator that holds one of these must load without torch.
if TYPE_CHECKING:
    from torch import Generator, Tensor


@dataclass(repr=False, eq=False)
class GaussianNoise(BaseEstimator):
    """Add normal noise to every cell, of all rows or of some.

    Parameters
    ----------
    std : float, default=0.1
        The noise's standard deviation, in the units of the network's inputs.
    share : float, default=1.0
        The chance that a row gets noise. The other rows stay as they are.
    """

    std: float = 0.1
    share: float = 1.0

    def check(self) -> None:
        """Raise an error if a parameter is out of range."""
        check_scalar(self.std, "std", Real, min_val=0)
        check_scalar(self.share, "share", Real, min_val=0, max_val=1)

    def __call__(self, X: "Tensor", generator: "Generator") -> "Tensor":
        self.check()
        noise = X.new_empty(X.shape).normal_(0, self.std, generator=generator)
        if self.share != 1:
            is_noisy = X.new_empty(len(X), *[1] * (X.ndim - 1))
            noise *= is_noisy.bernoulli_(self.share, generator=generator)
        return X + noise


@dataclass(repr=False, eq=False)
class CellReplacement(BaseEstimator):
    """Replace random cells by uniform draws from their column's range in the batch.

    Parameters
    ----------
    share : float, default=0.02
        The chance that a cell is replaced.
    """

    share: float = 0.02

    def check(self) -> None:
        """Raise an error if a parameter is out of range."""
        check_scalar(self.share, "share", Real, min_val=0, max_val=1)

    def __call__(self, X: "Tensor", generator: "Generator") -> "Tensor":
        self.check()
        draw = X.new_empty(X.shape).uniform_(generator=generator)
        # Given that it fell below the share, the draw is uniform up to there.
        wild = X.amin(dim=0).lerp(X.amax(dim=0), draw / self.share)
        return wild.where(draw < self.share, X)


@dataclass(repr=False, eq=False)
class FlipAndCrop(BaseEstimator):
    """Mirror half of the images, pad each by reflection, and crop it back at random.

    Parameters
    ----------
    padding : int, default=4
        The farthest shift, in pixels.
    flip : bool, default=True
        Whether to mirror. Turn it off for digits and text.
    """

    padding: int = 4
    flip: bool = True

    def __call__(self, X: "Tensor", generator: "Generator") -> "Tensor":
        import torch

        if X.ndim != 4:
            raise ValueError(
                f"FlipAndCrop needs images of shape (n, C, H, W), got {tuple(X.shape)}."
            )
        n_images, _, height, width = X.shape
        widest = min(height, width) - 1
        check_scalar(self.padding, "padding", Integral, min_val=0, max_val=widest)

        def draw(choices: int) -> "Tensor":
            size = (n_images, 1, 1)
            return torch.randint(choices, size, generator=generator, device=X.device)

        shifts = 2 * self.padding + 1
        rows = draw(shifts) + torch.arange(height, device=X.device)[:, None]
        columns = draw(shifts) + torch.arange(width, device=X.device)
        if self.flip:
            columns = torch.where(draw(2).bool(), columns.flip(2), columns)
        images = torch.arange(n_images, device=X.device)[:, None, None]
        padded = torch.nn.functional.pad(X, [self.padding] * 4, mode="reflect")
        return padded[images, :, rows, columns].permute(0, 3, 1, 2)
