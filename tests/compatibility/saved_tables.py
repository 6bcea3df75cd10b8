"""The tables behind `format_*/columns`: every kind of column, in every spelling.

Saved files record what these very cells gave, so a table never changes once it has
been saved. Add another.
"""

from datetime import UTC, date, datetime, time, timedelta, timezone
from decimal import Decimal
from typing import NamedTuple
from zlib import crc32
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import polars as pl

N_ROWS = 150


class Column(NamedTuple):
    """Cells to draw the training rows from, and four ways in which new ones come.

    `text` stands in for any of the last three that is missing.
    """

    training: object
    text: list
    objects: list | None = None
    pandas: pd.Series | None = None
    polars: pl.Series | None = None


class Table(NamedTuple):
    """Columns, the kind of y, what holds the training rows, and the parameters."""

    columns: dict
    target: str = "number"
    container: str = "pandas"
    parameters: dict | None = None
    is_weighted: bool = False


def cells(text):
    return text.split("|")


def dates(texts, zone=None, unit="us"):
    """Return a pandas column of moments, which are written in UTC if it has a zone."""
    series = pd.Series(np.array(texts, f"M8[{unit}]"))
    return series.dt.tz_localize("UTC").dt.tz_convert(zone) if zone else series


def polars_dates(texts, zone=None, unit="us"):
    series = pl.Series(np.array(texts, f"M8[{unit}]"))
    if zone:
        return series.dt.replace_time_zone("UTC").dt.convert_time_zone(zone)
    return series


# Blanks in any column, and those that are blanks only among numbers, dates and times.
BLANKS = [None, *cells(r"| |?|NA|N/A|n/a|#N/A|<NA>|NaN|nan|NaT|NULL|null|None|\N| NA ")]
MARKERS = cells(
    "-|--|\u2010|\u2013|\u2014|\u2015|\u2212|??|.|...|*|_|/|-/-|#DIV/0!|#VALUE!|#NAME?"
    "|#NUM|###|-nan|+NaN|NAN|na|n.a.|N.D.|n/d|nd|<na>|nat|Null|(null)|none|NIL|(blank)"
    "|empty|Missing|unknown|(Unknown)|undefined|not available|Not Applicable|no data"
    "|0000-00-00|0000-00-00 00:00:00|\ufeff"
)

# Numbers

ANY_MARK = cells(
    "7|-3|+4|007|1.5|1.234|10,7|.5|5.|,25|1 000|1'200|1,234.5|1.234,5|1,234,567"
    "|1.234.567|12,34,567|1e3|2.5E-2|1,5e3|1_000|true|FALSE| 8 |\ufeff9\u200b"
    f"|\u0661\u0662|\uff11\uff12|0.{'3' * 70}|(6)|?"
)
WITH_POINT = cells(
    "1,234|1.234|1,234.5|12,345,678.25|12,34,567.5|1,00,000|1 234.5|1'234.5|.5|5.|12"
    "|1.5e3|1,234e-2|True|\uff11\uff0c\uff12\uff13\uff14\uff0e\uff15|"
)
WITH_COMMA = cells(
    "1,234|1.234|1.234,5|12.345.678,25|1 234,5|1'234,5|1\xa0234,5|,5|12|1,5e3|-0,25"
    "|(1,5)|false|-"
)
NUMBER_OBJECTS = [1, 2.5, 1.234, Decimal("1.234"), np.float32(0.1), np.int8(-3), True]
NUMBER_OBJECTS += [np.False_, "12", b"13", 1e-7, 1e22, None, np.nan, pd.NA, pd.NaT]
FLOATS = [1.234, -2.5, None, 1e6]


def number(training, text):
    typed = pd.Series(FLOATS, dtype=float), pl.Series(FLOATS)
    return Column(training, text, NUMBER_OBJECTS, *typed)


def written(training, text):
    """Return a column of text whose new rows begin with the training cells."""
    return Column(cells(training), cells(f"{training}|{text}"))


