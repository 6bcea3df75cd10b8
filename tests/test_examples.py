"""Every example shows what it claims."""

import pickle
import re
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal

ROOT = Path(__file__).parents[1]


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
