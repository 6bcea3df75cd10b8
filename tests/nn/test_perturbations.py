import numpy as np
import pytest
import torch

from skrobust.nn import CellReplacement, FlipAndCrop, GaussianNoise


@pytest.fixture
def generator():
    return torch.Generator().manual_seed(0)


def test_gaussian_noise(generator):
    noisy = GaussianNoise(0.3)(torch.ones(200, 100), generator)
    assert (noisy.mean(), noisy.std()) == pytest.approx((1, 0.3), abs=0.01)


def test_cell_replacement_draws_uniformly_within_each_column(generator):
    X = torch.tensor([[0.0, 10.0], [1.0, 30.0]]).repeat(10_000, 1)
    replaced = CellReplacement(0.1)(X, generator)
    hit = replaced != X
    assert hit.float().mean() == pytest.approx(0.1, abs=0.01)
    quartiles = np.quantile(replaced[hit[:, 1], 1], [0, 0.25, 0.5, 1])
    assert quartiles == pytest.approx([10, 15, 20, 30], abs=0.7)
    assert torch.equal(CellReplacement(0)(X, generator), X)


@pytest.mark.parametrize("flip", [True, False])
def test_flip_and_crop_gives_all_windows_of_the_padded_image_and_no_other(
    generator, flip
):
    image = np.arange(40.0).reshape(2, 4, 5)
    padded = np.pad(image, [(0, 0), (1, 1), (1, 1)], mode="reflect")
    windows = [padded[:, i : i + 4, j : j + 5] for i in range(3) for j in range(3)]
    windows += [window[..., ::-1] for window in windows if flip]
    crops = FlipAndCrop(1, flip)(torch.tensor(image).expand(300, -1, -1, -1), generator)
    assert {c.numpy().tobytes() for c in crops} == {w.tobytes() for w in windows}


def test_flip_and_crop_refuses_a_table(generator):
    with pytest.raises(ValueError, match=r"\(n, C, H, W\), got \(5, 3\)"):
        FlipAndCrop()(torch.zeros(5, 3), generator)


@pytest.mark.parametrize("shape", [(4000, 6), (4000, 1, 2, 3)])
def test_noise_on_a_share_of_the_rows(shape):
    noise = GaussianNoise(0.5, share=0.25)(torch.zeros(shape), torch.Generator())
    moved = (noise != 0).flatten(1)
    assert torch.equal(moved.any(1), moved.all(1))
    assert moved.float().mean() == pytest.approx(0.25, abs=0.03)
    assert noise[moved.any(1)].std() == pytest.approx(0.5, abs=0.03)
