"""The parts of a graph that read strings and time zones, against Python's own."""

from functools import partial
from unicodedata import normalize

import numpy as np
import onnxruntime
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from skrobust._export.dates import stamp_seconds
from skrobust._export.graph import STRING, Graph
from skrobust._export.numbers import numbers_in
from skrobust._export.strings import (
    as_levels,
    keys_of,
    per_distinct,
    plain,
    tidied,
)
from skrobust._export.text import text_scores
from skrobust._export.zones import on_the_clocks
from skrobust._table.encode.text import BUCKETS, TextScores
from skrobust._table.parse import stamps
from skrobust._table.parse.cells import BLANKS, Column
from skrobust._table.parse.labels import LabelFormat
from skrobust._table.parse.numbers import NumberFormat
from skrobust._table.parse.zones import LOOK_UP_RANGE, wall_clock


def compiled(function, dtype, shape=("rows",)):
    graph = Graph(["x"])
    graph.output("y", function(graph.input("x", dtype, ["rows"])), shape)
    session = onnxruntime.InferenceSession(graph.to_model().SerializeToString())
    return lambda cells: session.run(None, {"x": np.array(cells, dtype)})[0]


def labels(cells):
    return LabelFormat("text", 0).read(Column("x", np.array(cells, dtype=object)))


CELLS = st.lists(
    st.one_of(
        st.text(),
        st.text("0017.- \t"),
        st.text("ab ß İǅ_,\n\xa0\u2003\u200b\ufeff雪🌲"),
        st.sampled_from([*sorted(BLANKS), " NA ", "na", "tRUe", " False", "1e3"]),
    ).map(lambda text: normalize("NFC", text)),
    min_size=1,
)
AROUND_A_WORD = [letter * n for letter in "aé" for n in (1, 2, 3, 4, 5, 257)]


@pytest.fixture(scope="module")
def keys():
    return compiled(
        lambda x: keys_of(as_levels(plain(tidied(x), keeps_spaces=False))), STRING
    )


@given(cells=CELLS)
@example(cells=[""])
@example(cells=["\uff76\uff9e", "\uff10\uff17", "T RUE", "1 000", "\u22125"])
@example(cells=["b'Elm'", "b''", "-0.0", "2014-10-13", "x" * 600, "Y" * 700, "é" * 501])
@example(cells=AROUND_A_WORD)
@example(cells=[normalize("NFD", "Việt, Zürich, 서울, がぎ"), "\u212b", "a \u0301"])
@example(cells=["0", "00", "-0.0", "007.50", "10.", "100", ".5", "0" * 32, "0" * 33])
@example(cells=[f"store {n % 300}" for n in range(700)])
def test_keys_are_those_of_the_reader(keys, cells):
    assert_array_equal(keys(cells), labels(cells).row_keys)
    # Alone, a cell that looks tidy is not edited.
    assert_array_equal([keys([cell])[0] for cell in cells[:20]], keys(cells)[:20])


@pytest.fixture(scope="module")
def scorers():
    rng = np.random.default_rng(0)
    idf = rng.random(BUCKETS, np.float32) * (rng.random(BUCKETS) < 0.8)
    scores = TextScores(idf, rng.standard_normal((BUCKETS, 2), np.float32))
    return scores, compiled(
        lambda x: per_distinct(tidied(x), lambda texts: text_scores(scores, texts)),
        STRING,
        ["rows", 2],
    )


@given(cells=CELLS)
@example(cells=[""])
@example(cells=["!"])
@example(cells=["the cat and THE hat", "Straße " * 40, "a  b " * 4999 + "last words"])
def test_text_scores_are_those_of_the_encoder(scorers, cells):
    scores, exported = scorers
    assert_allclose(exported(cells), scores.transform(labels(cells)), atol=1e-5)


@pytest.mark.parametrize(
    "zone", ["Australia/Lord_Howe", "Africa/Casablanca", "Etc/GMT+3", "UTC-03:30"]
)
def test_clocks_are_those_of_the_zone(zone):
    rng = np.random.default_rng(0)
    spring = np.datetime64("2024-04-06", "s").astype(float) + np.arange(0, 2e5, 450)
    seconds = np.r_[spring, rng.uniform(-1e9, 5e9, 3000), rng.uniform(0, 3e11, 3000)]
    seconds[-1] = np.nan
    clocks = compiled(lambda x: on_the_clocks(x, zone, LOOK_UP_RANGE[0]), float)
    assert_array_equal(clocks(seconds), wall_clock(seconds, zone))


PIECES = [
    *"00112345.,-+ ()'$>#/",
    "000",
    "km",
    "KM",
    "m",
    "k",
    " Mio",
    "e3",
    "s",
    "RM",
    "\uff17",
]
FORMATS = [
    NumberFormat(".", ("#", ">#", "# km", "$#", "#-#", "(#, #)", "# m²", "rm")),
    NumberFormat(",", ("#", "#.#", "#/#", "#,#", "##", "rm#", "# km")),
    NumberFormat(".", ("rm#",), "k m", unit="k", largest_in_unit=300.0),
]


@pytest.fixture(scope="module", params=FORMATS)
def readers(request):
    def read(x):
        return per_distinct(tidied(x), partial(numbers_in, request.param))

    return request.param, compiled(read, STRING, ["rows", len(request.param.blank)])


@given(
    st.lists(st.lists(st.sampled_from(PIECES), max_size=6).map("".join), min_size=40)
)
@example(
    [
        "-$1,234.5",
        "($3)",
        "5 KMS.",
        "50 m2",
        "(1.5, -2)",
        "1.234,5",
        "N/A",
        "-",
        "true",
        "12,34,567",
    ]
)
def test_numbers_are_those_of_the_reader(readers, cells):
    found, exported = readers
    wanted = found.read_text(Column("x", np.array(cells, dtype=object)))
    assert_allclose(exported(cells), wanted, 1e-14)


@pytest.mark.parametrize("stamp", [*stamps.COUNTS, *stamps.DIGITS])
def test_stamps_are_those_of_the_reader(stamp):
    rng = np.random.default_rng(0)
    digits = 20240229235959 // 10 ** np.arange(0, 12, 2)
    numbers = np.r_[
        0, np.nan, -5, 1e300, 20230229, digits, 10 ** rng.uniform(3, 19, 3000)
    ]
    exported = compiled(lambda x: stamp_seconds(x, stamp), float)
    with np.errstate(over="ignore"):
        wanted = stamps.stamp_seconds(numbers, stamp)
    assert np.isfinite(wanted).any()
    assert_array_equal(exported(numbers), wanted)
