import io
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from skrobust._table.parse.reader import TableReader
from skrobust._table.validation import check_numeric_target

NAN = np.nan


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (
            ["$10,300.00", "-$5.50", "$-2", "($7.25)", "$ (3)"],
            [10300, -5.5, -2, -7.25, -3],
        ),
        (["$1,234", "$987"], [1234, 987]),
        (["1.234,50 €", "7 €", "2.000 €"], [1234.5, 7, 2000]),
        (["R$ 1.234,50", "R$ 3,00"], [1234.5, 3]),
        (["CHF 1'234.50", "CHF 2\u2019000"], [1234.5, 2000]),
        (["USD 12", "USD 1,200.5"], [12, 1200.5]),
        (["186005 km", "0", "12 KM", "3km"], [186005, 0, 12, 3]),
        (["1 year", "2 years"], [1, 2]),
        (["90 min", "45 min"], [90, 45]),
        (["50 m²", "61.5 m²"], [50, 61.5]),
        (["50 m2", "61.5 m2"], [50, 61.5]),
        (["12 furlongs", "3 furlongs"], [12, 3]),
        (["-3 °C", "21.5°C"], [-3, 21.5]),
        (["12%", "7.5 %", "(2%)"], [12, 7.5, -2]),
        (["12.345%", "1.250%"], [12.345, 1.25]),
        (["10,7", "1,234", "3"], [10.7, 1.234, 3]),
        (["0,125", "1,250"], [0.125, 1.25]),
        (["1,5E+03", "2,5"], [1500, 2.5]),
        (["1,234,567", "1,234"], [1234567, 1234]),
        (["1.234.567", "1.234"], [1234567, 1234]),
        (["12,34,567", "1,234"], [1234567, 1234]),
        (
            ["2 000", "3\xa0000", "4\u202f000,5", "1\u2009000"],
            [2000, 3000, 4000.5, 1000],
        ),
        (["\u22129.7", "(9.7)", "9.7-", "+9.7"], [-9.7, -9.7, -9.7, 9.7]),
        (
            ["1.234", " 2.500 ", "007", "1e3", "1_000", ".5"],
            [1.234, 2.5, 7, 1e3, 1e3, 0.5],
        ),
        (["\uff14\uff17\uff0e\uff12\uff15", "\uff0d\uff13", "2.5"], [47.25, -3, 2.5]),
        (["\uffe51\uff0c200", "¥300"], [1200, 300]),
        (["20141013", "20150101"], [20141013, 20150101]),
        ([True, None, False], [1, NAN, 0]),
        (["TRUE", "false", ""], [1, 0, NAN]),
        ([Decimal("1.10"), None], [1.1, NAN]),
    ],
)
def test_spellings(read, kind, cells, expected):
    assert kind(cells) == "number"
    assert_array_equal(read(cells), expected)


@pytest.mark.parametrize(
    "marker", ["?", "-", "\u2014", "NULL", "N/A", "n.a.", " ", "", "#DIV/0!", ".", None]
)
def test_a_marker_is_a_blank_even_in_most_rows(read, marker):
    assert_array_equal(read([marker] * 5 + ["1.5"]), [NAN] * 5 + [1.5])
    assert_array_equal(read([1.0, 2.0], [marker, "3"]), [NAN, 3])


@given(
    st.lists(st.integers(-(10**12), 10**12), min_size=1, max_size=8),
    st.sampled_from([",.", ".,", " ,", " .", "'.", "\u202f,"]),
    st.sampled_from(["{}", "{} €", "£{}", "{} kg", "{}%"]),
)
def test_any_amount_comes_back(read, cents, marks, template):
    spell = str.maketrans(",.", marks)
    cells = [template.format(f"{c / 100:,.2f}".translate(spell)) for c in cents]
    assert_array_equal(read(cells), [c / 100 for c in cents])


@given(st.lists(st.floats(allow_infinity=False), min_size=1, max_size=8))
def test_text_that_float_parses_gives_those_floats(read, numbers):
    assert_array_equal(read([repr(number) for number in numbers]), numbers)


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["987", "1,234"], r"'1,234' in row 1.*1\.234 or 1234.*thousands=','"),
        (["950 km", "186.005 km"], "'186.005 km'.*ambiguous"),
        (["1.5", "2.25", "3,5"], "'3,5'.*decimal mark"),
        (["5 km", "6 km", "3 mi"], "'3 mi'.*'km'.*one unit"),
        (["$5", "$6", "€3"], "'€3'.*one unit"),
        (["900", "1.2k", "3k"], "'1.2k'.*one unit"),
        (["0.12", "13%", "14%"], "'13%'.*one unit"),
        (["1500", "900", "800", "1.5 kg"], "'1.5 kg'.*one unit"),
        (["1", "2", "3", "4 approx"], "'4 approx'.*not a number"),
        (["1", "2", "3", "oops"], r"'oops' in row 3.*na_values=\['oops'\]"),
        (["untested"] * 50 + ["1", "2"], "'untested'"),
        (["0", "1"] * 20 + ["a", "b", "c"], "'a' in row 40"),
        (["0", "1", "2", "3+"], r"'3\+'.*categorical_features=\['x'\]"),
        (["kg", *"0101010"], "'kg' in row 0.*row of units"),
        ([f"ca. {n}.5" for n in range(30)], "'ca. 0.5'.*not a number"),
        (["1", "inf"], "infinity in column 'x', row 1"),
        ([1.0, np.inf], "infinity in column 'x', row 1"),
    ],
)
def test_refusals_name_the_column_and_the_cell(read, cells, message):
    with pytest.raises(ValueError, match=message) as error:
        read(cells)
    assert "'x'" in str(error.value)