NUMBERS = {
    "no mark": number(cells("1|2|30|400"), ANY_MARK),
    "three decimals": number(cells("1.234|2.500|17.125"), ANY_MARK),
    "point": number(cells("1.5|2.25|1,234.5|?"), WITH_POINT),
    "comma": number(cells("1,5|2,25|1.234,5|?"), WITH_COMMA),
    "commas between thousands": number(cells("1,234,567|2,500|17"), WITH_POINT),
    "points between thousands": number(cells("1.234.567|2.500|17"), WITH_COMMA),
    "numbers among text": number([1.5, 2, "3,25", "1.000,5", None], WITH_COMMA),
    "lakhs": written("12,34,567|1,00,000|950", "1,23,45,678.5|1,234"),
    "spaces": written(
        "2 000|13 500 000|950", "2\xa0000|2\u202f000|2\u2009000,5|2  000"
    ),
    "apostrophes": written("1'200.50|13'500|950", "1\u2019200\u2019000.25"),
    "signs": written(
        "-9.7|\u22129.6|(9.5)|9.4-|+9.3",
        "\u20139.2|\uff0d9.1|\uff0b9|- 8.9|(1,234.5)|1,234-|-0|-1e-2",
    ),
    "dollars": number(
        cells("$10,300.00|$5|-$7.25|12"),
        cells("$ 8|-$9.50|$-9.25|($1,200.00)|$(3.50)|$4.75-|6$|7.5 $|$1,234|$.99|3"),
    ),
    "dollars with no mark": written("$1,234|$5|$12,000", "$1.234|$1,5|$2.50|1.234"),
    "pounds with no mark": written("£1,234|£5", "£1.234"),
    "yen with no mark": written("¥1,234|¥5", "\uffe51,500|¥1.234"),
    "rupees with no mark": written("₹1,234|₹5", "₹1,23,456|₹1.234"),
    "euros": number(
        cells("1.234,50 €|5 €|17,25 €"), cells("€3,5|1.234 €|1,234€|(2,50 €)|(2,5) €|4")
    ),
    "percent": written("12%|7%|100%", "12 %|1,234%|1.234%|2,5%|-3.5%|(4)%|5\uff05|6"),
    "percent with a comma": written("12,5 %|7 %|0", "1,234%|1.234%"),
    "kilometres": number(
        cells("186005 km|12.5 km|40 km|41 km|0|7"),
        cells("5km|6 KM|7 km.|1,234 km|1.234 km|-2 km|1e3 km|8|N/A"),
    ),
    "plural": written("1 year|2 years|15 Years", "3 YEARS|4 year.|2,5 years"),
    "short plural": written("1 lb|2 lbs|15 lbs.", "3 LBS"),
    "hours": written("1 hr|2 hrs", "3.5 HRS"),
    "years": written("1 yr|2 yrs", "3 yrs."),
    "double s": written("1 glass|2 glass", "3 GLASS"),
    "thousands of dollars": written("$1.2k|$30k|$7K", "$ 2.5 k|-$4k|($5k)|9"),
    "remark": number(
        cells("2.0|2.0 Turbo|1.6|3.5 Turbo|?"),
        cells("2.5|2.5 Turbo|3 TURBO|1.8turbo|2 Turbos|1,200 turbo.||true"),
    ),
    "remark with a comma": written("2,0|1,6 TDI|1,9 TDI|1,4", "2 tdi|1.200"),
    "markers": Column(cells("1.5|2.5|4|unknown|-"), ["3", *BLANKS, *MARKERS]),
    "no blank in training": Column(cells("1|2|4"), ["3", None, "?", "missing"]),
    "constant": written("5", "6|"),
    "booleans": Column(
        cells("true|False|TRUE|"),
        cells("True|false|FALSE|tRuE|1|0|0.5|?"),
        [True, False, None, np.True_],
        pd.Series([True, None, False], dtype="boolean"),
        pl.Series([True, None, False]),
    ),
    "blank text": number(
        cells("|?|-"),
        [*ANY_MARK, *cells("1,234|5 km|$5|Oslo|2024-01-31|3rd|--1|1,2,3")],
    ),
    "blank floats": number(
        pd.Series([np.nan]), cells("1.5|2,5|Oslo|1.2.3|" + "x" * 70)
    ),
    "blank objects": number([None], cells("2|elm|")),
}

CURRENCIES = cells(
    "USD|EUR|GBP|CHF|JPY|CNY|INR|CAD|AUD|BRL|MXN|SEK|NOK|DKK|PLN|CZK|RUB|ZAR|Rs|Rs.|Rp"
    "|Rp.|kr|kr.|zł|R$|US$|¢|¤|₩|₽|₺|฿"
)
SUFFIXES = cells(
    'k|M|bn|million|lakh|crore|‰|m²|m2|cm3|°|°C|"|µg|km/h|/kg|sq. ft|kWh|GB|min|days'
    "|rooms|bhp|円|€/m²"
)
UNITS = {
    f"before {unit}": written(
        f"{unit} 1'200|{unit}5.5", f"-{unit} 3|4 {unit}|{unit} (6)"
    )
    for unit in CURRENCIES
} | {
    f"after {unit}": written(f"12 {unit}|5.5{unit}", f"-3 {unit}|1,200 {unit}|6")
    for unit in SUFFIXES
}

