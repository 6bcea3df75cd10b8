"""Displays in scikit-learn's style: each stores results, and `plot` draws them."""

from skrobust.plot._bounds import (
    BoundDisplay,
    CertifiedAccuracyDisplay,
    WorstCaseRiskDisplay,
)
from skrobust.plot._diagnostics import (
    GradientDiagnosticsDisplay,
    LossDisplay,
    ResidualDisplay,
    RobustnessCurveDisplay,
)

__all__ = [
    "BoundDisplay",
    "CertifiedAccuracyDisplay",
    "GradientDiagnosticsDisplay",
    "LossDisplay",
    "ResidualDisplay",
    "RobustnessCurveDisplay",
    "WorstCaseRiskDisplay",
]
