"""What audit_table finds, whom it blames, and what it takes."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from helpers import SEED
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from skrobust import apply_corrections, audit_table
from skrobust._audit.cells import panel
from skrobust._audit.cells.marginal import Marginal, last_places

N_ROWS = 600
TOWNS = ["Oslo", "Lima", "Pune", "Bergen", "Kyoto", "Accra"]


def flats():
    rng = np.random.default_rng(SEED)
    code, area = rng.integers(24, size=N_ROWS), rng.integers(30, 150, N_ROWS)
    price = area * (2000 + 300 * (code % 6)) * rng.lognormal(0, 0.04, N_ROWS)
    return pd.DataFrame(
        {
            "ref": [f"F-{1000 + row}" for row in range(N_ROWS)],
            "postcode": [f"{'ABCDEF'[c % 6]}{'KLMN'[c // 6] * 2}" for c in code],
            "town": np.array(TOWNS)[code % 6],
            "area": [f"{size} m²" for size in area],
            "heating": np.round(area * rng.normal(9, 0.3, N_ROWS), 1),
            "sold": (
                np.datetime64("2022-01-01") + rng.integers(700, size=N_ROWS)
            ).astype(str),
            "price": price.round(-2).astype(int),
        }
    )


def run(table, **options):
    return audit_table(table, random_state=SEED, **options)


def places(found):
    return set(zip(*found.to_frame()[["row", "column"]].to_numpy().T, strict=True))


def mistakes(clean):
    """Return each wrong cell, its cause, and whether the true value can be told."""
    small = int(clean["heating"][20:].idxmin())
    next_town = TOWNS[(TOWNS.index(clean["town"][5]) + 1) % 6]
    return {
        (0, "price"): (clean["price"][0] * 10, "a slipped decimal point", True),
        (1, "heating"): (-999, "a placeholder", False),
        (2, "town"): (clean["town"][2] + clean["town"][2][-1], "a typo", True),
        (3, "town"): (clean["town"][3].upper() + " ", "another spelling", True),
        (4, "ref"): ("1004", "written unlike the rest of its column", False),
        (5, "town"): (next_town, "contradicts postcode", True),
        (6, "area"): (
            clean["area"][6].replace(" ", "00 "),
            "a slipped decimal point",
            True,
        ),
        (7, "area"): ("see notes", "not a number", False),
        (8, "sold"): ("1900-01-01", "far from the rest of its column", False),
        (9, "heating"): (-clean["heating"][9], "a wrong sign", True),
        (small, "heating"): (clean["heating"].max(), "does not fit its row", False),
    }


@pytest.fixture(scope="module")
def spoilt():
    table = flats()
    for place, (cell, *_) in mistakes(flats()).items():
        table.loc[place] = cell
    return table, run(table)


def test_each_mistake_is_named_and_undone_as_the_column_is_written(spoilt):
    clean, found = flats(), spoilt[1].to_frame().set_index(["row", "column"])
    for place, (_, cause, is_known) in mistakes(clean).items():
        assert found.loc[place, "cause"] == cause
        if is_known:
            assert found.loc[place, "suggested"] == clean.loc[place]
    guess = found.loc[(1, "heating"), "suggested"]
    assert guess == pytest.approx(clean["heating"][1], rel=0.2)


def test_the_honest_cells_of_a_wrong_row_are_not_flagged(spoilt):
    wrong = set(mistakes(flats()))
    others = places(spoilt[1]) - wrong
    assert not {row for row, _ in others} & {row for row, _ in wrong}
    assert len(others) <= 2


def test_a_clean_table_gets_hardly_a_flag():
    assert run(flats()).flagged_.mean() < 0.001


def test_the_table_is_left_as_it_is_and_the_audit_is_saved_whole(spoilt):
    table, found = spoilt
    corrected = apply_corrections(table, pickle.loads(pickle.dumps(found)).to_frame())
    assert table["heating"][1] == -999
    assert corrected.dtypes.equals(table.dtypes)
    assert corrected["town"].equals(flats()["town"])


@pytest.mark.parametrize(
    "form", [pl.from_pandas, pa.Table.from_pandas, lambda t: t.convert_dtypes()]
)
def test_each_kind_of_table_gives_the_same_scores(spoilt, form):
    assert_allclose(run(form(spoilt[0])).scores_, spoilt[1].scores_, atol=1e-6)


def test_batches_do_not_change_what_is_found(spoilt, monkeypatch):
    monkeypatch.setattr(panel, "_BATCH_ROWS", 250)
    assert_allclose(run(spoilt[0]).scores_, spoilt[1].scores_, atol=1e-3)


def test_columns_and_kinds_choose_what_is_judged(spoilt):
    table = spoilt[0].assign(price=spoilt[0]["price"].mask(spoilt[0].index == 50))
    found = run(table, columns=["price", 2, "area"], column_kinds={"area": "ignored"})
    judged = ~np.isnan(found.scores_)
    assert judged.sum(axis=0).tolist() == [0, 0, N_ROWS, 0, 0, 0, N_ROWS - 1]
    assert not found.flagged_[~judged].any()
    assert {(0, "price"), (5, "town")} <= places(found)


@pytest.fixture
def bills():
    rng = np.random.default_rng(SEED)
    nights = rng.integers(1, 15, 400)
    table = pd.DataFrame({"nights": nights, "room": nights * rng.normal(90, 4, 400)})
    table["meals"] = nights * rng.normal(30, 2, 400)
    table = table.round(2)
    return table.assign(total=(table["room"] + table["meals"]).round(2))


def test_a_broken_sum_is_blamed_on_the_cell_that_does_not_fit(bills):
    true, row = bills.copy(), bills["nights"].idxmin()
    bills.loc[row, "meals"] = 333.33
    found = run(bills)
    (line,) = found.to_frame().query("row == @row").itertuples()
    assert (line.column, line.suggested) == ("meals", true["meals"][row])
    assert "derived from others: total = " in str(found)


def test_a_column_derived_from_a_wrong_cell_does_not_hide_it(bills):
    bills = bills.drop(columns="total")
    bills.loc[:4, "room"] *= 10
    found = run(bills.assign(tax=bills["room"] / 8))
    assert found.flagged_[:5, 1].all()
    assert not found.flagged_[:5, [0, 2]].any()


def test_a_fee_that_many_rows_pay_breaks_no_sum(bills):
    bills.loc[:39, "total"] += 15
    assert run(bills).flagged_.sum() <= 2


def test_cells_in_another_unit_are_converted():
    rng = np.random.default_rng(SEED)
    volume = rng.uniform(10, 100, 500).round(1)
    table = pd.DataFrame(
        {"litres": volume, "kilos": volume * rng.normal(0.8, 0.008, 500)}
    )
    table["price"] = volume * rng.normal(3, 0.03, 500)
    true = table["kilos"].round(1)
    rows = np.sort(np.argsort(volume)[30::60])
    table["kilos"] = true * np.where(table.index.isin(rows), 2.204623, 1)
    found = run(table.round(1)).to_frame().sort_values("row")
    assert found[["row", "column"]].to_numpy().tolist() == [[r, "kilos"] for r in rows]
    assert set(found["cause"]) == {"another unit, as with pounds and kilograms"}
    assert_allclose(found["suggested"].astype(float), true[rows], atol=0.11)


def test_whole_rows_and_columns_are_remarked_on(bills):
    table = pd.concat([bills, bills[:3]], ignore_index=True)
    table.loc[len(table)] = table.sum()
    table["site"], table["notes"] = "north", None
    table["rebate"] = np.where(table.index % 3, table.index % 40, -999)
    table.loc[400:402, "rebate"] = table["rebate"][:3].to_numpy()
    found = run(table)
    remarks = {remark.text: remark.rows for remark in found.remarks}
    assert remarks["3 rows repeat an earlier row, IDs apart."] == (400, 401, 402)
    assert (403,) in remarks.values()
    assert np.isnan(found.scores_[403]).all()
    for words in (
        "site holds only one value",
        "notes is empty",
        "rebate is -999 in 33%",
    ):
        assert any(words in text for text in remarks)
    assert not found.flagged_[:, -1].any()


def test_a_zero_that_another_column_explains_is_no_placeholder(bills):
    bills["status"] = np.where(bills.index < 12, "cancelled", "stayed")
    bills.loc[:11, "room"] = 0
    assert not run(bills.drop(columns="total")).flagged_[:12].any()


def test_words_that_recur_among_numbers_are_meant():
    cards = pd.DataFrame({"rank": [*map(str, range(2, 11)), *"JQKA"] * 4})
    cards["has_face"] = np.where(cards["rank"].str.isdigit(), "no", "yes")
    assert not run(cards).flagged_.any()


def test_serial_numbers_are_no_typos_of_each_other():
    orders = np.random.default_rng(SEED).zipf(2.5, 300).clip(max=12)
    table = pd.DataFrame({"order": np.repeat(np.arange(300), orders)})
    assert not run(table.map("2015-{:06}".format)).flagged_.any()


@pytest.mark.parametrize("tie", ["copies", "groups"])
def test_rows_that_belong_together_do_not_vouch_for_each_other(bills, tie):
    table = bills.drop(columns="total")
    row = table["nights"].idxmin()
    table.loc[row, "room"] = 1111.11
    more = pd.concat([table.loc[[row]]] * 5, ignore_index=True)
    groups = None
    if tie == "groups":
        more += np.arange(1, 6)[:, None] * [0, 0.01, 0.01]
        groups = np.r_[table.index, [row] * 5]
    found = run(pd.concat([table, more], ignore_index=True), groups=groups)
    assert found.flagged_[[row, 400, 404], 1].all()


def test_careful_sources_outweigh_careless_ones():
    rng = np.random.default_rng(SEED)
    flight, source = np.divmod(np.arange(60 * 8), 8)
    table = pd.DataFrame({"flight": [f"XY{n}" for n in flight]})
    table["site"] = np.array(list("abcdefgh"))[source]
    wrong = rng.random((len(table), 2)) < np.where(source < 3, 0.01, 0.4)[:, None]
    minutes = rng.integers(600, size=(60, 2))[flight]
    table[["leaves", "lands"]] = minutes + wrong * rng.integers(1, 30, wrong.shape)
    assert np.mean(run(table).flagged_[:, 2:] == wrong) > 0.97


@given(st.integers(1, 10**6).filter(lambda n: n % 10), st.integers(-8, 8))
def test_the_last_digits_place(digits, place):
    assert last_places(np.array([float(f"{digits}e{place}")])) == place


def test_a_columns_chances_add_up_to_about_one():
    sample = np.random.default_rng(SEED).lognormal(7, 0.5, 500).round()
    marginal = Marginal.fit(*np.unique(sample, return_counts=True), are_dates=False)
    assert marginal.chances(np.arange(100_000.0)).sum() == pytest.approx(1.2, abs=0.3)


CELLS = [
    st.sampled_from([0, 1, -1, 999]) | st.floats(allow_nan=True),
    st.sampled_from(
        ["a", "A", "b ", "", None, "1", "2.5", "=1+1", "2024-01-05", "5 kg"]
    ),
    st.integers(-(2**63), 2**63 - 1),
    st.booleans(),
    st.none() | st.dates(),
]


@settings(max_examples=15, deadline=None)
@given(st.data())
def test_any_table_gets_scores_and_corrections_that_apply(data):
    kinds = data.draw(st.lists(st.sampled_from(CELLS), min_size=1, max_size=3))
    table = pd.DataFrame(
        {
            j: data.draw(st.lists(k, min_size=25, max_size=25))
            for j, k in enumerate(kinds)
        }
    )
    found = run(table)
    assert not ((found.scores_ < 0) | (found.scores_ > 1)).any()
    assert_array_equal(found.flagged_, found.scores_ > 0.4)
    assert apply_corrections(table, found.to_frame()).shape == table.shape


@pytest.mark.parametrize(
    ("table", "options", "message"),
    [
        (np.ones((9, 2)), {}, "at least 10 rows"),
        (np.ones(20), {}, "dense array of rows"),
        (sparse.eye_array(20), {}, "dense array of rows"),
        (np.ones((10, 1001)), {}, "at most 1,000 columns"),
        (np.broadcast_to(1, (10**7, 6)), {}, "Audit the table in parts"),
        (np.ones((20, 2)), {"columns": ["cost"]}, "columns holds 'cost'"),
        (np.ones((20, 2)), {"groups": [1]}, "groups must have shape"),
    ],
)
def test_bad_input_is_refused_with_its_cause(table, options, message):
    with pytest.raises(ValueError, match=message):
        audit_table(table, **options)


def test_a_rare_list_of_tags_is_no_typo():
    rng, tags = np.random.default_rng(SEED), ["en", "fr", "de", "it", "es", "sl", "oc"]
    lengths = rng.choice([1, 2, 3], 600, p=[0.85, 0.07, 0.08])
    lists = [",".join(rng.choice(tags, n, replace=False)) for n in lengths]
    table = pd.DataFrame({"languages": lists, "country": [x[:2] for x in lists]})
    found = audit_table(table, random_state=SEED)
    assert not found.flagged_.any()
    assert "Not checked: languages" in str(found)


def test_a_moment_that_many_rows_share_is_meant_however_it_is_written():
    days = pd.date_range("1990-01-01", periods=400, freq="9D")
    table = pd.DataFrame({"end": days.strftime("%Y-%m-%d %H:%M:%S")})
    table.loc[::10, "end"] = "2000-01-01 22:20:10.165196"
    table.loc[5, "end"] = "15 Feb 1990"
    found = audit_table(table, random_state=SEED).to_frame()
    assert found[["row", "suggested"]].to_numpy().tolist() == [
        [5, "1990-02-15 00:00:00"]
    ]


def test_a_date_that_is_only_written_otherwise_never_becomes_another_day():
    days = pd.date_range("1990-01-01", periods=100, freq="9D")
    table = pd.DataFrame({"end": days.strftime("%B %d, %Y")})
    table.loc[5, "end"] = "1990-02-15"
    found = audit_table(table, random_state=SEED).to_frame()
    assert list(map(pd.Timestamp, found["suggested"])) == [days[5]]
