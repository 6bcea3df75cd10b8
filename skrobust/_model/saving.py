"""The saved form: a format version, the parameters, and the model as plain data.

Each class in `SCHEMA` is saved as a dict of the listed fields, with its name under
"record". A network's `module` is saved as its `state_dict`. All else is a NumPy array,
a plain value or an object of the user's. A report saves its own attributes, with its
findings as a dict.

A new field needs only a default. Any other change needs a new `FORMAT_VERSION`, and a
migration. That includes the names of the modules' weights, and the sketch's row hash.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch

from skrobust import nn
from skrobust._model.coverage import Coverage
from skrobust._model.ensemble import Ensemble
from skrobust._model.fitted import FittedModel, Transport
from skrobust._model.intervals import Intervals
from skrobust._model.label_noise import LabelNoise
from skrobust._model.losses import REGRESSION_LOSSES, UserLoss
from skrobust._model.network import Network, Perceptron
from skrobust._model.noise import NoiseProfile
from skrobust._model.summary import Moments, Progress, TrainingSummary
from skrobust._model.targets import ClassTargets, NumericTargets
from skrobust._model.trees import Trees
from skrobust._table.encode.categories import LabelEncoding, LevelStatistics, OneHot
from skrobust._table.encode.cycles import DateEncoding
from skrobust._table.encode.encoder import (
    DurationEncoding,
    NumberEncoding,
    TableEncoder,
)
from skrobust._table.encode.text import TextScores
from skrobust._table.feature_map import FeatureMap
from skrobust._table.parse.dates import DateFormat
from skrobust._table.parse.durations import DurationFormat
from skrobust._table.parse.labels import IdFormat, LabelFormat
from skrobust._table.parse.numbers import NumberFormat
from skrobust._table.parse.reader import TableReader
from skrobust._table.reading import FeatureReader
from skrobust._table.related.sketch import RowSketch
from skrobust._table.sample import to_array, to_tensor
from skrobust._table.scaling import InputScaling

FORMAT_VERSION = 3
_VERSION_KEY = "_format_version"
_NETWORK = "input_shape n_outputs recipe module"
_PERCEPTRON = f"{_NETWORK} hidden_layer_sizes activation fit_intercept ramps directions"

#: Each record's name, its class, and its fields.
SCHEMA: dict[str, tuple[type, str]] = {
    "model": (
        FittedModel,
        "feature_map network targets loss transport summary progress",
    ),
    "features": (FeatureMap, "reader scaling encoder fingerprint"),
    "reader": (FeatureReader, "owner names row_shape allows_blanks table counts_dates"),
    "table_reader": (TableReader, "names formats"),
    "number_format": (NumberFormat, "decimal unit remark was_blank"),
    "date_format": (DateFormat, "order zone"),
    "duration_format": (DurationFormat, "is_time_of_day"),
    "label_format": (LabelFormat, "kind n_levels"),
    "id_format": (IdFormat, ""),
    "table_encoder": (TableEncoder, "encodings gaps names sources roles"),
    "number_encoding": (NumberEncoding, "remark"),
    "duration_encoding": (DurationEncoding, "is_time_of_day"),
    "date_encoding": (DateEncoding, "start end daily weekdays yearly"),
    "label_encoding": (LabelEncoding, "one_hot statistics text"),
    "one_hot": (OneHot, "keys shares is_binary"),
    "level_statistics": (LevelStatistics, "keys values"),
    "text_scores": (TextScores, "idf coefficients"),
    "scaling": (InputScaling, "row_shape center scale clip indicated"),
    "network": (Network, _NETWORK),
    "perceptron": (Perceptron, _PERCEPTRON),
    "ensemble": (Ensemble, f"{_PERCEPTRON} n_members"),
    "numeric_targets": (NumericTargets, "center scale spread link"),
    "class_targets": (ClassTargets, "classes multilabel class_weight"),
    "identity_link": (nn.Link, ""),
    "log_link": (nn.LogLink, ""),
    "cross_entropy": (nn.CrossEntropyLoss, "q multilabel"),
    "user_loss": (UserLoss, "function"),
    "transport": (Transport, "scale lambda_grad radius order norm"),
    "summary": (
        TrainingSummary,
        "radius n_rows sketch moments noise coverage intervals label_noise",
    ),
    "coverage": (Coverage, "largest_weight columns"),
    "sketch": (RowSketch, "hashes counts total"),
    "moments": (
        Moments,
        "risk constant_risk constant mean_squared_input mean_squared_target weighted "
        "radius_was_searched threshold_was_fitted",
    ),
    "noise": (NoiseProfile, "knots scales center floor skews trees"),
    "trees": (Trees, "columns edges leaves"),
    "intervals": (Intervals, "knots units trees table levels limits slack n_rows"),
    "label_noise": (LabelNoise, "sharpness shifts overwrites confusions"),
    "progress": (
        Progress,
        "steps rows_seen n_iter losses best_loss validation_scores "
        "best_validation_score epochs optimizer criterion rate",
    ),
} | {
    name: (loss, " ".join(loss.__match_args__))
    for name, loss in REGRESSION_LOSSES.items()
}
_RECORD_OF_CLASS = {kind: record for record, (kind, _) in SCHEMA.items()}


def stamped(state: Mapping[str, Any]) -> dict[str, Any]:
    return {**state, _VERSION_KEY: FORMAT_VERSION}


def unstamped(state: Mapping[str, Any]) -> tuple[int, dict[str, Any]]:
    """Return a state's format, and the rest of it."""
    rest = dict(state)
    if (version := rest.pop(_VERSION_KEY)) > FORMAT_VERSION:
        raise ValueError(
            f"This model was saved in format {version}, and this version of skrobust "
            f"reads formats up to {FORMAT_VERSION}. Upgrade skrobust."
        )
    return version, rest


def to_plain(value: Any) -> Any:
    if torch.is_tensor(value):
        return {"record": "tensor", "values": to_array(value)}
    if type(value) is tuple:
        return tuple(map(to_plain, value))
    if (record := _RECORD_OF_CLASS.get(type(value))) is None:
        return value
    plain = {name: to_plain(getattr(value, name)) for name in SCHEMA[record][1].split()}
    if "module" in plain:
        plain["module"] = as_arrays(value.saved_weights())
    return {"record": record} | plain


def from_plain(plain: Any) -> Any:
    if type(plain) is tuple:
        return tuple(map(from_plain, plain))
    if not (isinstance(plain, dict) and "record" in plain):
        return plain
    fields = {name: from_plain(v) for name, v in plain.items() if name != "record"}
    if plain["record"] == "model" and "features" in fields:
        fields["feature_map"] = fields.pop("features")
    if plain["record"] == "tensor":
        return as_tensors(fields)["values"]
    value = SCHEMA[plain["record"]][0](**fields)
    return value.with_weights(as_tensors(value.module)) if "module" in plain else value


def as_arrays(tensors: Mapping[str, Any]) -> dict[str, Any]:
    return {
        name: to_array(value) if torch.is_tensor(value) else value
        for name, value in tensors.items()
    }


def as_tensors(arrays: Mapping[str, Any]) -> dict[str, Any]:
    """Copy each array, which may be a read-only memory map, to a tensor."""
    return {
        name: to_tensor(v) if isinstance(v, np.ndarray) else v
        for name, v in arrays.items()
    }
