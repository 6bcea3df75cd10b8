import io
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pytest
from columns.reading import reader_of
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from skrobust._table.parse.numbers import NumberFormat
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
        (["51,000 mi.", "130,000 mi.", "950 mi."], [51000, 130000, 950]),
        (["987", "1,234"], [987, 1234]),
        (["$950", "$1.200"], [950, 1200]),
        (["1.5", "2.25", "3,5"], [1.5, 2.25, 3.5]),
        (["900", "1.2k", "3 K", "2M"], [900, 1200, 3000, 2e6]),
        (["850.000", "1,2 Mio.", "90.500"], [850_000, 1_200_000, 90_500]),
        (["5 m", "12 m"], [5, 12]),
        (["5 m/s", "3 m/s"], [5, 3]),
        (["120 Kč", "5 Kč"], [120, 5]),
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
        (["2 kg", "1.234 kg"], "'1.234 kg' in row 1.*ambiguous.*column_kinds"),
        (["1.5", "2.5", "3,5", "4,5", "1,234"], "'1,234'.*ambiguous.*column_kinds"),
        (["1", "inf"], "infinity in column 'x', row 1"),
        ([1.0, np.inf], "infinity in column 'x', row 1"),
    ],
)
def test_refusals_name_the_column_and_the_cell(read, cells, message):
    with pytest.raises(ValueError, match=message) as error:
        read(cells)
    assert "'x'" in str(error.value)


HEIGHTS = [str(inches) for inches in range(55, 80)]


@pytest.mark.parametrize("slip", ["oops", "165cm", "5'7", "€3", "line\n" * 5000])
def test_one_odd_training_cell_is_a_blank(read, slip):
    with pytest.warns(UserWarning, match="'x'.*row 25.*1 odd cell in 26") as caught:
        assert_array_equal(read([*HEIGHTS, slip]), [*range(55, 80), NAN])
    assert len(str(caught[0].message)) < 300
    assert "\n" not in str(caught[0].message)


def test_a_cell_is_its_numbers_and_its_template(frame, encode):
    cells = [*HEIGHTS, ">80", ">80", "60-65", "70 - 75", "n/k", "n/k", "?"]
    fitted = encode(frame(x=cells * 2))
    assert_array_equal(fitted["x"][24:32], [79, 80, 80, 60, 70, NAN, NAN, NAN])
    assert_array_equal(fitted["x: number 2"][26:30], [NAN, 65, 75, NAN])
    for template, rows in {">#": [25, 26], "#-#": [27, 28], "n/k": [29, 30]}.items():
        assert np.flatnonzero(fitted[f"x: {template}"][:32]).tolist() == rows
    assert fitted.encoder.is_number.sum() == 1
    assert_array_equal(fitted(frame(x=[55.0])), fitted.matrix[:1])


def test_units_that_are_mixed_stay_apart(frame, encode):
    fitted = encode(frame(x=[f"{h} {unit}" for h in HEIGHTS for unit in ("km", "m")]))
    assert fitted(frame(x=["3 KM", "3m"])).tolist() == [[3, 0], [3, 1]]
    with pytest.warns(UserWarning, match="'3'.*'# km' or '# m'"):
        assert np.isnan(fitted(frame(x=["3"]))[0, 0])


def test_an_amount_is_the_same_with_or_without_its_multiplier(read):
    later = ["45k", "45000", "45,000", "0.045 Mio", "45"]
    assert_array_equal(read(["20k", "90k"], later), [45] * 5)
    assert read(["20k", "90k"], [45000.0]) == read(["20k", "90k"], [45.0]) == 45
    assert read([1000.0, 2000.0], ["1.2 Mio"]) == 1.2e6


@pytest.mark.parametrize("n_rows", [1, 50])
@pytest.mark.parametrize(
    ("training", "later", "message"),
    [
        (["1.200.000", "640.000"], 850.0, r"850\.000.*thousands='\.'"),
        (["45%", "12%", "0%"], 0.45, r"0\.45% or 45%"),
        (["45%", "12%", "0%"], "0.45", r"0\.45% or 45%"),
    ],
)
def test_a_number_that_has_lost_its_scale_is_refused(
    read, training, later, message, n_rows
):
    with pytest.raises(ValueError, match=f"'x'.*{message}"):
        read(training, [later] * n_rows)


def test_a_small_number_on_the_right_scale_is_read(read):
    assert_array_equal(read(["1.200.000", "640.000"], [850.0, 9e5]), [850, 9e5])
    assert_array_equal(read(["1.200.000", "640.000"], ["850"]), [850])
    assert_array_equal(read(["45%", "12%"], ["0.45%"]), [0.45])
    assert_array_equal(read(["0.45%", "0.12%"], [0.3]), [0.3])


