"""Every example shows what it claims, and the README's and manual's Python runs."""

import pickle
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
#: These have a test of their own, which also checks what they claim.
CHECKED_PAGES = {"README.md", "recipes.md", "serving.md", "tutorial.md"}


@pytest.fixture
def run(tmp_path, monkeypatch, capfd):
    """Run a script in an empty folder, allow no warning, and return its globals."""
    monkeypatch.chdir(tmp_path)

    def run(script):
        names = runpy.run_path(str(script), run_name="__main__")
        printed = capfd.readouterr()
        # A warning in a worker process is printed, not raised.
        assert "Warning" not in printed.err
        return SimpleNamespace(**names, printed=printed.out)

    return run


@pytest.fixture
def example(run, request):
    """Run the example that the test is named after."""
    result = run(ROOT / "examples" / f"{request.node.name.removeprefix('test_')}.py")
    assert result.printed
    return result


def test_every_example_has_its_test():
    assert {f"test_{path.stem}" for path in ROOT.glob("examples/*.py")} <= set(
        globals()
    )


def test_quickstart(example):
    assert list(example.ours.column_kinds_) == [
        "ignored",
        "category",
        "number",
        "date",
        "number",
    ]
    rows = re.findall(r"^(\w+) +(\w+) prices +([\d.]+) ", example.printed, re.MULTILINE)
    rmse = {(name, prices): float(error) for name, prices, error in rows}
    assert (
        rmse["RobustMLPRegressor", "dirty"] < 1.3 * rmse["RobustMLPRegressor", "clean"]
    )
    assert rmse["MLPRegressor", "dirty"] > 1.5 * rmse["RobustMLPRegressor", "dirty"]
    assert example.flagged[example.slipped].mean() > 0.8
    assert example.flagged[~example.slipped].mean() < 0.02


def test_audit_a_csv(example):
    wrong = np.flatnonzero(abs(example.price - example.true_price) > 0)
    listed = Path("to_correct.csv").read_text().splitlines()[1:]
    assert {line.split(",")[0] for line in listed[:10]} == {f"flat-{n}" for n in wrong}
    assert len(listed) <= 12
    suggested = example.found.suggested_[wrong]
    assert suggested == pytest.approx(example.true_price[wrong], rel=0.25)
    assert "Judged by regression with RobustMLPRegressor" in example.printed
    assert "flat-77" in Path("audit.html").read_text(encoding="utf-8")
    cells = ["=1+1", " @SUM(A1)", "Oslo", -5.0]
    assert list(map(example.as_text, cells)) == ["'=1+1", "' @SUM(A1)", "Oslo", -5.0]


def test_correct_a_table(example):
    wrong_before, wrong_after = (
        (table != example.true_table).to_numpy().sum()
        for table in (example.table, example.corrected)
    )
    assert wrong_after < wrong_before / 3
    assert example.widths["corrected"] < example.widths["as it came"] / 2
    assert example.corrected.dtypes.equals(example.table.dtypes)


def test_grid_search(example):
    losses = {name: model[-1].loss for name, model in example.models.items()}
    assert losses == {"R2": "squared_error", "trimmed": "cauchy"}
    by_r2, by_trimmed = (
        example.models[name].score(example.X_test, example.y_test) for name in losses
    )
    assert by_trimmed > 0.8 > 0.5 > by_r2
    assert example.suspect[:90].mean() > 0.95
    assert example.suspect[90:].mean() < 0.02


def test_search_on_dask(example):
    assert any(example.tasks.values())
    assert_array_equal(example.on_dask, example.serial)
    assert example.serial[0] < example.serial[1]


def test_streaming(example):
    model = example.model
    assert model.t_ == 100_000
    assert model.score(example.X_test, example.y_test) > 0.9
    assert len(pickle.dumps(model)) < 0.1 * model.t_ * example.X[0].nbytes


def test_digits_under_noise(example):
    accuracy = example.accuracy
    assert all(scores[0] > 0.9 for scores in accuracy.values())
    assert all((np.diff(scores) < 0).all() for scores in accuracy.values())
    # WDRO alone is within one seed's noise of ERM here.
    noisy = {name: scores[1:].mean() for name, scores in accuracy.items()}
    assert noisy["WDRO+MIX"] > max(noisy["ERM"], noisy["MIXUP"]) + 0.01
    assert all(broken > 1.5 * survive for survive, broken in example.steepness.values())


