"""Displays in scikit-learn's style: each stores results, and `plot` draws them."""

from skrobust.plot._bound import BoundDisplay
from skrobust.plot._certified_accuracy import CertifiedAccuracyDisplay
from skrobust.plot._gradients import GradientDiagnosticsDisplay
from skrobust.plot._losses import LossDisplay
from skrobust.plot._residuals import ResidualDisplay
from skrobust.plot._robustness_curve import RobustnessCurveDisplay
from skrobust.plot._worst_case import WorstCaseRiskDisplay

__all__ = [
    "BoundDisplay",
    "CertifiedAccuracyDisplay",
    "GradientDiagnosticsDisplay",
    "LossDisplay",
    "ResidualDisplay",
    "RobustnessCurveDisplay",
    "WorstCaseRiskDisplay",
]
