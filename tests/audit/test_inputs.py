"""What an audit takes, and that no row vouches for itself."""

import numpy as np
import pandas as pd
import pytest
from helpers import SEED, quick_classifier, quick_regressor, short_fits, small_regressor
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.cluster import KMeans
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LogisticRegression, Ridge, RidgeClassifier
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline

from skrobust import RobustMLPRegressor, WDROClassifier, audit
from skrobust._audit.recorded import Recorded

pytestmark = short_fits
NUMBERS = np.arange(60)


@pytest.mark.parametrize(
    ("y", "are_labels"),
    [
        (NUMBERS % 20, True),
        (NUMBERS % 21, False),
        (NUMBERS % 3 * 1.0, False),
        (NUMBERS > 9, True),
        ([*NUMBERS % 3, np.nan], True),
        (pd.Series([*NUMBERS % 3, None], dtype="Int64"), True),
        (pd.Series([*(NUMBERS > 9), None], dtype="boolean"), True),
        (pd.Series(NUMBERS % 25, dtype="category"), True),
        (pd.Series(["a", "b", None] * 20, dtype="string"), True),
        (["a", "b", np.nan, " ", 3] * 20, True),
        ([f"${n * 100:,}" for n in NUMBERS], False),
        (pd.DataFrame({"y": NUMBERS / 2}), False),
    ],
)
def test_y_picks_the_task(y, are_labels):
    recorded = Recorded.read(y, None)
    assert recorded.are_labels == are_labels
    blank = [pd.isna(cell) or cell == " " for cell in np.array(y, dtype=object).flat]
    assert_array_equal(~recorded.is_given, blank)


@pytest.fixture
def fits(monkeypatch):
    """The estimators of ours that are fitted, in turn."""
    fitted = []
    for kind in (RobustMLPRegressor, WDROClassifier):

        def fit(self, *arguments, real=kind.fit, **options):
            fitted.append(self)
            return real(self, *arguments, **options)

        monkeypatch.setattr(kind, "fit", fit)
    return fitted


@pytest.mark.parametrize(
    ("settings", "n_rows", "n_fits"),
    [
        ({"hidden_layer_sizes": "auto"}, 100, 1),
        ({"n_members": 2}, 100, 1),
        ({}, 100, 5),
        ({"n_members": 2}, 40, 5),
        ({"hidden_layer_sizes": "auto", "early_stopping": True}, 100, 5),
    ],
    ids=str,
)
def test_members_take_one_fit(linear, fits, settings, n_rows, n_fits):
    X, y = (part[:n_rows] for part in linear)
    given = quick_regressor(max_iter=2, b_M=2, **settings)
    audit(X, y, estimator=given)
    assert len(fits) == n_fits
    assert given.cv is None
    assert given not in fits


@pytest.mark.parametrize("tie", ["copies", "groups", "a rare level"])
@pytest.mark.parametrize("is_ours", [False, True])
def test_a_model_that_memorises_cannot_predict_noise(tie, is_ours):
    rng = np.random.default_rng(SEED)
    X, y, groups = rng.normal(size=(150, 30)), rng.normal(size=150), None
    if tie == "a rare level":
        X = np.column_stack([np.arange(150) // 2, X[:, 0]])
    else:
        X, y = np.tile(X, (2, 1)), np.tile(y, 2)
    if tie == "groups":
        X, groups = X + rng.normal(0, 0.01, X.shape), np.tile(np.arange(150), 2)
    codes = [0] if tie == "a rare level" else "from_dtype"
    ours = small_regressor(
        n_members=3, hidden_layer_sizes=96, b_M=None, categorical_features=codes
    )
    estimator = ours if is_ours else KNeighborsRegressor(1)
    found = audit(X, y, estimator=estimator, groups=groups, random_state=SEED)
    assert np.corrcoef(found.suggested_, y)[0, 1] < 0.3


def test_a_raw_table_with_text_labels_and_blanks():
    rng = np.random.default_rng(SEED)
    kind = rng.choice(["elm", "fir", "oak"], 300)
    X = pd.DataFrame(
        {
            "leaf": pd.Series(kind).map(
                {"elm": "oval", "fir": "needle", "oak": "lobed"}
            ),
            "height": [f"{n} m" for n in rng.integers(5, 40, 300)],
        }
    )
    y = pd.Series(kind, dtype="string")
    y[:5], y[5:8] = np.where(kind[:5] == "elm", "fir", "elm"), None
    estimator = quick_classifier(n_members=2, hidden_layer_sizes=32, b_M=3, max_iter=40)
    found = audit(X, y, estimator=estimator, random_state=SEED)
    assert np.flatnonzero(found.flagged_).tolist() == [0, 1, 2, 3, 4]
    assert_array_equal(found.suggested_, kind)
    assert np.flatnonzero(np.isnan(found.scores_)).tolist() == [5, 6, 7]
    assert "not judged: 3" in str(found)


@pytest.mark.parametrize("form", [sparse.coo_matrix, pd.DataFrame, np.ndarray.tolist])
def test_each_form_of_x_gives_the_same_audit(linear, form):
    X, y = linear[0], np.r_[np.nan, 30, linear[1][2:]]
    estimator = Ridge(solver="lsqr", tol=1e-12)
    expected, found = (
        audit(rows, y, estimator=estimator, random_state=0) for rows in (X, form(X))
    )
    assert_allclose(found.scores_, expected.scores_, atol=1e-6)
    assert found.flagged_[1]
    assert found.suggested_[0] == pytest.approx(linear[1][0], abs=2)


@pytest.mark.parametrize("form", [list, pd.Series])
def test_a_pipeline_that_reads_documents(form):
    texts = [f"a {['red', 'green'][n % 2]} thing{n}" for n in range(100)]
    y = np.r_[1, np.arange(1, 100) % 2]
    pipeline = make_pipeline(CountVectorizer(), LogisticRegression(C=100))
    found = audit(form(texts), y, estimator=pipeline, random_state=SEED)
    assert np.flatnonzero(found.flagged_).tolist() == [0]


def test_a_fold_may_hold_the_only_row_of_the_second_class(linear):
    found = audit(linear[0], np.arange(300) == 0, estimator=LogisticRegression())
    assert np.flatnonzero(found.flagged_).tolist() == [0]


@pytest.mark.parametrize(
    ("y", "options", "message"),
    [
        (np.ones((60, 201)), {}, "from 1 to 200 columns of y, got 201"),
        (None, {}, "one or two axes"),
        (np.r_[1:10, [np.nan] * 51], {}, "at least 10 rows with a value of y, got 9"),
        (NUMBERS[:50], {}, "inconsistent numbers of samples"),
        (np.r_[np.inf, NUMBERS[1:]], {}, "infinity"),
        (NUMBERS.astype("M8[D]"), {}, "dates or durations"),
        (["a"] * 60, {}, "1 distinct labels"),
        ([f"name {chr(65 + n)}" for n in NUMBERS], {}, "60 distinct labels in 60 rows"),
        (NUMBERS, {"groups": [1] * 60}, "in one group"),
        (NUMBERS, {"groups": [1, 2]}, "groups must have shape"),
        (NUMBERS, {"estimator": KMeans()}, "classifier or regressor"),
        (NUMBERS % 2, {"estimator": RidgeClassifier()}, "predict_proba"),
    ],
)
def test_bad_input_is_refused_with_its_cause(y, options, message):
    with pytest.raises(ValueError, match=message):
        audit(NUMBERS[:, None], y, **options)
