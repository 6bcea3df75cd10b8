"""A graph's inputs, and their way to the features that `TableEncoder` makes."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from skrobust._export.graph import STRING, Graph, Value, concatenate
from skrobust._export.strings import keys_of, levels, per_distinct
from skrobust._export.text import text_scores
from skrobust._export.zones import on_the_clocks
from skrobust._table.encode.categories import LabelEncoding, OneHot
from skrobust._table.encode.cycles import YEAR, DateEncoding
from skrobust._table.encode.encoder import (
    DurationEncoding,
    NumberEncoding,
    TableEncoder,
)
from skrobust._table.feature_map import FeatureMap
from skrobust._table.parse.cells import quote
from skrobust._table.parse.dates import DateFormat
from skrobust._table.parse.durations import DAY, HOUR
from skrobust._table.parse.labels import DECIMAL, LabelFormat, level_keys

ROWS = "rows"


def read_features(feature_map: FeatureMap) -> Value:
    """Start a graph, and return its matrix of features."""
    table, encoder = feature_map.reader.table, feature_map.encoder
    if feature_map.reader.names is None and (
        encoder is None or _holds_numbers(encoder)
    ):
        X = Graph(["X"]).input("X", float, [ROWS, len(feature_map.column_names)])
        if encoder is None:
            return X
        columns = [X.take(index, axis=1) for index in range(len(encoder.encodings))]
    else:
        columns = _named_inputs(feature_map)
    if table is None or encoder is None:
        return concatenate([column.expand_dims(1) for column in columns], 1)
    encodings = list(encoder.encodings)
    for index, found in enumerate(table.formats):
        if isinstance(found, LabelFormat) and found.hash_name != "murmur3":
            encodings[index] = _with_new_keys(encoder, index, table.names[index], found)
        if isinstance(found, DateFormat) and found.zone:
            columns[index] = on_the_clocks(columns[index], found.zone)
    encoder = replace(encoder, encodings=tuple(encodings))
    return _encoded(encoder, columns, feature_map.column_names)


def _with_new_keys(
    encoder: TableEncoder, column: int, name: str, found: LabelFormat
) -> LabelEncoding:
    """Return an older model's encoding, keyed by the levels that its features name."""
    encoding = encoder.encodings[column]
    assert isinstance(encoding, LabelEncoding)
    texts = ["", *(feature.removeprefix(f"{name}=") for feature in encoder.names)]
    new_key = dict(
        zip(level_keys(texts, found.hash_name), level_keys(texts), strict=True)
    )
    changed = {}
    for field in ("one_hot", "statistics"):
        if (part := getattr(encoding, field)) is None:
            continue
        if not all(key in new_key for key in part.keys):
            raise ValueError(
                "This model was fitted by skrobust 0.2.0, and knows some levels of "
                f"column {quote(name)} only by hashes that an ONNX file does not "
                "compute. Fit it again, without warm_start, and export that."
            )
        changed[field] = replace(part, keys=np.array([new_key[k] for k in part.keys]))
    return replace(encoding, **changed)


def _holds_numbers(encoder: TableEncoder) -> bool:
    """Tell whether a matrix of floats can hold the table, its codes included."""
    for index, encoding in enumerate(encoder.encodings):
        if isinstance(encoding, LabelEncoding) and not encoding.text:
            names = np.array(encoder.names)[encoder.sources == index]
            shown = {name.partition("=")[2] for name in names} - {"", "blank"}
            if not (shown and all(map(DECIMAL.fullmatch, shown))):
                return False
        elif encoding != NumberEncoding(remark=""):
            return False
    return True


def _named_inputs(feature_map: FeatureMap) -> list[Value]:
    graph, inputs = Graph(feature_map.column_names), []
    for index, kind in enumerate(feature_map.reader.kinds):
        # To ONNX, an empty name means that there is no input.
        name = feature_map.column_names[index] or graph.free_name(f"x{index}")
        dtype = float if kind in ("number", "date") else STRING
        inputs.append(graph.input(name, dtype, [ROWS]))
    return inputs


