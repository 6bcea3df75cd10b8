"""Lines of `to_frame` become cells of the table, in its types and its spellings."""

import io
from datetime import date, datetime, time, timedelta
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal
from pandas.testing import assert_frame_equal
from table_audits import accept_all, audit_with, flats

from skrobust import apply_corrections

INDICES = {
    "counting": pd.RangeIndex(30),
    "shuffled": pd.Index(np.arange(30)[::-1]),
    "codes": pd.Index([f"{n:03}" for n in range(7, 37)], name="row"),
    "duplicated": pd.Index([0, 1] * 15),
    "days": pd.date_range("2024-01-01", periods=30),
    "two levels": pd.MultiIndex.from_product([["a", "b"], range(15)]),
}


def line(row, column, recorded, suggested):
    fields = {"row": row, "column": column, "recorded": recorded}
    return pd.DataFrame([fields | {"suggested": suggested}], dtype=object)


def through_csv(frame):
    if isinstance(frame, pl.DataFrame):
        return pl.read_csv(frame.write_csv().encode())
    return pd.read_csv(io.StringIO(frame.to_csv()))


@pytest.fixture(params=["frame", "csv", "workbook"])
def corrections_of(request, tmp_path):
    """Accepts all of an audit's findings, in each of the ways there are."""

    def corrections_of(found):
        if request.param == "workbook":
            found.to_excel(tmp_path / "audit.xlsx")
            accept_all(tmp_path / "audit.xlsx")
            return tmp_path / "audit.xlsx"
        frame = found.to_frame()
        return through_csv(frame) if request.param == "csv" else frame

    return corrections_of


def test_the_frame_has_a_line_a_finding():
    table, findings, _ = flats()
    table.index = INDICES["codes"]
    frame = audit_with(table, findings).to_frame()
    assert list(frame) == ["row", "column", "recorded", "suggested", "score", "cause"]
    assert frame.iloc[0].tolist() == ["011", "price", 1_040_000, 104_000, 1, "a typo"]
    assert frame["recorded"].tolist() == [
        table.loc[row, column] for row, column in frame[["row", "column"]].to_numpy()
    ]
    assert list(audit_with(table, []).to_frame()) == list(frame)


@pytest.mark.parametrize("index", INDICES.values(), ids=INDICES)
def test_any_index(index, corrections_of):
    table, findings, clean = flats()
    table.index = clean.index = index
    before = table.copy()
    corrected = apply_corrections(table, corrections_of(audit_with(table, findings)))
    assert_frame_equal(corrected, clean, check_exact=True)
    corrected.iloc[0, 2] = 0
    assert_frame_equal(table, before)


DAYS = pd.to_datetime(["2024-01-01 10:30", "2024-07-02 00:00", "1850-03-04 05:06"])
COLUMNS = {
    "int8": pd.array(np.int8([1, 2, 3]), dtype="int8"),
    "Int64": pd.array([2**62 + 1, 2**62 + 3, None], dtype="Int64"),
    "float32": np.float32([0.1, 0.7, 1e30]),
    "digits": [0.1 + 0.2, 1 / 3, np.inf],
    "bool": [True, False, True],
    "category": pd.Categorical(["b", "a", "c"], ["c", "b", "a"], ordered=True),
    "coded": pd.Categorical([10, 20, None]),
    "codes": ["007", "010", "123"],
    "object": np.array(["a", "b\tc", np.nan], dtype=object),
    "string": pd.array(["=1+1", " b", None], dtype="string"),
    "sparse": pd.arrays.SparseArray([1.5, 2.5, np.nan]),
    "days": DAYS,
    "nanoseconds": DAYS.as_unit("ns") + pd.Timedelta(1, "ns"),
    "zoned": DAYS.tz_localize("UTC").tz_convert("Europe/Oslo"),
    "spans": DAYS - DAYS[2],
    "months": DAYS.to_period("M"),
    "dates": DAYS.date,
    "times": DAYS.time,
    "decimals": [Decimal("1.10"), Decimal("12345678901234567.89"), Decimal(3)],
    "arrow int": pd.array([1, 2, None], dtype="int32[pyarrow]"),
    "arrow float": pd.array([0.1, 0.7, None], dtype="float[pyarrow]"),
    "arrow text": pd.array(["a", "b", None], dtype=pd.ArrowDtype(pa.string())),
    "arrow levels": pd.arrays.ArrowExtensionArray(
        pa.array(["a", "b", None]).dictionary_encode()
    ),
}


