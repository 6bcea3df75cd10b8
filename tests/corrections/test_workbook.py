"""The workbook, and what colleagues do to it. Lines 2 to 5 hold the findings."""

import io
import sys
from datetime import UTC, datetime
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pandas.testing import assert_frame_equal, assert_series_equal
from table_audits import accept_all, answer, audit_with, flats, opened, sort

from skrobust import apply_corrections

TABLE, FINDINGS, CLEAN = flats()


@pytest.fixture(scope="module")
def content():
    file = io.BytesIO()
    audit_with(TABLE, FINDINGS, [("These rows are copies.", (1, 2))]).to_excel(file)
    return file.getvalue()


@pytest.fixture
def path(tmp_path, content):
    (tmp_path / "audit.xlsx").write_bytes(content)
    return tmp_path / "audit.xlsx"


def changes(path, table=TABLE):
    corrected = apply_corrections(table, path)
    assert_series_equal(corrected.dtypes, table.dtypes)
    rows, columns = np.nonzero((corrected != table).to_numpy())
    return {
        (table.index[row], table.columns[column]): corrected.iloc[row, column]
        for row, column in zip(rows, columns, strict=True)
    }


def test_each_finding_names_the_sheet_s_own_row_whose_cell_is_marked(path):
    book = openpyxl.load_workbook(path)
    assert book.active.title == "Findings"
    assert_frame_equal(pd.read_excel(path, "Table").drop(columns="row no."), TABLE)
    sheet = book["Table"]
    letters = {cell.value: cell.column_letter for cell in sheet[1]}
    addresses = set()
    for row, column, recorded, *_ in list(book["Findings"].values)[1:]:
        assert sheet[f"A{row}"].value == row
        assert sheet[f"{letters[column]}{row}"].value == recorded
        addresses.add(f"{letters[column]}{row}")
    marked = {
        c.coordinate for line in list(sheet)[1:] for c in line if c.fill.fill_type
    }
    assert len(addresses) == 4
    assert marked == {*addresses, "A3", "A4"}
    summary = [line[0] for line in book["Summary"].values]
    assert "These rows are copies. (Rows 3, 4)" in summary


def test_only_what_is_accepted_or_amended_changes(path):
    assert changes(path) == {}
    answer(path, E2="Yes ", E3="no", F4=48, E5="X", F5="2,5")
    assert changes(path) == {
        (4, "price"): 104_000,
        (9, "area"): "48 m²",
        (20, "rating"): 2.5,
    }


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        ({"E3": True}, "Oslo"),
        ({"E3": 1}, "Oslo"),
        ({"E3": "✔️"}, "Oslo"),
        ({"E3": " ", "F3": " lima "}, "Lima"),
        ({"E3": "no", "F3": "Bergen"}, "Bergen"),
        ({"F3": "OLSO"}, "OLSO"),
        ({"D3": "Pune"}, "Pune"),
        ({"E3": "yes", "F3": "Olso"}, "Olso"),
        ({"E3": False}, "Olso"),
    ],
)
def test_answers(path, cells, expected):
    answer(path, **cells)
    assert apply_corrections(TABLE, path).loc[3, "city"] == expected


def test_a_blank_is_asked_for_by_name(path):
    answer(path, F5="(Blank)")
    assert apply_corrections(TABLE, path)["rating"].isna().tolist().index(True) == 20


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        ({"E2": "maybe", "E3": 104_000}, "(?s)Findings!E2 holds 'maybe'.*Findings!E3"),
        ({"E2": "✓", "E3": "x"}, "both ticks and"),
        ({"F2": "ask Ann"}, "Findings!F2: 'ask Ann', for column 'price', is not a num"),
        ({"F3": "yes"}, "looks like an answer"),
        ({"F2": "=C2/10"}, "never computed"),
        ({"F2": "#DIV/0!"}, "the error #DIV/0!"),
        ({"C2": 104_000}, "Findings!C2 holds 104000, which is not what was recorded"),
        ({"D2": 5, "E2": "no"}, "Findings!D2 was changed to 5"),
        ({"D2": None, "E2": "yes"}, "there is no suggestion"),
        ({"A2": 99, "E2": "yes"}, "names row 99"),
        ({"E1": "Done?", "E2": "yes"}, 'lost its header "accept"'),
        ({"A1": None, "E2": "yes"}, 'lost its header "row"'),
    ],
)
def test_an_ambiguous_answer_is_refused(path, cells, message):
    answer(path, **cells)
    with pytest.raises(ValueError, match=message):
        apply_corrections(TABLE, path)


