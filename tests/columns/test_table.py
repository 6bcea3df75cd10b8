import dataclasses
import io

import numpy as np
import pandas as pd
import polars as pl
import pytest
from columns.reading import reader_of
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from skrobust._table.encode.encoder import TableEncoder
from skrobust._table.parse import dates
from skrobust._table.settle import times
from skrobust._table.settle.kinds import fit_reader


@pytest.fixture(scope="module")
def mixed():
    rng, rows = np.random.default_rng(0), np.arange(150)
    X = pd.DataFrame(
        {
            "size": rng.normal(size=150),
            "rooms": pd.array(rows % 5, dtype="Int64"),
            "lift": pd.array(rows % 2 == 0, dtype="boolean"),
            "far": [f"{row},5 km" for row in rows],
            "tree": pd.Categorical(rng.choice(["elm", "fir", "oak"], 150)),
            "store": [f"S{row % 30}" for row in rows],
            "title": [f"flat with {row} views" for row in rows],
            "id": [f"C-{row}" for row in rows],
            "sold": pd.date_range(
                "2020-01-01", periods=150, freq="77h", tz="Asia/Tokyo"
            ),
            "built": pd.date_range("1990-01-01", periods=150).strftime("%d/%m/%Y"),
            "wait": pd.to_timedelta(rows, "h"),
        }
    )
    X.iloc[7] = None
    return X


def test_kinds_and_descriptions(mixed):
    reader = reader_of(mixed)
    assert list(zip(reader.kinds, reader.describe(), strict=True)) == [
        *[("number", "")] * 3,
        ("number", "written '# km', decimal comma"),
        ("category", "4 levels"),
        ("category", "31 levels"),
        ("text", "150 distinct texts"),
        ("ignored", "an ID"),
        ("date", "Asia/Tokyo"),
        ("date", "day first"),
        ("date", "a duration"),
    ]


def test_the_masks_describe_the_matrix(mixed, encode):
    encoder = encode(mixed).encoder
    assert encoder.sources[encoder.is_number].tolist() == [0, 1, 2, 3]
    assert set(encoder.sources) == set(range(11)) - {7}
    for name, source in zip(encoder.names, encoder.sources, strict=True):
        assert name.startswith(mixed.columns[source])
    unscaled = encode(mixed).matrix[:, ~encoder.is_scaled]
    assert np.abs(unscaled).max() < 3


def test_every_library_gives_the_same_matrix(mixed, encode):
    fitted, polars = encode(mixed), pl.from_pandas(mixed)
    arrow_dtypes = polars.to_pandas(use_pyarrow_extension_array=True)
    for X in polars, polars.to_arrow(), arrow_dtypes:
        assert_array_equal(encode(X).matrix, fitted.matrix)
    as_text = pd.read_csv(io.StringIO(mixed.to_csv(index=False)), dtype=str)
    for X in polars, mixed.to_numpy(), mixed.to_numpy().tolist(), as_text:
        assert_array_equal(fitted(X), fitted(mixed))


def test_a_row_does_not_depend_on_its_batch(mixed, encode):
    fitted = encode(mixed)
    whole, table = fitted(mixed), fitted.reader.read(mixed)
    for rows in slice(7, 8), slice(3, 4), np.array([9, 2, 9]), np.arange(150) < 5:
        assert_array_equal(fitted(mixed.iloc[rows]), whole[rows])
        assert_array_equal(fitted.encoder.transform(table[rows]), whole[rows])
        assert len(table[rows]) == len(whole[rows])


def test_fitted_objects_are_frozen_plain_data(mixed, encode):
    def check(value):
        if dataclasses.is_dataclass(value):
            assert value.__dataclass_params__.frozen
            assert list(vars(value)) == [f.name for f in dataclasses.fields(value)]
            value = tuple(vars(value).values())
        if type(value) is tuple:
            for item in value:
                check(item)
        elif isinstance(value, np.ndarray):
            assert value.dtype.kind in "bif"
        else:
            assert type(value) in (str, int, float, bool, type(None))

    fitted = encode(mixed)
    check((fitted.reader, fitted.encoder))


