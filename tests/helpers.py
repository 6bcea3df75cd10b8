import io
import os
import pickle

import numpy as np
import pytest
import torch
from sklearn.base import clone

from skrobust import RobustMLPRegressor, WDROClassifier

#: Seeds the models and their data. A test that passes on only some values is lucky.
SEED = int(os.environ.get("SKROBUST_TEST_SEED", "0"))

ROBUST_LOSSES = ["absolute_error", "huber", "cauchy", "tukey", "quantile"]
SOLVERS = ["adam", "sgd", "lbfgs"]

#: With these, the manual says, training is scikit-learn's.
SKLEARN_SETTINGS = {
    "hidden_layer_sizes": (100,),
    "batch_size": 200,
    "learning_rate": "constant",
    "learning_rate_init": 0.001,
    "beta_2": 0.999,
    "max_iter": 200,
    "b_M": None,
    "standardize": False,
}

short_fits = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")


class HostGenerator(torch.Generator):
    """Stands in for that of a device which is not there."""

    def __new__(cls, device="cpu"):
        return super().__new__(cls)


def regressor(**parameters):
    """The defaults, seeded."""
    return RobustMLPRegressor(**{"random_state": SEED} | parameters)


def quick_regressor(**parameters):
    """A small, short fit, for tests that do not judge accuracy. Needs `short_fits`."""
    return regressor(**{"hidden_layer_sizes": (8, 8), "max_iter": 20} | parameters)


def small_regressor(**parameters):
    """Accurate on easy data, at a tenth of the defaults' cost. Needs `short_fits`."""
    small = {"hidden_layer_sizes": (16, 16), "b_M": 3, "max_iter": 60}
    return regressor(**small | parameters)


def classifier(**parameters):
    return WDROClassifier(**{"random_state": SEED} | parameters)


def quick_classifier(**parameters):
    return classifier(**{"hidden_layer_sizes": (8, 8), "max_iter": 20} | parameters)


def small_classifier(**parameters):
    small = {"hidden_layer_sizes": (16, 16), "b_M": 10, "max_iter": 40}
    return classifier(**small | parameters)


def largest_norm(model):
    return max(np.linalg.norm(matrix) for matrix in model.coefs_)


def names_in_pickle(model):
    """Return the classes and functions, other than NumPy's, that loading imports."""
    names = set()

    class Recorder(pickle.Unpickler):
        def find_class(self, module, name):
            names.add(f"{module}.{name}")
            return super().find_class(module, name)

    Recorder(io.BytesIO(pickle.dumps(model))).load()
    return {name for name in names if not name.startswith("numpy")}


def run_check(estimator, check):
    """Only the checks that judge what a model has learnt need its whole budget."""
    judges = ("_train", "_equivalence", "class_weight", "_classes", "one_label", "_int")
    is_judged = any(word in check.func.__name__ for word in judges)
    check(estimator if is_judged else clone(estimator).set_params(max_iter=2))
