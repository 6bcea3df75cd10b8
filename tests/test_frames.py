"""What users' files hold, from a frame to the predictions."""

import io
import pickle
import re
from datetime import datetime

import numpy as np
import pandas as pd
import polars as pl
import pytest
from helpers import SEED, quick_regressor, short_fits, small_regressor
from numpy.testing import assert_allclose, assert_array_equal

pytestmark = short_fits

RNG = np.random.default_rng(SEED)
SIZE, CODES = RNG.normal(size=400), RNG.integers(3, size=400)
KIND = np.array(["elm", "fir", "oak"])[CODES].tolist()
Y = 20 + 2 * SIZE + 6 * (CODES - 1) + RNG.normal(0, 0.3, 400)


@pytest.fixture(scope="module", params=[pd.DataFrame, pl.DataFrame], ids=["pd", "pl"])
def frame(request):
    return lambda **columns: request.param(columns)


@pytest.fixture(scope="module")
def trees(frame):
    return small_regressor().fit(frame(size=SIZE, kind=KIND), Y)


def as_category(frame, cells, levels):
    if isinstance(frame(), pd.DataFrame):
        return pd.Categorical(cells, levels)
    return pl.Series(list(map(str, cells)), dtype=pl.Enum(list(map(str, levels))))


def briefly_fitted(X, y=Y):
    return quick_regressor(max_iter=1, b_M=3).fit(X, y[: len(X)])


def assert_read_alike(X, clean):
    assert_array_equal(
        briefly_fitted(X).predict(X), briefly_fitted(clean).predict(clean)
    )


def test_a_new_level_has_a_middling_effect(frame, trees):
    assert trees.score(frame(size=SIZE, kind=KIND), Y) > 0.97
    low, high = trees.predict(frame(size=[-1.0, 1.0], kind=["ash", "ash"]))
    assert (low + high) / 2 == pytest.approx(20, abs=3)
    assert high - low > 2


def test_levels_reordered_or_fewer_or_as_text(frame):
    levels = ["elm", "fir", "oak"]
    model = briefly_fitted(frame(size=SIZE, kind=as_category(frame, KIND, levels)))
    expected = model.predict(frame(size=SIZE, kind=KIND))
    reordered = frame(size=SIZE, kind=as_category(frame, KIND, levels[::-1]))
    assert_array_equal(model.predict(reordered), expected)
    oaks = as_category(frame, ["oak"] * sum(CODES == 2), ["oak"])
    subset = frame(size=SIZE[CODES == 2], kind=oaks)
    assert_allclose(model.predict(subset), expected[CODES == 2], rtol=1e-12)


def test_all_blanks_are_one_level(frame):
    model = briefly_fitted(frame(size=SIZE, kind=[None] * 50 + KIND[50:]))
    blanks = [[None, "elm"], [None, None], [np.nan, np.nan]]
    if isinstance(frame(), pd.DataFrame):
        blanks += [[pd.NA, "elm"], [np.nan, "elm"], pd.array([None, "a"], "string")]
    new, *others = (
        model.predict(frame(size=[0.0, 0.0], kind=cells))[0]
        for cells in [["ash", "elm"], *blanks]
    )
    assert len(set(others)) == 1
    assert new != others[0]


def test_spaces_around_a_level(frame):
    spaced = [" " * (row % 2) + kind for row, kind in enumerate(KIND)]
    assert_read_alike(frame(size=SIZE, kind=spaced), frame(size=SIZE, kind=KIND))


def test_sixty_store_codes(frame):
    rng = np.random.default_rng(SEED)
    store, size = rng.integers(60, size=1300), rng.normal(size=1300)
    y = 2 * size + rng.normal(0, 3, 60)[store] + rng.normal(0, 0.3, 1300)
    X = frame(size=size, store=as_category(frame, store, range(60)))
    model = small_regressor(b_M=5, max_iter=40).fit(X[:1000], y[:1000])
    assert model.score(X[1000:], y[1000:]) > 0.95


def test_an_id_changes_nothing(frame, trees):
    X = frame(size=SIZE, kind=KIND, id=[f"tree-{row:x}" for row in range(400)])
    model = small_regressor().fit(X, Y)
    assert list(model.column_kinds_) == ["number", "category", "ignored"]
    assert model.score(X, Y) > trees.score(X[["size", "kind"]], Y) - 0.01
    assert len(pickle.dumps(model)) < 1.5 * len(pickle.dumps(trees))