@pytest.mark.parametrize("read_csv", [pd.read_csv, pl.read_csv])
def test_a_title_above_the_header_is_refused(read_csv):
    rows = "".join(f"elm,{size}\n" for size in range(9))
    X = read_csv(io.StringIO("Trees of 2024,\nkind,size\n" + rows))
    with pytest.raises(ValueError, match=r"'size' in row 0.*title"):
        reader_of(X)


def test_semicolons_and_decimal_commas_are_refused():
    X = pd.read_csv(io.StringIO("kind;age;size\n" + "elm;3;1,5\n" * 9))
    with pytest.raises(ValueError, match="sep=';'"):
        reader_of(X)


def test_a_row_of_units_is_refused_and_one_word_is_not(frame):
    with pytest.raises(ValueError, match=r"'kg' in row 0.*row of units"):
        reader_of(frame(x=["kg", *HEIGHTS], z=["m2", *HEIGHTS]))
    with pytest.warns(UserWarning, match="'kg' in row 0"):
        reader_of(frame(x=["kg", *HEIGHTS], z=["1", *HEIGHTS]))


def test_the_format_comes_from_fit_and_not_from_the_batch(read):
    assert read(["10,7"], ["1,234"]) == 1.234
    assert read(["1,234.5"], ["1,234"]) == 1234
    assert read(["10,7 km"], [1.234]) == 1.234
    assert_array_equal(read([1.0], ["1.234", "10,7"]), [1.234, 10.7])
    with pytest.warns(UserWarning, match=r"1\.234 or 1234"):
        assert_array_equal(read([1.0], ["10,7", "1,234"]), [10.7, NAN])
    for other in "5 mi", "5 m":
        with pytest.warns(UserWarning, match=f"'{other}'.*'# km'"):
            assert_array_equal(read(["5 km"], [other]), [NAN])


def test_a_float_among_decimal_commas_keeps_its_point():
    X = [["2,5"], [1.234], [pd.NA]]
    assert_array_equal(reader_of(X).read(X).columns[0], [2.5, 1.234, NAN])


def test_a_column_that_was_all_blank_accepts_anything(read):
    assert_array_equal(read([NAN, NAN], ["elm", "2"]), [NAN, 2])


def test_a_word_on_some_numbers_gets_an_indicator(frame, encode):
    fitted = encode(frame(x=["2.0", "2.0 Turbo", "3.5", "1.6 Turbo", "?"]))
    assert_array_equal(fitted["x"], [2, 2, 3.5, 1.6, NAN])
    assert_array_equal(fitted["x: turbo"], [0, 1, 0, 1, 0])
    assert fitted.encoder.is_number.tolist() == [True, False]
    assert fitted(frame(x=[1.8])).tolist() == [[1.8, 0]]


@given(
    st.lists(
        st.floats(-1e9, 1e9).filter(lambda x: abs(x) > 1e-9), min_size=2, max_size=2
    ),
    st.sampled_from(["#", "rm#", "# km", "(#, #)", "#-#", "$#", "#,- €", "below#"]),
    st.sampled_from(".,"),
)
def test_a_moved_number_is_written_as_it_is_read(numbers, template, mark):
    found = NumberFormat(mark, (template,))
    row = np.array(numbers[: found.n_numbers])
    assert_array_equal(found.parse(found.spell(row)), row)


@pytest.mark.parametrize("series", [pd.Series, pl.Series, list])
def test_targets_are_read_as_columns_are(series):
    for cells, amounts in [
        (["1", " 2.5"], [1, 2.5]),
        (["$6096", "$1,200.50", "($3)"], [6096, 1200.5, -3]),
        (["45k", "3k"], [45000, 3000]),
        (["RM 120", "RM 7"], [120, 7]),
    ]:
        assert_array_equal(check_numeric_target(series(cells))[:, 0], amounts)
    for cells, message in [
        (["1", "NA", "$3"], "NaN|blank|'\\$3'"),
        (["1", "-", "3"], "'-' in row 1.*blank"),
        (["5 km", "6 km", "3 mi", "4 mi"], "'3 mi' in row 2"),
        (["2 kg", "1.234 kg"], "'1.234 kg'.*decimals or thousands"),
        (["yes", "no"], "'yes'.*WDROClassifier"),
        (["class 1", "class 2"] * 3, "'class 1'.*WDROClassifier"),
    ]:
        with pytest.raises(ValueError, match=f"Input y.*({message})"):
            check_numeric_target(series(cells))
