"""Copies get no false certificate, and honest repeats count in full."""

import numpy as np
import pytest
from helpers import quick_classifier, quick_regressor, short_fits
from scipy import sparse, stats
from sklearn.decomposition import PCA
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from skrobust import BoundReport, bound_report

pytestmark = short_fits


def tiny(**settings):
    fixed = {"hidden_layer_sizes": (), "max_iter": 1, "b_M": 4, "encoding_bins": None}
    return quick_classifier(**fixed | settings)


def split_report(model, X, y):
    X, X_test, y, y_test = train_test_split(X, y, random_state=0)
    return bound_report(model.fit(X, y), X_test, y_test), X_test, y_test


def exact_bound(errors, rows):
    return stats.binomtest(int(errors), rows, alternative="less").proportion_ci().high


def words(report):
    return " ".join(str(report).split())


def oversampled(rng, rare, factor):
    extra = rng.choice(np.flatnonzero(rare), int(rare.sum() * (factor - 1)))
    return np.r_[np.arange(len(rare)), extra]


def one_hot(rng, n_rows, *sizes):
    chances = [1 / np.arange(1, size + 1) for size in sizes]
    return np.hstack([rng.multinomial(1, p / p.sum(), n_rows) for p in chances])


VARIED = {
    "normal": lambda rng, n: rng.normal(size=(n, 20)),
    "two columns": lambda rng, n: rng.normal(size=(n, 2)),
    "blanks": lambda rng, n: rng.normal([0, 0, 0, np.nan], size=(n, 4)),
    "flags": lambda rng, n: rng.integers(2, size=(n, 24)),
    "sparse": lambda rng, n: sparse.csr_array(1.0 * (rng.random((n, 80)) < 0.1)),
}
FEW_VALUES = {
    "one column": lambda rng, n: rng.normal(size=(n, 1)).round(2),
    "flags": lambda rng, n: rng.integers(2, size=(n, 10)),
    "one-hot": lambda rng, n: one_hot(rng, n, 12, 6, 5, 3),
    "mostly zero": lambda rng, n: sparse.csr_array(1.0 * (rng.random((n, 40)) < 0.03)),
    "zero or any": lambda rng, n: rng.normal(-1, size=(n, 4)).clip(0),
    "correlated": lambda rng, n: (
        (rng.random((n, 30)) < 0.04) ^ (rng.random((n, 1)) < 0.5)
    ),
    "columns twice": lambda rng, n: np.tile(rng.integers(3, size=(n, 5)), 3),
    "twelve rows": lambda rng, n: rng.normal(size=(12, 5))[rng.integers(12, size=n)],
}


@pytest.mark.parametrize("n_columns", [1, 20])
@pytest.mark.parametrize("rows", [slice(None), slice(150)])
def test_training_on_each_row_twice_excuses_nothing(n_columns, rows):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(300, n_columns)), rng.integers(2, size=300)
    model = tiny().fit(np.tile(X, (2, 1)), np.tile(y, 2))
    report = bound_report(model, X[rows], y[rows])
    assert "holdout_bound" not in report.terms_
    assert "The model has seen these rows" in words(report)
    assert "holdout_bound" in bound_report(model, X + 1, y).terms_


@pytest.mark.parametrize(
    ("table", "n_rows", "factor"),
    [
        *((table, 400, 9) for table in VARIED),
        *((table, 1500, 1.4) for table in VARIED),
        ("blanks", 7000, 2),
    ],
)
def test_oversampling_before_the_split_is_named(table, n_rows, factor):
    rng = np.random.default_rng(0)
    X, y = VARIED[table](rng, n_rows), rng.random(n_rows) < 0.1
    rows = oversampled(rng, y, factor)
    report = split_report(tiny(), X[rows], np.where(y, "rare", "usual")[rows])[0]
    assert "holdout_bound" not in report.terms_
    assert "Rows of class rare were probably oversampled" in words(report)


