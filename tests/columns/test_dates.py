from datetime import date, datetime, time, timedelta, timezone

import numpy as np
import pandas as pd
import polars as pl
import pytest
from columns.reading import reader_of
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.ensemble import ExtraTreesRegressor

NAN = np.nan
HOURS = pd.date_range("2021-01-01", periods=2000, freq="7h")


def seconds(*texts):
    return [
        (pd.Timestamp(t).to_pydatetime() - datetime(1970, 1, 1)).total_seconds()
        for t in texts
    ]


@pytest.mark.parametrize(
    ("cell", "expected"),
    [
        ("2014-10-13", "2014-10-13"),
        ("2014-10-13T18:30:05.25", "2014-10-13 18:30:05.25"),
        ("20141013T000000", "2014-10-13"),
        ("20141013 183000", "2014-10-13 18:30"),
        ("2014/10/3 8:05", "2014-10-03 08:05"),
        ("2014-10-13 6:30 pm", "2014-10-13 18:30"),
        ("13.10.2014 18:30", "2014-10-13 18:30"),
        ("10/13/2014 12:05:00 AM", "2014-10-13 00:05"),
        ("10/13/86", "1986-10-13"),
        ("13-OCT-86 06.30.00 PM", "1986-10-13 18:30"),
        ("3 Sept 2014", "2014-09-03"),
        ("Monday, October 13th, 2014 at 6 p.m.", "2014-10-13 18:00"),
        ("Mon Oct 13 18:30:00 2014", "2014-10-13 18:30"),
        ("Mon, 13 Oct 2014 18:30:00 +0200", "2014-10-13 18:30"),
        ("13Oct2014", "2014-10-13"),
        ("2014年10月3日", "2014-10-03"),
        ("05JAN2023:14:02:11", "2023-01-05 14:02:11"),
        ("2023:01:05 14:02:11", "2023-01-05 14:02:11"),
        ("13/Oct/2014:18:30:00 +0200", "2014-10-13 18:30"),
        ("2021-09-10-02.17.47", "2021-09-10 02:17:47"),
        ("13.09.2021 02.17", "2021-09-13 02:17"),
        ("2021年09月10日 02時17分", "2021-09-10 02:17"),
        ("2021-09-10 02:17:47 IST", "2021-09-10 02:17:47"),
        ("2021-09-10 02:17:47 +0000 UTC", "2021-09-10 02:17:47"),
        ("7 avril 2022", "2022-04-07"),
        ("1er août 2022", "2022-08-01"),
        ("7. Mär 2022", "2022-03-07"),
        ("7 de enero de 2022", "2022-01-07"),
        ("2023-01-02/2023-01-08", "2023-01-02"),
        ("1991 W06", "1991-02-04"),
        ("2014-10", "2014-10-01"),
        ("Oct 2014", "2014-10-01"),
        ("2014Q4", "2014-10-01"),
        ("2700-01-01", "2700-01-01"),
        (date(2014, 10, 13), "2014-10-13"),
        (datetime(2700, 1, 1, 6), "2700-01-01 06:00"),
    ],
)
def test_spellings(read, kind, cell, expected):
    assert kind([cell, None]) == "date"
    assert_array_equal(read([cell, None]), [*seconds(expected), NAN])


@given(
    st.lists(st.datetimes(datetime(1969, 1, 1), datetime(2068, 1, 1)), max_size=6),
    st.sampled_from(
        ["%d/%m/%Y", "%m/%d/%Y", "%m-%d-%y", "%d.%m.%y", "%y/%m/%d", "%d %b %Y"]
    ),
    st.sampled_from([" %H:%M:%S", " %I:%M:%S %p"]),
)
def test_any_date_comes_back(read, moments, day, clock):
    moments = [m.replace(microsecond=0) for m in [*moments, datetime(1999, 12, 31)]]
    assert_array_equal(
        read([m.strftime(day + clock) for m in moments]), seconds(*moments)
    )


def test_two_digit_years_come_last_unless_first_is_as_plausible(read):
    assert_array_equal(
        read(["25/12/14", "01/02/15"]), seconds("2014-12-25", "2015-02-01")
    )
    with pytest.raises(ValueError, match="year first"):
        read(["14/12/25", "15/02/01"])


DAYS = pd.date_range("2024-01-01", periods=60)


