"""The report as a transformer, its wrappers, its hold-out rows and its layouts."""

import json
import pickle
from html.parser import HTMLParser

import numpy as np
import pandas as pd
import pytest
from helpers import SEED, names_in_pickle, quick_classifier, quick_regressor, short_fits
from numpy.testing import assert_array_equal
from scipy import sparse
from sklearn.decomposition import PCA
from sklearn.ensemble import BaggingRegressor
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.utils import estimator_checks

from skrobust import BoundReport, bound_report
from skrobust._render.numbers import rounded_down, rounded_up

pytestmark = [short_fits, pytest.mark.filterwarnings("ignore:y is .* writes most")]
REPORTS = [
    BoundReport(quick(max_iter=3)) for quick in (quick_regressor, quick_classifier)
]


@estimator_checks.parametrize_with_checks(REPORTS)
def test_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.filterwarnings("ignore:X .* feature names")
@pytest.mark.parametrize("report", REPORTS)
@pytest.mark.parametrize(
    "check",
    [
        estimator_checks.check_set_output_transform_pandas,
        estimator_checks.check_transformer_get_feature_names_out,
        estimator_checks.check_transformer_get_feature_names_out_pandas,
    ],
)
def test_column_name_checks(report, check):
    check("BoundReport", report)


def test_it_trains_a_clone_and_sets_rows_aside(linear):
    model = quick_regressor()
    report = (
        bound_report(model, holdout_fraction=0.25)
        .set_params(estimator__b_M=2)
        .fit(*linear)
    )
    assert not hasattr(model, "coefs_")
    assert [report.terms_[name] for name in ("n", "holdout_size", "b_M")] == [
        225,
        75,
        2,
    ]
    whole = report.set_params(holdout_fraction=None).fit(*linear)
    assert whole.terms_["n"] == 300
    assert "holdout_bound" not in whole.terms_
    assert "Set holdout_fraction" in whole.to_dict()["certified"][0]


def test_as_a_step_in_a_pipeline(blobs):
    X, y = blobs
    pipeline = make_pipeline(BoundReport(quick_classifier()), LogisticRegression())
    pipeline.set_output(transform="pandas").fit(X, y)
    assert list(pipeline[-1].feature_names_in_) == [
        "margin",
        "gradient_norm",
        "certified_radius",
    ]


def test_a_fitted_search_over_a_pipeline_is_left_as_it_is(linear):
    X, y = linear
    search = GridSearchCV(
        make_pipeline(PCA(2), quick_regressor()), {"pca__whiten": [True]}, cv=2
    )
    before = search.fit(X[:200], y[:200]).predict(X)
    report = bound_report(search, X[200:], y[200:])
    assert_array_equal(report.transform(X)[:, 0], before)
    assert "holdout_bound" in report.terms_
    assert "Pipeline's last step" in report.to_dict()["context"]["space"]
    assert "holdout_bound" not in bound_report(search, X[:200], y[:200]).terms_


def test_refusals(linear):
    with pytest.raises(TypeError, match="cannot see through BaggingRegressor"):
        bound_report(BaggingRegressor(quick_regressor()), *linear)
    with pytest.raises(NotFittedError):
        bound_report(quick_regressor(), *linear)
    with pytest.raises(ValueError, match="both X and y"):
        bound_report(quick_regressor(), linear[0])
    with pytest.raises(ValueError, match="confidence"):
        BoundReport(quick_regressor(), confidence=0.5).fit(*linear)


@pytest.mark.parametrize(
    "rows",
    [
        slice(0, 6000),
        slice(100, 110),
        slice(5800, 8000),
        slice(8000, 8300),
        slice(9000, 9100),
    ],
)
@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
def test_rows_that_training_saw_get_no_certificate(rows, container):
    X = (
        np.random.default_rng(SEED).normal(size=(10_000, 4)).clip(0)
        + np.eye(4)[0] * np.arange(10_000)[:, None]
    )
    y = X[:, 1]
    model = quick_regressor(max_iter=1).fit(
        X[:6000], y[:6000], X_val=X[8000:8300], y_val=y[8000:8300]
    )
    model.partial_fit(X[9000:9100], y[9000:9100])
    report = bound_report(model, container(X[rows]), y[rows])
    assert not {"holdout_bound", "absolute_error_bound"} & set(report.terms_)
    assert "The model has seen these rows" in str(report)
    assert (
        "holdout_bound"
        in bound_report(model, container(X[6000:8000]), y[6000:8000]).terms_
    )


@pytest.mark.parametrize("levels", [2, 12, 60])
def test_honest_repeats_in_discrete_data_are_no_leak(levels):
    X = np.random.default_rng(SEED).integers(levels, size=(3000, 3))
    model = quick_classifier(max_iter=1).fit(X[:2000], X[:2000, 0] % 2)
    assert "holdout_bound" in bound_report(model, X[2000:], X[2000:, 0] % 2).terms_
    assert "holdout_bound" not in bound_report(model, X[:2000], X[:2000, 0] % 2).terms_


@pytest.mark.parametrize("quick", [quick_regressor, quick_classifier])
def test_a_report_fits_a_page_and_is_plain_data(blobs, quick):
    report = BoundReport(quick()).fit(*blobs)
    text = str(report)
    assert len(text.splitlines()) <= 64
    assert max(map(len, text.splitlines())) <= 100
    assert text.index("Certified on 60 held-out rows") < text.index("Theorem 4")
    described = json.loads(json.dumps(report.to_dict(), allow_nan=False))["terms"]
    assert {name: term["value"] for name, term in described.items()} == report.terms_
    assert str(pickle.loads(pickle.dumps(report))) == text
    assert names_in_pickle(report) == {
        "skrobust.BoundReport",
        f"skrobust.{type(quick()).__name__}",
    }


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.text = set(), ""
        self.feed(html)

    def handle_starttag(self, tag, attrs):
        self.tags.add(tag)

    def handle_data(self, data):
        self.text += data


def test_users_text_stays_text_in_html(blobs):
    names = ["<script>x</script>", "$a & b$", "年龄"]
    X, y = (
        pd.DataFrame(blobs[0], columns=names),
        np.array(["<b>", "</td>", "ü"])[blobs[1]],
    )
    report = BoundReport(quick_classifier()).fit(X, y)
    for html in (report.to_html(), report._repr_mimebundle_()["text/html"]):
        page = Page(html)
        assert not {"script", "b"} & page.tags
        assert all(text in page.text for text in [*names, *set(y)])
    assert all(
        word in Page(report.to_html()).text
        for word in ("scikit-learn", "training rows240")
    )


def test_shown_bounds_are_rounded_outwards():
    assert [rounded_up(0.12301), rounded_up(0.12301, percent=True)] == [
        "0.124",
        "12.4%",
    ]
    assert [rounded_down(0.12399), rounded_up(0.1), rounded_up(np.inf)] == [
        "0.123",
        "0.1",
        "inf",
    ]
    assert [rounded_up(33001), rounded_down(204999)] == ["33,100", "204,000"]
