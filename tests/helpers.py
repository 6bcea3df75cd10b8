import numpy as np
import pytest

from skrobust import RobustMLPRegressor

ROBUST_LOSSES = ["absolute_error", "huber", "cauchy", "tukey", "quantile"]
SOLVERS = ["adam", "sgd", "lbfgs"]

#: With these, the manual says, training is scikit-learn's.
SKLEARN_SETTINGS = {
    "hidden_layer_sizes": (100,),
    "batch_size": 200,
    "learning_rate": "constant",
    "learning_rate_init": 0.001,
    "max_iter": 200,
    "b_M": None,
    "standardize": False,
}

short_fits = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")


def regressor(**parameters):
    """The defaults, seeded."""
    return RobustMLPRegressor(**{"random_state": 0} | parameters)


def quick_regressor(**parameters):
    """A small, short fit, for tests that do not judge accuracy. Needs `short_fits`."""
    return regressor(**{"hidden_layer_sizes": (8, 8), "max_iter": 20} | parameters)


def largest_norm(model):
    return max(np.linalg.norm(matrix) for matrix in model.coefs_)
