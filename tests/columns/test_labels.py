import pickle
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pytest
from columns.reading import reader_of
from numpy.testing import assert_allclose, assert_array_equal

TREES = ["elm", "fir", "oak", "oak"] * 5
IDS = [f"C-{number:04}" for number in range(200)]


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def sentences(rng, n_rows, n_words=6):
    words = ["".join(rng.choice(list("abcdefghijklm"), 6)) for _ in range(300)]
    return [" ".join(row) for row in rng.choice(words, (n_rows, n_words))]


@pytest.mark.parametrize(
    "levels",
    [
        ["18-29", "30-44", "45-60", "> 60"],
        ["$0 - $24,999", "$50,000 - $99,999", "$150,000+"],
        ["A11", "A12", "A14"],
        ["001-A", "002-A"],
        ["4x4", "4x2"],
        ["1st", "2nd", "4th", "5th", "6th"],
        ["1Story", "2Story", "1.5Fin", "2.5Unf", "SLvl"],
        ["04-May", "02-Mar", ">5"],
        ["1.2.10", "1.3.11", "2.0.1"],
        ["May", "June", "Mon"],
        ["true", "false", "maybe"],
        ["+", "-"],
        ["Home Improvement", "Debt Consolidation"],
        ["328", "Camry", "Civic"],
    ],
)
def test_what_only_resembles_a_number_or_a_date_is_a_category(kind, levels):
    assert kind(levels * 4) == "category"


def test_a_new_level_lies_amid_the_known_ones(frame, encode):
    fitted = encode(frame(x=TREES))
    assert_array_equal(fitted["x=oak"], np.array(TREES) == "oak")
    assert_allclose(fitted(frame(x=["ash", None])), [fitted.matrix.mean(axis=0)] * 2)
    assert not fitted.encoder.uses_target


def test_two_levels_share_one_column(frame, encode):
    fitted = encode(frame(x=["no", "yes"]))
    assert sorted(fitted(frame(x=["no", "yes", "new"])).tolist()) == [[0], [0.5], [1]]


def test_spaces_and_accents_do_not_make_a_level(frame, encode):
    fitted = encode(frame(x=["Café noir", " Cafe\u0301  noir\xa0", "b", "c"] * 3))
    assert_array_equal(fitted["x=Café noir"], [1, 1, 0, 0] * 3)


@pytest.mark.parametrize("n_others", [0, 200], ids=["category", "text"])
def test_case_width_and_spaces_do_not_make_a_level(frame, encode, rng, n_others):
    fitted = encode(
        frame(x=["Park Side", "Elm", "Fir"] * 20 + sentences(rng, n_others))
    )
    later = ["Park Side", "PARK SIDE", "parkside", "\uff30\uff41\uff52\uff4b\u3000Side"]
    of_levels = ["words'" not in name for name in fitted.names]
    assert len(np.unique(fitted(frame(x=later))[:, of_levels], axis=0)) == 1
    assert not np.array_equal(*fitted(frame(x=["PARK SIDE", "new"]))[:, of_levels])


def test_two_spellings_stay_apart_if_both_are_frequent(frame, encode):
    fitted = encode(frame(x=["AA"] * 50 + ["aa"] * 12 + ["Bb"] * 50 + ["BB"] * 2))
    assert sorted(fitted.names) == ["x=AA", "x=Bb", "x=aa"]
    assert fitted["x=aa"].sum() == 12
    assert fitted["x=Bb"].sum() == 52
    assert_array_equal(fitted(frame(x=["Aa", "aa"])), fitted.matrix[[0, 50]])


@pytest.mark.parametrize(
    "codes",
    [["3.1", "3.10", "3.2"], [Decimal(10**17 + n) for n in range(3)]],
    ids=["sections", "decimals"],
)
def test_declared_codes_that_are_nearly_one_number_stay_apart(frame, encode, codes):
    fitted = encode(frame(x=codes), categorical_features=["x"])
    assert len(np.unique(fitted.matrix, axis=0)) == 3
    assert_array_equal(fitted(frame(x=codes[1:2])), fitted.matrix[1:2])


