"""Neural networks for dirty data, as scikit-learn estimators."""

from skrobust import metrics, nn
from skrobust._regressor import RobustMLPRegressor

__version__ = "0.1.0.dev0"
__all__ = ["RobustMLPRegressor", "metrics", "nn"]

# Pickles name the public path, so that the private modules can move.
RobustMLPRegressor.__module__ = __name__
