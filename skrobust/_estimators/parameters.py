"""The values that each of the estimators' parameters may take."""

import math
from collections.abc import Mapping
from numbers import Integral
from typing import Any

import numpy as np

from skrobust._checks import Rule, brief, count, instance_of, number, one_of, positive
from skrobust._loss.penalties import DUAL_ORDERS
from skrobust._model.losses import CLASSIFICATION_LOSSES, REGRESSION_LOSSES
from skrobust._model.module import is_module
from skrobust._model.perceptron import ACTIVATIONS
from skrobust._table.related.splits import MOST_SPLITS


def _layer_sizes(name: str, value: Any) -> None:
    for size in np.ravel(np.array(value, dtype=object)):
        (count("auto") if np.isscalar(value) else count())(name, size)


def _cv(name: str, value: Any) -> None:
    if np.isscalar(value):
        number(2, MOST_SPLITS, "both", Integral)(name, value)
    elif value is not None and not hasattr(value, "split") and not np.iterable(value):
        raise TypeError(
            f"{name} must be a number, a splitter or index pairs, got {value!r}."
        )


def _n_jobs(name: str, value: Any) -> None:
    number(-math.inf, kind=Integral, also=[None])(name, value)
    if value == 0:
        raise ValueError(f"{name} must be None, a number of threads, or -1 for all.")


def _module(name: str, value: Any) -> None:
    builds = callable(getattr(value, "build", None)) and not isinstance(value, type)
    if not (value is None or is_module(value) or builds):
        raise TypeError(
            f"{name} must be an instance of torch.nn.Module, or an object with a "
            f"method build(input_shape, n_outputs), got {value!r}."
        )


def _columns(name: str, value: Any) -> None:
    is_list = np.ndim(np.array(value, dtype=object)) == 1
    if not (is_list or value is None or str(value) == "from_dtype"):
        raise ValueError(
            f"{name} must be 'from_dtype', None, or a list of names, of positions or "
            f"of booleans, got {value!r}."
        )


def _directions(name: str, value: Any) -> None:
    is_list = np.ndim(np.array(value, dtype=object)) == 1
    if not (is_list or value is None or isinstance(value, Mapping)):
        raise ValueError(
            f"{name} must be None, a dict such as {{'area': 1}}, or one of -1, 0 and 1 "
            f"for each column, got {brief(value)}."
        )


def _mixup(name: str, value: Any) -> None:
    is_pair = isinstance(value, (tuple, list)) and len(value) == 2
    for parameter in value if is_pair else [value]:
        (positive() if is_pair else positive(None))(name, parameter)


def _augment(name: str, value: Any) -> None:
    steps = value if isinstance(value, (tuple, list)) else [value]
    are_callable = all(callable(step) and not isinstance(step, type) for step in steps)
    if value not in ("auto", None) and not are_callable:
        raise TypeError(
            f"{name} must be a callable object, such as skrobust.nn.GaussianNoise(), "
            f"or a list of them, got {value!r}."
        )


def _class_weight(name: str, value: Any) -> None:
    if not (value is None or isinstance(value, Mapping)):
        one_of(["balanced"])(name, value)


FLAG = instance_of(bool, np.bool_)

_SHARED_RULES: dict[str, Rule] = {
    "hidden_layer_sizes": _layer_sizes,
    "activation": one_of(ACTIVATIONS),
    "solver": one_of(["adam", "sgd", "lbfgs"]),
    "alpha": number(0),
    "batch_size": count("auto"),
    "learning_rate": one_of(["cosine", "constant", "invscaling", "adaptive"]),
    "learning_rate_init": positive(),
    "power_t": number(0),
    "max_iter": count(None),
    "shuffle": FLAG,
    "tol": number(0),
    "verbose": instance_of(Integral, np.bool_),
    "warm_start": FLAG,
    "momentum": number(0, 1, "both"),
    "nesterovs_momentum": FLAG,
    "early_stopping": FLAG,
    "validation_fraction": number(0, 1),
    "beta_1": number(0, 1),
    "beta_2": number(0, 1),
    "epsilon": positive(),
    "n_iter_no_change": count(math.inf),
    "max_fun": count(),
    "b_M": positive("auto", None),
    "weight_decay": number(0),
    "ema_decay": number(0, 1, also=[None]),
    "callbacks": instance_of(list, tuple, type(None)),
    "n_jobs": _n_jobs,
    "standardize": FLAG,
    "clip_inputs": positive(None),
    "fit_intercept": FLAG,
    "n_members": count("auto"),
    "cv": _cv,
    "module": _module,
    "categorical_features": _columns,
    "column_kinds": instance_of(Mapping, type(None)),
    "monotonic_cst": _directions,
    "encoding_bins": number(2, kind=Integral, also=["auto", "mixed", None]),
}

REGRESSOR_RULES = _SHARED_RULES | {
    "loss": one_of(REGRESSION_LOSSES, or_callable=True),
    "link": one_of(["auto", "identity", "log"]),
    "loss_scale": positive("auto"),
    "quantile": number(0, 1, "neither"),
    "power": number(1, 2, "both"),
    "lambda_grad": number(0, also=[None]),
}

CLASSIFIER_RULES = _SHARED_RULES | {
    "loss": one_of(CLASSIFICATION_LOSSES, or_callable=True),
    "lambda_grad": number(0, also=["auto", None]),
    "wasserstein_radius": number(0, also=[None]),
    "wasserstein_order": number(1, closed="right"),
    "transport_norm": one_of(DUAL_ORDERS),
    "mixup": _mixup,
    "augment": _augment,
    "label_smoothing": number(0, 1),
    "class_weight": _class_weight,
}
