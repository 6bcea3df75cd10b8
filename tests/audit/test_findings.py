"""What an audit finds, and how it shows it. Linear models keep these quick."""

import pickle
from html.parser import HTMLParser

import numpy as np
import pandas as pd
import polars as pl
import pytest
from helpers import SEED
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.dummy import DummyRegressor
from sklearn.linear_model import HuberRegressor, LinearRegression, LogisticRegression
from sklearn.naive_bayes import GaussianNB

from skrobust import audit

DECIMAL = "a slipped decimal point"


def of_targets(X, y):
    return audit(X, y, estimator=HuberRegressor(max_iter=1000), random_state=SEED)


def of_labels(X, y):
    return audit(X, y, estimator=LogisticRegression(max_iter=1000), random_state=SEED)


@pytest.fixture
def prices():
    rng = np.random.default_rng(SEED)
    X = rng.uniform(1, 3, (600, 2))
    return X, np.round(X @ [200, 100] * rng.normal(1, 0.03, 600), 1)


def classes(n_classes, n_rows=900):
    true = np.arange(n_rows) % n_classes
    noise = np.random.default_rng(SEED).normal(size=(n_rows, n_classes))
    return 7 * np.eye(n_classes)[true] + noise, true


def test_each_kind_of_mistake_is_named_and_a_slip_is_undone(prices):
    X, true = prices
    y = true * np.r_[10, 0.1, 1000, -1, np.ones(596)]
    y[4:8], X[9], y[9] = [0, 9999, 9999, -1], X[8], y[8] + 400
    found = of_targets(X, y)
    causes = [DECIMAL] * 3 + ["a wrong sign"] + ["a placeholder"] * 4
    assert found.causes_[:10].tolist() == [*causes, "", "its copies disagree"]
    assert_array_equal(found.suggested_[:4], true[:4])
    assert_allclose(found.suggested_[4:9], true[4:9], rtol=0.12)
    assert found.flagged_[10:].sum() <= 1
    assert found.wrong_share_ == pytest.approx(9 / 600, abs=0.005)


def test_the_share_counts_swaps_that_no_score_can_show(prices):
    X, true = prices
    y = np.r_[np.roll(true[:120], 1), true[120:]]
    found = of_targets(X, y)
    assert found.wrong_share_ == pytest.approx(0.2, abs=0.05)
    assert found.flagged_[120:].mean() < 0.05 < 0.6 < found.flagged_[:120].mean()


@pytest.mark.parametrize(
    "recorded",
    [np.positive, np.exp, np.round, lambda y: 1.0 * (y > 0), lambda y: y.clip(0)],
    ids=["normal", "skewed", "discrete", "zero or one", "censored"],
)
def test_an_honest_table_gets_few_flags(recorded):
    X = np.random.default_rng(SEED).normal(size=(1500, 2))
    found = of_targets(X[:, :1], recorded(X @ [0.7, 0.4]))
    assert found.flagged_.mean() < 0.02


@settings(max_examples=12)
@given(
    arrays(float, 15, elements=st.sampled_from([0.0, 1, -1]) | st.floats(1e-6, 1e12))
)
def test_any_targets_get_chances_and_a_page(y):
    found = audit(np.arange(15)[:, None], y, estimator=DummyRegressor(), random_state=0)
    assert ((found.scores_ >= 0) & (found.scores_ <= 1)).all()
    assert np.isfinite(found.suggested_).all()
    assert "nan" not in found.to_html() + str(found)


def test_wrong_labels_are_found_and_counted():
    X, true = classes(3)
    y = np.r_[(true[:90] + 1 + np.arange(90) // 45) % 3, true[90:]]
    found = of_labels(X, y)
    assert np.mean(found.flagged_ == (y != true)) > 0.99
    assert np.mean(found.suggested_ == true) > 0.99
    assert found.wrong_share_ == pytest.approx(0.1, abs=0.015)
    assert not any(found.causes_)


def test_a_labels_mistake_is_named():
    X, true = classes(4)
    y = np.array(["ash", "elm", "fir", "oak"], dtype=object)[true]
    y[100:200:4], y[1], y[2] = "elm", "Elm ", "birch"
    X[7], y[7] = X[3], "fir"
    found = of_labels(X, y)
    assert set(found.causes_[100:200:4]) == {"ash and elm are often confused"}
    assert found.causes_[[1, 2, 3, 7]].tolist() == [
        "another spelling of a class",
        "the only row of its class",
        "",
        "its copies disagree",
    ]
    assert found.suggested_[[1, 2, 7]].tolist() == ["elm", "fir", "oak"]


def test_copies_outvote_a_label_that_the_model_cannot_judge():
    X, y = classes(2)
    X[:4], y[:4] = 3.5, [0, 0, 0, 1]
    found = of_labels(X, y)
    assert found.flagged_[:4].tolist() == [False, False, False, True]


def test_the_frame_keeps_a_pandas_index_and_the_summary_uses_it(prices):
    X, y = prices
    index = pd.Index([f"lot {n // 2}" for n in range(600)], name="lot")
    y[5] *= 10
    found = of_targets(pd.DataFrame(X, index), pd.Series(y, index, name="price"))
    frame = pickle.loads(pickle.dumps(found)).to_frame()
    assert frame.index.identical(index)
    assert list(frame) == ["recorded", "suggested", "score", "flagged", "cause"]
    assert_array_equal(frame["score"], found.scores_)
    lines = str(found).splitlines()
    assert lines[0] == "Audit of price in 600 rows"
    assert lines[7].split()[:4] == ["lot", "2", f"{y[5]:g}", f"{y[5] / 10:g}"]


@pytest.mark.parametrize("are_labels", [False, True])
def test_polars_gets_polars_with_nulls_for_blanks(prices, are_labels):
    X, y = prices
    y = np.where(y > 600, "dear", "cheap") if are_labels else y
    run = of_labels if are_labels else of_targets
    frame = run(pl.DataFrame(X), pl.Series([None, *y[1:].tolist()])).to_frame()
    assert frame["row"].to_list() == list(range(600))
    assert frame["recorded"].to_list() == [None, *y[1:]]
    assert frame["score"].null_count() == 1


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.attributes, self.text = set(), set(), ""
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.attributes.update(dict(attributes))

    def handle_data(self, data):
        assert "$" not in data or data == "$" or self.lasttag == "title"
        self.text += data


def test_users_text_stays_text():
    marked = "<b>$1 & $2</b>"
    X, true = classes(2, 200)
    X = pd.DataFrame(X, [f"<u>{n}" for n in range(200)], ["<i>", "x"])
    y = pd.Series(
        np.array([marked, "a\nb"])[true ^ (np.arange(200) < 6)], name="</title><s>"
    )
    found = audit(X, y, estimator=GaussianNB(), random_state=SEED)
    page = Page(found.to_html())
    assert {"svg", "rect", "table"} <= page.tags
    assert not page.tags & {"b", "i", "u", "s", "script", "link", "img"}
    assert not page.attributes & {"src", "href"}
    assert all(text in page.text for text in [marked, "<i>", "<u>0", "</title><s>"])
    assert "a\\nb" in str(found)


def test_the_page_of_a_large_table_stays_small():
    X = np.random.default_rng(SEED).normal(size=(22_000, 2))
    y = X @ [1, 0.1] + 9 * (np.arange(22_000) % 20 == 0)
    page = audit(X[:, :1], y, estimator=LinearRegression()).to_html()
    assert page.count('<td class="recorded">') == 1000
    assert "The worst 1,000 of " in page
    assert len(page) < 250_000
