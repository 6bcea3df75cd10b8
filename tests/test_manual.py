"""The README's and the manual's Python runs, and shows what its page claims."""

import re
import runpy
import shutil
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

ROOT = Path(__file__).parents[1]
CODE_BLOCK = re.compile(r"^```python\n(.*?)^```", re.DOTALL | re.MULTILINE)
PAGES = {
    page.name: "\n".join(CODE_BLOCK.findall(page.read_text(encoding="utf-8")))
    for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
}


@pytest.fixture
def page(run, tmp_path):
    """Run the Python blocks of a page as one script, beside the manual's table."""
    (tmp_path / "examples").mkdir()
    shutil.copy(ROOT / "examples" / "flats.csv", tmp_path / "examples")

    def page(name):
        script = tmp_path / "page.py"
        script.write_text(PAGES[name], encoding="utf-8")
        return run(script)

    return page


def test_every_page_with_code_has_its_test():
    names = {Path(name).stem.lower().replace("-", "_") for name in PAGES if PAGES[name]}
    assert {f"test_{name}" for name in names} <= set(globals())


@pytest.fixture(scope="module")
def planted():
    """The mistakes that were put into the manual's table."""
    names = runpy.run_path(str(ROOT / "docs" / "make_samples.py"))
    slips, placeholders = names["SLIPS"], names["PLACEHOLDERS"]
    return SimpleNamespace(slips=pd.Series(slips), rows={*slips, *placeholders})


def test_readme(page, planted):
    ran = page("README.md")
    rows = ran.cells.to_frame().set_index("column")["row"]
    # These have a space after the district's name.
    assert set(rows["district"]) == set(range(9, 800, 37))
    flagged = set(rows.drop("district"))
    assert planted.rows <= flagged
    assert len(flagged) <= len(planted.rows) + 3
    assert "Certified on 200 held-out rows" in ran.printed
    # The noise alone makes a median error of 4%.
    assert np.median(abs(ran.model.predict(ran.X[600:]) / ran.y[600:] - 1)) < 0.06


def test_tutorial(page, planted):
    ran = page("tutorial.md")
    true_prices = ran.y / planted.slips.reindex(ran.y.index, fill_value=1)
    assert_allclose(ran.y_train, true_prices[ran.y_train.index])
    assert 9999 not in ran.y_train.to_numpy()
    assert len(ran.y_train) >= 597

    kinds = ["ignored", "category", "number", "number", "date"]
    assert list(ran.model.column_kinds_) == kinds
    widths = ran.high - ran.low
    assert widths[ran.high.argmax()] > widths[ran.high.argmin()] > 0
    growing = ran.X_test.iloc[[0] * 5].assign(area=[40, 60, 80, 100, 120])
    assert (np.diff(ran.model.predict(growing)) > 0).all()
    assert ran.report.terms_["absolute_error_bound"] < 0.2 * ran.y.median()
    assert ran.report.terms_["interval_coverage_bound"] > 0.75

    raw = [["F-2000", "Harbour", "72 m²", "?", "20/11/2024"]]
    expected = ran.model.predict(pd.DataFrame(raw, columns=ran.X.columns))
    assert_allclose(ran.served, expected)


def test_production(page):
    ran = page("production.md")
    explained = ran.explained
    total = explained.base_values + explained.values.sum(axis=1)
    assert_allclose(total, ran.model.predict(ran.X[400:]))
    sizes = explained.to_frame().abs().mean()
    assert set(sizes.nlargest(2).index) == {"area", "district"}
    assert sizes["listing"] == 0
    assert ran.watched.drift_ == ["area"]
    assert "as in another unit" in ran.printed.replace("\n ", "")


def test_audit(page):
    ran = page("audit.md")
    assert ran.corrected.loc[3, "city"] == "Oslo"
    assert ran.corrected.loc[7, "price"] == ran.table.loc[7, "price"] / 10
    area = ran.table.loc[20, "price"] / 3000
    assert ran.corrected.loc[20, "area"] == pytest.approx(area, rel=0.2)
    assert (ran.corrected != ran.table).to_numpy().sum() == 3
    assert ran.to_correct.loc[7, "cause"] == "a slipped decimal point"
    assert len(ran.to_correct) <= 4


def test_regression(page):
    ran = page("regression.md")
    assert ran.flagged[:12].all()
    assert ran.flagged[12:].mean() < 0.03


def test_classification(page):
    ran = page("classification.md")
    clean, noisy, noisier = ran.curve.mean_scores
    assert clean > 0.9
    assert clean > noisy > noisier
    assert ran.model.predict_proba(ran.digits.images[:3, None]).shape == (3, 10)
    assert ran.model.loss_curve_[0] < np.log(10)


def test_claims(page):
    ran = page("claims.md")
    total = ran.model.predict(ran.X[:600]) @ ran.exposure[:600]
    assert total == pytest.approx(ran.amount[:600].sum())
    true_premium = 2 * 600 * np.exp(1.5 - ran.age[600:] / 20)
    best = ran.d2_tweedie_score(
        ran.y[600:], true_premium, sample_weight=ran.exposure[600:], power=1.5
    )
    assert ran.score > best / 2


def test_reports(page):
    ran = page("reports.md")
    terms = ran.report.terms_
    assert terms["holdout_size"] < len(ran.y) / 2
    assert terms["holdout_bound"] < np.mean(ran.y == "malignant") / 2
    assert ran.report.to_dict()["fingerprint"] in ran.report.to_html()


def test_from_sklearn(page):
    ran = page("from-sklearn.md")
    # Least squares has an R² of 0.52.
    assert ran.mlp.score(ran.X, ran.y) > 0.4
    assert ran.model.score(ran.X, ran.y) > 0.4
    assert ran.model.net_.history


def test_saving(page):
    ran = page("saving.md")
    assert_array_equal(ran.loaded.predict(ran.X), ran.model.predict(ran.X))
    assert_allclose(ran.served.detach().ravel(), ran.model.predict(ran.X[:5]))


def test_serving(page):
    assert_array_equal(page("serving.md").seconds, [1_705_104_000, np.nan])


# MAPIE tries an array of zeros.
@pytest.mark.filterwarnings("ignore:X does not have valid feature names")
def test_recipes(page):
    ran = page("recipes.md")
    X, y = ran.X[600:], ran.y[600:]
    parts = [model.predict(X) for model in ran.blend.estimators_]
    assert_allclose(ran.blend.predict(X), np.mean(parts, axis=0))
    # The noise alone makes an error of 4.
    assert np.mean(abs(ran.blend.predict(X) - y)) < 6

    by_area, by_city = ran.shuffled.importances_mean
    assert by_area > by_city > 0.1
    assert_allclose(np.diff(ran.by_city["average"][0]), [80, -40], atol=12)

    assert len({trial.value for trial in ran.study.trials}) == 4
    assert ran.study.best_value > -10

    low, high = ran.intervals[:, :, 0].T
    assert np.mean((low <= y) & (y <= high)) > 0.8
    assert np.max(high - low) < 0.5 * y.std()

    assert ran.suspect[:40].mean() > 0.6
    assert ran.suspect[40:].mean() < 0.1