def test_every_dtype_is_kept(corrections_of):
    table = pd.DataFrame(COLUMNS)
    findings = [(0, j, table.iloc[1, j]) for j in range(len(COLUMNS))]
    findings += [(1, j, table.iloc[0, j]) for j in range(len(COLUMNS))]
    corrected = apply_corrections(table, corrections_of(audit_with(table, findings)))
    swapped = table.take([1, 0, 2]).reset_index(drop=True)
    assert_frame_equal(corrected, swapped, check_exact=True)


@pytest.mark.parametrize("name", ["codes", "bool", "digits", "float32", "coded"])
def test_a_csv_of_one_column_s_findings_changes_their_type(name):
    table = pd.DataFrame({"007": COLUMNS[name]})
    frame = audit_with(table, [(0, 0, table.iloc[1, 0])]).to_frame()
    expected = table.take([1, 1, 2]).reset_index(drop=True)
    assert_frame_equal(apply_corrections(table, through_csv(frame)), expected)


def test_polars_and_arrow(corrections_of):
    table = pl.DataFrame(
        {
            "int": pl.Series([1, 2, None], dtype=pl.UInt8),
            "float": pl.Series([0.1, 0.7, np.nan], dtype=pl.Float32),
            "text": ["007", "x", None],
            "level": pl.Series(["a", "b", "a"], dtype=pl.Categorical),
            "enum": pl.Series(["a", "b", "a"], dtype=pl.Enum(["b", "a"])),
            "day": DAYS.date.tolist(),
            "zoned": pl.Series(DAYS).dt.replace_time_zone("Asia/Tokyo"),
            "truth": [True, False, None],
        }
    )
    findings = [(0, j, table[1, j]) for j in range(table.width)]
    findings += [(1, j, None) for j in range(table.width)]
    found = audit_with(table, findings)
    assert isinstance(found.to_frame(), pl.DataFrame)
    expected = pl.concat([table[1], table.clear(1), table[2]])
    corrected = apply_corrections(table, corrections := corrections_of(found))
    assert corrected.equals(expected)
    assert corrected.schema == table.schema
    arrow = apply_corrections(table.to_arrow(), corrections)
    assert arrow.schema == table.to_arrow().schema
    assert repr(arrow.to_pydict()) == repr(expected.to_arrow().to_pydict())


@pytest.mark.parametrize(
    ("table", "suggested", "expected"),
    [
        (np.int16([[1, 2], [3, 4]]), 5, np.int16([[1, 5], [3, 4]])),
        (np.int16([[1, 2], [3, 4]]), None, np.array([[1, np.nan], [3, 4]])),
        (np.array([["a", "b"]]), "longer", np.array([["a", "longer"]])),
        ([["a", 1], ["b", 2]], 7, [["a", 7], ["b", 2]]),
    ],
)
def test_arrays_and_lists(table, suggested, expected, corrections_of):
    found, before = audit_with(table, [(0, 1, suggested)]), repr(table)
    corrected = apply_corrections(table, corrections_of(found))
    assert type(corrected) is type(table)
    assert_array_equal(corrected, expected, strict=True)
    assert repr(table) == before


def test_a_column_makes_room_for_a_blank_or_a_new_level(corrections_of):
    table = pd.DataFrame({"n": [-999, 2**60 + 1], "level": pd.Categorical(["a", "b"])})
    found = audit_with(table, [(0, 0, None), (0, 1, "c")])
    corrected = apply_corrections(table, corrections_of(found))
    assert corrected["n"].tolist() == [pd.NA, 2**60 + 1]
    assert corrected["level"].tolist() == ["c", "b"]
    assert corrected.dtypes.astype(str).tolist() == ["Int64", "category"]


def test_only_the_lines_that_are_given_or_accepted_count():
    table, findings, clean = flats()
    frame = audit_with(table, findings).to_frame()
    expected = table.assign(city=clean["city"])
    for chosen in (
        frame.query("column == 'city'"),
        frame.assign(accept=[0, "Y", "", 0]),
    ):
        assert_frame_equal(apply_corrections(table, chosen), expected)
    assert_frame_equal(apply_corrections(table, frame[:0]), table)
    shuffled = table.iloc[::-1, ::-1]
    assert_frame_equal(apply_corrections(shuffled, frame), clean.iloc[::-1, ::-1])


