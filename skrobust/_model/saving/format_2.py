"""From format 2, which held a network as torch's `state_dict`, to format 3.

A model that comes from format 1 lacks some of its fields.
"""

import re
from typing import Any

import numpy as np

from skrobust._table.parse.templates import CURRENCY, scan


def migrate(plain: dict[str, Any]) -> dict[str, Any]:
    model = plain | {"network": _network(plain["network"])}
    model["feature_map"] = model.pop("features") | {"record": "feature_map"}
    feature_map = model["feature_map"]
    if table := feature_map["reader"].get("table"):
        table = table | {"formats": tuple(map(_format, table["formats"]))}
        feature_map["reader"] = feature_map["reader"] | {"table": table}
        encodings = tuple(map(_encoding, feature_map["encoder"]["encodings"]))
        feature_map["encoder"] = feature_map["encoder"] | {"encodings": encodings}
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


def _format(old: dict[str, Any]) -> dict[str, Any]:
    """State an old reading in today's terms."""
    if old["record"] == "label_format":
        # Their keys cannot be made anew: the rows, and many levels, are gone.
        return old | {"hash_name": "blake2b", "folds_spellings": False}
    if old["record"] == "date_format":
        return old | {"rules_since": 0}
    if old["record"] != "number_format":
        return old
    # A unit was a currency, a suffix, or both. Multipliers were suffixes too.
    first, _, rest = old["unit"].partition(" ")
    is_money = re.fullmatch(CURRENCY, first)
    templates = [scan(f"{first}1 {rest}" if is_money else f"1 {old['unit']}").template]
    templates += [scan(f"1 {old['remark']}").template] * bool(old["remark"])
    has_point = old["unit"].startswith(("$", "£", "¥", "₹"))
    return {
        "record": "number_format",
        "decimal": old["decimal"] or "." * has_point,
        "templates": tuple(template.strip() for template in templates),
        "multipliers": "",
        "was_blank": old["was_blank"],
    }


def _encoding(old: dict[str, Any] | None) -> dict[str, Any] | None:
    if old and old["record"] == "number_encoding":
        return {"record": "number_encoding", "n_templates": 1 + bool(old["remark"])}
    if old and old["record"] == "label_encoding":
        return {"record": "word_encoding", "levels": old}
    return old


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