def test_lederer_example_1(example):
    assert max(example.rmse[0].values()) < 0.2
    # At 10%, no loss does much better than the others.
    dirty = example.rmse[0.02]
    assert dirty.pop("squared_error") > 1.2 * max(dirty.values())
    assert min(example.excess.values()) > 100 * np.var(example.y)


def test_surrogate_error(example):
    assert example.slope == pytest.approx(2, abs=0.3)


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


@pytest.mark.parametrize(
    "name", [name for name, code in PAGES.items() if code and name not in CHECKED_PAGES]
)
def test_page(page, name):
    page(name)


@pytest.fixture(scope="module")
def planted():
    """The mistakes that were put into the manual's table."""
    names = runpy.run_path(str(ROOT / "docs" / "make_samples.py"))
    slips, placeholders = names["SLIPS"], names["PLACEHOLDERS"]
    return SimpleNamespace(slips=pd.Series(slips), rows={*slips, *placeholders})


def test_readme(page, planted):
    ran = page("README.md")
    flagged = set(np.flatnonzero(ran.found.flagged_))
    assert planted.rows <= flagged
    assert len(flagged) <= len(planted.rows) + 3
    assert "Certified on 200 held-out rows" in ran.printed
    # The noise alone makes a median error of 4%.
    assert np.median(abs(ran.model.predict(ran.X[600:]) / ran.y[600:] - 1)) < 0.06


def test_tutorial(page, planted):
    ran = page("tutorial.md")
    assert 2 in ran.X_test.index
    true_prices = ran.y / planted.slips.reindex(ran.y.index, fill_value=1)
    assert_allclose(ran.y_train, true_prices[ran.y_train.index])
    assert 9999 not in ran.y_train.to_numpy()
    assert len(ran.y_train) >= 597

    kinds = ["ignored", "category", "number", "number", "date"]
    assert list(ran.model.column_kinds_) == kinds
    widths = ran.high - ran.low
    assert widths[ran.high.argmax()] > widths[ran.high.argmin()] > 0
    assert (np.diff(ran.model.predict(ran.growing)) > 0).all()
    assert ran.report.terms_["absolute_error_bound"] < 0.2 * ran.y.median()
    assert ran.report.terms_["interval_coverage_bound"] > 0.75

    raw = [["F-2000", "Harbour", "72 m²", "?", "20/11/2024"]]
    expected = ran.model.predict(pd.DataFrame(raw, columns=ran.X.columns))
    assert_allclose(ran.served, expected)


def test_serving(page):
    ran = page("serving.md")
    X = pd.DataFrame(ran.rows | {"sold": ["20/01/2024", None]})
    assert_allclose(ran.prices, ran.model.predict(X))
    assert_array_equal(ran.seconds, [1_705_104_000, 1_706_832_000, np.nan])


@pytest.mark.filterwarnings(
    "ignore:X does not have valid feature names",  # MAPIE tries an array of zeros.
    "ignore::PendingDeprecationWarning:shap",
)
def test_recipes(page):
    ran = page("recipes.md")
    assert list(ran.model.column_kinds_) == ["number", "category", "date"]

    assert ran.importance["area"] > ran.importance["city"] > 0.1
    assert abs(ran.importance["sold"]) < 0.01
    slope = np.polyfit(ran.by_area["grid_values"][0], ran.by_area["average"][0], 1)[0]
    assert slope == pytest.approx(3, abs=0.2)
    assert_allclose(np.diff(ran.by_city["average"][0]), [80, -40], atol=12)

    explained = ran.effects.sum(axis=1) + ran.explainer.expected_value
    assert_allclose(explained, ran.model.predict(ran.X_test[:10]))
    premium = (
        ran.premium[ran.X_test.index[:10]] - ran.premium[ran.X_train.index[:50]].mean()
    )
    assert_allclose(ran.effects[:, 1], premium, atol=12)

    assert len({trial.value for trial in ran.study.trials}) == 4
    assert ran.study.best_value > -10

    assert "rent_mean" in ran.joined[-1].feature_names_in_
    assert ran.joined.score(ran.X_test, ran.y_test) > 0.9

    y = ran.y_test[200:]
    assert np.mean((ran.low <= y) & (y <= ran.high)) > 0.8
    assert np.max(ran.high - ran.low) < 0.5 * y.std()
    assert ran.sets[np.arange(200), ran.band[y.index], 0].mean() > 0.8
    assert ran.sets.mean() < 0.5

    assert ran.suspect[:40].mean() > 0.6
    assert ran.suspect[40:].mean() < 0.1