PANDAS_NUMBERS = {
    str(series.dtype): Column(series, ANY_MARK, NUMBER_OBJECTS, series)
    for series in [
        pd.Series([0.1, -2.5, np.nan, 1e6]),
        pd.Series([0.1, -2.5, np.nan], dtype="float32"),
        pd.Series([1, -2, 2**53 + 1]),
        pd.Series([0, 7, 255], dtype="uint8"),
        pd.Series([True, False]),
        pd.Series([1, None, 3], dtype="Int64"),
        pd.Series([0.1, None, 3], dtype="Float32"),
        pd.Series([True, None, False], dtype="boolean"),
        pd.Series([1, None, 3], dtype="int32[pyarrow]"),
        pd.Series([Decimal("1.234"), None, Decimal(5)], dtype=object),
    ]
}
POLARS_NUMBERS = {
    name: Column(series, ANY_MARK, polars=series)
    for name, series in {
        "float": pl.Series([0.1, None, np.nan, 4.0], dtype=pl.Float32),
        "integer": pl.Series([1, None, 255], dtype=pl.UInt8),
        "boolean": pl.Series([True, None, False]),
        "decimal": pl.Series([Decimal("1.234"), None], dtype=pl.Decimal(9, 3)),
        "null": pl.Series([None, None]),
    }.items()
}
PLAIN_NUMBERS = {
    "a": number([0.5, 0.0, -1.25, 3.0, 0.0, np.nan, 7.5], ANY_MARK),
    "b": number([n / 7 for n in range(N_ROWS)], ANY_MARK[::-1]),
    "c": Column(
        [0, 0, 1, 2], cells("0|1|true"), None, pd.Series([0, 2]), pl.Series([0, 2])
    ),
}

# Dates

# These are read whatever the column's order.
ANY_ORDER = cells(
    "2014-10-13|2014-10-13T18:30|2014-10-13 18:30:15.250|2014-10-13T18|20141013"
    "|20141013T183000|20141013_1830|20141013 18:30|2014-W42-1|2014/10/13|2014.10.3"
    "|2014-1-3|2014年10月13日|2014/10/13T06:05|13 Oct 2014|13-OCT-2014|13Oct2014"
    "|Oct. 13, 2014|October 13th, 2014 6:30 PM|1st of Sept 2014 at 6 a.m."
    "|Monday, 13 October 2014|Tues 2nd December 2014 12:05 AM|Wed, 3rd Dec 2014 6.30pm"
    "|Thu Oct 16 18:30:15 2014|Oct 13 14|2014 Oct 13|2014-10-13 24:00"
    "|2014-10-13 6:30:15,5 pm|2014-10|2014/3|10/2014|3-2014|Oct 2014|October, 2014"
    "|2014-Oct|2014Q4|2014-q1|Q2 2014|Q3/2014|1899-12-31|2100-02-28|0|0.0|"
)
MONTHS = cells(
    "January|February|March|April|May|June|July|August|September|October|November"
    "|December"
)
WEEKDAYS = cells("Monday|Tuesday|Wednesday|Thurs|Thursday|Fri|Saturday|Sat|Sunday|Sun")
WITH_ZONES = cells(
    "2024-01-15T12:00Z|2024-07-15T12:00:00+02:00|2024-07-15 12:00-0330"
    "|20240715T120000+09|2024-07-15 12:00|2024-03-31T00:59:59Z|2024-03-31T01:00Z"
    "|2023-10-29T00:30Z|2023-10-29T01:30Z|1960-07-01T12:00Z|2024-07-15"
    "|Mon, 15 Jul 2024 12:00:00 GMT|15 Jul 2024 12:00 UTC|15 Jul 2024 12:00 z"
    "|15 Jul 2024 12:00 +0530|15 Jul 2024 12:00 GMT-3|15 Jul 2024 1:00 PM UTC+05:45|"
) + [
    f"15 Jul 2024 23:00 {zone}"
    for zone in cells("EST|EDT|CST|CDT|MST|MDT|PST|PDT|CET|CEST")
]
# Over a year, on every weekday and at many hours.
MOMENTS = [
    (datetime(2023, 1, 13) + n * timedelta(days=23, minutes=317)).isoformat()
    for n in range(30)
]
# Before, among and after those, and on both sides of a change of clocks.
NEW_MOMENTS = cells(
    "1960-07-01T12:00|2023-10-29T00:30|2023-10-29T01:30|2024-03-10T06:59:59"
    "|2024-03-10T07:00|2024-03-31T01:00|2024-07-15T23:30:15.123456789|2025-06-01|NaT"
)
DATE_OBJECTS = [
    date(2014, 10, 13),
    datetime(2014, 10, 14),
    datetime(2014, 10, 15, 6, 5),
]
DATE_OBJECTS += [pd.Timestamp("2014-10-16 18:30:15.25"), np.datetime64("2014-10-17")]
DATE_OBJECTS += [np.datetime64("2014-10-18T01:02:03", "ns"), "19 Oct 2014", 20141020]
DATE_OBJECTS += [0, None, np.nan, pd.NaT, np.datetime64("NaT", "s")]
ZONED_OBJECTS = [
    datetime(2024, 7, 15, tzinfo=UTC),
    datetime(2024, 7, 15, 12, tzinfo=ZoneInfo("Asia/Tokyo")),
    datetime(2024, 1, 15, 12, tzinfo=timezone(timedelta(hours=-3))),
    datetime(2024, 1, 15, 12),
    pd.Timestamp("2024-03-31 03:30", tz="Europe/Oslo"),
    None,
]


