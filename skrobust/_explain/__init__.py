"""Why each prediction is what it is."""

from skrobust._explain.explaining import explain
from skrobust._explain.result import Explanation

__all__ = ["Explanation", "explain"]
