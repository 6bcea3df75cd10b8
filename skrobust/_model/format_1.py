"""The migration from format 1, which was the estimator's own `__dict__`.

No other file knows its names.
"""

from dataclasses import replace
from typing import Any

import numpy as np
import torch

from skrobust._model.fitted import FittedModel, Transport
from skrobust._model.losses import classification_loss, regression_loss
from skrobust._model.network import Network, Perceptron
from skrobust._model.noise import NoiseProfile
from skrobust._model.saving import as_tensors
from skrobust._model.summary import Moments, Progress, TrainingSummary
from skrobust._model.targets import ClassTargets, NumericTargets
from skrobust._table.feature_map import FeatureMap
from skrobust._table.reading import FeatureReader
from skrobust._table.related.sketch import RowSketch
from skrobust._table.scaling import InputScaling
from skrobust.nn import Link, LogLink

_PRIVATE_NAMES = (
    "_architecture",
    "_input_scaling",
    "_multilabel",
    "_n_training_rows",
    "_noise",
    "_objective_arguments",
    "_optimizer_memory",
    "_sketch",
    "_steps",
    "_summary",
    "_target_scaling",
)
_EFFICIENT_SCALES = {"huber": 1.345, "cauchy": 2.385, "tukey": 4.685}


def migrate(state: dict[str, Any], owner: str) -> tuple[dict[str, Any], Any]:
    """Return an estimator's other attributes, and its model or None."""
    rest = {name: value for name, value in state.items() if name not in _PRIVATE_NAMES}
    if "net_" not in state:
        return rest, None
    scaling = dict(state["_input_scaling"])
    names, allows_blanks = state.get("feature_names_in_"), scaling.pop("fills_blanks")
    reader = FeatureReader(
        owner, names, scaling["row_shape"], allows_blanks, counts_dates=True
    )
    arguments = state["_objective_arguments"]
    transport = Transport(
        arguments["mobility"],
        arguments["lambda_grad"],
        arguments.get("wasserstein_radius", 0.0),
        arguments.get("wasserstein_order", 2.0),
        arguments.get("transport_norm", "l2"),
    )
    sketch = RowSketch(**state["_sketch"])
    summary = TrainingSummary(state["b_M_"], state["_n_training_rows"], sketch)
    task = _classification if "classes_" in state else _regression
    return rest, FittedModel(
        feature_map=FeatureMap(reader, InputScaling(**scaling)),
        network=_network(state),
        transport=transport,
        progress=_progress(state),
        **task(state, summary),
    )


def _network(state: dict[str, Any]) -> Network:
    shape = dict(state["_architecture"])
    if (recipe := shape.pop("module")) is None:
        network: Network = Perceptron(**shape)
    else:
        sizes = {name: shape[name] for name in ("input_shape", "n_outputs")}
        network = Network(recipe=recipe, **sizes)
    return network.with_weights(as_tensors(state["net_"]["weights"]))


def _progress(state: dict[str, Any]) -> Progress:
    return Progress(
        steps=state["_steps"],
        rows_seen=state["t_"],
        n_iter=state["n_iter_"],
        losses=state["loss_curve_"],
        best_loss=state["best_loss_"],
        validation_scores=state["validation_scores_"],
        best_validation_score=state["best_validation_score_"],
        epochs=state["net_"]["history"],
        optimizer=state["_optimizer_memory"],
        criterion=state["net_"]["criterion"],
    )


def _classification(state: dict[str, Any], summary: TrainingSummary) -> dict[str, Any]:
    multilabel = state["_multilabel"]
    return {
        "targets": ClassTargets(state["classes_"], multilabel, state["class_weight_"]),
        "loss": classification_loss(state["_objective_arguments"]["loss"], multilabel),
        "summary": summary,
    }


def _regression(state: dict[str, Any], summary: TrainingSummary) -> dict[str, Any]:
    arguments, scaling = state["_objective_arguments"], dict(state["_target_scaling"])
    # The link is the saved one, also where a loss object has since got its own.
    link = LogLink() if scaling.pop("log_link") else Link()
    name = arguments["loss"]
    loss: Any = regression_loss(name, {"quantile": arguments["quantile"]})
    has_threshold = isinstance(name, str) and name in _EFFICIENT_SCALES
    if has_threshold:
        if (threshold := arguments["threshold"]) is None:
            learnt = state["net_"]["criterion"]
            noise = learnt["noise"] * (learnt["widening"] if name == "cauchy" else 1)
            threshold = _EFFICIENT_SCALES[name] * noise.astype(np.float64)
        loss = replace(loss, scale=torch.from_numpy(np.array(threshold)))
    moments = {key: value for key, value in state["_summary"].items() if key != "n"}
    moments["threshold_was_fitted"] = has_threshold and arguments["threshold"] is None
    return {
        "targets": NumericTargets(link=link, **scaling),
        "loss": loss,
        "summary": replace(
            summary, moments=Moments(**moments), noise=NoiseProfile(**state["_noise"])
        ),
    }
