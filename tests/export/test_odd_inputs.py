"""An export keeps what was at its path, and reads odd codes as `predict` does."""

import numpy as np
import onnxruntime
import pandas as pd
import pytest
from helpers import quick_regressor, short_fits
from numpy.testing import assert_allclose

from skrobust import to_onnx

pytestmark = short_fits
Y = np.arange(60.0) % 3


def fitted(X):
    return quick_regressor(max_iter=2, b_M=9, categorical_features=[0]).fit(X, Y)


def answers(model, inputs, tmp_path):
    to_onnx(model, tmp_path / "model.onnx")
    return onnxruntime.InferenceSession(tmp_path / "model.onnx").run(None, inputs)[0]


def test_a_link_and_a_file_s_permissions_are_kept(tmp_path):
    path, link = tmp_path / "model.onnx", tmp_path / "latest.onnx"
    path.touch(0o600)
    link.symlink_to(path.name)
    to_onnx(quick_regressor(max_iter=1, b_M=1).fit(Y[:, None], Y), link)
    assert link.is_symlink()
    assert path.stat().st_mode & 0o777 == 0o600
    assert path.stat().st_size


@pytest.mark.parametrize(
    "codes", [np.float32([0.1, 0.7, 3]), np.array([-0.0, 1 / 3, 1e-5 + 2])], ids=str
)
def test_codes_in_a_matrix(codes, tmp_path):
    X = np.column_stack([np.tile(codes, 20), np.arange(60, dtype=codes.dtype)])
    model = fitted(X)
    X[3, 0] = 0
    assert_allclose(
        answers(model, {"X": X.astype(float)}, tmp_path), model.predict(X), 1e-10
    )


@pytest.mark.parametrize(
    "cells",
    [
        pd.to_datetime(["2024-01-01 00:00", "2024-01-02 06:30", "2024-01-03 00:00"]),
        pd.to_timedelta([2, 26, -1], "h"),
        [b"elm", b"Fir", b"oak tree"],
    ],
    ids=["dates", "durations", "bytes"],
)
def test_categories_that_are_no_strings(cells, tmp_path):
    X = pd.DataFrame({"x": list(cells) * 20})
    model = fitted(X)
    sent = {"x": X["x"].to_numpy(object)}
    assert_allclose(answers(model, sent, tmp_path), model.predict(X), 1e-10)