@pytest.mark.parametrize(
    ("cells", "message", "remedy"),
    [
        (
            ["01/01/2024", "01/02/2024"],
            "'01/02/2024' in row 1.*day first.*month first",
            "%d/%m/%Y",
        ),
        (["1.2.2024 10:30", "3.4.2024 11:00"], "'1.2.2024 10:30'", "%d.%m.%Y %H:%M"),
    ],
)
def test_day_against_month_is_refused_with_a_remedy_that_works(
    frame, cells, message, remedy
):
    with pytest.raises(ValueError, match=f"Column 'x'.*{message}") as error:
        reader_of(frame(x=cells))
    assert f"column_kinds={{'x': '{remedy}'}}" in str(error.value)
    read = reader_of(frame(x=cells), x=remedy).read(frame(x=cells)).columns[0]
    assert_array_equal(read, seconds(*pd.to_datetime(cells, format=remedy)))


def test_many_days_in_the_other_order_are_refused(read):
    day_first, month_first = (
        DAYS.strftime(f).tolist() for f in ("%d/%m/%Y", "%m/%d/%Y")
    )
    with pytest.raises(ValueError, match="day first"):
        read(day_first + month_first[:20])
    # Under half of these are unreadable, but the others would be misread.
    with pytest.raises(ValueError, match=r"'01/13/2024'.*day first"):
        read(day_first, month_first[:20])


@pytest.mark.parametrize("slip", ["soon", "2024-02-30", "01/15/2024", "86400"])
def test_one_odd_date_is_a_blank(read, slip):
    with pytest.warns(UserWarning, match=f"'{slip}' in row 60.*1 odd cell in 61"):
        cells = read([*DAYS.strftime("%d/%m/%Y"), slip])
    assert_array_equal(cells, [*seconds(*DAYS), NAN])


def test_a_word_that_recurs_among_dates_is_no_slip(read):
    cells = [*DAYS.astype(str), *["pending"] * 200]
    assert_array_equal(read(cells, ["Pending"] * 9), [NAN] * 9)


def test_two_digit_years_keep_near_the_table_s_other_dates(frame):
    X = frame(born=["31/12/68", "15/06/91"], seen=["2024-01-01", "2024-03-01"])
    later = frame(born=["31/12/68", "31/12/23"], seen=["2024-01-01"] * 2)
    assert_array_equal(
        reader_of(X).read(later).columns[0], seconds("1968-12-31", "2023-12-31")
    )


@pytest.mark.parametrize("other", [{}, {"seen": ["2024-01-01"] * 75}])
def test_the_window_does_not_cut_a_column_s_years_in_two(frame, other):
    born = [datetime(year, 5, 17) for year in range(1931, 2006)]
    X = frame(born=[day.strftime("%m/%d/%y") for day in born], **other)
    assert_array_equal(reader_of(X).read(X).columns[0], seconds(*born))


@pytest.mark.parametrize("pattern", ["%y/%m/%d", "%d/%m/%Y", "%m/%d/%Y"])
def test_months_on_end_are_not_days_of_one_year(read, pattern):
    months = pd.date_range("2013-01-01", "2023-12-01", freq="MS")
    assert_array_equal(read(months.strftime(pattern).tolist()), seconds(*months))


def test_month_ends_that_begin_with_the_year_are_not_misread(read):
    months = pd.date_range("2013-01-01", "2023-12-31", freq="ME")
    with pytest.raises(ValueError, match="year first"):
        read(months.strftime("%y/%m/%d").tolist())


def test_a_weekly_period_is_its_first_day():
    weeks = pd.period_range("2023-01-02", periods=40, freq="W")
    X = pd.DataFrame({"x": weeks})
    assert_array_equal(reader_of(X).read(X).columns[0], seconds(*weeks.start_time))


def test_a_zone_has_its_own_rules_before_1970(encode):
    days = pd.date_range("1960-06-20", periods=20, tz="America/New_York")
    X = pd.DataFrame({"x": days})
    for table in X, pl.from_pandas(X):
        assert_array_equal(encode(table)["x=Wed"], days.day_of_week == 2)
    assert days[9].strftime("%F %A") == "1960-06-29 Wednesday"