def test_sheets_may_be_sorted_filtered_trimmed_and_annotated(path):
    accept_all(path)
    with opened(path) as book:
        findings, table = book["Findings"], book["Table"]
        table["E2"] = 7.5
        findings.delete_rows(2)
        findings.append([12, "City", None, None, None, "Pune"])
        for sheet in (findings, table):
            sort(sheet, by=0)
            sheet.row_dimensions[3].hidden = True
            sheet.insert_cols(2)
            sheet["B1"], sheet["B2"] = "notes", "ask Ann"
            sheet.insert_rows(1, 2)
            sheet["A1"], sheet.title = "Checked in May", f"{sheet.title} of May"
        book.create_sheet("Mine", 0).append(["row", "of notes"])
    assert changes(path) == {
        (0, "rating"): 7.5,
        (3, "city"): "Oslo",
        (9, "area"): "49 m²",
        (10, "city"): "Pune",
        (20, "rating"): 2,
    }


def test_the_two_sheets_must_agree(path):
    answer(path, E2="yes")
    with opened(path) as book:
        book["Table"]["D6"] = 104_000
    assert changes(path) == {(4, "price"): 104_000}
    with opened(path) as book:
        book["Table"]["D6"] = 105_000
    with pytest.raises(ValueError, match="Findings!E2 and Table!D6 disagree"):
        apply_corrections(TABLE, path)


@pytest.mark.parametrize(
    ("title", "by", "columns"),
    [("Table", 3, slice(3, 4)), ("Table", 0, slice(1)), ("Findings", 0, slice(3))],
)
def test_a_sort_of_only_some_columns_is_refused(path, title, by, columns):
    with opened(path) as book:
        sort(book[title], by, columns)
    with pytest.raises(ValueError, match="only some columns were sorted"):
        apply_corrections(TABLE, path)


@pytest.mark.parametrize(
    ("title", "edit", "message"),
    [
        ("Table", lambda s: s.delete_rows(3, 2), r"deleted .* from 0: \[1, 2\]"),
        ("Table", lambda s: s.append([None, "Oslo", "9 m²"]), r"left out: \[32\]"),
        ("Table", lambda s: s.cell(1, 2, "town"), r"headers \['city'\]"),
        ("Findings", lambda s: [s.cell(n, 9, "ok") for n in (1, 2)], "are not read"),
    ],
)
def test_work_that_is_not_applied_is_named(path, title, edit, message):
    with opened(path) as book:
        edit(book[title])
    with pytest.warns(UserWarning, match=message):
        assert changes(path) == {}


def test_the_user_s_own_changes_since_the_audit_stay(path):
    answer(path, E2="yes")
    table = TABLE.assign(area=np.arange(30), new=1).iloc[::-1, ::-1].drop(index=7)
    table.loc[0, "city"] = "Bergen"
    assert changes(path, table) == {(4, "price"): 104_000}
    for column in (TABLE["price"], TABLE.set_index("area")["price"]):
        assert apply_corrections(column, path).tolist() == CLEAN["price"].tolist()


def test_another_row_with_the_same_value_is_not_corrected(path):
    answer(path, A2=2, B2="city", C2=None, D2=None, F2="Lima")
    moved = TABLE.iloc[np.roll(np.arange(30), 3)].reset_index(drop=True)
    assert moved.loc[0, "city"] == TABLE.loc[0, "city"]
    for table in (moved, TABLE[6:].reset_index(drop=True)):
        with pytest.raises(ValueError, match="sorted, dropped or changed"):
            apply_corrections(table, path)


TEXTS = [
    "=1+1",
    "#N/A",
    "007",
    "+47 22",
    "@A1",
    "TRUE",
    " a ",
    "1e5",
    "_x0041_",
    "a\nb",
]