@pytest.mark.parametrize(
    ("cells", "value", "expected"),
    [
        (["$1,200.50", "$13,000.00", "$450.25"], 1300, "$1,300.00"),
        (["$1,200", "$13,000", "$450"], -5.5, "-$5.5"),
        (["1.200,5 €", "13.000 €", "450,25 €"], 1300.75, "1.300,75 €"),
        (["12,5", "13,25", "4"], "7.5", "7,5"),
        (["65 m2", "58 m2", "84 m2"], "72", "72 m2"),
        (["45k", "120k", "60k"], 50_000, "50k"),
        (["45k", "120k", "60k"], 50, "50k"),
        (["01234", "10115", "80331"], 2345, "02345"),
        (["red", "blue", "green"], 12.0, "12"),
        (["13/05/2023", "01/02/2023"], date(2024, 3, 4), "04/03/2024"),
        ([1, 2, 3], "1,200", 1200),
        ([1.5, 2, 3], "1.200,5", 1200.5),
        ([True, False], "no", False),
        ([datetime(2024, 1, 1)], "31 Jan 2024", datetime(2024, 1, 31)),
        ([timedelta(1)], "2h 30m", timedelta(hours=2.5)),
        ([time(1)], "2:30 PM", time(14, 30)),
    ],
)
def test_a_value_is_written_as_its_column_is(cells, value, expected):
    table = pd.DataFrame({"a": cells})
    corrected = apply_corrections(table, line(0, "a", cells[0], value))
    assert corrected["a"].tolist() == [expected, *cells[1:]]
    assert corrected["a"].dtype == table["a"].dtype


@pytest.mark.parametrize(
    ("cells", "value", "message"),
    [
        ([1, 2], 1.5, "is not whole"),
        ([1, 2], 2.0**60, "lost its last digits"),
        ([1.0, 2], "1,234", "could be 1.234 or 1234"),
        ([1.0, 2], "about 3", "is not a number"),
        (COLUMNS["int8"], 300, "int8, which cannot take"),
        (COLUMNS["category"], "d", "ordered categories"),
        (DAYS, "01/02/2024", "either of two days"),
        (DAYS, "2024-01-01 10:00+01:00", "has a time zone"),
        (COLUMNS["zoned"], "2024-10-27 02:30", "change of the clocks"),
        (["3-4", "5-6"], date(2024, 3, 4), "is a date, unlike"),
    ],
)
def test_a_value_that_does_not_fit_is_refused(cells, value, message):
    table = pd.DataFrame({"a": cells})
    with pytest.raises(ValueError, match=message):
        apply_corrections(table, line(0, "a", table.iloc[0, 0], value))


def test_a_cell_that_has_changed_is_refused(corrections_of):
    table, findings, _ = flats()
    corrections = corrections_of(audit_with(table, findings))
    table.loc[4, "price"] += 1
    with pytest.raises(
        ValueError, match="'price' holds 1040001, and no longer the rec"
    ):
        apply_corrections(table, corrections)
    with pytest.raises(ValueError, match="has no column 'price'"):
        apply_corrections(table.drop(columns="price"), corrections)


def test_lines_that_are_ambiguous_are_refused():
    table = pd.DataFrame({"a": ["x", "x", "None"]}, index=[0, 0, 1])
    frame = audit_with(table, [(1, 0, "None")]).to_frame()
    assert apply_corrections(table, frame)["a"].tolist() == ["x", "None", "None"]
    for lines, message in [
        (frame.drop(columns="position"), "label of several rows"),
        (pd.concat([frame, frame.assign(suggested="y")]), "disagree"),
        (through_csv(frame), "keep_default_na=False"),
        (frame.assign(accept="maybe"), "has the answer 'maybe'"),
        (frame.assign(row=5), "has no row 5"),
        (frame.drop(columns="recorded"), r"lack \['recorded'\]"),
    ]:
        with pytest.raises(ValueError, match=message):
            apply_corrections(table, lines)
    with pytest.raises(TypeError, match="got TableAudit"):
        apply_corrections(table, audit_with(table, []))
