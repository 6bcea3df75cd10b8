"""The order of a report's parts, and the page that is signed."""

import re
import sys

import pytest
from helpers import quick_classifier, quick_regressor, short_fits

from skrobust import bound_report

pytestmark = short_fits
ORDER = [
    "Certified on",
    "Against a constant",
    "What to worry about",
    "Predicted against actual",
    "Where it does worst",
    "Robustness",
    "Theorem 4",
]


@pytest.fixture(scope="module", params=[quick_regressor, quick_classifier])
def report(request, linear):
    X, y = linear[0], linear[1] > 0 if request.param is quick_classifier else linear[1]
    model = request.param(b_M=4, max_iter=5).fit(X[:200], y[:200])
    return bound_report(model, X[200:], y[200:], radius=0.5)


@pytest.fixture(scope="module")
def page(report):
    return report.to_html()


def test_plain_sentences_come_first_and_the_theorem_last(report, page):
    for headings in (
        re.findall(r"\n\n(.*)", str(report)),
        re.findall(r"<h3>(.*?)</h3>", page),
    ):
        assert [part for h in headings for part in ORDER if part in h] == ORDER
        assert "Theorem 4" in headings[-1]


def test_every_term_is_there_and_only_vacuous_ones_are_folded(report, page):
    terms = report.to_dict()["terms"]
    assert all(f"<td>{name}</td>" in page for name in terms)
    unfolded = re.sub(r"<details>.*?</details>", "", page)
    theorem = {n: t for n, t in terms.items() if t["section"] == "theorem"}
    assert any(term.get("vacuous") for term in theorem.values())
    for name, term in theorem.items():
        assert (f"<td>{name}</td>" in unfolded) != term.get("vacuous", False)


def test_the_page_holds_its_charts_and_loads_nothing(report, page):
    assert page.count("<svg") == len(report.to_dict()["charts"]) >= 2
    assert not re.search(r"https?:|<script|<link|<img|@import", page)
    assert all(place == "#" for place in re.findall(r'(?:href="|url\()(.)', page))
    # Black or white would vanish in one of a notebook's themes.
    assert "currentColor" in page
    assert not re.search(r"#(000000|ffffff|010203)", page)


def test_without_matplotlib_nothing_is_missing(report, page, monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    assert report.to_html() == page
