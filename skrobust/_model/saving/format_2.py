"""From format 2, which held a network as torch's `state_dict`, to format 3.

A model that comes from format 1 lacks some of its fields.
"""

from typing import Any

import numpy as np


def migrate(plain: dict[str, Any]) -> dict[str, Any]:
    model = plain | {"network": _network(plain["network"])}
    model["feature_map"] = model.pop("features") | {"record": "feature_map"}
    reader = model["feature_map"]["reader"]
    if table := reader.get("table"):
        # Their keys cannot be made anew: the rows, and many levels, are gone.
        formats = tuple(
            each | {"hash_name": "blake2b"}
            if each["record"] == "label_format"
            else each
            for each in table["formats"]
        )
        model["feature_map"]["reader"] = reader | {
            "table": table | {"formats": formats}
        }
    loss = model["loss"]
    if isinstance(loss, dict) and isinstance(loss.get("scale"), dict):
        model["loss"] = loss | {"scale": loss["scale"]["values"]}

    summary = model["summary"] = dict(model["summary"])
    summary["coverage"] = summary.get("coverage") or {"record": "coverage"}
    if (noise := summary.get("noise")) and noise.get("skews") is None:
        summary["noise"] = noise | {"skews": list(map(np.ones_like, noise["scales"]))}
    targets = model["targets"]
    if targets["record"] == "class_targets" and not summary.get("label_noise"):
        # The classes were not counted, so each is taken to be as often wrong.
        n_classes = len(targets["classes"])
        n_questions, n_answers = (
            (n_classes, 2) if targets["multilabel"] else (1, n_classes)
        )
        assumed = {
            "record": "label_noise",
            "sharpness": 1.0,
            "shifts": np.zeros(n_answers),
            "overwrites": np.full(n_answers, 0.01 / n_answers),
        }
        summary["label_noise"] = (assumed,) * n_questions
    return model


def _network(old: dict[str, Any]) -> dict[str, Any]:
    if old["record"] == "network":
        kept = {name: old[name] for name in ("input_shape", "n_outputs", "recipe")}
        return {"record": "module", "module": old["module"]} | kept
    arrays, n_members = old["module"], old.get("n_members", 1)
    weights, biases = [], []
    for depth in range(len(old["hidden_layer_sizes"]) + 1):
        weight = arrays[f"layers.{depth}.weight"]
        weights.append(weight.reshape(n_members, -1, weight.shape[1]))
        if old["fit_intercept"]:
            biases.append(arrays[f"layers.{depth}.bias"].reshape(n_members, -1, 1))
    ramps = None
    if old["ramps"] is not None:
        # These, and not the record's own, are rounded as they were in training.
        ramps = {name: arrays[f"ramps.{name}"] for name in old["ramps"]}
        ramps.setdefault("tails", np.zeros((3, len(ramps["columns"]))))
        ramps |= {"record": "ramps", "n_inputs": old["input_shape"][0]}
    return {
        "record": "perceptron",
        "weights": tuple(weights),
        "biases": tuple(biases),
        "activation": old["activation"],
        "ramps": ramps,
        "directions": old.get("directions"),
    }