def test_the_remedies_work():
    def read(**options):
        X = pd.read_csv(io.StringIO("x\n987\n1,234\noops\n"), sep=";", **options)
        return TableReader.fit(X).read(X).columns[0]

    assert_array_equal(read(thousands=",", na_values=["oops"]), [987, 1234, NAN])
    assert_array_equal(read(decimal=",", na_values=["oops"]), [987, 1.234, NAN])


@pytest.mark.parametrize("read_csv", [pd.read_csv, pl.read_csv])
def test_a_title_above_the_header_is_refused(read_csv):
    rows = "".join(f"elm,{size}\n" for size in range(9))
    X = read_csv(io.StringIO("Trees of 2024,\nkind,size\n" + rows))
    with pytest.raises(ValueError, match=r"'size' in row 0.*title"):
        TableReader.fit(X)


def test_a_long_cell_is_cut_in_the_error(read):
    with pytest.raises(ValueError, match=r"\.\.\.") as error:
        read(["1", "2", "line\n" * 5000])
    assert len(str(error.value)) < 400
    assert "\n" not in str(error.value)


def test_the_format_comes_from_fit_and_not_from_the_batch(read):
    assert read(["10,7"], ["1,234"]) == 1.234
    assert read(["1,234.5"], ["1,234"]) == 1234
    assert read(["10,7 km"], [1.234]) == 1.234
    assert_array_equal(read([1.0], ["1.234", "10,7"]), [1.234, 10.7])
    with pytest.raises(ValueError, match="ambiguous"):
        read([1.0], ["10,7", "1,234"])
    with pytest.raises(ValueError, match="one unit"):
        read(["5 km"], ["5 mi"])


def test_a_float_among_decimal_commas_keeps_its_point():
    X = [["2,5"], [1.234], [pd.NA]]
    assert_array_equal(TableReader.fit(X).read(X).columns[0], [2.5, 1.234, NAN])


def test_a_column_that_was_all_blank_accepts_anything(read):
    assert_array_equal(read([NAN, NAN], ["elm", "2"]), [NAN, 2])


def test_a_word_on_some_numbers_gets_an_indicator(frame, encode):
    fitted = encode(frame(x=["2.0", "2.0 Turbo", "3.5", "1.6 Turbo", "?"]))
    assert_array_equal(fitted["x"], [2, 2, 3.5, 1.6, NAN])
    assert_array_equal(fitted["x: turbo"], [0, 1, 0, 1, 0])
    assert fitted.encoder.is_number.tolist() == [True, False]
    assert fitted(frame(x=[1.8])).tolist() == [[1.8, 0]]


HEIGHTS = [str(inches) for inches in range(55, 80)]


@pytest.mark.parametrize("first", ["165cm", "tall"])
def test_one_error_tells_of_all_the_slips_among_plain_numbers(read, first):
    slips = [first, "5'7", "5'7", "1,70", "five feet"]
    with pytest.raises(ValueError, match=r"5 of 31 cells are not plain.*to_numeric"):
        read([*HEIGHTS, "?", *slips])


@pytest.mark.parametrize(
    "cells",
    [
        [*HEIGHTS, "tall"],
        [*HEIGHTS, "1,234", "12,345"],
        [*(f"${height}" for height in HEIGHTS), "free", "ask"],
    ],
)
def test_no_error_advises_to_blank_readable_numbers(read, cells):
    with pytest.raises(ValueError, match="holds") as error:
        read(cells)
    assert "to_numeric" not in str(error.value)


@pytest.mark.parametrize("series", [pd.Series, pl.Series, list])
def test_text_among_targets_is_named(series):
    assert_array_equal(check_numeric_target(series(["1", " 2.5"])), [[1], [2.5]])
    with pytest.raises(ValueError, match=r"y holds 'NA' at position 1.*null_values"):
        check_numeric_target(series(["1", "NA", "$3"]))