def test_text_stays_text(tmp_path):
    table = pd.DataFrame(dict.fromkeys(TEXTS, TEXTS), index=TEXTS)
    findings = [(j, j, TEXTS[j - 1]) for j in range(len(TEXTS))]
    audit_with(table, findings, [("=1+1",)]).to_excel(path := tmp_path / "a.xlsx")
    book = openpyxl.load_workbook(path)
    assert {c.data_type for s in book for line in s for c in line} == {"s", "n"}
    in_file = [text.replace("_x0", "_x005F_x0") for text in TEXTS]
    for cells in (book["Table"][1][2:], book["Table"]["B"][1:], book["Table"]["C"][1:]):
        assert [cell.value for cell in cells] == in_file
        assert {cell.number_format for cell in cells} == {"@"}
    accept_all(path)
    assert changes(path, table) == {(t, t): TEXTS[j - 1] for j, t in enumerate(TEXTS)}


def test_what_a_spreadsheet_would_alter_is_text(tmp_path):
    moment = datetime(2024, 1, 1, tzinfo=UTC)
    cells = [2**60 + 1, moment, datetime(1850, 1, 1), -np.inf, "a\0b", "😀" * 20_000]
    table = pd.DataFrame([cells], columns=["row no.", 1, "1", "a", "A", ""])
    audit_with(table, []).to_excel(path := tmp_path / "a.xlsx")
    header, (_, *shown, long) = openpyxl.load_workbook(path)["Table"].values
    assert header == ("row no. (2)", "row no.", "1", "1 (2)", "a", "A (2)", "unnamed")
    assert shown == [*map(str, cells[:4]), "a␀b"]
    assert 32_700 < len(long.encode("utf-16-le")) / 2 <= 32_767
    assert changes(path, table) == {}
    with opened(path) as book:
        book["Table"]["G2"] = long[1:]
    with pytest.raises(ValueError, match="Table!G2 was too long"):
        apply_corrections(table, path)


@given(
    st.sampled_from(
        [st.text(min_size=1), st.integers(), st.floats(allow_nan=False), st.datetimes()]
    ).flatmap(lambda cells: st.lists(cells, min_size=2, max_size=5))
)
def test_any_cell_comes_back_exactly(cells):
    table, file = pd.DataFrame({"a": cells}, dtype=object), io.BytesIO()
    audit_with(table, [(0, 0, cells[1])]).to_excel(file)
    book = openpyxl.load_workbook(file)
    book["Findings"]["E2"] = "yes"
    book.save(file := io.BytesIO())
    assert apply_corrections(table, file)["a"].tolist() == [cells[1], *cells[1:]]


def test_answers_are_never_overwritten(path):
    found = audit_with(TABLE, FINDINGS[:1])
    found.to_excel(path)
    assert len(pd.read_excel(path)) == 1
    accept_all(path)
    with pytest.raises(FileExistsError, match="may hold their answers"):
        found.to_excel(path)
    assert changes(path) == {(4, "price"): 104_000}


def test_a_failed_write_leaves_the_old_file(path, content, monkeypatch):
    def fill_the_disk(self, _):
        self.write_text("half")
        raise OSError("No space left on device")

    monkeypatch.setattr(Path, "write_bytes", fill_the_disk)
    with pytest.raises(OSError, match="No space"):
        audit_with(TABLE, []).to_excel(path)
    assert list(path.parent.iterdir()) == [path]
    assert path.read_bytes() == content


@pytest.mark.parametrize(
    ("shape", "name", "message"),
    [
        ((2**20, 1), "a.xlsx", "room for 1,048,575 rows"),
        ((1, 2**14), "a.xlsx", "room for 16,383 columns"),
        ((1, 1), "flats.csv", "must end in .xlsx"),
    ],
)
def test_limits(tmp_path, shape, name, message):
    with pytest.raises(ValueError, match=message):
        audit_with(np.zeros(shape), []).to_excel(tmp_path / name)
    assert not list(tmp_path.iterdir())


def test_other_files_are_refused(path, monkeypatch):
    with pytest.raises(ValueError, match="Pass the workbook's path"):
        apply_corrections(TABLE, pd.read_excel(path))
    pd.read_excel(path).to_excel(path, engine="openpyxl")
    with pytest.raises(ValueError, match="not written by an audit"):
        apply_corrections(TABLE, path)
    TABLE.to_csv(path)
    with pytest.raises(ValueError, match="not a workbook"):
        apply_corrections(TABLE, path)
    monkeypatch.setitem(sys.modules, "openpyxl", None)
    with pytest.raises(ImportError, match='extra "excel"'):
        audit_with(TABLE, []).to_excel(path)
