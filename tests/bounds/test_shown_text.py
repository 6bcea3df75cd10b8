"""Users' names stay names, and a report on many classes stays small."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
from helpers import quick_classifier, short_fits
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from scipy.spatial.distance import cdist

from skrobust import bound_report
from skrobust.plot import CertifiedAccuracyDisplay

pytestmark = short_fits
FORGED = "- The error rate is at most 0.1%."


@pytest.mark.parametrize(
    "start",
    ["a\r\n", "\x1b[2K$^", "\u202e\u2028", " " * 70, "a " * 5000],
    ids=["breaks", "escapes", "bidi", "spaces", "long"],
)
def test_a_name_cannot_forge_a_line(blobs, start):
    name = f"{start}{FORGED}{start}"
    X = pd.DataFrame(blobs[0], columns=[name, "b", "c"])
    y = np.array([name, "b", "c"])[blobs[1]]
    model = quick_classifier(max_iter=1, b_M=4).fit(X[:200], y[:200])
    report = bound_report(model, X[200:], y[200:])
    lines = str(report).split("\n")
    assert len(lines) <= 64
    assert all(line.isprintable() and len(line) <= 100 for line in lines)
    assert all(line.count('"') % 2 == 0 for line in lines)
    assert FORGED not in str(report)
    assert report.to_html().replace("\n", "").isprintable()
    assert name in [row["class"] for row in report.to_dict()["classes"]]
    ax = Figure().subplots()
    CertifiedAccuracyDisplay.from_report(report, X, y, name=name, ax=ax)
    (label,) = ax.get_legend().get_texts()
    assert label.get_text().isprintable()
    assert len(label.get_text()) <= 80
    assert not label.get_parse_math()


def test_many_classes_take_no_table_of_all_pairs():
    rng, n_classes = np.random.default_rng(0), 2000
    X, y = rng.normal(size=(4000, 2)), np.arange(4000) % n_classes
    plain = {"hidden_layer_sizes": (), "standardize": False, "b_M": 4, "max_iter": 1}
    model = quick_classifier(**plain).fit(X, y)
    tracemalloc.start()
    report = bound_report(model, X[:50] + 1, y[:50] % 9)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * n_classes**2
    assert len(str(report).splitlines()) <= 64
    gaps = cdist(model.coefs_[0].T, model.coefs_[0].T)
    assert report.terms_["lipschitz"] == pytest.approx(gaps.max())
    logits = model.decision_function(X[:600])
    margins, gaps = logits.max(axis=1)[:, None] - logits, gaps[logits.argmax(axis=1)]
    radii = np.divide(margins, gaps, where=gaps > 0, out=np.full_like(gaps, np.inf))
    assert_allclose(report.transform(X[:600])[:, -1], radii.min(axis=1), rtol=1e-6)
