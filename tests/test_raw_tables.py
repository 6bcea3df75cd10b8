"""Everything that the estimators do, they do on a table of categories and text."""

import pickle
import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pytest
import skops.io
import torch
from helpers import (
    SEED,
    classifier,
    names_in_pickle,
    regressor,
    short_fits,
    small_regressor,
)
from numpy.testing import assert_allclose, assert_array_equal
from raw_table import CONTAINERS, KINDS, SMALL, cars
from scipy.stats import spearmanr
from sklearn.inspection import partial_dependence, permutation_importance

from skrobust._estimators import base

pytestmark = short_fits
X, Y = cars()


def tiny(**parameters):
    return regressor(**SMALL | parameters)


@pytest.fixture(scope="module")
def fitted():
    return small_regressor(categorical_features=["code"]).fit(X, Y)


@pytest.fixture
def trained_on(monkeypatch):
    """Collect each call's training cells, with the targets, as a frame."""
    calls, train = [], base.train

    def spy(plan, start, data, *others):
        cells = pd.DataFrame(data.trained.X, columns=start.feature_map.feature_names)
        calls.append(cells.assign(y=data.trained.y[:, 0]))
        return train(plan, start, data, *others)

    monkeypatch.setattr(base, "train", spy)
    return calls


def test_column_kinds(fitted, linear):
    assert dict(zip(X, fitted.column_kinds_, strict=True)) == KINDS
    assert_array_equal(np.isnan(fitted.input_scale_), fitted.column_kinds_ != "number")
    assert list(tiny().fit(*linear).column_kinds_) == ["number"] * 3


def test_every_container_gives_the_same_model():
    words = np.array(["red", "old", "fast", "clean", "small", "rusty", "blue"])
    picks = np.random.default_rng(SEED).choice(words, (300, 4))
    table = X.assign(advert=list(map(" ".join, picks)), new=Y > 0)
    table = table.assign(city=table["city"].astype("category"))
    table = table.assign(
        sold=pd.to_datetime(table["sold"]).dt.tz_localize("Asia/Tokyo")
    )
    table.loc[::13, ["city", "size", "sold", "advert"]] = None
    model = tiny().fit(table, Y)
    assert model.column_kinds_[-2] == "text"
    for convert in [*list(CONTAINERS.values())[1:], lambda X: X.to_numpy().tolist()]:
        other = convert(table)
        assert_array_equal(tiny().fit(other, Y).predict(other), model.predict(table))
    assert_array_equal(model.predict(pl.from_pandas(table)), model.predict(table))


def test_the_notebook_shows_the_kinds_and_names_stay_text():
    model = tiny().fit(X.rename(columns={"city": "<b>$x$\u202e"}), Y)
    for page in (model._repr_html_(), model._repr_mimebundle_()["text/html"]):
        shown = page.partition("<summary>Columns</summary>")[2]
        assert r"<td>&lt;b&gt;<span>$</span>x<span>$</span>\u202e</td>" in shown
        assert "<td>driven</td><td>number</td><td>written &#39;# km&#39;</td>" in shown
    assert "Read as" not in tiny()._repr_html_()


CODES = pd.DataFrame({"size": X["size"], "code": X["code"]})


@pytest.mark.parametrize(
    ("table", "stated", "kind"),
    [
        (CODES, "from_dtype", "number"),
        (CODES, ["code"], "category"),
        (pl.from_pandas(CODES), [1], "category"),
        (CODES.to_numpy(), np.array([False, True]), "category"),
        (CODES.to_numpy().tolist(), (1,), "category"),
        (CODES, [], "number"),
        (CODES.astype({"code": "category"}), "from_dtype", "category"),
        (CODES.astype({"code": "category"}), None, "number"),
    ],
)
def test_categorical_features(table, stated, kind):
    model = tiny(categorical_features=stated).fit(table, Y)
    assert list(model.column_kinds_) == ["number", kind]
    assert model.encode(table).shape[1] == {"number": 2, "category": 5}[kind]


def test_rows_of_weight_zero_teach_nothing():
    junk = X[:40].assign(city="Rome", seller="nobody")
    weight = np.r_[np.zeros(40), 1 + np.arange(300) % 3]
    model = tiny().fit(pd.concat([junk, X]), np.r_[Y[:40] + 99, Y], weight)
    assert_array_equal(model.predict(X), tiny().fit(X, Y, weight[40:]).predict(X))
    assert not np.allclose(model.encode(X), tiny().fit(X, Y).encode(X), equal_nan=True)