def spelled(pattern):
    return [datetime.fromisoformat(moment).strftime(pattern) for moment in MOMENTS]


def naive(training, text, unit="us"):
    typed = dates(NEW_MOMENTS, unit=unit), polars_dates(NEW_MOMENTS, unit=unit)
    return Column(training, text, DATE_OBJECTS, *typed)


def zoned(training, later_zone="Asia/Tokyo"):
    typed = dates(NEW_MOMENTS, later_zone), polars_dates(NEW_MOMENTS, later_zone)
    return Column(training, WITH_ZONES, ZONED_OBJECTS, *typed)


# Ends that are far apart keep the trend from hiding a new cell.
ENDS = ["1890-01-01 01:00", "2110-06-05"]
DATES = {
    "any order": naive([*ENDS, *MOMENTS, ""], [*ANY_ORDER, "05/05/2014"]),
    "day first": naive(
        [*ENDS, "13/10/2014", "01/02/2014 18:30"],
        cells(
            "01/02/2014|1/2/14|01-02-2014|01.02.2014|01.02.14|1 2 2014|31/12/68"
            "|01/01/69|29/02/00|1.2.2014 6:30 PM|13-Oct-14|2014/01/02|Feb 1, 2014"
        )
        + ANY_ORDER,
        "ns",
    ),
    "month first": naive(
        [*ENDS, "10/13/14", "01/02/2014 6:30 PM"],
        cells("01/02/2014|1/2/14|01-02-14|12/31/68|01/01/69|2014/01/02|1 Feb 2014")
        + ANY_ORDER,
        "ms",
    ),
    "year first": naive(
        [*ENDS, "98/10/13", "99/01/02"],
        cells("01/02/03|14-10-13|14.10.13|68/12/31|14 Oct 13|2014/01/02|13 Oct 2014"),
    ),
    "year last by its spread": written("25/12/14|13/01/15|30/06/14", "01/02/15"),
    "names": Column(
        cells("13 Jan 2014|October 2nd, 2015|Dec 2015"),
        [f"9 {month[:n]} 2015" for month in MONTHS for n in (3, 4, 9)]
        + [f"{day} 9 June 2014" for day in WEEKDAYS],
    ),
    "months": written("2014-10|2015-03|2016-01", "Nov 2014|2015-06-15 12:00"),
    "quarters": written("2014Q1|2014Q4|2015Q3", "Q2 2015|2015-05"),
    "markers": Column(cells("2014-10-13|2014-12-02|0|-"), ["0", *BLANKS, *MARKERS]),
    "one day": written("2014-10-13", "2014-10-12|2014-10-20 06:00|"),
    "hours of a day": written("2014-10-13 06:00|2014-10-13 18:00", "2014-10-13 09:00"),
    "few days": written("2014-10-13 06:00|2014-10-16 18:00", "2014-10-14 09:00|"),
    "two weekdays": written("2014-10-13|2014-10-21|2014-10-27", "2014-10-15|"),
    "Mondays": written("2014-10-13|2014-10-20|2015-11-02", "2015-01-01|"),
    "Januaries": written("2014-01-01|2015-01-01|2016-01-01", "2015-07-01|"),
    "objects": naive(DATE_OBJECTS, ANY_ORDER),
    "in UTC": zoned([f"{moment}Z" for moment in MOMENTS]),
    "commonest offset": zoned(
        [f"{moment}+0{1 + (n % 3 > 0)}:00" for n, moment in enumerate(MOMENTS)]
    ),
    "half an hour behind": zoned([f"{moment}-03:30" for moment in MOMENTS], "UTC"),
    "day first in a zone": zoned(spelled("%d/%m/%Y %H:%M EST")),
    "zoned objects": zoned(ZONED_OBJECTS),
}

# Durations and times of day