@pytest.mark.parametrize(
    ("kind", "cells"),
    [
        ("date", [20230131, 20230201]),
        ("date", ["20230131", "20230201"]),
        ("date", [1675123200, 1675209600]),
        ("date", [44957.0, 44958.0]),
        ("%d%m%Y", [31012023.0, 1022023.0]),
        ("%y-%d-%m", ["23-31-01", "2023-02-01"]),
    ],
)
def test_a_stated_date_is_read_in_any_form(frame, kind, cells):
    reader = reader_of(frame(x=cells), x=kind)
    assert reader.kinds == ("date",)
    assert_array_equal(
        reader.read(frame(x=cells)).columns[0], seconds("2023-01-31", "2023-02-01")
    )


def test_the_order_comes_from_fit_and_not_from_the_batch(read):
    later = ["01/02/2024", "2024-02-01", "Feb 1, 2024"]
    assert_array_equal(read(["13/01/2024"], later), seconds("2024-02-01") * 3)
    assert read(["01/13/2024"], ["01/02/2024"]) == seconds("2024-01-02")
    assert read(["13/01/2024"], [date(2024, 2, 1)]) == seconds("2024-02-01")
    assert read([date(2024, 2, 1)], ["13/01/2024"]) == seconds("2024-01-13")
    with pytest.warns(UserWarning, match="ambiguous"):
        assert np.isnan(read([date(2024, 2, 1)], ["13/01/2024", "01/02/2024"])[1])
    with pytest.warns(UserWarning, match="day first"):
        assert np.isnan(read(["13/01/2024"], ["01/13/2024"]))


@pytest.mark.parametrize("blanks", [[NAN], [None], ["NaT"], ["-"]])
@pytest.mark.parametrize("cell", ["2024-01-01", timedelta(1), time(9), 1.0])
def test_an_all_blank_batch(read, cell, blanks):
    assert_array_equal(read([cell], blanks), [NAN])


@pytest.mark.parametrize("unit", ["s", "ms", "us", "ns"])
def test_every_unit_and_container_gives_the_same(encode, unit):
    fitted = encode(pd.DataFrame({"x": HOURS}))
    X = pd.DataFrame({"x": HOURS[:9].as_unit(unit).insert(9, pd.NaT)})
    # Under NumPy 2.0 this conversion overwrites the blanks of its input.
    arrow = X.copy().astype(f"timestamp[{unit}][pyarrow]")
    for other in (
        X,
        pl.from_pandas(X),
        arrow,
        X.to_numpy(),
        X.astype(object),
        X.astype(str),
    ):
        assert_array_equal(fitted(other)[:9], fitted.matrix[:9])
        assert np.isnan(fitted(other)[9, 0])


@pytest.mark.parametrize(
    "zone",
    ["Europe/Oslo", "UTC", timezone(timedelta(hours=5.5))],
)
def test_one_instant_always_encodes_the_same(encode, zone):
    local = HOURS.tz_localize("UTC").tz_convert(zone)
    fitted = encode(pd.DataFrame({"x": local}))
    assert_array_equal(fitted["x: hour"], local.hour + local.minute / 60)
    X = pd.DataFrame({"x": local.tz_convert("Asia/Tokyo")})
    naive = pd.DataFrame({"x": local.tz_localize(None)})
    for other in X, pl.from_pandas(X), X.astype(str), X.to_numpy(), naive:
        assert_array_equal(fitted(other), fitted.matrix)


def test_text_keeps_its_commonest_offset(read):
    cells = ["2024-07-01T12:00+02:00", "2024-07-02T12:00+02:00", "2024-07-01 10:00Z"]
    assert_array_equal(read(cells)[[0, 2]], seconds("2024-07-01 12:00") * 2)
    assert read(cells, ["1 Jul 2024 06:00 EDT"]) == seconds("2024-07-01 12:00")


