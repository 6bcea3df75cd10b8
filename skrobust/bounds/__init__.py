"""Both papers' Theorem 4, and certificates from held-out rows. Formulas only."""

from skrobust.bounds._certificates import clopper_pearson_bound, kl_bound
from skrobust.bounds._lederer import (
    corrupted_input_scale,
    envelope,
    rademacher_bound,
    sharp_excess,
    theorem2_bound,
    theorem4_excess,
    theorem4_risk,
    uniform_bound,
)
from skrobust.bounds._wasserstein import surrogate_risk, worst_case_upper

__all__ = [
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