def test_a_join_is_named_through_a_pipeline_and_new_rows_are_described(linear):
    X, y = (np.repeat(part, 3, axis=0) for part in linear)
    X, X_test, y, y_test = train_test_split(X, y, test_size=0.5, random_state=0)
    model = make_pipeline(StandardScaler(), quick_regressor(max_iter=1)).fit(X, y)
    report = bound_report(model, X_test, y_test)
    assert not {"holdout_bound", "absolute_error_bound"} & set(report.terms_)
    errors = dict(zip(y_test, np.abs(model.predict(X_test) - y_test), strict=True))
    expected = np.mean([errors[key] for key in set(y_test) - set(y)])
    assert report.terms_["new_rows_error"] == pytest.approx(expected)
    assert "For new rows only" in words(report)
    # Nor are there n independent training rows.
    assert report.to_dict()["terms"]["uniform_bound"]["kind"] == "idealised"


@pytest.mark.parametrize("table", FEW_VALUES)
def test_honest_repeats_count_in_full(table):
    rng, n_rows = np.random.default_rng(0), 1000
    X, y = FEW_VALUES[table](rng, n_rows), rng.random(n_rows) < 0.2
    report, X, y = split_report(model := tiny(), X, y)
    expected = exact_bound(np.sum(model.predict(X) != y), len(y))
    assert report.terms_["holdout_bound"] == pytest.approx(expected)


def test_honest_repeats_survive_a_rotation_and_a_stream():
    rng = np.random.default_rng(0)
    X, y = rng.integers(2, size=(2000, 9)), rng.integers(2, size=2000)
    assert "holdout_bound" in split_report(make_pipeline(PCA(), tiny()), X, y)[0].terms_
    model = tiny()
    for start in range(0, 1500, 100):
        model.partial_fit(
            X[start : start + 100], y[start : start + 100], classes=[0, 1]
        )
    assert "holdout_bound" in bound_report(model, X[1500:], y[1500:]).terms_


@pytest.mark.parametrize("n_rows", [2000, 12_000])
def test_a_few_natural_duplicates_count_as_errors(n_rows):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n_rows, 4))
    X = np.vstack([X[: n_rows // 20], X])
    model = tiny().fit(X[: -n_rows // 4], X[: -n_rows // 4, 0] > 0)
    X_test = np.vstack([X[-n_rows // 4 :], X[n_rows // 4 :][: n_rows // 100]])
    report = bound_report(model, X_test, X_test[:, 0] > 0)
    wrong = model.predict(X_test) != (X_test[:, 0] > 0)
    assert report.terms_["holdout_error"] == pytest.approx(wrong.mean())
    expected = exact_bound(wrong[: n_rows // 4].sum() + n_rows // 100, len(X_test))
    # With more rows than hashes, the matches that were missed can only be bounded.
    room = 1e-9 if n_rows < 4096 else 0.04
    assert expected - 1e-9 < report.terms_["holdout_bound"] < expected + room
    assert "count at the worst loss" in words(report)


def test_copies_among_the_reports_rows_add_no_evidence(blobs):
    X, y = blobs
    model = tiny().fit(X[:200], y[:200])
    once = bound_report(model, X[200:], y[200:])
    often = bound_report(model, X[200:].repeat(20, axis=0), y[200:].repeat(20))
    assert often.terms_["holdout_bound"] == pytest.approx(once.terms_["holdout_bound"])
    assert [c["bound"] for c in often.to_dict()["classes"]] == pytest.approx(
        [c["bound"] for c in once.to_dict()["classes"]]
    )
    assert "Certified on 100 held-out rows" in words(often)
    assert "1,900 rows are copies" in words(often)


def test_resampling_a_few_new_rows_adds_no_evidence(blobs):
    X, y = blobs
    model = tiny().fit(X[:200], y[:200])
    rows = np.random.default_rng(0).integers(200, 250, size=2000)
    errors = np.sum(model.predict(X[200:250]) != y[200:250])
    bound = bound_report(model, X[rows], y[rows]).terms_["holdout_bound"]
    assert bound == pytest.approx(exact_bound(errors, 50))


def test_the_reports_own_split_keeps_copies_together(blobs):
    X, y = (np.repeat(part, 3, axis=0) for part in blobs)
    terms = BoundReport(tiny(), random_state=0).fit(X, y).terms_
    assert terms["holdout_copies"] == terms["holdout_size"] * 2 / 3
    assert "holdout_bound" in terms
    assert "holdout_matches" not in terms
