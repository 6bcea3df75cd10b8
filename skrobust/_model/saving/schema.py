"""A model as plain data, and back.

Each class in `SCHEMA` is saved as a dict of the listed fields, with its name under
"record". A user's `module` is saved as its `state_dict`. All else is a NumPy array, a
plain value or an object of the user's.

A new field needs only a default. Any other change needs a new `FORMAT_VERSION`, and a
migration. That includes the layout of the optimizer's memory, and the sketch's hash.
"""

from typing import Any

import numpy as np

from skrobust._arrays import is_tensor, to_array, to_tensor
from skrobust._loss.base import Link, LogLink
from skrobust._loss.classification import CrossEntropyLoss
from skrobust._model.fitted import FittedModel, Transport
from skrobust._model.losses import REGRESSION_LOSSES, UserLoss
from skrobust._model.module import ModuleNetwork
from skrobust._model.perceptron import Perceptron
from skrobust._model.ramps import Ramps
from skrobust._model.summary import Coverage, Moments, Progress, TrainingSummary
from skrobust._model.targets import ClassTargets, NumericTargets
from skrobust._model.uncertainty.intervals import Intervals
from skrobust._model.uncertainty.label_noise import LabelNoise
from skrobust._model.uncertainty.noise import NoiseProfile
from skrobust._model.uncertainty.outcomes import Outcomes
from skrobust._model.uncertainty.trees import Trees
from skrobust._table.encode.categories import LabelEncoding, LevelStatistics, OneHot
from skrobust._table.encode.cycles import DateEncoding
from skrobust._table.encode.encoder import TableEncoder
from skrobust._table.encode.readings import (
    DurationEncoding,
    NumberEncoding,
    WordEncoding,
)
from skrobust._table.encode.tags import TagIndicators
from skrobust._table.encode.text import TextScores
from skrobust._table.feature_map import FeatureMap
from skrobust._table.histograms import Histograms
from skrobust._table.parse.dates import DateFormat
from skrobust._table.parse.durations import DurationFormat
from skrobust._table.parse.labels import IdFormat, LabelFormat
from skrobust._table.parse.numbers import NumberFormat
from skrobust._table.parse.reader import TableReader
from skrobust._table.reading import FeatureReader
from skrobust._table.related.groups import TrainingGroups
from skrobust._table.related.likeness import Likeness
from skrobust._table.related.sketch import RowSketch
from skrobust._table.scaling import InputScaling

#: Each record's name, its class, and its fields.
SCHEMA: dict[str, tuple[type, str]] = {
    "model": (
        FittedModel,
        "feature_map network targets loss transport summary progress",
    ),
    "feature_map": (FeatureMap, "reader scaling encoder fingerprint seen"),
    "reader": (
        FeatureReader,
        "owner names row_shape allows_blanks table counts_dates likeness",
    ),
    "likeness": (Likeness, "steps"),
    "training_groups": (TrainingGroups, "keys count largest"),
    "table_reader": (TableReader, "names formats"),
    "number_format": (
        NumberFormat,
        "decimal templates multipliers unit largest_in_unit least_usual was_blank "
        "is_code stamp",
    ),
    "date_format": (
        DateFormat,
        "order zone last_year rules_since pattern stamp markers",
    ),
    "duration_format": (DurationFormat, "is_time_of_day omits_hours markers"),
    "label_format": (
        LabelFormat,
        "kind n_levels hash_name folds_spellings distinct_spellings numbers separator "
        "order is_rank_only fractions",
    ),
    "id_format": (IdFormat, "holds_numbers is_stated"),
    "table_encoder": (TableEncoder, "encodings gaps names sources roles"),
    "number_encoding": (NumberEncoding, "n_numbers n_templates code stamp date"),
    "word_encoding": (WordEncoding, "levels order tags numbers"),
    "tag_indicators": (TagIndicators, "separator keys"),
    "duration_encoding": (DurationEncoding, "is_time_of_day"),
    "date_encoding": (DateEncoding, "start end daily weekdays yearly goes_on"),
    "label_encoding": (LabelEncoding, "one_hot statistics text rare_rows blank_rows"),
    "one_hot": (OneHot, "keys shares is_binary"),
    "level_statistics": (LevelStatistics, "keys values"),
    "text_scores": (TextScores, "idf coefficients"),
    "scaling": (InputScaling, "row_shape center scale clip indicated"),
    "module": (ModuleNetwork, "input_shape n_outputs recipe module"),
    "perceptron": (Perceptron, "weights biases activation ramps directions shares"),
    "ramps": (Ramps, "n_inputs columns starts ends slopes tails"),
    "numeric_targets": (NumericTargets, "center scale spread link is_logged"),
    "class_targets": (ClassTargets, "classes multilabel class_weight"),
    "identity_link": (Link, ""),
    "log_link": (LogLink, ""),
    "cross_entropy": (CrossEntropyLoss, "q multilabel"),
    "user_loss": (UserLoss, "function"),
    "transport": (Transport, "scale lambda_grad radius order norm"),
    "summary": (
        TrainingSummary,
        "radius n_rows sketch moments noise coverage intervals label_noise "
        "histograms outcomes",
    ),
    "histograms": (Histograms, "edges origin masses sums"),
    "outcomes": (Outcomes, "scores means usual"),
    "coverage": (Coverage, "largest_weight columns groups"),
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


def to_plain(value: Any) -> Any:
    if is_tensor(value):
        return to_array(value)
    if type(value) is tuple:
        return tuple(map(to_plain, value))
    if (record := _RECORD_OF_CLASS.get(type(value))) is None:
        return value
    if record == "perceptron":
        value = _narrowed(value)
    plain = {name: to_plain(getattr(value, name)) for name in SCHEMA[record][1].split()}
    if record == "module":
        state = value.module.state_dict()
        plain["module"] = {
            n: to_array(v) if is_tensor(v) else v for n, v in state.items()
        }
    return {"record": record} | plain


def from_plain(plain: Any) -> Any:
    if type(plain) is tuple:
        return tuple(map(from_plain, plain))
    if not (isinstance(plain, dict) and "record" in plain):
        return plain
    fields = {name: from_plain(v) for name, v in plain.items() if name != "record"}
    if plain["record"] == "module":
        state = fields.pop("module")
        network = ModuleNetwork.built(random_state=np.random.RandomState(0), **fields)
        network.module.cpu().load_state_dict(
            {
                n: to_tensor(v) if isinstance(v, np.ndarray) else v
                for n, v in state.items()
            }
        )
        return network
    value = SCHEMA[plain["record"]][0](**fields)
    # The cast also copies weights that were loaded as read-only memory maps.
    return value.astype(np.float64) if plain["record"] == "perceptron" else value


@np.errstate(over="ignore")
def _narrowed(network: Perceptron) -> Perceptron:
    """Weights that were trained in float32 are saved in it."""
    narrow = network.astype(np.float32)
    is_exact = np.array_equal(narrow.flattened(), network.flattened())
    if network.ramps and narrow.ramps:
        is_exact &= np.array_equal(narrow.ramps.slopes, network.ramps.slopes)
    return narrow if is_exact else network