@pytest.mark.parametrize("method", ["partial_fit", "fit"])
def test_the_first_call_settles_the_kinds(method):
    model = tiny(warm_start=True)
    before = getattr(model, method)(X, Y).encode(X)
    getattr(model, method)(X.assign(city=7, driven=np.nan, id="same"), Y)
    assert_array_equal(model.encode(X), before)
    with pytest.raises(ValueError, match="'size' holds 'large'"):
        getattr(model, method)(X.assign(size="large"), Y)


@pytest.mark.parametrize("method", ["partial_fit", "fit"])
def test_rare_levels_do_not_leak_when_the_rows_come_again(method, trained_on):
    table = X[["size"]].assign(level=np.arange(300) // 3)
    noise = np.random.default_rng(SEED + 1).normal(size=300)
    model = tiny(warm_start=True, categorical_features=["level"])
    for order in (np.arange(300), np.arange(300), np.arange(300)[::-1]):
        getattr(model, method)(table.iloc[order], noise[order])
    assert len(trained_on) == 3
    assert all(cells["level: mean y"].corr(cells["y"]) < 0.35 for cells in trained_on)


def test_copies_with_their_own_ids_do_not_leak(trained_on):
    table = X[["size"]].assign(level=np.arange(300)).iloc[np.arange(900) // 3]
    table = table.assign(id=[f"row-{row:x}" for row in range(900)])
    model = tiny(categorical_features=["level"]).fit(table, Y.repeat(3))
    assert model.column_kinds_[-1] == "ignored"
    assert not trained_on[0]["level: mean y"].any()


def test_validation_rows_are_read_alike_and_teach_nothing():
    new = pl.from_pandas(X[200:].assign(city="Rome"))
    model = tiny(early_stopping=True).fit(X[:200], Y[:200], X_val=new, y_val=Y[200:])
    assert model.best_validation_score_ == pytest.approx(max(model.validation_scores_))
    assert_array_equal(model.encode(X), tiny().fit(X[:200], Y[:200]).encode(X))


@pytest.mark.parametrize(
    ("make", "y"),
    [
        (regressor, np.c_[Y, -Y]),
        (classifier, np.c_[Y > 0, Y > 2].astype(int)),
        (classifier, np.array(["low", "fair", "high"])[np.digitize(Y, [-1, 1])]),
    ],
    ids=["outputs", "labels", "classes"],
)
def test_several_outputs(make, y):
    model = make(**SMALL).fit(X, y)
    assert model.predict(X).shape == y.shape
    names = model.to_torch().input_names
    assert sum(name.startswith("seller: mean") for name in names) == len(
        np.unique(y) if y.ndim == 1 else y.T
    )


def test_outliers_do_not_poison_an_encoding():
    level = np.arange(1200) % 40
    table, y = pd.DataFrame({"level": level}).astype("category"), level * 1.0
    y[:5] = 1e9
    model = tiny(max_iter=1).fit(table, y)
    place = model.to_torch().input_names.index("level: mean y")
    assert spearmanr(model.encode(table)[:, place], level).statistic > 0.98


def test_flags(fitted):
    flagged = fitted.flag_outliers(X, Y + 30 * (np.arange(300) < 5))
    assert flagged[:5].all()
    assert flagged[5:].mean() < 0.05


def test_inspection(fitted):
    importance = permutation_importance(fitted, X, Y, n_repeats=1, random_state=SEED)
    by_name = dict(zip(X, importance.importances_mean, strict=True))
    assert by_name["size"] > by_name["city"] > by_name["id"] == 0
    effects = partial_dependence(fitted, X, ["city"], categorical_features=["city"])
    by_city = dict(zip(effects.grid_values[0], effects.average[0], strict=True))
    assert by_city["Oslo"] < by_city["Lima"] < by_city["Pune"]
    slope = partial_dependence(fitted, X, ["size"], grid_resolution=3).average[0]
    assert (np.diff(slope) > 0).all()


def test_saving():
    table = X.assign(advert=[f"car number {row} for sale" for row in range(300)])
    table = table.assign(at=pd.date_range("2024", periods=300, freq="5h", tz="CET"))
    model = tiny().fit(table, Y)
    assert names_in_pickle(model) == {"skrobust.RobustMLPRegressor"}
    assert b"car-" not in pickle.dumps(model)
    trusted = ["skrobust.RobustMLPRegressor"]
    loaded = skops.io.loads(skops.io.dumps(model), trusted=trusted)
    assert_array_equal(loaded.predict(table), model.predict(table))
    loaded.partial_fit(table, Y)


def test_to_torch_takes_what_encode_gives(fitted):
    module, cells = fitted.to_torch(), fitted.encode(X)
    assert len(module.input_names) == cells.shape[1]
    assert_array_equal(cells[:, module.input_names.index("size")], X["size"])
    served = module(torch.tensor(cells)).detach().ravel()
    assert_allclose(served, fitted.predict(X), atol=1e-5)


def test_without_standardize_only_numbers_stay_unscaled():
    table = X[["size", "city", "sold"]]
    model = tiny(standardize=False).fit(table, Y)
    assert (model.input_center_[0], model.input_scale_[0]) == (0, 1)
    assert model.to_torch()[0](torch.tensor(model.encode(table))).abs().max() < 9
    assert np.isfinite(model.predict(table.assign(city=None, sold=None))).all()
    with pytest.raises(ValueError, match="standardize=False"):
        model.predict(table.assign(size="?"))


class Linear:
    def build(self, input_shape, n_outputs):
        return torch.nn.Linear(*input_shape, n_outputs)


def test_a_builder_takes_any_table_and_a_module_only_numbers():
    assert np.isfinite(tiny(module=Linear()).fit(X, Y).predict(X)).all()
    model = tiny(module=torch.nn.Linear(2, 1))
    assert list(model.fit(CODES.astype(str), Y).column_kinds_) == ["number"] * 2
    with pytest.raises(ValueError, match=r"(?s)'city' holds.*ready-made module"):
        model.fit(X[["size", "city"]], Y)


def test_an_array_of_dates_is_read_as_in_a_frame():
    days = X[["sold"]].to_numpy().astype("M8[ns]")
    model, frame = tiny().fit(days, Y), pd.DataFrame(days)
    assert list(model.column_kinds_) == ["date"]
    for other in (days.astype("M8[D]"), list(days)):
        assert_array_equal(model.predict(other), tiny().fit(frame, Y).predict(frame))


def test_only_a_format_1_model_counts_dates():
    counts = np.arange(300).reshape(-1, 1)
    model = tiny().fit(counts, Y)
    with pytest.raises(ValueError, match="not a number"):
        model.predict(counts.astype("M8[D]"))
    state = model.__getstate__()
    state["_model"]["feature_map"]["reader"]["counts_dates"] = True
    (old := tiny()).__setstate__(state)
    assert_array_equal(old.predict(counts.astype("M8[D]")), model.predict(counts))


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_a_model_of_typed_numbers_reads_them_as_text(frame):
    model = tiny().fit(CODES, Y)
    typed = frame({"size": [0.5, None], "code": [1, 2]})
    text = frame({"size": ["0.5", "?"], "code": ["1", "2"]})
    assert_array_equal(model.predict(text), model.predict(typed))
    with pytest.warns(UserWarning, match="'code' holds 'two' in row 1"):
        model.predict(frame({"size": [0.5, 1.0], "code": ["1", "two"]}))


def test_a_list_of_numbers_is_an_array(linear):
    holes = np.where(linear[0] > 2, np.nan, linear[0])
    rows = np.where(np.isnan(holes), None, holes).tolist()
    model = tiny().fit(rows, Y)
    assert "Read as" not in model._repr_html_()
    assert_array_equal(model.predict(rows), tiny().fit(holes, Y).predict(holes))
    for bad in ([[1, 2]], [1, 2, 3], [[1, 2, np.inf]], [[]]):
        messages = []
        for rows in (bad, np.array(bad, dtype=float)):
            with pytest.raises(ValueError, match=r"feature|2D|infinity") as error:
                model.predict(rows)
            messages.append(str(error.value))
        assert messages[0] == messages[1]


def test_one_long_text_in_a_list_does_not_pad_the_others():
    rows = [[1.0, "word " * 20_000], *([row, "a"] for row in range(299))]
    model = tiny().fit(rows, Y)
    tracemalloc.start()
    model.predict(rows)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 10**7


@pytest.mark.parametrize(
    ("bad", "cause"),
    [
        ([[1.0, "Oslo", 3]], "3 features, but RobustMLPRegressor is expecting 2"),
        ([[1.0]], "1 features"),
        ([[1.0, "Oslo"], [1.0]], "differ in length"),
        ([1.0, "Oslo"], "Reshape your data"),
        ([["Oslo", 1.0]] * 6, "Column 0 holds 'Oslo'"),
    ],
)
def test_bad_rows_are_named_and_leave_the_model_usable(bad, cause):
    rows = X[["size", "city"]].to_numpy().tolist()
    model = tiny().fit(rows, Y)
    before = model.predict(rows)
    with pytest.raises(ValueError, match=cause):
        model.predict(bad)
    with pytest.raises(ValueError, match=cause):
        model.partial_fit(bad, Y[: len(bad)])
    assert_array_equal(model.predict(rows), before)


def test_no_rows_are_refused(fitted):
    for call in (fitted.predict, lambda rows: tiny().fit(rows, Y[:0])):
        with pytest.raises(ValueError, match="0 sample"):
            call(X[:0])