def test_an_ordered_dtype_keeps_its_rank(encode):
    order, cells = ["low", "mid", "high", "top"], ["top", "low", "mid"]
    polars = pl.DataFrame({"x": cells}, {"x": pl.Enum(order)})
    pandas = pd.DataFrame({"x": pd.Categorical(cells, order, ordered=True)})
    for X in pandas, polars:
        fitted = encode(X)
        later = fitted(pd.DataFrame({"x": ["HIGH", "low", "new", None]}))
        assert_array_equal(fitted["x: rank"], [3, 0, 1])
        assert_array_equal(later[:, -1], [2, 0, np.nan, np.nan])
    assert "x: rank" not in encode(pd.DataFrame({"x": pd.Categorical(cells)})).names


def test_every_blank_is_one_level(frame, encode):
    X = pd.DataFrame({"x": ["a", "none", None, np.nan, pd.NA, " ", "NA"]}, dtype=object)
    fitted = encode(X)
    assert fitted["x=blank"].tolist() == [0, 0, 1, 1, 1, 1, 1]
    for blank in np.nan, None:
        assert_array_equal(fitted(frame(x=[blank])), fitted.matrix[-1:])


def test_the_levels_of_a_dtype_do_not_matter(encode):
    fitted = encode(pd.DataFrame({"x": pd.Categorical(TREES)}))
    cells = ["fir", "oak"]
    for X in [
        pd.DataFrame({"x": pd.Categorical(cells, ["oak", "ash", "fir"])}),
        pd.DataFrame({"x": cells}),
        pl.DataFrame({"x": cells}, {"x": pl.Categorical}),
        pl.DataFrame({"x": cells}, {"x": pl.Enum(["oak", "fir"])}),
    ]:
        assert_array_equal(fitted(X), fitted.matrix[1:3])


def test_a_code_is_one_level_however_it_comes_back(frame, encode):
    fitted = encode(pd.DataFrame({"x": pd.Categorical([7, 70, 0])}))
    assert fitted.reader.kinds == ("category",)
    for cells in [7, 70, 0], [7.0, 70.0, 0.0], ["7", "70.0", "0"], ["07", " 70", "00"]:
        assert_array_equal(fitted(frame(x=cells)), fitted.matrix)


def test_long_integer_codes_stay_apart(frame, encode):
    fitted = encode(frame(x=[2**60, 2**60 + 1, 2**60 + 2]), categorical_features=["x"])
    assert len(fitted.names) == 3


def test_many_levels_are_encoded_by_their_mean_rank(frame, encode, rng):
    effects, stores = rng.normal(size=60), rng.integers(60, size=1000)
    y = effects[stores] + 0.1 * rng.normal(size=1000)
    fitted = encode(frame(x=stores), y, categorical_features=[0])
    assert fitted.encoder.uses_target
    assert np.corrcoef(fitted["x: mean y"], y)[0, 1] > 0.95
    wild = encode(
        frame(x=stores), np.where(y == y.max(), 1e12, y), categorical_features=[0]
    )
    assert_array_equal(wild.matrix, fitted.matrix)
    assert fitted(frame(x=[999]))[0, -2:].tolist() == [0, 0]


def test_a_level_s_mean_is_shrunk_and_weighted(frame, encode):
    X = frame(x=[f"L{row % 32}" for row in range(128)])
    weight = np.tile(np.r_[1.5, 0.5, np.ones(30)], 4)
    fitted = encode(X, np.arange(128) % 2, 1000 * weight)
    share = 62 / 128
    centred = -share / np.sqrt(share * (1 - share))
    assert_allclose(
        fitted(X)[0, -2:], [6 * centred / (6 + 5), np.log(7) / 4], rtol=1e-6
    )


def test_no_row_sees_the_targets_of_its_fold(frame, encode, rng):
    X = frame(code=rng.choice(IDS[:40], 300), words=sentences(rng, 300))
    y = rng.normal(size=300)
    shuffled = y.copy()
    shuffled[::5] = rng.permutation(y[::5])
    first, second = encode(X, y).matrix, encode(X, shuffled).matrix
    assert_allclose(first[::5], second[::5], atol=1e-6)
    assert not np.allclose(first[1::5], second[1::5])