@pytest.mark.parametrize("cell", ["2024-07-01T12:00Z", pd.Timestamp(0, tz="UTC")])
def test_a_zone_is_refused_if_training_had_none(read, cell):
    with pytest.raises(ValueError, match="time zone"):
        read(["2024-07-01"], [cell] * 6)


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        ([timedelta(hours=26), None], [93600, NAN]),
        (
            ["1 days 02:00:00", "-1 days +23:00:00", "1 day, 0:00:01.5"],
            [93600, -3600, 86401.5],
        ),
        (["1h 30m", "45 min", "2 hours", "-1h 30m"], [5400, 2700, 7200, -5400]),
        (["PT1H30M", "P1DT1S"], [5400, 86401]),
        (["36:15:00", "-01:30:00"], [130500, -5400]),
        ([time(9, 30), None], [34200, NAN]),
        (["9:30 AM", "12:00 am", "6 PM"], [34200, 0, 64800]),
        (["9 am", "10 am"], [32400, 36000]),
        (["59:30", "1:02:03"], [3570, 3723]),
        (["18:30", "18:30:15"], [66600, 66615]),
        (
            ["22:25", "01:10 22 Mar", "7:10pDec 1", "9:05 (-00:10)"],
            [80700, 4200, 69000, 32700],
        ),
    ],
)
def test_durations_and_times_of_day(read, kind, cells, expected):
    assert kind(cells) == "date"
    assert_array_equal(read(cells), expected)


def test_durations_in_arrays_and_lists():
    array = np.array([[-90], ["NaT"]], dtype="timedelta64[m]")
    for X in (
        array,
        array.astype("m8[ns]"),
        array.tolist(),
        [list(row) for row in array],
    ):
        assert_array_equal(reader_of(X).read(X).columns[0], [-5400, NAN])


@pytest.mark.parametrize(
    ("step", "n_rows", "cycles"),
    [
        ("min", 100, []),
        ("h", 100, ["hour"]),
        ("D", 100, ["Mon"]),
        ("7D", 100, ["season"]),
        ("YS", 30, ["Mon"]),
        ("7h", 2000, ["hour", "Mon", "season"]),
    ],
)
def test_only_cycles_that_training_shows_are_encoded(encode, step, n_rows, cycles):
    X = pd.DataFrame({"x": pd.date_range("2021-01-01", periods=n_rows, freq=step)})
    names = " ".join(encode(X).names)
    assert [cycle for cycle in ("hour", "Mon", "season") if cycle in names] == cycles


def test_office_hours_and_weekends_can_be_learned(encode):
    y = 3.0 * ((HOURS.hour >= 9) & (HOURS.hour < 17)) + 2 * (HOURS.day_of_week >= 5)
    fitted = encode(pd.DataFrame({"x": HOURS[:1500]}))
    assert_array_equal(fitted["x=Sat"], HOURS[:1500].day_of_week == 5)
    trees = ExtraTreesRegressor(5, random_state=0).fit(fitted.matrix, y[:1500])
    assert trees.score(fitted(pd.DataFrame({"x": HOURS[1500:]})), y[1500:]) > 0.99


def test_without_a_trend_a_far_date_stays_within_the_training_range(encode, frame):
    fitted = encode(pd.DataFrame({"x": HOURS}), np.sin(np.arange(len(HOURS)) / 100))
    far = fitted(frame(x=[datetime(2700, 1, 1), datetime(1700, 1, 1)]))
    assert far[:, 0].tolist() == [fitted["x: days"].max(), 0]


def test_the_time_between_two_dates_is_a_column(encode, frame):
    X = frame(start=["2024-01-01", "2024-03-01"], end=["2024-01-03 12:00", None])
    fitted = encode(X)
    assert_allclose(fitted["end: days since start"], [2.5, NAN])
    assert_array_equal(fitted(X), fitted.matrix)


def test_zero_is_no_date_and_no_time(read):
    """Exports write it for a blank, and MAPIE tries a model on a row of zeros."""
    assert_array_equal(read(["0", "1970-01-02", "1970-01-03"]), [np.nan, 86400, 172800])
    assert_array_equal(read(["1970-01-02"], [0.0]), [np.nan])
    assert_array_equal(read(["01:30:00"], [0]), [0])
    with pytest.raises(ValueError, match="not a date"):
        read(["1970-01-02"], [0, *[86400] * 6])


def test_zero_is_a_blank_only_among_dates(read, kind):
    dates = ["2024-01-13", "2024-01-14", "2024-01-15"]
    assert_array_equal(read(["0", "0.0", "2024"]), [0, 0, 2024])
    assert kind(["0"] * 50 + ["a", "b"]) == "category"
    with pytest.warns(UserWarning, match="'2' in row 1"):
        assert np.isnan(read(["0", "2", *dates])[:2]).all()
