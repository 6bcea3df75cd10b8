import sys

import matplotlib.pyplot as plt
import numpy as np
import pytest
from helpers import quick_classifier, quick_regressor, short_fits
from numpy.testing import assert_allclose, assert_array_equal

from skrobust import BoundReport, bound_report, nn, plot

pytestmark = short_fits


@pytest.fixture(autouse=True)
def render_every_figure():
    plt.switch_backend("agg")
    yield
    for number in plt.get_fignums():
        plt.figure(number).canvas.draw()
    plt.close("all")


@pytest.fixture(scope="module")
def fitted(blobs):
    return quick_classifier().fit(*blobs)


def drawn(display):
    return {line.get_label(): line.get_ydata() for line in display.ax_.lines}


@pytest.mark.parametrize("n_outputs", [1, 2])
def test_the_bounds_pass_through_the_reports_values(linear, n_outputs):
    report = BoundReport(quick_regressor()).fit(
        linear[0], linear[0][:, :n_outputs] ** [1, 2][:n_outputs]
    )
    lines = drawn(plot.BoundDisplay.from_report(report))
    by_radius = drawn(plot.BoundDisplay.from_report(report, against="b_M"))
    for name in ("uniform_bound", "theorem4_excess"):
        assert lines[name][0] == pytest.approx(report.terms_[name])
        assert lines[name][-1] < lines[name][0]
        assert by_radius[name][-1] > by_radius[name][0]


def test_the_bracket_is_the_reports(blobs, fitted):
    lines = drawn(
        plot.WorstCaseRiskDisplay.from_estimator(fitted, *blobs, radii=[0, 0.1])
    )
    terms = bound_report(fitted, *blobs, radius=0.1).terms_
    assert_allclose(
        lines["upper bound"], [terms["empirical_risk"], terms["worst_case_upper"]]
    )
    assert lines["Theorem 4's surrogate"][1] == pytest.approx(terms["surrogate"])


def test_certified_accuracy_falls_from_the_accuracy_to_zero(blobs, fitted):
    report = bound_report(fitted, *blobs, radius=0.05)
    display = plot.CertifiedAccuracyDisplay.from_report(report, *blobs)
    assert_allclose(display.accuracy[[0, -1]], [fitted.score(*blobs), 0])
    assert display.accuracy[display.radii <= 0.05][-1] == pytest.approx(
        report.terms_["certified_accuracy"]
    )


def test_curves_share_axes_and_names_stay_text(blobs, fitted):
    arguments = fitted, *blobs, "gaussian", [0, 1]
    first = plot.RobustnessCurveDisplay.from_estimator(*arguments, name=r"$\nonsense$")
    second = plot.RobustnessCurveDisplay.from_estimator(*arguments, ax=first.ax_)
    assert list(drawn(second)) == [r"$\nonsense$", "WDROClassifier"]
    assert drawn(second)["WDROClassifier"][0] == pytest.approx(fitted.score(*blobs))


def test_the_histogram_holds_every_row(blobs, fitted):
    display = plot.GradientDiagnosticsDisplay.from_estimator(
        fitted, *blobs, "gaussian", 0.3
    )
    assert sum(bar.get_height() for bar in display.ax_.patches) == 300


def test_hubers_influence_is_a_clipped_line():
    display = plot.LossDisplay.from_losses(
        {"huber": nn.HuberLoss(2.0)}, kind="influence"
    )
    assert_allclose(drawn(display)["huber"], display.residuals.clip(-2, 2))
    assert len(plot.LossDisplay.from_losses().curves) == 5


def test_flagged_residuals(dirty, default_on_dirty):
    display = plot.ResidualDisplay.from_estimator(default_on_dirty, *dirty)
    assert_array_equal(display.flagged, default_on_dirty.flag_outliers(*dirty))
    assert np.all(drawn(display)["flagged (15)"] > 990)


def test_the_wrong_kind_of_model_is_refused(linear, blobs, fitted):
    with pytest.raises(ValueError, match="none of Lederer's bounds"):
        plot.BoundDisplay.from_report(bound_report(fitted, *blobs))
    with pytest.raises(TypeError, match="needs a classifier"):
        plot.WorstCaseRiskDisplay.from_estimator(
            quick_regressor().fit(*linear), *linear
        )


def test_without_matplotlib_the_extra_is_named(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setitem(sys.modules, "matplotlib", None)
        with pytest.raises(ImportError, match=r"\.\[plot\]"):
            plot.LossDisplay.from_losses()