CLOCKS = cells(
    "18:30|6:05|06:05:09|23:59:59.5|23:59:59,25|6:30 PM|6:30pm|6 am|12 AM|12:15 p.m."
    "|6.30 pm|6.30.15 a.m.|00:00|24:00|36:15|1h 30m|0|0.0|"
)
SPANS = cells(
    "1 days 02:00:00|1 day, 2:00:00|-1 days +23:00:00|-1 day, 23:00:00|36:15:00|90:30"
    "|0 days 00:00:01.500000|-01:30:00|+01:30|1h 30m|1h30m15s|-1h 30m|1.5 hours|90 min"
    "|2w 3d|1 week, 2 days|2 weeks|1 hr 5 mins|2 hrs 1 minute|1 hour 2 minutes|5 sec"
    "|6 secs|1 second|2 Seconds|250ms|7 us|8µs|PT1H30M|P1DT2H|P2W|-PT0.5S|pt45s|6:30 PM"
    "|0|"
)
DELTAS = [timedelta(hours=1.5), timedelta(-1, 5), timedelta(2, 0, 250), None]
TIMES = [time(6, 30), time(0), time(23, 59, 59, 500_000), None]
SPAN_OBJECTS = [
    *DELTAS,
    pd.Timedelta(hours=50),
    np.timedelta64(90, "m"),
    0,
    "2h",
    pd.NaT,
]


def span(training, unit="us"):
    typed = pd.Series(DELTAS, dtype=f"m8[{unit}]"), pl.Series(DELTAS, dtype=pl.Duration)
    return Column(training, SPANS, SPAN_OBJECTS, *typed)


def clock(training):
    return Column(training, CLOCKS, TIMES, pd.Series(DELTAS), pl.Series(TIMES))


DURATIONS = {
    "hours and minutes": clock(cells("18:30|06:05|24:00|")),
    "with seconds": clock(cells("18:30:15|06:05:00|00:00:01")),
    "halves of the day": clock(cells("6:30 PM|11 am|12:00:30 AM")),
    "time objects": clock(TIMES),
    "past a day": span(cells("36:15:00|01:00:00|0")),
    "days and a clock": span(cells("1 days 02:00:00|0 days 00:30:00|NaT"), "ns"),
    "mixed units": span(cells("90 min|2 h|1h 30m")),
    "ISO": span(cells("PT1H30M|P1D|PT45S")),
    "timedelta objects": span(SPAN_OBJECTS),
    "markers": Column(cells("1h 5m|2h|-"), ["3h", *BLANKS, *MARKERS]),
}

PANDAS_TIMES = {
    "seconds": naive(dates([*MOMENTS, "NaT"], unit="s"), ANY_ORDER, "ms"),
    "nanoseconds": naive(dates(MOMENTS, unit="ns"), ANY_ORDER, "ns"),
    "wait": span(pd.Series(DELTAS, dtype="m8[ns]")),
    "Oslo": zoned(dates([*MOMENTS, "NaT"], "Europe/Oslo")),
    "New York": zoned(dates(MOMENTS, "America/New_York"), "America/New_York"),
    "Lord Howe": zoned(dates(MOMENTS, "Australia/Lord_Howe"), "UTC"),
    "UTC": zoned(dates(MOMENTS, "UTC"), "Europe/Oslo"),
    "offset": zoned(dates(MOMENTS, timezone(timedelta(hours=5.75)))),
    "no date": naive(dates(["NaT"]), ANY_ORDER),
}
RARER_DTYPES = {
    "naive cells for a zone": naive(dates(MOMENTS, "Europe/Oslo"), ANY_ORDER),
    "offset dtype for a zone": zoned(dates(MOMENTS, "Europe/Oslo"))._replace(
        pandas=dates(NEW_MOMENTS, timezone(timedelta(hours=-3)))
    ),
    "Arrow dates": Column(
        series := dates([*MOMENTS, "NaT"]).astype("timestamp[us][pyarrow]"),
        ANY_ORDER,
        pandas=series,
    ),
    "Arrow days": Column(
        series := pd.Series(
            [date(2014, 10, 13), None, date(2016, 2, 29)], dtype="date32[pyarrow]"
        ),
        ANY_ORDER,
        pandas=series,
    ),
    "periods": Column(
        series := dates([*MOMENTS, "NaT"]).dt.to_period("M"), ANY_ORDER, pandas=series
    ),
}
DAYS = polars_dates([*MOMENTS, "NaT"]).cast(pl.Date)
POLARS_TIMES = {
    "date": Column(DAYS, ANY_ORDER, polars=DAYS),
    "datetime": naive(polars_dates([*MOMENTS, "NaT"], unit="ms"), ANY_ORDER, "ns"),
    "zoned": zoned(polars_dates(MOMENTS, "America/New_York")),
    "duration": span(pl.Series(DELTAS, dtype=pl.Duration("ms"))),
    "time": clock(pl.Series(TIMES)),
}

# Categories, text and IDs

CODES = cells(
    "7|07|7.0|7.|007.00|-7|-07.0|+7|7.50|7.5|0|-0|0.0|1|true|False|12|1e1|99|"
)
CODE_OBJECTS = [7, 7.0, "07", np.int8(12), Decimal("7.50"), True, False, b"7", 99, None]


