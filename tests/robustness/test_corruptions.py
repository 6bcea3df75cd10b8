import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from skrobust.robustness import (
    gaussian_noise,
    impulse_noise,
    missing_cells,
    salt_and_pepper,
    wrong_labels,
)

CORRUPTIONS = [gaussian_noise, impulse_noise, missing_cells, salt_and_pepper]
X = np.random.default_rng(0).normal(size=(10_000, 2)) * [1, 100]
X.flags.writeable = False


@pytest.mark.parametrize(
    ("strength", "options", "expected"),
    [
        (0.3, {}, [0.3, 30]),
        (0.3, {"reference": 2 * X}, [0.6, 60]),
        (0.3, {"columns": [1]}, [0, 30]),
        ([2, 5], {}, [2, 5]),
        ({1: 5}, {}, [0, 5]),
    ],
)
def test_the_size_of_gaussian_noise(strength, options, expected):
    noise = gaussian_noise(X, strength, random_state=1, **options) - X
    assert_allclose(noise.std(axis=0), expected, rtol=0.03)


def test_impulses_are_each_columns_extremes_equally_often():
    hit = impulse_noise(X, [0.1, 0.4], random_state=0)
    for extreme in (X.min(axis=0), X.max(axis=0)):
        assert_allclose((hit == extreme).mean(axis=0), [0.05, 0.2], atol=0.01)
    assert_allclose((hit == X).mean(axis=0), [0.9, 0.6], atol=0.01)


def test_salt_and_pepper_hits_each_channel_value_on_its_own():
    images = np.full((50, 3, 16, 16), 100, dtype=np.uint8)
    noisy = salt_and_pepper(images, 0.2, low=0, high=255, random_state=0)
    assert np.unique(noisy).tolist() == [0, 100, 255]
    assert (noisy != 100).mean() == pytest.approx(0.2, abs=0.01)
    assert (noisy != 100).all(axis=1).mean() == pytest.approx(0.2**3, abs=0.004)
    assert set(salt_and_pepper(X, 1, random_state=0).flat) == {X.min(), X.max()}


def test_missing_cells():
    assert np.isnan(missing_cells(X, 0.25, random_state=0)).mean() == pytest.approx(
        0.25, abs=0.01
    )


@pytest.mark.parametrize("corrupt", CORRUPTIONS)
@given(seed=st.integers(0, 10**6))
def test_zero_strength_changes_nothing_and_blanks_stay(corrupt, seed):
    holes = np.where(X[:20] > 0.5, np.nan, X[:20]) * [1, np.nan]
    assert_array_equal(corrupt(holes, 0, random_state=seed), holes)
    assert np.isnan(corrupt(holes, 0.5, random_state=seed)[np.isnan(holes)]).all()


@pytest.mark.parametrize("corrupt", CORRUPTIONS)
@pytest.mark.parametrize("library", [pd, pl])
def test_a_data_frame_gets_an_arrays_corruption_and_keeps_its_text(corrupt, library):
    counts = np.arange(50)
    frame = library.DataFrame({"a": X[:50, 0], "name": ["x"] * 50, "b": counts})
    result = corrupt(frame, 0.5, random_state=0)
    assert type(result) is type(frame)
    assert list(result.columns) == ["a", "name", "b"]
    assert list(result["name"]) == ["x"] * 50
    expected = corrupt(np.column_stack([X[:50, 0], counts]), 0.5, random_state=0)
    assert_allclose(result[["a", "b"]].to_numpy(), expected)
    assert_array_equal(frame["b"], counts)
    assert_array_equal(corrupt(frame, 0.5, columns="a", random_state=0)["b"], counts)


def test_a_pandas_index_and_numbered_columns_survive():
    frame = pd.DataFrame(X[:5], index=list("vwxyz"), columns=[7, 0]).astype("Float64")
    frame.iloc[0, 1] = pd.NA
    result = gaussian_noise(frame, {0: 1.0}, random_state=0)
    assert result.index.equals(frame.index)
    assert result[7].equals(frame[7])
    assert result[0].isna().tolist() == [True] + [False] * 4


def test_wrong_labels_are_always_wrong_and_evenly_spread():
    y = np.array(["a"] * 9998 + ["b", "c"])
    _, counts = np.unique(wrong_labels(y, 0.2, random_state=0), return_counts=True)
    assert_allclose(counts / len(y), [0.8, 0.1, 0.1], atol=0.01)
    assert (wrong_labels(y, 1, random_state=0) != y).all()
    assert_array_equal(wrong_labels(np.eye(3, dtype=int), 1), 1 - np.eye(3))


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: impulse_noise(X, 3), "at most 1"),
        (lambda: gaussian_noise(X, -1), "not negative"),
        (lambda: gaussian_noise(X, [1, 2, 3]), "each of the 2 columns"),
        (lambda: gaussian_noise(X, 1, columns=["age"]), r"names \['age'\]"),
        (lambda: gaussian_noise(X, 1, columns=[True, False]), "boolean mask"),
        (lambda: gaussian_noise(X, 1, reference=X[:, :1]), "reference has 1 columns"),
        (lambda: gaussian_noise(pd.DataFrame({"a": ["x"]}), 1), "no numeric column"),
        (lambda: wrong_labels([1, 1], 0.1), "one class"),
    ],
)
def test_refusals(call, cause):
    with pytest.raises(ValueError, match=cause):
        call()