def test_numbers_pass_exactly(encode):
    X = np.random.default_rng(0).normal(size=(20, 3))
    X[0, 0] = X[:, 2] = np.nan
    for table in X, X.astype(object), X.tolist(), pd.DataFrame(X), pl.DataFrame(X):
        fitted = encode(table)
        assert_array_equal(fitted.matrix, X)
        assert_array_equal(fitted.reader.read(table).identity(), X)


def test_identity_tells_cells_apart_in_float32(frame):
    reader = reader_of(frame(x=["a", "a"], when=["2024-01-01"] * 2))
    when = ["2024-01-01 00:00:00.01"] * 3 + ["2024-01-01 00:00:00.02"]
    table = reader.read(frame(x=["new", " new", "newer", "new"], when=when))
    identity = table.identity().astype(np.float32)
    assert (identity == identity[0]).all(axis=1).tolist() == [True, True, False, False]


@pytest.mark.parametrize("chosen", [["b"], [1], [False, True], np.array([False, True])])
def test_categorical_features(frame, chosen):
    reader = reader_of(frame(a=[1, 2], b=[3, 4]), chosen)
    assert reader.kinds == ("number", "category")


@pytest.mark.parametrize("chosen", ["b", 1, ["c"], [2], [-1], [True], [0.5]])
def test_wrong_categorical_features(frame, chosen):
    with pytest.raises(ValueError, match="categorical_features"):
        reader_of(frame(a=[1, 2], b=[3, 4]), chosen)


def test_rows_of_weight_zero_settle_nothing(frame):
    X = frame(x=["a", "b", "b", "c"])
    reader, table = fit_reader(X, weight=np.array([0, 1, 1.0, 0]))
    assert reader.describe() == ("1 level",)
    assert table.columns[0].texts == ["a", "b", "c"]


def test_a_fit_parses_each_date_once(frame, monkeypatch):
    days = np.arange("2000-01-01", "2010-01-01", dtype="datetime64[D]")
    parsed, split = [], dates.split_date
    monkeypatch.setattr(times, "holds_dates", lambda column: True)
    monkeypatch.setattr(
        dates, "split_date", lambda t, *how: parsed.append(t) or split(t, *how)
    )
    _, table = fit_reader(frame(x=days.astype(str).tolist()))
    assert_array_equal(table.columns[0], days.astype(int) * 86400)
    assert len(parsed) == len(days)


def test_one_fold_leaks_nothing(mixed):
    reader = reader_of(mixed)
    target, folds = np.arange(150.0)[:, None], np.zeros(150, dtype=int)
    encoder, matrix = TableEncoder.fit(reader, reader.read(mixed), target, None, folds)
    assert not matrix[:, np.array(encoder.roles) == "score"].any()


@pytest.mark.parametrize(
    ("X", "error", "message"),
    [
        ([[1, 2], [3]], ValueError, "equal length"),
        (np.empty((0, 2)), ValueError, "empty"),
        ([[{"a": 1}], [2]], TypeError, "Column 0.*string.*number"),
        (pl.DataFrame({"x": [[0.5] * 9]}), TypeError, "Column 'x' holds vectors"),
        (np.array([[1j]]), ValueError, "Complex"),
    ],
)
def test_what_is_not_a_table_is_refused(X, error, message):
    with pytest.raises(error, match=message):
        reader_of(X)


def test_too_many_indicators_are_refused(mixed, encode, monkeypatch):
    monkeypatch.setattr("skrobust._table.encode.encoder.MOST_INDICATOR_CELLS", 5200)
    with pytest.raises(ValueError, match=r"52 indicators.*at most 100 rows"):
        encode(mixed)


PIECES = [*"0123456789-+.,:/ ()$%eTZ²٣", "2014", "12", "May", "pm", "km", "days", "q"]


@given(st.lists(st.lists(st.sampled_from(PIECES), max_size=9).map("".join), min_size=1))
@pytest.mark.filterwarnings("ignore:Column 'x' holds")
def test_any_text_is_encoded_or_refused_by_name(encode, cells):
    try:
        outcome = encode(pd.DataFrame({"x": cells})).names[0]
    except ValueError as error:
        outcome = "x" if "olumn 'x'" in str(error) else str(error)
    assert outcome.startswith("x")