def test_office_hours_and_weekends(frame):
    rng = np.random.default_rng(SEED)
    hours = rng.permutation(2 * 365 * 24)[:1800]
    times = np.datetime64("2024-01-01", "us") + hours.astype("m8[h]")
    is_open, is_weekend = (hours % 24 >= 9) & (hours % 24 < 17), hours // 24 % 7 >= 5
    y = 4 * is_open + 3 * is_weekend + rng.normal(0, 0.3, 1800)
    model = small_regressor(b_M=5, max_iter=25).fit(frame(at=times[:1500]), y[:1500])
    assert model.score(frame(at=times[1500:]), y[1500:]) > 0.85
    expected = model.predict(frame(at=times))
    for unit in ("ms", "ns"):
        in_unit = frame(at=times.astype(f"M8[{unit}]"))
        assert_array_equal(model.predict(in_unit), expected)
    at_midnight = hours % 24 == 0
    for cells in (times[at_midnight], times[at_midnight].astype("M8[D]").astype(str)):
        assert_allclose(model.predict(frame(at=cells)), expected[at_midnight], 1e-9)
    odd = model.predict(frame(at=np.array(["NaT", "2700-01-01T12"], "M8[us]")))
    assert ((y.min() - 1 < odd) & (odd < y.max() + 1)).all()


DAYS = (np.datetime64("2014-01-01", "us") + np.arange(60).astype("m8[W]")).tolist()


@pytest.mark.parametrize(
    "spelling", ["%Y-%m-%d", "%Y%m%dT%H%M%S", "%d/%m/%Y", "%m/%d/%Y"]
)
def test_dates_as_text(frame, spelling):
    assert_read_alike(frame(on=[d.strftime(spelling) for d in DAYS]), frame(on=DAYS))


def test_day_against_month_is_not_guessed(frame):
    days = [datetime(2024, 1 + row % 12, 1 + row // 12) for row in range(60)]
    with pytest.raises(ValueError, match=r"'on' holds '0.*day.*month.*column_kinds"):
        briefly_fitted(frame(on=[day.strftime("%d/%m/%Y") for day in days]))


@pytest.mark.parametrize("marker", ["?", "-", "NULL", " ", "#DIV/0!"])
def test_a_marker_among_numbers_is_a_blank(frame, marker):
    cells = [*map(str, SIZE[:57]), marker, marker, marker]
    assert_read_alike(frame(x=cells), frame(x=[*SIZE[:57], None, None, None]))


SPELLINGS = {
    "$10,300.00": (10300, lambda x: f"${x:,.2f}"),
    "1,000": (1000, "{:,.0f}".format),
    "186005 km": (186005, "{:.0f} km".format),
    "12%": (12, "{:.0f}%".format),
    "10,7": (10.5, lambda x: str(x).replace(".", ",")),
    "2 000": (2000, lambda x: f"{x:,.0f}".replace(",", " ")),
    "minus sign": (-30.5, lambda x: str(x).replace("-", "\u2212")),
    "(9.7)": (-30.5, lambda x: f"({-x})" if x < 0 else str(x)),
}


@pytest.mark.parametrize(("least", "spell"), SPELLINGS.values(), ids=list(SPELLINGS))
def test_numbers_as_people_write_them(frame, least, spell):
    numbers = least + np.arange(60.0)
    assert_read_alike(frame(x=list(map(spell, numbers))), frame(x=numbers))


@pytest.mark.parametrize("read", [pd.read_csv, pl.read_csv], ids=["pd", "pl"])
@pytest.mark.parametrize(
    "start", ["Trees of 2024,\nsize,kind\n", "size,kind\nm,\n"], ids=["title", "units"]
)
def test_a_title_or_units_read_as_data(read, start):
    rows = "".join(f"{s:.2f},{k}\n" for s, k in zip(SIZE[:60], KIND, strict=False))
    with pytest.raises(
        ValueError, match="row 0 is a title, a header or a row of units"
    ):
        briefly_fitted(read(io.BytesIO(f"{start}{rows}".encode())))


@pytest.mark.parametrize("read", [pd.read_csv, pl.read_csv], ids=["pd", "pl"])
@pytest.mark.parametrize("mark", "\t;")
def test_a_file_read_with_the_wrong_separator(read, mark):
    lines = [f"tree{mark}leaf", *[f"old elm{mark}broad", f"red fir{mark}needle"] * 30]
    with pytest.raises(ValueError, match=re.escape(f"sep={mark!r}")):
        briefly_fitted(read(io.BytesIO("\n".join(lines).encode())))
