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
    assert 1 <= len(set(axis.ticks.values())) == len(axis.ticks) <= n_steps + 1


@pytest.mark.parametrize(
    ("values", "unit", "ticks"),
    [
        ([0, 1], None, ["0", "0.2", "0.4", "0.6", "0.8", "1"]),
        ([205e3, 809e3], None, ["200,000", "400,000", "600,000", "800,000"]),
        ([-20, 5000], 5, ["-10", "0", "10", "100", "1,000"]),
    ],
)
def test_ticks_are_round(values, unit, ticks):
    assert list(Axis.over(np.array(values), "", unit).ticks.values()) == ticks