@pytest.mark.parametrize(
    ("shape", "n_classes", "width"),
    [
        ((3000,), 2, 1),
        ((3000,), 3, 3),
        ((3000,), 2000, 10),
        ((3000, 3), 0, 3),
        ((3000, 40), 0, 10),
    ],
)
def test_the_width_is_bounded_for_any_target(encode, rng, shape, n_classes, width):
    y = rng.integers(n_classes, size=shape) if n_classes else rng.normal(size=shape)
    fitted = encode(rng.choice(IDS, (3000, 1)), y)
    assert fitted.matrix.shape == (3000, 24 + width + 1)


def test_free_text_is_learned_and_not_kept(frame, encode, rng):
    y = rng.integers(2, size=600)
    texts = [
        f"{t} {['shabby', 'luxury'][k]}"
        for t, k in zip(sentences(rng, 600), y, strict=True)
    ]
    texts[:9] = [texts[0]] * 9
    fitted = encode(frame(x=texts), y)
    assert fitted.reader.kinds == ("text",)
    assert np.corrcoef(fitted["x: words' class 1"], y)[0, 1] > 0.9
    cheap, blank, dear = fitted(frame(x=["so shaby", None, "LUXURIOUS"]))[:, -1]
    assert cheap < blank == 0 < dear
    saved = pickle.dumps((fitted.reader, fitted.encoder))
    assert not any(word.encode() in saved for word in texts[0].split())


def test_of_prose_with_numbers_only_a_common_form_is_kept(frame, encode):
    texts = [f"flat with {n} views" for n in range(200)] + ["ring Ann on 5550"] * 4
    fitted = encode(frame(x=texts), np.arange(204.0))
    assert fitted(frame(x=["Flat with 950 views"]))[0, -1] == 950
    assert b"ann" not in pickle.dumps((fitted.reader, fitted.encoder)).lower()


def test_a_word_at_the_end_of_a_long_cell_counts(encode, rng):
    y = rng.integers(2, size=100)
    ends = np.array([" shabby", " luxury"])[y]
    X = [[t + end] for t, end in zip(sentences(rng, 100, 1500), ends, strict=True)]
    fitted = encode(X, y)
    cheap, dear = fitted([[X[0][0][:-7] + end] for end in (" shabby", " luxury")])[
        :, -1
    ]
    assert cheap < dear


def test_texts_beyond_the_budget_are_scored_too(encode, rng, monkeypatch):
    monkeypatch.setattr("skrobust._table.encode.text._MOST_TEXTS", 150)
    y = rng.integers(2, size=400)
    X = [
        [f"{t} {['shabby', 'luxury'][k]}"]
        for t, k in zip(sentences(rng, 400), y, strict=True)
    ]
    assert np.corrcoef(encode(X, y).matrix[:, -1], y)[0, 1] > 0.8


@pytest.mark.parametrize("copies", [1, 3])
def test_an_id_is_ignored_also_after_a_bad_join(frame, encode, rng, copies):
    size = np.repeat(rng.normal(size=200), copies)
    fitted = encode(frame(id=np.repeat(IDS, copies), size=size))
    assert fitted.reader.kinds == ("ignored", "number")
    assert_array_equal(fitted.matrix, size[:, None])
    assert len(pickle.dumps((fitted.reader, fitted.encoder))) < 1000


def test_what_is_not_an_id(frame, kind, rng):
    assert kind(list(range(200))) == kind([str(n) for n in range(200)]) == "number"
    assert kind(sentences(rng, 200)) == "text"
    assert kind([f"安静的公寓{n}" for n in range(200)]) == "text"
    assert kind(IDS * 3) == kind(IDS + [None] * 800) == "category"
    assert reader_of(frame(x=IDS * 3)).kinds == ("category",)
    assert reader_of(frame(x=IDS), ["x"]).kinds == ("category",)
    with pytest.raises(ValueError, match="only IDs"):
        reader_of(frame(x=IDS))


def test_many_levels_take_little_room(encode):
    fitted = encode(np.arange(20_000)[:, None] // 2, categorical_features=[0])
    assert fitted.names == ["x0: mean y", "x0: log count"]
    assert len(pickle.dumps(fitted.encoder)) < 17 * 10_000