def _encoded(
    encoder: TableEncoder, columns: Sequence[Value], names: Sequence[str]
) -> Value:
    encodings, graph = encoder.encodings, columns[0].graph
    labelled = [i for i, e in enumerate(encodings) if isinstance(e, LabelEncoding)]
    labels = dict(zip(labelled, _levels([columns[i] for i in labelled]), strict=True))
    features: list[Value] = []
    for index, (encoding, column) in enumerate(zip(encodings, columns, strict=True)):
        if isinstance(encoding, LabelEncoding):
            features += _label_features(encoding, *labels[index])
        elif isinstance(encoding, DateEncoding):
            features += _date_features(encoding, column.expand_dims(1))
        elif isinstance(encoding, DurationEncoding) and encoding.is_time_of_day:
            features += _time_of_day(column.expand_dims(1))
        elif encoding is not None:
            is_as_it_is = isinstance(encoding, NumberEncoding | DurationEncoding)
            assert is_as_it_is, f"{encoding} has no twin in ONNX."
            features.append(column.expand_dims(1))
        if isinstance(encoding, NumberEncoding) and encoding.remark:
            name = graph.free_name(f"{names[index]}: {encoding.remark}")
            features.append(graph.input(name, float, [ROWS]).expand_dims(1))
    features += [
        ((columns[j] - columns[i]) / DAY).expand_dims(1) for i, j in encoder.gaps
    ]
    return concatenate(features, 1)


def _levels(columns: Sequence[Value]) -> list[tuple[Value, Value]]:
    """Return each column's levels and keys. One pass over all takes fewer steps."""
    if not columns:
        return []
    cells = concatenate([_as_text(column) for column in columns], 0)
    distinct, inverse, _ = cells.unique()
    texts, n = levels(distinct), len(columns)
    by_column = [
        cells.graph.node("Split", [own.take(inverse)], [own.dtype] * n, num_outputs=n)
        for own in (texts, keys_of(texts))
    ]
    return list(zip(*by_column, strict=True))


def _as_text(column: Value) -> Value:
    if column.dtype == STRING:
        return column
    # onnxruntime would write only the first eight digits of a whole number.
    whole = column.replace(column.isnan(), 0).astype(np.int64)
    is_whole = whole.astype(float).equals(column)
    return column.astype(STRING).replace(is_whole, whole.astype(STRING))


def _label_features(encoding: LabelEncoding, texts: Value, keys: Value) -> list[Value]:
    features = (
        [_indicators(encoding.one_hot, keys)] if len(encoding.one_hot.keys) else []
    )
    if statistics := encoding.statistics:
        places = keys.index_in(statistics.keys.tolist())
        features.append(
            keys.graph.constant(statistics.values).take(places).astype(float)
        )
    if text := encoding.text:
        features.append(per_distinct(texts, partial(text_scores, text)))
    return features


def _indicators(one_hot: OneHot, keys: Value) -> Value:
    known = one_hot.keys.astype(np.int64).tolist()
    return keys.graph.constant(one_hot.values).take(keys.index_in(known))


def _date_features(encoding: DateEncoding, seconds: Value) -> list[Value]:
    trend = (seconds.clip(encoding.start, encoding.end) - encoding.start) / DAY
    features = [trend.replace(seconds.isnan(), np.nan)]
    if encoding.daily:
        features += _time_of_day(seconds)
    if encoding.weekdays:
        weekday = (seconds / DAY).op("Floor") % 7
        weekday = weekday.replace(weekday.isnan(), -1).astype(np.int64)
        features.append(_indicators(encoding.weekdays, weekday.take(0, axis=1)))
    if encoding.yearly:
        features.append(_cycle(seconds / YEAR))
    return features


def _time_of_day(seconds: Value) -> list[Value]:
    hour = seconds % DAY / HOUR
    return [hour, _cycle(hour / 24)]


def _cycle(turns: Value) -> Value:
    """Return the sine and the cosine, as a sine a quarter of a turn later."""
    waves = ((turns + [0, 0.25]) * (2 * np.pi)).op("Sin")  # noqa: RUF005 (no list)
    return waves.replace(waves.isnan(), 0)
