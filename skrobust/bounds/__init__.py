"""Both papers' Theorem 4, and certificates from held-out rows.

The names that `__all__` leaves out serve the plots, and may change.
"""

from skrobust.bounds._certificates import clopper_pearson_bound, kl_bound
from skrobust.bounds._lederer import IDEALISED, MEANINGS, Ingredients, point_of
from skrobust.bounds._lederer_formulas import (
    corrupted_input_scale,
    envelope,
    rademacher_bound,
    sharp_excess,
    theorem2_bound,
    theorem4_excess,
    theorem4_risk,
    uniform_bound,
)
from skrobust.bounds._report import BoundReport, bound_report, safe_radii
from skrobust.bounds._subject import Subject
from skrobust.bounds._wasserstein import WorstCase
from skrobust.bounds._wasserstein_formulas import surrogate_risk, worst_case_upper

__all__ = [
    "BoundReport",
    "bound_report",
    "clopper_pearson_bound",
    "corrupted_input_scale",
    "envelope",
    "kl_bound",
    "rademacher_bound",
    "sharp_excess",
    "surrogate_risk",
    "theorem2_bound",
    "theorem4_excess",
    "theorem4_risk",
    "uniform_bound",
    "worst_case_upper",
]
