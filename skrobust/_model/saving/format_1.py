"""From format 1, which was the estimator's own `__dict__`, to format 2."""

from typing import Any

import numpy as np

from skrobust._loss.base import Loss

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
    "net_",
)
_EFFICIENT_SCALES = {"huber": 1.345, "cauchy": 2.385, "tukey": 4.685}


def migrate(state: dict[str, Any], owner: str) -> dict[str, Any]:
    rest = {name: value for name, value in state.items() if name not in _PRIVATE_NAMES}
    if "net_" not in state:
        return rest | {"_model": None}
    arguments, scaling = state["_objective_arguments"], dict(state["_input_scaling"])
    reader = _record(
        "reader",
        owner=owner,
        names=state.get("feature_names_in_"),
        row_shape=scaling["row_shape"],
        allows_blanks=scaling.pop("fills_blanks"),
        counts_dates=True,
    )
    shape = dict(state["_architecture"])
    recipe = shape.pop("module")
    network = _record("perceptron" if recipe is None else "network", **shape)
    model = _record(
        "model",
        features=_record(
            "features", reader=reader, scaling=_record("scaling", **scaling)
        ),
        network=network | {"recipe": recipe, "module": state["net_"]["weights"]},
        transport=_record(
            "transport",
            scale=arguments["mobility"],
            lambda_grad=arguments["lambda_grad"],
            radius=arguments.get("wasserstein_radius", 0.0),
            order=arguments.get("wasserstein_order", 2.0),
            norm=arguments.get("transport_norm", "l2"),
        ),
        summary=_record(
            "summary",
            radius=state["b_M_"],
            n_rows=state["_n_training_rows"],
            sketch=_record("sketch", **state["_sketch"]),
        ),
        progress=_record(
            "progress",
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
        ),
    )
    if isinstance(loss := arguments["loss"], str | Loss):
        model["loss"] = loss
    else:
        model["loss"] = _record("user_loss", function=loss)
    (_add_classes if "classes_" in state else _add_numbers)(model, state)
    return rest | {"_model": model}


def _add_classes(model: dict[str, Any], state: dict[str, Any]) -> None:
    multilabel = state["_multilabel"]
    model["targets"] = _record(
        "class_targets",
        classes=state["classes_"],
        multilabel=multilabel,
        class_weight=state["class_weight_"],
    )
    if isinstance(name := model["loss"], str):
        q = {"log_loss": 0.0, "gce": 0.7}[name]
        model["loss"] = _record("cross_entropy", q=q, multilabel=multilabel)


def _add_numbers(model: dict[str, Any], state: dict[str, Any]) -> None:
    arguments, scaling = state["_objective_arguments"], dict(state["_target_scaling"])
    # The link is the saved one, also where a loss object has since got its own.
    link = _record("log_link" if scaling.pop("log_link") else "identity_link")
    model["targets"] = _record("numeric_targets", link=link, **scaling)
    moments = {key: value for key, value in state["_summary"].items() if key != "n"}
    moments["threshold_was_fitted"] = False
    if isinstance(name := model["loss"], str):
        model["loss"] = loss = _record(name)
        if name == "quantile":
            loss["quantile"] = float(arguments["quantile"])
        elif name in _EFFICIENT_SCALES and arguments["threshold"] is not None:
            loss["scale"] = np.array(arguments["threshold"])
        elif name in _EFFICIENT_SCALES:
            learnt = state["net_"]["criterion"]
            noise = learnt["noise"] * (learnt["widening"] if name == "cauchy" else 1)
            loss["scale"] = _EFFICIENT_SCALES[name] * noise.astype(np.float64)
            moments["threshold_was_fitted"] = True
    model["summary"]["moments"] = _record("moments", **moments)
    model["summary"]["noise"] = _record("noise", **state["_noise"])


def _record(record: str, /, **fields: Any) -> dict[str, Any]:
    return {"record": record} | fields