def codes(training):
    typed = pd.Series([7, 12, np.nan, 0, 1, 99]), pl.Series([7, 12, None, 0, 1, 99])
    return Column(training, CODES, CODE_OBJECTS, *typed)


def levels(training, text):
    typed = pd.Series(text, dtype="category"), pl.Series(text, dtype=pl.Categorical)
    return Column(training, text, None, *typed)


TREES = [*cells("elm|fir|oak|Elm| elm|ash|"), None]
# A saved model holds the whole name of each of these levels.
FEW_LEVELS = {
    "size": Column([n / 4 for n in range(60)], cells("1.5|20|-3")),
    "one level": levels(["elm"], TREES),
    "two levels": levels(cells("yes|no|no"), cells("yes|no|Yes|maybe|")),
    "level or blank": levels(["elm", None], TREES),
    "rare level": levels([*["elm", "fir"] * 74, "oak"], TREES),
    "blanks": levels(cells("elm|fir|?|NULL|-|unknown|none"), BLANKS + MARKERS),
    "case and space": levels(
        cells("Oslo|oslo|OSLO|New York|NewYork| Lima "),
        cells(
            "Oslo|oslo|OSLO|oSLO| Oslo\t|New  York|New\xa0York|New\nYork|new york"
            "|NewYork|Lima|\ufeffLima|Lima\u200b|\u200e Lima \u200f|Li\u200bma"
        ),
    ),
    "Unicode": levels(
        cells("Malmö|Malmo|cafe\u0301|Straße|STRASSE|東京|\uff21|A|\ufb01r|🌲|\u0130"),
        cells(
            "Malmö|Malmo\u0308|Malmo|café|cafe\u0301|cafe|Straße|Strasse|STRASSE|東京|京都"
            "|\uff21|A|a|\ufb01r|fir|🌲|\u0130|i"
        ),
    ),
    "ranges": written("18-29|30-44|45+|<18", "18 - 29|18\u201329|60+"),
    "ranks": written("1st|2nd|3rd|4th", "5th|3|3RD"),
    "letters and digits": written("A11|A12|B7|A011", "a11|A13"),
    "days without a year": written("04-May|11-Jun|25-Dec", "4-May"),
    "versions": written("1.2.10|1.2.11|2.0.1", "1.2.1"),
    "words after numbers": written("2 doors|4 wheels|3 seats|5 gears", "2 door|2"),
    "true among words": written("true|False|maybe", "TRUE|1|1.0|0|false|Maybe"),
    "24 levels": levels([f"L{n}" for n in range(24)], cells("L0|L9|L23|L24|")),
    "declared integers": codes(pd.Series([7, 12, 0, 1, -7])),
    "declared floats": codes(pd.Series([7.0, 7.5, np.nan, 12.0])),
    "declared text": codes(cells("07|7.50|+7|-0|1e1|12")),
    "declared booleans": codes(pd.Series([True, False])),
    "category of integers": codes(pd.Series([7, 12, None, 1], dtype="category")),
    "ordered category": levels(
        pd.Series(cells("oak|elm|fir"), dtype=pd.CategoricalDtype(TREES[:4], True)),
        TREES,
    ),
    "string dtype": levels(pd.Series(["elm", None, "fir"], dtype="string"), TREES),
}

STORES = [f"S{n}" for n in range(40)] + ["S1", "S2", "S3", None] * 6
NEW_STORES = [*STORES[:40], *cells("s1| S2 |S40|?"), None]
LONG = "a level whose name is too long to be saved whole, "
MANY_LEVELS = {
    "store": levels(STORES, NEW_STORES),
    "25 levels": levels([f"L{n}" for n in range(25)], [f"L{n}" for n in range(26)]),
    "over 24 common levels": levels(
        [f"C{n % 30}" for n in range(N_ROWS)], [f"C{n}" for n in range(31)]
    ),
    "no common level": levels(
        [f"R{n % 50}" for n in range(N_ROWS)], cells("R0|R17|R49|R50|")
    ),
    "declared postcodes": Column(
        pd.Series([*range(1000, 1060), *[1001] * 10]),
        cells("1000|01001|1002.0|1059|1060|"),
        [1000, 1001.0, "1002", None],
        pd.Series([1000.0, 1001.0, np.nan, 9.0]),
        pl.Series([1000, 1001, None, 9]),
    ),
    "rare spellings": levels(
        cells("Oslo|oslo|OSLO|Malmö|\uff21|A|07|true|") + STORES[:30],
        cells("Oslo|oslo|OSLO|oSLO| Oslo|Malmo\u0308|\uff21|A|a|7.0|1|NA"),
    ),
    "long levels": levels(
        [LONG + "one", LONG + "two", "é" * 129, "0" * 31 + "7", "0" * 32 + "7"],
        [LONG + "one", LONG + "two", LONG, "é" * 129, "é" * 128, "7", "0" * 32 + "7"],
    ),
    "named blank": levels(["blank", None, "elm"], ["blank", None, "Blank", "elm"]),
    "odd objects": Column(
        [
            b"elm",
            b"\xff",
            "a\ud800",
            date(2014, 10, 13),
            timedelta(hours=2),
            1.5,
            "fir",
        ],
        cells("elm|\ufffd|a?|2014-10-13|0 days 2:00:00|1.50|fir"),
        [
            b"elm",
            b"\xfe",
            "a\ud801",
            datetime(2014, 10, 13),
            pd.Timedelta(hours=2),
            1.5,
        ],
    ),
    "declared dates": Column(
        dates(["2014-10-13", "2014-10-14T06:00", "NaT"]),
        cells("2014-10-13|2014-10-14 06:00:00|13 Oct 2014|"),
        DATE_OBJECTS,
        dates(["2014-10-13", "2014-10-14T06:00", "NaT"], unit="ns"),
        polars_dates(["2014-10-13", "2014-10-14T06:00", "NaT"]),
    ),
}

