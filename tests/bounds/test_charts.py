"""One chart serves reports and audits, whatever their numbers."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from skrobust._render.charts import Axis, Chart

VALUES = st.floats(-1e30, 1e30, allow_subnormal=False, width=64)


@given(
    st.lists(VALUES | st.sampled_from([np.nan, np.inf]), min_size=1), st.integers(4, 6)
)
def test_finite_points_and_ticks_lie_inside_the_frame(values, n_steps):
    axis = Axis.over(np.array(values), "", n_steps=n_steps)
    chart = Chart(axis, axis, [])
    left, right, top, bottom = chart.frame
    shown = [*values, *axis.ticks]
    points = chart.points(shown, shown)
    assert len(points) == np.isfinite(shown).sum()
    assert all(left <= x <= right and top <= y <= bottom for x, y in points)
    assert 2 <= len(set(axis.ticks.values())) == len(axis.ticks) <= n_steps + 1


@pytest.mark.parametrize(
    ("values", "unit", "ticks"),
    [
        ([0, 1], None, ["0", "0.2", "0.4", "0.6", "0.8", "1"]),
        ([205e3, 809e3], None, ["200,000", "400,000", "600,000", "800,000"]),
        ([-20, 5000], 5, ["-10", "0", "10", "100", "1,000"]),
        ([1.5e5, 3e6], 1e5, ["200,000", "500,000", "1,000,000", "2,000,000"]),
        ([120, 850], 100, ["200", "400", "600", "800"]),
        ([0, 6e7], None, ["0", "10M", "20M", "30M", "40M", "50M", "60M"]),
        ([0, 4e-5], None, ["0", "0.00001", "0.00002", "0.00003", "0.00004"]),
    ],
)
def test_ticks_are_round(values, unit, ticks):
    assert list(Axis.over(np.array(values), "", unit).ticks.values()) == ticks


@given(
    st.lists(st.floats(-1e12, 1e12).map(lambda value: round(value, 6)), min_size=1),
    st.none() | st.floats(1e-3, 1e6),
)
def test_an_axis_has_two_names_or_more_and_none_collide(values, unit):
    axis = Axis.over(np.array(values), "", unit)
    chart = Chart(axis, axis, [], width=480)
    left, right, top, bottom = chart.frame
    assert len(chart.x_labels) >= 2
    places = axis.place(list(chart.x_labels), left, right)
    half_widths = 3.5 * np.array([len(name) for name in chart.x_labels.values()])
    assert ((places + half_widths)[:-1] < (places - half_widths)[1:]).all()
    assert places[-1] + half_widths[-1] <= chart.width
    assert (np.diff(axis.place(list(axis.ticks), top, bottom)) >= 13).all()
