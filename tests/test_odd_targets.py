"""Targets that are blank, constant, nullable, or IDs; and the limits on size."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from helpers import classifier, quick_classifier, quick_regressor, regressor, short_fits
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from skorch.callbacks import Callback

from skrobust import RobustMLPRegressor, audit
from skrobust._estimators.base import fitted_model

pytestmark = short_fits
DURATIONS = np.array([1, 2, "NaT", 4], dtype="timedelta64[ms]")


@pytest.mark.parametrize("container", [np.asarray, pd.Series, pd.DataFrame, pl.Series])
@pytest.mark.parametrize("y", [DURATIONS, DURATIONS + np.datetime64("2020-01-01")])
@pytest.mark.parametrize("make", [quick_regressor, quick_classifier])
def test_a_blank_duration_or_date_is_a_blank_target(make, y, container):
    with pytest.raises(ValueError, match="1 of 4 rows, first at position 2"):
        make().fit(np.eye(4), container(y))


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"loss": "poisson"},
        {"loss": "quantile", "quantile": 0.9},
        {"solver": "lbfgs"},
    ],
    ids=str,
)
def test_a_constant_target_is_predicted_on_any_row(linear, settings):
    X = linear[0]
    model = quick_regressor(**settings).fit(X[:5], np.full(5, 72_000))
    assert_allclose(model.predict(9 * X), 72_000, rtol=1e-14)


def test_a_constant_output_stays_so_until_it_varies(linear):
    X, y = linear
    both = np.column_stack([y, np.full(300, 0.1)])
    model = quick_regressor().fit(X, both).partial_fit(X, both)
    assert_array_equal(model.predict(X)[:, 1], 0.1)
    assert model.predict(X)[:, 0].std() > 1
    model.set_params(warm_start=True, max_iter=60).fit(X, both + [0, 0.1] * X[:, :1])
    assert np.corrcoef(model.partial_fit(X, both).predict(X)[:, 1], X[:, 0])[0, 1] > 0.5


@pytest.mark.parametrize(
    ("convert", "kind"),
    [
        (lambda y: pd.Series(y, dtype="Int64"), "i"),
        (lambda y: pd.Series(y, dtype="UInt8"), "u"),
        (lambda y: pd.array(y > 0, dtype="boolean"), "b"),
        (lambda y: pd.Series(y, dtype="int64[pyarrow]"), "i"),
        (lambda y: pd.Series(y > 0, dtype="bool[pyarrow]"), "b"),
        (lambda y: pd.Series(y > 0, dtype="category"), "b"),
        (lambda y: pd.Series(y + 2**60, dtype="Int64"), "i"),
        (lambda y: pl.Series(y > 0), "b"),
        (lambda y: pa.chunked_array([y]), "i"),
    ],
)
def test_labels_keep_their_kind(blobs, convert, kind):
    X, y = blobs[0], convert(blobs[1])
    model = quick_classifier(max_iter=1).fit(X, y)
    assert model.classes_.dtype.kind == model.predict(X).dtype.kind == kind
    assert model.classes_.tolist() == sorted(set(np.asarray(y).tolist()))


@pytest.mark.parametrize("dtype", ["Int64", "boolean", "int64[pyarrow]"])
def test_a_blank_among_nullable_labels_is_refused(dtype):
    with pytest.raises(ValueError, match="1 of 3 rows"):
        classifier().fit(np.eye(3), pd.Series([0, None, 1]).astype(dtype))


@pytest.mark.parametrize(
    "y",
    [np.arange(50_000), np.arange(3000).astype(str), np.arange(48_000.0) // 4],
    ids=["IDs", "IDs as text", "too many"],
)
def test_ids_given_as_labels_are_refused(y):
    with pytest.raises(
        ValueError, match=r"an ID or a regression target.*10,000 classes"
    ):
        classifier().fit(np.zeros((len(y), 1)), y)


class LabelWatcher(Callback):
    def on_train_begin(self, net, X, y):
        self.labels_ = X.y


def test_labels_are_not_stored_as_rows_times_classes():
    X, y = np.arange(600.0)[:, None], np.arange(600) % 200
    model = quick_classifier(max_iter=1, callbacks=[LabelWatcher()]).fit(X, y)
    assert_array_equal(fitted_model(model).targets.read(y), y)
    assert_array_equal(model.net_.callbacks_[0][1].labels_, y)


@pytest.mark.filterwarnings("ignore:The number of unique classes")
def test_messages_on_many_labels_are_short(blobs):
    X, y = np.zeros((50_000, 3)), np.arange(50_000)
    model = quick_classifier().partial_fit(*blobs, classes=[0, 1, 2])
    for call in (
        lambda: model.partial_fit(X, y // 4),
        lambda: model.partial_fit(X, y),
        lambda: model.partial_fit(*blobs, classes=y),
        lambda: classifier().partial_fit(*blobs, classes=y),
        lambda: classifier(class_weight=dict.fromkeys(y + 1, 2)).fit(*blobs),
    ):
        with pytest.raises(ValueError, match="class") as error:
            call()
        assert len(str(error.value)) < 400


@pytest.mark.parametrize(
    ("n_columns", "settings", "error", "cause"),
    [
        (10**8, {}, ValueError, "100,000,000 columns, and the limit is 4,194,304"),
        (10**6, {"hidden_layer_sizes": 10**6}, MemoryError, "hidden_layer_sizes"),
        (
            10**6,
            {"encoding_bins": 4, "hidden_layer_sizes": 1},
            MemoryError,
            "encoding_bins",
        ),
    ],
)
def test_too_wide_a_table_is_refused(n_columns, settings, error, cause):
    X = sparse.eye_array(100, n_columns, format="csr")
    with pytest.raises(error, match=cause):
        regressor(**settings).fit(X, np.arange(100))


@pytest.mark.parametrize("form", ["{}h {}m", "2020-{:02}-{:02}"])
def test_times_written_as_text_are_neither_amounts_nor_classes(form):
    y = [form.format(1 + n % 3, 1 + n % 20) for n in range(300)]
    X = np.arange(300.0)[:, None]
    for call in RobustMLPRegressor().fit, audit:
        with pytest.raises(ValueError, match=r"dates or durations.*total_seconds"):
            call(X, y)