ADJECTIVES = cells("Bright|quiet|small|große|café|ruined")
NOUNS = cells("house|flat|loft|Straße|barn")
SIGHTS = cells("lake|park|road|pier")
TITLES = [
    f"{ADJECTIVES[n % 6]} {NOUNS[n % 5]} by {SIGHTS[n // 30]}" for n in range(120)
]
NEW_TITLES = [
    *TITLES[:3],
    TITLES[50],
    *cells(
        "BRIGHT HOUSE by lake|  Bright  house by lake|quiet, quiet barn_loft!"
        "|brigth hous|GROSSE STRASSE|cafe\u0301 by pier|🌲 loft 42|nothing known|a|07"
        "|true|?|"
    ),
    # Pieces of words are read from 200 characters, and words from 20,000.
    "x" * 195 + " quiet house",
    "ß" * 99 + " quiet house",
    "x " * 9_997 + "quiet house",
    None,
]
TITLE = Column(
    TITLES + [TITLES[0], TITLES[1], None] * 8,
    NEW_TITLES,
    [b"quiet barn", "small \ud800 loft", 42, None],
)
PLACES = cells("東京の家|静かな庭|大阪の店|บ้านสวย|小さな窓")
IDS = [f"K{n:04}" for n in range(2 * N_ROWS)]
TEXT = {
    "title": TITLE,
    "all different": Column(
        [f"{NOUNS[n % 5]} number {n}" for n in range(2 * N_ROWS)],
        cells("house number 0|flat number 999|number|"),
    ),
    "no spaces": Column(
        [f"{PLACES[n % 5]}{PLACES[n // 5 % 5]}{n}" for n in range(2 * N_ROWS)],
        [*PLACES, "東京の家東京の家0", "京都"],
    ),
    "names of several words": levels(TITLES[:8], NEW_TITLES[:8]),
    "id": number(IDS, ["K0001", "K9999", "any text", None]),
    "id with blanks": Column([k if k[-1] > "1" else None for k in IDS], ["K0002", ""]),
    "coupon": Column([k if k[-1] < "3" else None for k in IDS], cells("K0001|K9999|")),
    "numeric id": written("|".join(map(str, range(100))), "1000"),
    "declared id": Column(IDS, cells("K0001|K0002|K9999|")),
}
# Each row comes twice, as after a join, and its ID with it.
JOINED = {
    "id": Column([IDS[n // 2] for n in range(2 * N_ROWS)], ["K0001", "new"]),
    "size": Column([n // 2 * 37 % 151 for n in range(2 * N_ROWS)], cells("1|70|")),
    "age": Column([n // 2 * 59 % 157 / 4 for n in range(2 * N_ROWS)], cells("3|20.5")),
}

SUPERVISED = {"size": FEW_LEVELS["size"], "store": MANY_LEVELS["store"]}
MIXED = SUPERVISED | {
    "price": NUMBERS["euros"],
    "engine": NUMBERS["remark"],
    "tree": FEW_LEVELS["level or blank"],
    "sold": DATES["day first"]._replace(text=cells("01/02/2014|2014-10-13|")),
    "opens": DURATIONS["hours and minutes"],
    "id": TEXT["id"],
}
INTEGER_CODES = {
    "size": PLAIN_NUMBERS["b"],
    "few": codes([7, 12, 0, 1]),
    "many": codes(list(range(40))),
}
POLARS_LEVELS = {
    "string": levels(pl.Series(["elm", None, "fir"]), TREES),
    "categorical": codes(pl.Series(["07", "12", None], dtype=pl.Categorical)),
    "enum": levels(pl.Series(["oak", "elm"], dtype=pl.Enum(TREES[:3])), TREES),
    "declared integers": codes(pl.Series([7, None, 12])),
    "comma": NUMBERS["comma"],
}


def declaring(columns, **table):
    names = [name for name in columns if name.startswith("declared")]
    return Table(columns, parameters={"categorical_features": names}, **table)


TABLES = {
    "numbers": Table(NUMBERS),
    "units": Table(UNITS),
    "dates": Table(DATES),
    "durations": Table(DURATIONS),
    "pandas_times": Table(PANDAS_TIMES),
    "pandas_dtypes": Table(PANDAS_NUMBERS | RARER_DTYPES),
    "polars_dtypes": declaring(
        POLARS_NUMBERS | POLARS_TIMES | POLARS_LEVELS, container="polars"
    ),
    "few_levels": declaring(FEW_LEVELS, target="3 classes"),
    "many_levels": declaring(MANY_LEVELS),
    "text": declaring(TEXT),
    "joined": Table(JOINED),
    "binary": Table(SUPERVISED, "2 classes"),
    "multiclass": Table(MIXED | {"title": TITLE}, "3 classes"),
    "many_classes": Table(SUPERVISED, "12 classes"),
    "multilabel": Table(SUPERVISED, "2 labels"),
    "multi_output": Table(MIXED | {"title": TITLE}, "2 outputs"),
    "many_outputs": Table(SUPERVISED, "11 outputs"),
    "weighted": Table(MIXED, is_weighted=True),
    "unscaled": Table(
        SUPERVISED | {"sold": MIXED["sold"]}, parameters={"standardize": False}
    ),
    "category_dtype_as_cells": Table(
        {
            "size": FEW_LEVELS["size"],
            "integers": number(pd.Series([7, 12, None], dtype="category"), ANY_MARK),
            "trees": FEW_LEVELS["ordered category"],
        },
        parameters={"categorical_features": None},
    ),
    "object_array": Table(MIXED, container="object array"),
    "string_array": Table(MIXED, container="string array"),
    "list_of_rows": Table(MIXED, container="list of rows"),
    "date_array": Table(
        {
            "first": naive(dates(MOMENTS), MOMENTS[:9]),
            "second": naive(dates(MOMENTS[::-1]), ANY_ORDER[:9]),
        },
        container="array",
        parameters={"activation": "tanh"},
    ),
    "codes_by_position": Table(
        INTEGER_CODES, container="array", parameters={"categorical_features": [1, 2]}
    ),
    "codes_by_mask": Table(
        INTEGER_CODES,
        container="numbered pandas",
        parameters={"categorical_features": [False, True, True]},
    ),
    "plain_numbers": Table(PLAIN_NUMBERS, container="typed pandas"),
    "sparse": Table(PLAIN_NUMBERS, container="sparse"),
}


def take(cells, places):
    if isinstance(cells, pd.Series):
        return cells.iloc[places].reset_index(drop=True)
    if isinstance(cells, pl.Series):
        return cells.gather(places)
    return [cells[place] for place in places]


def drawn(table, rows):
    """Return the cells and y of those `rows` out of twice `N_ROWS`.

    A column begins with each of its cells once, and goes on with random ones.
    RandomState never changes.
    """
    columns, signal = {}, np.zeros(2 * N_ROWS)
    for name, column in table.columns.items():
        rng, n_cells = np.random.RandomState(crc32(name.encode())), len(column.training)
        places = np.r_[:n_cells, rng.randint(n_cells, size=2 * N_ROWS - n_cells)]
        columns[name] = take(column.training, places[rows])
        signal += rng.randn(n_cells)[places]
    outputs = signal[:, None] + np.random.RandomState(0).randn(2 * N_ROWS, 11)
    ranks = outputs[:, 0].argsort().argsort() / len(outputs)
    y = {
        "number": outputs[:, 0],
        "2 outputs": outputs[:, :2] * [1, -100],
        "11 outputs": outputs,
        "2 classes": ranks > 0.6,
        "3 classes": np.array(["low", "mid", "high"])[(3 * ranks).astype(int)],
        "12 classes": (12 * ranks).astype(int),
        "2 labels": (outputs[:, :2] > np.median(signal)).astype(int),
    }[table.target]
    return columns, y[rows]


def new(table, form):
    """Return the new cells in one of their forms, repeated to the same length."""
    columns = {
        name: column.text if (cells := getattr(column, form)) is None else cells
        for name, column in table.columns.items()
    }
    rows = np.arange(max(map(len, columns.values())))
    return {name: take(cells, rows % len(cells)) for name, cells in columns.items()}
